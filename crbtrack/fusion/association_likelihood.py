"""The association likelihood: how well each target, whose own place is uncertain, explains a tag's readings.

A low camera may misjudge someone's distance by a metre for seconds on end. So each hypothesis keeps what the
readings say of that error if it is the right one: counted afresh each time, the error would rule it out.
"""

from typing import NamedTuple

import numpy as np

from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.geometry.gaussians import as_measurement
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
    root: np.ndarray
    """(k, 2, 2): Cholesky factors of the places' covariances."""
    facing: np.ndarray
    lead_s: np.ndarray
    """How far ahead each was foreseen, for its camera's clock."""
    pace_m_s: np.ndarray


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
    time_s, velocity = evidence.observation.time_s, candidates.state[:, 2:]
    elapsed_s = min(max(time_s - likelihood.previous_s, 1e-3), LONGEST_PATIENCE_S)
    likelihood.states.predict(
        errors, (time_s - elapsed_s, time_s), np.outer([elapsed_s, 0], candidates.pace_m_s)
    )
    variances = (candidates.root**2).sum(axis=(1, 2))
    wander = np.minimum(variances / MISPLACED_MEMORY_S, WANDER_M2_S) + TURNING_M2_S3 * candidates.lead_s**2
    kept = np.exp(-elapsed_s * wander / variances)[:, None]
    mean = kept * misplaced[:2].T.clip(-MOST_SIGMAS, MOST_SIGMAS)
    axes = np.linalg.cholesky(
        kept[..., None] ** 2 * (misplaced[2:].T.reshape(-1, 2, 2) - np.eye(2)) + np.eye(2) * (1 + 1e-9)
    )
    error_m, reach_m = (candidates.root @ mean[..., None])[..., 0], candidates.root @ axes
    xy = candidates.state[:, :2] + velocity * (time_s - candidates.time_s) + error_m
    body = likelihood.learnt.body_shadow(evidence, xy, candidates.facing)
    fit = likelihood.update_gaussians(evidence, xy, reach_m, errors, body)
    misplaced[:2] = mean.T + (axes @ fit.shift.T[..., None])[..., 0].T
    misplaced[2:] = (axes @ fit.spread @ axes.mT).reshape(-1, 4).T
    return TargetsFit(fit, error_m, reach_m)


def correct_bank(
    bank: TrackBank, row: int, covariance: np.ndarray, last: TargetsFit, column: int, misplaced: np.ndarray
) -> bool:
    """This target is the wearer, so what the last readings said of their place holds for everyone.

    `covariance` is of the tag's place on them. Returns whether the readings added much to the cameras.
    """
    reach, shift, spread = last.reach_m[column], last.fit.shift[:, column], last.fit.spread[column]
    innovation, noise = as_measurement(reach @ reach.T, reach @ shift, reach @ spread @ reach.T, LEAST_TOLD)
    place, own = bank.mean[row, XY].copy(), bank.covariance[row, XY, XY].copy()
    noise += covariance - own
    bank.update(np.array([row]), np.eye(2, bank.size)[None], innovation + last.error_m[[column]], noise[None])
    # What the bank has taken up is no longer an error of its own.
    whiten = np.linalg.inv(np.linalg.cholesky(covariance - own + bank.covariance[row, XY, XY]))
    change = whiten @ np.linalg.cholesky(covariance)
    left = change @ misplaced[2:].reshape(2, 2) @ change.T
    misplaced[:2] = change @ misplaced[:2] - whiten @ (bank.mean[row, XY] - place)
    misplaced[2:] = (left / max(left[0, 0], left[1, 1], 1)).ravel()
    return bool(np.trace(own @ np.linalg.inv(noise)) > MUCH_TOLD)
