"""Times `calibrate radio` and `locate` as commands, start-up included, and prints docs/locating.md's table.

Usage: python benchmarks/locating.py DATA/radio

Each folder in it has site.toml, perhaps survey.csv, and NAME.readings.csv with NAME.truth.csv in
calibration/ and test/. Times are processor seconds on one thread.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from crbtrack.io.readings_file import read_truth


def seconds(*arguments: object) -> float:
    command = [Path(sys.executable).with_name("crbtrack"), *map(str, arguments)]
    before = os.times()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def walks(folder: Path) -> list[tuple[Path, Path]]:
    found = sorted(folder.glob("*.readings.csv"))
    return [(path, path.with_name(path.name.replace("readings", "truth"))) for path in found]


def main(data: Path) -> None:
    print("| Set | `calibrate radio` | Test walks | `locate` | Times real time |\n|---|---|---|---|---|")
    for folder in sorted(path.parent for path in data.glob("*/site.toml")):
        with tempfile.TemporaryDirectory() as scratch:
            site, out = Path(scratch, "site.toml"), Path(scratch, "positions.csv")
            sources = [word for pair in walks(folder / "calibration") for word in ("--walk", *pair)]
            sources += ["--survey", folder / "survey.csv"] * (folder / "survey.csv").exists()
            fit_s = seconds("calibrate", "radio", folder / "site.toml", *sources, "--out", site)
            tests = walks(folder / "test")
            run_s = sum(seconds("locate", site, readings, "--out", out) for readings, _ in tests)
        walked_s = sum((times := read_truth(truth).time_s)[-1] - times[0] for _, truth in tests)
        print(
            f"| {folder.name} | {fit_s:.1f} s | {walked_s:.0f} s | {run_s:.1f} s | {walked_s / run_s:.0f} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
