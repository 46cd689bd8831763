"""From an estimate to a location: its storey and zones, and a region that reaches through no wall."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.ellipse import UNIT_OUTLINE, chi_square
from crbtrack.geometry.floor import confine, inside
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.location import Location

if TYPE_CHECKING:
    from crbtrack.site import Site

# In sigmas: rings that each stand for an equal share of a Gaussian, and how far walls are looked for.
RINGS, FARTHEST = np.sqrt(-2 * np.log((np.arange(8) + 0.5) / 8)), 6.0
INTO_WALL_M = 0.15  # a region ends this far past a wall's line, so that it fills the room's corners


class Spokes(NamedTuple):
    """An estimate's Gaussians as spokes from each mean, which end at the first wall."""

    means_m: np.ndarray
    steps_m: np.ndarray
    """(parts, spokes, 2): one sigma along each."""
    free: np.ndarray
    """(parts, spokes): the sigmas to the wall."""
    points_m: np.ndarray
    weights: np.ndarray
    """With `points_m` (n, 2), a sample of the estimate that leaves out what lies past walls and outlines."""

    @classmethod
    def of(cls, estimate: Estimate, sheet: Sheet) -> "Spokes":
        means = estimate.means[:, :2]
        steps = UNIT_OUTLINE @ np.linalg.cholesky(estimate.covariances[:, :2, :2] + 1e-9 * np.eye(2)).mT
        starts = means.repeat(len(UNIT_OUTLINE), axis=0)
        free = FARTHEST * sheet.free_share(starts, starts + FARTHEST * steps.reshape(-1, 2))
        free, points = free.reshape(len(means), -1), means[:, None, None] + steps[:, :, None] * RINGS[:, None]
        weights = (free[..., None] > RINGS) * inside(sheet.area, points) + 1e-12
        weights *= (estimate.chances / estimate.chances.sum() / weights.sum(axis=(1, 2)))[:, None, None]
        return cls(means, steps, free, points.reshape(-1, 2), weights.ravel())

    def region(self, parts: np.ndarray, level: float) -> shapely.Geometry:
        steps = self.steps_m[parts]
        reach = np.minimum(self.free[parts] + INTO_WALL_M / np.hypot(*steps.T).T, np.sqrt(chi_square(level)))
        outlines = shapely.polygons(self.means_m[parts, None] + steps * reach[..., None])
        return shapely.union_all(outlines) if len(parts) > 1 else outlines[0]


def placed(
    site: "Site", estimate: Estimate, tag: str, time_s: float, level: float, seen_m: np.ndarray | None = None
) -> Location:
    """On the sheet. `seen_m` is where a camera sees the wearer, who may stand a little outside the area."""
    sheet, zoning, storeys = site.sheet, site.zoning, site.sheet.storeys(estimate.means[:, :2])
    storey = int(np.bincount(storeys, estimate.chances).argmax() if seen_m is None else sheet.storeys(seen_m))
    here, area = estimate._replace(chances=estimate.chances * (storeys == storey)), sheet.areas[storey]
    xy_m = here.likeliest.mean[None, :2] if seen_m is None else seen_m[None]
    zone, zone_chances = None, dict[str, float]()
    if sheet.obstacles or zoning.ids:
        spokes = Spokes.of(estimate, sheet)
        region = spokes.region(*here.holding(level))
        zone, zone_chances = zoning.chances(spokes.points_m, spokes.weights, storey)
    else:
        region = estimate.region(level)
    if seen_m is None:
        # Walls cut one cloud into several parts, whose mean is nearer on average, unless it lies between two.
        mean_m = np.average(here.means[:, :2], axis=0, weights=here.chances)
        xy_m = mean_m[None] if sheet.obstacles and shapely.intersects_xy(region, *mean_m) else xy_m
        xy_m, region = confine(area, xy_m), region.intersection(area)
        xy_m = xy_m if zone is None else confine(zoning.shapes[zone], xy_m)
    (x, y), floor_chance = xy_m[0].tolist(), float(here.chances.sum() / estimate.chances.sum())
    return Location(
        time_s,
        tag,
        (x, y),
        region,
        None,
        None if zone is None else zoning.ids[zone],
        zone_chances,
        floor_chance,
    )
