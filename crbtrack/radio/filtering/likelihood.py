"""How well a hypothesis of where a tag is explains its readings, given the errors that it has met so far.

    reading = h(place) + the tag's offset + the anchor's shadowing + white noise,  unless the anchor is faulty

Given a hypothesis's path, the offset and the shadowing are Kalman filters, and the fault is a two-state
Markov chain. Each hypothesis carries those in one column of an `errors` array (Rao-Blackwellisation). So an
error that persists is paid for once, and a tag that lingers gains no false certainty.
"""

from typing import NamedTuple

import numpy as np

from crbtrack.radio.filtering.anchor_health import AnchorHealth
from crbtrack.radio.filtering.error_model import ErrorModel
from crbtrack.radio.filtering.learnt_errors import LearntErrors
from crbtrack.radio.filtering.observations import Observation, WhiteNoise
from crbtrack.radio.losses import doubt_db2, noise_factor
from crbtrack.radio.motion import WALKING

LEAST_SHARE = 0.02  # of the variance, in each of its two parts: no model is exact
OUTLIER_SHARE, FAULT_WIDTH_SIGMAS = 0.01, 20.0  # a spike, like a faulty reading, is anywhere in this width
FAULT_CREDIT = 1.3  # in log-likelihood: one fault, once found, costs little more, or a wrong place would win
OUTLYING_SIGMAS = 3.0  # a reading this far out counts half in a regression
PRIOR_WHITE_SHARE = 0.6  # of the variance indoors, where the site does not say
FIRST_FAULT_CHANCE = 0.03  # of each anchor, before it is heard: site files have mistakes
RECOVERY_S = 30.0  # how long a fault is expected to last
OFFSET_CHANCES = (0.7, 0.2, 0.1)  # of the error model's three sizes
STIR_M_S = 0.04  # shadowing changes with no step taken, as if at this speed: a body turns, somebody passes
OWN_SPEED_SHARE = 0.25  # of the speed by which a hypothesis's shadowing fades; the rest is the tag's mean
EXCESS_FADING = 0.1  # errors beyond the stated ones come mostly from wrong values, and so last longer
# Of what a reading seems to tell of the offset: the rest is the shadowing that it shares.
OFFSET_LEARNING = 0.3
STENCIL = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])  # in sigmas
TRAIL_POINTS = 6  # past places that stand for a receiver's averaging window
INDEPENDENT_MEANS_S = 5.0  # a receiver's running means that come more often than this share their noise


class Evidence(NamedTuple):
    """An observation, with the variances (heard, 1) of its errors in sigmas squared."""

    observation: Observation
    white: np.ndarray
    persistent: np.ndarray
    spread: np.ndarray


class Residuals(NamedTuple):
    """Arrays (heard, hypotheses), or ones that broadcast to that."""

    z: np.ndarray
    """In units of `scale`."""
    scale: np.ndarray
    """In the readings' unit."""
    persistent: np.ndarray


class Fit(NamedTuple):
    """The result of one observation, with an entry for each hypothesis."""

    log_likelihood: np.ndarray
    outliers: np.ndarray
    """How many of the readings it left unexplained."""
    residuals: np.ndarray
    """(heard, n), in sigmas, with the shadowing left in."""
    shift: np.ndarray
    """(k, n): the posterior mean of the caller's unknowns, whose prior was the unit Gaussian."""
    spread: np.ndarray
    """(n, k, k): their posterior covariance."""


class Likelihood:
    """One tag's. The slices name the rows of `errors`; shadowing is in units of its own deviation."""

    def __init__(
        self, known: ErrorModel, health: AnchorHealth, learnt: LearntErrors, window_s: float
    ) -> None:
        self.known, self.health, self.learnt, self.window_s = known, health, learnt, window_s
        self.previous_s, self.gap_s = -np.inf, np.zeros(0)
        """Before the latest observation: the time of the last one, and each heard channel's silence."""
        self.speed_m_s = WALKING.speed_m_s
        """The tag's mean speed over all hypotheses, which the filter keeps up to date."""
        size, kinds = known.model.size, len(known.offset_sigmas)
        ends = np.cumsum([0, kinds, kinds, size, size, size, 2 * TRAIL_POINTS * (window_s > 0)]).tolist()
        rows = list(map(slice, ends, ends[1:]))
        self.offset, self.offset_variance, self.shadow, self.shadow_variance, self.fault, self.trail = rows
        self.size, self.white_noise = ends[-1], WhiteNoise(size)
        self._correlation_m, self._windows_s = known.correlation_m, np.zeros(size)
        self.persistent, self._fading = np.ones((2, size), np.float32)
        """Each channel's latest persistent variance."""

    def prior(self, count: int, rng: np.random.Generator | None = None) -> np.ndarray:
        """Errors of which nothing is known yet. With `rng`, the columns share out the sizes of offset."""
        errors = np.zeros((self.size, count), np.float32)
        sizes = rng.choice(3, count, p=OFFSET_CHANCES) if rng else [1]
        errors[self.offset_variance] = self.known.offset_sigmas[:, sizes] ** 2
        errors[self.shadow_variance] = 1
        errors[self.fault] = (1 - (1 - FIRST_FAULT_CHANCE) / (1 + self.health.onset_per_s * RECOVERY_S))[
            :, None
        ]
        return errors

    def predict(self, errors: np.ndarray, span_s: tuple[float, float], step_m: np.ndarray) -> None:
        """Let time pass, in which each hypothesis moved by `step_m` (2, n)."""
        elapsed_s, onset_per_s = span_s[1] - span_s[0], self.health.onset_per_s
        # Mostly by the tag's speed: by each one's own, the mere size of the errors would pick among them.
        own, common = (step_m**2).sum(axis=0), (self.speed_m_s * elapsed_s) ** 2
        stir = (STIR_M_S * elapsed_s) ** 2
        change_m = (own + stir) ** (OWN_SPEED_SHARE / 2) * (common + stir) ** ((1 - OWN_SPEED_SHARE) / 2)
        fading = self._fading[:, None] if self._fading.min() < 1 else 1
        decay = change_m / self._correlation_m
        if self.window_s:  # a running mean's shadowing cannot change faster than its window is refilled
            decay = decay / (1 + decay * self._windows_s[:, None] / elapsed_s)
        kept = np.exp(-decay.astype(np.float32) * fading)
        errors[self.shadow] *= kept
        errors[self.shadow_variance] *= kept**2
        errors[self.shadow_variance] += 1 - kept**2
        errors[self.offset_variance] += self.known.offset_drift[:, None] * elapsed_s
        rate = onset_per_s + 1 / RECOVERY_S
        settled = -np.expm1(-rate * elapsed_s)
        errors[self.fault] *= (1 - settled).astype(np.float32)[:, None]
        errors[self.fault] += (settled * onset_per_s / rate).astype(np.float32)[:, None]
        if self.window_s:
            trail, every_s = errors[self.trail], self.window_s / TRAIL_POINTS
            for _ in range(min(int(span_s[1] // every_s - span_s[0] // every_s), TRAIL_POINTS)):
                trail[2:], trail[:2] = trail[:-2].copy(), step_m / 2
            trail -= np.tile(step_m, (TRAIL_POINTS, 1))

    def observe(self, observation: Observation, near_m: np.ndarray) -> Evidence:
        """Call this once for each observation, in time order. `near_m` is roughly where the tag is."""
        known, noise, heard = self.known, self.white_noise, observation.heard
        self.previous_s, self.gap_s = noise.heard_s.max(), observation.time_s - noise.heard_s[heard]
        share, spread = known.persistent_share[heard], np.ones(len(heard))
        if radio_map := known.radio_map:
            cell = radio_map.cells(near_m)
            unmapped, spread = radio_map.unmapped[cell, heard], radio_map.spread[cell, heard]
            share = radio_map.persistent_share + unmapped * (share - radio_map.persistent_share)
            self._correlation_m = radio_map.correlation_m + unmapped.mean() * (
                known.correlation_m - radio_map.correlation_m
            )
        stated = np.maximum(np.where(np.isnan(share), PRIOR_WHITE_SHARE, 1 - share), LEAST_SHARE)
        change = known.model.residual(observation.values, noise.values) / (
            observation.sigma * known.deviation
        )
        noise.learn(observation, change[heard] / spread, stated)
        white = stated * noise.factor
        share = np.maximum(np.where(np.isnan(share), 1 - stated * noise.usual_factor, share), LEAST_SHARE)
        excess = self.health.excess[heard] * np.maximum(white, 1)
        self.persistent[heard] = share + excess
        self._fading[heard] = (share + EXCESS_FADING * excess) / (share + excess)
        white = white / observation.counts[heard]
        self._windows_s[heard] = 0 if observation.window_s is None else observation.window_s[heard]
        if observation.window_s is not None:
            overlap = INDEPENDENT_MEANS_S / np.maximum(self.gap_s, 0.1) * (observation.window_s[heard] > 0)
            white *= np.maximum(overlap, 1)
            beyond_trail_m = WALKING.speed_m_s * np.maximum(observation.window_s - self.window_s, 0) / 2
            white += (beyond_trail_m * known.slope / observation.sigma)[heard] ** 2
        return Evidence(observation, *np.array([white, share + excess, spread], np.float32)[..., None])

    def residuals(self, evidence: Evidence, xy_m: np.ndarray, errors: np.ndarray) -> Residuals:
        """Of the hypotheses at `xy_m` (n, 2), before their own errors are taken off."""
        observation, model, radio_map = evidence.observation, self.known.model, self.known.radio_map
        heard, predicted, persistent = observation.heard, self.predicted(xy_m), evidence.persistent
        if self.window_s and observation.window_s is not None:
            past = self.predicted(xy_m + errors[self.trail].reshape(TRAIL_POINTS, 2, -1).mT)
            ages_s = (np.arange(TRAIL_POINTS)[:, None] + 0.5) * self.window_s / TRAIL_POINTS
            within = (ages_s < observation.window_s)[:, None]
            predicted += (model.residual(past, predicted) * within).sum(0) / np.maximum(within.sum(0), 1)
        weights = (observation.counts > 0) / observation.sigma
        z = model.whiten(model.residual(observation.values, predicted), weights)
        if (shared := self.known.is_tdoa & ((weights > 0) | self.known.is_reference)).sum() > 3:
            # Whitening took off the differences' mean, which one faulty anchor would spread to all.
            z[:, shared] -= (
                np.median(z[:, shared] * model.sigma[shared], axis=1, keepdims=True) / model.sigma[shared]
            )
        z = z.T[heard].astype(np.float32)
        scale = observation.sigma[heard, None].astype(np.float32)
        if radio_map:
            # Fading is alike everywhere: a small spread of signal strength must not draw a quiet tag to it.
            spread = radio_map.spread.take(radio_map.cells(xy_m), axis=0).T[heard]
            spread = np.where(self.known.is_rss[heard, None], evidence.spread, spread)
            z, scale = z / spread, scale * spread
        if losses := self.known.losses:
            loss_db, is_level = losses.at(xy_m, heard), self.known.is_rss[heard, None]
            if not is_level.all():
                weakened = np.sqrt(noise_factor(loss_db, is_level))
                z, scale = z / weakened, scale * weakened
            persistent = persistent + doubt_db2(loss_db, is_level) / scale**2
        if self.learnt.has_map:
            shadowing, unexplained = self.learnt.at(xy_m, heard)
            z, persistent = z - shadowing, persistent * unexplained
        return Residuals(z, scale, persistent)

    def update(
        self,
        evidence: Evidence,
        residuals: Residuals,
        errors: np.ndarray,
        blur: np.ndarray,
        unknowns: np.ndarray | None = None,
    ) -> Fit:
        """Bayes' rule, on `errors` in place.

        `blur` is the residuals' variance over the patch of floor that each hypothesis stands for. `unknowns`
        (k, heard, n) is what one sigma of each of k further unknowns would add to the residuals.
        """
        known, heard, (z, scale, persistent) = self.known, evidence.observation.heard, residuals
        rows = heard + np.array([[self.shadow.start], [self.shadow_variance.start], [self.fault.start]])
        shadow, shadow_variance, fault = errors[rows]
        mean, deviation = known.mean[heard, None], known.deviation[heard, None]
        lasting = np.sqrt(persistent)
        width = np.sqrt(evidence.white + persistent * shadow_variance + blur)
        reach = known.offset_channels[:, heard, None] / scale
        expected = (reach * errors[self.offset, None]).sum(axis=0) + mean + lasting * deviation * shadow
        innovation = (z - expected) / (width * deviation)
        offset_sigma = np.sqrt(errors[self.offset_variance])
        design = reach * offset_sigma[:, None]
        design = design if unknowns is None else np.concatenate([design, unknowns])
        innovation, shift, spread, log_likelihood = _regress(
            design / (width * deviation), innovation, 1 - fault
        )

        sound = self._density(innovation * deviation + mean, heard) * (
            (1 - OUTLIER_SHARE) * (1 - fault) / width
        )
        anywhere = 1 / (FAULT_WIDTH_SIGMAS * np.maximum(width, 1))
        total = sound + (fault + OUTLIER_SHARE * (1 - fault)) * anywhere
        faults = np.maximum(errors[self.fault].sum(axis=0), 1)
        credit = FAULT_CREDIT * (fault**2 * anywhere / total).sum(axis=0) / faults
        explained, fault = sound / total, np.minimum(fault * anywhere / total, 1 - 1e-4)
        left = innovation * width + lasting * shadow
        gain = explained * shadow_variance * lasting / width
        # A faulty anchor's shadowing is unknown again by the time that it recovers.
        kept = 1 - fault**2
        shadow = (shadow + gain * innovation) * kept
        shadow_variance = 1 + (shadow_variance * (1 - gain * lasting / width) - 1) * kept
        errors[rows] = shadow, shadow_variance, fault
        kinds = len(offset_sigma)
        errors[self.offset] += offset_sigma * shift[:kinds]
        errors[self.offset_variance] /= 1 + OFFSET_LEARNING * (
            1 / spread[:, range(kinds), range(kinds)].T - 1
        )
        log_likelihood = log_likelihood + np.log(total / scale).sum(axis=0) + credit
        return Fit(
            log_likelihood, (1 - explained).sum(axis=0), left, shift[kinds:], spread[:, kinds:, kinds:]
        )

    def update_gaussians(
        self,
        evidence: Evidence,
        xy_m: np.ndarray,
        root: np.ndarray,
        errors: np.ndarray,
        body_shadow: np.ndarray | float = 0.0,
    ) -> Fit:
        """Of places (k, 2) whose covariances have these Cholesky factors. Updates `errors` in place."""
        # The residuals a sigma to each side give the slope, of a radio map too.
        points = (xy_m[:, None] + STENCIL @ root.mT).reshape(-1, 2)
        around = self.residuals(evidence, points, errors.repeat(len(STENCIL), axis=1))
        z = around.z.reshape(len(around.z), -1, len(STENCIL))
        slopes = np.moveaxis(z[..., 3:] - z[..., 1:3], -1, 0) / 2
        centre = Residuals(*(part[:, :: len(STENCIL)] for part in around))
        bends = (z[..., 1:3] + z[..., 3:]) / 2 - z[..., :1]
        centre = centre._replace(z=centre.z - body_shadow + bends.sum(axis=-1))
        return self.update(evidence, centre, errors, 2 * (bends**2).sum(axis=-1), slopes)

    def predicted(self, xy_m: np.ndarray) -> np.ndarray:
        predicted, radio_map = self.known.open_model.predict(xy_m), self.known.radio_map
        if self.known.losses and self.known.is_rss.any():
            predicted -= np.moveaxis(self.known.losses.at(xy_m), 0, -1) * self.known.is_rss
        return predicted + (radio_map.offset.take(radio_map.cells(xy_m), axis=0) if radio_map else 0)

    def _density(self, z: np.ndarray, heard: np.ndarray) -> np.ndarray:
        densities = np.empty_like(z)
        for law, mass, follows in self.known.laws:
            rows = slice(None) if len(self.known.laws) == 1 else follows[heard]
            densities[rows] = np.exp(np.maximum(law.log_density(z[rows]), -60)) / mass
        return densities


def _regress(
    design: np.ndarray, values: np.ndarray, trust: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Robust Bayesian regression of `values` (heard, n) on `design` (k, heard, n), with a unit prior.

    Returns what is left of the values, the posterior's mean (k, n) and covariance (n, k, k), and the log of
    the Occam factor.
    """
    left, allowed = values, 1 + (design**2).sum(axis=0)
    for _ in range(1 + (len(design) > 1)):
        weighted = design * (trust / (1 + (left**2 / (OUTLYING_SIGMAS**2 * allowed)) ** 2))
        pull = (weighted * values).sum(axis=1)
        if len(design) == 1:  # the particles' usual case, in which LAPACK's overhead would be all of the cost
            variance = 1 / (1 + (weighted[0] * design[0]).sum(axis=0))
            shift, spread, volume = pull * variance, variance[:, None, None], variance
        else:
            precision = np.einsum(
                "ihn,jhn->nij", weighted, np.broadcast_to(design, weighted.shape), dtype=float
            )
            spread = np.linalg.inv(precision + np.eye(len(design)))
            shift, volume = np.einsum("nij,jn->in", spread, pull).astype(np.float32), np.linalg.det(spread)
        left, allowed = values - (design * shift[:, None]).sum(axis=0), 1
    return left, shift, spread, (np.log(volume) - (shift**2).sum(axis=0)) / 2
