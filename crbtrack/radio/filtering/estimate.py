"""From weighted particles to a position with a region that holds."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.ellipse import Ellipse
from crbtrack.geometry.floor import confine
from crbtrack.geometry.gaussians import Gaussian, squared_sigmas

if TYPE_CHECKING:
    from crbtrack.site import Site

MOST_SPLITS = 3  # a ring round one anchor is drawn as eight arcs
WORTH_SPLITTING = 0.55  # two ellipses replace one if they cover less than this share of its area
LEAST_PART = 0.015  # of the probability: anything less is a few stray particles
FEWEST_PARTICLES = 12  # in effect, for an ellipse of their own
SHARED_ERRORS = 1.3  # the two directions of a smoother meet at one place, whose error they share
BACKWARDS = np.array([1, 1, -1, -1])


class Location(NamedTuple):
    """One tag on the floor. With no estimate, the position is NaN and the region is empty."""

    time_s: float
    tag: str
    xy_m: tuple[float, float]
    region: shapely.Geometry
    """Holds the tag 95% of the time."""
    floor: str | None = None
    """The id of the storey that the position and the region are on, if the site has `[[floor]]`s."""
    zone: str | None = None
    """The likeliest zone, or None if it is likelier to be in none. Of nested zones, the smallest."""
    zone_chances: Mapping[str, float] = {}
    """The probability of each zone that the tag may be in."""

    @property
    def zone_probability(self) -> float:
        return math.nan if self.zone is None else self.zone_chances[self.zone]

    @classmethod
    def unknown(cls, time_s: float, tag: str) -> "Location":
        return cls(time_s, tag, (math.nan, math.nan), shapely.Polygon())


class Estimate(NamedTuple):
    """A mixture of Gaussians over x, y and their speeds, with one for each place where the tag may be."""

    chances: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, state: np.ndarray, weights: np.ndarray, scale: float = 1.0) -> "Estimate":
        """From particles (4, n). `scale` multiplies the ellipses' axes."""
        chances, means, covariances = map(np.array, zip(*_parts(state, weights, MOST_SPLITS), strict=True))
        return cls(chances / chances.sum(), means, scale**2 * covariances)

    @property
    def likeliest(self) -> Gaussian:
        return Gaussian(self.means[best := self.chances.argmax()], self.covariances[best])

    def nearest(self, xy_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place and the covariance of the part that comes nearest to holding this point."""
        covariances = self.covariances[:, :2, :2]
        part = squared_sigmas(self.means[:, :2] - xy_m, covariances).argmin()
        return self.means[part, :2], covariances[part]

    def region(self, level: float) -> shapely.Geometry:
        """The ellipses of the likeliest parts, drawn to hold `level` between them."""
        order, enough = np.argsort(-self.chances), (1 + level) / 2
        kept = order[: 1 + self.chances[order].cumsum().searchsorted(enough)]
        each = level / max(self.chances[kept].sum(), enough)
        ellipses = [
            Ellipse(self.means[part, :2], self.covariances[part, :2, :2], each).polygon() for part in kept
        ]
        return shapely.union_all(ellipses) if len(kept) > 1 else ellipses[0]

    def location(self, site: "Site", tag: str, time_s: float, level: float) -> Location:
        x, y = confine(site.area, self.likeliest[0][None, :2])[0].tolist()
        return Location(time_s, tag, (x, y), self.region(level).intersection(site.area))

    def joined(self, backward: "Estimate") -> "Estimate":
        """With the estimate of a filter that ran back in time from the end: the two-filter smoother."""
        own, other = self.covariances[:, None], backward.covariances * np.outer(BACKWARDS, BACKWARDS)
        gaps = (backward.means * BACKWARDS - self.means[:, None])[..., None]
        precision = np.linalg.inv(own + other)
        fit = np.linalg.slogdet(precision)[1] - (gaps.mT @ precision @ gaps)[..., 0, 0]
        chances = np.outer(self.chances, backward.chances) * np.exp((fit - fit.max()) / 2)
        means, covariances = self.means[:, None] + (own @ precision @ gaps)[..., 0], own @ precision @ other
        covariances = SHARED_ERRORS * (covariances + covariances.mT) / 2
        return Estimate(chances.ravel() / chances.sum(), means.reshape(-1, 4), covariances.reshape(-1, 4, 4))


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
