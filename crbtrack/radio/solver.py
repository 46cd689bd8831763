"""The maximum-likelihood position, which is least squares (Eq. 9) under Gaussian noise."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.geometry.ellipse import Ellipse, chi_square
from crbtrack.radio.descent import MERGED_SIGMAS, Descent, Minima, squared_length
from crbtrack.radio.fisher import invert
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.noise import Gaussian
from crbtrack.radio.start_grid import StartGrid

BLOCK_COSTS = 4_000_000  # fixes times grid nodes held at once: 16 MB
LARGEST_READING = 1e9  # no radio reports this in any unit, and its square would overflow the grid's sums
RIVAL_COST = 14.0  # squared sigmas above the best node, past which a basin is not worth descending
HEAVY_TAIL_SEARCHES = 5  # each choice of which readings to disbelieve makes a basin of its own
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
    """Searches from the best basins on a grid, batched and kept inside the area."""

    def __init__(self, model: MeasurementModel, area: shapely.Geometry) -> None:
        self.model, self.area = model, area
        self._grid, self._descent = StartGrid(model, area), Descent(model, area)

    def solve(self, readings: ArrayLike, counts: ArrayLike = 1) -> Fixes:
        """Fixes from readings (..., N), each the mean of `counts` readings. NaN is a missing reading."""
        values = np.asarray(readings, float)
        if values.shape[-1:] != (self.model.size,):
            raise InputError(f"Readings of shape {values.shape} do not end in the {self.model.size} anchors.")
        lead, flat = values.shape[:-1], values.reshape(-1, self.model.size)
        weights = np.broadcast_to(np.sqrt(counts) / self.model.sigma, values.shape).reshape(flat.shape)
        xy, covariance = np.full((2, len(flat), 2), np.nan), np.full((2, len(flat), 2, 2), np.nan)
        size = max(BLOCK_COSTS // len(self._grid.nodes_m), 1)
        for start in range(0, len(flat), size):
            part = slice(start, start + size)
            self._solve_block(flat[part], weights[part], xy[:, part], covariance[:, part])
        unknown = ~(covariance[0, :, 0, 0] + covariance[0, :, 1, 1] < self._descent.span_m**2)
        xy[:, unknown], covariance[:, unknown] = np.nan, np.nan
        xy, covariance = xy.reshape(2, *lead, 2), covariance.reshape(2, *lead, 2, 2)
        return Fixes(xy[0], covariance[0], xy[1], covariance[1], self.area)

    def _solve_block(
        self, readings: np.ndarray, weights: np.ndarray, xy: np.ndarray, covariance: np.ndarray
    ) -> None:
        """Fill `xy` and `covariance`: the best answer at [0], and any rival at [1]."""
        heard = np.abs(readings) < LARGEST_READING
        if not heard.all():
            readings, weights = np.where(heard, readings, 0.0), weights * heard
        costs = self._grid.costs(readings, weights)
        nodes = costs.argmin(axis=1)
        rows = np.arange(len(costs))
        worth = costs[rows, nodes] + RIVAL_COST
        best = latest = self._descent.run(self._grid.nodes_m[nodes], readings, weights)
        rival = Minima(best.xy_m.copy(), best.information.copy(), np.full(len(rows), np.inf))
        for _ in range(1 if isinstance(self.model.noise, Gaussian) else HEAVY_TAIL_SEARCHES):
            self._grid.strike_out(costs, latest.xy_m, latest.information + self._descent.flat_prior)
            nodes = costs.argmin(axis=1)
            promising = costs[np.arange(len(rows)), nodes] < worth[rows]
            if not promising.any():
                break
            rows, nodes, costs = rows[promising], nodes[promising], costs[promising]
            costs[np.arange(len(rows)), nodes] = np.inf
            latest = self._descent.run(
                self._grid.nodes_m[nodes], readings[rows], weights[rows], best.at(rows)
            )
            _rank(best, rival, rows, latest)
        xy[0], covariance[0] = best.xy_m, invert(best.information)
        if (plausible := 2 * (rival.cost - best.cost) < chi_square(RIVAL_LEVEL)).any():
            xy[1, plausible] = rival.xy_m[plausible]
            covariance[1, plausible] = invert(rival.information[plausible] + self._descent.flat_prior)


def _rank(best: Minima, rival: Minima, rows: np.ndarray, new: Minima) -> None:
    """Keep the two best distinct minima of each row."""
    old = best.at(rows)
    wins = new.cost < old.cost
    apart = squared_length(new.xy_m - old.xy_m, old.information) > MERGED_SIGMAS**2
    second = apart & ~wins & (new.cost < rival.cost[rows])
    for best_part, rival_part, old_part, new_part in zip(best, rival, old, new, strict=True):
        best_part[rows[wins]] = new_part[wins]
        rival_part[rows[wins & apart]] = old_part[wins & apart]
        rival_part[rows[second]] = new_part[second]
