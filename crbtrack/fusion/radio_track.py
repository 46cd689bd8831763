"""A tag's track by its readings alone, which no camera can lead astray. Only sharp radio gives one."""

import math

import numpy as np

from crbtrack.geometry.gaussians import Gaussian
from crbtrack.radio.filtering.effort import Effort
from crbtrack.radio.filtering.error_model import POSITIONS
from crbtrack.radio.filtering.filter import TOGETHER_S, RadioFilter
from crbtrack.radio.filtering.imm import ImmFilter
from crbtrack.radio.filtering.likelihood import Likelihood
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.filtering.observations import observations
from crbtrack.radio.readings import Heard

SHARP_M = 0.7  # a track that is vaguer than this says little of which box is right
TRIAL_S, REST_S = 1.0, 10.0  # how long a track has to become sharp, and the wait after one that did not
LINGER_S = 2.0  # it is kept for so long after it was last needed, since a new one knows no speed
LOST_M = 5.0  # from the tag's likeliest place: a Gaussian does not find its way back


class RadioTrack:
    def __init__(self, monitor: SiteMonitor, tag: str, effort: Effort) -> None:
        self._effort = effort
        self._monitor, self._site, self._tag = monitor, monitor.site, tag
        self._filter: ImmFilter | None = None
        self._needed_s = self._sharp_s = self._rests_until_s = -math.inf

    def hear(self, rows: Heard) -> None:
        if self._filter:
            for observation in observations(self._site, rows, TOGETHER_S):
                self._filter.update(observation)

    def is_due(self, radio: RadioFilter, time_s: float, is_needed: bool) -> bool:
        """End it if it is of no use. Returns whether it is to have a `review`."""
        self._needed_s = time_s if is_needed else self._needed_s
        if not (self._filter or time_s >= self._rests_until_s):
            return False
        if time_s - self._needed_s > LINGER_S or not radio.integrity.is_placed:
            self._filter = None
            return False
        return True

    def review(self, radio: RadioFilter, xy_m: np.ndarray, time_s: float) -> None:
        """Begin, end or begin again, given the tag's likeliest place by all the evidence."""
        if self._filter and (now := self.at(time_s)):
            self._sharp_s = time_s
            if self._filter.is_lost or math.dist(now[0][:2], xy_m) > LOST_M:
                self._filter = None
        elif self._filter and time_s - self._sharp_s > TRIAL_S:
            self._filter, self._rests_until_s = None, time_s + REST_S * self._effort.sparing
        if not self._filter and time_s >= self._rests_until_s:
            own = radio.likelihood
            likelihood = Likelihood(
                *self._monitor.source(self._tag, own.known.model is POSITIONS), own.window_s
            )
            self._filter, self._sharp_s = ImmFilter(likelihood, self._site.motion, xy_m, time_s), time_s

    def at(self, time_s: float) -> Gaussian | None:
        """The mean and covariance of x, y and their speeds, if it is sharp."""
        if not self._filter:
            return None
        now = self._filter.at(time_s)
        return now if now.covariance[0, 0] + now.covariance[1, 1] < 2 * SHARP_M**2 else None
