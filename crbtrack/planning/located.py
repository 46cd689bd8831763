"""What `locate` achieves: the real filter, run on simulated walks.

Walks are too few to give the error at each point, and the filtered bound has its shape but not its size. So
their RMSE is fitted as a power of the bound, and that is read off over the whole floor.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import shapely

from crbtrack.planning.links import At, Links, Spread, edge_points, met_over
from crbtrack.planning.monte_carlo import LEAST_FIX_SHARE, Trials
from crbtrack.planning.posterior import filtered_bound_m
from crbtrack.planning.traffic import Air, Ground, Hearing, as_planned, quietly
from crbtrack.simulation.walks import Walk
from crbtrack.site import Site

WALK_S = 30.0
SETTLING_S = 6.0  # the filter's first seconds are not scored
TRIALS_A_WALK = 160  # the usual number of trials then gives a sampling error of 5% to 10%
FEWEST_WALKS = 4
POWERS = np.linspace(0, 1.5, 76)
# Walls stop errors, and the filter carries a good place's knowledge into a poor one. So in long simulations
# the power is 0 to 0.3 for signal strength and 0.7 for good ranges. A few walks alone leave it wide open.
USUAL_POWER, POWER_SIGMA = 0.3, 0.3
ALIKE_S = 8.0  # an error lasts about this long
AROUND_M = 4.0  # for the error at one point, tags walk this far round it
LOCATED_KEYS = ("located_rmse_m", "located_standard_error_m", "located_mse_m2", "located_p95_m")


@dataclass(frozen=True)
class Located:
    """`rmse_m` is over the covered floor. `answered_share` is that of the seconds there with a position."""

    rmse_m: float
    standard_error_m: float
    answered_share: float
    errors_m: np.ndarray = field(repr=False, compare=False)
    """The RMSE at even points of the floor: infinite where the anchors give no fix."""
    worst_m: float = math.inf

    def as_row(self) -> dict[str, float]:
        values = self.rmse_m, self.standard_error_m, self.rmse_m**2, self.met_over(0.95)
        return dict(zip(LOCATED_KEYS, values, strict=True))

    def met_over(self, share: float) -> float:
        """The RMSE that this share of the floor meets."""
        if self.answered_share < LEAST_FIX_SHARE:
            return math.inf
        return self.worst_m if share == 1 else met_over(self.errors_m, share)


def located(site: Site, *, at_m: At | None = None, trials: Trials | None = None) -> Located:
    """With the site's own anchors, and its radio map if it has one."""
    if at_m is not None and not isinstance(at_m, tuple):
        at_m = tuple(map(tuple, np.reshape(at_m, (-1, 2)).tolist()))
    return _located(site, at_m, trials or Trials())


@lru_cache(maxsize=32)  # a plan asks again about the designs that its searches have tried
def _located(site: Site, at_m: At | None, trials: Trials) -> Located:
    links = Links(site)
    points_m = links.points(at_m)
    region = site.area if at_m is None else site.area & shapely.multipoints(points_m).buffer(AROUND_M)
    bounds_m, ground = filtered_bound_m(links, points_m), Ground(site, region)
    nothing = Located(math.inf, math.inf, 0.0, np.full(len(points_m), np.inf))
    if not (np.isfinite(bounds_m).any() and len(ground.parts)):
        return nothing
    planned, count = as_planned(site), max(trials.count // TRIALS_A_WALK, FEWEST_WALKS)
    walks = [_walked(planned, ground, trials.hearing, [trials.seed, number]) for number in range(count)]
    true_m, squares_m2 = map(np.concatenate, zip(*walks, strict=True))
    walked_m = filtered_bound_m(links, true_m)
    is_covered = np.isfinite(walked_m)
    is_used = is_covered & np.isfinite(squares_m2)
    numbers = np.repeat(np.arange(count), len(true_m) // count)
    if len(np.unique(numbers[is_used])) < 2:
        return nothing

    def errors_m(at_bounds_m: np.ndarray, rows: np.ndarray = is_used) -> np.ndarray:
        return _fitted_m(walked_m[rows], squares_m2[rows], at_bounds_m)

    # The jackknife, a walk at a time: a walk's errors are anything but independent.
    without_m = [Spread.of(errors_m(bounds_m, is_used & (numbers != n))).rmse_m for n in range(count)]
    outer_m = bounds_m if at_m is not None else filtered_bound_m(links, edge_points(site.area))
    return Located(
        rmse_m=Spread.of(errors_m(bounds_m)).rmse_m,
        standard_error_m=math.sqrt((count - 1) * np.var(without_m)),
        answered_share=float(is_used.sum() / is_covered.sum()),
        errors_m=errors_m(bounds_m),
        worst_m=float(errors_m(np.append(bounds_m, outer_m)).max()),
    )


def _walked(site: Site, ground: Ground, hearing: Hearing, seed: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """One walk's place at each second, and the squared error there: NaN if there was no position."""
    from crbtrack.running.locating import Locator  # numba is slow to import

    rng = np.random.default_rng(seed)
    # Random goals favour the middle, so every other walk is run backwards from the edge, to end there.
    to_edge = seed[-1] % 2 == 1
    walk = ground.walk(WALK_S, rng, from_edge=to_edge)
    walk = Walk(walk.time_s, walk.xy_m[::-1]) if to_edge else walk
    times_s = np.arange(SETTLING_S, WALK_S + 0.5)
    with quietly():
        locator = Locator(site)
        locator.hear(Air(site, hearing, rng).readings("tag", walk))
        found = [next(iter(locator.at(time_s)), None) for time_s in times_s.tolist()]
    found_m = np.array([(math.nan, math.nan) if at is None else at.xy_m for at in found])
    true_m = walk.at(times_s)
    return true_m, ((found_m - site.sheet.plan(true_m)) ** 2).sum(axis=1)


def _fitted_m(bounds_m: np.ndarray, squares_m2: np.ndarray, at_bounds_m: np.ndarray) -> np.ndarray:
    """A squared error is about exponential, so for each power the likeliest factor is their mean ratio."""
    logs = np.log(bounds_m) - np.log(bounds_m).mean()
    factors_m2 = (squares_m2 * np.exp(-2 * POWERS[:, None] * logs)).mean(axis=1) + 1e-300
    costs = len(logs) / ALIKE_S * np.log(factors_m2) + ((POWERS - USUAL_POWER) / POWER_SIGMA) ** 2 / 2
    best, usual_m = costs.argmin(), np.exp(np.log(bounds_m).mean())
    errors_m = math.sqrt(factors_m2[best]) * (at_bounds_m / usual_m) ** POWERS[best]
    return np.where(np.isfinite(at_bounds_m), errors_m, np.inf)
