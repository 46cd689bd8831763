"""The loss between each place and each anchor, looked up: particles are too many to trace paths for."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.radio_map import Grid

FINEST_M, MOST_VALUES = 0.15, 30_000_000  # of a cell; cells times anchors, a byte each
STEP_DB = 0.25
MARGIN_M = 0.5  # past the outline, so that a tag outside is behind the outer wall
NEAR_M, FAR_CELLS = 30.0, 8  # further from an anchor, only every so many corners are traced
MOST_THREADS = 4  # that trace, each with a few megabytes of paths


class LossTable:
    """A cell has the most of its corners' losses, so one with a wall in it passes for neither side."""

    def __init__(self, sheet: Sheet, anchors_m: np.ndarray, height_m: float) -> None:
        area = sheet.area.envelope.buffer(MARGIN_M, join_style="mitre")
        cell_m = max(FINEST_M, math.sqrt(area.area * len(anchors_m) / MOST_VALUES))
        self._grid = grid = Grid.over(area.bounds, cell_m)
        rows, columns = grid.shape
        corners = Grid(grid.corner_m, cell_m, (rows + 1, columns + 1)).centres_m - cell_m / 2
        points = sheet.world(corners, height_m).reshape(rows + 1, columns + 1, 3)

        def traced(places: np.ndarray, anchor_m: np.ndarray) -> np.ndarray:
            # Column by column, so that paths which follow each other meet the same walls.
            loss_db = sheet.obstacles.loss_db(places.swapaxes(0, 1).reshape(-1, 3), anchor_m[None])
            return (
                (np.minimum(loss_db, MOST_LOSS_DB) / STEP_DB + 0.5)
                .astype(np.uint8)
                .reshape(places.shape[1::-1])
                .T
            )

        def fill(own: np.ndarray, anchor_m: np.ndarray) -> None:
            steps = traced(points[::FAR_CELLS, ::FAR_CELLS], anchor_m)
            steps = steps.repeat(FAR_CELLS, axis=0).repeat(FAR_CELLS, axis=1)[: rows + 1, : columns + 1]
            near = np.ix_(
                np.abs(points[:, 0, 1] - anchor_m[1]) < NEAR_M, np.abs(points[0, :, 0] - anchor_m[0]) < NEAR_M
            )
            steps[near] = traced(points[near], anchor_m)
            own[:] = reduce(
                np.maximum, (steps[1:, 1:], steps[1:, :-1], steps[:-1, 1:], steps[:-1, :-1])
            ).ravel()

        self._steps = np.empty((len(anchors_m), rows * columns), np.uint8)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS), "crbtrack-losses") as threads:
            list(threads.map(fill, self._steps, anchors_m))

    def at(self, xy_m: np.ndarray, channels: np.ndarray, factor: float = 1.0) -> np.ndarray:
        """(channels, n) for places (n, 2)."""
        return _look_up(self._steps, channels, self._grid.cells(xy_m), factor * STEP_DB)


@kernel
def _look_up(steps: np.ndarray, channels: np.ndarray, cells: np.ndarray, step_db: float) -> np.ndarray:
    loss_db = np.empty((len(channels), len(cells)), np.float32)
    for row in range(len(channels)):
        own, found = steps[channels[row]], loss_db[row]
        for n in range(len(cells)):
            found[n] = np.float32(own[np.uint64(cells[n])]) * np.float32(step_db)
    return loss_db
