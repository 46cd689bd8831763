"""Which floor each camera sees, as cells, so that many points are looked up at once."""

import math
from collections.abc import Iterable

import numpy as np
import shapely

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import inside
from crbtrack.geometry.person import floor_in_view
from crbtrack.radio.radio_map import Grid
from crbtrack.target import PERSON_HEIGHT_M

APPROACH_M = 2.0  # a camera wakes when a tag is this near its view, so that it sees the wearer come in
FINEST_M, MOST_CELLS = 0.2, 50_000


class Coverage:
    """The tables have a row for each cell, and a column for each camera that has been added."""

    def __init__(self, area: shapely.Geometry) -> None:
        self._area, (left, bottom, right, top) = area, area.bounds
        cell_m = max(FINEST_M, math.sqrt(area.envelope.area / MOST_CELLS))
        self.grid = Grid(
            (left, bottom), cell_m, (math.ceil((top - bottom) / cell_m), math.ceil((right - left) / cell_m))
        )
        self._centres_m = self.grid.centres_m
        self.columns: dict[str, int] = {}
        self.floors: dict[str, shapely.Geometry] = {}
        self.in_view, self.near = np.zeros((2, len(self._centres_m), 0), bool)
        self._watching: tuple[list[int], np.ndarray] = [], np.zeros(len(self._centres_m), bool)

    def add(self, name: str, camera: Camera) -> None:
        self.floors[name] = floor = floor_in_view(camera, self._area, PERSON_HEIGHT_M / 2)
        self.columns[name] = len(self.columns)
        self.in_view = np.column_stack([self.in_view, self._cells_of(floor)])
        self.near = np.column_stack([self.near, self._cells_of(floor.buffer(APPROACH_M))])

    def watched_by(self, cameras: Iterable[str]) -> np.ndarray:
        """A mask of the cells that any of these cameras sees."""
        if (columns := [self.columns[name] for name in cameras]) != self._watching[0]:
            self._watching = columns, np.logical_or.reduce(self.in_view[:, columns], axis=1)
        return self._watching[1]

    def _cells_of(self, floor: shapely.Geometry) -> np.ndarray:
        return np.zeros(len(self._centres_m), bool) if floor.is_empty else inside(floor, self._centres_m)
