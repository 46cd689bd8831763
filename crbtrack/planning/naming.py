"""How long the real association takes to name a wearer among so many people, on simulated tracks."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.geometry.floor import random_points
from crbtrack.planning.traffic import Air, Ground, Hearing, as_planned, quietly
from crbtrack.planning.views import watched, with_a_view
from crbtrack.planning.visits import Crowd, Visit, run
from crbtrack.site import Site

# A run has its own shadowing, which the tracker begins to learn. Its length is in stays.
RUN_STAYS = (2.0, 4.0)
ARRIVALS_A_RUN = 12
FEWEST_RUNS = 3  # unless the arrivals that are asked for fit into fewer
MOST_PEOPLE = 30  # of a larger crowd, a patch is simulated that holds this many
NAMING_KEYS = (
    *("people", "naming_s", "naming_low_s", "naming_high_s"),
    *("ever_named_share", "named_share", "wrong_name_share"),
)


class Wait(NamedTuple):
    """From a wearer's first box to the first that bears their name, or else to their last."""

    seconds: float
    was_named: bool


@dataclass(frozen=True)
class Waits:
    """By Kaplan and Meier's estimator. A time is infinite if too few are named within the stay."""

    arrivals: int
    median_s: float
    low_s: float
    high_s: float
    """With `low_s`, the 95% confidence interval of the median."""
    ever_share: float
    """Of the wearers: those who are named within the stay."""

    @classmethod
    def of(cls, waits: Sequence[Wait], stay_s: float) -> "Waits":
        from scipy import stats  # slow to import

        seconds = np.array([wait.seconds for wait in waits])
        are_named = np.array([wait.was_named and wait.seconds <= stay_s for wait in waits], bool)
        if not are_named.any():
            return cls(len(waits), math.inf, math.inf, math.inf, 0.0)
        named = stats.ecdf(stats.CensoredData.right_censored(seconds.round(6), ~are_named)).cdf
        with warnings.catch_warnings(action="ignore"):  # there is no interval where all have been named
            interval = named.confidence_interval()
        curves = named, interval.high, interval.low
        reached_s = [named.quantiles[np.nan_to_num(c.probabilities, nan=1) > 0.5 - 1e-9] for c in curves]
        median_s, low_s, high_s = (float(times_s.min(initial=math.inf)) for times_s in reached_s)
        return cls(len(waits), median_s, low_s, high_s, float(named.probabilities[-1]))


@dataclass(frozen=True)
class Naming:
    """To be named is to be `tracked`: in sight, and taken for the wearer with a chance of over 95%."""

    people: int
    wearers: int
    waits: Waits
    named_share: float
    """Of the wearers' time in view."""
    wrong_share: float
    """Of the names that are given: those on somebody else. NaN if none is."""

    def as_row(self) -> dict[str, float]:
        waits = self.waits
        times_s = waits.median_s, waits.low_s, waits.high_s
        shares = waits.ever_share, self.named_share, self.wrong_share
        return dict(zip(NAMING_KEYS, (self.people, *times_s, *shares), strict=True))


def naming(
    site: Site, crowd: Crowd | None = None, hearing: Hearing | None = None, seed: int = 0
) -> Naming | None:
    """On the floor that the cameras see, or on all of it if there is no camera yet. None if they see none."""
    site, crowd = with_a_view(as_planned(site)), crowd or Crowd()
    region = watched(site)
    whole = Ground(site, region)
    if not len(whole.parts):
        return None
    people, wearers = crowd.counts(region.area)
    share = min(MOST_PEOPLE / people, 1.0)
    shown = max(round(share * wearers), 1)
    crowd = replace(crowd, people=min(people, MOST_PEOPLE), wearers=shown)
    duration_s = crowd.stay_s * float(np.clip(min(ARRIVALS_A_RUN, crowd.arrivals) / shown, *RUN_STAYS))
    waits, frames = list[Wait](), np.zeros(3)
    for number in count(1):
        walking, hearing_rng = np.random.default_rng([seed, number]).spawn(2)  # designs share their walks
        ground = whole if share == 1 else _patch(site, whole, share, walking)
        air = Air(site, hearing or Hearing(), hearing_rng)
        try:
            with quietly():
                visits = run(site, ground, air, crowd, duration_s, walking)
        except np.linalg.LinAlgError:
            raise InputError(
                f"{site.name}: no real radio is this precise, and the tracker's arithmetic fails on it. "
                "Give a larger sigma, or --simulate none."
            ) from None
        waits += [_wait(visit, crowd.fps) for visit in visits if visit.first and visit.is_seen.any()]
        frames += sum(_frames(visit, round(crowd.stay_s * crowd.fps)) for visit in visits)
        arrived = number * shown * duration_s / crowd.stay_s
        if arrived >= crowd.arrivals and number >= min(FEWEST_RUNS, crowd.arrivals / ARRIVALS_A_RUN):
            break
    seen, named, misnamed = frames.tolist()
    if not (waits and seen):
        return None
    wrong_share = misnamed / (named + misnamed) if named + misnamed else math.nan
    return Naming(people, wearers, Waits.of(waits, crowd.stay_s), named / seen, wrong_share)


def _wait(visit: Visit, fps: float) -> Wait:
    seen, named = np.flatnonzero(visit.is_seen), np.flatnonzero(visit.is_named)
    return Wait(((named[0] if len(named) else seen[-1]) - seen[0]) / fps, bool(len(named)))


def _frames(visit: Visit, settled: int) -> np.ndarray:
    """Those seen, named and misnamed. At the start of a run everyone is new at once, so that is left out."""
    marks = np.array([visit.is_seen, visit.is_named, visit.is_misnamed])
    return marks[:, max(settled - visit.first, 0) :].sum(axis=1)


def _patch(site: Site, whole: Ground, share: float, rng: np.random.Generator) -> Ground:
    """This share of the ground, round a random place."""
    region = shapely.multipolygons(whole.parts)
    points_m = random_points(region, max(round(20 / share), 2000), rng)
    reach_m = np.quantile(np.hypot(*(points_m - points_m[0]).T), share)
    patch = Ground(site, region & shapely.Point(points_m[0]).buffer(reach_m, quad_segs=4))
    return patch if len(patch.parts) else whole
