"""The loss between each place and each anchor, looked up: particles are too many to trace paths for."""

import math
from functools import reduce

import numpy as np

from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.radio_map import Grid

FINEST_M, MOST_VALUES = 0.15, 30_000_000  # of a cell; cells times anchors, a byte each
STEP_DB = 0.25
MARGIN_M = 0.5  # past the outline, so that a tag outside is behind the outer wall


class LossTable:
    """A cell has the most of its corners' losses, so one with a wall in it passes for neither side."""

    def __init__(self, sheet: Sheet, anchors_m: np.ndarray, height_m: float) -> None:
        area = sheet.area.envelope.buffer(MARGIN_M, join_style="mitre")
        self.grid = grid = Grid.over(
            area.bounds, max(FINEST_M, math.sqrt(area.area * len(anchors_m) / MOST_VALUES))
        )
        rows, columns = grid.shape
        corners = Grid(grid.corner_m, grid.cell_m, (rows + 1, columns + 1)).centres_m - grid.cell_m / 2
        points = sheet.world(corners, height_m)
        self.steps = np.empty((len(anchors_m), rows * columns), np.uint8)
        for own, anchor in zip(self.steps, anchors_m, strict=True):
            loss_db = sheet.obstacles.loss_db(points, anchor[None]).reshape(rows + 1, -1)
            most = reduce(
                np.maximum, (loss_db[1:, 1:], loss_db[1:, :-1], loss_db[:-1, 1:], loss_db[:-1, :-1])
            )
            own[:] = np.round(np.minimum(most, MOST_LOSS_DB) / STEP_DB).ravel()

    def at(self, xy_m: np.ndarray, channels: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(channels, ...) for places (..., 2)."""
        cells = self.grid.cells(xy_m)
        return np.array(
            [self.steps[row].take(cells) for row in np.arange(len(self.steps))[channels]]
        ) * np.float32(STEP_DB)
