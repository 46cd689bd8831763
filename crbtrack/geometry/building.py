"""A building as the site file describes it: storeys, stairs, walls and zones, on one plan."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import shapely

Point = tuple[float, float]
Line = tuple[Point, ...]


@dataclass(frozen=True)
class Picture:
    """A floor plan, which lies under maps."""

    path: Path
    bounds_m: tuple[float, float, float, float]
    """Where its left, bottom, right and top edges are on the plan."""


@dataclass(frozen=True)
class Floor:
    """A storey. An `[area]` is one whose id is None."""

    id: str | None
    polygon: shapely.Polygon
    z_m: float = 0.0
    loss_db: float = 0.0
    """What radio loses in the slab under it."""
    picture: Picture | None = None


@dataclass(frozen=True)
class Stairs:
    """Where people can pass from any of these floors to another: also a lift or a ramp."""

    floors: tuple[str, ...]
    polygon: shapely.Polygon


@dataclass(frozen=True)
class Wall:
    """A line of corners, from floor to ceiling. Radio loses `loss_db` in it, or all if it `blocks`."""

    line_m: Line
    loss_db: float = 0.0
    blocks: bool = False
    transparent: bool = False
    """Glass: cameras see through it."""
    floor: str | None = None


@dataclass(frozen=True)
class Zone:
    """A named part of a floor, such as a room. Zones may overlap."""

    id: str
    polygon: shapely.Polygon
    floor: str | None = None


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
    floors: tuple[Floor, ...] = ()
    """Empty for a site with an `[area]`."""
    stairs: tuple[Stairs, ...] = ()
    zones: tuple[Zone, ...] = ()
    picture: Picture | None = None
    """The `[area]`'s."""

    @property
    def segments(self) -> int:
        return sum(len(wall.line_m) - 1 for wall in self.walls)

    def scaled(self, factor: float) -> "Building":
        """Its floors, stairs and walls, in another unit of length."""
        return Building(
            tuple(
                replace(w, line_m=tuple((factor * x, factor * y) for x, y in w.line_m)) for w in self.walls
            ),
            floors=tuple(
                replace(f, polygon=scaled(f.polygon, factor), z_m=factor * f.z_m) for f in self.floors
            ),
            stairs=tuple(replace(s, polygon=scaled(s.polygon, factor)) for s in self.stairs),
        )


def scaled(shape: shapely.Geometry, factor: float) -> shapely.Geometry:
    return shapely.transform(shape, lambda xy: factor * xy)
