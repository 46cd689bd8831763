"""A radio map: how each anchor's readings depart from the plain model, place by place."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from crbtrack.radio.noise import Noise


@dataclass(frozen=True)
class Grid:
    """Square cells from a lower left corner, numbered row by row."""

    corner_m: tuple[float, float]
    cell_m: float
    shape: tuple[int, int]
    """Rows (along y), then columns."""

    @classmethod
    def over(cls, bounds: tuple[float, float, float, float], cell_m: float) -> "Grid":
        left, bottom, right, top = bounds
        shape = math.ceil((top - bottom) / cell_m), math.ceil((right - left) / cell_m)
        return cls((left, bottom), cell_m, shape)

    def cells(self, xy_m: np.ndarray) -> np.ndarray:
        """The cell that holds each point (..., 2), or else the nearest."""
        (left, bottom), points = self.corner_m, np.ascontiguousarray(xy_m.reshape(-1, 2).T, float)
        cells = _cells_of()(points, float(left), float(bottom), float(self.cell_m), *self.shape)
        return cells if xy_m.ndim == 2 else cells.reshape(xy_m.shape[:-1])[()]

    @property
    def centres_m(self) -> np.ndarray:
        return self.corner_m + self.cell_m * (np.indices(self.shape).reshape(2, -1)[::-1].T + 0.5)


@dataclass(frozen=True, eq=False)
class RadioMap:
    """Each table is (cells, anchors). Far from the data they hold 0, 1 and 1: the plain model."""

    grid: Grid
    offset: np.ndarray
    """Added to the model's prediction."""
    spread: np.ndarray
    """Multiplies the anchor's sigma."""
    unmapped: np.ndarray
    """From 0, where the place has been measured well, to 1, where it has not been at all."""
    noise: Noise
    """This and the next two describe the errors that are left where there is data."""
    persistent_share: float
    correlation_m: float
    routes: np.ndarray | None = None
    """(cells,): 1 on the ways that tags keep to, falling to 0 off them. None if they roam freely."""

    def cells(self, xy_m: np.ndarray) -> np.ndarray:
        return self.grid.cells(xy_m)


@cache
def _cells_of() -> Callable[..., np.ndarray]:
    from crbtrack.geometry.crossing import cells_of  # numba is slow to import

    return cells_of
