"""Finding a tag anywhere on the floor, however precise the radio, by annealed sampling."""

import math

import numpy as np
import shapely

from crbtrack.fusion.cloud import resampled
from crbtrack.fusion.radio_evidence import LogLikelihood
from crbtrack.geometry.floor import inside, random_points

FIRST_POINTS, POINTS = 3000, 600
MOST_ROUNDS = 16  # each shrinks the area about fivefold
KEPT_SHARE = 0.2  # of the points, in effect, at each round
STEP_SHARES = (0.01, 1.0)  # of the points' spread: small steps serve rings and separate peaks


def search_floor(
    area: shapely.Geometry, log_likelihood: LogLikelihood, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Points (n, 2) drawn in proportion to the likelihood, and the log of its mean over the area."""
    xy = random_points(area, FIRST_POINTS, rng)
    scores, left, log_mean = log_likelihood(xy), 1.0, 0.0
    for _ in range(MOST_ROUNDS):
        power, best = left, scores.max()
        while (weights := np.exp(power * (scores - best))).sum() ** 2 < KEPT_SHARE * POINTS * (
            weights @ weights
        ):
            power *= 0.7
        log_mean += math.log(weights.mean()) + power * best
        chosen = resampled(weights / weights.sum(), POINTS, rng)
        xy, scores, left = xy[chosen], scores[chosen], left - power
        least, most = map(math.log, STEP_SHARES)
        for _ in range(2):  # Metropolis steps, so that copies part
            step_m = xy.std(axis=0).mean() * np.exp(rng.uniform(least, most, (POINTS, 1)))
            moved = xy + step_m * rng.standard_normal(xy.shape)
            new = log_likelihood(moved)
            taken = inside(area, moved) & ((1 - left) * (scores - new) < rng.exponential(size=POINTS))
            xy[taken], scores[taken] = moved[taken], new[taken]
        if left <= 0:
            break
    return xy, log_mean
