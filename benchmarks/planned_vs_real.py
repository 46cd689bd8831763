"""The error that `plan` expects of each calibrated site, beside what `locate` gets there by each method.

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


def real(folder, site, method):
    """The RMSE on the test walks, and their places."""
    errors, visited = [], []
    for readings, truth in walks(folder / "test"):
        fixes = list(locate(site, read_readings(readings, site), 1.0, method))
        visited.append(read_truth(truth).at([fix.time_s for fix in fixes]))
        errors.append(np.linalg.norm([fix.xy_m for fix in fixes] - visited[-1], axis=1))
    places = np.vstack(visited)
    return np.sqrt(np.nanmean(np.concatenate(errors) ** 2)), places[np.isfinite(places[:, 0])]


def compare(folder, site):
    (filter_m, _), (fix_m, visited) = (real(folder, site, method) for method in ("filter", "paper"))
    floor, route = (planning.accuracy(site, at_m=at) for at in (None, visited))
    cells = [folder.name, f"{filter_m:.3g}", beside(planning.located(site).rmse_m, filter_m), f"{fix_m:.3g}"]
    cells += [beside(row.achieved.rmse_m, fix_m) for row in (floor, route)]
    return f"| {' | '.join(cells)} | {floor.bound.rmse_m:.3g} |"


def beside(planned_m, real_m):
    return f"{planned_m:.3g} ({planned_m / real_m - 1:+.0%})"


if __name__ == "__main__":
    print("| Set | Filter | Planned | Single fixes | Planned | Planned along the walks | Bound |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for folder in sorted(Path(sys.argv[1]).iterdir()):
            print(compare(folder, calibrated(folder, Path(scratch, f"{folder.name}.toml"))), flush=True)
