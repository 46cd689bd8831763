"""Algebra on 2 x 2 matrices, as tuples of one row and then the other: far quicker than arrays so small."""

import math

import numpy as np

from crbtrack.compiling import in_loops

Square = tuple[float, float, float, float]


def square_of(matrix: np.ndarray) -> Square:
    a, b, c, d = matrix.ravel().tolist()
    return a, b, c, d


@in_loops
def square_at(matrices: np.ndarray, n: int) -> Square:
    return matrices[n, 0, 0], matrices[n, 0, 1], matrices[n, 1, 0], matrices[n, 1, 1]


@in_loops
def product(a: Square, b: Square) -> Square:
    top = a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3]
    return top[0], top[1], a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]


@in_loops
def applied(a: Square, x: float, y: float) -> tuple[float, float]:
    return a[0] * x + a[1] * y, a[2] * x + a[3] * y


@in_loops
def cholesky(a: Square) -> Square:
    xx, _, xy, yy = a
    along = math.sqrt(max(xx, 1e-30))
    return along, 0.0, xy / along, math.sqrt(max(yy - (xy / along) ** 2, 0.0))


@in_loops
def inverse(a: Square) -> Square:
    determinant = a[0] * a[3] - a[1] * a[2]
    return a[3] / determinant, -a[1] / determinant, -a[2] / determinant, a[0] / determinant


@in_loops
def carried(a: Square, covariance: Square) -> Square:
    """The covariance after the linear map `a`."""
    return product(product(a, covariance), (a[0], a[2], a[1], a[3]))
