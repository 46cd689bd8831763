"""One person as one camera knows them: their colours and, if they wear a tag, a tracker of their own."""

import math

import numpy as np

from crbtrack.fusion.protocol import Tracker
from crbtrack.fusion.registry import TrackerFactory
from crbtrack.fusion.sight.background import COLOURS
from crbtrack.fusion.sight.silhouette import ANY_COLOUR, PARTS, UNLEARNT, blurred_palette
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion

COLOUR_MEMORY_S = 4.0  # long enough to have seen a person's sides, short enough to follow the light
ASK_EVERY_S = 0.11  # a tracker's errors last longer than this, so asking more often adds nothing
TEACH_EVERY_S = 0.5  # while the outline alone is enough
TRACKER_ODDS = 30.0  # at a match as good as the tracker's usual one


class Figure:
    def __init__(self) -> None:
        self.palette = np.full((PARTS, COLOURS), UNLEARNT)
        self.fit, self.clear, self.described_s = 1.0, 1.0, -math.inf
        self._colours, self._learnt_s = np.zeros((PARTS, COLOURS)), 0.0
        self._tracker: Tracker | None = None
        self._asked_s = -math.inf
        self._usual_score = 0.0

    @property
    def is_new(self) -> bool:
        return self._learnt_s == 0

    def learn_colours(self, counts: np.ndarray, elapsed_s: float) -> None:
        self._learnt_s = min(self._learnt_s + elapsed_s, COLOUR_MEMORY_S)
        self._colours += (blurred_palette(counts) - self._colours) * min(elapsed_s / self._learnt_s, 1)
        unlearnt = 1 - self._colours.sum(axis=1, keepdims=True)
        self.palette = (
            self._colours + ANY_COLOUR + UNLEARNT * np.maximum(unlearnt, 0.02 / (self._learnt_s + 0.02))
        )

    def ask_tracker(
        self, image: np.ndarray, box: Box, reach_px: np.ndarray, time_s: float, needed: bool
    ) -> list[tuple[Box, float]]:
        """The tracker's candidates near a box, each with the odds that it gives."""
        tracker = self._tracker
        if tracker is None or time_s - self._asked_s < (ASK_EVERY_S if needed else TEACH_EVERY_S):
            return []
        if self.clear < (0.3 if tracker.abilities.pauses_learning else 0.7):
            return []
        self._asked_s = time_s
        candidates = tracker.search(image, SearchRegion.around(box.centre, reach_px, box.size))
        if not candidates:
            return []
        if not tracker.abilities.scores:
            return [(candidates[0].box, TRACKER_ODDS)]
        usual = self._usual_score or candidates[0].score
        if self.clear > 0.9 and self.fit > 0:
            self._usual_score = 0.8 * usual + 0.2 * candidates[0].score
        return [
            (found, TRACKER_ODDS ** min(score / max(usual, 1e-6), 1) ** 2 - 1) for found, score in candidates
        ]

    def teach_tracker(self, make_tracker: TrackerFactory, image: np.ndarray, box: Box, time_s: float) -> None:
        if self._tracker is None:
            self._tracker = make_tracker()
            self._tracker.start(image, box)
            self._asked_s = time_s
        elif self._asked_s == time_s:
            self._tracker.learn(image, box)
