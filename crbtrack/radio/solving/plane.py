"""Vectors, symmetric matrices and polygons on the plane."""

from collections.abc import Iterable

import numpy as np
import shapely

from crbtrack.compiling import compiled
from crbtrack.geometry import floor

Vector = tuple[float, float]
Matrix = tuple[float, float, float]
NEVER = 1e30  # stands for an infinite cost or distance

inner = compiled(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
"""Compiles a function that only other compiled functions call, and which is inlined in them."""


@inner
def times(matrix: Matrix, x: float, y: float) -> Vector:
    return matrix[0] * x + matrix[1] * y, matrix[1] * x + matrix[2] * y


@inner
def squared_length(metric: Matrix, x: float, y: float) -> float:
    return (metric[0] * x + 2 * metric[1] * y) * x + metric[2] * y * y


@inner
def inverse(matrix: Matrix, added: float) -> Matrix:
    """Of the matrix with this added to its diagonal. A singular one gives huge numbers."""
    xx, xy, yy = matrix[0] + added, matrix[1], matrix[2] + added
    scale = 1 / (xx * yy * (1 + 1e-12) - xy * xy + 1e-200)
    return yy * scale, -xy * scale, xx * scale


def edges_of(polygons: Iterable[shapely.Geometry]) -> tuple[np.ndarray, np.ndarray]:
    """Rows (n, 4) of a corner and the next, and the range (polygons, 2) of each polygon's rows."""
    edges = [floor.edges_of(polygon) for polygon in polygons]
    ends = np.cumsum([0, *map(len, edges)])
    return np.vstack([np.zeros((0, 4)), *edges]), np.column_stack([ends[:-1], ends[1:]]).astype(np.intp)


@inner
def is_inside(edges: np.ndarray, first: int, last: int, x: float, y: float) -> bool:
    """By the even-odd rule."""
    inside = False
    for edge in range(first, last):
        from_x, from_y, to_x, to_y = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        if (from_y > y) != (to_y > y) and x < from_x + (to_x - from_x) * (y - from_y) / (to_y - from_y):
            inside = not inside
    return inside


@inner
def confined(edges: np.ndarray, first: int, last: int, x: float, y: float, metric: Matrix) -> Vector:
    """The polygon's nearest point in the metric."""
    near_x, near_y, least = x, y, 1e300
    if not is_inside(edges, first, last, x, y):
        for edge in range(first, last):
            from_x, from_y = edges[edge, 0], edges[edge, 1]
            dx, dy = edges[edge, 2] - from_x, edges[edge, 3] - from_y
            pull_x, pull_y = times(metric, dx, dy)
            along = ((x - from_x) * pull_x + (y - from_y) * pull_y) / (dx * pull_x + dy * pull_y + 1e-30)
            along = min(max(along, 0.0), 1.0)
            on_x, on_y = from_x + along * dx, from_y + along * dy
            gap = squared_length(metric, x - on_x, y - on_y)
            if gap < least:
                near_x, near_y, least = on_x, on_y, gap
    return near_x, near_y
