"""What a site file may say of its floors, walls and zones, but probably does not mean."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely
from scipy.sparse.csgraph import connected_components

from crbtrack.errors import InputError
from crbtrack.geometry.passages import SLACK_M
from crbtrack.io.plan_picture import read_plan
from crbtrack.site import Site
from crbtrack_calibration.check.findings import Finding, some

NARROWEST_DOOR_M = 0.4  # a narrower gap is a slip of tracing
NARROWEST_ROOM_M = 0.6  # a narrower space is inside a wall, or a duct
LEAST_OFF_FLOOR = 0.05  # of a zone
FAR_WALL_M = 10.0  # from the area and all that serves it, or the area's own size if that is more
SAME_LINE_M, LEAST_OVERLAP_M = 0.01, 0.5


def building_findings(site: Site) -> Iterator[Finding]:
    if not site.floors:
        return
    for findings in (_cut_off, _closed_rooms, _far_walls, _doubled_walls, _zones, _pictures):
        yield from (Finding("doubt", text) for text in findings(site))


def wall_lines(site: Site, storey: int) -> shapely.MultiLineString:
    """On the plan."""
    floor = site.floors[storey].id
    return shapely.MultiLineString([wall.line_m for wall in site.building.walls if wall.floor == floor])


def _joined(site: Site, places: list[shapely.Geometry]) -> np.ndarray:
    """A number for each of these places on the sheet, the same for those that stairs join."""
    sheet, stairs = site.sheet, site.sheet.stairs
    shapes = [
        shapely.union_all([sheet.drawn(one.polygon, sheet.storey_of(id_)) for id_ in one.floors])
        for one in stairs
    ]
    reached = shapely.area(shapely.intersection(np.array(places)[:, None], np.array(shapes, object))) > 0
    return connected_components(reached @ reached.T)[1]


def _cut_off(site: Site) -> Iterator[str]:
    joined = _joined(site, site.sheet.areas)
    is_main = joined == np.bincount(joined).argmax()
    if ids := [floor.id for floor, main in zip(site.floors, is_main, strict=True) if not main]:
        yield (
            f"floor {some(ids)}: no [[stairs]] lead there from {site.floors[is_main.argmax()].id!r}, so no "
            "tag can be followed to it. A lift is [[stairs]] too, and a door is a gap between walls."
        )


def _closed_rooms(site: Site) -> Iterator[str]:
    sheet, rooms = site.sheet, []
    for storey, plan in enumerate(sheet.plans if site.building.walls else ()):
        parts = shapely.get_parts(plan.difference(wall_lines(site, storey).buffer(NARROWEST_DOOR_M / 2)))
        roomy = parts[~shapely.is_empty(shapely.buffer(parts, (NARROWEST_DOOR_M - NARROWEST_ROOM_M) / 2))]
        rooms += [(storey, room) for room in sorted(roomy, key=lambda room: -room.area)]
    joined = _joined(site, [sheet.drawn(room, storey) for storey, room in rooms]) if rooms else ()
    largest: dict[int, int] = {}
    for (storey, room), group in zip(rooms, joined, strict=True):
        if largest.setdefault(storey, group) != group:
            (x, y), floor = room.point_on_surface().coords[0], site.floors[storey].id
            yield (
                f"walls close off {room.area:.0f} m2 around ({x:.1f}, {y:.1f}){_on(floor)}, so nobody can "
                "walk in or out. Leave a gap between two walls for its door."
            )


def _far_walls(site: Site) -> Iterator[str]:
    if site.polygon is None:
        return  # a wall off its [[floor]] does not load
    served = [site.polygon, *(shapely.Point(anchor.position_m[:2]) for anchor in site.anchors)]
    hull, far_m = shapely.union_all(served).convex_hull, max(FAR_WALL_M, np.sqrt(site.area.area))
    corners = [corner for wall in site.building.walls for corner in wall.line_m]
    if corners and (away_m := shapely.distance(hull, shapely.points(corners))).max() > far_m:
        x, y = corners[away_m.argmax()]
        yield (
            f"a wall reaches to ({x:.10g}, {y:.10g}), {away_m.max():.0f} m from the area and its anchors. "
            "Check its corners and their unit."
        )


def _doubled_walls(site: Site) -> Iterator[str]:
    for floor in site.floors:
        ends = [p for wall in site.building.walls if wall.floor == floor.id for p in pairwise(wall.line_m)]
        lines = shapely.linestrings(np.reshape(ends, (-1, 2, 2)))
        pairs = shapely.STRtree(lines).query(lines, "dwithin", SAME_LINE_M)
        one, other = lines[pairs[:, pairs[0] < pairs[1]]]
        shared = shapely.intersection(one, shapely.buffer(other, SAME_LINE_M))
        if len(doubled := shared[shapely.length(shared) > LEAST_OVERLAP_M]):
            x, y = doubled[0].centroid.coords[0]
            yield (
                f"two walls lie on each other at ({x:.1f}, {y:.1f}){_on(floor.id)}, so radio loses twice "
                "there. Give the wall between two rooms once."
            )


def _zones(site: Site) -> Iterator[str]:
    plans = shapely.buffer(site.sheet.plans, SLACK_M)
    for zone in site.building.zones:
        share = zone.polygon.difference(plans[site.sheet.storey_of(zone.floor)]).area / zone.polygon.area
        if share > LEAST_OFF_FLOOR:
            yield f"zone {zone.id!r}: {share:.0%} of it is off its floor, where no tag is ever placed."


def _pictures(site: Site) -> Iterator[str]:
    for path in dict.fromkeys(floor.picture.path for floor in site.floors if floor.picture):
        try:
            read_plan(path, 1)
        except InputError as error:
            yield f"{error} Maps are drawn without it."


def _on(floor: str | None) -> str:
    return "" if floor is None else f" on floor {floor!r}"
