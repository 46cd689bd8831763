"""The filter, tried on stretches of the walks with fits that did not see them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.geometry.ellipse import chi_square
from crbtrack.geometry.gaussians import squared_sigmas
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.readings import Readings
from crbtrack.site import Site
from crbtrack_calibration.radio.samples import SURVEY, Samples

LEVEL = 0.95
USUAL_SCALE = 1.08  # what trials on real recordings need, more or less
MOST_S = 720.0  # of walking is tried: some 70 independent errors, in a few seconds' work
SETTLING_S = 2.0  # a stretch's first readings only find the tag
LONGEST_MEMORY_S = 30
# The 95% point of n independent chi-square errors is uncertain by 1.45 / sqrt(n) of itself.
SECONDS_DOUBT = 1.45
WALKS_DOUBT = (
    0.6  # and it differs by about this much from walk to walk, with the route and how the tag is worn
)


class Trial(NamedTuple):
    """One row for each second. Errors are on the plan, whichever storey was found."""

    stretch: np.ndarray
    truth_m: np.ndarray
    error_m: np.ndarray
    covariance: np.ndarray
    """With `error_m`, of the part of the region that comes nearest to holding the truth."""
    distance_m: np.ndarray
    """From the truth to the position."""
    is_right_storey: np.ndarray

    @property
    def rmse_m(self) -> float:
        return math.sqrt((self.distance_m**2).mean())

    @property
    def misses(self) -> np.ndarray:
        """Each error's square, in units of its region's: above 1 is outside."""
        return squared_sigmas(self.error_m, self.covariance) / chi_square(LEVEL)

    @property
    def independent(self) -> float:
        """How many independent errors the seconds are worth."""
        ranks = self.misses.argsort().argsort() - (len(self.error_m) - 1) / 2
        alike = np.array([ranks[lag:] @ ranks[:-lag] for lag in range(1, LONGEST_MEMORY_S)]) / (ranks @ ranks)
        return len(ranks) / (1 + 2 * alike[np.minimum.accumulate(alike) > 0].sum())

    def region_scale(self, judged_at: float = LEVEL) -> float:
        """What the trial needed, and more, up to the usual, for a short one that may have been lucky.

        One quantile of a few dozen independent errors is mostly chance, so several are averaged.
        """
        doubt = math.sqrt(SECONDS_DOUBT**2 / self.independent + WALKS_DOUBT**2 / len(set(self.stretch)))
        levels = np.linspace(0.5, judged_at, 10)
        ratios = np.quantile(self.misses, levels) * chi_square(LEVEL) / list(map(chi_square, levels))
        needed = float(ratios.mean())
        return math.sqrt(min(max(USUAL_SCALE**2, needed), needed * (1 + doubt)))

    def median_area_m2(self, scale: float) -> float:
        return math.pi * chi_square(LEVEL) * scale**2 * math.sqrt(np.median(np.linalg.det(self.covariance)))


def try_filter(sites: Sequence[Site], samples: Samples) -> Trial | None:
    """`sites` has one for each fold. None if there are no walks."""
    stretches = np.unique(samples.stretch[samples.stretch != SURVEY])
    rows, tried_s = [], 0.0
    for stretch in np.random.default_rng(0).permutation(stretches):
        part = samples[samples.stretch == stretch]
        readings = Readings.of(part.time_s, "", anchor=part.anchor, value=part.value, window_s=part.window_s)
        radio, last_s = RadioFilter(SiteMonitor(sites[part.fold[0]], is_quiet=True), "", readings), -math.inf
        seconds = np.unique(np.ceil(part.time_s))
        for time_s in seconds[(seconds >= part.time_s[0] + SETTLING_S) & (seconds <= part.time_s[-1])]:
            radio.hear(readings.between(last_s, time_s))
            if estimate := radio.estimate(last_s := time_s):
                truth = np.array([np.interp(time_s, part.time_s, axis) for axis in part.path_m[:, -1].T])
                rows.append((stretch, truth, *_judged(estimate, truth, sites[-1].sheet)))
        if (tried_s := tried_s + len(seconds)) > MOST_S:
            break
    return Trial(*map(np.array, zip(*rows, strict=True))) if len(rows) >= 10 else None


def _judged(
    estimate: Estimate, truth_m: np.ndarray, sheet: Sheet
) -> tuple[np.ndarray, np.ndarray, float, bool]:
    if not sheet.obstacles:
        mean, covariance = estimate.nearest(truth_m)
        return mean - truth_m, covariance, math.dist(mean, truth_m), True
    # Each room has its own parts, and the unlikely ones are in no region.
    storeys = sheet.storeys(estimate.means[:, :2])
    storey = np.bincount(storeys, estimate.chances).argmax()
    chances = estimate.chances * (storeys == storey)
    kept = estimate._replace(chances=chances / chances.sum()).holding(LEVEL)[0]
    there_m = sheet.place(sheet.plan(truth_m), storey)
    mean, covariance = Estimate(*(column[kept] for column in estimate)).nearest(there_m)
    distance_m = math.dist(chances @ estimate.means[:, :2] / chances.sum(), there_m)
    return mean - there_m, covariance, distance_m, bool(storey == sheet.storeys(truth_m))
