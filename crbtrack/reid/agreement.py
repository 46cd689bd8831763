"""Joining a sighting's cues (tag, video, CSI), any of which may be of somebody else."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from crbtrack.reid.embedding import CSI, VIDEO

TAG = "tag"
# How often each cue is another person's. A tag is lent, or put on the wrong box: tracking is sure to 95%.
# The others are rare, since their likelihood ratios already allow for one person looking unlike themself.
STRAY_SHARES = {TAG: 0.05, VIDEO: 0.005, CSI: 0.005}


class Joined(NamedTuple):
    chances: np.ndarray
    """Of each of the gallery's people."""
    new: float
    conflict: float
    """The probability that the cues are not all of one person."""


def join_cues(log_odds: np.ndarray, log_ratios: Mapping[str, np.ndarray]) -> Joined:
    """`log_odds` is each person's prior against a new one. `log_ratios` ends with the new one's entry.

    Each cue is, with its stray share, of a person drawn afresh from the prior, and the others are of one
    person. Bayes' rule weighs every such grouping. Where cues are of different people, none has a better
    claim to be the sighting's, so their posteriors are averaged. One cue alone gives its plain posterior.
    """
    prior = np.append(np.exp(log_odds), 1.0)
    prior /= prior.sum()
    cues = tuple(log_ratios)

    @cache
    def one_person(group: tuple[str, ...]) -> tuple[float, np.ndarray]:
        """The marginal likelihood of these cues, and their person's posterior."""
        joint = prior * np.exp(sum(log_ratios[cue] for cue in group))
        return float(joint.sum()), joint / joint.sum()

    if len(cues) < 2:
        chances = one_person(cues)[1]
        return Joined(chances[:-1], float(chances[-1]), 0.0)
    weights, chances = [], np.zeros(len(prior))
    for strays in (some for count in range(len(cues) + 1) for some in combinations(cues, count)):
        groups = [tuple(cue for cue in cues if cue not in strays), *((cue,) for cue in strays)]
        weight = math.prod(STRAY_SHARES[cue] if cue in strays else 1 - STRAY_SHARES[cue] for cue in cues)
        weights.append(weight * math.prod(one_person(group)[0] for group in groups))
        for group in groups:
            chances += weights[-1] * len(group) / len(cues) * one_person(group)[1]
    chances /= sum(weights)
    return Joined(chances[:-1], float(chances[-1]), 1 - weights[0] / sum(weights))
