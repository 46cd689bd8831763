"""From weighted particles to a position with a region that holds."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.compiling import in_loops
from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.gaussians import Gaussian, squared_sigmas
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.filtering.clustering import gaussians

SHARED_ERRORS = 1.3  # the two directions of a smoother meet at one place, whose error they share
SHARED_WALLS = 2.0  # in a building they also share the room's shape, and people stay long in one place
OTHER_STOREY = 1e-3  # the odds that one of them is on the wrong storey, and the other still right
BACKWARDS = np.array([1, 1, -1, -1])


class _Parts(NamedTuple):
    chances: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


class Estimate(_Parts):
    """A mixture of Gaussians over x, y and their speeds, with one for each place where the tag may be."""

    @classmethod
    def of(cls, state: np.ndarray, weights: np.ndarray, sheet: Sheet, scale: float = 1.0) -> "Estimate":
        """From particles (4, n). `scale` multiplies the ellipses' axes."""
        chances, means, covariances = gaussians(state, weights, sheet.walls, sheet.frame)
        return cls(chances, means, scale**2 * covariances)

    @cached_property
    def likeliest(self) -> Gaussian:
        return Gaussian(self.means[best := self.chances.argmax()], self.covariances[best])

    def nearest(self, xy_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place and the covariance of the part that comes nearest to holding this point."""
        covariances = self.covariances[:, :2, :2]
        part = squared_sigmas(self.means[:, :2] - xy_m, covariances).argmin()
        return self.means[part, :2], covariances[part]

    def holding(self, level: float) -> tuple[np.ndarray, float]:
        """The likeliest parts, and the level at which their ellipses hold `level` between them."""
        return likeliest_parts(self.chances, level)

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
        covariances = (
            (SHARED_WALLS if sheet.obstacles else SHARED_ERRORS) * (covariances + covariances.mT) / 2
        )
        return Estimate(chances.ravel() / chances.sum(), means.reshape(-1, 4), covariances.reshape(-1, 4, 4))


@in_loops
def likeliest_parts(chances: np.ndarray, level: float) -> tuple[np.ndarray, float]:
    left, kept, count, held = chances.copy(), np.empty(len(chances), np.intp), 0, 0.0
    enough = (1 + level) / 2
    while held < enough:
        best = 0
        for part in range(len(left)):
            best = part if left[part] > left[best] else best
        if not left[best] > 0:
            break
        kept[count], count, held = best, count + 1, held + left[best]
        left[best] = 0
    return kept[:count], level / max(held, enough)
