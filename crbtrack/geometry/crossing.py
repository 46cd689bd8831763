"""Compiled tests of many points or straight paths against walls and outlines.

Whatever lies exactly on a line counts as being on one side of it, so no path slips through a corner.
"""

import numpy as np

from crbtrack.compiling import exact, helper, kernel

BLOCK = 128  # paths that share one shortlist of walls
MISSED = 2.0  # as a share of a path


@helper
def crossing(ax: float, ay: float, bx: float, by: float, dx: float, dy: float) -> float:
    """The share of the path from the origin to d at which it crosses the segment ab, or `MISSED`."""
    before, after = ax * by - ay * bx, (ax - dx) * (by - dy) - (ay - dy) * (bx - dx)
    crosses = ((dx * ay > dy * ax) != (dx * by > dy * bx)) & ((before > 0) != (after > 0))
    return before / (before - after) * (1 - 1e-9) if crosses else MISSED


@helper
def bounds_of(
    x: np.ndarray, y: np.ndarray, to_x: np.ndarray, to_y: np.ndarray
) -> tuple[float, float, float, float]:
    left, bottom, right, top = x[0], y[0], x[0], y[0]
    for path in range(len(x)):
        left, right = min(left, x[path], to_x[path]), max(right, x[path], to_x[path])
        bottom, top = min(bottom, y[path], to_y[path]), max(top, y[path], to_y[path])
    return left, bottom, right, top


@helper
def meets(bounds: tuple[float, float, float, float], ax: float, ay: float, bx: float, by: float) -> bool:
    left, bottom, right, top = bounds
    return max(ax, bx) >= left and min(ax, bx) <= right and max(ay, by) >= bottom and min(ay, by) <= top


@helper
def near_to(segments: np.ndarray, x: np.ndarray, y: np.ndarray, reach: float) -> np.ndarray:
    """A shortlist of the segments (s, 4) that a path of this length from one of these points may meet."""
    left, bottom, right, top = bounds_of(x, y, x, y)
    bounds, near, count = (
        (left - reach, bottom - reach, right + reach, top + reach),
        np.empty(segments.shape),
        0,
    )
    for one in range(len(segments)):
        if meets(bounds, segments[one, 0], segments[one, 1], segments[one, 2], segments[one, 3]):
            for part in range(4):
                near[count, part] = segments[one, part]
            count += 1
    return near[:count]


@kernel
def free_shares(
    segments: np.ndarray, x: np.ndarray, y: np.ndarray, to_x: np.ndarray, to_y: np.ndarray
) -> np.ndarray:
    """How much of each step comes before the first of these segments (s, 4)."""
    shares = np.ones(len(x))
    for first in range(0, len(x), BLOCK):
        at = slice(first, first + BLOCK)
        x0, y0, x1, y1, free = x[at], y[at], to_x[at], to_y[at], shares[at]
        bounds = bounds_of(x0, y0, x1, y1)
        for one in range(len(segments)):
            ax, ay, bx, by = segments[one, 0], segments[one, 1], segments[one, 2], segments[one, 3]
            if meets(bounds, ax, ay, bx, by):
                for n in range(len(free)):
                    share = crossing(
                        ax - x0[n], ay - y0[n], bx - x0[n], by - y0[n], x1[n] - x0[n], y1[n] - y0[n]
                    )
                    free[n] = share if share < free[n] else free[n]
    return shares


@kernel
def add_crossed(
    source: np.ndarray,
    points: np.ndarray,
    faces: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the weight of each face that the path to a point (3, n) crosses to the face's row of `sums` (k, n).

    A face is an upright rectangle: two corners on the plan, a bottom and a top.
    """
    x0, y0, z0 = source[0], source[1], source[2]
    for first in range(0, points.shape[1], BLOCK):
        at = slice(first, first + BLOCK)
        x, y, z = points[0][at], points[1][at], points[2][at]
        left, bottom, right, top = bounds_of(x, y, x, y)
        bounds = min(left, x0), min(bottom, y0), max(right, x0), max(top, y0)
        for face in range(len(faces)):
            if meets(bounds, faces[face, 0], faces[face, 1], faces[face, 2], faces[face, 3]):
                ax = faces[face, 0] - x0
                ay = faces[face, 1] - y0
                bx = faces[face, 2] - x0
                by = faces[face, 3] - y0
                low, high, weight, own = faces[face, 4], faces[face, 5], weights[face], sums[rows[face]][at]
                for n in range(len(own)):
                    share = crossing(ax, ay, bx, by, x[n] - x0, y[n] - y0)
                    height = z0 + (z[n] - z0) * share
                    own[n] += weight if (share < 1) & (low <= height) & (height < high) else 0.0


@kernel
def enclosed(edges: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether each point is inside the polygons with these edges (e, 4), by the even-odd rule."""
    odd = np.zeros(len(x), np.bool_)
    if not len(x):
        return odd
    left, bottom, _, top = bounds_of(x, y, x, y)
    for edge in range(len(edges)):
        ax, ay, bx, by = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        if ay != by and max(ay, by) >= bottom and min(ay, by) <= top and max(ax, bx) >= left:
            slope = (bx - ax) / (by - ay)
            for n in range(len(x)):
                odd[n] ^= ((ay > y[n]) != (by > y[n])) & (x[n] < ax + (y[n] - ay) * slope)
    return odd


@kernel
def add_pierced(
    sources: np.ndarray, points: np.ndarray, edges: np.ndarray, z: float, weight: float, sums: np.ndarray
) -> None:
    """Add the weight to `sums` (k, n) where the path from a source (k, 3) to a point (3, n) pierces a slab.

    That is level, at height `z`, and has these edges.
    """
    x, y, paths = np.empty(points.shape[1]), np.empty(points.shape[1]), np.empty(points.shape[1], np.intp)
    for row in range(len(sources)):
        x0, y0, z0, count = sources[row, 0], sources[row, 1], sources[row, 2], 0
        for n in range(len(paths)):
            if (z0 >= z) != (points[2, n] >= z):
                share = (z - z0) / (points[2, n] - z0)
                x[count], y[count] = x0 + (points[0, n] - x0) * share, y0 + (points[1, n] - y0) * share
                paths[count], count = n, count + 1
        within = enclosed(edges, x[:count], y[:count])
        for k in range(count):
            sums[row, paths[k]] += weight * within[k]


@helper
def storey_of(frame: tuple[int, float, float, int], along_m: float) -> int:
    """Of a place this far along the axis of a `Sheet.frame`."""
    _, first_m, stride_m, storeys = frame
    return int(min(max((along_m - first_m) / stride_m, 0.0), storeys - 1.0))


@exact
def cells_of(
    points: np.ndarray, left: float, bottom: float, side: float, rows: int, columns: int
) -> np.ndarray:
    """The square cell that holds each point (2, n), or else the nearest. They are numbered row by row."""
    cells = np.empty(points.shape[1], np.intp)
    for n in range(len(cells)):
        x, y = (points[0, n] - left) / side, (points[1, n] - bottom) / side
        column = int(min(x, columns - 1.0) if x > 0 else 0.0)
        cells[n] = int(min(y, rows - 1.0) if y > 0 else 0.0) * columns + column
    return cells
