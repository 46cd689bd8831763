"""From an estimate to a location: its storey and zones, and a region that reaches through no wall."""

import math
from collections.abc import Sequence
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
from crbtrack.radio.filtering.estimate import Estimate, likeliest_parts
from crbtrack.radio.location import Location

if TYPE_CHECKING:
    from crbtrack.site import Site

# In sigmas: rings that each stand for an equal share of a Gaussian, and how far walls are looked for.
RINGS, FARTHEST = np.sqrt(-2 * np.log((np.arange(8) + 0.5) / 8)), 5.0
INTO_WALL_M = 0.15  # a region ends this far past a wall's line, so that it fills the room's corners
UNSEEN = np.full(2, np.nan)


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
        return cls(*_spokes(chances, means, covariances, sheet.edges, sheet.walls))


def placed(
    site: "Site", estimate: Estimate, tag: str, time_s: float, level: float, seen_m: np.ndarray = UNSEEN
) -> Location:
    """From the sheet to the plan. `seen_m` is where a camera sees the wearer, perhaps outside the area."""
    owners = np.zeros(len(estimate.chances), np.intp)
    return placed_together(site.sheet, estimate, owners, [tag], time_s, level, seen_m[None])[0]


def placed_together(
    sheet: Sheet,
    parts: Estimate,
    owners: np.ndarray,
    tags: Sequence[str],
    time_s: float,
    level: float,
    seen_m: np.ndarray,
) -> list[Location]:
    """`placed` for many tags, at far less than the cost of each. `owners` has each part's tag, in order."""
    is_seen, zoning = np.isfinite(seen_m[:, 0]), _zoning(sheet)
    storeys, by_storey = sheet.storeys(parts.means[:, :2]), np.zeros((len(tags), len(sheet.floors)))
    np.add.at(by_storey, (owners, storeys), parts.chances)
    storey = np.where(is_seen, sheet.storeys(seen_m), by_storey.argmax(axis=1))
    shares, totals = by_storey[np.arange(len(tags)), storey], by_storey.sum(axis=1)
    is_here = storeys == storey[owners]
    here, means = parts.chances * is_here, parts.means[:, :2] - sheet.shifts_m[storeys]
    spokes = Spokes.of(parts._replace(chances=parts.chances / totals[owners]), sheet)
    kept, each = likeliest_parts(here, owners, level)
    sigmas = np.sqrt([chi_square(own) for own in each.tolist()])
    reach = np.minimum(spokes.free[kept], sigmas[owners[kept], None])
    regions = _joined(means[kept, None] + spokes.steps_m[kept] * reach[..., None], owners[kept])
    zones, zone_chances = zoning.chances(spokes.points_m, spokes.weights, is_here, owners)

    xy_m = means[kept[owners[kept].searchsorted(np.arange(len(tags)))]]
    if sheet.obstacles:
        # Walls cut one cloud into several parts, whose mean is nearer on average, unless it lies between two.
        x, y = (np.bincount(owners, here * axis) / shares for axis in means.T)
        np.copyto(xy_m.T, (x, y), where=shapely.intersects_xy(regions, x, y))
    xy_m[is_seen] = (seen_m - sheet.shifts_m[storey])[is_seen]
    plans = _plans(sheet)[storey]
    is_inside = shapely.intersects_xy(plans, xy_m)
    is_cut = (~is_seen | (is_inside & bool(sheet.obstacles))) & ~shapely.contains(plans, regions)
    if is_cut.any():
        regions[is_cut] = shapely.intersection(regions[is_cut], plans[is_cut])
    _confine(xy_m, plans, ~(is_seen | is_inside))
    if any(zones):
        rooms = np.array([zone and zone.polygon for zone in zones], object)
        _confine(xy_m, rooms, ~is_seen & shapely.is_geometry(rooms) & ~shapely.intersects_xy(rooms, xy_m))

    floors = [sheet.floors[index].id for index in storey.tolist()]
    ids, places = [zone and zone.id for zone in zones], map(tuple, xy_m.tolist())
    rows = zip(tags, places, regions, floors, ids, zone_chances, (shares / totals).tolist(), strict=True)
    return [Location(time_s, *row) for row in rows]


def _joined(outlines_m: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each owner, the union of its outlines."""
    ranks = np.arange(len(owners)) - owners.searchsorted(owners)
    table = np.full((owners[-1] + 1, ranks.max() + 1), None)
    table[owners, ranks] = shapely.polygons(outlines_m)
    if len(several := owners[ranks == 1]):
        table[several, 0] = shapely.union_all(table[several], axis=1)
    return table[:, 0]


def _confine(xy_m: np.ndarray, areas: np.ndarray, which: np.ndarray) -> None:
    for row in which.nonzero()[0].tolist():
        xy_m[row] = confine(areas[row], xy_m[row, None])[0]


_zoning = lru_cache(maxsize=16)(Zoning)


@lru_cache(maxsize=16)
def _plans(sheet: Sheet) -> np.ndarray:
    shapely.prepare(plans := np.array(sheet.plans, object))
    return plans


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
