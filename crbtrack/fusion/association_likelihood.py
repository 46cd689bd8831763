"""The association likelihood: how well each target, whose own place is uncertain, explains a tag's readings.

A low camera may misjudge someone's distance by a metre for seconds on end. So each hypothesis keeps what the
readings say of that error if it is the right one: counted afresh each time, the error would rule it out.
"""

import math
from typing import NamedTuple

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.fusion.places import Places
from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.geometry.gaussians import from_whitened
from crbtrack.geometry.two_by_two import applied, carried, cholesky, inverse, product, square_at, square_of
from crbtrack.radio.filtering.likelihood import Evidence, Fit, Likelihood
from crbtrack.radio.motion import WALKING
from crbtrack.target import LONGEST_PATIENCE_S

MISPLACED_MEMORY_S = 4.0  # about how long a camera keeps misjudging a distance
MOST_SIGMAS = 2.5  # an error past this is never excused: the target is someone else
NO_ERROR = np.array([0.0, 0.0, 1.0, 0.0, 0.0, 1.0])  # a mean and a covariance, in the target's own sigmas
WANDER_M2_S = 0.05  # and the most that the error changes by, however large it may be
TURNING_M2_S3 = WALKING.speed_m_s**2 / WALKING.heading_memory_s  # each turn changes a foreseen place
LEAST_TOLD = 0.999  # of a variance, left by readings that say next to nothing
MUCH_TOLD = 0.6  # of what the cameras know of a place


class Candidates(NamedTuple):
    """The targets that a tag may be on, at `time_s`."""

    time_s: float
    state: np.ndarray
    covariance: np.ndarray
    """(k, 2, 2), of the places."""
    facing: np.ndarray
    lead_s: np.ndarray
    """How far ahead each was foreseen, for its camera's clock."""
    pace_m_s: np.ndarray

    @classmethod
    def of(cls, time_s: float, places: Places, rows: np.ndarray) -> "Candidates":
        parts = places.state, places.covariance, places.facing, places.lead_s, places.pace_m_s
        return cls(time_s, *[part.take(rows, axis=0) for part in parts])


class TargetsFit(NamedTuple):
    fit: Fit
    error_m: np.ndarray
    reach_m: np.ndarray
    """With `error_m`, the prior of each target's misplacement: a Cholesky factor, and the mean."""


def fit_targets(
    likelihood: Likelihood,
    evidence: Evidence,
    candidates: Candidates,
    errors: np.ndarray,
    misplaced: np.ndarray,
) -> TargetsFit:
    """Updates `errors` (rows, k) and `misplaced` (6, k) in place."""
    time_s, step_m = evidence.observation.time_s, np.zeros((2, len(candidates.state)))
    elapsed_s = min(max(time_s - likelihood.previous_s, 1e-3), LONGEST_PATIENCE_S)
    step_m[0] = elapsed_s * candidates.pace_m_s
    likelihood.states.predict(errors, (time_s - elapsed_s, time_s), step_m)
    ahead_s = time_s - candidates.time_s
    xy_m, error_m, reach_m, axes = _foresee(
        candidates.state, candidates.covariance, candidates.lead_s, misplaced, elapsed_s, ahead_s
    )
    body = likelihood.learnt.body_shadow(evidence, xy_m, candidates.facing)
    fit = likelihood.update_gaussians(evidence, xy_m, reach_m, errors, body)
    _revise(misplaced, axes, fit.shift, np.ascontiguousarray(fit.spread.T))
    return TargetsFit(fit, error_m, reach_m)


@kernel
def _foresee(
    state: np.ndarray,
    covariance: np.ndarray,
    lead_s: np.ndarray,
    misplaced: np.ndarray,
    elapsed_s: float,
    ahead_s: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Let the misplacements fade, and change their means in place.

    Returns the tag's place on each target, the error in that, and the Cholesky factors of the error's
    covariance: in metres, and in the target's own sigmas.
    """
    count = len(state)
    xy_m, error_m = np.empty((count, 2)), np.empty((count, 2))
    reach_m, axes = np.empty((count, 2, 2)), np.empty((count, 2, 2))
    for n in range(count):
        xx, xy, _, yy = square_at(covariance, n)
        wander = min((xx + yy) / MISPLACED_MEMORY_S, WANDER_M2_S) + TURNING_M2_S3 * lead_s[n] * lead_s[n]
        kept = math.exp(-elapsed_s * wander / (xx + yy))
        for axis in range(2):
            misplaced[axis, n] = kept * min(max(float(misplaced[axis, n]), -MOST_SIGMAS), MOST_SIGMAS)
        held, lost = kept * kept, 1 + 1e-9 - kept * kept
        shared = held * misplaced[4, n]
        own = cholesky((held * misplaced[2, n] + lost, shared, shared, held * misplaced[5, n] + lost))
        root = cholesky((xx, xy, xy, yy))
        error, reach = applied(root, misplaced[0, n], misplaced[1, n]), product(root, own)
        for i in range(2):
            error_m[n, i] = error[i]
            xy_m[n, i] = state[n, i] + state[n, 2 + i] * ahead_s + error[i]
            for j in range(2):
                reach_m[n, i, j], axes[n, i, j] = reach[2 * i + j], own[2 * i + j]
    return xy_m, error_m, reach_m, axes


@kernel
def _revise(misplaced: np.ndarray, axes: np.ndarray, shift: np.ndarray, spread: np.ndarray) -> None:
    """By a posterior mean (2, k) and covariance (2, 2, k) along these `axes`."""
    for n in range(len(axes)):
        own = square_at(axes, n)
        step = applied(own, shift[0, n], shift[1, n])
        left = carried(own, (spread[0, 0, n], spread[0, 1, n], spread[1, 0, n], spread[1, 1, n]))
        for i in range(2):
            misplaced[i, n] += step[i]
        for i in range(4):
            misplaced[2 + i, n] = left[i]


def correct_bank(
    bank: TrackBank, row: int, covariance: np.ndarray, last: TargetsFit, column: int, misplaced: np.ndarray
) -> bool:
    """This target is the wearer, so what the last readings said of their place holds for everyone.

    `covariance` is of the tag's place on them. Returns whether the readings added much to the cameras.
    """
    reach, shift, spread = last.reach_m[column], last.fit.shift[:, column], last.fit.spread[column]
    innovation, noise = from_whitened(reach, shift, spread, LEAST_TOLD)
    place, own = bank.mean[row, XY].copy(), bank.covariance[row, XY, XY].copy()
    noise += (bias := covariance - own)
    innovation += last.error_m[column]
    bank.update(np.array([row]), np.eye(2, bank.size)[None], innovation[None], noise[None])
    # What the bank has taken up is no longer an error of its own.
    whiten = inverse(cholesky(square_of(bias + bank.covariance[row, XY, XY])))
    change = product(whiten, cholesky(square_of(covariance)))
    x, y = applied(change, *misplaced[:2].tolist())
    taken_x, taken_y = applied(whiten, *(bank.mean[row, XY] - place).tolist())
    left = carried(change, square_of(misplaced[2:]))
    misplaced[:] = x - taken_x, y - taken_y, *left
    misplaced[2:] /= max(left[0], left[3], 1)
    told = product(square_of(own), inverse(square_of(noise)))
    return told[0] + told[3] > MUCH_TOLD
