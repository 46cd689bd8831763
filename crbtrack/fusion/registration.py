"""Sensor registration: which radio fixes teach which camera how far it disagrees with the radio."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from crbtrack.fusion.camera_bias import CameraBias
from crbtrack.fusion.track_bank import MOTION, VELOCITY, XY, TrackBank
from crbtrack.radio.filtering.error_model import POSITIONS
from crbtrack.radio.filtering.error_states import STIR_M_S
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.snapshots import FRESH_S, fixes
from crbtrack.site import Site

GATE_M, MOST_SIGMAS = 8.0, 3.5  # from a fix: to the targets that it may be on; of the readings that make it
FIX_EVERY_S, FIXES_PER_S = 1.0, 10.0  # of each tag, and of all
SETTLED_FIXES = 4  # times as seldom, once every camera has proved sound


class Fixable(Protocol):
    radio: RadioFilter

    def likeliest_m(self, bank: TrackBank) -> np.ndarray: ...


class Registration(dict[str, CameraBias]):
    """By camera."""

    def __init__(self) -> None:
        self._fixed_s: dict[str, float] = {}

    def learn(self, site: Site, bank: TrackBank, tags: Sequence[Fixable]) -> None:
        """From those of these tags that are due for a fix."""
        is_settled = all(camera.is_sound for camera in self.values())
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
            if not len(rows):
                radio.integrity.latest, self._fixed_s[radio.tag] = None, bank.time_s
            elif fix := _independent_fix(site, radio, every_s):
                self._fixed_s[radio.tag] = bank.time_s
                self._teach(bank, rows, *fix)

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
    site: Site, radio: RadioFilter, every_s: float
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
        covariance * site.region_scale**2 * (1 + np.median(likelihood.variances.persistent[fresh]) * repeats)
    )
    return (time_s, xy, covariance) if np.trace(covariance) < GATE_M**2 else None
