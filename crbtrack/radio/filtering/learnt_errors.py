"""Errors that wearers reveal while a camera follows them: the body's shadow, and each place's.

Also how far the site file's losses are off, which every tag reveals.
"""

import math
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.compiling import kernel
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
LOSS_WORTH = (50.0, 3000.0)  # in squared sigmas: of the stated losses, and the most remembered
MOST_LOSS_FACTOR, SOLID_DB = 3.0, 50.0  # a loss past the latter is a wall that blocks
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
        self._width_m = max(KERNEL * known.correlation_m, cell_m / 2)
        self._sums = np.zeros((size, math.prod(self._grid.shape), 2), np.float32)
        self._waiting, self.has_map = deque[_Sample](), False
        self.loss_factor, self._loss_worth = 1.0, LOSS_WORTH[0]
        """On every wall's and slab's stated loss, which is often a guess."""
        self._body, self._body_worth = np.zeros(size), BODY_WORTH[0]

    def take_off(
        self, xy_m: np.ndarray, worn: np.ndarray, heard: np.ndarray, z: np.ndarray, persistent: np.ndarray
    ) -> None:
        """Take the learnt shadowing off residuals (heard, n), and its share off their persistent variance.

        Not for a parked tag: it has learnt its own place's, and each change of the map would move it.
        """
        _take_off(self._sums, self._grid.cells(xy_m), worn, heard, z, persistent)

    def learn_losses(self, evidence: "Evidence", loss_db: np.ndarray, residuals: np.ndarray) -> None:
        """From any tag's residuals, and the stated losses at its place."""
        heard, sigma = evidence.observation.heard, evidence.observation.sigma
        telling = self._known.is_rss[heard] & (loss_db < SOLID_DB)
        if len(losses := loss_db[telling]) > 2:
            losses = (losses - losses.sum() / len(losses)) / sigma[
                heard[telling]
            ]  # the rest is the tag's offset
            self._loss_worth = min(self._loss_worth + losses @ losses, LOSS_WORTH[1])
            change = losses @ np.minimum(np.maximum(residuals[telling], -3), 3) / self._loss_worth
            self.loss_factor = min(max(self.loss_factor - float(change), 0.0), MOST_LOSS_FACTOR)

    def body_shadow(self, evidence: "Evidence", xy_m: np.ndarray, facing: np.ndarray) -> np.ndarray:
        """What wearers (n) who face these ways add to each reading (heard, n), as a lasting error."""
        heard, most = evidence.observation.heard, np.sqrt(evidence.persistent)
        sizes = np.minimum(np.maximum(self._body[heard][:, None], -most), most)
        return sizes * self._cosines(xy_m, facing, heard)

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
        residuals = np.minimum(np.maximum(residuals, -3), 3) * self._known.deviation[heard]
        moved = np.minimum((math.hypot(*state[2:]) + 1e-6) * gap_s / NEW_PLACE_M, 1)
        cosines = self._cosines(xy_m, facing[None], heard)[:, 0]
        self._body_worth = min(self._body_worth + (moved * cosines) @ cosines, BODY_WORTH[1])
        for alike in self._known.offset_channels:
            self._body[alike] += (moved * cosines * alike[heard]) @ residuals / self._body_worth
        white, persistent = evidence.white[:, 0], evidence.persistent[:, 0]
        if persistent.max() > WORTH_MAPPING:
            total, known = self._sums[heard, self._grid.cells(xy_m)].T
            shadowing = residuals + total / (1 + known)
            worth = persistent / (white + persistent * LEAST_UNEXPLAINED / (moved + 1e-3))
            self._waiting.append(_Sample(time_s, xy_m, heard, shadowing, worth))
        while self._waiting and self._waiting[0].time_s < time_s - DELAY_S:
            self._add(self._waiting.popleft())

    def _add(self, sample: _Sample) -> None:
        grid = self._grid
        x, y = ((sample.xy_m[0] - grid.corner_m) / grid.cell_m - 0.5).tolist()
        _spread(
            self._sums,
            grid.shape,
            x,
            y,
            self._width_m / grid.cell_m,
            sample.heard,
            sample.shadowing,
            sample.worth.astype(float),
        )
        self.has_map = True

    def _cosines(self, xy_m: np.ndarray, facing: np.ndarray, heard: np.ndarray) -> np.ndarray:
        if not self._known.is_the_sites:
            return np.zeros((len(heard), len(xy_m)))
        return _cosines(self._known.places_m, heard, self._known.sheet.plan(xy_m), facing)


@kernel
def _cosines(anchors_m: np.ndarray, heard: np.ndarray, plan_m: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Between each wearer's facing and their way to each heard anchor."""
    cosines = np.empty((len(heard), len(plan_m)))
    for h in range(len(heard)):
        for n in range(len(plan_m)):
            dx, dy = anchors_m[heard[h], 0] - plan_m[n, 0], anchors_m[heard[h], 1] - plan_m[n, 1]
            cosines[h, n] = (dx * facing[n, 0] + dy * facing[n, 1]) / max(math.sqrt(dx * dx + dy * dy), 0.1)
    return cosines


@kernel
def _take_off(
    sums: np.ndarray,
    cells: np.ndarray,
    worn: np.ndarray,
    heard: np.ndarray,
    z: np.ndarray,
    persistent: np.ndarray,
) -> None:
    for row in range(len(heard)):
        own = sums[heard[row]]
        for n in range(len(cells)):
            if not worn[n]:
                continue
            unknown = np.float32(1) / (np.float32(1) + own[np.uint64(cells[n]), 1])
            z[row, n] -= own[np.uint64(cells[n]), 0] * unknown
            persistent[row, n] *= np.float32(LEAST_UNEXPLAINED) + np.float32(1 - LEAST_UNEXPLAINED) * unknown


@kernel
def _spread(
    sums: np.ndarray,
    shape: tuple[int, int],
    x: float,
    y: float,
    width: float,
    heard: np.ndarray,
    shadowing: np.ndarray,
    worth: np.ndarray,
) -> None:
    """Add a sample to the cells within three widths of it. Lengths are in cells."""
    for row in range(max(int(y - 3 * width), 0), min(int(y + 3 * width) + 1, shape[0])):
        for column in range(max(int(x - 3 * width), 0), min(int(x + 3 * width) + 1, shape[1])):
            squared = ((column - x) ** 2 + (row - y) ** 2) / width**2
            if squared < 9:
                near = math.exp(-squared / 2)
                for h in range(len(heard)):
                    sums[heard[h], row * shape[1] + column, 0] += near * worth[h] * shadowing[h]
                    sums[heard[h], row * shape[1] + column, 1] += near * worth[h]
