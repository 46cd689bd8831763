"""An interacting multiple model (IMM) filter of one tag: a Gaussian for each pace.

It needs a first guess. Where the radio is sharp, it then does what takes over a thousand particles.
"""

from functools import lru_cache

import numpy as np

from crbtrack.geometry.gaussians import Gaussian
from crbtrack.radio.filtering.anchor_health import MOST_FAULTY
from crbtrack.radio.filtering.likelihood import Likelihood
from crbtrack.radio.filtering.observations import Observation
from crbtrack.radio.filtering.particles import log_mean
from crbtrack.radio.motion import STANDING, STEADY, Motion

PACE_CHANCES, PACE_S = np.array([0.5, 0.25, 0.25]), 5.0  # steady, usual and standing; how long a pace is kept
FIRST_SIGMAS = np.array([1.5, 1.5, 0.9, 0.9])  # of the place and the speed: the first guess soon washes out
XY = slice(0, 2)


class ImmFilter:
    """`usual` is how the site's tags move."""

    def __init__(self, likelihood: Likelihood, usual: Motion, xy_m: np.ndarray, time_s: float) -> None:
        self._likelihood, self._motions, self.time_s = likelihood, (STEADY, usual, STANDING), time_s
        self._last: tuple[float, Gaussian] | None = None
        self._chances, self._errors = PACE_CHANCES, likelihood.states.prior(len(PACE_CHANCES))
        self._means = np.array([(*xy_m, 0.0, 0.0)] * len(PACE_CHANCES))
        self._covariances = np.tile(np.diag(FIRST_SIGMAS**2), (len(PACE_CHANCES), 1, 1))

    @property
    def is_lost(self) -> bool:
        """At a wrong place, the readings are put down to faulty anchors."""
        faults = self._errors[self._likelihood.states.fault] @ self._chances
        return bool(faults.sum() > MOST_FAULTY * len(faults))

    def at(self, time_s: float) -> Gaussian:
        """The mean and covariance of x, y and their speeds."""
        if not self._last or self._last[0] != time_s:
            means, covariances = _merged(self._chances[None], *self._moved(time_s - self.time_s))
            self._last = time_s, Gaussian(means[0], covariances[0])
        return self._last[1]

    def update(self, observation: Observation) -> None:
        likelihood, elapsed_s = self._likelihood, max(observation.time_s - self.time_s, 1e-3)
        self._last = None
        kept = np.exp(-elapsed_s / PACE_S)
        joint = (kept * np.eye(len(PACE_CHANCES)) + (1 - kept) * PACE_CHANCES[:, None]) * self._chances
        chances, self.time_s = joint.sum(axis=1), observation.time_s
        origins = joint / chances[:, None]
        self._means, self._covariances = _merged(origins, self._means, self._covariances)
        self._errors = self._errors @ origins.T.astype(np.float32)
        means, covariances = self._moved(elapsed_s)
        likelihood.states.speed_m_s = float(chances @ np.hypot(*means[:, 2:].T))
        step_m = np.ascontiguousarray(means[:, 2:].T * elapsed_s)
        likelihood.states.predict(self._errors, (self.time_s - elapsed_s, self.time_s), step_m)
        root = np.linalg.cholesky(covariances[:, XY, XY])
        evidence = likelihood.observe(observation, means[0, XY])
        self._errors = likelihood.states.opened(self._errors, evidence.slots)
        fit = likelihood.update_gaussians(evidence, means[:, XY], root, self._errors)
        gain = covariances[..., XY] @ np.linalg.inv(root).mT
        self._means = means + (gain @ fit.shift.T[..., None])[..., 0]
        self._covariances = covariances + gain @ (fit.spread - np.eye(2)) @ gain.mT
        self._chances = chances * np.exp(fit.log_likelihood - log_mean(fit.log_likelihood, chances)) + 1e-9
        if not self.is_lost:
            squared = (fit.residuals @ self._chances) ** 2 / np.maximum(evidence.white[:, 0], 1)
            likelihood.health.note(self.time_s, observation.heard, squared)

    def _moved(self, elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
        transition, noise = _steps(self._motions, round(elapsed_s, 6))
        return (transition @ self._means[..., None])[
            ..., 0
        ], transition @ self._covariances @ transition.mT + noise


@lru_cache(maxsize=1024)
def _steps(motions: tuple[Motion, ...], elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
    transitions, noises = np.stack([motion.on_floor(elapsed_s) for motion in motions], axis=1)
    return transitions, noises


def _merged(shares: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One Gaussian for each row of `shares`."""
    merged = shares @ means
    gaps = means - merged[:, None]
    within = (shares @ covariances.reshape(len(means), -1)).reshape(-1, 4, 4)
    return merged, within + gaps.mT * shares[:, None] @ gaps
