"""From an estimate to a location: its storey and zones, and a region that reaches through no wall."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from crbtrack.compiling import in_loops, kernel
from crbtrack.geometry.crossing import enclosed, free_shares
from crbtrack.geometry.ellipse import UNIT_OUTLINE, chi_square_at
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

in_loops(chi_square_at)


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
    ends = np.array([0, len(estimate.chances)])
    return placed_together(site.sheet, estimate, ends, [tag], time_s, level, seen_m[None])[0]


def placed_together(
    sheet: Sheet,
    parts: Estimate,
    ends: np.ndarray,
    tags: Sequence[str],
    time_s: float,
    level: float,
    seen_m: np.ndarray,
) -> list[Location]:
    """`placed` for many tags, at far less than the cost of each.

    Tag n has the parts from `ends[n]` to `ends[n + 1]`.
    """
    spokes, is_unseen, means = Spokes.of(parts, sheet), np.isnan(seen_m[:, 0]), parts.means[:, :2]
    storeys, plan_m = sheet.storeys(means), sheet.plan(means).copy()
    storey = np.where(is_unseen, -1, sheet.storeys(seen_m))
    is_here, (shares, totals), places_m, outlines_m, slots = _outlines(
        parts.chances, plan_m, storeys, ends, spokes.steps_m, spokes.free, float(level), storey
    )
    regions, (xy_m, means_m) = _joined(outlines_m, *slots), places_m
    zones, zone_chances = _zoning(sheet).chances(spokes.points_m, spokes.weights, is_here, ends, totals)
    if (has_walls := bool(sheet.obstacles)) and len(means) > len(tags):
        # Walls cut one cloud into several parts, whose mean is nearer on average, unless it lies between two.
        np.copyto(xy_m, means_m, where=shapely.intersects_xy(regions, *means_m.T)[:, None])
    np.copyto(xy_m, sheet.plan(seen_m), where=~is_unseen[:, None])
    plans = _plans(sheet)[storey]
    if len(rows := (~shapely.contains(plans, regions)).nonzero()[0]):
        is_inside = shapely.intersects_xy(plans[rows], *xy_m[rows].T)
        cut = rows[is_unseen[rows] | (is_inside & has_walls)]
        regions[cut] = shapely.intersection(regions[cut], plans[cut])
        for row in rows[is_unseen[rows] & ~is_inside].tolist():
            xy_m[row] = confine(plans[row], xy_m[row, None])[0]
    if rooms := {row: zone.polygon for row, zone in enumerate(zones) if zone and is_unseen[row]}:
        are_inside = shapely.intersects_xy(list(rooms.values()), *xy_m[list(rooms)].T)
        for row in compress(rooms, ~are_inside):
            xy_m[row] = confine(rooms[row], xy_m[row, None])[0]

    floors = [sheet.floors[index].id for index in storey.tolist()]
    ids, places = [zone and zone.id for zone in zones], map(tuple, xy_m.tolist())
    columns = tags, places, regions, floors, ids, zone_chances, (shares / totals).tolist()
    return [Location(time_s, *fields) for fields in zip(*columns, strict=True)]


def _joined(outlines_m: np.ndarray, owners: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each owner, the union of its outlines."""
    polygons = shapely.polygons(outlines_m)
    if len(polygons) == owners[-1] + 1:
        return polygons
    table, several = np.empty((owners[-1] + 1, ranks.max() + 1), object), owners[ranks == 1]
    table[owners, ranks] = polygons
    table[several, 0] = shapely.union_all(table[several], axis=1)
    return table[:, 0]


_zoning = lru_cache(maxsize=16)(Zoning)


@lru_cache(maxsize=16)
def _plans(sheet: Sheet) -> np.ndarray:
    shapely.prepare(plans := np.array(sheet.plans, object))
    return plans


@kernel
def _outlines(
    chances: np.ndarray,
    means_m: np.ndarray,
    storeys: np.ndarray,
    ends: np.ndarray,
    steps_m: np.ndarray,
    free: np.ndarray,
    level: float,
    chosen: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give the likeliest storey to each tag whose `chosen` one is -1, and outline its likeliest parts there.

    Returns which parts are on it; its chance and that of all (2, tags); the likeliest and the mean place
    there (2, tags, 2); the outlines; and each outline's tag and rank (2, outlines).
    """
    is_here, shares = np.empty(len(chances), np.bool_), np.empty((2, len(chosen)))
    places_m, outlines_m = np.zeros((2, len(chosen), 2)), np.empty(steps_m.shape)
    here, slots, count = np.empty(len(chances)), np.empty((2, len(chances)), np.intp), 0
    for tag in range(len(chosen)):
        first, end, most, share, total = ends[tag], ends[tag + 1], 0.0, 0.0, 0.0
        for part in range(first, end if chosen[tag] < 0 else first):
            chance = 0.0
            for other in range(first, end):
                chance += chances[other] * (storeys[other] == storeys[part])
            if chance > most:
                chosen[tag], most = storeys[part], chance
        for part in range(first, end):
            is_here[part] = storeys[part] == chosen[tag]
            here[part] = chances[part] * is_here[part]
            share, total = share + here[part], total + chances[part]
        shares[0, tag], shares[1, tag] = share, total
        kept, each = likeliest_parts(here[first:end], level)
        sigmas = math.sqrt(chi_square_at(each))
        for axis in range(2):
            places_m[0, tag, axis] = means_m[first + kept[0], axis]
            for part in range(first, end):
                places_m[1, tag, axis] += here[part] / share * means_m[part, axis]
        for rank in range(len(kept)):
            part, slots[0, count], slots[1, count] = first + kept[rank], tag, rank
            for n in range(steps_m.shape[1]):
                for axis in range(2):
                    reach_m = steps_m[part, n, axis] * min(free[part, n], sigmas)
                    outlines_m[count, n, axis] = means_m[part, axis] + reach_m
            count += 1
    return is_here, shares, places_m, outlines_m[:count], slots[:, :count]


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
