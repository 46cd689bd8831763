"""The chi-square confidence ellipse: the paper's Eq. 5."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError

OUTLINE_CORNERS = 32
_ANGLES = np.linspace(0, 2 * np.pi, OUTLINE_CORNERS, endpoint=False)
# A little outside the unit circle, so that the polygon has the circle's area.
UNIT_OUTLINE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) / np.sqrt(np.sinc(2 / OUTLINE_CORNERS))


def chi_square(level: float) -> float:
    """The chi-square quantile for two degrees of freedom."""
    if not 0 < level < 1:
        raise InputError(f"A confidence level lies between 0 and 1, such as 0.95, not {level:g}.")
    return chi_square_at(level)


def chi_square_at(level: float) -> float:
    """With no check, so that it can be compiled."""
    return -2 * math.log1p(-level)


@dataclass(frozen=True, eq=False)
class Ellipse:
    """The points p with (p - centre)' covariance^-1 (p - centre) <= chi_square(level)."""

    centre_m: np.ndarray
    covariance: np.ndarray
    level: float = 0.95

    @property
    def semi_axes_m(self) -> np.ndarray:
        """Major, then minor."""
        return np.sqrt(chi_square(self.level) * np.linalg.eigvalsh(self.covariance)[::-1].clip(0))

    @property
    def area_m2(self) -> float:
        return float(np.pi * self.semi_axes_m.prod())

    def contains(self, xy_m: ArrayLike) -> np.ndarray:
        offsets = np.asarray(xy_m, float) - self.centre_m
        return (offsets @ np.linalg.inv(self.covariance) * offsets).sum(axis=-1) <= chi_square(self.level)

    def polygon(self) -> shapely.Polygon:
        (xx, xy), (_, yy) = (chi_square(self.level) * np.asarray(self.covariance)).tolist()
        along = math.sqrt(max(xx, 0))
        shear = xy / along if along else 0.0
        root = [[along, shear], [0, math.sqrt(max(yy - shear**2, 0))]]  # Cholesky, also of a flat ellipse
        return shapely.polygons(self.centre_m + UNIT_OUTLINE @ root)
