"""Who wears which tag, given that nobody wears two."""

import numpy as np

ROUNDS = 8  # belief propagation on a matching settles in a few


def exclusive(odds: np.ndarray) -> np.ndarray:
    """Probabilities (tags, people) from each tag's own odds on each person against nobody in sight.

    Loopy belief propagation, as in Williams and Lau's approximation of association probabilities.
    """
    unclaimed = np.ones_like(odds)
    for _ in range(ROUNDS if len(odds) > 1 else 0):
        claims = odds / (1 + _sum_of_others(odds * unclaimed))
        unclaimed = 1 / (1 + _sum_of_others(claims.T).T)
    weights = odds * unclaimed
    return weights / (1 + weights.sum(axis=1, keepdims=True))


def choose(probabilities: np.ndarray) -> list[int | None]:
    """Each tag's person, surest first, so that two never share one; None where nobody in sight is likelier."""
    chosen: list[int | None] = [None] * len(probabilities)
    unseen = 1 - probabilities.sum(axis=1)
    tags, people = np.nonzero(probabilities > np.maximum(unseen[:, None] / 2, 0.1))
    for index in np.argsort(-probabilities[tags, people]):
        if chosen[tags[index]] is None and people[index] not in chosen:
            chosen[tags[index]] = int(people[index])
    return chosen


def _sum_of_others(rows: np.ndarray) -> np.ndarray:
    return np.maximum(rows.sum(axis=1, keepdims=True) - rows, 0)
