"""The questions turned round: the fewest anchors, or the largest sigma, that meets a target."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from crbtrack.errors import InputError
from crbtrack.planning.layouts import on_grid, with_sigma
from crbtrack.planning.links import At, Links, edge_points, floor_points, met_over
from crbtrack.planning.monte_carlo import Trials, simulated_fixes
from crbtrack.planning.sweeps import Layout, own_trials, typical_sigma
from crbtrack.radio.anchors import Kind
from crbtrack.site import Site

Judge = Literal["achieved", "bound"]

JUDGED_POINTS = 150
TRIALS_A_POINT = 100  # each point's RMSE is then known to about 6%
LEAST_FIX_SHARE = 0.9  # a point that gets fewer fixes than this meets no target
MOST_ANCHORS = 128
LOOK_BACK = 4  # the error does not fall with every anchor: 12 make a better grid than 13
SIGMA_REACH = 1e3  # times the present sigma, either way
SIGMA_TOLERANCE = 1.005


@dataclass(frozen=True)
class Target:
    """An RMSE to be met at each point of this share of the floor, or at the one point `at_m`."""

    rmse_m: float
    share: float = 0.95
    at_m: At | None = None

    def __post_init__(self) -> None:
        if not 0 < self.rmse_m < math.inf:
            raise InputError(f"The target is an error above 0 m, not {self.rmse_m:g}.")
        if not 0 < self.share <= 1:
            raise InputError(
                f"The share of the floor is above 0 and at most 1, such as 0.9, not {self.share:g}."
            )

    def error_m(self, site: Site, by: Judge, readings: float | None, trials: Trials | None) -> float:
        """The RMSE that the site meets over the share: by the bound, or as the solver achieves it."""
        links, trials = Links(site, readings), trials or own_trials(site)
        points = links.points(self.at_m)
        if by == "bound":
            return (
                links.spread(self.at_m).worst_m
                if self.share == 1
                else met_over(links.bound_m(points), self.share)
            )
        if self.at_m is None:
            points = floor_points(site.area, JUDGED_POINTS)
            points = (
                np.vstack([points, edge_points(site.area, JUDGED_POINTS // 4)]) if self.share == 1 else points
            )
        repeats = max(TRIALS_A_POINT, trials.count // len(points))
        squares = simulated_fixes(links, np.repeat(points, repeats, axis=0), trials)[0].reshape(-1, repeats)
        fixes = np.isfinite(squares).sum(axis=1)
        errors = np.sqrt(np.nansum(squares, axis=1) / np.maximum(fixes, 1))
        return met_over(np.where(fixes >= LEAST_FIX_SHARE * repeats, errors, np.inf), self.share)


@dataclass(frozen=True)
class Answer:
    """If not `met`, nothing meets the target, and the rest describes the furthest design tried."""

    met: bool
    value: float
    rmse_m: float
    site: Site


def fewest_anchors(
    site: Site,
    target: Target,
    by: Judge = "achieved",
    *,
    layout: Layout = on_grid,
    least: int = 1,
    most: int = MOST_ANCHORS,
    readings: float | None = None,
    trials: Trials | None = None,
) -> Answer:
    """From `least` to `most` anchors, laid out by `layout`."""

    @cache
    def attempt(count: int) -> Answer:
        design = layout(site, count)
        error_m = target.error_m(design, by, readings, trials)
        return Answer(error_m <= target.rmse_m, count, error_m, design)

    failing, count = least - 1, min(max(least, 4), most)
    while not attempt(count).met:
        if count >= most:
            return attempt(count)
        failing, count = count, min(2 * count, most)
    while count - failing > 1:
        middle = (count + failing) // 2
        failing, count = (failing, middle) if attempt(middle).met else (middle, count)
    while fewer := next((n for n in range(max(count - LOOK_BACK, least), count) if attempt(n).met), None):
        count = fewer
    return attempt(count)


def largest_sigma(
    site: Site,
    target: Target,
    by: Judge = "achieved",
    *,
    sigma_of: Kind | None = None,
    readings: float | None = None,
    trials: Trials | None = None,
) -> Answer:
    """For the site's anchors. In a mix it is one kind's sigma, and infinite if the others do without it."""

    def attempt(sigma: float) -> Answer:
        design = with_sigma(site, sigma, sigma_of)
        error_m = target.error_m(design, by, readings, trials)
        return Answer(error_m <= target.rmse_m, sigma, error_m, design)

    present = typical_sigma(site, sigma_of)
    for sigma in np.geomspace(present, present / SIGMA_REACH, 4).tolist():
        if (best := attempt(sigma)).met:
            break
    return _bisect(attempt, best, min(present * SIGMA_REACH, 9e5))


def _bisect(attempt: Callable[[float], Answer], best: Answer, high: float) -> Answer:
    if best.met and (loosest := attempt(high)).met:
        return replace(loosest, value=math.inf)
    while best.met and high > best.value * SIGMA_TOLERANCE:
        middle = attempt(math.sqrt(best.value * high))
        best, high = (middle, high) if middle.met else (best, middle.value)
    return best
