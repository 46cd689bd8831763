"""How much of other people's heads `crbtrack clips` leaves sharp, by the labels of everyone in view.

    python benchmarks/clips.py RUN... --labels CAMERA=FILE...

A tag's name ends in the id of its wearer's labels. A head is the top seventh of a labelled box, half as wide.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

import numpy as np

from crbtrack.clips.sightings import Results
from crbtrack.clips.writing import Clip
from crbtrack.io.tables import read_mot, read_table


def head(box: np.ndarray) -> tuple[slice, slice]:
    x, y, w, h = box
    left, top, right, bottom = (max(round(at), 0) for at in (x + w / 4, y, x + 3 * w / 4, y + h / 7))
    return slice(top, bottom), slice(left, right)


def is_behind(other: np.ndarray, wearer: np.ndarray) -> bool:
    """Whether the middle of the other's head is covered by the middle half of a wearer who is nearer."""
    x, y, w, h = wearer
    across, down = other[0] + other[2] / 2 - x, other[1] + other[3] / 14 - y
    return bool(other[1] + other[3] < y + h and w / 4 < across < 3 * w / 4 and 0 < down < h)


def count(run: Path, tag: str, labels: dict[str, np.ndarray], counts: Counter[str]) -> None:
    own_id, last = int(re.findall(r"\d+", tag)[-1]), None
    for shot, picture in Clip(Results(run).of(tag, -np.inf, np.inf), {}, None).pictures(masks=True):
        sharp = np.zeros(picture.image.shape[:2]) if picture.sharp is None else picture.sharp
        rows = labels[picture.at.camera][labels[picture.at.camera][:, 0] == picture.at.frame]
        own = rows[rows[:, 1] == own_id, 2:6]
        counts.update({"frames": 1, "seconds": shot.period_s, "cuts": last not in (None, picture.at.camera)})
        last = picture.at.camera
        for id_, box in zip(rows[:, 1], rows[:, 2:6], strict=True):
            if not sharp[head(box)].size:
                continue
            is_hidden = id_ != own_id and len(own) and is_behind(box, own[0])
            who = (
                "the wearer's heads"
                if id_ == own_id
                else "heads behind the wearer"
                if is_hidden
                else "other heads"
            )
            share = float(sharp[head(box)].mean())
            counts.update(
                {who: 1, f"{who}, over half sharp": share > 0.5, f"{who}, over a tenth sharp": share > 0.1}
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--labels", action="append", required=True)
    options, totals = parser.parse_args(), Counter[str]()
    boxes = {camera: read_mot(path) for camera, path in (pair.split("=", 1) for pair in options.labels)}
    for folder in options.runs:
        for name in read_table(folder / "tags.csv", ["id", "tag"]).text("tag"):
            count(folder, name, boxes, totals)
    for name, total in sorted(totals.items()):
        print(f"{name}: {total:.0f}")
