"""Where anchors may go. Places are on the site's sheet, and heights are above their own floor."""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from crbtrack.geometry.floor import grid_points, inside
from crbtrack.geometry.obstacles import HEADROOM_M
from crbtrack.geometry.sheet import MOUNTED_NEAR_M
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

OFF_WALL_M = 0.1  # an anchor on a wall or a ceiling is on one side of it


def mounted_at(site: Site, places_m: np.ndarray, heights_m: Sequence[float]) -> np.ndarray:
    """Points (n, 3) in the building, this high over each place, or just under a ceiling that is lower."""
    points_m = site.sheet.world(places_m, 0.0)
    tops_m = np.full(len(points_m), np.inf)
    for floor in site.building.floors:
        is_under = (points_m[:, 2] + HEADROOM_M <= floor.z_m) & inside(floor.polygon, points_m)
        tops_m[is_under] = np.minimum(tops_m[is_under], floor.z_m - OFF_WALL_M)
    points_m[:, 2] = np.minimum(points_m[:, 2] + heights_m, tops_m)
    return points_m.round(9)


def mounts_of(site: Site, anchors: Sequence[Anchor]) -> tuple[np.ndarray, np.ndarray]:
    """The place (n, 2) and the height of each."""
    points_m = np.reshape([anchor.position_m for anchor in anchors], (-1, 3))
    storeys = np.array(
        [site.sheet.storey_under(point) for point in points_m] if len(site.floors) > 1 else 0, int
    )
    return site.sheet.place(points_m[:, :2], storeys), points_m[:, 2] - site.sheet.z_m[storeys]


def mounting_places(site: Site, about: int) -> np.ndarray:
    """About this many free places (n, 2), spread over those that the site allows on each of its floors."""
    sheet, places = site.sheet, []
    for storey, plan in enumerate(sheet.plans):
        on_plan = _places_on(site, storey, about * (plan.area / sheet.area.area))
        if len(sheet.floors) > 1:  # [mounting] is for all floors, of which some are smaller
            on_plan = on_plan[shapely.dwithin(plan, shapely.points(on_plan), MOUNTED_NEAR_M)]
        places.append(sheet.place(on_plan, storey))
    taken = set(map(tuple, mounts_of(site, site.anchors)[0].round(3)))
    free = [place for place in np.unique(np.vstack(places).round(3), axis=0) if tuple(place) not in taken]
    return np.reshape(free, (-1, 2))


def _places_on(site: Site, storey: int, about: float) -> np.ndarray:
    mounting, plan, floor_id = site.building.mounting, site.sheet.plans[storey], site.floors[storey].id
    floor = off_the_edge(plan)
    areas = [shapely.make_valid(shapely.Polygon(corners)) for corners in mounting.areas_m]
    lines = [shapely.LineString(corners) for corners in mounting.lines_m]
    if mounting.on_walls or not mounting.restricted:
        walls = shapely.union_all(
            [shapely.LineString(w.line_m) for w in site.building.walls if w.floor in (None, floor_id)]
        )
        rooms = floor.difference(walls.buffer(_clearance_m(plan), cap_style="flat", join_style="mitre"))
        lines += list(shapely.get_rings(shapely.get_parts(rooms)))
    if not mounting.restricted:
        areas = [floor]
    # One spacing for areas and lines alike: area / spacing^2 + length / spacing = about.
    size, length = sum(area.area for area in areas), sum(line.length for line in lines)
    spacing_m = max((length + math.sqrt(length**2 + 4 * about * size)) / (2 * about), 1e-3)
    places = [np.reshape(mounting.points_m, (-1, 2))]
    places += [shapely.get_coordinates(line.simplify(spacing_m / 4).segmentize(spacing_m)) for line in lines]
    for area in areas:
        places += [grid_points(area, spacing_m), shapely.get_coordinates(area.representative_point())]
    return np.vstack(places)


def off_the_edge(area: shapely.Geometry) -> shapely.Geometry:
    return area.buffer(-_clearance_m(area), join_style="mitre")


def _clearance_m(area: shapely.Geometry) -> float:
    return min(OFF_WALL_M, area.area / area.length / 4)
