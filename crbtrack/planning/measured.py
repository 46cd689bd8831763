"""Holding a plan to the walks that a site was calibrated on.

The planner draws each anchor's error independently of the others and of the place. A real building's walls do
neither, and errors of the same size then move a fix by more or by less.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from crbtrack.geometry.floor import inside
from crbtrack.planning.links import FIX_WINDOW_S, Links
from crbtrack.planning.monte_carlo import Trials, achieved
from crbtrack.planning.posterior import USUAL_CORRELATION_M
from crbtrack.radio.filtering.observations import channel_means
from crbtrack.radio.readings import Positions, Readings
from crbtrack.site import Site

FEWEST_FIXES, MOST_FIXES = 30, 5000  # the second, of each walk
SCALES = (0.5, 2.0)


def with_planning_scale(site: Site, walks: Iterable[tuple[Readings, Positions]]) -> Site:
    """Scale the planned noise by real over planned error on these walks, less its sampling error."""
    plain = _scaled(site, 1.0)
    links = Links(plain)
    fixes = [_fixes(links, readings, truth) for readings, truth in walks if len(readings) and len(truth) > 1]
    true_m, found_m = np.concatenate([np.zeros((2, 0, 2)), *fixes], axis=1)
    if len(true_m) < FEWEST_FIXES:
        return plain
    real_m, planned_m = (
        math.sqrt(((site.sheet.plan(found_m) - site.sheet.plan(true_m)) ** 2).sum(axis=1).mean()),
        achieved(links, true_m, Trials()).rmse_m,
    )
    log_ratio = math.log(np.clip(real_m / planned_m, 0.1, 10))
    # Errors are new only a correlation length on, and an RMSE from n of them is good to 1 / (2 sqrt n).
    places = np.unique(true_m // np.median(links.each("correlation_m", USUAL_CORRELATION_M)), axis=0)
    beyond = max(abs(log_ratio) - 0.5 / math.sqrt(len(places)), 0.0)
    return _scaled(site, round(float(np.clip(math.exp(math.copysign(beyond, log_ratio)), *SCALES)), 2))


def _scaled(site: Site, scale: float) -> Site:
    return replace(site, anchors=tuple(replace(anchor, planning_scale=scale) for anchor in site.anchors))


def _fixes(links: Links, readings: Readings, truth: Positions) -> np.ndarray:
    """(2, fixes, 2): where the tag was in the middle of each window, and the fix from that window's means."""
    site, shares = links.site, links.each("persistent_share", 0.0)
    ends_s = np.unique(np.ceil(readings.time_s / FIX_WINDOW_S)) * FIX_WINDOW_S
    ends_s = ends_s[:: 1 + len(ends_s) // MOST_FIXES]
    windows = [channel_means(site, readings.between(end_s - FIX_WINDOW_S, end_s)) for end_s in ends_s]
    means, counts = np.transpose(windows, (1, 0, 2))
    worth = 1 / (shares + (1 - shares) / np.maximum(counts, 1))
    found_m = site.least_squares.solve(np.where(counts > 0, means, np.nan), worth).xy_m
    true_m = truth.on_sheet(site.sheet).at(ends_s - FIX_WINDOW_S / 2)
    return np.array([true_m, found_m])[:, inside(site.area, true_m) & np.isfinite(found_m[:, 0])]
