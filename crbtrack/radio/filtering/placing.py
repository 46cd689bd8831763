"""From an estimate to a location: its storey and zones, and a region that reaches through no wall."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.compiling import kernel
from crbtrack.geometry.crossing import enclosed, free_shares
from crbtrack.geometry.ellipse import UNIT_OUTLINE, chi_square
from crbtrack.geometry.floor import confine
from crbtrack.geometry.sheet import Sheet
from crbtrack.geometry.zoning import Zoning
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.location import Location

if TYPE_CHECKING:
    from crbtrack.site import Site

# In sigmas: rings that each stand for an equal share of a Gaussian, and how far walls are looked for.
RINGS, FARTHEST = np.sqrt(-2 * np.log((np.arange(8) + 0.5) / 8)), 5.0
INTO_WALL_M = 0.15  # a region ends this far past a wall's line, so that it fills the room's corners


class Spokes(NamedTuple):
    """An estimate's Gaussians as spokes from each mean, which end at the first wall."""

    steps_m: np.ndarray
    """(parts, spokes, 2): one sigma along each."""
    free: np.ndarray
    """(parts, spokes): the sigmas to a little past the wall."""
    points_m: np.ndarray
    weights: np.ndarray
    """With `points_m` (2, parts, n), a sample of the estimate, less what lies past walls and outlines."""

    @classmethod
    def of(cls, estimate: Estimate, sheet: Sheet) -> "Spokes":
        chances, means, covariances = estimate
        means, covariances = np.ascontiguousarray(means), np.ascontiguousarray(covariances)
        return cls(*_spokes(chances / chances.sum(), means, covariances, sheet.edges, sheet.walls))


def placed(
    site: "Site", estimate: Estimate, tag: str, time_s: float, level: float, seen_m: np.ndarray | None = None
) -> Location:
    """From the sheet to the plan. `seen_m` is where a camera sees the wearer, perhaps outside the area."""
    sheet, zoning, chances = site.sheet, _zoning(site.sheet), estimate.chances
    storeys = sheet.storeys(estimate.means[:, :2])
    storey = int(np.bincount(storeys, chances).argmax() if seen_m is None else sheet.storeys(seen_m))
    is_here = storeys == storey
    here = chances * is_here
    shift_m = sheet.shifts_m[storey]
    plan = sheet.plans[storey]
    spokes, means, share = Spokes.of(estimate, sheet), estimate.means[:, :2] - shift_m, float(here.sum())
    kept, each = estimate._replace(chances=here).holding(level)
    reach = np.minimum(spokes.free[kept], math.sqrt(chi_square(each)))
    outlines = shapely.polygons(means[kept, None] + spokes.steps_m[kept] * reach[..., None])
    region = shapely.union_all(outlines) if len(kept) > 1 else outlines[0]
    best, zone_chances = (
        zoning.chances(spokes.points_m, spokes.weights, is_here) if zoning.zones else (None, {})
    )
    zone = None if best is None else zoning.zones[best]
    if seen_m is None:
        # Walls cut one cloud into several parts, whose mean is nearer on average, unless it lies between two.
        xy_m = here @ means / share
        if not (len(means) == 1 or (sheet.obstacles and shapely.intersects_xy(region, *xy_m))):
            xy_m = means[kept[0]]
        if not _prepared(plan).contains(region):
            xy_m, region = confine(plan, xy_m[None])[0], region.intersection(plan)
        if zone and not shapely.intersects_xy(zone.polygon, *xy_m):
            xy_m = confine(zone.polygon, xy_m[None])[0]
    else:
        xy_m = seen_m - shift_m
        if sheet.obstacles and not _prepared(plan).contains(region) and shapely.intersects_xy(plan, *xy_m):
            region = region.intersection(plan)
    (x, y), floor = xy_m.tolist(), sheet.floors[storey].id
    return Location(
        time_s,
        tag,
        (x, y),
        region,
        floor,
        zone.id if zone else None,
        zone_chances,
        share / float(chances.sum()),
    )


_zoning = lru_cache(maxsize=16)(Zoning)


def _prepared(shape: shapely.Geometry) -> shapely.Geometry:
    shapely.prepare(shape)
    return shape


@kernel
def _spokes(
    chances: np.ndarray, means: np.ndarray, covariances: np.ndarray, edges: np.ndarray, walls: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    parts, count, rings = len(chances), len(UNIT_OUTLINE), len(RINGS)
    steps, free, ends = np.empty((parts, count, 2)), np.empty((parts, count)), np.empty((4, count))
    points, weights = np.empty((2, parts, count * rings)), np.empty((parts, count * rings))
    for part in range(parts):
        x, y, along = means[part, 0], means[part, 1], math.sqrt(covariances[part, 0, 0] + 1e-12)
        shear = covariances[part, 0, 1] / along
        across = math.sqrt(max(covariances[part, 1, 1] - shear * shear, 1e-12))
        for n in range(count):
            dx, dy = along * UNIT_OUTLINE[n, 0], shear * UNIT_OUTLINE[n, 0] + across * UNIT_OUTLINE[n, 1]
            steps[part, n, 0], steps[part, n, 1] = dx, dy
            ends[0, n], ends[1, n], ends[2, n], ends[3, n] = x, y, x + FARTHEST * dx, y + FARTHEST * dy
            for ring in range(rings):
                points[0, part, n * rings + ring] = x + RINGS[ring] * dx
                points[1, part, n * rings + ring] = y + RINGS[ring] * dy
        shares, own, total = free_shares(walls, ends[0], ends[1], ends[2], ends[3]), weights[part], 0.0
        within = enclosed(edges, points[0, part], points[1, part])
        for n in range(count):
            length_m = math.sqrt(steps[part, n, 0] ** 2 + steps[part, n, 1] ** 2)
            free[part, n] = 1e9 if shares[n] == 1 else FARTHEST * shares[n] + INTO_WALL_M / length_m
            for ring in range(rings):
                own[n * rings + ring] = (
                    within[n * rings + ring] and FARTHEST * shares[n] > RINGS[ring]
                ) + 1e-12
                total += own[n * rings + ring]
        for n in range(len(own)):
            own[n] *= chances[part] / total
    return steps, free, points, weights
