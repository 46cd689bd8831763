"""Starting points for the solver: a search of the whole floor, as one matrix product."""

import math
from collections.abc import Iterator

import numpy as np
import shapely

from crbtrack.geometry.floor import grid_points
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.noise import Gaussian

MIN_NODES = 256
NODES_PER_ANCHOR = 8  # so that a basin between neighbouring anchors has several
RIVAL_SIGMAS = 4.0  # a node this far from the first answer may lie in another basin
CHUNK_COSTS = 65_536  # fixes times nodes worked on at once: small enough for the processor's cache


class StartGrid:
    """Squared residuals at fixed nodes. Each is weighted by the noise plus the change across its cell."""

    def __init__(self, model: MeasurementModel, area: shapely.Geometry) -> None:
        self.model = model
        self.spacing_m = math.sqrt(area.area / max(MIN_NODES, NODES_PER_ANCHOR * model.size))
        inner = shapely.get_coordinates(area.representative_point())  # a thin area may hold no cell's centre
        self.nodes_m = np.vstack([grid_points(area, self.spacing_m), inner])
        self._origin_m = self.nodes_m.mean(axis=0)
        predicted, jacobian = model.linearise(self.nodes_m)
        precision = 1 / (model.sigma**2 + (jacobian**2).sum(axis=0) * self.spacing_m**2 / 12)
        self._predicted, self._weights = predicted, np.sqrt(precision)
        points = model.embed(predicted)
        self._centre = points.mean(axis=0)  # keeps single precision exact enough
        points = points - self._centre
        terms = [np.ones_like(points[:, :1]), -2 * points, (points**2).sum(axis=1, keepdims=True)]
        weighted = np.concatenate(terms, axis=1) * precision[:, None]
        self._cost_terms = np.ascontiguousarray(weighted.reshape(len(points), -1).T, np.float32)
        x, y = (self.nodes_m - self._origin_m).T
        self._distance_terms = np.array(
            [x * x, 2 * x * y, y * y, -2 * x, -2 * y, np.ones_like(x)], np.float32
        )

    def costs(self, readings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Twice the negative log-likelihood, about: (fixes, nodes), for finite readings (fixes, N)."""
        costs, heard = np.empty((len(readings), len(self.nodes_m)), np.float32), weights > 0
        if not isinstance(self.model.noise, Gaussian):  # squares would let one outlier choose the start
            for at in self._chunks(len(readings), self.model.size):
                residuals = self.model.residual(readings[at, None], self._predicted)
                z = self.model.whiten(residuals, heard[at, None] * self._weights)
                costs[at] = -2 * self.model.noise.log_density(z).sum(axis=-1)
            return costs
        for at in self._chunks(len(readings)):
            points = self.model.embed(readings[at])
            terms = np.empty((len(points), points.shape[1] + 2, self.model.size), np.float32)
            terms[:, -1] = heard[at]
            terms[:, 1:-1] = points - self._centre
            terms[:, 1:-1] *= terms[:, -1:]
            np.einsum("fkn,fkn->fn", terms[:, 1:-1], terms[:, 1:-1], out=terms[:, 0])
            np.matmul(terms.reshape(len(points), -1), self._cost_terms, out=costs[at])
        return costs

    def strike_out(self, costs: np.ndarray, xy_m: np.ndarray, information: np.ndarray) -> None:
        """Make infinite the cost of the nodes that lie in each answer's own basin."""
        # The inverse of the answer's covariance plus a cell's.
        a, b, _, d = information.reshape(-1, 4).T
        blur = self.spacing_m**2 / 12
        both = blur * (a * d - b * b)
        a, b, d = np.array([a + both, b, d + both]) / (1 + blur * (a + d + both))
        x, y = (xy_m - self._origin_m).T
        pull_x, pull_y = a * x + b * y, b * x + d * y
        terms = np.array([a, b, d, pull_x, pull_y, pull_x * x + pull_y * y], np.float32).T
        for at in self._chunks(len(costs)):
            np.copyto(costs[at], np.inf, where=terms[at] @ self._distance_terms < RIVAL_SIGMAS**2)

    def _chunks(self, count: int, depth: int = 1) -> Iterator[slice]:
        size = max(CHUNK_COSTS // (len(self.nodes_m) * depth), 1)
        return (slice(start, start + size) for start in range(0, count, size))
