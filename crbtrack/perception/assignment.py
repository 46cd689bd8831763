"""Matching one frame's boxes to the targets, one to one, and how else they might have been matched."""

import numpy as np
from scipy.optimize import linear_sum_assignment

NEVER = -1e3  # the gain of a pair that cannot be


def assign(gains: np.ndarray, targets: list[int]) -> tuple[dict[int, int], list[dict[int, float]]]:
    """The row of each column that is matched, and for each column the chance of every other target.

    A gain is the log odds of a pair, against its target being missed and its box being somebody else.
    """
    best = zip(*(part.tolist() for part in linear_sum_assignment(-gains.clip(0))), strict=True)
    matched = {column: row for row, column in best if gains[row, column] > 0}
    return matched, [
        {targets[row]: chances[row] for row in chances.nonzero()[0].tolist()}
        for chances in _marginals(gains, matched).T
    ]


def _marginals(gains: np.ndarray, matched: dict[int, int]) -> np.ndarray:
    """The chance of each pair that was not matched, from the matchings one exchange from the best."""
    rows, columns = list(matched.values()), list(matched)
    own, taken = np.zeros(gains.shape[0]), np.zeros(gains.shape[1])
    own[rows] = taken[columns] = gains[rows, columns]
    # Whoever loses their box takes the one that is left, or is missed.
    returned = np.zeros(gains.shape)
    returned[np.ix_(rows, columns)] = gains[np.ix_(rows, columns)].T.clip(0)
    odds = np.exp(np.minimum(gains + returned - own[:, None] - taken, 0))
    odds[rows, columns] = 0
    odds /= 1 + np.maximum(odds.sum(axis=1, keepdims=True), odds.sum(axis=0))
    return odds * (odds > 1e-5)
