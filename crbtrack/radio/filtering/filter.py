"""One tag's particle filter."""

import zlib
from typing import Protocol

import numpy as np

from crbtrack.radio.filtering.error_model import POSITIONS
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.integrity import Integrity
from crbtrack.radio.filtering.likelihood import Evidence, Fit, Likelihood
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.filtering.moves import mirror, slide
from crbtrack.radio.filtering.observations import Observation, observations, since
from crbtrack.radio.filtering.particles import ParticleSet, log_mean
from crbtrack.radio.filtering.placing import placed
from crbtrack.radio.filtering.recovery import Past, Recovery
from crbtrack.radio.filtering.weighing import add_means
from crbtrack.radio.location import Location
from crbtrack.radio.readings import Heard, Readings

PARTICLES = 2500  # at least: with radio alone, enough that chance adds next to nothing to the error
TOGETHER_S = 0.1  # a walker moves about 0.1 m in this time, so readings within it share a position
FIRST_S = 1.0  # time for every anchor to be heard
MOVE_EVERY_S, WORTH_MOVING = 1.0, 0.1  # Metropolis moves, while the particles have this much of the weight
SWOLLEN = 1500  # on a busy site, more particles than this are thinned at once, to bound the memory
ODD_SLIDES = 4  # while the fit is odd: the shadowing may have soaked up a lag


class Alternatives(Protocol):
    """Hypotheses that compete with the particles, such as a camera's tracks. All weights sum to 1."""

    @property
    def weights(self) -> np.ndarray: ...

    def fit(self, evidence: Evidence) -> tuple[Fit, np.ndarray, np.ndarray]:
        """Update their errors. Returns the fit, those errors, and each one's speed."""

    def reweigh(self, ratios: np.ndarray, particles_ratio: float) -> None: ...


class RadioFilter:
    """`monitor` is shared by the tags of one run. The `first` readings must be given to `hear` too.

    With a time in their place, the filter only moves its particles, and hears nothing.
    """

    def __init__(
        self, monitor: SiteMonitor, tag: str, first: Heard | float, particles: int = PARTICLES
    ) -> None:
        self.tag, self._site, self._effort = tag, monitor.site, monitor.effort
        self.rng = rng = np.random.default_rng(zlib.crc32(tag.encode()))
        window_s, time_s = 0.0, first if isinstance(first, float) else float(first.time_s[0])
        if isinstance(first, Readings):
            window_s = float(first.windows_s(self._site.windows_s).max())
        self.likelihood = likelihood = Likelihood(
            *monitor.source(tag, not isinstance(first, Readings)), window_s
        )
        self._began_s = self._moved_s = time_s
        self.particles = ParticleSet(self._site, likelihood, time_s, rng, particles, monitor.effort)
        self.integrity = Integrity(monitor, tag, likelihood, time_s)
        self._recovery = Recovery(self.particles, time_s)

    def hear(self, rows: Heard, others: Alternatives | None = None, together_s: float = TOGETHER_S) -> None:
        """Take in this tag's readings, each at its own time."""
        for observation in observations(self._site, rows, together_s):
            self._update(observation, others)

    def estimate(self, time_s: float) -> Estimate | None:
        """Of the particles alone. None where nothing fits, outside the area, and at the very first."""
        particles = self.particles
        particles.predict(time_s)
        if not self.integrity.is_placed or (time_s < self._began_s + FIRST_S and self._is_one_curve()):
            return None
        weights = particles.weights * ~particles.outside() + 1e-300
        return Estimate.of(
            particles.state, weights, self._site.sheet, self._site.region_scale * self._effort.widening
        )

    def location(self, time_s: float, level: float = 0.95) -> Location:
        if estimate := self.estimate(time_s):
            return placed(self._site, estimate, self.tag, time_s, level)
        return Location.unknown(time_s, self.tag)

    def _update(self, observation: Observation, others: Alternatives | None) -> None:
        particles, likelihood, time_s = self.particles, self.likelihood, observation.time_s
        particles.predict(time_s)
        if likelihood.known.model is POSITIONS and len(particles.sheet.floors) > 1:
            particles.move_to(particles.sheet.storeys(observation.values))  # the system has said which
        unseen = particles.weights.sum()
        evidence = likelihood.observe(
            observation, particles.middle_m if likelihood.known.needs_place else None
        )
        fit, foreseen = particles.update(evidence)
        means = np.zeros(2 + len(fit.residuals) + len(particles.errors))
        if others and len(weights := others.weights):
            other, other_errors, other_speeds_m_s = others.fit(evidence)
            # Regions that had to be widened show that the readings tell less than they seem to.
            gains = (other.log_likelihood - foreseen) / max(self._site.region_scale, 1) ** 2
            gains = np.concatenate(((0.0,), gains))
            total = log_mean(gains, np.concatenate(((unseen,), weights)))
            ratios, foreseen = np.exp(np.maximum(gains - total, -600)), foreseen + total
            particles.reweigh(ratios[0])
            others.reweigh(ratios[1:], ratios[0])
            add_means(other.outliers, other.residuals, other_errors, other_speeds_m_s, others.weights, means)
        speeds_m_s = np.sqrt(particles.state[2] ** 2 + particles.state[3] ** 2)
        add_means(fit.outliers, fit.residuals, particles.errors, speeds_m_s, particles.weights, means)
        outliers, likelihood.states.speed_m_s = means[:2].tolist()
        residuals, errors = means[2 : 2 + len(fit.residuals)], means[2 + len(fit.residuals) :]
        self.integrity.check(evidence, residuals, errors, particles)
        unseen = particles.weights.sum()
        if since(self._moved_s, time_s) >= MOVE_EVERY_S * self._effort.sparing and unseen > WORTH_MOVING:
            self._moved_s, known = time_s, likelihood.known
            if known.losses and not known.radio_map and unseen > 0.5:  # a map was fitted with the losses
                likelihood.learnt.learn_losses(evidence, particles.mean_loss_db(observation.heard), residuals)
            mirror(particles, likelihood, self.integrity.relied_on(time_s), self.rng)
            usual = 0 if likelihood.window_s else 1  # an average over a path belongs to no one place
            for _ in range(ODD_SLIDES if self.integrity.is_odd else usual):
                slide(particles, likelihood, observation.sigma, self.rng)
        if found := self._recovery.challenge(Past(evidence, foreseen, outliers), self.integrity.is_odd):
            kept = 1 - found.weights.sum()
            if others:
                ratio = kept + (1 - kept) / particles.weights.sum()
                others.reweigh(np.full(len(others.weights), kept), ratio)
            particles.reweigh(kept)
            particles.add(found)
        if self._effort.sparing > 1 and len(particles.weights) > SWOLLEN:
            particles.resample()  # at once, or a thousand tags that begin together would fill the memory

    def _is_one_curve(self) -> bool:
        """Whether all that has been heard is one anchor's range or bearing, which singles out no place."""
        heard = self.likelihood.states.channels
        return len(heard) == 1 and self.likelihood.known.kinds[heard[0]] in ("range", "tdoa", "aoa")
