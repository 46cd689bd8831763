"""Matching the people of two cameras that nothing but looks connects.

Taking each camera's average person away removes most of what the camera itself adds, which no single pair
of descriptors can do.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from crbtrack.reid.embedding import unit
from crbtrack.reid.whitening import MIN_PEOPLE

LEAST_SIMILARITY = 0.6  # strangers' centred similarities lie round 0, and seldom pass this
LEAST_LEAD = 0.1  # over the runner-up, on both sides
FRAGMENT = 0.25  # seen for under this share of the usual time: likely a scrap of somebody else's track
SHARED_CROWD = (
    0.4  # if a smaller share of the people match, the cameras see different crowds and it is chance
)


def matches_across_cameras(looks: Mapping[str, Mapping[str, np.ndarray]]) -> Iterator[tuple[str, str]]:
    """Pairs of names that are one person's, from each camera's vectors by name, longer if seen longer."""
    crowds = [crowd for crowd in map(_well_seen, looks.values()) if len(crowd) >= MIN_PEOPLE]
    for first, second in combinations(crowds, 2):
        similarity = _centred(first) @ _centred(second).T
        runner_up = np.maximum(np.sort(similarity, axis=1)[:, -2, None], np.sort(similarity, axis=0)[-2])
        rows, columns = np.nonzero(similarity >= np.maximum(LEAST_SIMILARITY, runner_up + LEAST_LEAD))
        if len(rows) >= SHARED_CROWD * min(similarity.shape):
            names, others = list(first), list(second)
            pairs = [(names[row], others[column]) for row, column in zip(rows, columns, strict=True)]
            yield from ((name, other) for name, other in pairs if name not in second and other not in first)


def _well_seen(crowd: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    least = FRAGMENT * np.mean([np.linalg.norm(vector) for vector in crowd.values()])
    return {name: vector for name, vector in crowd.items() if np.linalg.norm(vector) >= least}


def _centred(crowd: Mapping[str, np.ndarray]) -> np.ndarray:
    vectors = unit(np.array(list(crowd.values())))
    return unit(vectors - vectors.mean(axis=0))
