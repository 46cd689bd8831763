"""How a target's state shows in a camera, and the Kalman update: the track bank's compiled loops.

A state is x, y, their speeds and the person's height, then three offsets for each of the last few cameras
to see them. These shift and stretch the box in metres, since no floor is flat and no two cameras agree.
`offsets` has, for each state, the column at which this camera's begin, or `NO_SLOT`.
"""

import math

import numpy as np

from crbtrack.compiling import exact, in_loops
from crbtrack.geometry.body import body_pose, body_width_m, put_box
from crbtrack.geometry.camera import Optics

HEIGHT, NO_SLOT = 4, -1
OFFSET_SIGMA_M = np.array([0.06, 0.05, 0.04])  # across, up and in height
STANDING_WIDTH, WIDTH_PER_M_S, BRISK_M_S = 0.9, 0.11, 2.0  # of the usual width, up to this speed
NUDGE_M = 0.01  # of the finite differences


@exact
def fill_linear_model(
    optics: Optics,
    states: np.ndarray,
    offsets: np.ndarray,
    boxes: np.ndarray,
    jacobian: np.ndarray,
    noise: np.ndarray,
) -> None:
    """The boxes, their poses' Jacobians, and the noise of offsets with no slot. Those two begin as 0."""
    for row in range(len(states)):
        x, y, height_m = states[row, 0], states[row, 1], states[row, HEIGHT]
        width_m = body_width_m(height_m)
        pose = body_pose(optics, x, y, height_m, width_m)
        along_x = body_pose(optics, x + NUDGE_M, y, height_m, width_m)
        along_y = body_pose(optics, x, y + NUDGE_M, height_m, width_m)
        taller = body_pose(optics, x, y, height_m + NUDGE_M, width_m)
        px_per_m = pose[2] / height_m
        for part in range(3):
            jacobian[row, part, 0] = (along_x[part] - pose[part]) / NUDGE_M
            jacobian[row, part, 1] = (along_y[part] - pose[part]) / NUDGE_M
            jacobian[row, part, HEIGHT] = (taller[part] - pose[part]) / NUDGE_M
            if offsets[row] == NO_SLOT:
                sigma = px_per_m * OFFSET_SIGMA_M[part]
                noise[row, part, part] = sigma * sigma
            else:
                jacobian[row, part, offsets[row] + part] = px_per_m
        u, v, height = _shifted(pose, states, row, offsets[row])
        put_box(boxes, row, u, v, height, height * pose[3] / pose[2])


@exact
def fill_walking_boxes(
    optics: Optics,
    eye_m: np.ndarray,
    states: np.ndarray,
    offsets: np.ndarray,
    ahead_s: float,
    boxes: np.ndarray,
) -> None:
    """The boxes a little later. Someone who walks across the view from `eye_m` is wider."""
    for row in range(len(states)):
        speed_x, speed_y, height_m = states[row, 2], states[row, 3], states[row, HEIGHT]
        x, y = states[row, 0] + speed_x * ahead_s, states[row, 1] + speed_y * ahead_s
        pose = body_pose(optics, x, y, height_m, body_width_m(height_m))
        sight_x, sight_y = x - eye_m[0], y - eye_m[1]
        across = abs(sight_x * speed_y - sight_y * speed_x) / (math.hypot(sight_x, sight_y) + 1e-9)
        aspect = pose[3] / pose[2] * (STANDING_WIDTH + WIDTH_PER_M_S * min(across, BRISK_M_S))
        u, v, height = _shifted(pose, states, row, offsets[row])
        put_box(boxes, row, u, v, height, height * aspect)


@exact
def kalman_update(
    mean: np.ndarray,
    covariance: np.ndarray,
    rows: np.ndarray,
    shared: np.ndarray,
    spread: np.ndarray,
    innovation: np.ndarray,
) -> None:
    """Update these rows by one part of the measurement after another, which needs no inverse.

    `shared` is the covariance of the measurement with the state, and `spread` that of the innovation.
    Those three are overwritten. A row whose innovation or spread is NaN is left as it is.
    """
    parts, size = shared.shape[1], shared.shape[2]
    for n in range(len(rows)):
        row = rows[n]
        if math.isnan(innovation[n, 0] + spread[n, 0, 0]):
            continue
        for part in range(parts):
            for i in range(size):
                gain = shared[n, part, i] / spread[n, part, part]
                mean[row, i] += gain * innovation[n, part]
                for j in range(i + 1):
                    covariance[row, i, j] -= gain * shared[n, part, j]
                    covariance[row, j, i] = covariance[row, i, j]
            for later in range(part + 1, parts):
                known = spread[n, later, part] / spread[n, part, part]
                innovation[n, later] -= known * innovation[n, part]
                for i in range(size):
                    shared[n, later, i] -= known * shared[n, part, i]
                for i in range(parts):
                    spread[n, later, i] -= known * spread[n, part, i]


@in_loops
def _shifted(pose: tuple[float, ...], states: np.ndarray, row: int, first: int) -> tuple[float, float, float]:
    if first == NO_SLOT:
        return pose[0], pose[1], pose[2]
    px_per_m = pose[2] / states[row, HEIGHT]
    return (
        pose[0] + px_per_m * states[row, first],
        pose[1] + px_per_m * states[row, first + 1],
        pose[2] + px_per_m * states[row, first + 2],
    )
