"""What readings add to `crbtrack reid link`, on labelled video that is cut into anonymous tracklets.

    python benchmarks/reid_link_tags.py DATA/video/pets09/two-views.json INPUTS... [--rough]

Each of INPUTS is a folder with a site.toml, and a readings.csv in which person N wears the tag pN.
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
from reid_pets import cut

from crbtrack.cli.main import app
from crbtrack.io.tables import read_mot, read_table
from crbtrack.reid.metrics import identity_f1


def linked(scene_file: Path, inputs: Path, rough: bool, with_readings: bool) -> tuple[float, np.ndarray]:
    """IDF1, and for each box: whether it is a wearer's, has a tag's name, and has the right one."""
    scene, rng = json.loads(scene_file.read_text()), np.random.default_rng(0)
    tags = set(read_table(inputs / "readings.csv", ["time_s", "tag"]).text("tag"))
    options = ["--site", inputs / "site.toml", "--fps", scene["fps"]]
    options += ["--readings", inputs / "readings.csv"] * with_readings
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        folder, keys, real = Path(scratch), [], []
        for name, camera in scene["cameras"].items():
            rows, people = cut(read_mot(scene_file.parent / camera["labels"]), scene["fps"], rough, rng)
            np.savetxt(folder / f"{name}.txt", rows, fmt="%.2f", delimiter=",")
            options += ["--tracks", f"{name}={folder / name}.txt"]
            options += ["--video", f"{name}={scene_file.parent / camera['video']}"]
            keys += [(name, f"{track:.0f}") for track in rows[:, 1]]
            real += [f"p{person:.0f}" for person in people]
        app(["reid", "link", *map(str, options), "--out", str(folder / "out")], standalone_mode=False)
        links = read_table(folder / "out" / "links.csv", ["sensor", "track", "person"])
    sensors, tracks, names = map(links.text, ("sensor", "track", "person"))
    given = list(map(dict(zip(zip(sensors, tracks, strict=True), names, strict=True)).get, keys))
    flags = [(true in tags, name in tags, name == true) for true, name in zip(real, given, strict=True)]
    return identity_f1(np.array(real), np.array(given)), np.array(flags)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--rough", action="store_true")
    given = parser.parse_args()
    print(f"No readings: IDF1 {linked(given.scene, given.inputs[0], given.rough, False)[0]:.3f}", flush=True)
    scores, flags = zip(*(linked(given.scene, one, given.rough, True) for one in given.inputs), strict=True)
    is_worn, is_named, is_right = np.vstack(flags).T
    print(
        f"With readings: IDF1 {np.mean(scores):.3f}, wearers' boxes rightly named "
        f"{is_right[is_worn].mean():.3f}, named boxes that are wrong {1 - is_right[is_named].mean():.3f}"
    )
