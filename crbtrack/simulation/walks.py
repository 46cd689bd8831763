"""Walks on the floor: along given waypoints, or at random in any polygon."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import dijkstra

from crbtrack.errors import InputError
from crbtrack.geometry.floor import confine, random_points
from crbtrack.io.readings_file import read_truth
from crbtrack.radio.readings import Positions

WALKING_SPEED_M_S = 1.25  # an adult's, indoors
SAMPLE_S = 0.05
TURN_S = 0.3  # a stop, a start or a turn is spread over about four times this
CLEARANCE_M = 0.4  # people keep this far from walls
STANDING_M_S = 0.05
PAUSE_S = (1.0, 5.0)
LONGEST_WALK_S = 86_400.0


@dataclass(frozen=True, eq=False)
class Walk:
    """One person's positions (n, 2) at rising times. Outside that span they are absent."""

    time_s: np.ndarray
    xy_m: np.ndarray

    def __post_init__(self) -> None:
        times, xy = np.asarray(self.time_s, float), np.asarray(self.xy_m, float)
        if times.ndim != 1 or len(times) < 2 or xy.shape != (len(times), 2):
            raise InputError("A walk needs two or more times, and an x and a y for each.")
        if not (np.isfinite(times).all() and np.isfinite(xy).all() and (np.diff(times) > 0).all()):
            raise InputError("A walk needs finite numbers, and no time twice or out of order.")
        object.__setattr__(self, "time_s", times)
        object.__setattr__(self, "xy_m", xy)

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self.time_s[0]), float(self.time_s[-1])

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """Positions (..., 2); NaN outside the span."""
        return np.stack([_between(time_s, self.time_s, axis) for axis in self.xy_m.T], axis=-1)

    def motion(self, time_s: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distance walked (m), speed (m/s) and heading (radians from +x, kept while standing)."""
        times, *columns = self._motion
        distance, speed, heading = (_between(time_s, times, values) for values in columns)
        return distance, speed, heading

    @cached_property
    def _motion(self) -> tuple[np.ndarray, ...]:
        """On an even grid, since given positions may be seconds apart."""
        times = np.linspace(*self.span_s, math.ceil(np.ptp(self.span_s) / SAMPLE_S - 1e-6) + 1)
        xy = self.at(times)
        velocity = np.gradient(xy, times, axis=0)
        speed = np.hypot(*velocity.T)
        moving = speed >= min(STANDING_M_S, speed.max())
        heading = np.unwrap(np.arctan2(velocity[moving, 1], velocity[moving, 0]))
        distance = np.cumsum([0, *np.hypot(*np.diff(xy, axis=0).T)])
        return times, distance, speed, np.interp(times, times[moving], heading)


def _between(time_s: ArrayLike, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.interp(np.asarray(time_s, float), times, values, np.nan, np.nan)


def walk_through(
    waypoints_m: ArrayLike,
    speed_m_s: ArrayLike = WALKING_SPEED_M_S,
    pauses_s: ArrayLike = 0.0,
    start_s: float = 0.0,
) -> Walk:
    """A walk with rounded corners. A speed may be given for each leg, and a pause for each waypoint."""
    points, speeds = np.asarray(waypoints_m, float), np.asarray(speed_m_s, float)
    if not (speeds > 0).all():
        raise InputError("A walking speed must be above 0.")
    spells = np.zeros(2 * len(points))  # the way to each waypoint, and the stay there
    spells[2::2], spells[1::2] = np.hypot(*np.diff(points, axis=0).T) / speeds, pauses_s
    times = np.arange(math.ceil(spells.sum() / SAMPLE_S) + 1) * SAMPLE_S
    path = np.column_stack([np.interp(times, np.cumsum(spells), np.repeat(axis, 2)) for axis in points.T])
    return Walk(start_s + times, gaussian_filter1d(path, TURN_S / SAMPLE_S, axis=0, mode="nearest"))


def random_walk(
    area: shapely.Geometry,
    duration_s: float,
    seed: int | np.random.Generator = 0,
    speed_m_s: float = WALKING_SPEED_M_S,
    pause_share: float = 0.3,
    start_s: float = 0.0,
) -> Walk:
    """From goal to random goal by the shortest way round walls and holes, pausing at a share of them."""
    if not 0 < duration_s <= LONGEST_WALK_S:
        raise InputError(f"A walk lasts more than 0 s and at most {LONGEST_WALK_S:g} s, not {duration_s:g}.")
    if not 0 < speed_m_s <= 10:
        raise InputError(f"A walking speed is above 0 and at most 10 m/s, not {speed_m_s:g}.")
    rng, routes = np.random.default_rng(seed), _Routes(area)
    points, speeds, pauses, elapsed_s = [random_points(routes.floor, 1, rng)[0]], [], [0.0], 0.0
    while elapsed_s < duration_s + 4 * TURN_S:
        pace = speed_m_s * rng.uniform(0.8, 1.2)
        for point in routes.between(points[-1], random_points(routes.floor, 1, rng)[0]):
            elapsed_s += math.dist(point, points[-1]) / pace
            points.append(point)
            speeds.append(pace)
            pauses.append(0.0)
        pauses[-1] = rng.uniform(*PAUSE_S) if rng.random() < pause_share else TURN_S
        elapsed_s += pauses[-1]
    times = np.linspace(0, duration_s, math.ceil(duration_s / SAMPLE_S) + 1)
    return Walk(start_s + times, confine(area, walk_through(points, speeds, pauses).at(times)))


def read_walks(path: str | Path) -> dict[str, Walk]:
    """From a table of time_s, tag, x_m and y_m. Between two rows, a tag moves in a straight line."""
    walks = {}
    for tag, rows in read_truth(path).by_tag():
        try:
            walks[tag] = Walk(rows.time_s, rows.xy_m)
        except InputError as error:
            raise InputError(f"{path}, tag {tag!r}: {error}") from None
    if not walks:
        raise InputError(f"{path}: the table has no rows.")
    return walks


def truth_of(walks: Mapping[str, Walk]) -> Positions:
    """Each tag's walk, as the table that `write_truth` writes."""
    times = np.concatenate([walk.time_s for walk in walks.values()])
    tags = [tag for tag, walk in walks.items() for _ in walk.time_s]
    xy = np.vstack([walk.xy_m for walk in walks.values()])
    return Positions.of(times, tags, xy_m=xy, sigma_m=np.full(len(times), np.nan))


class _Routes:
    """Shortest ways over the graph of corners that see each other."""

    def __init__(self, area: shapely.Geometry) -> None:
        clearance_m = 2 * CLEARANCE_M
        floor = shapely.Polygon()
        while floor.geom_type != "Polygon" or floor.is_empty:  # less clearance, until every door is open
            clearance_m /= 2
            floor = area.buffer(-clearance_m, join_style="mitre", mitre_limit=2)
            if clearance_m < 1e-3:
                raise InputError("The area to walk in must be one connected polygon.")
        self.floor = floor.simplify(clearance_m / 4)
        self._allowed = self.floor.buffer(clearance_m / 100)
        shapely.prepare(self._allowed)
        self._corners = np.unique(shapely.get_coordinates(self.floor), axis=0)
        lengths = np.array([self._to_corners(corner) for corner in self._corners])
        self._lengths, self._previous = dijkstra(lengths, return_predecessors=True)

    def between(self, start: np.ndarray, goal: np.ndarray) -> list[np.ndarray]:
        """The waypoints after the start."""
        if self._allowed.covers(shapely.LineString([start, goal])):
            return [goal]
        total = self._to_corners(start)[:, None] + self._lengths + self._to_corners(goal)
        first, last = np.unravel_index(total.argmin(), total.shape)
        backwards = [last]
        while backwards[-1] != first:
            backwards.append(self._previous[first, backwards[-1]])
        return [*self._corners[backwards[::-1]], goal]

    def _to_corners(self, point: np.ndarray) -> np.ndarray:
        lines = shapely.linestrings(np.stack(np.broadcast_arrays(point, self._corners), axis=1))
        return np.where(shapely.covers(self._allowed, lines), shapely.length(lines), np.inf)
