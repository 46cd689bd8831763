"""Image boxes: x, y, w, h in pixels from the top left."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError

MIN_START_SIDE_PX = 8  # smaller boxes hold too little to learn, and hang some of OpenCV's trackers


class Box(NamedTuple):
    x: float
    y: float
    w: float
    h: float

    @classmethod
    def around(cls, centre: Iterable[float], size: Iterable[float]) -> "Box":
        (x, y), (w, h) = centre, size
        return cls(float(x - w / 2), float(y - h / 2), float(w), float(h))

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.w / 2, self.y + self.h / 2

    @property
    def size(self) -> tuple[float, float]:
        return self.w, self.h

    @property
    def foot(self) -> tuple[float, float]:
        return self.x + self.w / 2, self.y + self.h

    def moved(self, across: float, down: float) -> "Box":
        return Box(self.x + across, self.y + down, self.w, self.h)

    def clipped(self, size_px: tuple[int, int]) -> "Box":
        """The part inside a frame of this width and height; it has no area if there is none."""
        x, y = min(max(self.x, 0.0), size_px[0]), min(max(self.y, 0.0), size_px[1])
        right, bottom = min(self.x + self.w, size_px[0]), min(self.y + self.h, size_px[1])
        return Box(x, y, max(right - x, 0.0), max(bottom - y, 0.0))

    def rounded(self) -> tuple[int, int, int, int]:
        return round(self.x), round(self.y), round(self.w), round(self.h)


def start_box(values: Iterable[float], size_px: tuple[int, int]) -> Box:
    """Check a user's first box against the frame that it is drawn on."""
    try:
        box = Box(*map(float, values))
    except (TypeError, ValueError):
        raise InputError(f"A box is four numbers, x, y, w and h, not {values!r}.") from None
    shown = f"The box ({', '.join(f'{value:g}' for value in box)})"
    if not all(map(math.isfinite, box)) or min(box.size) < MIN_START_SIDE_PX:
        raise InputError(f"{shown} must be finite, and at least {MIN_START_SIDE_PX} px wide and high.")
    if min(box.clipped(size_px).size) < MIN_START_SIDE_PX:
        raise InputError(f"{shown} lies outside the {size_px[0]} x {size_px[1]} frame.")
    if box.w > 2 * size_px[0] or box.h > 2 * size_px[1]:
        raise InputError(f"{shown} is over twice the size of the {size_px[0]} x {size_px[1]} frame.")
    return box


def shared_area(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The area of the intersection of boxes (..., 4), broadcast."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Intersection over union of boxes (..., 4), broadcast."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    shared = shared_area(a, b)
    return shared / np.maximum(a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - shared, 1e-12)


def pose_of(boxes: np.ndarray) -> np.ndarray:
    """Centre x, centre y and height (..., 3) of boxes (..., 4)."""
    return boxes @ _POSE_OF_BOX


def box_at(pose: np.ndarray, aspect: np.ndarray | float) -> np.ndarray:
    x, y, height = pose[..., 0], pose[..., 1], pose[..., 2]
    return np.stack([x - height * aspect / 2, y - height / 2, height * aspect, height], axis=-1)


_POSE_OF_BOX = np.array([[1, 0, 0], [0, 1, 0], [0.5, 0, 0], [0, 0.5, 1]])
