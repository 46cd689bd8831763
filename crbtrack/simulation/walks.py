"""Walks: along given waypoints, or at random in a polygon or a building."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from crbtrack.errors import InputError
from crbtrack.geometry.building import Building, Floor
from crbtrack.geometry.floor import confine, random_points
from crbtrack.geometry.sheet import Sheet
from crbtrack.io.readings_file import read_truth
from crbtrack.radio.readings import Positions
from crbtrack.simulation.routes import SQUEEZE_M, building_routes, open_routes
from crbtrack.site import Site

WALKING_SPEED_M_S = 1.25  # an adult's, indoors
SAMPLE_S = 0.05
TURN_S = 0.3  # a stop, a start or a turn is spread over about four times this
STANDING_M_S = 0.05
PAUSE_S = (1.0, 5.0)
PACES = (0.8, 1.2)  # of the usual speed
CLIMB_M_S = 0.4  # upwards, on stairs
STAY_SHARE = 0.9  # of the moves, which are within the room where there are walls
LONGEST_WALK_S = 86_400.0


@dataclass(frozen=True, eq=False)
class Walk:
    """One person's positions (n, 2) on the plan at rising times. Outside that span they are absent."""

    time_s: np.ndarray
    xy_m: np.ndarray
    storey: np.ndarray | None = None
    """In a building: an index into `site.floors` for each time, or one for all."""

    def __post_init__(self) -> None:
        times, xy = np.asarray(self.time_s, float), np.asarray(self.xy_m, float)
        if times.ndim != 1 or len(times) < 2 or xy.shape != (len(times), 2):
            raise InputError("A walk needs two or more times, and an x and a y for each.")
        if not (np.isfinite(times).all() and np.isfinite(xy).all() and (np.diff(times) > 0).all()):
            raise InputError("A walk needs finite numbers, and no time twice or out of order.")
        object.__setattr__(self, "time_s", times)
        object.__setattr__(self, "xy_m", xy)
        if self.storey is not None:
            object.__setattr__(self, "storey", np.broadcast_to(np.asarray(self.storey, int), times.shape))

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self.time_s[0]), float(self.time_s[-1])

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """Positions (..., 2); NaN outside the span."""
        return np.stack([_between(time_s, self.time_s, axis) for axis in self.xy_m.T], axis=-1)

    def storey_at(self, time_s: ArrayLike, sheet: Sheet) -> np.ndarray:
        """That of the nearest given time."""
        if self.storey is None or len(sheet.floors) == 1:
            return np.full(np.shape(time_s), sheet.storey_of(None))
        return self.storey[np.rint(np.interp(np.asarray(time_s, float), self.time_s, self._rows)).astype(int)]

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.arange(len(self.time_s), dtype=float)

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
    turn_s: float = TURN_S,
) -> Walk:
    """A walk with rounded corners. A speed may be given for each leg, and a pause for each waypoint."""
    points, speeds = np.asarray(waypoints_m, float), np.asarray(speed_m_s, float)
    if not (speeds > 0).all():
        raise InputError("A walking speed must be above 0.")
    spells = np.zeros(2 * len(points))  # the way to each waypoint, and the stay there
    spells[2::2], spells[1::2] = np.hypot(*np.diff(points, axis=0).T) / speeds, pauses_s
    times = np.arange(math.ceil(spells.sum() / SAMPLE_S) + 1) * SAMPLE_S
    path = np.column_stack([np.interp(times, np.cumsum(spells), np.repeat(axis, 2)) for axis in points.T])
    return Walk(start_s + times, gaussian_filter1d(path, turn_s / SAMPLE_S, axis=0, mode="nearest"))


def random_walk(
    area: shapely.Geometry | Site,
    duration_s: float,
    seed: int | np.random.Generator = 0,
    speed_m_s: float = WALKING_SPEED_M_S,
    pause_share: float = 0.3,
    start_s: float = 0.0,
    from_edge: bool = False,
) -> Walk:
    """From goal to random goal by the shortest way, pausing at a share of them.

    It begins anywhere, or with `from_edge` on the floor's outline, like that of someone who comes in.
    Give the site, not its area, for a walk that minds its walls and takes its stairs.
    """
    if not 0 < duration_s <= LONGEST_WALK_S:
        raise InputError(f"A walk lasts more than 0 s and at most {LONGEST_WALK_S:g} s, not {duration_s:g}.")
    if not 0 < speed_m_s <= 10:
        raise InputError(f"A walking speed is above 0 and at most 10 m/s, not {speed_m_s:g}.")
    sheet = area.sheet if isinstance(area, Site) else Sheet([Floor(None, area)], Building())
    rng = np.random.default_rng(seed)
    routes = building_routes(sheet) if sheet.obstacles else open_routes(sheet.area)
    # Rounding moves a corner by less than the way walked in this time, so never into a wall.
    turn_s = min(TURN_S, SQUEEZE_M / (max(PACES) * speed_m_s)) if sheet.obstacles else TURN_S
    start = routes.on_edge(rng) if from_edge else random_points(routes.floor, 1, rng)[0]
    points, speeds, pauses, elapsed_s = [start], [], [0.0], 0.0
    storeys, changes_s = [sheet.storeys(points[0])], []
    while elapsed_s < duration_s + 4 * TURN_S:
        pace = speed_m_s * rng.uniform(*PACES)
        stays = sheet.building.walls and rng.random() < STAY_SHARE
        for point in routes.between(
            points[-1], (routes.nearby if stays else routes.anywhere)(points[-1], rng)
        ):
            climb_s = 0.0
            if (storey := sheet.storeys(point)) != storeys[-1]:
                climb_s = abs(sheet.z_m[storey] - sheet.z_m[storeys[-1]]) / CLIMB_M_S + 4 * TURN_S
                storeys.append(storey)
                changes_s.append(elapsed_s + climb_s / 2)
            elapsed_s += math.dist(sheet.plan(point), sheet.plan(points[-1])) / pace + climb_s
            points.append(point)
            speeds.append(pace)
            pauses.append(climb_s)
        pauses[-1] = rng.uniform(*PAUSE_S) if rng.random() < pause_share else TURN_S
        elapsed_s += pauses[-1]
    times = np.linspace(0, duration_s, math.ceil(duration_s / SAMPLE_S) + 1)
    xy_m = walk_through(sheet.plan(np.array(points)), speeds, pauses, turn_s=turn_s).at(times)
    if len(sheet.floors) == 1:
        return Walk(start_s + times, confine(sheet.area, xy_m))
    return Walk(start_s + times, xy_m, np.array(storeys)[np.searchsorted(changes_s, times)])


def read_walks(path: str | Path, site: Site | None = None) -> dict[str, Walk]:
    """From a table of time_s, tag, x_m, y_m and, in a building, floor. Between rows a tag goes straight."""
    walks = {}
    for tag, rows in read_truth(path, site).by_tag():
        try:
            walks[tag] = Walk(rows.time_s, rows.xy_m, rows.storey)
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
    columns = {"xy_m": xy, "sigma_m": np.full(len(times), np.nan)}
    if storeys := [walk.storey for walk in walks.values() if walk.storey is not None]:
        columns["storey"] = np.concatenate(storeys)
    return Positions.of(times, tags, **columns)
