"""Starting points for the solver: a search of the whole floor, as one matrix product."""

import math

import numpy as np
import shapely

from crbtrack.geometry.floor import grid_points
from crbtrack.radio.models import MeasurementModel

MIN_NODES = 256
NODES_PER_ANCHOR = 8  # so that a basin between neighbouring anchors has several
RIVAL_SIGMAS = 4.0  # a node this far from the first answer may lie in another basin
RIVAL_COST = 14.0  # squared sigmas above the best node, past which a basin is not worth descending
FAR = np.float32(1e30)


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

    def costs(self, readings: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """(fixes, nodes), for finite readings (fixes, N)."""
        points = self.model.embed(readings)
        terms = np.empty((len(points), points.shape[1] + 2, self.model.size), np.float32)
        terms[:, -1] = heard
        terms[:, 1:-1] = points - self._centre
        terms[:, 1:-1] *= terms[:, -1:]
        np.einsum("fkn,fkn->fn", terms[:, 1:-1], terms[:, 1:-1], out=terms[:, 0])
        return terms.reshape(len(points), -1) @ self._cost_terms

    def rivals(
        self, costs: np.ndarray, best: np.ndarray, xy_m: np.ndarray, precision: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fixes that have a good node far from their answer, and those nodes."""
        offsets = xy_m - self._origin_m
        pull = np.vecdot(precision, offsets[:, None])
        terms = np.column_stack([precision.reshape(-1, 4)[:, [0, 1, 3]], pull, np.vecdot(pull, offsets)])
        near = terms.astype(np.float32) @ self._distance_terms < RIVAL_SIGMAS**2
        others = near * FAR + costs
        node, rows = others.argmin(axis=1), np.arange(len(costs))
        found = np.flatnonzero(others[rows, node] < costs[rows, best] + RIVAL_COST)
        return found, self.nodes_m[node[found]]
