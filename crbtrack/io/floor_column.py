"""Which storey a position is on, from a floor's id or from a height."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.obstacles import HEADROOM_M
from crbtrack.geometry.sheet import Sheet
from crbtrack.io.columns import Table, loose_id
from crbtrack.site import Site

NO_STOREY = -1
SUNK_M = 0.5  # a measured height may be this far under the floor that the tag is on
MOST_FLOOR_NAMES = 10_000


def table_storeys(table: Table, site: Site, xy_m: np.ndarray) -> np.ndarray | None:
    """Each row's storey, or NO_STOREY where it says none. None if the site has only one."""
    if not site.building.floors:
        return None
    ids, storey = [str(floor.id) for floor in site.floors], np.full(len(table), NO_STOREY, np.int32)
    if "floor" in table:
        names, codes = table.coded("floor", MOST_FLOOR_NAMES)
        storey = np.array([storey_named(name, ids) for name in names], np.int32)[codes]
        if (unknown := np.array([bool(name) for name in names], bool)[codes] & (storey == NO_STOREY)).any():
            hint = suggest(names[codes[row := int(unknown.argmax())]][:100], ids).rstrip(".")
            raise InputError(f"{table.bad('floor', row, f'which is not a floor of {site.name}')} {hint}")
    if len(ids) == 1:
        return None
    if "z_m" in table and (blank := storey == NO_STOREY).any():
        z_m = table.numbers("z_m", allow_empty=True, finite=False)
        storey[blank] = storeys_under(site.sheet, xy_m[blank], z_m[blank])
    elif "floor" not in table:
        raise InputError(
            f"{table.path}: the header lacks floor, and {site.name} has several. Add a floor column that "
            f"holds {' or '.join(map(repr, ids[:8]))}, or a z_m column with the height in the building."
        )
    return storey


def own_storeys(table: Table) -> tuple[list[str], np.ndarray | None]:
    """The different floors that the table names, and each row's index in them."""
    if "floor" not in table:
        return [], None
    names, codes = table.coded("floor", MOST_FLOOR_NAMES)
    ids = list(dict.fromkeys(filter(None, names)))
    return ids, np.array([storey_named(name, ids) for name in names], np.int32)[codes] if ids else None


def storey_named(name: str, ids: Sequence[str]) -> int:
    """Case and leading zeros matter only between two ids that differ by them."""
    if name in ids:
        return ids.index(name)
    alike = [storey for storey, id_ in enumerate(ids) if loose_id(id_) == loose_id(name)]
    return alike[0] if len(alike) == 1 else NO_STOREY


def storeys_under(sheet: Sheet, xy_m: np.ndarray, z_m: np.ndarray) -> np.ndarray:
    """Of the floors below each point, the one whose headroom is nearest to it."""
    storey, least_m = np.full(len(z_m), NO_STOREY, np.int32), np.full(len(z_m), math.inf)
    is_given = np.isfinite(z_m) & np.isfinite(xy_m).all(axis=1)
    for index, (plan, floor_m) in enumerate(zip(sheet.plans, sheet.z_m, strict=True)):
        rows = np.flatnonzero(is_given & ((z_m >= floor_m - SUNK_M) | (floor_m == sheet.z_m.min())))
        aside_m, is_off = np.zeros(len(rows)), ~shapely.intersects_xy(plan, xy_m[rows])
        aside_m[is_off] = shapely.distance(plan, shapely.points(xy_m[rows[is_off]]))
        away_m = np.hypot(aside_m, np.maximum(z_m[rows] - floor_m - HEADROOM_M, 0))
        is_nearer = away_m < least_m[rows]
        storey[rows[is_nearer]], least_m[rows[is_nearer]] = index, away_m[is_nearer]
    return storey
