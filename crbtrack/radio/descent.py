"""Many local searches at once: Gauss-Newton steps, corrected by a secant and kept inside the area."""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.floor import confine
from crbtrack.radio.fisher import gram
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.noise import Gaussian

CHUNK_READINGS = 16_384  # fixes times anchors worked on at once: small enough for the processor's cache
MAX_STEPS = 100
DONE_SIGMAS = 0.03  # a last step this short leaves an error of thousandths of a sigma
LEAST_REACH = 0.01  # of the full step: a step that was cut short is no sign of arrival, down to this
MERGED_SIGMAS = 1.0  # a search that comes this near a known minimum would end there
SLIDES = 2  # close to an anchor, the valley of good fits is a small circle, which straight steps leave
CLIMB = 0.5  # in log-likelihood: a smaller rise is a plain overshoot
LEAST_SECANT = 0.2  # of the Gauss-Newton curvature: Powell's damping, which keeps the step downhill


class Minima(NamedTuple):
    xy_m: np.ndarray
    information: np.ndarray
    cost: np.ndarray
    """The negative log-likelihood."""

    def at(self, rows: np.ndarray) -> "Minima":
        return Minima(*(part[rows] for part in self))


class Descent:
    def __init__(self, model: MeasurementModel, area: shapely.Geometry) -> None:
        self.model, self.area = model, area
        self.span_m = math.hypot(*np.ptp(np.reshape(area.bounds, (2, 2)), axis=0))
        self.flat_prior = np.eye(2) / self.span_m**2
        """The information in knowing that the tag is somewhere in the area."""

    def run(
        self, start_m: np.ndarray, readings: np.ndarray, weights: np.ndarray, known: Minima | None = None
    ) -> Minima:
        """The nearest minima. A search that falls into its `known` one ends early, at infinite cost."""
        rows, xy = np.arange(len(start_m)), start_m
        cost, downhill, curvature, information = self._expand(xy, readings, weights, rows)
        found, reach = Minima(xy.copy(), information, cost.copy()), np.ones((len(xy), 1))
        for _ in range(MAX_STEPS):
            trial = confine(self.area, xy + reach * _solve(curvature, downhill), curvature)
            going = (
                squared_length(trial - xy, curvature)
                > (DONE_SIGMAS * np.maximum(reach[:, 0], LEAST_REACH)) ** 2
            )
            found.xy_m[rows] = np.where(going[:, None], xy, trial)
            if known is not None:
                merged = squared_length(xy - known.xy_m[rows], known.information[rows]) < MERGED_SIGMAS**2
                merged &= cost >= known.cost[rows]
                found.cost[rows[merged]] = np.inf
                going &= ~merged
            if not going.any():
                break
            if not going.all():
                state: tuple[Any, ...] = (rows, xy, trial, cost, downhill, curvature, reach)
                rows, xy, trial, cost, downhill, curvature, reach = (part[going] for part in state)
            new_cost, new_downhill, new_curvature, information = self._try(
                trial, cost, readings, weights, rows
            )
            new_curvature = _with_secant(new_curvature, trial - xy, downhill - new_downhill)
            if (rose := ~(new_cost <= cost)).any():
                trial[rose], new_cost[rose], new_downhill[rose] = xy[rose], cost[rose], downhill[rose]
                new_curvature[rose], information[rose] = curvature[rose], found.information[rows[rose]]
            reach = np.where(rose[:, None], reach / 3, np.minimum(2 * reach, 1))
            xy, cost, downhill, curvature = trial, new_cost, new_downhill, new_curvature
            found.cost[rows], found.information[rows] = cost, information
        return found

    def _try(
        self,
        trial: np.ndarray,
        to_beat: np.ndarray,
        readings: np.ndarray,
        weights: np.ndarray,
        rows: np.ndarray,
    ) -> list[np.ndarray]:
        """Expand at each trial. One that climbed the side of a curved valley first slides back, in place."""
        cost, downhill, curvature, _ = expanded = self._expand(trial, readings, weights, rows)
        for _ in range(SLIDES):
            if not (climbed := cost > to_beat + CLIMB).any():
                break
            steepest = downhill[climbed]
            length = np.vecdot(steepest, steepest) / np.maximum(
                squared_length(steepest, curvature[climbed]), 1e-300
            )
            trial[climbed] = confine(self.area, trial[climbed] + length[:, None] * steepest)
            slid = self._expand(trial[climbed], readings, weights, rows[climbed])
            for whole, part in zip(expanded, slid, strict=True):
                whole[climbed] = part
        return expanded

    def _expand(
        self, xy: np.ndarray, readings: np.ndarray, weights: np.ndarray, rows: np.ndarray
    ) -> list[np.ndarray]:
        """The cost, its downhill gradient, its curvature and the Fisher information, for these rows."""
        size = max(CHUNK_READINGS // self.model.size, 1)
        if len(rows) <= size:
            return self._expand_chunk(xy, readings[rows], weights[rows])
        chunks = (slice(start, start + size) for start in range(0, len(rows), size))
        parts = [self._expand_chunk(xy[at], readings[rows[at]], weights[rows[at]]) for at in chunks]
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def _expand_chunk(self, xy: np.ndarray, readings: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        model, noise = self.model, self.model.noise
        predicted, jacobian = model.linearise(xy)
        z = model.whiten(model.residual(readings, predicted), weights)
        jacobian = model.whiten(jacobian, weights)
        if isinstance(noise, Gaussian):
            fisher = gram(jacobian, jacobian)
            return [np.vecdot(z, z) / 2, np.vecdot(jacobian, z).T, fisher + self.flat_prior, fisher]
        score = noise.score(z)
        # Reweighted least squares: a reading counts by how well it fits.
        trust = np.clip(score * z / np.maximum(z * z, 1e-12), 1e-4, 4 * noise.information)
        curvature, fisher = gram(jacobian * trust, jacobian), gram(jacobian * noise.information, jacobian)
        cost = -noise.log_density(z).sum(axis=-1)
        return [cost, np.vecdot(jacobian, score).T, curvature + self.flat_prior, fisher]


def squared_length(steps: np.ndarray, metric: np.ndarray) -> np.ndarray:
    x, y = steps.T
    return (metric[:, 0, 0] * x + 2 * metric[:, 0, 1] * y) * x + metric[:, 1, 1] * y * y


def _solve(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    a, b, d = matrix[:, 0, 0], matrix[:, 0, 1], matrix[:, 1, 1]
    x, y = vector.T
    return (np.array([d * x - b * y, a * y - b * x]) / (a * d * (1 + 1e-12) - b * b)).T


def _with_secant(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """One BFGS update. Gauss-Newton alone crawls when the residuals are large, as they are at 7 dB."""
    step, change, (a, b, _, d) = step.T, change.T, curvature.reshape(-1, 4).T
    expected = np.array([a * step[0] + b * step[1], b * step[0] + d * step[1]])
    along, measured = (step * expected).sum(axis=0) + 1e-100, (step * change).sum(axis=0)
    damped = np.maximum(measured, LEAST_SECANT * along)
    change = change + (expected - change) * ((damped - measured) / np.maximum(along - measured, 1e-300))
    update = change[:, None] * (change / damped) - expected[:, None] * (expected / along)
    return curvature + update.transpose(2, 0, 1)
