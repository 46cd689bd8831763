"""Every command's wall time and peak memory at a small size, a usual one and ten times that.

python benchmarks/commands.py DATA FOLDER    # inputs are simulated into FOLDER, or repeated from DATA
"""

import csv
import sys
from pathlib import Path

import numpy as np
from fused import command, hall

from crbtrack.geometry.floor import random_points
from crbtrack.io.site_editor import save_site
from crbtrack.io.writing import write_table

data, root = (Path(argument).resolve() for argument in sys.argv[1:3])
site, SITE = hall(1, (768, 576)), root / "site.toml"
save_site(site, SITE)


def simulate(seconds):
    return "simulate", SITE, "--seconds", seconds, "--out", root / f"walk{seconds}"


def walk(seconds):
    return root / f"walk{seconds}" / "readings.csv", root / f"walk{seconds}" / "truth.csv"


def film(seconds):
    folder = root / f"film{seconds}"
    if not folder.exists():
        command("simulate", SITE, "--seconds", seconds, "--tags", 2, "--video", "--out", folder)
    return folder, f"c0={next(folder.glob('c0.*'))}", f"c0={folder / 'c0-labels.txt'}"


def track(seconds, *options):
    folder, video, _ = film(seconds)
    return "track", SITE, folder / "readings.csv", "--video", video, "--out", folder / "out", *options


def evaluate(seconds):
    folder, _, labels = film(seconds)
    return "evaluate", folder / "out", "--labels", labels, "--starts", folder / "starts.csv", "--json"


def link(seconds):
    folder, video, labels = film(seconds)
    return "reid", "link", "--tracks", labels, "--video", video, "--site", SITE, "--out", folder / "linked"


def extrinsics(count):
    floor = np.pad(random_points(site.area, 4 * count, np.random.default_rng(0)), [(0, 0), (0, 1)])
    floor = floor[site.cameras["c0"].sees(floor)][:count]
    pixels = site.cameras["c0"].project(floor) + np.random.default_rng(1).normal(0, 0.5, (count, 2))
    write_table(root / "points.csv", ["x_m", "y_m", "z_m", "u_px", "v_px"], np.hstack([floor, pixels]))
    return (
        "calibrate",
        "extrinsics",
        SITE,
        root / "points.csv",
        "--camera",
        "c0",
        "--out",
        root / "posed.toml",
    )


def intrinsics(count):
    images = (sorted((data / "cameras" / "opencv").glob("left*.jpg")) * 10)[:count]
    board = "--chessboard", "9x6", "--square-m", 0.025
    return "calibrate", "intrinsics", root / f"lens{count}.toml", *images, "--camera", "c", *board


def retrieval(count):
    folder = data / "csi" / "wiper81"
    for name in ("gallery", "query"):
        rows = list(csv.reader((folder / f"{name}.csv").read_text().splitlines()))
        clips = [(person, sensor, "", str(folder / csi)) for person, sensor, _, csi in rows[1:]] * 10
        write_table(root / f"{name}.csv", rows[0], clips[:count])
    return "reid", "evaluate", "--gallery", root / "gallery.csv", "--query", root / "query.csv"


def check(count):
    save_site(hall(count, (768, 576)), root / "cameras.toml")
    return "check", root / "cameras.toml", "--out", root / "checked"


RADIO, VIDEO = (30, 300, 3000), (2, 10, 100)
CASES = [
    ("simulate", "s of one tag", RADIO, simulate),
    ("locate", "s of one tag", RADIO, lambda s: ("locate", SITE, walk(s)[0], "--out", root / "at.csv")),
    (
        "locate --method paper",
        "s of one tag",
        RADIO,
        lambda s: ("locate", SITE, walk(s)[0], "--method", "paper", "--out", root / "at.csv"),
    ),
    (
        "calibrate radio",
        "s of walk",
        RADIO,
        lambda s: ("calibrate", "radio", SITE, "--walk", *walk(s), "--out", root / "fit.toml"),
    ),
    (
        "plan",
        "anchors",
        (4, 16, 160),
        lambda n: ("plan", "--room", "30x20", "--preset", "ble", "--anchors", n),
    ),
    ("track --smooth", "s at 10 fps, 2 tags", VIDEO, lambda s: track(s, "--smooth")),
    ("track", "s at 10 fps, 2 tags", VIDEO, track),
    ("evaluate", "s of tracks", VIDEO, evaluate),
    ("reid link", "s of 5 people", VIDEO, link),
    ("reid evaluate", "clips each side", (40, 390, 3900), retrieval),
    ("calibrate intrinsics", "images", (6, 13, 130), intrinsics),
    ("calibrate extrinsics", "points", (5, 10, 100), extrinsics),
    ("check", "cameras", (1, 2, 20), check),
]

print("| Command | Sizes | Small | Usual | Ten times | Peak MB |\n" + "|---" * 6 + "|")
print(f"| `--help` | | {command('--help')[0]:.2f} s | | | |")
for name, unit, sizes, arguments in CASES:
    runs = [command(*arguments(size)) for size in sizes]
    times = " | ".join(f"{wall_s:.1f} s" for wall_s, _, _ in runs)
    print(f"| `{name}` | {', '.join(map(str, sizes))} {unit} | {times} | {runs[-1][2]:.0f} |", flush=True)
