"""The best matches inside a convex region of any size."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from crbtrack.geometry.search_region import SearchRegion
from crbtrack.opencv import cv2
from crbtrack_trackers.eco.model import Model

FINE = 3  # scores are interpolated to this many points a cell; odd, so that cells' centres are among them
RIM_CELLS = 2  # scored beyond a tile, for the interpolation
TILE_CELLS = 192  # bounds the memory that a large region takes
MIN_SCORE = 0.01  # anything lower is no match at all
PEAKS_PER_TILE = 16
OVERHANG = 0.25  # how far a centre may lie outside the frame, as a share of the box


def find_peaks(model: Model, frame: np.ndarray, region: SearchRegion, size_px: np.ndarray) -> np.ndarray:
    """Rows of x, y and score, in no order. Where a match lies outside, the region's edge may hold a peak."""
    cell_px = model.cell_px(size_px)
    origin = np.array(region.likeliest_px, float)  # on the grid, so that the smallest region holds a point
    low = np.maximum(region.centres_px.min(axis=0), -OVERHANG * size_px)
    high = np.minimum(region.centres_px.max(axis=0), np.add(frame.shape[1::-1], OVERHANG * size_px))
    found = [np.empty((0, 3))]
    if (low <= high).all():
        for first, count in _tiles(np.rint((low - origin) / cell_px), np.rint((high - origin) / cell_px)):
            centre = origin + (first + (count - 1) / 2) * cell_px
            scores = model.scores(frame, centre, cell_px, count + 2 * RIM_CELLS)
            found.append(_tile_peaks(scores, centre, cell_px / FINE, region))
    return np.concatenate(found)


def _tiles(first: np.ndarray, last: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each tile's first cell and its number of cells, along x and y."""
    for corner in product(*(range(int(a), int(b) + 1, TILE_CELLS) for a, b in zip(first, last, strict=True))):
        yield np.array(corner), np.minimum(last - corner + 1, TILE_CELLS).astype(int)


def _tile_peaks(scores: np.ndarray, centre: np.ndarray, step: np.ndarray, region: SearchRegion) -> np.ndarray:
    if np.ptp(scores) < 1e-4:  # a blank picture
        return np.empty((0, 3))
    fine = cv2.resize(scores, None, fx=FINE, fy=FINE, interpolation=cv2.INTER_LANCZOS4)
    xs, ys = (
        c + s * (np.arange(n) - (n - 1) / 2) for c, s, n in zip(centre, step, fine.shape[::-1], strict=True)
    )
    inside = _inside(region, xs, ys)
    fine[~inside] = -1
    is_peak = (fine == cv2.dilate(fine, np.ones((2 * FINE + 1,) * 2, np.uint8))) & (fine > MIN_SCORE)
    rim = RIM_CELLS * FINE
    rows, columns = np.nonzero(is_peak[rim:-rim, rim:-rim])
    best = np.argsort(-fine[rows + rim, columns + rim])[:PEAKS_PER_TILE]
    peaks = []
    for row, column in zip((rows[best] + rim).tolist(), (columns[best] + rim).tolist(), strict=True):
        dx, gain_x = vertex(*fine[row, column - 1 : column + 2].tolist())
        dy, gain_y = vertex(*fine[row - 1 : row + 2, column].tolist())
        peaks.append((xs[column] + dx * step[0], ys[row] + dy * step[1], fine[row, column] + gain_x + gain_y))
    return np.array(peaks).reshape(-1, 3)


def vertex(before: float, peak: float, after: float) -> tuple[float, float]:
    """How far along and above the middle point a parabola peaks. A neighbour of -1 is out of bounds."""
    curvature = 2 * peak - before - after
    if min(before, after) == -1 or curvature <= 0:
        return 0.0, 0.0
    offset = (after - before) / (2 * curvature)
    return offset, offset * (after - before) / 4


def _inside(region: SearchRegion, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Which points of a grid are in the region, from where each row crosses its edges."""
    starts = region.centres_px
    edges = np.concatenate([starts[1:], starts[:1]]) - starts
    along = (ys[:, None] - starts[:, 1]) / np.where(edges[:, 1] == 0, 1e-12, edges[:, 1])
    crossings, crosses = starts[:, 0] + along * edges[:, 0], (along >= 0) & (along <= 1)
    left = np.where(crosses, crossings, np.inf).min(axis=1, keepdims=True)
    right = np.where(crosses, crossings, -np.inf).max(axis=1, keepdims=True)
    inside = (xs >= left) & (xs <= right)
    x, y = region.likeliest_px
    inside[abs(ys - y) < 1e-6] |= abs(xs - x) < 1e-6
    return inside
