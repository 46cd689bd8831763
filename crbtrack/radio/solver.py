"""The maximum-likelihood position, which is least squares (Eq. 9) under Gaussian noise."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.geometry.ellipse import Ellipse, chi_square
from crbtrack.geometry.floor import confine
from crbtrack.radio.fisher import gram, invert
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.noise import Gaussian
from crbtrack.radio.start_grid import StartGrid

CHUNK_READINGS = 32_768  # fixes times anchors worked on at once: small enough for the processor's cache
MAX_STEPS = 40
DONE_SIGMAS = 0.03  # a last step this short leaves an error of thousandths of a sigma
RIVAL_LEVEL = 0.99  # a second minimum that a test at this level cannot reject joins the region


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
    """Damped Gauss-Newton, batched, started from the two best basins on a grid and kept inside the area."""

    def __init__(self, model: MeasurementModel, area: shapely.Geometry) -> None:
        self.model, self.area, self._grid = model, area, StartGrid(model, area)
        left, bottom, right, top = area.bounds
        self._span_squared = math.hypot(right - left, top - bottom) ** 2

    def solve(self, readings: ArrayLike, counts: ArrayLike = 1) -> Fixes:
        """Fixes from readings (..., N), each the mean of `counts` readings. NaN is a missing reading."""
        values = np.asarray(readings, float)
        if values.shape[-1:] != (self.model.size,):
            raise InputError(f"Readings of shape {values.shape} do not end in the {self.model.size} anchors.")
        lead, flat = values.shape[:-1], values.reshape(-1, self.model.size)
        weights = np.broadcast_to(np.sqrt(counts) / self.model.sigma, values.shape).reshape(flat.shape)
        xy, information = np.full((2, len(flat), 2), np.nan), np.zeros((2, len(flat), 2, 2))
        step = max(CHUNK_READINGS // self.model.size, 1)
        for start in range(0, len(flat), step):
            part = slice(start, start + step)
            self._solve_chunk(flat[part], weights[part], xy[:, part], information[:, part])
        covariance = invert(information)
        covariance[1] = invert(information[1] + np.eye(2) / self._span_squared)  # a flat rival still shows
        unknown = ~(covariance[0, :, 0, 0] + covariance[0, :, 1, 1] < self._span_squared)
        xy[:, unknown], covariance[0, unknown] = np.nan, np.nan
        covariance[1, np.isnan(xy[1, :, 0])] = np.nan
        xy, covariance = xy.reshape(2, *lead, 2), covariance.reshape(2, *lead, 2, 2)
        return Fixes(xy[0], covariance[0], xy[1], covariance[1], self.area)

    def _solve_chunk(
        self, readings: np.ndarray, weights: np.ndarray, xy: np.ndarray, information: np.ndarray
    ) -> None:
        """Fill `xy` and `information`: the best answer at [0], and any rival at [1]."""
        heard = np.isfinite(readings)
        if not heard.all():
            readings, weights = np.where(heard, readings, 0.0), weights * heard
        costs = self._grid.costs(readings, weights > 0)
        best = costs.argmin(axis=1)
        xy[0], information[0], cost = self._descend(self._grid.nodes_m[best], readings, weights)
        cell = np.eye(2) * self._grid.spacing_m**2 / 12
        blurred = invert(invert(information[0] + np.eye(2) / self._span_squared) + cell)
        rows, starts = self._grid.rivals(costs, best, xy[0], np.nan_to_num(blurred, posinf=0))
        if not len(rows):
            return
        xy[1, rows], information[1, rows], rival_cost = self._descend(starts, readings[rows], weights[rows])
        better = rows[rival_cost < cost[rows]]
        xy[:, better], information[:, better] = xy[::-1, better], information[::-1, better]
        apart = _squared_length(xy[1, rows] - xy[0, rows], information[0, rows]) > 1
        plausible = 2 * np.abs(rival_cost - cost[rows]) < chi_square(RIVAL_LEVEL)
        xy[1, rows[~(apart & plausible)]] = np.nan

    def _descend(
        self, start: np.ndarray, readings: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nearest minima, with the Fisher information and the negative log-likelihood there."""
        xy, cost, information = start.copy(), np.full(len(start), np.inf), np.zeros((len(start), 2, 2))
        rows, trial = np.arange(len(start)), start
        for _ in range(MAX_STEPS):
            trial_cost, gradient, curvature, fisher = self._expand(trial, readings, weights)
            curvature = curvature + np.eye(2) * (1 / self._span_squared + 1e-9 * curvature[:, :1, :1])
            newton = confine(self.area, trial + np.vecdot(invert(curvature), gradient[:, None]), curvature)
            fell = trial_cost <= cost[rows]
            kept = rows[fell]
            xy[kept], cost[kept], information[kept] = trial[fell], trial_cost[fell], fisher[fell]
            if not fell.all():
                newton[~fell] = confine(self.area, (xy[rows[~fell]] + trial[~fell]) / 2)
            done = _squared_length(newton - trial, curvature) < DONE_SIGMAS**2
            xy[rows[done]] = newton[done]
            if done.all():
                break
            trial = newton
            if done.any():
                rows, trial, readings, weights = rows[~done], trial[~done], readings[~done], weights[~done]
        return xy, information, cost

    def _expand(
        self, xy: np.ndarray, readings: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The cost, its downhill gradient, its curvature and the Fisher information."""
        model, noise = self.model, self.model.noise
        predicted, jacobian = model.linearise(xy)
        z, jacobian = (
            model.whiten(model.residual(readings, predicted), weights),
            model.whiten(jacobian, weights),
        )
        if isinstance(noise, Gaussian):
            fisher = gram(jacobian, jacobian)
            return np.vecdot(z, z) / 2, np.vecdot(jacobian, z).T, fisher, fisher
        score = noise.score(z)
        trust = np.clip(
            score * z / np.maximum(z * z, 1e-12), 1e-4, 4 * noise.information
        )  # reweighted squares
        curvature, fisher = gram(jacobian * trust, jacobian), gram(jacobian * noise.information, jacobian)
        return -noise.log_density(z).sum(axis=-1), np.vecdot(jacobian, score).T, curvature, fisher


def _squared_length(steps: np.ndarray, metric: np.ndarray) -> np.ndarray:
    x, y = steps.T
    return metric[:, 0, 0] * x * x + 2 * metric[:, 0, 1] * x * y + metric[:, 1, 1] * y * y
