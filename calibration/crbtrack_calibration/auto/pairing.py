"""Which tracklet wears which tag, given a camera: the association's marginals, and its evidence."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from crbtrack.target import STROLLING_M_S
from crbtrack_calibration.auto.bodies import Bodies, walking
from crbtrack_calibration.auto.tag_paths import Fixes, TagPaths
from crbtrack_calibration.auto.tracklets import TICK_S, Sightings
from crbtrack_calibration.auto.unknowns import OFFSET, SHADOW, Guess

STRANGER_M = 2.5  # a tag that is not this person's is about this far from them, or further
STRAY = 0.05  # the chance that a wearer's box or fix is unrelated to where they are
STRENGTH = 0.5  # of a sighting's evidence: successive ones share much of their error
WORN = 0.3  # the prior odds that a tracklet wears a given tag which is near it
GATE_SIGMAS = 3.0
SWEEPS = 4  # of belief propagation
LEAST_WEIGHT = 0.02


class Pairs(NamedTuple):
    """Of a row of `Bodies` and a tag's fix at its time."""

    row: np.ndarray
    tag: np.ndarray
    fixes: Fixes
    """With the wearer's shadow taken out."""
    moves_m: np.ndarray
    """(pairs, 2, 2): how far each fix moves with a dB more of that, and with a second more of offset."""
    weight: np.ndarray
    """The chance that they belong together."""
    evidence: float
    """The log likelihood ratio against nobody in view wearing a tag."""


def pair(guess: Guess, seen: Sightings, bodies: Bodies, paths: TagPaths, slack_m: float) -> Pairs:
    """`slack_m` is how far the camera may yet misplace people."""
    times_s = seen.time_s + guess.values[OFFSET]
    tag, sighting = _candidates(seen, bodies, paths.places(times_s)[0], slack_m)
    fixes = paths.fixes(tag, times_s[sighting])
    rows = 2 * sighting + np.arange(2)[:, None]
    spread = fixes.covariance + bodies.covariance[rows, :2, :2] + slack_m**2 * np.eye(2)
    anyone = fixes.covariance + (STRANGER_M**2 + 2 * fixes.variance_m2)[:, None, None] * np.eye(2)
    unrelated = _density(fixes.fix_m - fixes.path_m, anyone)
    moves_m = _moves_m(fixes, walking(seen, bodies)[1][sighting], bodies.covariance[rows[0]])
    fixes = fixes._replace(fix_m=fixes.fix_m + moves_m[..., 0] * guess.values[SHADOW])
    ratios = _density(fixes.fix_m - bodies.state[rows, :2], spread) / unrelated
    ratios *= (1 - STRAY) * bodies.chance[rows]
    total = ratios.sum(axis=0) + 1 - (1 - STRAY) * bodies.chance[rows].sum(axis=0)
    gains = np.full((seen.tracklet[-1] + 1, len(paths.tags)), -np.inf)
    gains[seen.tracklet[sighting], tag] = np.log(WORN)
    np.add.at(gains, (seen.tracklet[sighting], tag), STRENGTH * np.log(total))
    chances = _marginals(gains, _overlaps(seen))
    evidence = chances[chances > 0] @ gains[chances > 0] + entr(chances).sum()
    evidence += entr(np.maximum(1 - chances.sum(axis=1), 0)).sum()
    weights = chances[seen.tracklet[sighting], tag] * ratios / total
    mode, kept = np.nonzero(weights > LEAST_WEIGHT)
    kept_fixes = Fixes(*(column[kept] for column in fixes))
    return Pairs(rows[mode, kept], tag[kept], kept_fixes, moves_m[kept], weights[mode, kept], float(evidence))


def _moves_m(fixes: Fixes, seen_m_s: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The wearer's velocity is from the radio or from the camera, whichever places them better."""
    share = fixes.variance_m2 / (fixes.variance_m2 + covariance[:, 0, 0] + covariance[:, 1, 1])
    velocity = fixes.velocity_m_s + share[:, None] * (seen_m_s - fixes.velocity_m_s)
    heading = velocity / np.maximum(np.hypot(*velocity.T), STROLLING_M_S)[:, None]
    return np.stack([-np.vecdot(fixes.shadow_m, heading[:, None]), velocity], axis=-1)


def _candidates(
    seen: Sightings, bodies: Bodies, places: np.ndarray, slack_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Every sighting at which a tag was heard, of each tracklet that it ever came near."""
    squares = ((places[..., None, :2] - bodies.state[:, :2].reshape(-1, 2, 2)) ** 2).sum(axis=-1)
    own_m2 = np.trace(bodies.covariance[:, :2, :2], axis1=1, axis2=2).reshape(-1, 2)
    is_near = squares < GATE_SIGMAS**2 * (places[..., 2:] + own_m2 + slack_m**2)
    is_near = (is_near & (bodies.chance.reshape(-1, 2) > STRAY)).any(axis=-1)
    firsts = np.flatnonzero(np.diff(seen.tracklet, prepend=-1))
    near_share = np.add.reduceat(is_near, firsts, axis=1) / np.bincount(seen.tracklet)
    tag, sighting = np.nonzero((near_share[:, seen.tracklet] > 0.3) & np.isfinite(places[..., 0]))
    return tag, sighting


def _density(gaps: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Of a Gaussian in two dimensions, but for a constant factor."""
    (x, y), (a, b, c) = np.moveaxis(gaps, -1, 0), np.moveaxis(covariance[..., [0, 0, 1], [0, 1, 1]], -1, 0)
    determinant = np.maximum(a * c - b * b, 1e-12)
    squares = (c * x * x - 2 * b * x * y + a * y * y) / determinant
    return np.exp(-np.clip(squares, 0, 200) / 2) / np.sqrt(determinant)


def _overlaps(seen: Sightings) -> sparse.coo_array:
    """The pairs of different tracklets that are seen together for a while, and so are different people."""
    ticks = np.unique(seen.time_s // TICK_S, return_inverse=True)[1]
    present = sparse.csr_array((np.ones(len(ticks)), (seen.tracklet, ticks)))
    together = (present @ present.T).tocoo()
    kept = (together.row != together.col) & (together.data > 1)
    return sparse.coo_array((np.ones(kept.sum()), (together.row[kept], together.col[kept])), together.shape)


def _marginals(gains: np.ndarray, overlaps: sparse.coo_array) -> np.ndarray:
    """(tracklets, tags): a tracklet has at most one tag, and a tag at most one tracklet at a time."""
    odds = np.exp(np.minimum(gains, 200))
    free = np.ones_like(odds)
    for _ in range(SWEEPS):
        offers = odds * free
        claims = odds / (1 + np.maximum(offers.sum(axis=1, keepdims=True) - offers, 0))
        free = 1 / (1 + overlaps @ claims)
    offers = odds * free
    return offers / (1 + offers.sum(axis=1, keepdims=True))
