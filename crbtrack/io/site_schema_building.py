"""The site file's tables for the building: `[area]` or `[[floor]]`, stairs, walls, zones and mounting."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, Strict

MAX_FLOORS, MAX_STAIRS, MAX_WALLS, MAX_ZONES, MAX_CORNERS = 64, 256, 2000, 2000, 2000

Number = Annotated[float, Strict(), Field(ge=-1e8, le=1e8)]
Id = Annotated[str, Field(min_length=1, max_length=200)]
Loss = Annotated[float, Strict(), Field(ge=0, le=200)]
Corners = Annotated[tuple[tuple[Number, Number], ...], Field(max_length=MAX_CORNERS)]
Ring = Annotated[list[tuple[Number, Number]], Field(min_length=3, max_length=MAX_CORNERS)]


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ShapeKeys(Keys):
    polygon_m: Ring
    holes_m: list[Ring] = []


class AreaKeys(ShapeKeys):
    picture: Annotated[str, Field(min_length=1)] | None = None
    picture_m: tuple[Number, Number, Number, Number] | None = None


class FloorKeys(AreaKeys):
    id: Id
    z_m: Number = 0.0
    loss_db: Loss | None = None


class StairsKeys(ShapeKeys):
    floors: Annotated[list[Id], Field(max_length=MAX_FLOORS)]


class ZoneKeys(ShapeKeys):
    id: Id
    floor: Id | None = None


class WallKeys(Keys):
    floor: Id | None = None
    line_m: Corners = ()
    outline: bool = False
    loss_db: Loss | None = None
    blocks: bool = False
    transparent: bool = False


class MountingKeys(Keys):
    height_m: Number | None = None
    points_m: Corners = ()
    lines_m: tuple[Annotated[Corners, Field(min_length=2)], ...] = ()
    areas_m: tuple[Annotated[Corners, Field(min_length=3)], ...] = ()
    on_walls: bool = False
