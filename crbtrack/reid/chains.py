"""Joining tracklets that touch in time: one goes on where another ends, or two cameras see the same spot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from crbtrack.reid.calibration import MAX_VECTORS, Calibration
from crbtrack.reid.embedding import unit
from crbtrack.reid.movement import IMPOSSIBLE, Movement
from crbtrack.reid.sighting import Visit
from crbtrack.reid.tracklets import Tracklet
from crbtrack.reid.whitening import MIN_PEOPLE

SEAMLESS_S = 0.6  # too short for one person to leave and another to take their place
UNLIKE = -1.5  # over a longer gap, looks below this log ratio forbid a join: people swap at doors and edges
# Each round's longest gap in seconds, and by how much a join's log ratio must beat every rival's. The surest
# joins come first, so that doubtful ones are judged on long paths, and can be ruled out by another camera.
ROUNDS = ((SEAMLESS_S, 3.0), (SEAMLESS_S, 1.5), (2.0, 3.0), (2.0, 1.5), (2.0, 1.5), (2.0, 0.7), (2.0, 0.0))
JOIN_LOG_RATIO = 2.0  # outweighs the few other people who are about at the time
DOUBTFUL_LOOKS = 0.7  # a track is often cut because its person is hidden, so looks count for less here

LooksRatio = Callable[[float, bool], float]
"""The log likelihood ratio of a similarity, given whether both are from one camera."""


@dataclass(eq=False)
class Chain:
    """Tracklets that are taken to be one person."""

    tracklets: list[Tracklet]

    @property
    def visits(self) -> list[Visit]:
        return [visit for tracklet in self.tracklets for visit in tracklet.visits]

    @property
    def tags(self) -> set[str]:
        return {tag for tracklet in self.tracklets for tag in tracklet.tags}

    @property
    def ruled_out(self) -> set[str]:
        return {tag for tracklet in self.tracklets for tag in tracklet.ruled_out}

    def is_at_odds(self, other: "Chain") -> bool:
        """Whether the radio shows them to be two people."""
        own, theirs = self.tags, other.tags
        return bool(own & other.ruled_out or theirs & self.ruled_out or (own and theirs and not own & theirs))

    def pieces(self) -> dict[str, list[np.ndarray]]:
        """Each camera's vectors, in order of time."""
        pieces: dict[str, list[np.ndarray]] = {}
        for tracklet in sorted(self.tracklets, key=lambda tracklet: tracklet.visits[0].start_s):
            if tracklet.looks:
                pieces.setdefault(tracklet.camera, []).extend(tracklet.looks)
        return pieces

    def looks(self) -> dict[str, np.ndarray]:
        """The mean vector in each camera."""
        return {camera: unit(np.sum(vectors, axis=0)) for camera, vectors in self.pieces().items()}


def calibrate_on(chains: Sequence[Chain]) -> Calibration | None:
    """What a model's similarities mean, with no labels: a chain's two halves are one person, and chains
    that are there at the same time are two.
    """
    halves, spans_s, owners = [], [], []
    for number, chain in enumerate(chains[:MAX_VECTORS]):
        for vectors in chain.pieces().values():
            if middle := len(vectors) // 2:
                halves.append([np.sum(vectors[:middle], axis=0), np.sum(vectors[middle:], axis=0)])
                spans_s.append((min(v.start_s for v in chain.visits), max(v.end_s for v in chain.visits)))
                owners.append(number)
    if len(set(owners)) < MIN_PEOPLE:
        return None
    (early, late), (starts_s, ends_s) = unit(np.array(halves)).transpose(1, 0, 2), np.transpose(spans_s)
    similarity, same = early @ late.T, np.equal.outer(owners, owners)
    together = (starts_s[:, None] < ends_s) & (starts_s < ends_s[:, None]) & ~same
    return Calibration.fit(similarity[same], similarity[together]) if together.sum() >= MIN_PEOPLE else None


def join_touching(tracklets: Sequence[Tracklet], movement: Movement, looks_ratio: LooksRatio) -> list[Chain]:
    """Chains of tracklets, none of which puts a person in two places."""
    chains = [Chain([tracklet]) for tracklet in tracklets if tracklet.visits]
    for longest_gap_s, margin in ROUNDS:
        chains = _join_round(chains, movement, looks_ratio, longest_gap_s, margin)
    return chains


def _join_round(
    chains: list[Chain], movement: Movement, looks_ratio: LooksRatio, longest_gap_s: float, margin: float
) -> list[Chain]:
    visits, looks = [chain.visits for chain in chains], [chain.looks() for chain in chains]
    place = cache(lambda first, second: movement.log_ratio(visits[first], visits[second]))
    scores: list[dict[int, float]] = [{} for _ in chains]
    for first, second in _touching(visits, longest_gap_s):
        if place(first, second) > 0 and not chains[first].is_at_odds(chains[second]):
            alike = _compare(looks[first], looks[second], looks_ratio)
            if longest_gap_s <= SEAMLESS_S or alike > UNLIKE:
                scores[first][second] = scores[second][first] = place(first, second) + DOUBTFUL_LOOKS * alike

    def contested(chain: int, partner: int) -> bool:
        """Whether the chain fits, nearly as well, somebody who cannot be its partner."""
        return any(
            score > scores[chain][partner] - margin and place(*sorted((rival, partner))) == IMPOSSIBLE
            for rival, score in scores[chain].items()
            if rival != partner
        )

    def whole(group: list[int]) -> Chain:
        return Chain([tracklet for number in group for tracklet in chains[number].tracklets])

    joins = [
        (s, a, b) for a, row in enumerate(scores) for b, s in row.items() if a < b and s > JOIN_LOG_RATIO
    ]
    groups = [[number] for number in range(len(chains))]
    for _, first, second in sorted(joins, reverse=True):
        kept, other = groups[first], groups[second]
        if kept is other or contested(first, second) or contested(second, first):
            continue
        one, two = whole(kept), whole(other)
        if movement.log_ratio(one.visits, two.visits) != IMPOSSIBLE and not one.is_at_odds(two):
            kept += other
            for number in other:
                groups[number] = kept
    return [whole(group) for number, group in enumerate(groups) if group[0] == number]


def _touching(visits: Sequence[list[Visit]], longest_gap_s: float) -> list[tuple[int, int]]:
    spans = sorted((v.start_s, v.end_s, number) for number, own in enumerate(visits) for v in own)
    found: set[tuple[int, int]] = set()
    recent: list[tuple[float, int]] = []
    for start_s, end_s, number in spans:
        recent = [item for item in recent if start_s - item[0] <= longest_gap_s]
        found.update((min(number, other), max(number, other)) for _, other in recent if other != number)
        recent.append((end_s, number))
    return sorted(found)


def _compare(first: dict[str, np.ndarray], second: dict[str, np.ndarray], looks_ratio: LooksRatio) -> float:
    ratios = [
        looks_ratio(float(vector @ other), camera == other_camera)
        for camera, vector in first.items()
        for other_camera, other in second.items()
    ]
    return math.fsum(ratios) / max(len(ratios), 1)
