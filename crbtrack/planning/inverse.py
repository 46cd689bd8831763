"""The questions turned round: the fewest anchors, or the largest sigma, that meets a target."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from crbtrack.errors import InputError
from crbtrack.planning.layouts import on_grid, with_sigma
from crbtrack.planning.links import At, Links, Spread, edge_points, floor_points, met_over
from crbtrack.planning.located import located
from crbtrack.planning.monte_carlo import LEAST_FIX_SHARE, Trials, simulated_fixes
from crbtrack.planning.posterior import filtered_bound_m
from crbtrack.planning.sweeps import Layout, own_trials, typical_sigma
from crbtrack.radio.anchors import Kind
from crbtrack.site import Site

Judge = Literal["filter", "achieved", "bound"]
"""What `locate` achieves, what the solver achieves in a single fix, or the bound for such a fix."""

JUDGED_POINTS = 150
TRIALS_A_POINT = 100  # each point's RMSE is then known to about 6%
MOST_ANCHORS = 128
LOOK_BACK = 4  # the error does not fall with every anchor: 12 make a better grid than 13
SIGMA_REACH = 1e3  # times the present sigma, either way
SIGMA_TOLERANCE = 1.005
# Running the filter is dear. Its bound steers the search, scaled by how the two compared in the last run.
FIRST_RATIO = 1.2
ENOUGH_RUNS, MOST_RUNS = 4, 8  # the second, if no sigma has met the target by then
NEAR_ENOUGH = 0.93  # of the target: a run's sampling error is about as large as the rest
LEAST_STEP = 1.08  # up from a count that has failed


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
        """The RMSE that the site meets over the share. The filter takes every reading, and not `readings`."""
        links, trials = Links(site, readings), trials or own_trials(site)
        if by == "filter":
            return located(site, at_m=self.at_m, trials=trials).met_over(self.share)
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

    def guide_m(self, site: Site) -> float:
        """The filtered bound over the floor, or infinity if too much of it is not covered."""
        links = Links(site)
        bounds_m = filtered_bound_m(links, links.points(self.at_m))
        return Spread.of(bounds_m).rmse_m if math.isfinite(met_over(bounds_m, self.share)) else math.inf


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
    by: Judge = "filter",
    *,
    layout: Layout = on_grid,
    least: int = 1,
    most: int = MOST_ANCHORS,
    readings: float | None = None,
    trials: Trials | None = None,
) -> Answer:
    """From `least` to `most` anchors, laid out by `layout`."""

    design = cache(lambda count: layout(site, count))

    @cache
    def attempt(count: int) -> Answer:
        error_m = target.error_m(design(count), by, readings, trials)
        return Answer(error_m <= target.rmse_m, count, error_m, design(count))

    if by != "filter":
        return attempt(_fewest(lambda count: attempt(count).met, least, most))
    guide_m, ratio, best = cache(lambda count: target.guide_m(design(count))), FIRST_RATIO, None

    def seems_enough(count: int) -> bool:
        return ratio * guide_m(count) <= target.rmse_m

    while least <= most and not (best and attempt.cache_info().currsize >= ENOUGH_RUNS):
        count = _fewest(seems_enough, least, most)
        if best and not seems_enough(count):
            break
        tried = attempt(count)
        ratio = _ratio(tried.rmse_m, guide_m(count), ratio)
        if tried.met:
            best, most = tried, count - 1
        else:
            least = max(min(int(LEAST_STEP * count), most), count + 1)
    return best or tried


def _fewest(is_enough: Callable[[int], bool], least: int, most: int) -> int:
    """`most`, if none is enough."""
    failing, count = least - 1, min(max(least, 4), most)
    while not is_enough(count):
        if count >= most:
            return count
        failing, count = count, min(2 * count, most)
    while count - failing > 1:
        middle = (count + failing) // 2
        failing, count = (failing, middle) if is_enough(middle) else (middle, count)
    while fewer := next(filter(is_enough, range(max(count - LOOK_BACK, least), count)), None):
        count = fewer
    return count


def _ratio(error_m: float, guide_m: float, before: float) -> float:
    return error_m / guide_m if math.isfinite(error_m + guide_m) else 1.5 * before


def largest_sigma(
    site: Site,
    target: Target,
    by: Judge = "filter",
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
    lowest, highest = present / SIGMA_REACH, min(present * SIGMA_REACH, 9e5)
    if by != "filter":
        tried = [attempt(_largest(lambda sigma: attempt(sigma).met, lowest, highest))]
    else:
        error_m, ratio = target.error_m(site, by, readings, trials), FIRST_RATIO
        tried = [Answer(error_m <= target.rmse_m, present, error_m, site)]

        def seems_enough(sigma: float) -> bool:
            aim_m = target.rmse_m * (1 + NEAR_ENOUGH) / 2
            return ratio * target.guide_m(with_sigma(site, sigma, sigma_of)) <= aim_m

        while not _is_settled(tried, target.rmse_m, lowest, highest):
            ratio = _ratio(tried[-1].rmse_m, target.guide_m(tried[-1].site), ratio)
            tried.append(attempt(_largest(seems_enough, lowest, highest)))
    best = max((one for one in tried if one.met), key=lambda one: one.value, default=tried[-1])
    return replace(best, value=math.inf) if best.met and best.value == highest else best


def _is_settled(tried: list[Answer], target_m: float, lowest: float, highest: float) -> bool:
    last = tried[-1]
    if last.value == (highest if last.met else lowest) or NEAR_ENOUGH * target_m <= last.rmse_m <= target_m:
        return True
    return len(tried) >= (ENOUGH_RUNS if any(one.met for one in tried) else MOST_RUNS)


def _largest(is_enough: Callable[[float], bool], low: float, high: float) -> float:
    """`low`, if none is enough."""
    if is_enough(high):
        return high
    while high > low * SIGMA_TOLERANCE:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if is_enough(middle) else (low, middle)
    return low
