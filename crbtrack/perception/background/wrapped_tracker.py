"""The wrapped tracker, on one wearer in one camera. It is slow, so it is asked only at need."""

import math

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.perception.tracker import Tracker
from crbtrack.perception.tracker_registry import checked_search

ASK_EVERY_S = 0.25  # a tracker's errors last longer than this, so asking more often adds nothing
TEACH_EVERY_S = 2.5
USUAL_ODDS = 30.0  # that a match as good as the tracker's usual one gives
USUAL_CLEAR, USUAL_RATE = 0.9, 0.2  # that score follows the last few matches on a body in plain view
LEAST_CLEAR, LEAST_CLEAR_IF_LEARNING = 0.3, 0.7  # of the body, for a search to be worth it, or to do no harm


class WrappedTracker:
    def __init__(self, tracker: Tracker, image: np.ndarray, box: Box, time_s: float) -> None:
        self._tracker, self._usual_score = tracker, 0.0
        self._asked_s, self._taught_s = -math.inf, time_s
        tracker.start(image, box)

    def ask(
        self, image: np.ndarray, box: Box, reach_px: np.ndarray, time_s: float, clear: float, needed: bool
    ) -> list[tuple[Box, float]]:
        """The candidates near a box, each with the odds that it gives."""
        abilities = self._tracker.abilities
        due = time_s - self._asked_s >= ASK_EVERY_S if needed else time_s - self._taught_s >= TEACH_EVERY_S
        if not due or clear < (LEAST_CLEAR if abilities.pauses_learning else LEAST_CLEAR_IF_LEARNING):
            return []
        self._asked_s = time_s
        candidates = checked_search(self._tracker, image, SearchRegion.around(box.centre, reach_px, box.size))
        if not (candidates and abilities.scores):
            return [(found, USUAL_ODDS) for found, _ in candidates[:1]]
        usual = self._usual_score or max(candidates[0].score, 1e-6)
        if clear > USUAL_CLEAR:
            self._usual_score = usual + USUAL_RATE * (candidates[0].score - usual)
        return [(found, USUAL_ODDS ** min(score / usual, 1) ** 2 - 1) for found, score in candidates]

    def teach(self, image: np.ndarray, box: Box, time_s: float) -> None:
        often = time_s - self._taught_s >= TEACH_EVERY_S / 2 or not self._tracker.abilities.pauses_learning
        if self._asked_s == time_s and often:
            self._taught_s = time_s
            self._tracker.learn(image, box)
