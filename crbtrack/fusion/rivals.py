"""Weighing a tag's readings against the people in sight, whose own places are uncertain.

A low camera may misjudge someone's distance by a metre for seconds on end. So for each person, the tag keeps
what its readings say of that error if they are the wearer: counted afresh each time, it would rule them out.
"""

import math
from collections.abc import Callable

import numpy as np

from crbtrack.fusion.crowd import MOTION, XY, Crowd, as_measurement

RivalsAt = Callable[[float], np.ndarray]

TAG_SPREAD = 0.07**2 * np.eye(2)  # in square metres: a tag is worn to one side of the body's centre
ERROR_MEMORY_S = 4.0  # about how long a camera keeps misjudging a distance
MOST_SIGMAS = 2.5  # an error past this is never excused: the person is someone else
MUCH_TOLD = 0.6  # of a variance, left by one batch: as when a low camera has misjudged a distance
WORTH_TELLING = 0.9  # the crowd is corrected once the readings leave less than this of a variance
# Gauss-Hermite points and weights. Nine cannot show a peak much narrower than their spacing.
NODES = math.sqrt(3) * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
NODE_WEIGHTS, NARROWEST = np.outer([1, 4, 1], [1, 4, 1]).ravel() / 36, 0.1
NO_ERROR = np.zeros(2), np.eye(2)


class Rivals:
    def __init__(self) -> None:
        self._errors: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # by person, in their own sigmas
        self._time_s = -math.inf

    def weigh(
        self,
        hear: Callable[[RivalsAt], np.ndarray],
        crowd: Crowd,
        rows: np.ndarray,
        grown: np.ndarray,
        time_s: float,
    ) -> np.ndarray:
        """These people's log likelihood ratios to the cloud, from `RadioFilter.hear` of some new readings.

        `grown` is the factor by which each one's weight has risen since: new weight knows of no error.
        """
        ids = [crowd.people[row].id for row in rows]
        kept = math.exp((self._time_s - time_s) / ERROR_MEMORY_S) / np.maximum(grown / 2, 1)[:, None, None]
        errors, self._time_s = [self._errors.get(id_, NO_ERROR) for id_ in ids], time_s
        mean = kept * np.reshape([mean for mean, _ in errors], (-1, 1, 2)).clip(-MOST_SIGMAS, MOST_SIGMAS)
        spread = kept**2 * (np.reshape([spread for _, spread in errors], (-1, 2, 2)) - np.eye(2)) + np.eye(2)
        nodes, motion = mean + NODES @ np.linalg.cholesky(spread).mT, crowd.mean[rows, None, MOTION]
        places = motion[..., :2] + nodes @ _root(crowd, rows).mT
        ratios = hear(lambda then_s: (places + motion[..., 2:] * (then_s - time_s)).reshape(-1, 2))
        ratios = ratios.reshape(-1, len(NODES))
        best = ratios.max(axis=1, keepdims=True)
        shares = NODE_WEIGHTS * np.exp(ratios - best)
        total = shares.sum(axis=1, keepdims=True)
        shares = (shares / total)[:, None]
        mean = shares @ nodes
        spread = (1 - NARROWEST) * (nodes - mean).mT * shares @ (nodes - mean) + NARROWEST * spread
        self._errors = dict(zip(ids, zip(mean[:, 0], spread, strict=True), strict=True))
        return (best + np.log(total))[:, 0]

    def correct(self, crowd: Crowd, row: int) -> bool:
        """This person is the wearer, so what the readings say of their place holds for everyone.

        Returns whether they said so much that the next are worth hearing at once.
        """
        mean, spread = self._errors.get(crowd.people[row].id, NO_ERROR)
        left = min(spread[0, 0], spread[1, 1])
        if left < WORTH_TELLING or mean @ mean > 1 - WORTH_TELLING:
            del self._errors[crowd.people[row].id]
            rows = np.array([row])
            root = _root(crowd, rows)
            innovation, noise = as_measurement(root @ root.mT, root @ mean, root @ spread @ root.mT)
            crowd.correct(rows, np.eye(2, crowd.size)[None], innovation, noise + TAG_SPREAD)
        return bool(left < MUCH_TOLD)


def _root(crowd: Crowd, rows: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(crowd.covariance[rows, XY, XY] + TAG_SPREAD)
