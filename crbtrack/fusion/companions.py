"""Tags that one person wears together, such as a badge and a phone."""

import math
from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from crbtrack.fusion.extraction import Posterior

SHARING = 0.003  # the prior odds that a given pair of tags is on one person
CONVINCED_S = 4.0  # those odds grow e-fold in each such time that both tags, on their own, pick one target
SURE = 0.98  # under weak radio, two tags often lean to one target for a while


class Companions:
    def __init__(self) -> None:
        self._together_s: dict[tuple[str, str], float] = {}

    def join(self, one: str, other: str) -> None:
        """The user has shown both on one person."""
        self._together_s[min(one, other), max(one, other)] = math.inf

    def sharing(
        self, posteriors: Sequence[Posterior], heard: Collection[str], elapsed_s: float
    ) -> np.ndarray:
        """For each pair of tags, the factor on a matching that puts both on one target.

        Only tags that are still `heard` are judged.
        """
        indices = {one.tag: index for index, one in enumerate(posteriors)}
        picks = {
            one.tag: one.targets[best - 1]
            for one in posteriors
            if one.weights[best := one.weights.argmax()] > SURE and best and one.tag in heard
        }
        wearing: dict[int, list[str]] = {}
        for tag, target in picks.items():
            wearing.setdefault(target, []).append(tag)
        pairs = {pair for tags in wearing.values() for pair in combinations(sorted(tags), 2)}
        sharing, before, self._together_s = np.full((len(indices),) * 2, SHARING), self._together_s, {}
        for one, other in pairs | before.keys():
            change = 1 if (one, other) in pairs else -(one in picks and other in picks)
            seconds = min(before.get((one, other), 0) + change * elapsed_s, -CONVINCED_S * math.log(SHARING))
            if seconds > 0 and one in indices and other in indices:
                self._together_s[one, other] = seconds
                both = [indices[one], indices[other]]
                sharing[both, both[::-1]] = SHARING * math.exp(seconds / CONVINCED_S)
        return sharing
