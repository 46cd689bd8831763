"""A camera's tilt, roll and height from people's boxes alone: they stand upright, on one floor."""

import numpy as np

from crbtrack.geometry.aiming import rotation_from_angles
from crbtrack_calibration.auto.adjustment import normal_equations
from crbtrack_calibration.auto.bodies import Boxes, depths_m, rays_and_heights, stand
from crbtrack_calibration.auto.unknowns import BEND, CENTRE_U, CENTRE_V, FOCAL, STATURE, TILT, Guess, Z

TILTS_DEG = np.arange(-20, 90, 0.5)
SIZE_SIGMA, LEVEL_SIGMA_M = 0.08, 0.06  # of a box's height, and of its middle's height over the floor
STEPS = 4


def upright(guess: Guess, boxes: Boxes) -> Guess:
    """For the guess's lens, which boxes alone say little about. It is left as it is."""
    whole = boxes.take(np.flatnonzero(boxes.cost == 0))
    rays, heights = rays_and_heights(guess, whole)
    rotations = np.array([rotation_from_angles(0, tilt) for tilt in TILTS_DEG])
    # How far the camera is above each body's middle: at the right tilt, they all agree.
    rises_m = -depths_m(rotations, rays, heights, guess.values[STATURE]) * (rotations[..., 2] @ rays.T)
    rise_m = np.median(rises_m, axis=1, keepdims=True)
    costs = np.log1p((rises_m - rise_m) ** 2 / ((SIZE_SIGMA * rise_m) ** 2 + LEVEL_SIGMA_M**2) / 2).sum(
        axis=1
    )
    best = np.where(rise_m[:, 0] > -guess.values[STATURE] / 3, costs, np.inf).argmin()
    height_m = guess.values[Z] if guess.holds(Z) else guess.values[STATURE] / 2 + rise_m[best, 0]
    held = guess.at([Z, TILT], [height_m, TILTS_DEG[best]])
    held = held.holding([FOCAL, BEND, CENTRE_U, CENTRE_V])
    for _ in range(STEPS):
        held = held.moved(normal_equations(held, boxes, stand(held, boxes)).step(held))
    return guess.at(list(range(len(held.values))), held.values)
