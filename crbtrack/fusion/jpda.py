"""JPDA marginals: who wears which tag, given that few people wear two."""

from itertools import combinations

import numpy as np

GROUP, CANDIDATES = 4, 3  # tags solved exactly together, and the targets of each that are told apart in that
CLASH = 1e-4  # the chance of picking one target, below which two tags are left independent
ROUNDS = 6  # of belief propagation


def marginals(odds: np.ndarray, sharing: np.ndarray) -> np.ndarray:
    """Probabilities (tags, targets), from each tag's own odds on each target against nobody in sight.

    `sharing` (tags, tags) multiplies the weight of a matching that puts two tags on one target.
    """
    chances = odds / (1 + odds.sum(axis=1, keepdims=True))
    clashes = chances @ chances.T * (1 - sharing)
    np.fill_diagonal(clashes, 0)
    if len(tags := np.flatnonzero((clashes > CLASH).any(axis=1))):
        # A tag that gives way may then clash with another, so all that have a stake take part.
        tags = np.flatnonzero((chances[:, (chances[tags] > 0).any(axis=0)] > CLASH).any(axis=1))
        chances[tags] = _contested(odds[tags], sharing[np.ix_(tags, tags)])
    return chances


def _contested(odds: np.ndarray, sharing: np.ndarray) -> np.ndarray:
    """Belief propagation is sure of a near tie, so each tag is then solved exactly with its rivals."""
    count, free = len(odds), np.ones_like(odds)
    others_sharing = sharing * (1 - np.eye(count))
    for _ in range(ROUNDS):
        weights = odds * free
        claims = odds / (1 + np.maximum(weights.sum(axis=1, keepdims=True) - weights, 0))
        claimed, allowed = claims.sum(axis=0), others_sharing @ claims
        free = (1 + allowed) / (1 + (claimed - claims))
    weights = odds * free
    stakes = odds / (1 + odds.sum(axis=1, keepdims=True)) + weights / (1 + weights.sum(axis=1, keepdims=True))
    groups = np.argsort(-(stakes @ stakes.T + 10 * np.eye(count)), axis=1)[:, :GROUP]
    best = np.argsort(-stakes, axis=1)[:, :CANDIDATES]
    np.put_along_axis(weights, best, 0, axis=1)
    rest = 1 + weights.sum(axis=1)

    # For each group, its members' candidates, and what the tags outside it leave of each.
    targets = best[groups]
    inside = claims[groups[:, None, None], targets[..., None]]
    among = others_sharing[groups[..., None], groups[:, None]]
    allowed = np.maximum(allowed[groups[..., None], targets] - np.vecdot(inside, among[:, :, None]), 0)
    left = (1 + allowed) / (1 + np.maximum(claimed[targets] - inside.sum(axis=-1), 0))
    choices = np.concatenate([odds[groups[..., None], targets] * left, rest[groups, None]], axis=-1)
    choices /= choices.sum(axis=-1, keepdims=True)
    size, joint = groups.shape[1], np.ones((count,) + (choices.shape[-1],) * groups.shape[1])
    for member in range(size):
        joint *= _along(choices[:, member], size, member)
    for one, other in combinations(range(size), 2):
        pairs = np.ones((count, *joint.shape[1:2] * 2))
        same = targets[:, one, :, None] == targets[:, other, None]
        pairs[:, :-1, :-1] = np.where(same, among[:, one, other, None, None], 1)
        joint *= _along(pairs, size, one, other)
    own = joint.reshape(count, choices.shape[-1], -1).sum(axis=-1)
    own /= own.sum(axis=1, keepdims=True)
    chances = weights * (own[:, -1] / rest)[:, None]
    np.put_along_axis(chances, best, own[:, :-1], axis=1)
    return chances


def _along(values: np.ndarray, size: int, *axes: int) -> np.ndarray:
    return values.reshape(len(values), *(values.shape[1] if axis in axes else 1 for axis in range(size)))
