"""Who wears which tag, given that nobody wears two."""

import numpy as np

MOST_TOGETHER = 7  # tags solved jointly with one another; the work doubles with each
CLASH = 1e-5  # the chance of picking one person, below which two tags are left independent
LEAST_CHANCE = 0.1  # below this, the radio's own position is a better guess than any one person


def exclusive(odds: np.ndarray) -> np.ndarray:
    """Probabilities (tags, people) from each tag's own odds on each person against nobody in sight.

    Exact among a tag's strongest rivals. Belief propagation is quicker, but sure of a near tie.
    """
    chances = odds / (1 + odds.sum(axis=1, keepdims=True))
    clashes = chances @ chances.T
    np.fill_diagonal(clashes, 1)
    linked = clashes > CLASH
    if linked.sum() == len(odds):
        return chances
    rivalry = clashes * linked + CLASH * (linked @ linked @ linked)
    solved: dict[tuple[int, ...], np.ndarray] = {}
    for tag in np.flatnonzero(linked.sum(axis=1) > 1).tolist():
        nearest = np.argsort(-rivalry[tag])[:MOST_TOGETHER]
        group = sorted({tag, *nearest[rivalry[tag, nearest] > 0].tolist()})
        if tuple(group) not in solved:
            solved[tuple(group)] = _exact(odds[group])
        chances[tag] = solved[tuple(group)][group.index(tag)]
    return chances


def choose(probabilities: np.ndarray) -> list[int | None]:
    """Each tag's person, surest first, so that two never share one; None if nobody in sight is likely."""
    chosen: list[int | None] = [None] * len(probabilities)
    unseen = 1 - probabilities.sum(axis=1)
    tags, people = np.nonzero(probabilities > np.maximum(unseen[:, None] / 2, LEAST_CHANCE))
    for index in np.argsort(-probabilities[tags, people]):
        if chosen[tags[index]] is None and people[index] not in chosen:
            chosen[tags[index]] = int(people[index])
    return chosen


def _exact(odds: np.ndarray) -> np.ndarray:
    """Sum over every matching, one person at a time, keeping a total for each set of tags given out."""
    sets, bits = np.arange(2 ** len(odds)), 2 ** np.arange(len(odds))[:, None]
    toggled, holds = sets ^ bits, (sets & bits) > 0
    people = np.flatnonzero(odds.any(axis=0))
    before = [(sets == 0).astype(float)]
    for person in people:
        before.append(before[-1] + odds[:, person] @ (before[-1][toggled] * holds))
    after, weights = np.ones(len(sets)), np.zeros_like(odds)
    for person, given in zip(people[::-1], before[-2::-1], strict=True):
        taking = after[toggled] * ~holds
        weights[:, person] = odds[:, person] * (taking @ given)
        after = after + odds[:, person] @ taking
    return weights / after[0]
