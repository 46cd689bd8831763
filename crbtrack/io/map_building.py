"""The floors and walls that a radio map was fitted against, and carrying it over to today's.

A map holds departures from a model, and that model includes the walls. Maps from version 0.1.0 record
none, rightly: its model had none.
"""

import json
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.building import Floor, Wall
from crbtrack.geometry.obstacles import Obstacles
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.radio_map import Grid, RadioMap
from crbtrack.site import Site

MOVED_M = 0.05  # less than this is rounding, or a second go with the tape measure
MOST_VALUES = 4_000_000  # in a table that is carried over
PLAIN_MODEL = {"offset": 0.0, "spread": 1.0, "unmapped": 1.0}
EVERYWHERE = shapely.box(-1e9, -1e9, 1e9, 1e9)


class MapBuilding(NamedTuple):
    """Only what the radio feels. The defaults are one open floor."""

    floors: tuple[Floor, ...] = (Floor(None, EVERYWHERE),)
    shifts_m: tuple[tuple[float, ...], ...] = ((0.0, 0.0),)
    """Of each floor, from the plan to the sheet."""
    walls: tuple[Wall, ...] = ()

    @classmethod
    def of(cls, site: Site) -> "MapBuilding":
        if not site.floors or site.sheet.is_plain:
            return cls()
        return cls(
            tuple(replace(floor, picture=None) for floor in site.floors),
            tuple(map(tuple, site.sheet.shifts_m.tolist())),
            tuple(replace(wall, transparent=False) for wall in site.building.walls),
        )

    def to_json(self) -> str:
        floors = [(one.id, one.polygon.wkb_hex, one.z_m, one.loss_db) for one in self.floors]
        walls = [(one.line_m, one.loss_db, one.blocks, one.floor) for one in self.walls]
        return json.dumps({"floors": floors, "shifts_m": self.shifts_m, "walls": walls})

    @classmethod
    def from_json(cls, text: str) -> "MapBuilding":
        parts = json.loads(text)
        return cls(
            tuple(Floor(id_, shapely.from_wkb(shape), *values) for id_, shape, *values in parts["floors"]),
            tuple(map(tuple, parts["shifts_m"])),
            tuple(
                Wall(tuple(map(tuple, line_m)), loss_db, blocks, floor=floor)
                for line_m, loss_db, blocks, floor in parts["walls"]
            ),
        )

    def is_like(self, other: "MapBuilding") -> bool:
        return (self.floors, self.shifts_m, set(self.walls)) == (*other[:2], set(other.walls))

    def storey_like(self, floor: Floor) -> int | None:
        """The one that was where this floor is, whatever its name or its place in the file."""
        shared_m2 = [
            own.polygon.intersection(floor.polygon).area * (abs(own.z_m - floor.z_m) <= MOVED_M)
            for own in self.floors
        ]
        return int(np.argmax(shared_m2)) if any(shared_m2) else None


def carried_over(radio_map: RadioMap, then: MapBuilding, site: Site, channels: list[int]) -> RadioMap:
    """The map on this site's sheet. Where it has data, these `channels` still predict what was measured.

    Elsewhere the edited walls count, unless there were none: the path loss then stands for them everywhere.
    A floor that is new, or at another height, gets the plain model.
    """
    sheet, size = site.sheet, len(site.anchors)
    cell_m = max(radio_map.grid.cell_m, math.sqrt(sheet.area.envelope.area * size / MOST_VALUES))
    grid = Grid.over(sheet.area.bounds, cell_m)
    centres_m = grid.centres_m
    tables: dict[str, np.ndarray] = {
        name: np.full((len(centres_m), size), plain, np.float32) for name, plain in PLAIN_MODEL.items()
    }
    if radio_map.routes is not None:
        tables["routes"] = np.ones(len(centres_m), np.float32)
    levels = [channel for channel in channels if site.anchors[channel].kind == "rss"]
    anchors_m = np.reshape([site.anchors[channel].position_m for channel in levels], (-1, 3))
    obstacles = Obstacles(then.floors, then.walls)
    for storey, floor in enumerate(sheet.floors):
        if (old := then.storey_like(floor)) is None:
            continue
        cells = np.flatnonzero(sheet.storeys(centres_m) == storey)
        points_m = sheet.world(centres_m[cells], site.tag_height_m)
        sources = radio_map.cells(points_m[:, :2] + then.shifts_m[old])
        for name, table in tables.items():
            table[cells] = getattr(radio_map, name)[sources]
        now_db, then_db = (
            np.minimum(one.loss_db(points_m, anchors_m), MOST_LOSS_DB) for one in (sheet.obstacles, obstacles)
        )
        block = np.ix_(cells, np.array(levels, int))
        tables["offset"][block] += (now_db - then_db) * (1 - tables["unmapped"][block] if obstacles else 1)
    return replace(radio_map, grid=grid, **tables)  # type: ignore[arg-type]
