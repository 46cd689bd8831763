"""The site file's `[[wall]]` and `[mounting]` tables, which only the planner reads."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import shapely
from pydantic import BaseModel, ConfigDict, Field, Strict

from crbtrack.errors import InputError
from crbtrack.geometry.building import Building, Mounting, Wall

Metres = Annotated[float, Strict(), Field(ge=-1e8, le=1e8)]
Corners = Annotated[tuple[tuple[Metres, Metres], ...], Field(max_length=2000)]


class WallKeys(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    line_m: Corners = ()
    outline: bool = False
    loss_db: Annotated[float, Strict(), Field(ge=0, le=200)] | None = None
    blocks: bool = False
    transparent: bool = False


class MountingKeys(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    height_m: Metres | None = None
    points_m: Corners = ()
    lines_m: tuple[Annotated[Corners, Field(min_length=2)], ...] = ()
    areas_m: tuple[Annotated[Corners, Field(min_length=3)], ...] = ()
    on_walls: bool = False


def building_of(
    walls: Iterable[WallKeys], mounting: MountingKeys, polygon: shapely.Polygon | None, path: Path
) -> Building:
    made = []
    for number, wall in enumerate(walls, 1):
        if wall.outline == (len(wall.line_m) >= 2):
            raise InputError(
                f"{path}: [[wall]] {number}: give line_m, of two corners or more, or outline = true."
            )
        if wall.loss_db is None and not wall.blocks:
            raise InputError(f"{path}: [[wall]] {number}: give its loss_db, or blocks = true.")
        lines = [tuple(ring.coords) for ring in shapely.get_rings(polygon)] if wall.outline else [wall.line_m]
        made += [Wall(line, wall.loss_db or 0.0, wall.blocks, wall.transparent) for line in lines]
    return Building(tuple(made), Mounting(**dict(mounting)))


def building_tables(building: Building) -> dict[str, Any]:
    """The building as top-level entries of a site file."""
    walls = [
        {key: value for key, value in asdict(wall).items() if value is not False} for wall in building.walls
    ]
    mounting = {
        key: value for key, value in asdict(building.mounting).items() if value not in (None, (), False)
    }
    return {title: table for title, table in (("wall", walls), ("mounting", mounting)) if table}
