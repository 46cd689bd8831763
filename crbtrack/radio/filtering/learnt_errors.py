"""Errors that wearers reveal while a camera follows them: the body's shadow, and each place's."""

import math
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.radio.filtering.error_model import ErrorModel
from crbtrack.radio.radio_map import Grid

if TYPE_CHECKING:
    from crbtrack.radio.filtering.likelihood import Evidence

MOST_VALUES = 4_000_000  # cells times anchors
CELLS_ACROSS, KERNEL = 3, 0.5  # of the correlation distance
LEAST_UNEXPLAINED = 0.35  # of the persistent variance: the wearer's own, or finer than the cells
WORTH_MAPPING = 0.1  # a smaller persistent variance is left alone
DELAY_S = 4.0  # a wearer has walked on by then, so their own readings do not vouch for them twice
NEW_PLACE_M = 1.0  # readings nearer than this to the last add less
BODY_WORTH = (60.0, 3000.0)  # in readings: of the prior that there is no shadow, and the most remembered


class _Sample(NamedTuple):
    time_s: float
    xy_m: np.ndarray
    heard: np.ndarray
    shadowing: np.ndarray
    worth: np.ndarray


class LearntErrors:
    """All in sigmas. The map is a kernel average for each anchor, shrunk to zero where it rests on little."""

    def __init__(self, area: shapely.Geometry, known: ErrorModel) -> None:
        self._known, size = known, known.model.size
        cell_m = max(known.correlation_m / CELLS_ACROSS, math.sqrt(area.envelope.area * size / MOST_VALUES))
        self._grid = Grid.over(area.bounds, cell_m)
        self._centres_m, self._width_m = self._grid.centres_m, max(KERNEL * known.correlation_m, cell_m / 2)
        self._sums = np.zeros((2, len(self._centres_m), size), np.float32)
        self._waiting, self.has_map = deque[_Sample](), False
        self._body, self._body_worth = np.zeros(size), BODY_WORTH[0]

    def at(self, xy_m: np.ndarray, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shadowing (heard, n), and the share of the persistent variance that it leaves."""
        total, worth = self._sums.take(self._grid.cells(xy_m), axis=1).mT[:, heard]
        return total / (1 + worth), LEAST_UNEXPLAINED + (1 - LEAST_UNEXPLAINED) / (1 + worth)

    def body_shadow(self, evidence: "Evidence", xy_m: np.ndarray, facing: np.ndarray) -> np.ndarray:
        """What wearers (n) who face these ways add to each reading (heard, n), as a lasting error."""
        heard, most = evidence.observation.heard, np.sqrt(evidence.persistent)
        return (self._body[heard, None].clip(-most, most) * self._cosines(xy_m, facing, heard)).astype(
            np.float32
        )

    def learn(
        self,
        evidence: "Evidence",
        state: np.ndarray,
        facing: np.ndarray,
        residuals: np.ndarray,
        gap_s: np.ndarray,
    ) -> None:
        """From a wearer's residuals, less what is learnt so far. `gap_s` is each anchor's silence."""
        time_s, heard, xy_m = evidence.observation.time_s, evidence.observation.heard, state[None, :2]
        residuals = residuals.clip(-3, 3) * self._known.deviation[heard]
        moved = np.minimum((math.hypot(*state[2:]) + 1e-6) * gap_s / NEW_PLACE_M, 1)
        cosines = self._cosines(xy_m, facing[None], heard)[:, 0]
        self._body_worth = min(self._body_worth + (moved * cosines) @ cosines, BODY_WORTH[1])
        for alike in self._known.offset_channels:
            self._body[alike] += (moved * cosines * alike[heard]) @ residuals / self._body_worth
        white, persistent = evidence.white[:, 0], evidence.persistent[:, 0]
        if persistent.max() > WORTH_MAPPING:
            shadowing = residuals + self.at(xy_m, heard)[0][:, 0]
            worth = persistent / (white + persistent * LEAST_UNEXPLAINED / (moved + 1e-3))
            self._waiting.append(_Sample(time_s, xy_m, heard, shadowing, worth))
        while self._waiting and self._waiting[0].time_s < time_s - DELAY_S:
            self._add(self._waiting.popleft())

    def _add(self, sample: _Sample) -> None:
        squared = ((self._centres_m - sample.xy_m) ** 2).sum(axis=1) / self._width_m**2
        near = np.flatnonzero(squared < 9)
        weights = np.exp(-squared[near, None] / 2) * sample.worth
        self._sums[:, near[:, None], sample.heard] += weights * sample.shadowing, weights
        self.has_map = True

    def _cosines(self, xy_m: np.ndarray, facing: np.ndarray, heard: np.ndarray) -> np.ndarray:
        if not self._known.is_the_sites:
            return np.zeros((len(heard), len(xy_m)))
        ways = self._known.places_m[heard, None] - self._known.sheet.plan(xy_m)
        return np.vecdot(ways, facing) / np.maximum(np.hypot(ways[..., 0], ways[..., 1]), 0.1)
