"""Where two floors meet side by side, as wings and split levels do, people walk across with no stairs."""

from collections.abc import Iterator
from itertools import combinations

import shapely

from crbtrack.geometry.building import Building, Stairs
from crbtrack.geometry.obstacles import HEADROOM_M

SLACK_M = 0.5  # a wall's thickness, and the error of tracing it
REACH_M = 2.0  # of a passage into each floor: a walker is in it for about as long as on stairs


def passages(building: Building) -> Iterator[Stairs]:
    """One for each opening in the border between two such floors, unless the site gives them stairs."""
    for a, b in combinations(building.floors, 2):
        ids = (str(a.id), str(b.id))
        if abs(a.z_m - b.z_m) >= HEADROOM_M or any({*ids} <= {*one.floors} for one in building.stairs):
            continue
        border = a.polygon.boundary.intersection(b.polygon.buffer(SLACK_M, join_style="mitre"))
        if not border.length:
            continue
        walls = [shapely.LineString(wall.line_m) for wall in building.walls if wall.floor in ids]
        both = shapely.union_all(shapely.buffer([a.polygon, b.polygon], SLACK_M, join_style="mitre"))
        both = both.buffer(-SLACK_M, join_style="mitre")
        for piece in _straight_pieces(border):
            # Only walls that run along the border close it, and not those that end on it.
            near = shapely.intersection(walls, piece.buffer(SLACK_M, cap_style="flat"))
            along = [one for wall in near for one in _straight_pieces(wall) if _runs_along(one, piece)]
            closed = shapely.union_all(shapely.buffer(along, 2 * SLACK_M, cap_style="flat"))
            for gap in _straight_pieces(piece.difference(closed) if along else piece):
                if gap.length > 1.01 * SLACK_M:  # less is a slip of tracing, or the outline round a corner
                    yield Stairs(ids, gap.buffer(REACH_M, cap_style="flat") & both)


def _straight_pieces(lines: shapely.Geometry) -> list[shapely.LineString]:
    corners = map(shapely.get_coordinates, shapely.get_parts(shapely.simplify(lines, 0)))
    return [shapely.LineString(one[n : n + 2]) for one in corners for n in range(len(one) - 1)]


def _runs_along(wall: shapely.LineString, border: shapely.LineString) -> bool:
    start_m, end_m = shapely.line_locate_point(border, shapely.points(wall.coords))
    return abs(end_m - start_m) > wall.length / 2
