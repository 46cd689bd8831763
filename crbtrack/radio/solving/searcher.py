"""Sets the compiled search up for a model and an area, and asks a user's own model on its behalf."""

import numpy as np
import shapely

from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.solving.channels import Channels
from crbtrack.radio.solving.descent import DESCENT
from crbtrack.radio.solving.plane import edges_of
from crbtrack.radio.solving.search import PART, SEARCH, Problem, search
from crbtrack.radio.solving.start_grid import LARGEST, start_grid
from crbtrack.radio.solving.walls import walls_of

BLOCK_READINGS = 32_768  # fixes times anchors worked on at once: small enough for the processor's cache
LARGEST_READING = 1e9  # no radio reports this in any unit
MOST_OTHER_PARTS = 4  # storeys that get a descent after the others are spent
# `Problem`'s most_descents, basin_sigmas and rival_sigmas.
SMOOTH = 2, 4.0, 1.0
HEAVY_TAILS = 6, 4.0, 1.0  # each choice of which readings to disbelieve makes a basin of its own
WALLED = 8, 0.7, 2.45  # each wall's shadow makes one, and several lie inside the fix's own 95% ellipse


class Searcher:
    def __init__(self, model: MeasurementModel, area: shapely.Geometry) -> None:
        self._model, self._channels = model, (channels := Channels(model))
        polygons = [part for part in shapely.get_parts(area) if part.area > 0]
        is_walled = bool(channels.obstacles)
        self._grid, node_counts = start_grid(model, polygons, is_walled)
        self._walls = walls_of(channels.obstacles, channels.table)
        parts, (edges, edge_rows) = np.zeros(len(polygons), PART), edges_of(polygons)
        parts["first_edge"], parts["last_edge"] = edge_rows.T
        parts["first_node"], parts["last_node"] = node_counts.cumsum() - node_counts, node_counts.cumsum()
        if sheet := channels.sheet:
            storeys = sheet.storeys(self._grid.nodes_m.T[parts["first_node"]])
            (parts["shift_x"], parts["shift_y"]), parts["z"] = sheet.shifts_m[storeys].T, sheet.z_m[storeys]
        descents, basin_sigmas, rival_sigmas = (
            WALLED if is_walled else HEAVY_TAILS if len(channels.laws) else SMOOTH
        )
        self._most_descents = descents + min(len(parts) - 1, MOST_OTHER_PARTS)
        self._unit_weights = 1 / model.sigma
        self._problem = Problem(
            channels=channels.table,
            laws=channels.laws,
            clocks=len(channels.differences),
            is_built_in=channels.is_built_in,
            is_walled=is_walled,
            parts=parts,
            edges=edges,
            flat=1 / float((np.ptp(np.reshape(area.bounds, (2, 2)), axis=0) ** 2).sum()),
            most_descents=descents,
            basin_sigmas=basin_sigmas,
            rival_sigmas=rival_sigmas,
        )

    def answers(self, readings: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For readings (fixes, N): the best place and its rival, each with its covariance (fixes, 2, 6)."""
        answers, size = np.full((len(readings), 2, 6), np.nan), max(BLOCK_READINGS // self._model.size, 1)
        for start in range(0, len(readings), size):
            at = slice(start, start + size)
            block = np.ascontiguousarray(readings[at])  # another layout would be compiled anew
            self._solve(*self._weighted(block, counts[at] if counts.ndim else counts), answers[at])
        return answers

    def _weighted(self, readings: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Finite readings, and weights that are 0 for those that were not heard."""
        heard, weights = np.abs(readings) < LARGEST_READING, self._unit_weights
        if counts.ndim or counts.item() != 1:
            weights = weights * np.sqrt(np.fmin(np.fmax(counts, 0), LARGEST))
        readings, weights = np.where(heard, readings, 0.0), heard * weights
        for part, at in self._channels.differences:
            own = slice(None) if part is self._model else at
            readings[:, at[part.reference]], weights[:, own] = 0, part.arrival_weights(weights[:, own])
        return readings, weights

    def _solve(self, readings: np.ndarray, weights: np.ndarray, answers: np.ndarray) -> None:
        fixes, searches = np.arange(len(readings)), np.zeros(len(readings), SEARCH)
        slots = 1 if self._problem.is_built_in else len(fixes)
        descents = np.zeros((slots, self._most_descents), DESCENT)
        costs = np.empty((slots, self._grid.nodes_m.shape[1]), np.float32)
        rows = np.empty((slots, self._model.size, 3))
        while True:
            work = fixes, searches, descents, costs, rows
            search(self._problem, self._grid, self._walls, readings, weights, *work, answers)
            if self._problem.is_built_in or not len(fixes := np.flatnonzero(searches["is_over"] == 0)):
                return
            latest = fixes, searches["begun"][fixes] - 1
            trials_m = np.column_stack([descents["trial_x"][latest], descents["trial_y"][latest]])
            rows[fixes] = self._rows(trials_m, readings[fixes], weights[fixes])

    def _rows(self, xy_m: np.ndarray, readings: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Whitened residuals and Jacobians (n, N, 3). Where the model has no value, nothing fits."""
        model = self._model
        predicted, jacobian = model.linearise(xy_m)
        z = model.whiten(model.residual(readings, predicted), weights)
        rows = np.stack([z, *model.whiten(jacobian, weights)], axis=-1)
        if not np.abs(rows).max() < LARGEST:
            broken = ~(np.abs(rows) < LARGEST).all(axis=-1)
            rows[broken] = np.outer(weights[broken] > 0, (LARGEST, 0, 0))
        return rows
