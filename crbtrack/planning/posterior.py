"""The posterior Cramer-Rao bound: the least error of any filter that follows a moving tag.

The tag moves as the site's `motion` says. Along each axis of the information ellipse a round of
readings gives position + lasting error + fleeting error, and the lasting one fades as the tag walks on. The
bound is the steady state of that Riccati equation, with the geometry taken as constant near each point.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag, solve_discrete_are

from crbtrack.planning.links import Links
from crbtrack.radio.fisher import fisher_information
from crbtrack.radio.motion import Motion

USUAL_RATE_HZ = 5.0  # for anchors that state none
USUAL_CORRELATION_M = 3.0  # likewise
KNOTS_A_DECADE = 4  # the steady state is solved at these variances, and is smooth between them


def filtered_bound_m(links: Links, points_m: np.ndarray) -> np.ndarray:
    """The least RMSE at each point, from every reading so far; infinite where a fix has no bound."""
    rates_hz = np.nan_to_num(links.rate_hz, nan=USUAL_RATE_HZ)
    step_s = min(1 / float(np.median(rates_hz)), 10 * links.site.motion.heading_memory_s)
    heard, lasting, fleeting = links.quality(points_m)
    per_round = heard / (lasting + fleeting / (rates_hz * step_s))
    information = np.linalg.eigvalsh(fisher_information(links.slopes, points_m, per_round))
    covered = information[:, 0] > 1 / links.span_m**2
    bounds = np.full(len(points_m), np.inf)
    if not covered.any():
        return bounds
    # One share stands for all anchors: each counts by what it tells of the position.
    tells = (links.slopes.linearise(points_m)[1] ** 2).sum(axis=0) * per_round / links.model.sigma**2
    share = float(np.average(np.broadcast_to(lasting * per_round, tells.shape), weights=tells))
    correlation_m = float(np.median(links.each("correlation_m", USUAL_CORRELATION_M)))
    motion = links.site.motion
    fading = math.exp(-motion.speed_m_s * step_s / correlation_m)
    scaled = -KNOTS_A_DECADE * np.log10(information[covered]).clip(max=12)
    knots = np.arange(math.floor(scaled.min()), math.ceil(scaled.max()) + 1)
    settings = (min(round(share, 2), 0.99), fading, step_s, motion)
    steady = [_steady_variance(10 ** (knot / KNOTS_A_DECADE), *settings) for knot in knots.tolist()]
    bounds[covered] = np.sqrt(np.exp(np.interp(scaled, knots, np.log(steady))).sum(axis=1))
    return bounds


@lru_cache(maxsize=4096)
def _steady_variance(variance_m2: float, share: float, fading: float, step_s: float, motion: Motion) -> float:
    """Of the position just after a round. The state is position, velocity and the lasting error."""
    moves, wander = motion.along_axis(step_s)
    transition = block_diag(moves, fading)
    process = block_diag(wander / variance_m2, share * (1 - fading**2))  # in the round's variance
    seen = np.array([1.0, 0, 1])
    before = solve_discrete_are(transition.T, seen[:, None], process, 1 - share)
    gain = before @ seen / (seen @ before @ seen + 1 - share)
    keep = np.eye(3)[0] - gain[0] * seen  # Joseph's form, which loses no digits when the gain is near 1
    return variance_m2 * float(keep @ before @ keep + gain[0] ** 2 * (1 - share))
