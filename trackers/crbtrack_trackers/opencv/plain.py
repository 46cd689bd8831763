"""Anyone's class with `init(frame, box)` and `update(frame)`, made to answer as OpenCV's trackers do."""

from inspect import signature
from typing import Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, iou

CALLS = {"init": ("frame", "box"), "update": ("frame",)}
NOWHERE = Box(0, 0, 0, 0)
CORNERS_IOU = 0.5  # with the first box, of a first answer that is read as corners


def is_plain(tracker: Any) -> bool:
    return all(callable(getattr(tracker, name, None)) for name in CALLS)


def check_calls(tracker: Any) -> None:
    """Refuse at once a class whose methods have these names and another meaning."""
    for name, arguments in CALLS.items():
        try:
            signature(getattr(tracker, name)).bind(*arguments)
        except ValueError:  # compiled code may have no signature
            pass
        except TypeError as error:
            call = f"{name}({', '.join(arguments)})"
            raise InputError(f"{type(tracker).__name__} must accept the call {call}: {error}.") from None


class PlainTracker:
    """The tracker gets copies of the frames, since it may draw on them or keep them."""

    def __init__(self, tracker: Any) -> None:
        self._tracker, self._name = tracker, f"{type(tracker).__name__}.update"
        self._score, self._first = 0.0, NOWHERE

    def init(self, image: np.ndarray, box: tuple[int, int, int, int]) -> None:
        self._first = Box(*box)
        self._tracker.init(image.copy(), box)

    def update(self, image: np.ndarray) -> tuple[bool, Box]:
        answer = self._tracker.update(image.copy())
        try:
            box, self._score = _read(answer)
        except (TypeError, ValueError):
            raise InputError(
                f"{self._name} must return a box (x, y, w, h), (ok, box), (box, score) or None, "
                f"not {answer!r:.80}."
            ) from None
        if not (self._score > 0 and np.isfinite(box).all()):
            return False, NOWHERE
        first, self._first = self._first, NOWHERE
        as_corners = Box(box.x, box.y, box.w - box.x, box.h - box.y)
        if iou(as_corners, first) > CORNERS_IOU > 2 * iou(box, first):
            raise InputError(f"{self._name} seems to return corners, x1, y1, x2, y2. Return x, y, w, h.")
        return True, box

    def getTrackingScore(self) -> float:
        return self._score


def _read(answer: Any) -> tuple[Box, float]:
    """The box, and the least of the flag and the score that come with it, in any order."""
    if answer is None or answer is False or len(answer) == 0:
        return NOWHERE, 0.0
    if isinstance(answer, str | bytes | dict | set):
        raise TypeError
    parts = [np.asarray(NOWHERE if part is None else part, float).ravel() for part in answer]
    if len(parts) in (4, 5) and all(part.size == 1 for part in parts):
        parts = [np.concatenate(parts[:4]), *parts[4:]]
    (box,) = (part if part.size else np.array(NOWHERE) for part in parts if part.size != 1)
    scores = [part.item() for part in parts if part.size == 1]
    return Box(*box.tolist()), float(np.min([1.0, *scores]))
