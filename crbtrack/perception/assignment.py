"""Matching one frame's boxes to the targets, one to one, and how else they might have been matched."""

import math

import numpy as np

LEAST_CHANCE = 1e-5


def assign(gains: np.ndarray, targets: list[int]) -> tuple[dict[int, int], list[dict[int, float]]]:
    """The row of each column that is matched, and for each column the chance of every other target.

    A gain is the log odds of a pair, against its target being missed and its box being somebody else.
    It is minus infinity for a pair that cannot be.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and video alone has no use for it

    rows, columns = linear_sum_assignment(-np.maximum(gains, 0))
    matched = {
        column: row
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        if gains[row, column] > 0
    }
    odds = _exchanges(gains, matched)
    of_row, of_column = [0.0] * gains.shape[0], [0.0] * gains.shape[1]
    for row, column, one in odds:
        of_row[row] += one
        of_column[column] += one
    others: list[dict[int, float]] = [{} for _ in of_column]
    for row, column, one in odds:
        if (chance := one / (1 + max(of_row[row], of_column[column]))) > LEAST_CHANCE:
            others[column][targets[row]] = chance
    return matched, others


def possible_pairs(gains: np.ndarray) -> list[tuple[int, int]]:
    rows, columns = np.isfinite(gains).nonzero()
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


def _exchanges(gains: np.ndarray, matched: dict[int, int]) -> list[tuple[int, int, float]]:
    """Each pair that was not matched, and the odds of the matching with it, one exchange from the best."""
    columns, odds = {row: column for column, row in matched.items()}, []
    for row, column in possible_pairs(gains):
        own, holder, gain = columns.get(row), matched.get(column), gains.item(row, column)
        if own == column:
            continue
        if own is not None:
            gain -= gains.item(row, own)
        if holder is not None:
            # Whoever loses their box takes the one that is left, or is missed.
            gain += (0 if own is None else max(gains.item(holder, own), 0)) - gains.item(holder, column)
        odds.append((row, column, math.exp(min(gain, 0))))
    return odds
