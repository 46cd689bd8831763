"""Weighted particles on the floor: where a tag may be, and how it is moving."""

import math

import numpy as np
import shapely

from crbtrack.fusion.paces import WALKING_PACE, Paces
from crbtrack.geometry.ellipse import Ellipse, chi_square
from crbtrack.geometry.floor import inside, random_points
from crbtrack.site import Site

FEWEST, MOST = 300, 6000
PER_SQUARE_METRE = 12  # particles kept for each square metre that the cloud covers
JITTER = 0.15  # of the cloud's spread, added on resampling so that copies part
LONGEST_STEP_S = 1.0  # a longer step would jump walls
FORGOTTEN_S = 30.0  # after this long with no evidence, the tag may be anywhere


class Cloud:
    """`state` holds x, y and their speeds (n, 4); `weights` sum to 1.

    Each particle has a pace of its own, so the evidence picks the one at which the tag is moving.
    """

    state: np.ndarray
    weights: np.ndarray
    seen: bool
    _pace: np.ndarray

    def __init__(self, site: Site, time_s: float, rng: np.random.Generator, fewest: int = FEWEST) -> None:
        self.area, self.time_s, self._rng = site.area, time_s, rng
        self._fewest, self._region_scale, self._paces = fewest, site.region_scale, Paces(site, rng)
        self._start_anywhere()

    @property
    def xy_m(self) -> np.ndarray:
        return self.state[:, :2]

    @property
    def speed_m_s(self) -> float:
        """The mean speed of the paces, by weight."""
        return float(self.weights @ self._paces.speed_m_s[self._pace])

    def advance(self, time_s: float) -> None:
        elapsed_s = time_s - self.time_s
        if elapsed_s <= 0:
            return
        if elapsed_s > FORGOTTEN_S:
            self._start_anywhere()
        else:
            steps = math.ceil(elapsed_s / LONGEST_STEP_S)
            for _ in range(steps):
                self.state = self._paces.step(self.state, self._pace, elapsed_s / steps)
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
        """Give this share of the weight to a Gaussian over x, y and their speeds: a person who was seen."""
        count = math.ceil(FEWEST * max(share, 0.05))
        drawn = mean + self._rng.standard_normal((count, 4)) @ np.linalg.cholesky(covariance).T
        self._join(drawn, np.full(count, WALKING_PACE), share)
        self.seen = self.seen or share > 0.5

    def move_to(self, xy_m: np.ndarray, share: float) -> None:
        """Give this share of the weight to these places (n, 2), at any speed."""
        self._join(*self._paces.start(xy_m), share)

    def moments(self, size: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """The position's mean and covariance, with the site's region scale; for size 4, the whole state's."""
        mean, covariance = self._moments(size)
        return mean, self._region_scale**2 * covariance

    def region(self, level: float) -> shapely.Geometry:
        return Ellipse(*self.moments(), level).polygon().intersection(self.area)

    def _moments(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        mean = self.weights @ self.state[:, :size]
        offsets = self.state[:, :size] - mean
        return mean, offsets.T * self.weights @ offsets + 1e-6 * np.eye(size)

    def _start_anywhere(self) -> None:
        self.state, self._pace = self._paces.start(random_points(self.area, MOST, self._rng))
        self.weights = np.full(MOST, 1 / MOST)
        self.seen = False
        """Whether a camera has placed it."""

    def _join(self, state: np.ndarray, pace: np.ndarray, share: float) -> None:
        self.state, self._pace = np.vstack([self.state, state]), np.append(self._pace, pace)
        self.weights = np.append(self.weights * (1 - share), np.full(len(state), share / len(state)))
        if share > 0.5 or len(self.weights) > 1.5 * self._count_needed(self._moments(2)[1]):
            self._resample()

    def _count_needed(self, covariance: np.ndarray) -> int:
        (xx, xy), (_, yy) = covariance.tolist()
        area_m2 = math.pi * chi_square(0.95) * math.sqrt(max(xx * yy - xy**2, 0))
        return int(min(max(PER_SQUARE_METRE * area_m2, self._fewest), MOST))

    def _resample(self) -> None:
        covariance = self._moments(2)[1]
        count = self._count_needed(covariance)
        chosen = resampled(self.weights, count, self._rng)
        self.state, self._pace = self.state.T.take(chosen, axis=1).T, self._pace[chosen]
        moved = self.xy_m + JITTER * self._rng.standard_normal((count, 2)) @ np.linalg.cholesky(covariance).T
        self.state[:, :2] = np.where(inside(self.area, moved)[:, None], moved, self.xy_m)
        self.weights = np.full(count, 1 / count)


def resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices, each about as often as its weight asks."""
    marks = (np.arange(count) + rng.random()) / count
    return np.minimum(np.searchsorted(weights.cumsum(), marks), len(weights) - 1)
