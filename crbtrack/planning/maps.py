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


def map_shape(site: Site, spacing_m: float | None, anchors: int) -> tuple[int, int]:
    """The cells along x and y, or a refusal if there are too many."""
    width_m, depth_m = np.ptp(np.reshape(site.area.bounds, (2, 2)), axis=0).tolist()
    spacing_m = math.sqrt(width_m * depth_m / USUAL_CELLS) if spacing_m is None else spacing_m
    if not 0 < spacing_m < math.inf:
        raise InputError(f"The map's spacing is above 0 m, not {spacing_m:g}.")
    cells = max(width_m / spacing_m, 1) * max(depth_m / spacing_m, 1)
    work = anchors * (1 + site.building.segments / 4)
    if cells > (limit := min(MAX_CELLS, max(MAX_LINKS / work, 2 * USUAL_CELLS))):
        least_m = math.sqrt(width_m * depth_m / limit)
        raise InputError(
            f"A spacing of {spacing_m:g} m makes {cells:.3g} cells, and this site's limit is {limit:,.0f}. "
            f"Use {least_m * 1.06:.2g} m or more."
        )
    return max(round(width_m / spacing_m), 1), max(round(depth_m / spacing_m), 1)


def bound_map(site: Site, spacing_m: float | None = None, readings: float | None = None) -> BoundMap:
    columns, rows = map_shape(site, spacing_m, site.model.size)
    left, bottom, right, top = site.area.bounds
    x = left + (np.arange(columns) + 0.5) * (right - left) / columns
    y = bottom + (np.arange(rows) + 0.5) * (top - bottom) / rows
    links, bounds = Links(site, readings), np.full(rows * columns, np.nan)
    for start in range(0, len(bounds), BLOCK_CELLS):
        cells = np.arange(start, min(start + BLOCK_CELLS, len(bounds)))
        points = np.column_stack([x[cells % columns], y[cells // columns]])
        if (on_floor := inside(site.area, points)).any():
            bounds[cells[on_floor]] = links.bound_m(points[on_floor])
    return BoundMap(x, y, bounds.reshape(rows, columns))
