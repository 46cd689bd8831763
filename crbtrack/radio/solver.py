"""The maximum-likelihood position, which is least squares (Eq. 9) under Gaussian noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.geometry.ellipse import Ellipse
from crbtrack.radio.models import MeasurementModel

if TYPE_CHECKING:
    from crbtrack.radio.solving.searcher import Searcher


@dataclass(frozen=True, eq=False)
class Fixes:
    """Positions (..., 2) with the bound at each (..., 2, 2). NaN means no fix.

    Where a second place fits about as well, as with collinear anchors, `rival_xy_m` is not NaN.
    """

    xy_m: np.ndarray
    covariance: np.ndarray
    rival_xy_m: np.ndarray
    rival_covariance: np.ndarray
    area: shapely.Geometry

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.xy_m[..., 0])

    def __getitem__(self, index: int | slice | np.ndarray) -> "Fixes":
        parts = (self.xy_m, self.covariance, self.rival_xy_m, self.rival_covariance)
        xy, covariance, rival_xy, rival_covariance = (part[index] for part in parts)
        return Fixes(xy, covariance, rival_xy, rival_covariance, self.area)

    def region(self, level: float = 0.95) -> shapely.Geometry:
        """One fix's ellipse, with its rival's, cut to the area. Empty if there is no fix."""
        pairs = ((self.xy_m, self.covariance), (self.rival_xy_m, self.rival_covariance))
        ellipses = [
            Ellipse(xy, covariance, level).polygon() for xy, covariance in pairs if np.isfinite(xy).all()
        ]
        return shapely.union_all(ellipses).intersection(self.area)


class Solver:
    """Descends from the best basins on a grid, and stays inside the area."""

    def __init__(self, model: MeasurementModel, area: shapely.Geometry) -> None:
        self.model, self.area = model, area

    @cached_property
    def _searcher(self) -> "Searcher":
        from crbtrack.radio.solving.searcher import Searcher  # numba is slow to import

        return Searcher(self.model, self.area)

    def solve(self, readings: ArrayLike, counts: ArrayLike = 1) -> Fixes:
        """Fixes from readings (..., N), each the mean of `counts` readings. NaN is a missing reading."""
        values, counts, size = np.asarray(readings, float), np.asarray(counts, float), self.model.size
        if values.shape[-1:] != (size,):
            raise InputError(f"Readings of shape {values.shape} do not end in the {size} anchors.")
        if counts.ndim:
            counts = np.broadcast_to(counts, values.shape).reshape(-1, size)
        answers = self._searcher.answers(values.reshape(-1, size), counts).reshape(
            *values.shape[:-1], 2, 3, 2
        )
        best, rival = answers[..., 0, :, :], answers[..., 1, :, :]
        return Fixes(best[..., 0, :], best[..., 1:, :], rival[..., 0, :], rival[..., 1:, :], self.area)
