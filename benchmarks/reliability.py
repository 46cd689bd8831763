"""Whether `confidence` is a probability: how often rows of each confidence are on the tag's wearer.

    python benchmarks/reliability.py NAME=LABELS=TRACKS[,TRACKS...] ...

LABELS is a MOT file, in which person N wears the tag pN. Each TRACKS is a tracks.csv of that one camera.
"""

import csv
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

from crbtrack.geometry.boxes import iou
from crbtrack.io.tables import read_mot

EDGES = (0, 0.2, 0.4, 0.6, 0.8, 0.95, 1.001)
ON_THE_WEARER = 0.3  # IoU
MARGIN = 7  # frames round a label in which someone may be in view without one


def judged(labels, paths):
    """Each row's confidence, whether it is `tracked`, and whether it is on the wearer."""
    true = {(f"p{row[1]:.0f}", int(row[0])): row[2:6] for row in read_mot(labels)}
    unsure = {(tag, frame + step) for tag, frame in true for step in range(-MARGIN, MARGIN + 1)} - set(true)
    for path in paths:
        with Path(path).open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if (key := (row["tag"], int(row["frame"]))) not in unsure:
                    box = [float(row[name]) for name in "xywh"]
                    is_on = key in true and iou(box, true[key]) > ON_THE_WEARER
                    yield float(row["confidence"]), row["state"] == "tracked", is_on


def cells(rows):
    confidence, tracked, is_on = rows.T
    masks = [np.digitize(confidence, EDGES) == band for band in range(1, len(EDGES))]
    return [f"{is_on[mask].mean():.3f}" if mask.sum() >= 50 else "" for mask in (*masks, tracked > 0)]


runs = {}
for argument in sys.argv[1:]:
    name, labels, paths = argument.split("=")
    runs[name] = np.array(list(judged(labels, paths.split(","))), float)
runs["All"] = np.vstack(list(runs.values()))
bands = [f"{low:g} to {min(high, 1):g}" for low, high in pairwise(EDGES)]
print(f"| Run | {' | '.join(bands)} | `tracked` |\n" + "|---" * (len(bands) + 2) + "|")
for name, rows in runs.items():
    print(f"| {name} | {' | '.join(cells(rows))} |")
