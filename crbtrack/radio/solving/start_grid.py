"""Starting points for the solver: how well the readings fit at fixed nodes all over the floor."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.floor import grid_points
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.solving.channels import wrapped
from crbtrack.radio.solving.laws import GAUSSIAN_LAW, cost_and_score
from crbtrack.radio.solving.plane import NEVER, Matrix, inner

MIN_NODES = 256
NODES_PER_ANCHOR = 8  # so that a basin between neighbouring anchors has several
WALLED_SPACING_M = 0.35  # so that a corridor has its own, and so has what a door lets an anchor see
MOST_WALLED_VALUES = 1_500_000  # nodes times anchors: half a second's tracing
RIVAL_COST = 14.0  # squared sigmas above the best node, past which a basin is not worth descending
TILE, CHECK_EVERY = 64, 8  # nodes scored side by side; channels between looks at whether to go on
CHUNK_VALUES = 100_000  # keeps memory flat while the grid is made
LARGEST = 1e12  # its square fits in single precision


class StartGrid(NamedTuple):
    nodes_m: np.ndarray
    """(2, nodes), part after part and tile after tile."""
    tiles: np.ndarray
    """(tiles, channels, 2, TILE): the prediction, and its variance across the cell, which counts as noise."""
    order: np.ndarray
    """Of the tiles, scattered, so that a good one comes early."""
    cell_m2: float
    """The variance of a coordinate across a cell."""


def start_grid(
    model: MeasurementModel, parts: Sequence[shapely.Geometry], is_walled: bool
) -> tuple[StartGrid, np.ndarray]:
    """With the number of nodes in each part of the area."""
    area_m2, count = shapely.area(parts).sum(), max(MIN_NODES, NODES_PER_ANCHOR * model.size)
    if is_walled:
        count = max(count, min(int(area_m2 / WALLED_SPACING_M**2), MOST_WALLED_VALUES // model.size))
    spacing_m = math.sqrt(area_m2 / count)
    each = [_nodes(part, spacing_m) for part in parts]
    each[-1] = np.pad(each[-1], ((0, -sum(map(len, each)) % TILE), (0, 0)), "edge")
    nodes_m, cell_m2 = np.vstack(each).reshape(-1, TILE, 2), spacing_m**2 / 12
    tiles = np.empty((len(nodes_m), model.size, 2, TILE), np.float32)
    size = max(CHUNK_VALUES // (model.size * TILE), 1)
    for start in range(0, len(tiles), size):
        predicted, jacobian = model.linearise(nodes_m[start : start + size].reshape(-1, 2))
        values = np.nan_to_num(predicted, nan=LARGEST), np.nan_to_num((jacobian**2).sum(axis=0) * cell_m2)
        values_of_tiles = np.clip(values, -LARGEST, LARGEST).reshape(2, -1, TILE, model.size)
        tiles[start : start + size] = values_of_tiles.transpose(1, 3, 0, 2)
    order = np.random.default_rng(0).permutation(len(tiles))
    return StartGrid(nodes_m.reshape(-1, 2).T.copy(), tiles, order, cell_m2), np.array(list(map(len, each)))


def _nodes(part: shapely.Geometry, spacing_m: float) -> np.ndarray:
    """In bands, so that a run of them is a compact tile. A thin part may hold no cell's centre."""
    nodes_m = np.vstack([grid_points(part, spacing_m), part.representative_point().coords])
    bands = (nodes_m[:, 1] - part.bounds[1]) // (spacing_m * math.sqrt(TILE))
    return nodes_m[np.lexsort((nodes_m[:, 0] * (-1) ** bands, bands))]


@inner
def score_nodes(
    grid: StartGrid,
    channels: np.ndarray,
    laws: np.ndarray,
    heard: np.ndarray,
    readings: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray,
) -> float:
    """Fill `costs` with about twice the negative log-likelihood. Returns the most that is worth a descent.

    A tile is left unfinished as soon as all of its nodes cost more than that.
    """
    worth, tiles = np.float32(NEVER / 2), grid.tiles
    sums, z, offsets = np.empty(TILE, np.float32), np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    for tile in grid.order:
        clock = 0
        for node in range(TILE):
            sums[node] = 0
        for count in range(len(heard)):
            index = heard[count]
            channel, reading = channels[index], np.float32(readings[index])
            period, variance = np.float32(channel.period), _variance(weights[index])
            if channel.law == GAUSSIAN_LAW:  # TDoA's correlation is then too weak to move a start
                for node in range(TILE):
                    residual = _residual(reading, tiles[tile, index, 0, node], period)
                    sums[node] += residual * residual / (variance + tiles[tile, index, 1, node])
            else:
                if channel.clock not in (0, clock):
                    clock = channel.clock
                    _clock_offsets(tiles[tile], channels, clock, heard, readings, weights, offsets)
                for node in range(TILE):
                    residual = _residual(reading, tiles[tile, index, 0, node], period)
                    residual -= offsets[node] if channel.clock else np.float32(0)
                    z[node] = residual / math.sqrt(variance + tiles[tile, index, 1, node])
                for node in range(TILE):
                    sums[node] += 2 * cost_and_score(laws, channel.law, np.float64(z[node]))[0]
            if count % CHECK_EVERY == CHECK_EVERY - 1:
                hopeful = 0
                for node in range(TILE):
                    hopeful += sums[node] < worth
                if not hopeful:
                    break
        for node in range(TILE):
            costs[np.uintp(tile * TILE + node)] = sums[node]
        worth = min(worth, sums[best_node(sums)] + np.float32(RIVAL_COST))
    return float(worth)


@inner
def _residual(reading: Any, predicted: Any, period: Any) -> Any:
    return wrapped(reading - predicted, period) if period else reading - predicted


@inner
def _variance(weight: float) -> np.float32:
    return np.float32(max(1 / (weight * weight + 1 / NEVER), 1 / LARGEST))


@inner
def _clock_offsets(
    tile: np.ndarray,
    channels: np.ndarray,
    clock: int,
    heard: np.ndarray,
    readings: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Fill `offsets` with the weighted mean, at each node, of the residuals that share this clock."""
    precisions = np.empty(TILE, np.float32)
    for node in range(TILE):
        offsets[node], precisions[node] = 0, 1 / NEVER
    for index in heard:
        if channels[index].clock == clock:
            reading, variance = np.float32(readings[index]), _variance(weights[index])
            for node in range(TILE):
                precision = np.float32(1) / (variance + tile[index, 1, node])
                offsets[node] += precision * (reading - tile[index, 0, node])
                precisions[node] += precision
    for node in range(TILE):
        offsets[node] /= precisions[node]


@inner
def best_node(costs: np.ndarray) -> int:
    # Positive floats sort as their bits do, and the least of integers is found many at a time.
    least = 1 << 62
    for node in range(len(costs)):
        least = min(least, np.int64(np.float32(abs(costs[node])).view(np.int32)) << 31 | node)  # type: ignore
    return least & (1 << 31) - 1


@inner
def strike_out(
    grid: StartGrid, costs: np.ndarray, first: int, last: int, x: float, y: float, ellipse: Matrix
) -> None:
    """Rule out those of these nodes that lie in the unit ellipse round a place."""
    xx, xy, yy = ellipse
    for node in range(np.uintp(first), np.uintp(last)):  # with no sign to check, the loop is vectorised
        dx, dy = grid.nodes_m[0, node] - x, grid.nodes_m[1, node] - y
        costs[node] = np.float32(NEVER) if (xx * dx + 2 * xy * dy) * dx + yy * dy * dy < 1 else costs[node]
