"""The bound at every cell of a floor."""

import math
from dataclasses import dataclass

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.floor import inside
from crbtrack.planning.links import Links
from crbtrack.site import Site

USUAL_CELLS = 30_000  # finer than a picture of it shows
MAX_CELLS = 4_000_000
MAX_LINKS = 2e9  # cells times anchors times the walls' work: about a minute
BLOCK_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class BoundMap:
    """`rmse_m` is (y, x): NaN off the floor, and infinite where the anchors give no fix."""

    x_m: np.ndarray
    y_m: np.ndarray
    rmse_m: np.ndarray
    floor: str | None = None


def map_shape(site: Site, spacing_m: float | None, anchors: int, floor: str | None = None) -> tuple[int, int]:
    """The cells along x and y, or a refusal if there are too many. The floors share the limit."""
    width_m, depth_m = np.ptp(
        np.reshape(site.sheet.plans[site.sheet.storey_of(floor)].bounds, (2, 2)), axis=0
    ).tolist()
    spacing_m = math.sqrt(width_m * depth_m / USUAL_CELLS) if spacing_m is None else spacing_m
    if not 0 < spacing_m < math.inf:
        raise InputError(f"The map's spacing is above 0 m, not {spacing_m:g}.")
    cells = max(width_m / spacing_m, 1) * max(depth_m / spacing_m, 1)
    work = anchors * (1 + site.building.segments / 4)
    if cells > (limit := max(min(MAX_CELLS, MAX_LINKS / work) / len(site.floors), 2 * USUAL_CELLS)):
        least_m = math.sqrt(width_m * depth_m / limit)
        raise InputError(
            f"A spacing of {spacing_m:g} m makes {cells:.3g} cells, and this site's limit is {limit:,.0f}. "
            f"Use {least_m * 1.06:.2g} m or more."
        )
    return max(round(width_m / spacing_m), 1), max(round(depth_m / spacing_m), 1)


def bound_map(
    site: Site, spacing_m: float | None = None, readings: float | None = None, floor: str | None = None
) -> BoundMap:
    """In a building, of one `floor`."""
    columns, rows = map_shape(site, spacing_m, site.model.size, floor)
    sheet, storey = site.sheet, site.sheet.storey_of(floor)
    left, bottom, right, top = sheet.plans[storey].bounds
    x = left + (np.arange(columns) + 0.5) * (right - left) / columns
    y = bottom + (np.arange(rows) + 0.5) * (top - bottom) / rows
    links, bounds = Links(site, readings), np.full(rows * columns, np.nan)
    for start in range(0, len(bounds), BLOCK_CELLS):
        cells = np.arange(start, min(start + BLOCK_CELLS, len(bounds)))
        points = np.column_stack([x[cells % columns], y[cells // columns]])
        if (on_floor := inside(sheet.plans[storey], points)).any():
            bounds[cells[on_floor]] = links.bound_m(sheet.place(points[on_floor], storey))
    return BoundMap(x, y, bounds.reshape(rows, columns), site.floors[storey].id)


def bound_maps(site: Site, spacing_m: float | None = None, readings: float | None = None) -> list[BoundMap]:
    return [bound_map(site, spacing_m, readings, floor.id) for floor in site.floors]
