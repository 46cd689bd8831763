"""Boxes from the user's own detector or tracker."""

from typing import Any, NamedTuple

import numpy as np

from crbtrack.errors import InputError

MOST_DETECTIONS = 1000  # in one frame
FEWEST_FEATURES = 8  # of an embedding
LARGEST_PX = 1e6  # far past any frame


def detection_boxes(detections: Any) -> np.ndarray:
    """(n, 5) x, y, w, h and a score, from rows that begin with those, or from `supervision.Detections`.

    A box with no score, or with one that is no probability, is one that its detector stands by: it gets 1.
    """
    corners = hasattr(detections, "xyxy")
    try:
        rows = np.array(detections.xyxy if corners else detections, float, ndmin=2)
        if corners and getattr(detections, "confidence", None) is not None:
            rows = np.column_stack([rows.reshape(-1, 4), detections.confidence])
    except (TypeError, ValueError):
        raise InputError("Detections are rows of x, y, w, h, or a supervision.Detections.") from None
    if rows.size == 0:
        return np.zeros((0, 5))
    if rows.ndim != 2 or rows.shape[1] < 4 or not np.isfinite(rows[:, :4]).all():
        raise InputError(f"Detections are rows of finite x, y, w, h, not an array of shape {rows.shape}.")
    if corners:
        rows[:, 2:4] -= rows[:, :2]
    scores = rows[:, 4] if rows.shape[1] > 4 else np.ones(len(rows))
    return np.column_stack([rows[:, :4], np.where((scores > 0) & (scores < 1), scores, 1)])[_usable(rows)]


class TrackedBoxes(NamedTuple):
    """One frame of the user's own tracker."""

    ids: np.ndarray
    boxes: np.ndarray
    embeddings: np.ndarray | None
    """Of unit length."""


NO_TRACKS = TrackedBoxes(np.zeros(0, np.int64), np.zeros((0, 4)), None)


def tracked_boxes(tracks: Any) -> TrackedBoxes:
    """From rows of id, x, y, w, h and perhaps an embedding, or from `supervision.Detections`.

    Boxes with a negative id, which trackers give to those that they have not confirmed, are left out.
    """
    try:
        rows = _rows_of_detections(tracks) if hasattr(tracks, "xyxy") else np.array(tracks, float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"Tracks are rows of id, x, y, w, h, or a supervision.Detections: {error}") from None
    if rows.size == 0:
        return NO_TRACKS
    is_sound = rows.ndim == 2 and rows.shape[1] >= 5 and np.isfinite(rows).all()
    if not (is_sound and all(id_.is_integer() for id_ in rows[:, 0].tolist())):
        raise InputError(
            "Tracks are rows of a whole id and a finite x, y, w, h, and perhaps a finite embedding."
        )
    if not all(kept := _usable(rows[:, 1:5])) or min(rows[:, 0].tolist()) < 0:
        rows = rows[(rows[:, 0] >= 0) & kept]
    if len(set(ids := rows[:, 0].tolist())) < len(ids):
        raise InputError(f"Two boxes of one frame have the id {max(sorted(ids), key=ids.count):.0f}.")
    if rows.shape[1] < 5 + FEWEST_FEATURES:  # a score or a class is no embedding
        return TrackedBoxes(rows[:, 0].astype(np.int64), rows[:, 1:5], None)
    lengths = np.linalg.norm(rows[:, 5:], axis=1, keepdims=True)
    return TrackedBoxes(rows[:, 0].astype(np.int64), rows[:, 1:5], rows[:, 5:] / np.maximum(lengths, 1e-12))


def _rows_of_detections(detections: Any) -> np.ndarray:
    corners = np.array(detections.xyxy, float).reshape(-1, 4)
    if not len(corners):
        return corners
    if detections.tracker_id is None:
        raise ValueError("these have no tracker_id. Pass them through your tracker first.")
    embeddings = getattr(detections, "data", {}).get("embedding", corners[:, :0])
    return np.column_stack(
        [detections.tracker_id, corners[:, :2], corners[:, 2:] - corners[:, :2], embeddings]
    )


def _usable(boxes: np.ndarray) -> list[bool]:
    if len(boxes) > MOST_DETECTIONS:
        raise InputError(
            f"A frame has {len(boxes)} detections, and at most {MOST_DETECTIONS} are taken. "
            "Keep only the confident ones, after non-maximum suppression."
        )
    return [min(w, h) >= 1 and max(abs(x), abs(y), w, h) < LARGEST_PX for x, y, w, h in boxes[:, :4].tolist()]
