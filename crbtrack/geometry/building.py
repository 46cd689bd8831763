"""What a planner needs to know of a building: its walls, and where anchors may be mounted."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

Point = tuple[float, float]
Line = tuple[Point, ...]


@dataclass(frozen=True)
class Wall:
    """A line of corners, from floor to ceiling. Radio loses `loss_db` in it, or all if it `blocks`."""

    line_m: Line
    loss_db: float = 0.0
    blocks: bool = False
    transparent: bool = False
    """Glass: cameras see through it."""


@dataclass(frozen=True)
class Mounting:
    """The places allowed for new anchors. With none given, that is anywhere over the floor."""

    height_m: float | None = None
    points_m: tuple[Point, ...] = ()
    lines_m: tuple[Line, ...] = ()
    areas_m: tuple[Line, ...] = ()
    on_walls: bool = False
    """Along the floor's outline, its holes and both sides of each wall."""

    @property
    def restricted(self) -> bool:
        return bool(self.points_m or self.lines_m or self.areas_m or self.on_walls)


class Building(NamedTuple):
    walls: tuple[Wall, ...] = ()
    mounting: Mounting = Mounting()

    @property
    def segments(self) -> int:
        return sum(len(wall.line_m) - 1 for wall in self.walls)


def crossings(line_m: Line, points_m: np.ndarray, sources_m: np.ndarray) -> np.ndarray:
    """How often (points, sources) the straight path between each pair passes through the line.

    Whatever lies exactly on a line counts as being on one side of it, so no path slips through a corner.
    """
    corners, count = np.asarray(line_m, float), np.zeros((len(points_m), len(sources_m)), np.int16)

    def left_of_paths(corner: np.ndarray) -> np.ndarray:
        return (points_m - corner) @ ((sources_m - corner)[:, ::-1] * [1, -1]).T > 0

    before = left_of_paths(corners[0])
    for start, end in pairwise(corners):
        normal, after = (end - start)[::-1] * [-1, 1], left_of_paths(end)
        opposite = ((points_m - start) @ normal > 0)[:, None] != ((sources_m - start) @ normal > 0)
        count += opposite & (before != after)
        before = after
    return count
