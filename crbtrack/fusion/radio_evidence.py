"""What a tag's readings say about where it is, allowing for outliers and for errors that persist."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crbtrack.radio.fisher import gram
from crbtrack.radio.readings import Heard, Positions, Readings
from crbtrack.site import Site

LogLikelihood = Callable[[np.ndarray], np.ndarray]
"""From floor points (n, 2) to (n,), up to a constant."""

CORRELATION_M = 3.0  # of indoor shadowing, where the site does not say
# Errors do not change at once; and discounting a reading for longer makes the filter lag behind its tag.
PERSISTENCE_S = (0.5, 2.5)
PRIOR_PERSISTENT_SHARE, PRIOR_PAIRS = 0.4, 20  # of the variance, until successive readings show otherwise
LEAST_PERSISTENT_SHARE = 0.02  # no model is exact
SUCCESSIVE_S = 1.2  # readings further apart than this are not compared
OUTLIER_SHARE, OUTLIER_SIGMAS = 0.03, 8.0
TYPICAL_LOG_DENSITY = -1.6  # of a standardised error, for the usual laws
LATELY_HEARD_S = 3.0  # an anchor that is silent for longer is out of range


class Evidence(NamedTuple):
    log_likelihood: LogLikelihood
    worth: float
    """In independent readings."""
    shift: float = 0.0
    """What a map's spreads add to the scores nearby."""

    @property
    def typical(self) -> float:
        """About what the true place scores."""
        return TYPICAL_LOG_DENSITY * self.worth + self.shift


class RadioEvidence:
    """One tag's. A reading counts for less when its anchor has just been heard and shares its error."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._heard_s = np.full(max(len(site.anchors), 1), -np.inf)
        self._last, self._last_counts = np.zeros((2, len(site.anchors)))
        self._pairs, self._fresh = float(PRIOR_PAIRS), PRIOR_PAIRS * (1 - PRIOR_PERSISTENT_SHARE)
        self._share = np.array([anchor.persistent_share for anchor in site.anchors], float)
        self._unstated = np.isnan(self._share)
        self._share[self._unstated] = PRIOR_PERSISTENT_SHARE
        self._position_variance: float | None = None
        self._correlation_m = np.array([anchor.correlation_m or CORRELATION_M for anchor in site.anchors])

    def of(self, rows: Heard, near_m: np.ndarray, speed_m_s: float) -> Evidence:
        """For rows close enough in time to be taken as made at one place. Call it once, in time order.

        Where the tag roughly is, and its speed, set how much of each error is left from the last reading.
        """
        if isinstance(rows, Positions):
            return self._of_positions(rows, speed_m_s)
        model, radio_map = self._site.model, self._site.radio_map
        means, counts = channel_means(self._site, rows)
        heard = np.flatnonzero(counts)
        weights, gap_s = (counts > 0) / model.sigma, rows.time_s[-1] - self._heard_s[heard]
        if self._unstated.any():
            self._learn_share(means, counts, heard[gap_s < SUCCESSIVE_S])
        self._last[heard], self._heard_s[heard] = means[heard], rows.time_s[-1]
        self._last_counts[heard] = counts[heard]
        variance = _variance(self._share[heard], self._correlation_m[heard] / speed_m_s, gap_s, counts[heard])
        if radio_map is None:
            # Successive readings that differ by more than the site's sigma allows show it to be too small.
            weights = weights / math.sqrt(max(self._fresh / self._pairs, 1))
            strength = np.zeros(model.size)
            strength[heard] = 1 / variance

            def by_model(xy_m: np.ndarray) -> np.ndarray:
                z = model.whiten(model.residual(means, model.predict(xy_m)), weights)
                return _robust(model.noise.log_density(z), z) @ strength

            return Evidence(by_model, strength.sum())

        cell = radio_map.cells(near_m)
        mapped = _variance(
            radio_map.persistent_share, radio_map.correlation_m / speed_m_s, gap_s, counts[heard]
        )
        strength = 1 / (mapped + radio_map.unmapped[cell, heard] * (variance - mapped))

        def by_map(xy_m: np.ndarray) -> np.ndarray:
            cells = radio_map.cells(xy_m)
            residuals = model.residual(means, model.predict(xy_m) + radio_map.offset.take(cells, axis=0))
            spread = radio_map.spread.take(cells, axis=0)[:, heard]
            z = model.whiten(residuals, weights)[:, heard] / spread
            return (_robust(radio_map.noise.log_density(z), z) - np.log(spread)) @ strength

        return Evidence(by_map, strength.sum(), -np.log(radio_map.spread[cell, heard]) @ strength)

    def most_information(self, xy_m: np.ndarray) -> np.ndarray:
        """What endless readings at this place would tell (2, 2), since their persistent errors remain."""
        if self._position_variance is not None:
            return np.eye(2) / (PRIOR_PERSISTENT_SHARE * self._position_variance)
        model, radio_map = self._site.model, self._site.radio_map
        variance = np.maximum(self._share, LEAST_PERSISTENT_SHARE) * model.sigma**2
        jacobian = model.linearise(xy_m)[1]
        if radio_map is not None:
            cell, step_m = radio_map.cells(xy_m), max(radio_map.correlation_m / 2, radio_map.grid.cell_m)
            ahead, behind = radio_map.offset[
                radio_map.cells(xy_m + step_m * np.array([np.eye(2), -np.eye(2)]))
            ]
            jacobian = jacobian + (ahead - behind) / (2 * step_m)
            mapped = max(radio_map.persistent_share, LEAST_PERSISTENT_SHARE) * model.sigma**2
            variance = (mapped + radio_map.unmapped[cell] * (variance - mapped)) * radio_map.spread[cell] ** 2
        heard = self._heard_s > self._heard_s.max() - LATELY_HEARD_S
        jacobian = model.whiten(jacobian, heard / np.sqrt(variance))
        return gram(jacobian, jacobian)

    def is_one_curve(self) -> bool:
        """Whether all that has been heard is one anchor's range or bearing, which singles out no place."""
        heard = np.flatnonzero(np.isfinite(self._heard_s))
        if self._position_variance is not None or len(heard) != 1:
            return False
        return self._site.anchors[heard[0]].kind in ("range", "tdoa", "aoa")

    def _learn_share(self, means: np.ndarray, counts: np.ndarray, again: np.ndarray) -> None:
        """Where the site does not say: what successive readings do not differ by, they share."""
        model = self._site.model
        changes = (model.residual(means, self._last) / model.sigma)[again]
        self._pairs += len(changes)
        self._fresh += np.minimum(changes**2 / (1 / counts[again] + 1 / self._last_counts[again]), 9).sum()
        self._share[self._unstated] = max(1 - self._fresh / self._pairs, LEAST_PERSISTENT_SHARE)

    def _of_positions(self, rows: Positions, speed_m_s: float) -> Evidence:
        gap_s = np.diff(rows.time_s, prepend=self._heard_s[0])
        self._heard_s[0] = rows.time_s[-1]
        strength = 1 / _variance(PRIOR_PERSISTENT_SHARE, CORRELATION_M / speed_m_s, gap_s, 1)
        variance = position_sigma_m(self._site, rows) ** 2
        self._position_variance = float(variance[-1])

        def log_likelihood(xy_m: np.ndarray) -> np.ndarray:
            squared = ((xy_m[:, None] - rows.xy_m) ** 2).sum(axis=-1) / variance
            return -4 * np.log1p(squared / 6) @ strength  # Student-t with 6 degrees of freedom

        return Evidence(log_likelihood, strength.sum())


def position_sigma_m(site: Site, rows: Positions) -> np.ndarray:
    return np.where(rows.sigma_m > 0, rows.sigma_m, site.position_sigma_m)


def channel_means(site: Site, rows: Readings) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's mean reading (0 if not heard) and its count. Angles are averaged across their wrap."""
    size = site.model.size
    counts, means = np.bincount(rows.anchor, minlength=size), np.zeros(size)
    means[rows.anchor] = rows.value
    if counts.max() > 1:
        each = np.tile(means, (len(rows), 1))
        each[np.arange(len(rows)), rows.anchor] = rows.value
        means += site.model.residual(each, means).sum(axis=0) / np.maximum(counts, 1)
    return means, counts


def _robust(log_density: np.ndarray, z: np.ndarray) -> np.ndarray:
    outlier = np.abs(z)
    outlier *= -1 / OUTLIER_SIGMAS
    outlier += math.log(OUTLIER_SHARE / OUTLIER_SIGMAS / 2)
    return np.maximum(log_density, outlier, out=outlier)


def _variance(
    share: np.ndarray | float, persistence_s: np.ndarray | float, gap_s: np.ndarray, counts: np.ndarray | int
) -> np.ndarray:
    """In sigmas squared: that of an independent reading which would tell as much as this mean does."""
    lasting_s = np.minimum(np.maximum(persistence_s, PERSISTENCE_S[0]), PERSISTENCE_S[1])
    return (1 - share) / counts + share / np.tanh(np.maximum(gap_s, 1e-3) / (2 * lasting_s))
