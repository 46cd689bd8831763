"""The speed of `crbtrack track` on rendered scenes with simulated radio, start-up and decoding included.

python benchmarks/fused.py FOLDER     # the scenes are rendered into FOLDER once, in a few minutes
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import shapely

from crbtrack import Camera, Site
from crbtrack.evaluation.track_rows import read_tracks
from crbtrack.evaluation.tracking import score_tracks
from crbtrack.io.site_editor import save_site
from crbtrack.io.tables import read_mot
from crbtrack.radio.anchors import Anchor

SECONDS, ROOM_M, DEPTH_M = 20, 12, 10
CASES = [  # cameras, frame size, frames a second, tags
    (4, (768, 576), 10, 10),
    (4, (768, 576), 30, 1),
    (4, (768, 576), 30, 10),
    (4, (768, 576), 30, 30),
    (1, (1920, 1080), 60, 5),
]


def hall(count, size_px):
    """A camera for each 12 m of a hall, with views that overlap a little, and anchors every 6 x 5 m."""
    places = [(x, y, 2.5) for x in np.arange(0, count * ROOM_M + 1, 6.0) for y in (0.0, 5.0, 10.0)]
    anchors = tuple(Anchor(f"a{n}", place, "rss", 3.0, -50.0, 3.0) for n, place in enumerate(places))
    middles = (np.arange(count) + 0.5) * ROOM_M
    cameras = {
        f"c{n}": Camera.looking_at((x, -8, 5), (x, 4, 0.8), size_px, 58) for n, x in enumerate(middles)
    }
    return Site(shapely.box(0, 0, count * ROOM_M, DEPTH_M), anchors, cameras)


def command(*arguments):
    """Wall seconds, CPU seconds and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(["crbtrack", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"crbtrack {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(root, count, size_px, fps, tags):
    site, folder = hall(count, size_px), root / f"{count}x{size_px[1]}p{fps}-{tags}"
    if not (folder / "readings.csv").exists():
        save_site(site, folder / "site.toml")
        walks = ("--tags", tags, "--seconds", SECONDS, "--seed", 7)
        command("simulate", folder / "site.toml", *walks, "--video", "--fps", fps, "--out", folder)
    videos = [f"--video={camera}={next(folder.glob(f'{camera}.*'))}" for camera in site.cameras]
    wall_s, cpu_s, peak_mb = command(
        "track", folder / "site.toml", folder / "readings.csv", *videos, "--out", folder / "out"
    )
    labels = {camera: read_mot(folder / f"{camera}-labels.txt") for camera in site.cameras}
    wearers = {f"tag{n}": [n] for n in range(1, tags + 1)}
    scores = score_tracks({"fused": read_tracks(folder / "out" / "tracks.csv")}, labels, wearers)["fused"]
    print(
        f"| {count} of {size_px[0]} x {size_px[1]} at {fps} fps | {tags} | {SECONDS * fps / wall_s:.0f} "
        f"| {1000 * cpu_s / (SECONDS * fps):.1f} | {peak_mb:.0f} "
        f"| {scores.auc:.2f} | {scores.wrong.mean():.3f} |",
        flush=True,
    )


if __name__ == "__main__":
    print(
        "| Cameras | Tags | Achieved fps, each | CPU ms a step | Peak MB | AUC | Wrong |\n" + "|---" * 7 + "|"
    )
    for case in [CASES[int(index)] for index in sys.argv[2:]] or CASES:
        measure(Path(sys.argv[1]), *case)
