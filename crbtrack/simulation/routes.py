"""The shortest ways through a site: round holes and walls, through doors and up the stairs."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from crbtrack.errors import InputError
from crbtrack.geometry.floor import random_points
from crbtrack.geometry.sheet import Sheet

CLEARANCE_M = 0.4  # people keep this far from the edge of an open floor
SQUEEZE_M = 0.25  # and this far from walls, so a gap of less than twice this is no door
FLIGHT_M = 8.0  # of walking, which people would as soon do as climb one flight
ROOM_M = 2.0  # the spread of a move within a room
NEARBY_TRIES = 16

Flight = tuple[np.ndarray, np.ndarray]


class Routes:
    """The graph of corners that see each other on the `floor`, and of the two ends of each flight.

    The walls of a `sheet`, which are already cut out of the floor, rule most pairs out at little cost.
    """

    def __init__(
        self,
        floor: shapely.Geometry,
        clearance_m: float,
        flights: Sequence[Flight] = (),
        sheet: Sheet | None = None,
    ) -> None:
        self.floor, self._sheet = floor, sheet
        self._parts = shapely.get_parts(floor)
        self._allowed = shapely.buffer(self._parts, clearance_m / 100)
        shapely.prepare(self._allowed)
        self._corners = np.vstack([np.reshape(flights, (-1, 2)), _jutting_corners(floor)])
        self._part_of = np.array([self._part(corner) for corner in self._corners], int)
        lengths = np.zeros((len(self._corners),) * 2)
        for row, corner in enumerate(self._corners):
            lengths[row, row + 1 :] = np.nan_to_num(self._to_corners(corner, row + 1), posinf=0)
        ends = 2 * np.arange(len(flights))
        lengths[ends, ends + 1] = FLIGHT_M
        self._lengths, self._previous = dijkstra(csr_array(lengths), False, return_predecessors=True)

    def on_edge(self, rng: np.random.Generator) -> np.ndarray:
        """A random place on the outline."""
        outline = shapely.multilinestrings(shapely.get_exterior_ring(self._parts))
        return shapely.get_coordinates(outline.interpolate(rng.random(), normalized=True))[0]

    def anywhere(self, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random place that can be reached from the start."""
        own = self._part(start)
        joined = np.isfinite(self._lengths[self._part_of == own]).any(axis=0)
        parts = self._parts[np.union1d(self._part_of[joined], [own])]
        return random_points(shapely.multipolygons(parts), 1, rng)[0]

    def nearby(self, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random place a few steps away in a straight line, and so mostly in the same room."""
        places = rng.normal(start, ROOM_M, (NEARBY_TRIES, 2))
        return next(
            iter(places[shapely.covers(self._allowed[self._part(start)], _lines(start, places))]), start
        )

    def between(self, start: np.ndarray, goal: np.ndarray) -> list[np.ndarray]:
        """The waypoints after the start."""
        if self._allowed[self._part(start)].covers(shapely.LineString([start, goal])):
            return [goal]
        from_start, to_goal = self._to_corners(start), self._to_corners(goal)
        firsts, lasts = np.flatnonzero(np.isfinite(from_start)), np.flatnonzero(np.isfinite(to_goal))
        total = from_start[firsts, None] + self._lengths[np.ix_(firsts, lasts)] + to_goal[lasts]
        row, column = np.unravel_index(total.argmin(), total.shape)
        backwards = [lasts[column]]
        while backwards[-1] != firsts[row]:
            backwards.append(self._previous[firsts[row], backwards[-1]])
        return [*self._corners[backwards[::-1]], goal]

    def _part(self, point: np.ndarray) -> int:
        return int(shapely.intersects_xy(self._allowed, *point).argmax())

    def _to_corners(self, point: np.ndarray, first: int = 0) -> np.ndarray:
        """The distance to each corner from `first` on, and infinite where the way is not straight."""
        part, corners = self._part(point), self._corners[first:]
        is_seen = self._part_of[first:] == part
        if self._sheet:
            is_seen[is_seen] = ~self._sheet.stops(*np.broadcast_arrays(point, corners[is_seen]))
        is_seen[is_seen] = shapely.covers(self._allowed[part], _lines(point, corners[is_seen]))
        return np.where(is_seen, np.maximum(np.hypot(*(corners - point).T), 1e-9), np.inf)


@lru_cache(maxsize=16)  # a crowd shares them
def open_routes(area: shapely.Geometry) -> Routes:
    clearance_m = 2 * CLEARANCE_M
    floor = shapely.Polygon()
    while floor.geom_type != "Polygon" or floor.is_empty:  # less clearance, until every door is open
        clearance_m /= 2
        floor = area.buffer(-clearance_m, join_style="mitre", mitre_limit=2)
        if clearance_m < 1e-3:
            raise InputError("The area to walk in must be one connected polygon.")
    return Routes(floor.simplify(clearance_m / 4), clearance_m)


@lru_cache(maxsize=1)  # a crowd shares them
def building_routes(sheet: Sheet) -> Routes:
    """On the sheet. Whoever starts in a room with no door stays in it."""
    plans = []
    for floor, plan in zip(sheet.floors, sheet.plans, strict=True):
        lines = [shapely.LineString(w.line_m) for w in sheet.building.walls if w.floor in (None, floor.id)]
        walls = shapely.buffer(lines, SQUEEZE_M, cap_style="square", join_style="mitre", mitre_limit=2)
        inner = plan.buffer(-SQUEEZE_M, join_style="mitre", mitre_limit=2)
        plans.append(inner.difference(shapely.union_all(walls)).simplify(SQUEEZE_M / 100))
    flights = []
    for stairs in sheet.stairs:
        served = [storey for storey in np.argsort(sheet.z_m) if sheet.floors[storey].id in stairs.floors]
        for lower, upper in pairwise(served):
            parts = shapely.get_parts(stairs.polygon & plans[lower] & plans[upper])
            for landing in shapely.get_coordinates(shapely.point_on_surface(parts[shapely.area(parts) > 0])):
                flights.append((sheet.place(landing, lower), sheet.place(landing, upper)))
    walkable = shapely.union_all([sheet.drawn(plan, storey) for storey, plan in enumerate(plans)])
    if walkable.is_empty:
        raise InputError(f"There is no room to walk in: nowhere is {2 * SQUEEZE_M:g} m wide between walls.")
    return Routes(walkable, SQUEEZE_M, flights, sheet)


def _jutting_corners(floor: shapely.Geometry) -> np.ndarray:
    """A shortest way bends at no others."""
    corners = []
    for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(floor))):
        points = shapely.get_coordinates(ring)[:-1]
        (x, y), (next_x, next_y) = (points - np.roll(points, 1, 0)).T, (np.roll(points, -1, 0) - points).T
        corners.append(points[x * next_y < y * next_x])
    return np.vstack(corners)


def _lines(start: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return shapely.linestrings(np.stack(np.broadcast_arrays(start, ends), axis=1))
