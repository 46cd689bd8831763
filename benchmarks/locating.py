"""Runs `calibrate radio` and `locate` as commands on real recordings, and prints a table of docs/results.md.

Usage: python benchmarks/locating.py DATA/radio [--accuracy]

Each folder in it has site.toml, perhaps survey.csv, and NAME.readings.csv with NAME.truth.csv in
calibration/ and test/. Times are processor seconds on one thread, start-up included.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import shapely

from crbtrack.io.readings_file import read_truth

METHODS = {"Paper's method": ["--method", "paper"], "Filter": [], "Smoothed": ["--smooth"]}


def seconds(*arguments: object) -> float:
    command = [Path(sys.executable).with_name("crbtrack"), *map(str, arguments)]
    before = os.times()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def walks(folder: Path) -> list[tuple[Path, Path]]:
    found = sorted(folder.glob("*.readings.csv"))
    return [(path, path.with_name(path.name.replace("readings", "truth"))) for path in found]


def speed(site: Path, tests: list[tuple[Path, Path]], out: Path) -> list[str]:
    run_s = sum(seconds("locate", site, readings, "--out", out) for readings, _ in tests)
    walked_s = sum(np.ptp(read_truth(truth).time_s) for _, truth in tests)
    return [f"{walked_s:.0f} s", f"{run_s:.1f} s", f"{walked_s / run_s:.0f}"]


def accuracy(site: Path, tests: list[tuple[Path, Path]], out: Path, options: list[str]) -> str:
    """Over the whole seconds that follow a reading and have a position."""
    scores = []
    for readings, truth in tests:
        seconds("locate", site, readings, "--out", out, *options)
        path, due = read_truth(truth), {np.ceil(float(row["time_s"])) for row in rows(readings)}
        for row in rows(out):
            true = path.at(time_s := float(row["time_s"]))
            if row["x_m"] and time_s in due and np.isfinite(true).all():
                region, error = (
                    shapely.from_wkt(row["region_wkt"]),
                    true - [float(row["x_m"]), float(row["y_m"])],
                )
                scores.append((error @ error, shapely.intersects_xy(region, *true), region.area))
    squared, held, area = np.transpose(scores)
    return f"{np.sqrt(squared.mean()):.3g} / {held.mean():.0%} / {np.median(area):.3g}"


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def main(data: Path, scored: bool) -> None:
    columns = [
        "Set",
        *(METHODS if scored else ["`calibrate radio`", "Test walks", "`locate`", "Times real time"]),
    ]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for folder in sorted(path.parent for path in data.glob("*/site.toml")):
        with tempfile.TemporaryDirectory() as scratch:
            site, out, tests = Path(scratch, "site.toml"), Path(scratch, "out.csv"), walks(folder / "test")
            sources = [word for pair in walks(folder / "calibration") for word in ("--walk", *pair)]
            sources += ["--survey", folder / "survey.csv"] * (folder / "survey.csv").exists()
            fit_s = seconds("calibrate", "radio", folder / "site.toml", *sources, "--out", site)
            if scored:
                cells = [accuracy(site, tests, out, options) for options in METHODS.values()]
            else:
                cells = [f"{fit_s:.1f} s", *speed(site, tests, out)]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--accuracy" in sys.argv) if len(sys.argv) > 1 else sys.exit(__doc__)
