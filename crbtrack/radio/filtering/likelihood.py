"""How well a hypothesis of where a tag is explains its readings, given the errors that it has met so far.

    reading = h(place) + the tag's offset + the anchor's shadowing + white noise,  unless the anchor is faulty

Given a hypothesis's path, the offset and the shadowing are Kalman filters, and the fault is a two-state
Markov chain. Each hypothesis carries those in one column of an `errors` array (Rao-Blackwellisation). So an
error that persists is paid for once, and a tag that lingers gains no false certainty.
"""

from typing import NamedTuple

import numpy as np

from crbtrack.radio.filtering import stencil, weighing
from crbtrack.radio.filtering.anchor_health import AnchorHealth
from crbtrack.radio.filtering.error_model import PER_SIGMA, ErrorModel
from crbtrack.radio.filtering.error_states import TRAIL_POINTS, ErrorStates, Slots
from crbtrack.radio.filtering.learnt_errors import LearntErrors
from crbtrack.radio.filtering.observations import Observation
from crbtrack.radio.filtering.variances import Variances
from crbtrack.radio.losses import noise_factor
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.motion import WALKING

OUTLIER_SHARE = 0.01
INDEPENDENT_MEANS_S = 5.0  # a receiver's running means that come more often than this share their noise
HEARD_THROUGH_DB = 15.0  # a range that has arrived has met no more loss, wherever the tag was thought to be
Z, SCALE, PERSISTENT, BLUR = range(4)
"""The layers of residuals (4, heard, hypotheses). `Z` is in units of `SCALE`, which is in the readings' unit.
The others are variances: of what lasts, and over the patch of floor that a hypothesis stands for."""


class Evidence(NamedTuple):
    """An observation, with the variances (heard, 1) of its errors in sigmas squared."""

    observation: Observation
    white: np.ndarray
    persistent: np.ndarray
    spread: np.ndarray
    slots: Slots
    model: MeasurementModel
    channels: np.ndarray
    """The open model, cut down to about the heard channels, and which those are."""
    values: np.ndarray
    weights: np.ndarray
    """With `values`, for each of those: what `model.whiten` takes."""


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
    """One tag's."""

    def __init__(
        self, known: ErrorModel, health: AnchorHealth, learnt: LearntErrors, window_s: float
    ) -> None:
        self.known, self.health, self.learnt, self.window_s = known, health, learnt, window_s
        self.states, self.variances = ErrorStates(known, health, window_s), Variances(known.model.size)
        self.previous_s = self._latest_s = -np.inf
        self.gap_s = np.zeros(0)
        """Before the latest observation: the time of the last one, and each heard channel's silence."""

    def observe(self, observation: Observation, near_m: np.ndarray | None) -> Evidence:
        """Call this once for each observation, in time order, with a rough place if `known.needs_place`."""
        known, states, variances, heard = self.known, self.states, self.variances, observation.heard
        self.previous_s, self._latest_s = self._latest_s, max(self._latest_s, observation.time_s)
        self.gap_s = observation.time_s - variances.heard_s[heard]
        share, spread = known.persistent_share[heard], np.ones(len(heard))
        if known.losses and not known.is_all_rss:
            assert near_m is not None
            # The same for all hypotheses, or a parked tag would be drawn to the edge of a wall's shadow.
            loss_db = np.minimum(known.losses.at(near_m[None], heard)[:, 0], HEARD_THROUGH_DB)
            spread = np.sqrt(noise_factor(loss_db, known.is_rss[heard]), dtype=float)
        common = spread
        if radio_map := known.radio_map:
            assert near_m is not None
            cell = radio_map.cells(near_m)
            unmapped, spread = radio_map.unmapped[cell, heard], spread * radio_map.spread[cell, heard]
            common = np.where(known.is_rss[heard], spread, common)
            share = radio_map.persistent_share + unmapped * (share - radio_map.persistent_share)
            states.correlation_m = radio_map.correlation_m + unmapped.mean() * (
                known.correlation_m - radio_map.correlation_m
            )
        change = known.model.residual(observation.values, variances.values) / known.deviation
        white, persistent = variances.split(
            observation, change, share, spread, self.health.excess, states.fading
        )
        if self.window_s:
            states.windows_s[heard] = 0 if observation.window_s is None else observation.window_s[heard]
        if observation.window_s is not None:
            overlap = INDEPENDENT_MEANS_S / np.maximum(self.gap_s, 0.1) * (observation.window_s[heard] > 0)
            beyond_trail_m = WALKING.speed_m_s * np.maximum(observation.window_s - self.window_s, 0) / 2
            white[:, 0] *= np.maximum(overlap, 1)
            white[:, 0] += (beyond_trail_m * known.slope / observation.sigma)[heard] ** 2
        slots = states.assign(heard, observation.time_s - variances.heard_s)
        model, channels = known.open_model.among(heard)
        values = observation.values[channels].astype(np.float32)
        weights = ((observation.counts[channels] > 0) / observation.sigma[channels]).astype(np.float32)
        return Evidence(
            observation, white, persistent, common[:, None], slots, model, channels, values, weights
        )

    def residuals(
        self, evidence: Evidence, xy_m: np.ndarray, errors: np.ndarray, worn: np.ndarray | None = None
    ) -> np.ndarray:
        """Of the hypotheses at `xy_m` (n, 2), with their own errors still in. `BLUR` is the caller's."""
        observation, known, heard = evidence.observation, self.known, evidence.observation.heard
        model, channels, weights = evidence.model, evidence.channels, evidence.weights
        predicted, loss_db = self.predicted(model, channels, xy_m)
        if self.window_s and observation.window_s is not None:
            predicted = self._averaged(
                model, channels, xy_m, predicted, errors, observation.window_s[channels]
            )
        z = model.whiten(model.residual(evidence.values, predicted.T), weights)
        if (
            known.has_tdoa
            and (shared := known.is_tdoa[channels] & ((weights > 0) | known.is_reference[channels])).sum() > 3
        ):
            # Whitening took off the differences' mean, which one faulty anchor would spread to all.
            sigma = model.sigma[shared]
            z[:, shared] -= np.median(z[:, shared] * sigma, axis=1, keepdims=True) / sigma
        own = rows_of(heard, channels)
        residuals = np.empty((4, len(heard), len(xy_m)), np.float32)
        residuals[Z], residuals[SCALE] = z.T[own], observation.sigma[heard][:, None]
        residuals[PERSISTENT] = evidence.persistent
        if radio_map := known.radio_map:
            # Fading is alike everywhere: a small spread of signal strength must not draw a quiet tag to it.
            spread = radio_map.spread.take(radio_map.cells(xy_m), axis=0).T[heard]
            _widen(residuals, np.where(known.is_rss[heard, None], np.float32(1), spread))
        if known.needs_place:
            _widen(residuals, evidence.spread.astype(np.float32))
        if loss_db is not None:
            weighing.add_doubt(residuals, loss_db[own], known.is_rss[heard])
        if self.learnt.has_map:
            self.learnt.take_off(
                xy_m,
                np.ones(len(xy_m), bool) if worn is None else worn,
                heard,
                residuals[Z],
                residuals[PERSISTENT],
            )
        return residuals

    def update(
        self,
        evidence: Evidence,
        residuals: np.ndarray,
        errors: np.ndarray,
        unknowns: np.ndarray | None = None,
    ) -> Fit:
        """Bayes' rule, on `errors` in place, which must have been `opened`.

        `unknowns` (k, heard, n) is what one sigma of each of k further unknowns would add to the residuals.
        """
        known, heard, first = self.known, evidence.observation.heard, self.states.first
        rows = first + 3 * evidence.slots.indices
        moments = known.moments.take(heard, axis=0)
        offsets = len(known.offset_sigmas)
        unknowns = residuals[:0] if unknowns is None else unknowns
        innovation, width, design = weighing.innovate(
            errors,
            rows,
            known.offset_kinds[heard],
            moments,
            evidence.white.ravel(),
            residuals,
            unknowns,
            offsets,
        )
        left, shift, spread, log_likelihood = weighing.regress(design, innovation, errors, rows)
        laws = known.densities, known.laws[heard], PER_SIGMA, OUTLIER_SHARE
        outliers = weighing.absorb(
            errors, first, rows, moments, *laws, residuals, left, width, log_likelihood
        )
        weighing.learn_offsets(errors, offsets, shift, spread)
        return Fit(log_likelihood, outliers, left, shift[offsets:], spread[offsets:, offsets:].T)

    def update_gaussians(
        self,
        evidence: Evidence,
        xy_m: np.ndarray,
        root: np.ndarray,
        errors: np.ndarray,
        body_shadow: np.ndarray | float = 0.0,
    ) -> Fit:
        """Of places (k, 2) whose covariances have these Cholesky factors. Updates `errors` in place."""
        points = stencil.points(np.ascontiguousarray(xy_m), np.ascontiguousarray(root))
        each = errors.repeat(stencil.POINTS, axis=1) if self.window_s else errors
        centre, slopes = stencil.linearised(self.residuals(evidence, points.T, each))
        centre[Z] -= body_shadow
        return self.update(evidence, centre, errors, slopes)

    def predicted(
        self, model: MeasurementModel, channels: np.ndarray, xy_m: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return self.known.predicted(model, channels, xy_m, self.learnt.loss_factor)

    def _averaged(
        self,
        model: MeasurementModel,
        channels: np.ndarray,
        xy_m: np.ndarray,
        now: np.ndarray,
        errors: np.ndarray,
        windows_s: np.ndarray,
    ) -> np.ndarray:
        """The prediction (channels, n) of receivers' means over each hypothesis's trail."""
        trail = xy_m + errors[self.states.trail].reshape(TRAIL_POINTS, 2, -1).mT
        past = self.predicted(model, channels, trail.reshape(-1, 2))[0].T.reshape(TRAIL_POINTS, len(xy_m), -1)
        ages_s = (np.arange(TRAIL_POINTS)[:, None] + 0.5) * self.window_s / TRAIL_POINTS
        within = (ages_s < windows_s)[:, None]
        return now + ((model.residual(past, now.T) * within).sum(0) / np.maximum(within.sum(0), 1)).T


def rows_of(wanted: np.ndarray, channels: np.ndarray) -> np.ndarray | slice:
    """Where the wanted channels are among those that a model was cut down to."""
    return slice(None) if channels is wanted else np.equal.outer(wanted, channels).argmax(axis=1)


def _widen(residuals: np.ndarray, factor: np.ndarray) -> None:
    residuals[Z] /= factor
    residuals[SCALE] *= factor
