"""What a user's tracker is like, learnt from its boxes: how they jitter, break and are cut."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.target import HIDDEN_S

FIRST_JITTER, FIRST_FOOTLESS = 0.015, 0.3  # in a box's sides; the share of boxes that lack the feet
FIRST_BOXES, MOST_BOXES = 10, 1000  # what those are worth, and how many are remembered
FIRST_BREAKS, FIRST_S = 1.0, 60.0  # a tracker is taken to have broken this many tracks in this long
FEET_MEMORY_S = 5.0  # how long someone's feet stay hidden, or in sight


@dataclass
class _Source:
    """One of the user's ids."""

    footless: float
    tops: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=2))
    """The times and tops of its last boxes."""


class TrackerHabits:
    def __init__(self) -> None:
        self._sources: dict[int, _Source] = {}
        self._variance, self._bends, self._boxes = FIRST_JITTER**2, FIRST_BOXES, FIRST_BOXES
        self.footless, self.breaks, self._tracked_s = FIRST_FOOTLESS, FIRST_BREAKS, FIRST_S
        self.furthest = np.zeros(4)
        """How far left, up, right and down boxes have reached: some are cut a little outside the frame."""

    @property
    def jitter(self) -> float:
        return math.sqrt(self._variance)

    @property
    def breaks_per_s(self) -> float:
        return self.breaks / self._tracked_s

    def note(self, ids: list[int], boxes: list[Box], time_s: float, gap_s: float) -> None:
        """The jitter shows in how far a top lies off the line through the last two."""
        self._sources = {
            id_: one for id_, one in self._sources.items() if one.tops[-1][0] > time_s - HIDDEN_S
        }
        reached = [(-x, -y, x + w, y + h) for x, y, w, h in boxes]
        self.furthest = np.array([max(side) for side in zip(self.furthest.tolist(), *reached, strict=True)])
        self._tracked_s = self._tracked_s + gap_s * len(ids)
        for id_, (_, top, _, height) in zip(ids, boxes, strict=True):
            if id_ not in self._sources:
                self._sources[id_] = _Source(self.footless)
            tops = self._sources[id_].tops
            if len(tops) == 2 and time_s - tops[0][0] < 2.5 * gap_s:
                squared = min(
                    ((top - 2 * tops[1][1] + tops[0][1]) / height) ** 2 / 6, 9 * self._variance + 1e-6
                )
                self._bends = min(self._bends + 1, MOST_BOXES)
                self._variance += (squared - self._variance) / self._bends
            tops.append((time_s, top))

    def footless_chances(self, ids: list[int]) -> np.ndarray:
        return np.array([self._sources[id_].footless for id_ in ids])

    def note_feet(self, id_: int, footless: float, gap_s: float) -> None:
        """`footless` is the chance that this id's latest box lacks the feet."""
        self._boxes = min(self._boxes + 1, MOST_BOXES)
        self.footless += (min(max(footless, 0.01), 0.99) - self.footless) / self._boxes
        self._sources[id_].footless = footless + (self.footless - footless) * gap_s / FEET_MEMORY_S
