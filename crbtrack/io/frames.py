"""One frame of a camera. It needs no OpenCV, since a camera may give only boxes."""

from typing import NamedTuple

import numpy as np

NO_IMAGE = np.zeros((0, 0, 3), np.uint8)


class Frame(NamedTuple):
    number: int
    """Counted from 1. Frames that a file has lost keep their numbers, so some may be skipped."""
    time_s: float
    image: np.ndarray
