"""The rival of every track: a wearer whom the camera does not see, who may walk anywhere on the floor."""

import math

import numpy as np
import shapely
from scipy.spatial.distance import cdist

from crbtrack.geometry.floor import grid_points

FLOOR_NODES = 400
SPREAD_M2_S = 1.6  # how fast the variance of a walker's place grows along each axis, over about 2 s
JUMPS_PER_S = 1e-3  # to anywhere, which stands for stairs and for the space beyond the floor
LONGEST_GAP_S = 10.0  # a longer silence is taken for this one, by which the place is all but forgotten


class FreeWalker:
    """A hidden Markov model: a random walk over a grid of nodes, with a step at each tick."""

    def __init__(self, area: shapely.Geometry, tick_s: float) -> None:
        spacing_m = math.sqrt(area.area / FLOOR_NODES)
        self.nodes_m = grid_points(area, spacing_m)
        variance_m2 = max(SPREAD_M2_S * tick_s, spacing_m**2 / 4)  # a coarse grid must not hold it still
        steps = np.exp(-cdist(self.nodes_m, self.nodes_m, "sqeuclidean") / (2 * variance_m2))
        steps /= steps.sum(axis=1, keepdims=True)
        jumps = JUMPS_PER_S * tick_s
        self._steps = ((1 - jumps) * steps + jumps / len(steps)).astype(np.float32)
        self._most_steps = round(LONGEST_GAP_S / tick_s)

    def predictive(self, ticks: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The log-likelihood of each tick's readings given the earlier ones, by the forward algorithm.

        `scores` (ticks, nodes) are their log-likelihoods at each node.
        """
        best = scores.max(axis=1)
        likelihoods = np.exp((scores - best[:, None]).clip(-50)).astype(np.float32)
        belief = np.full(len(self.nodes_m), 1 / len(self.nodes_m), np.float32)
        totals = np.empty(len(ticks))
        for row, steps in enumerate(np.diff(ticks, prepend=ticks[:1])):
            for _ in range(min(steps, self._most_steps)):
                belief = belief @ self._steps
            belief *= likelihoods[row]
            totals[row] = total = belief.sum()
            belief /= total
        return best + np.log(totals)
