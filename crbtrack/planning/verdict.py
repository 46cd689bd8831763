"""Will the radio help a tracker? From the planned error, through curves fitted to measured tracking.

`benchmarks/verdict.py` measures the tracking, fits the curves and checks them on other scenes.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.planning.links import FIX_WINDOW_S, At, Links, floor_points
from crbtrack.planning.posterior import USUAL_RATE_HZ, filtered_bound_m
from crbtrack.planning.views import USUAL_CROWD_PER_M2, seen_by
from crbtrack.site import Site

Effect = Literal["helps", "makes little difference", "hurts"]


class Curve(NamedTuple):
    """AUC against the radio's error: `best` at none, halfway to `worst` at `half_m`."""

    best: float
    worst: float
    half_m: float

    def auc(self, error_m: ArrayLike) -> np.ndarray:
        return self.worst + (self.best - self.worst) / (1 + np.divide(error_m, self.half_m) ** 2)


VISION_AUC = 0.49
PAPER = Curve(best=0.68, worst=0.0, half_m=6.59)
FUSED = Curve(best=0.77, worst=0.49, half_m=18.74)
UNSTARTED = Curve(best=0.77, worst=0.0, half_m=7.81)  # fused, with no first box
SPARSEST_PER_M2 = 0.005  # scenery is mistaken for people too
CLEAR_CHANGE = 0.05  # of AUC: about what another seed or another choice of wearers makes
JUDGED_POINTS = 1000


def effect(auc: float, vision_auc: float = VISION_AUC) -> Effect:
    if abs(auc - vision_auc) < CLEAR_CHANGE:
        return "makes little difference"
    return "helps" if auc > vision_auc else "hurts"


def radio_errors_m(site: Site, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each mode has to work with: the bound of the latest readings, with their age, and a filter's."""
    rate_hz = float(np.median(np.nan_to_num(Links(site).rate_hz, nan=USUAL_RATE_HZ)))
    links = Links(site, min(rate_hz * FIX_WINDOW_S, 1))
    lag_m = site.motion.speed_m_s * min(1 / rate_hz, FIX_WINDOW_S) / 2
    return np.hypot(links.bound_m(points_m), lag_m), filtered_bound_m(links, points_m)


def in_crowd(error_m: np.ndarray, crowd_per_m2: float) -> np.ndarray:
    """The error that leaves as many people to choose from in the usual crowd."""
    return error_m * math.sqrt(max(crowd_per_m2, SPARSEST_PER_M2) / USUAL_CROWD_PER_M2)


def watched_points(site: Site) -> np.ndarray:
    """The floor that some camera sees, or all of it if the site has no camera yet."""
    if not site.cameras:
        return floor_points(site.area, JUDGED_POINTS)
    points = floor_points(site.area)
    return points[np.any([seen_by(site, camera, points) for camera in site.cameras], axis=0)]


@dataclass(frozen=True)
class Verdict:
    """The AUC (mean overlap with the true box) to expect of each mode. NaN if no camera sees the floor."""

    paper_auc: float
    fused_auc: float
    no_first_box_auc: float
    """Of the fused mode, when the radio has to pick the wearer out. The other two are given a first box."""

    @property
    def paper(self) -> Effect | None:
        return None if math.isnan(self.paper_auc) else effect(self.paper_auc)

    @property
    def fused(self) -> Effect | None:
        return None if math.isnan(self.fused_auc) else effect(self.fused_auc)

    def as_row(self) -> dict[str, float | str | None]:
        return vars(self) | {"paper_verdict": self.paper, "fused_verdict": self.fused}


def verdict(site: Site, at_m: At | None = None, crowd_per_m2: float = USUAL_CROWD_PER_M2) -> Verdict:
    """Over the floor that the cameras see, or at one point."""
    points = watched_points(site) if at_m is None else Links(site).points(at_m)
    if not len(points):
        return Verdict(math.nan, math.nan, math.nan)
    fix_m, filtered_m = radio_errors_m(site, points)
    aucs = PAPER.auc(fix_m), FUSED.auc(filtered_m), UNSTARTED.auc(in_crowd(filtered_m, crowd_per_m2))
    return Verdict(*np.mean(aucs, axis=1).tolist())
