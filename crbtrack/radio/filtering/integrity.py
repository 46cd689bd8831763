"""Integrity monitoring of one tag: whether any place in the area fits its readings."""

import math

import numpy as np

from crbtrack.radio.filtering.likelihood import Evidence, Likelihood
from crbtrack.radio.filtering.modes import ROAMING
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.filtering.observations import Observation
from crbtrack.radio.filtering.particles import ParticleSet
from crbtrack.radio.filtering.snapshots import Snapshot

# After an anchor's last reading: it still votes; it still shapes the posterior.
IN_RANGE_S, RELIED_ON_S = 5.0, 30.0
FEWEST_SOUND = 2.1  # anchors: two ranges fit some place whatever they are, so they can accuse no third
MISFIT_MEMORY_S, MOST_MISFIT = 10.0, 0.25  # a fit that has failed for more of this time may be luck
ODD_OFFSET = 1.5  # times the spread among tags of one make
REPORT_EVERY_S, SAID_AFTER_S = 1.0, 5.0  # a shorter loss of a tag is not worth a message


class Integrity:
    def __init__(self, monitor: SiteMonitor, tag: str, likelihood: Likelihood, time_s: float) -> None:
        self._monitor, self._tag, self._likelihood = monitor, tag, likelihood
        self._checked_s, self._placed_s, self._reported_s = time_s, time_s, time_s - REPORT_EVERY_S / 2
        self._is_misfit, self._is_outside, self._misfit_share = False, False, 0.0
        self._fault = np.zeros(likelihood.known.model.size)
        self.latest: tuple[Observation, Snapshot] | None = None
        """About once a second: an observation, and the sound anchors' last readings at its time."""
        self.is_odd = False
        """Whether the fit needs an excuse: a faulty anchor, a large offset, or a place outside the area."""

    @property
    def fits(self) -> bool:
        return not (self._is_misfit or self._misfit_share > MOST_MISFIT or self._monitor.is_wrong)

    @property
    def is_placed(self) -> bool:
        return self.fits and not self._is_outside

    def relied_on(self, time_s: float) -> np.ndarray:
        """The channels on which the posterior rests."""
        return ((self._likelihood.variances.heard_s > time_s - RELIED_ON_S) & (self._fault < 0.5)).nonzero()[
            0
        ]

    def check(
        self, evidence: Evidence, residuals: np.ndarray, errors: np.ndarray, particles: ParticleSet
    ) -> None:
        """`residuals` and `errors` are the posterior's means.

        Leaving anchors out is believed only if most agree, and more of them than a position needs.
        """
        likelihood, time_s = self._likelihood, evidence.observation.time_s
        states, silent_s = likelihood.states, time_s - likelihood.variances.heard_s
        self._fault[states.channels], in_range = errors[states.fault], silent_s < IN_RANGE_S
        faulty = float(self._fault @ in_range)
        has_fault, sound = faulty > 0.9, np.count_nonzero(in_range) - faulty
        self._is_misfit = bool(has_fault and sound < max(FEWEST_SOUND, faulty))
        settled = -math.expm1(-max(time_s - self._checked_s, 0) / MISFIT_MEMORY_S)
        self._misfit_share += (self._is_misfit - self._misfit_share) * settled
        self._checked_s, roaming = time_s, particles.weights @ (particles.mode == ROAMING)
        self._is_outside = roaming > 0.5 and particles.weights @ particles.outside() > 0.5
        if self.is_placed:
            self._placed_s, squared = time_s, residuals**2 / np.maximum(evidence.white[:, 0], 1)
            likelihood.health.note(time_s, evidence.observation.heard, squared)
        if time_s - self._reported_s < REPORT_EVERY_S:
            return
        self._reported_s, known, offset = time_s, likelihood.known, errors[states.offset]
        is_offset = any((np.abs(offset) > ODD_OFFSET * known.offset_sigmas[:, 1]).tolist())
        self.is_odd = (
            has_fault
            or self._is_outside
            or is_offset
            or max(likelihood.health.excess[evidence.observation.heard].tolist()) > 1
        )
        ages_s = np.where(self._fault < 0.5, silent_s, np.inf)
        snapshot = Snapshot(likelihood.variances.values.copy(), silent_s, offset @ known.offset_channels)
        self.latest = evidence.observation, Snapshot(snapshot.values, ages_s, snapshot.offset)
        if known.is_the_sites and self._tag not in self._monitor.site.assets:
            self._monitor.note(time_s, snapshot, self.is_odd)
        if time_s - self._placed_s > SAID_AFTER_S:
            self._monitor.say_lost(self._tag, is_outside=self.fits)
