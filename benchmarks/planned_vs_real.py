"""The error that `plan` expects of each calibrated site, beside what `locate --method paper` gets there.

Usage: python benchmarks/planned_vs_real.py DATA/radio
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from crbtrack import planning
from crbtrack.io.readings_file import read_readings, read_truth
from crbtrack.io.site_file import load_site
from crbtrack.running.locating import locate


def walks(folder):
    paths = sorted(folder.glob("*.readings.csv"))
    return [(path, path.with_name(path.name.replace("readings", "truth"))) for path in paths]


def calibrated(folder, out):
    options = [part for walk in walks(folder / "calibration") for part in ("--walk", *walk)]
    options += ["--survey", folder / "survey.csv"] if (folder / "survey.csv").exists() else []
    command = ["crbtrack", "calibrate", "radio", folder / "site.toml", *options, "--out", out]
    subprocess.run(command, check=True, capture_output=True)
    return load_site(out)


def compare(folder, site):
    errors, visited = [], []
    for readings, truth in walks(folder / "test"):
        fixes = list(locate(site, read_readings(readings, site), 1.0, "paper"))
        visited.append(read_truth(truth).at([fix.time_s for fix in fixes]))
        errors.append(np.linalg.norm([fix.xy_m for fix in fixes] - visited[-1], axis=1))
    real_m, visited = np.sqrt(np.nanmean(np.concatenate(errors) ** 2)), np.vstack(visited)
    floor, route = (planning.accuracy(site, at_m=at) for at in (None, visited[np.isfinite(visited[:, 0])]))
    planned = (f"{m:.3g} ({m / real_m - 1:+.0%})" for m in (floor.achieved.rmse_m, route.achieved.rmse_m))
    return f"| {folder.name} | {real_m:.3g} | {' | '.join(planned)} | {floor.bound.rmse_m:.3g} |"


if __name__ == "__main__":
    print(
        "| Set | Test walks | Planned, over the floor | Planned, along the walks | Bound |\n"
        + "|---" * 5
        + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for folder in sorted(Path(sys.argv[1]).iterdir()):
            print(compare(folder, calibrated(folder, Path(scratch, f"{folder.name}.toml"))), flush=True)
