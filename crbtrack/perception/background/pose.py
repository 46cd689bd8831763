"""From scores over poses, the expected pose and other trackers' boxes, to one estimate."""

import math

import numpy as np

from crbtrack.compiling import helper, kernel
from crbtrack.perception.background.silhouette import COLUMNS, ROWS

CELLS_PER_CLUE = 18.0  # neighbouring cells err together, so this many count as one
HIDDEN_ODDS = 0.3  # that something unknown hides the person, against a pose of which pixels say nothing
FURTHEST_SQUARED_SIGMAS = 30.0  # poses further than this from the expected one are skipped
CROWN_CELLS = 0.4  # the top of a head is too narrow to show in the cells
SWAY_CELLS = np.array([1.5, 1.0, 1.2])  # how far a stride moves the outline's centre x, centre y and height


@kernel
def settle(
    scores: np.ndarray, precision: np.ndarray, hints: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and covariance of centre x, centre y and height in cells, and the best pose's indices.

    A hint is a row of those three, their standard deviations, and the odds that it gives at its peak.
    """
    reach_y, reach_x = scores.shape[0] // 2, scores.shape[2] // 2
    top = 0.0
    for score in scores.flat:  # `scores.max()` would have numba import SciPy at every start
        top = max(top, score / CELLS_PER_CLUE)
    hidden = HIDDEN_ODDS * math.exp(-top)
    total, first, second = 1e-300, np.zeros(3), np.zeros((3, 3))
    best, best_weight = np.array([reach_y, reach_y, reach_x]), 0.0
    for head in range(scores.shape[0]):
        for feet in range(scores.shape[1]):
            # Only x changes along a line of poses, so its moments are summed first.
            crown = head - CROWN_CELLS
            y, height = (crown + feet) / 2 - reach_y, feet - crown
            level = (
                y * (precision[1, 1] * y + 2 * precision[1, 2] * height) + precision[2, 2] * height * height
            )
            slope = 2 * (precision[0, 1] * y + precision[0, 2] * height)
            mass, along, squares = 0.0, 0.0, 0.0
            for shift in range(scores.shape[2]):
                x = float(shift - reach_x)
                squared = level + x * (slope + x * precision[0, 0])
                if squared > FURTHEST_SQUARED_SIGMAS:
                    continue
                weight = math.exp(scores[head, feet, shift] / CELLS_PER_CLUE - top) + hidden
                weight *= math.exp(-squared / 2)
                if len(hints):
                    weight *= _support(hints, (x, y, height))
                mass, along, squares = mass + weight, along + weight * x, squares + weight * x * x
                if weight > best_weight:
                    best_weight, best[0], best[1], best[2] = weight, head, feet, shift
            total, sums = total + mass, (along, mass * y, mass * height)
            for i in range(3):
                first[i] += sums[i]
                second[i, 1] += sums[i] * y
                second[i, 2] += sums[i] * height
            second[0, 0] += squares
    second[1, 0], second[2, 0] = second[0, 1], second[0, 2]
    for i in range(3):
        first[i] /= total
    for i in range(3):
        for j in range(3):
            second[i, j] = second[i, j] / total - first[i] * first[j]
    return first, second, best


@helper
def _support(hints: np.ndarray, pose: tuple[float, float, float]) -> float:
    support = 1.0
    for hint in range(len(hints)):
        gap = 0.0
        for i in range(3):
            gap += ((pose[i] - hints[hint, i]) / hints[hint, 3 + i]) ** 2
        support += hints[hint, 6] * math.exp(-gap / 2)
    return support


def sway(boxes: np.ndarray) -> np.ndarray:
    """The covariances (n, 3, 3) of what a stride does to the poses of these boxes (n, 4)."""
    return (SWAY_CELLS * boxes[:, [2, 3, 3]] / (COLUMNS, ROWS, ROWS))[..., None] ** 2 * np.eye(3)
