"""From weighted particles to a position with a region that holds."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.gaussians import Gaussian, squared_sigmas
from crbtrack.geometry.sheet import Sheet

MOST_SPLITS = 3  # a ring round one anchor is drawn as eight arcs
WORTH_SPLITTING = 0.55  # two ellipses replace one if they cover less than this share of its area
LEAST_PART = 0.015  # of the probability: anything less is a few stray particles
FEWEST_PARTICLES = 12  # in effect, for an ellipse of their own
MOST_ROOMS, STRAYS = 8, 0.01  # that a tag may be in; of the probability, left over
SHARED_ERRORS = 1.3  # the two directions of a smoother meet at one place, whose error they share
OTHER_STOREY = 1e-3  # the odds that one of them is on the wrong storey, and the other still right
BACKWARDS = np.array([1, 1, -1, -1])


class Estimate(NamedTuple):
    """A mixture of Gaussians over x, y and their speeds, with one for each place where the tag may be."""

    chances: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, state: np.ndarray, weights: np.ndarray, sheet: Sheet, scale: float = 1.0) -> "Estimate":
        """From particles (4, n). `scale` multiplies the ellipses' axes."""
        parts = [
            part
            for room in (_rooms(state[:2].T, weights, sheet) if sheet.obstacles else [slice(None)])
            for part in _parts(state[:, room], weights[room], MOST_SPLITS)
        ]
        chances, means, covariances = map(np.array, zip(*parts, strict=True))
        return cls(chances / chances.sum(), means, scale**2 * covariances)

    @property
    def likeliest(self) -> Gaussian:
        return Gaussian(self.means[best := self.chances.argmax()], self.covariances[best])

    def nearest(self, xy_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place and the covariance of the part that comes nearest to holding this point."""
        covariances = self.covariances[:, :2, :2]
        part = squared_sigmas(self.means[:, :2] - xy_m, covariances).argmin()
        return self.means[part, :2], covariances[part]

    def holding(self, level: float) -> tuple[np.ndarray, float]:
        """The likeliest parts, and the level at which their ellipses hold `level` between them."""
        order, enough = np.argsort(-self.chances)[: np.count_nonzero(self.chances)], (1 + level) / 2
        kept = order[: 1 + self.chances[order].cumsum().searchsorted(enough)]
        return kept, level / max(self.chances[kept].sum(), enough)

    def region(self, level: float) -> shapely.Geometry:
        kept, each = self.holding(level)
        ellipses = [
            Ellipse(self.means[part, :2], self.covariances[part, :2, :2], each).polygon() for part in kept
        ]
        return shapely.union_all(ellipses) if len(kept) > 1 else ellipses[0]

    def joined(self, backward: "Estimate", sheet: Sheet) -> "Estimate":
        """With the estimate of a filter that ran back in time from the end: the two-filter smoother."""
        own, other = self.covariances[:, None], backward.covariances * np.outer(BACKWARDS, BACKWARDS)
        gaps = (backward.means * BACKWARDS - self.means[:, None])[..., None]
        storeys, later = sheet.storeys(self.means[:, None, :2]), sheet.storeys(backward.means[:, :2])
        gaps[..., :2, 0] -= sheet.shifts_m[later] - sheet.shifts_m[storeys]
        precision = np.linalg.inv(own + other)
        fit = np.linalg.slogdet(precision)[1] - (gaps.mT @ precision @ gaps)[..., 0, 0]
        fit += 2 * math.log(OTHER_STOREY) * (storeys != later)
        chances = np.outer(self.chances, backward.chances) * np.exp((fit - fit.max()) / 2)
        means, covariances = self.means[:, None] + (own @ precision @ gaps)[..., 0], own @ precision @ other
        covariances = SHARED_ERRORS * (covariances + covariances.mT) / 2
        return Estimate(chances.ravel() / chances.sum(), means.reshape(-1, 4), covariances.reshape(-1, 4, 4))


def _rooms(xy_m: np.ndarray, weights: np.ndarray, sheet: Sheet) -> Iterator[np.ndarray]:
    """Groups of particles, each in sight of one place, until the rest are a few strays."""
    left, storeys, least = np.arange(len(weights)), sheet.storeys(xy_m), STRAYS * weights.sum()
    for _ in range(MOST_ROOMS):
        storey = np.bincount(storeys[left], weights[left]).argmax()
        own = left[storeys[left] == storey]
        points = xy_m[own]
        gaps = points - weights[own] @ points / weights[own].sum()
        middle = points[np.vecdot(gaps, gaps).argmin()]
        yield (room := own[sheet.in_sight(middle, points)])
        left = np.setdiff1d(left, room, assume_unique=True)
        if weights[left].sum() < least:
            return


def _moments(state: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    total = weights.sum()
    mean = state @ weights / total
    offsets = state - mean[:, None]
    return total, mean, offsets * (weights / total) @ offsets.T + 1e-6 * np.eye(4)


def _size(covariance: np.ndarray) -> float:
    return math.sqrt(max(covariance[0, 0] * covariance[1, 1] - covariance[0, 1] ** 2, 0))


def _parts(state: np.ndarray, weights: np.ndarray, splits: int) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Cut the particles across their longest axis, and keep the cut if it saves much area."""
    total, mean, covariance = whole = _moments(state, weights)
    angle = math.atan2(2 * covariance[0, 1], covariance[0, 0] - covariance[1, 1]) / 2
    along = math.cos(angle) * (state[0] - mean[0]) + math.sin(angle) * (state[1] - mean[1])
    # A Gaussian, or anything else with one hump, has a kurtosis less its squared skewness of 1.8 or more.
    squared = along * along
    variance = squared @ weights / total + 1e-12
    humped = (
        squared**2 @ weights / variance**2 - (squared * along @ weights) ** 2 / total / variance**3
    ) / total
    if not splits or humped > 1.9:
        return [whole]
    sides = [side for side in (along > 0, along <= 0) if weights @ side > LEAST_PART * total]
    if any((weights @ side) ** 2 < FEWEST_PARTICLES * (weights**2 @ side) for side in sides):
        return [whole]
    parts = [part for side in sides for part in _parts(state[:, side], weights[side], splits - 1)]
    return parts if sum(_size(part[2]) for part in parts) < WORTH_SPLITTING * _size(covariance) else [whole]
