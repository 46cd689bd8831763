"""Shadowing that belongs to a place, learnt as the run goes from wearers whom a camera follows."""

import math

import numpy as np
import shapely

from crbtrack.radio.radio_map import Grid

MOST_VALUES = 4_000_000  # cells times anchors
CELLS_ACROSS = 3  # of the correlation distance
LEAST_UNEXPLAINED = 0.35  # of the persistent variance, which is the wearer's own, or finer than the cells
PRIOR_WORTH = 4.0  # in readings: about the ratio of one reading's other errors to the shadowing


class ShadowMap:
    """A kernel average of residuals for each anchor, shrunk towards zero where it rests on few."""

    def __init__(self, area: shapely.Geometry, channels: int, correlation_m: float) -> None:
        left, bottom, right, top = area.bounds
        cell_m = max(correlation_m / CELLS_ACROSS, math.sqrt(area.envelope.area * channels / MOST_VALUES))
        shape = math.ceil((top - bottom) / cell_m), math.ceil((right - left) / cell_m)
        self._grid, self._width_m = Grid((left, bottom), cell_m, shape), max(correlation_m * 0.5, cell_m / 2)
        self._centres_m = self._grid.centres_m
        self._sums = np.zeros((2, len(self._centres_m), channels), np.float32)
        self.is_begun = False

    def at(self, xy_m: np.ndarray, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shadowing (heard, n) in sigmas, and the share of the persistent variance that it leaves."""
        total, worth = self._sums.take(self._grid.cells(xy_m), axis=1).mT[:, heard]
        worth += PRIOR_WORTH
        return total / worth, LEAST_UNEXPLAINED + (1 - LEAST_UNEXPLAINED) * PRIOR_WORTH / worth

    def learn(self, xy_m: np.ndarray, heard: np.ndarray, surprise: np.ndarray, worth: np.ndarray) -> None:
        """`surprise` is the residuals at this place less the map's own values."""
        squared = ((self._centres_m - xy_m) ** 2).sum(axis=1) / self._width_m**2
        near = np.flatnonzero(squared < 9)
        residuals = surprise + self.at(xy_m[None], heard)[0][:, 0]
        weights = np.exp(-squared[near, None] / 2) * worth
        self._sums[:, near[:, None], heard] += weights * residuals, weights
        self.is_begun = True
