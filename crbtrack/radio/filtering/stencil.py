"""Linearising about Gaussian places: residuals a sigma to each side give the slope, of a radio map too."""

import numpy as np

from crbtrack.compiling import kernel

POINTS = 5  # the centre, a sigma along each axis, and a sigma back along each


@kernel
def points(xy_m: np.ndarray, root: np.ndarray) -> np.ndarray:
    """(2, k * POINTS), round places (k, 2) whose covariances have these Cholesky factors."""
    around = np.empty((2, len(xy_m) * POINTS))
    for n in range(len(xy_m)):
        for i in range(2):
            around[i, n * POINTS] = xy_m[n, i]
            for axis in range(2):
                around[i, n * POINTS + 1 + axis] = xy_m[n, i] + root[n, i, axis]
                around[i, n * POINTS + 3 + axis] = xy_m[n, i] - root[n, i, axis]
    return around


@kernel
def linearised(around: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the residuals' layers at the points: those (4, heard, k) of each place, and slopes (2, heard, k).

    A bend shifts the mean residual, and is what blurs it.
    """
    heard, count = around.shape[1], around.shape[2] // POINTS
    centre, slopes = np.empty((4, heard, count), np.float32), np.empty((2, heard, count), np.float32)
    for h in range(heard):
        for n in range(count):
            at = n * POINTS
            z, shift, blur = around[0, h, at], 0.0, 0.0
            for axis in range(2):
                ahead, behind = around[0, h, at + 1 + axis], around[0, h, at + 3 + axis]
                slopes[axis, h, n], bend = (behind - ahead) / 2, (ahead + behind) / 2 - z
                shift, blur = shift + bend, blur + 2 * bend * bend
            centre[0, h, n], centre[3, h, n] = z + shift, blur
            centre[1, h, n], centre[2, h, n] = around[1, h, at], around[2, h, at]
    return centre, slopes
