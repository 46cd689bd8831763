"""Which samples a fit can use, and whether they are enough."""

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.geometry.obstacles import BLOCKED_DB
from crbtrack.site import Site
from crbtrack_calibration.radio.partitions import loss_along
from crbtrack_calibration.radio.samples import Samples

FEWEST_READINGS, MOST_READINGS, FEWEST_PLACES = 30, 2_000_000, 5
LEAST_SPAN = 0.1  # of the floor's, or a metre on any floor
OUTSIDE_M, MOST_OUTSIDE = 1.0, 0.2  # more of the truth than this, so far off the floor, is in another frame


def blocked(site: Site, samples: Samples) -> np.ndarray:
    """Whether each came, for any of its window, through a wall that is said to let nothing through."""
    loss_db = np.zeros(len(samples))
    for channel, anchor in enumerate(site.anchors if any(w.blocks for w in site.building.walls) else ()):
        rows = samples.anchor == channel
        loss_db[rows] = loss_along(site, samples.path_m[rows], [anchor])[:, 0]
    return loss_db >= BLOCKED_DB / samples.path_m.shape[1]


def usable(site: Site, samples: Samples) -> Samples:
    """The samples on or near the floor; refuses those that cannot show how readings change with place."""
    if not FEWEST_READINGS <= len(samples) <= MOST_READINGS:
        raise InputError(
            f"There are {len(samples):,} readings from the anchors of {site.name} at known places, and "
            f"it takes from {FEWEST_READINGS} to {MOST_READINGS:,}. Use a walk of a few minutes."
        )
    plan_m = site.sheet.plan(samples.xy_m)
    low, high = plan_m.min(axis=0), plan_m.max(axis=0)
    near = shapely.intersects_xy(site.area.buffer(OUTSIDE_M), samples.xy_m)
    if near.mean() < 1 - MOST_OUTSIDE:
        raise InputError(
            f"{1 - near.mean():.0%} of the true positions are off the floor of {site.name}: x runs from "
            f"{low[0]:g} to {high[0]:g}, and y from {low[1]:g} to {high[1]:g}. "
            "Give them in metres, on its axes."
        )
    samples = samples[near]
    span_m = np.hypot(*np.ptp(plan_m[near], axis=0))
    needed_m = min(max(LEAST_SPAN * np.sqrt(site.area.area / len(site.floors)), 1.0), 10.0)
    if span_m < needed_m or len(np.unique(samples.xy_m[:, 0] + 1j * samples.xy_m[:, 1])) < FEWEST_PLACES:
        raise InputError(
            f"The tag was at too few places ({span_m:.1f} m apart at most), and errors at one spot say "
            f"nothing of the next. Carry it all over the floor, or survey {FEWEST_PLACES} points or more."
        )
    return samples
