"""Small simulated sites, for the tests of locating and of radio calibration."""

import numpy as np
import shapely

from crbtrack.radio.anchors import Anchor
from crbtrack.running.locating import locate
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import random_walk, truth_of
from crbtrack.site import Site

RSS = {"kind": "rss", "sigma": 3.0, "rss_at_1m_dbm": -50.0, "path_loss_exponent": 2.5}
UWB = {"kind": "range", "sigma": 0.1}


def room(keys, width_m=16.0, depth_m=10.0, **more):
    """Six anchors round the walls."""
    places = [(x, y, 2.5) for x in (0.0, width_m / 2, width_m) for y in (0.0, depth_m)]
    anchors = tuple(Anchor(f"a{n}", place, **keys) for n, place in enumerate(places))
    return Site(shapely.box(0, 0, width_m, depth_m), anchors, **more)


def walked(site, duration_s, seed=0, area=None, speed_m_s=1.25, rate_hz=2.0, **radio):
    """One tag's readings and truth."""
    walks = {"tag": random_walk(area or site.area, duration_s, seed, speed_m_s)}
    return simulate_readings(site, walks, rate_hz, in_step=True, seed=seed, **radio), truth_of(walks)


def score(site, readings, truth, **options):
    """The RMSE, the share of regions that hold the truth, and their median area."""
    found = [at for at in locate(site, readings, **options) if 2 <= at.time_s <= truth.time_s[-1]]
    true = truth.at([at.time_s for at in found])
    regions, errors = [at.region for at in found], true - [at.xy_m for at in found]
    held = shapely.intersects_xy(regions, *true.T)
    return np.sqrt((errors**2).sum(axis=1).mean()), held.mean(), np.median(shapely.area(regions))
