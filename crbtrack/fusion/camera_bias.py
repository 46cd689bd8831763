"""How far one camera and the radio disagree, in place and in time.

    where the radio puts a target = where the camera does + shift + lead * velocity + a stretch and a turn

The camera is either sound or out of true, with a Kalman filter of those five values for each case. Both learn
from radio fixes by probabilistic data association, so they need not know who wears which tag.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.track_bank import VELOCITY, XY
from crbtrack.geometry.gaussians import squared_sigmas
from crbtrack.radio.motion import WALKING
from crbtrack.target import TAG_SIGMA_M

# Metres along x and y, seconds, and shares of the distance from the middle of the view.
SIGMAS = np.array([[0.05, 0.05, 0.05, 0.005, 0.002], [1.0, 1.0, 1.2, 0.05, 0.03]])
OUT_OF_TRUE, BUMPS_PER_S = 0.02, 1e-4  # the prior chance, and the rate at which it comes about
UNSEEN_PER_M2 = 0.01  # wearers whom no camera follows
CROWD, CROWD_M = 3, 3.0  # beyond so many targets this near a fix, each is taken to hide someone
SAID_CHANCE, SAID_SIGMAS = 0.999, 4.0  # of a disagreement, before the user is told
PROVING_FIXES = 100  # a late clock shows only as people walk various ways, so a lucky start proves nothing
EYE = np.eye(2)

logger = logging.getLogger(__name__)


class Bias(NamedTuple):
    """One camera's two cases, or those of each target's camera along a first axis."""

    middle_m: np.ndarray
    chances: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    turning_m2: np.ndarray
    """Over a long lead, the walker may have turned."""

    @classmethod
    def of(
        cls, middle_m: np.ndarray, chances: np.ndarray, means: np.ndarray, covariances: np.ndarray
    ) -> "Bias":
        leads_s = np.sqrt(means[:, 2] ** 2 + covariances[:, 2, 2]).tolist()
        turning = [WALKING.along_axis(lead_s)[1][0, 0] + TAG_SIGMA_M**2 for lead_s in leads_s]
        return cls(middle_m, chances, means, covariances, np.array(turning))

    @property
    def shares(self) -> np.ndarray:
        """Sharpened chances: one Gaussian that also covered a remote case would blur every target."""
        return self.chances**2 / np.vecdot(self.chances, self.chances)[..., None]

    def design(self, state: np.ndarray) -> np.ndarray:
        """(n, 2, 5), for states (n, 4)."""
        (x, y), design = (state[:, XY] - self.middle_m).T, np.empty((len(state), 2, SIGMAS.shape[1]))
        design[:, :, :2], design[:, :, 2] = EYE, state[:, VELOCITY]
        design[:, 0, 3], design[:, 1, 3], design[:, 0, 4], design[:, 1, 4] = x, y, -y, x
        return design

    def shifts_m(self, state: np.ndarray) -> np.ndarray:
        """From where the camera puts these states to where the radio does."""
        return np.vecdot(self.design(state), self.shares[..., None, :] @ self.means)

    def cases(self, state: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these states and each case: the tag's place (n, 2, 2), and its covariance."""
        design, leads_s2 = self.design(state), self.means[..., 2] ** 2 + self.covariances[..., 2, 2]
        spread = (
            design[:, None] @ self.covariances @ design.mT[:, None] + self.turning_m2[..., None, None] * EYE
        )
        spread += (
            covariance[:, None, XY, XY] + leads_s2[..., None, None] * covariance[:, None, VELOCITY, VELOCITY]
        )
        return state[:, None, XY] + self.means @ design.mT, spread


class CameraBias:
    def __init__(self, name: str, middle_m: np.ndarray) -> None:
        self._name, self._time_s, self._is_said = name, math.inf, False
        chances = np.array([1 - OUT_OF_TRUE, OUT_OF_TRUE])
        covariances = SIGMAS[..., None] ** 2 * np.eye(SIGMAS.shape[1])
        self.bias = Bias.of(middle_m, chances, np.zeros(SIGMAS.shape), covariances)
        self.sway_px = 0.0, 0.0
        """Of the picture, as the front end last reported it."""
        self._fixes = 0

    @property
    def is_sound(self) -> bool:
        return self._fixes >= PROVING_FIXES and self.bias.chances[0] > SAID_CHANCE

    def learn(
        self, time_s: float, fix_m: np.ndarray, noise: np.ndarray, state: np.ndarray, covariance: np.ndarray
    ) -> None:
        """From one tag's fix, which is on one of these targets or on nobody in sight."""
        bias = self._after_a_bump(time_s)
        places, spread = (part.swapaxes(0, 1) for part in bias.cases(state, covariance))
        gaps, spread, design = fix_m - places, spread + noise, bias.design(state)
        densities = np.exp(-squared_sigmas(gaps, spread) / 2) / (2 * np.pi * np.sqrt(np.linalg.det(spread)))
        around = int(np.count_nonzero(np.hypot(*(state[:, XY] - fix_m).T) < CROWD_M))
        totals = densities.sum(axis=1) + UNSEEN_PER_M2 + max(around - CROWD, 0) / (math.pi * CROWD_M**2)
        shares, shared = densities / totals[:, None], bias.covariances[:, None] @ design.mT
        gains = shared @ np.linalg.inv(spread)
        steps = (gains @ gaps[..., None])[..., 0]
        step = np.einsum("cn,cni->ci", shares, steps)
        change = steps[..., None] * steps[..., None, :] - gains @ shared.mT
        change = np.einsum("cn,cnij->cij", shares, change) - step[..., None] * step[:, None]
        chances = bias.chances * totals / (bias.chances @ totals)
        self.bias = Bias.of(bias.middle_m, chances, bias.means + step, bias.covariances + change)
        self._fixes += 1
        self._say_if_sure()

    def _after_a_bump(self, time_s: float) -> Bias:
        """Allowing that the camera may have had one since the last fix."""
        bias, bumped = self.bias, min(BUMPS_PER_S * max(time_s - self._time_s, 0), OUT_OF_TRUE)
        self._time_s, chances = time_s, bias.chances + bumped * (np.array([0.1, 0.9]) - bias.chances)
        fresh = 0.9 * bumped / (chances[1] + 1e-300)
        means = bias.means.copy()
        covariances = bias.covariances.copy()
        covariances[1] += fresh * (np.diag(SIGMAS[1] ** 2) + np.outer(means[1], means[1]) - covariances[1])
        means[1] *= 1 - fresh
        return Bias.of(bias.middle_m, chances, means, covariances)

    def _say_if_sure(self) -> None:
        mean, sigma = self.bias.means[1], np.sqrt(np.diag(self.bias.covariances[1]) + SIGMAS[0] ** 2)
        if self._is_said or self.bias.chances[1] < SAID_CHANCE or (np.abs(mean) < SAID_SIGMAS * sigma).all():
            return
        self._is_said = True
        logger.warning(
            "Camera %r and the radio disagree by about %.1f m and %.1f s, which is allowed for. "
            "Check its pose and its clock_offset_s.",
            self._name,
            np.hypot(*mean[:2]),
            abs(mean[2]),
        )
