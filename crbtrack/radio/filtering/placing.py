"""From an estimate to a location in a building, where no part of it reaches through a wall."""

from typing import TYPE_CHECKING

import numpy as np
import shapely

from crbtrack.geometry.ellipse import UNIT_OUTLINE, chi_square
from crbtrack.geometry.floor import confine, inside
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.location import Location

if TYPE_CHECKING:
    from crbtrack.site import Site

# In sigmas: rings that each stand for an equal share of a Gaussian, and how far walls are looked for.
RINGS, FARTHEST = np.sqrt(-2 * np.log((np.arange(8) + 0.5) / 8)), 6.0
INTO_WALL_M = 0.15  # a region ends this far past a wall's line, so that it fills the room's corners


def placed(
    site: "Site", estimate: Estimate, tag: str, time_s: float, level: float, xy_m: np.ndarray | None = None
) -> Location:
    """On the sheet. `xy_m` is where a camera sees the wearer, who may stand a little outside the area."""
    sheet, is_seen = site.sheet, xy_m is not None
    chances, means = estimate.chances / estimate.chances.sum(), estimate.means[:, :2]
    if not (sheet.obstacles or site.zoning.ids):
        x, y = (confine(site.area, estimate.likeliest[0][None, :2])[0] if xy_m is None else xy_m).tolist()
        region = estimate.region(level) if is_seen else estimate.region(level).intersection(site.area)
        return Location(time_s, tag, (x, y), region, floor_probability=1.0)

    storeys = sheet.storeys(means)
    storey = np.bincount(storeys, chances).argmax() if xy_m is None else sheet.storeys(xy_m)
    rays = UNIT_OUTLINE @ np.linalg.cholesky(estimate.covariances[:, :2, :2] + 1e-9 * np.eye(2)).mT
    starts = means.repeat(len(UNIT_OUTLINE), axis=0)
    free = FARTHEST * sheet.free_share(starts, starts + FARTHEST * rays.reshape(-1, 2)).reshape(len(rays), -1)
    points = means[:, None, None] + rays[:, :, None] * RINGS[:, None]
    weights = (free[..., None] > RINGS) * inside(site.area, points) + 1e-12
    weights *= (chances / weights.sum(axis=(1, 2)))[:, None, None]
    zone, zone_chances = site.zoning.chances(points.reshape(-1, 2), weights.ravel())

    here = chances * (storeys == storey)
    if xy_m is None:
        xy_m = confine(sheet.areas[storey], (here @ means / here.sum())[None])[0]
        if zone is not None:
            xy_m = confine(site.zoning.shapes[zone], xy_m[None])[0]
    kept, each = estimate._replace(chances=here).holding(level)
    reach = np.minimum(free + INTO_WALL_M / np.hypot(*rays.T).T, np.sqrt(chi_square(each)))
    outlines = shapely.polygons((means[:, None] + rays * reach[..., None])[kept])
    region = shapely.union_all(outlines) if len(kept) > 1 else outlines[0]
    x, y = xy_m.tolist()
    return Location(
        time_s,
        tag,
        (x, y),
        region if is_seen else region.intersection(sheet.areas[storey]),
        zone=None if zone is None else site.zoning.ids[zone],
        zone_chances=zone_chances,
        floor_probability=min(float(here.sum()), 1.0),
    )
