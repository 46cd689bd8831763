"""Which of a camera's frames are worth a request. It needs no pixels, so it can be asked far from them."""

import math

import numpy as np

LOOK_EVERY_S = 0.06  # a walker hardly leaves their course in this time, so frames between are foreseen


class Cadence:
    def __init__(self) -> None:
        self._used_s = self._given_s = -math.inf
        self.detections: np.ndarray | None = None
        """The user's boxes for the latest frame, if they are to be used."""

    def is_due(self, time_s: float, detections: np.ndarray | None) -> bool:
        """Detections may be rare, so have their own turn."""
        # No boxes at all may only mean that the user's detector skipped this frame.
        is_given = detections is not None and len(detections) and time_s - self._given_s >= LOOK_EVERY_S
        self.detections = detections if is_given else None
        if not is_given and time_s - self._used_s < LOOK_EVERY_S:
            return False
        self._used_s, self._given_s = time_s, time_s if is_given else self._given_s
        return True
