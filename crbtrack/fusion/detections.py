"""Boxes from the user's own detector."""

from typing import Any

import numpy as np

from crbtrack.errors import InputError

MOST_DETECTIONS = 1000  # in one frame
LARGEST_PX = 1e6  # far past any frame


def detection_boxes(detections: Any) -> np.ndarray:
    """(n, 4) x, y, w, h, from rows that begin with those, or from `supervision.Detections`."""
    corners = hasattr(detections, "xyxy")
    try:
        boxes = np.array(detections.xyxy if corners else detections, float, ndmin=2)
    except (TypeError, ValueError):
        raise InputError("Detections are rows of x, y, w, h, or a supervision.Detections.") from None
    if boxes.size == 0:
        return np.zeros((0, 4))
    if boxes.ndim != 2 or boxes.shape[1] < 4 or not np.isfinite(boxes[:, :4]).all():
        raise InputError(f"Detections are rows of finite x, y, w, h, not an array of shape {boxes.shape}.")
    if len(boxes) > MOST_DETECTIONS:
        raise InputError(
            f"A frame has {len(boxes)} detections, and at most {MOST_DETECTIONS} are taken. "
            "Keep only the confident ones, after non-maximum suppression."
        )
    if corners:
        boxes[:, 2:4] -= boxes[:, :2]
    return boxes[(boxes[:, 2:4] >= 1).all(axis=1) & (np.abs(boxes[:, :4]) < LARGEST_PX).all(axis=1), :4]
