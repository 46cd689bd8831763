"""Weighted particles on the floor: where a tag may be, and how it is moving."""

import math

import numpy as np
import shapely

from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.floor import inside, random_points

FEWEST, MOST = 300, 6000
PER_SQUARE_METRE = 12  # particles kept for each square metre that the cloud covers
SPEED_M_S = 0.9  # along each axis, for people who stroll, walk or stand
HEADING_MEMORY_S = 4.0  # how long a walker keeps their velocity
JITTER = 0.15  # of the cloud's spread, added on resampling so that copies part


class Cloud:
    """`state` holds x, y and their speeds (n, 4); `weights` sum to 1."""

    def __init__(self, area: shapely.Geometry, time_s: float, rng: np.random.Generator) -> None:
        self.area, self.time_s, self._rng = area, time_s, rng
        self.state = np.hstack([random_points(area, MOST, rng), rng.normal(0, SPEED_M_S, (MOST, 2))])
        self.weights = np.full(MOST, 1 / MOST)

    @property
    def xy_m(self) -> np.ndarray:
        return self.state[:, :2]

    def advance(self, time_s: float) -> None:
        elapsed_s = time_s - self.time_s
        if elapsed_s <= 0:
            return
        kept = math.exp(-elapsed_s / HEADING_MEMORY_S)
        before = self.state[:, 2:]
        after = kept * before + self._rng.normal(0, SPEED_M_S * math.sqrt(1 - kept**2), before.shape)
        moved = self.xy_m + (before + after) * (HEADING_MEMORY_S * (1 - kept) / (1 + kept))
        free = inside(self.area, moved)[:, None]
        self.state = np.hstack([np.where(free, moved, self.xy_m), after * free])
        self.time_s = time_s

    def weigh(self, log_likelihood: np.ndarray) -> float:
        """Bayes' rule. Returns the log of the likelihood's mean: how well the cloud foresaw the evidence."""
        best = log_likelihood.max()
        weights = self.weights * np.exp(log_likelihood - best) + 1e-300
        total = weights.sum()
        self.weights = weights / total
        if self.weights @ self.weights > 2 / len(weights):
            self._resample()
        return math.log(total) + best

    def absorb(self, mean: np.ndarray, covariance: np.ndarray, share: float) -> None:
        """Give this share of the weight to a Gaussian over x, y and their speeds."""
        count = math.ceil(FEWEST * max(share, 0.05))
        drawn = mean + self._rng.standard_normal((count, 4)) @ np.linalg.cholesky(covariance).T
        self.state = np.vstack([self.state, drawn])
        self.weights = np.append(self.weights * (1 - share), np.full(count, share / count))
        if share > 0.5 or len(self.weights) > 1.5 * self._count_needed():
            self._resample()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The position's mean and covariance."""
        mean = self.weights @ self.xy_m
        offsets = self.xy_m - mean
        return mean, offsets.T * self.weights @ offsets + 1e-6 * np.eye(2)

    def region(self, level: float) -> shapely.Geometry:
        return Ellipse(*self.moments(), level).polygon().intersection(self.area)

    def _count_needed(self) -> int:
        return int(np.clip(PER_SQUARE_METRE * Ellipse(*self.moments()).area_m2, FEWEST, MOST))

    def _resample(self) -> None:
        count, spread = self._count_needed(), np.linalg.cholesky(self.moments()[1])
        marks = (np.arange(count) + self._rng.random()) / count
        self.state = self.state[
            np.minimum(np.searchsorted(self.weights.cumsum(), marks), len(self.weights) - 1)
        ]
        moved = self.xy_m + JITTER * self._rng.standard_normal((count, 2)) @ spread.T
        self.state[:, :2] = np.where(inside(self.area, moved)[:, None], moved, self.xy_m)
        self.weights = np.full(count, 1 / count)
