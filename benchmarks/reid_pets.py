"""IDF1 of `crbtrack reid link` on labelled video, cut into anonymous tracklets.

python benchmarks/reid_pets.py DATA/video/pets09/two-views.json
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import tomlkit

from crbtrack.cli.main import app
from crbtrack.io.tables import read_mot
from crbtrack.reid.metrics import identity_f1

CUT_S = 5.0
RUNS = {
    "Looks, time and place (`--site`)": ["--site", "{site}"],
    "Uncalibrated cameras (no `--site`)": [],
    "Looks alone (`--appearance-only`)": ["--appearance-only"],
}


def cut(
    labels: np.ndarray, fps: float, rough: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows with a new, shuffled id at each exit and every `CUT_S`, and each row's real person."""
    rows = labels[np.lexsort((labels[:, 0], labels[:, 1]))]
    entering = np.append(True, (np.diff(rows[:, 1]) != 0) | (np.diff(rows[:, 0]) != 1))
    age_s = (rows[:, 0] - rows[np.flatnonzero(entering)[np.cumsum(entering) - 1], 0]) / fps
    tracks = np.cumsum(entering | np.append(True, np.diff(age_s // CUT_S) != 0))
    people, rows[:, 1] = rows[:, 1].copy(), rng.permutation(tracks[-1] + 1)[tracks] + 1
    if rough:
        rows[:, 2:6] += 0.03 * rows[:, [5, 5, 4, 5]] * rng.normal(size=(len(rows), 4))
    kept = age_s % CUT_S >= (1.0 if rough else 0.0)
    return rows[kept], people[kept]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument(
        "--rough", action="store_true", help="jitter the boxes by 3%%, and lose 1 s at each cut"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    scene, rng = json.loads(options.scene.read_text()), np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder, inputs, truth = Path(scratch), ["--fps", str(scene["fps"])], {}
        for name, camera in scene["cameras"].items():
            rows, people = cut(
                read_mot(options.scene.parent / camera["labels"]), scene["fps"], options.rough, rng
            )
            np.savetxt(folder / f"{name}.txt", rows, fmt="%.2f", delimiter=",")
            inputs += ["--tracks", f"{name}={folder / name}.txt"]
            inputs += ["--video", f"{name}={options.scene.parent / camera['video']}"]
            truth[name] = (rows, people)
        x0, y0, x1, y1 = scene["area"]
        site = {
            "area": {"polygon_m": [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]},
            "camera": [{"id": name, **camera["calibration"]} for name, camera in scene["cameras"].items()],
        }
        (folder / "site.toml").write_text(tomlkit.dumps(site))
        real = np.concatenate([people for _, people in truth.values()])
        tracks = sum(len(set(rows[:, 1])) for rows, _ in truth.values())
        print(f"{tracks} tracklets of {len(set(real))} people\n\n| Evidence | IDF1 | Ids |\n|---|---|---|")
        for title, flags in RUNS.items():
            flags = [flag.format(site=folder / "site.toml") for flag in flags]
            with contextlib.redirect_stdout(io.StringIO()):
                app(["reid", "link", *inputs, *flags, "--out", str(folder / "out")], standalone_mode=False)
            given = []
            for name in truth:
                before, after = read_mot(folder / f"{name}.txt"), read_mot(folder / "out" / f"{name}.txt")
                ids = {(row[0], *row[2:6]): row[1] for row in after.tolist()}
                given += [ids[row[0], *row[2:6]] for row in before.tolist()]
            print(f"| {title} | {identity_f1(real, np.array(given)):.3f} | {len(set(given))} |", flush=True)


if __name__ == "__main__":
    main()
