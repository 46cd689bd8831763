"""Which floor the working cameras watch, and how crowded it is. Cells make looking up points quick."""

import math

import numpy as np
import shapely

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import inside
from crbtrack.geometry.person import floor_in_view
from crbtrack.radio.radio_map import Grid
from crbtrack.target import PERSON_HEIGHT_M

APPROACH_M = 2.0  # a camera wakes when a tag is this near its view, so that it sees the wearer come in
# A camera that has missed so many frames, of this length, sees nobody.
STOPPED_FRAMES, FRAME_S = 2.5, (0.1, 1.0)
FIRST_STRANGERS_PER_M2, COUNT_MEMORY_S = 0.02, 30.0
FEWEST_STRANGERS, SMALLEST_VIEW_M2 = 0.5, 30.0  # an empty or a tiny view says little of the rest of the floor
FINEST_M, MOST_CELLS = 0.2, 50_000


class Coverage:
    """The tables have a row for each cell, and a column for each camera that has been added."""

    def __init__(self, area: shapely.Geometry) -> None:
        self._area = area
        cell_m = max(FINEST_M, math.sqrt(area.envelope.area / MOST_CELLS))
        self.grid = Grid.over(area.bounds, cell_m)
        self._centres_m = self.grid.centres_m
        self.columns: dict[str, int] = {}
        self.floors: dict[str, shapely.Geometry] = {}
        self.in_view, self.near = np.zeros((2, len(self._centres_m), 0), bool)
        self._watching: tuple[list[str], np.ndarray] = [], np.zeros(len(self._centres_m), bool)
        self._working_until_s: dict[str, float] = {}
        self.strangers_per_m2, self._counted_s = FIRST_STRANGERS_PER_M2, 1.0

    def add(self, name: str, camera: Camera) -> None:
        self.floors[name] = floor = floor_in_view(camera, self._area, PERSON_HEIGHT_M / 2)
        self.columns[name] = len(self.columns)
        self.in_view = np.column_stack([self.in_view, self._cells_of(floor)])
        self.near = np.column_stack([self.near, self._cells_of(floor.buffer(APPROACH_M))])

    def note_report(self, camera: str, time_s: float, gap_s: float, is_sound: bool) -> None:
        """`gap_s` is the time between the camera's last two frames."""
        self._working_until_s[camera] = time_s + STOPPED_FRAMES * min(max(gap_s, FRAME_S[0]), FRAME_S[1])
        if not is_sound:
            del self._working_until_s[camera]

    def stopped(self, time_s: float) -> list[str]:
        """The cameras that have just ceased to report."""
        stopped = [name for name, until_s in self._working_until_s.items() if until_s < time_s]
        for name in stopped:
            del self._working_until_s[name]
        return stopped

    def watched(self, xy_m: np.ndarray) -> np.ndarray:
        return self._watched_cells()[self.grid.cells(xy_m)]

    def camera_on(self, xy_m: np.ndarray) -> str | None:
        """A working camera that has this place in view."""
        in_view = self.in_view[self.grid.cells(xy_m)]
        return next((name for name in self._working_until_s if in_view[self.columns[name]]), None)

    def count_strangers(self, strangers: float, elapsed_s: float) -> None:
        """The people with no tag who are in view show how many there are elsewhere."""
        if watched_m2 := np.count_nonzero(self._watched_cells()) * self.grid.cell_m**2:
            self._counted_s = min(self._counted_s + elapsed_s, COUNT_MEMORY_S)
            density = max(strangers, FEWEST_STRANGERS) / max(watched_m2, SMALLEST_VIEW_M2)
            self.strangers_per_m2 += (density - self.strangers_per_m2) * elapsed_s / self._counted_s

    def _watched_cells(self) -> np.ndarray:
        if (names := list(self._working_until_s)) != self._watching[0]:
            columns = [self.columns[name] for name in names]
            self._watching = names, np.logical_or.reduce(self.in_view[:, columns], axis=1)
        return self._watching[1]

    def _cells_of(self, floor: shapely.Geometry) -> np.ndarray:
        cells = np.zeros(len(self._centres_m), bool)
        if not floor.is_empty:  # in a building, nearly all are far from it
            near = inside(floor.envelope, self._centres_m)
            cells[near] = inside(floor, self._centres_m[near])
        return cells
