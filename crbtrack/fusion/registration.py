"""Sensor registration: how far each camera and the radio disagree, in place and in time.

    where the radio puts a target = where the camera does + shift + lead * velocity + a stretch and a turn

Each camera is either sound or out of true, with a Kalman filter of those five values for each case. Both
learn from radio fixes by probabilistic data association, so they need not know who wears which tag.
"""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import shapely

from crbtrack.fusion.track_bank import MOTION, VELOCITY, XY, Target, TrackBank
from crbtrack.geometry.floor import confine
from crbtrack.geometry.gaussians import squared_sigmas
from crbtrack.radio.filtering.error_model import POSITIONS
from crbtrack.radio.filtering.error_states import STIR_M_S
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.snapshots import FRESH_S, fixes
from crbtrack.radio.motion import WALKING
from crbtrack.site import Site
from crbtrack.target import TAG_SIGMA_M

# Metres along x and y, seconds, and shares of the distance from the middle of the view.
SIGMAS = np.array([[0.05, 0.05, 0.05, 0.005, 0.002], [1.0, 1.0, 1.2, 0.05, 0.03]])
OUT_OF_TRUE, BUMPS_PER_S = 0.02, 1e-4  # the prior chance, and the rate at which it comes about
UNSEEN_PER_M2 = 0.01  # wearers whom no camera follows
CROWD, CROWD_M = 3, 3.0  # beyond so many targets this near a fix, each is taken to hide someone
GATE_M, MOST_SIGMAS = 8.0, 3.5  # from a fix: to the targets that it may be on; of the readings that make it
FIX_EVERY_S, FIXES_PER_S = 1.0, 10.0  # of each tag, and of all
SETTLED_FIXES = 4  # times as seldom, once every camera has proved sound
# All tags meet the same lasting errors at one place, so fixes there soon add nothing, for this long.
PLACE_MEMORY_S, MOST_REPEATS = 300.0, 6.0
CHANCE_SHARE = 0.15  # of the variance, that white noise may be taken to last
# Nobody's middle is nearer to a wall. Someone who is seen far beyond one shows that the plan is wrong.
OFF_WALL_M, MISJUDGED_M = 0.1, 1.0
SAID_CHANCE, SAID_SIGMAS = 0.999, 4.0  # of a disagreement, before the user is told

logger = logging.getLogger(__name__)


class Places(NamedTuple):
    """Where a tag would be on each target of the bank, by the radio's reckoning."""

    state: np.ndarray
    """(n, 4)."""
    covariance: np.ndarray
    """(n, 2, 2), of the place."""
    lead_s: np.ndarray


class Fixable(Protocol):
    radio: RadioFilter

    def likeliest_m(self, bank: TrackBank) -> np.ndarray: ...


class CameraRegistration:
    def __init__(self, name: str, middle_m: np.ndarray, clear: shapely.Geometry | None = None) -> None:
        self._room = clear and clear.buffer(-OFF_WALL_M, join_style="mitre")
        self._name, self._middle_m, self._time_s, self._is_said = name, middle_m, math.inf, False
        self.chances = np.array([1 - OUT_OF_TRUE, OUT_OF_TRUE])
        self.sway_px = 0.0, 0.0
        """Of the picture, as the front end last reported it."""
        self.means = np.zeros(SIGMAS.shape)
        self.covariances = SIGMAS[..., None] ** 2 * np.eye(SIGMAS.shape[1])

    @property
    def lead_s(self) -> float:
        return float(_sharpened(self.chances) @ self.means[:, 2])

    def shifts_m(self, states: np.ndarray) -> np.ndarray:
        """From where the camera puts these states (n, 4) to where the radio does."""
        return self._design(states) @ (_sharpened(self.chances) @ self.means)

    def on_its_side(self, xy_m: np.ndarray) -> np.ndarray:
        """These places (n, 2) of people whom it has seen, brought back if they are just past a wall."""
        if not self._room:
            return xy_m
        within = confine(self._room, xy_m)
        return np.where(np.hypot(*(within - xy_m).T)[:, None] < MISJUDGED_M, within, xy_m)

    def cases(self, state: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each case and each of these states (n, 4): the tag's place (2, n, 2), and its covariance."""
        design, lead_s = self._design(state), np.sqrt(self.means[:, 2] ** 2 + self.covariances[:, 2, 2])
        shifts = (design @ self.means[:, None, :, None])[..., 0]
        # Over a long lead, the walker may have turned.
        turning = [WALKING.along_axis(seconds)[1][0, 0] + TAG_SIGMA_M**2 for seconds in lead_s.tolist()]
        spread = (
            design @ self.covariances[:, None] @ design.mT + np.multiply.outer(turning, np.eye(2))[:, None]
        )
        return state[:, XY] + shifts, covariance[:, XY, XY] + spread + np.multiply.outer(
            lead_s**2, covariance[:, VELOCITY, VELOCITY]
        )

    def learn(
        self, time_s: float, fix_m: np.ndarray, noise: np.ndarray, state: np.ndarray, covariance: np.ndarray
    ) -> None:
        """From one tag's fix, which is on one of these targets or on nobody in sight."""
        self._allow_for_a_bump(time_s)
        places, spread = self.cases(state, covariance)
        gaps, spread, design = fix_m - places, spread + noise, self._design(state)
        densities = np.exp(-squared_sigmas(gaps, spread) / 2) / (2 * np.pi * np.sqrt(np.linalg.det(spread)))
        around = int(np.count_nonzero(np.hypot(*(state[:, XY] - fix_m).T) < CROWD_M))
        totals = densities.sum(axis=1) + UNSEEN_PER_M2 + max(around - CROWD, 0) / (math.pi * CROWD_M**2)
        shares, shared = densities / totals[:, None], self.covariances[:, None] @ design.mT
        gains = shared @ np.linalg.inv(spread)
        steps = (gains @ gaps[..., None])[..., 0]
        step = np.einsum("cn,cni->ci", shares, steps)
        change = steps[..., None] * steps[..., None, :] - gains @ shared.mT
        self.covariances += np.einsum("cn,cnij->cij", shares, change) - step[..., None] * step[:, None]
        self.means += step
        self.chances = self.chances * totals / (self.chances @ totals)
        self._say_if_sure()

    def _design(self, state: np.ndarray) -> np.ndarray:
        (x, y), design = (state[:, XY] - self._middle_m).T, np.zeros((len(state), 2, SIGMAS.shape[1]))
        design[:, :, :2], design[:, :, 2] = np.eye(2), state[:, VELOCITY]
        design[:, 0, 3], design[:, 1, 3], design[:, 0, 4], design[:, 1, 4] = x, y, -y, x
        return design

    def _allow_for_a_bump(self, time_s: float) -> None:
        bumped = min(BUMPS_PER_S * max(time_s - self._time_s, 0), OUT_OF_TRUE)
        self._time_s, self.chances = time_s, self.chances + bumped * (np.array([0.1, 0.9]) - self.chances)
        fresh = 0.9 * bumped / (self.chances[1] + 1e-300)
        self.covariances[1] += fresh * (
            np.diag(SIGMAS[1] ** 2) + np.outer(self.means[1], self.means[1]) - self.covariances[1]
        )
        self.means[1] *= 1 - fresh

    def _say_if_sure(self) -> None:
        mean, sigma = self.means[1], np.sqrt(np.diag(self.covariances[1]) + SIGMAS[0] ** 2)
        if self._is_said or self.chances[1] < SAID_CHANCE or (np.abs(mean) < SAID_SIGMAS * sigma).all():
            return
        self._is_said = True
        logger.warning(
            "Camera %r and the radio disagree by about %.1f m and %.1f s, which is allowed for. "
            "Check its pose and its clock_offset_s.",
            self._name,
            np.hypot(*mean[:2]),
            abs(mean[2]),
        )


class Registration(dict[str, CameraRegistration]):
    """By camera."""

    def __init__(self) -> None:
        self._fixed_s: dict[str, float] = {}
        self._visits: dict[tuple[float, float], tuple[float, float]] = {}

    def learn(self, site: Site, bank: TrackBank, tags: Sequence[Fixable]) -> None:
        """From those of these tags that are due for a fix."""
        is_settled = all(camera.chances[0] > SAID_CHANCE for camera in self.values())
        every_s = max(FIX_EVERY_S, len(tags) / FIXES_PER_S) * (SETTLED_FIXES if is_settled else 1)
        self._fixed_s = {
            tag: time_s for tag, time_s in self._fixed_s.items() if time_s > bank.time_s - every_s
        }
        for tag in tags if bank.targets else ():
            radio = tag.radio
            if radio.tag in self._fixed_s or not radio.integrity.latest:
                continue
            xy_m, rows = tag.likeliest_m(bank), np.arange(len(bank.targets))
            if site.sheet.obstacles:  # or a wearer next door would be taken for a stranger in view, misplaced
                rows = rows[site.sheet.in_sight(xy_m, bank.mean[:, XY])]
            if not len(rows) or (before := self._visit(radio, xy_m, bank.time_s)) > MOST_REPEATS:
                radio.integrity.latest = None
            elif fix := _independent_fix(site, radio, every_s, before):
                self._fixed_s[radio.tag] = bank.time_s
                self._teach(bank, rows, *fix)

    def _visit(self, radio: RadioFilter, xy_m: np.ndarray, time_s: float) -> float:
        """Count a fix here. Returns how many recent ones, of any tag, it shares its errors with."""
        likelihood = radio.likelihood
        x, y = (xy_m // likelihood.known.correlation_m).tolist()
        count, last_s = self._visits.get((x, y), (0.0, time_s))
        count *= math.exp((last_s - time_s) / PLACE_MEMORY_S)
        if count <= MOST_REPEATS:
            lasting = np.median(likelihood.variances.persistent[likelihood.states.channels])
            self._visits[x, y] = count + max(float(lasting) - CHANCE_SHARE, 0), time_s
        return count

    def place(self, target: Target, state: np.ndarray) -> np.ndarray:
        camera = self[target.seen_last_by]
        return camera.on_its_side(state[XY] + camera.shifts_m(state[None]))[0]

    def cases(self, bank: TrackBank) -> Estimate:
        """Each target's place, as a mixture over the two cases of the camera that saw it last."""
        count = len(bank.targets)
        chances = np.zeros((count, 2))
        means = np.zeros((count, 2, 2))
        covariances = np.zeros((count, 2, 2, 2))
        for camera, rows in _rows_by_camera(bank).items():
            xy, spread = self[camera].cases(bank.mean[rows, MOTION], bank.covariance[rows])
            chances[rows] = self[camera].chances
            means[rows] = self[camera].on_its_side(xy.reshape(-1, 2)).reshape(xy.shape).swapaxes(0, 1)
            covariances[rows] = spread.swapaxes(0, 1)
        return Estimate(chances, means, covariances)

    def places(self, bank: TrackBank) -> Places:
        """The same, merged."""
        chances, means, covariances = self.cases(bank)
        shares = _sharpened(chances)[..., None]
        xy = (shares * means).sum(axis=1)
        gaps = means - xy[:, None]
        covariance = (shares[..., None] * (covariances + gaps[..., None] * gaps[..., None, :])).sum(axis=1)
        leads_s = {name: camera.lead_s for name, camera in self.items()}
        lead_s = np.array([leads_s[target.seen_last_by] for target in bank.targets])
        return Places(np.hstack([xy, bank.mean[:, VELOCITY]]), covariance, lead_s)

    def _teach(
        self, bank: TrackBank, rows: np.ndarray, time_s: float, fix_m: np.ndarray, noise: np.ndarray
    ) -> None:
        """A fix teaches the camera whose target, of these rows, is nearest."""
        state = bank.mean[rows, MOTION]
        state[:, XY] += state[:, VELOCITY] * (time_s - bank.time_s)
        distances_m = np.hypot(*(state[:, XY] - fix_m).T)
        if distances_m.min() < GATE_M:
            camera = bank.targets[rows[distances_m.argmin()]].seen_last_by
            own = (distances_m < GATE_M) & [camera in bank.targets[row].cameras for row in rows]
            self[camera].learn(time_s, fix_m, noise, state[own], bank.covariance[rows[own]])


def _independent_fix(
    site: Site, radio: RadioFilter, every_s: float, before: float
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """A time, a place and its covariance from the tag's last readings alone, if they give a clear one."""
    likelihood, latest, radio.integrity.latest = radio.likelihood, radio.integrity.latest, None
    if not latest or likelihood.window_s or not radio.integrity.fits:
        return None
    observation, (values, age_s, offset) = latest
    time_s, fresh = observation.time_s, age_s < FRESH_S
    if likelihood.known.model is POSITIONS:
        xy, covariance = values, np.diag(observation.sigma**2)
    elif fresh.sum() > 2:
        mean_age_s = float(age_s[fresh].mean())
        found, residuals = fixes(site, np.where(fresh, values - offset, np.nan), age_s - mean_age_s)
        if not np.abs(residuals).max() < MOST_SIGMAS or np.isfinite(found.rival_xy_m).any():
            return None
        time_s, xy, covariance = time_s - mean_age_s, found.xy_m, found.covariance
    else:
        return None
    # A tag that hardly moves repeats its errors.
    repeats = 2 * likelihood.known.correlation_m / (max(likelihood.states.speed_m_s, STIR_M_S) * every_s)
    covariance = (
        covariance
        * site.region_scale**2
        * max(1 + np.median(likelihood.variances.persistent[fresh]) * repeats, (1 + before) ** 2)
    )
    return (time_s, xy, covariance) if np.trace(covariance) < GATE_M**2 else None


def _sharpened(chances: np.ndarray) -> np.ndarray:
    """One Gaussian that also covered a remote case would blur every target."""
    return chances**2 / (chances**2).sum(axis=-1, keepdims=True)


def _rows_by_camera(bank: TrackBank) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, target in enumerate(bank.targets):
        rows.setdefault(target.seen_last_by, []).append(row)
    return rows
