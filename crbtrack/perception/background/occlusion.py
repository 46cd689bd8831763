"""Learning where signs, posts and furniture hide people: where a body should be, and the background stays."""

import math

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.perception.background.silhouette import COLUMNS, ROWS, SHAPE

CORE = 0.75  # cells that are the body at least this often
RISE_S, FALL_S = 0.12, 0.6  # quick, so that the first person to pass behind a thing is not lost
MOST = 0.95  # someone may yet pass in front


@kernel
def learn_occlusion(occlusion: np.ndarray, match: np.ndarray, box: np.ndarray, elapsed_s: float) -> None:
    """`occlusion` is each pixel's chance of hiding a person; `box` is one person's, in its pixels."""
    rise, fall = 1 - math.exp(-elapsed_s / RISE_S), 1 - math.exp(-elapsed_s / FALL_S)
    left, top, width, height = box[0], box[1], box[2], box[3]
    for y in range(max(int(top + 1), 0), min(int(top + height), occlusion.shape[0])):
        row = int((y - top) / height * ROWS)
        for x in range(max(int(left + 1), 0), min(int(left + width), occlusion.shape[1])):
            cover = SHAPE[row, min(int((x + 0.5 - left) / width * COLUMNS), COLUMNS - 1)]
            if match[y, x] > 0.15 and cover > CORE:
                occlusion[y, x] += rise * (MOST - occlusion[y, x])
            elif 0 <= match[y, x] < 0.02:
                occlusion[y, x] -= fall * cover * occlusion[y, x]
