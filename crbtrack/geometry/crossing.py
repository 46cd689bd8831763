"""Which upright rectangles straight paths pass through."""

import numpy as np

from crbtrack.compiling import compiled

BLOCK = 64  # paths that share one shortlist of faces


@compiled()
def add_crossed(
    starts: np.ndarray,
    ends: np.ndarray,
    faces: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
) -> np.ndarray:
    """For paths (m, n, 3), add each crossed face's weight to its column of `sums` (m, n, k).

    Returns the share of each path that comes before the first face.

    A face is two corners on the plan, a bottom and a top. Whatever lies exactly on a line counts as being
    on one side of it, so no path slips through a corner.
    """
    near, free = np.empty(len(faces), np.intp), np.ones(starts.shape[:2])
    for row in range(starts.shape[0]):
        for first in range(0, starts.shape[1], BLOCK):
            last = min(first + BLOCK, starts.shape[1])
            count = _shortlist(starts[row, first:last], ends[row, first:last], faces, near)
            for path in range(first, last):
                x, y, z = starts[row, path, 0], starts[row, path, 1], starts[row, path, 2]
                dx, dy, dz = ends[row, path, 0] - x, ends[row, path, 1] - y, ends[row, path, 2] - z
                for face in near[:count]:
                    ax, ay = faces[face, 0] - x, faces[face, 1] - y
                    bx, by = faces[face, 2] - x, faces[face, 3] - y
                    if (dx * ay > dy * ax) == (dx * by > dy * bx):
                        continue
                    before, after = ax * by - ay * bx, (ax - dx) * (by - dy) - (ay - dy) * (bx - dx)
                    if (before > 0) != (after > 0):
                        share = before / (before - after)
                        if faces[face, 4] <= z + dz * share < faces[face, 5]:
                            sums[row, path, columns[face]] += weights[face]
                            free[row, path] = min(free[row, path], share * (1 - 1e-9))
    return free


@compiled()
def _shortlist(starts: np.ndarray, ends: np.ndarray, faces: np.ndarray, near: np.ndarray) -> int:
    """Fill `near` with the faces that meet these paths' bounding box, and count them."""
    low, high, count = starts[0].copy(), starts[0].copy(), 0
    for path in range(len(starts)):
        for axis in range(3):
            low[axis] = min(low[axis], starts[path, axis], ends[path, axis])
            high[axis] = max(high[axis], starts[path, axis], ends[path, axis])
    for face in range(len(faces)):
        ax, ay, bx, by = faces[face, 0], faces[face, 1], faces[face, 2], faces[face, 3]
        if (
            max(ax, bx) >= low[0]
            and min(ax, bx) <= high[0]
            and max(ay, by) >= low[1]
            and min(ay, by) <= high[1]
            and faces[face, 5] > low[2]
            and faces[face, 4] <= high[2]
        ):
            near[count] = face
            count += 1
    return count
