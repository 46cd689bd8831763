"""The Fisher information (Eq. 3) and the Cramer-Rao bound (Eq. 4) on the floor."""

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.radio.models import MeasurementModel

SINGULAR = 1e-12  # a determinant this small against the squared trace is rounding error


def fisher_information(model: MeasurementModel, xy_m: ArrayLike, counts: ArrayLike = 1) -> np.ndarray:
    """F(p) = I_v H H', (..., 2, 2), from `counts` independent readings on each channel (0: not heard)."""
    jacobian = model.whiten(model.linearise(xy_m)[1], np.sqrt(counts) / model.sigma)
    return gram(jacobian * model.noise.information, jacobian)


def cramer_rao_bound(model: MeasurementModel, xy_m: ArrayLike, counts: ArrayLike = 1) -> np.ndarray:
    """The least covariance (..., 2, 2) of any unbiased estimate; infinite where the anchors cannot tell."""
    return invert(fisher_information(model, xy_m, counts))


def bound_rmse_m(model: MeasurementModel, xy_m: ArrayLike, counts: ArrayLike = 1) -> np.ndarray:
    """The root of the bound's trace: the least root-mean-square error in position."""
    return np.sqrt(np.trace(cramer_rao_bound(model, xy_m, counts), axis1=-2, axis2=-1))


def gram(weighted: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """The symmetric product (..., 2, 2) of a Jacobian (2, ..., N) and a weighted copy of it."""
    matrix = np.empty((*jacobian.shape[1:-1], 2, 2))
    matrix[..., 0, 0] = np.vecdot(weighted[0], jacobian[0])
    matrix[..., 1, 1] = np.vecdot(weighted[1], jacobian[1])
    matrix[..., 0, 1] = matrix[..., 1, 0] = np.vecdot(weighted[0], jacobian[1])
    return matrix


def invert(matrix: np.ndarray) -> np.ndarray:
    """Inverses of symmetric (..., 2, 2) matrices; a singular one gives infinities."""
    a, b, d = matrix[..., 0, 0], matrix[..., 0, 1], matrix[..., 1, 1]
    determinant = a * d - b * b
    regular = determinant > SINGULAR * (a + d) ** 2
    inverse = np.stack([d, -b, -b, a], axis=-1) / np.where(regular, determinant, 1)[..., None]
    inverse[~regular] = np.inf
    return inverse.reshape(matrix.shape)
