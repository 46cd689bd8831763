"""What a tag's readings say about where it is, allowing for outliers and for errors that persist."""

import math
from collections.abc import Callable

import numpy as np

from crbtrack.radio.readings import Heard, Positions, Readings
from crbtrack.site import Site

LogLikelihood = Callable[[np.ndarray], np.ndarray]
"""From floor points (n, 2) to (n,), up to a constant."""

UNSTATED_SIGMA_M = 1.0  # of a commercial system's position that comes with none
PERSISTENCE_S = 2.5  # shadowing changes over about 3 m, which a walker covers in this time
PRIOR_PERSISTENT_SHARE, PRIOR_PAIRS = 0.4, 20  # of the variance, until successive readings show otherwise
LEAST_PERSISTENT_SHARE = 0.02  # no model is exact
SUCCESSIVE_S = 1.2  # readings further apart than this are not compared
OUTLIER_SHARE, OUTLIER_SIGMAS = 0.03, 8.0


class RadioEvidence:
    """One tag's. A reading counts for less when its anchor has just been heard and shares its error."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._heard_s = np.full(max(len(site.anchors), 1), -np.inf)
        self._last = np.zeros(len(site.anchors))
        self._pairs, self._fresh = float(PRIOR_PAIRS), PRIOR_PAIRS * (1 - PRIOR_PERSISTENT_SHARE)

    def of(self, rows: Heard) -> LogLikelihood:
        """For rows close enough in time to be taken as made at one place. Call it once, in time order."""
        return self._of_positions(rows) if isinstance(rows, Positions) else self._of_readings(rows)

    def _of_readings(self, rows: Readings) -> LogLikelihood:
        model, time_s = self._site.model, float(rows.time_s[-1])
        means, counts = channel_means(self._site, rows)
        heard, gap_s = counts > 0, time_s - self._heard_s
        if (pairs := heard & (gap_s < SUCCESSIVE_S)).any():
            changes = (model.residual(means, self._last) / model.sigma)[pairs]
            self._pairs += len(changes)
            self._fresh += np.minimum(changes**2 / 2, 9).sum()
        self._last[heard], self._heard_s[heard] = means[heard], time_s
        persistent = max(1 - self._fresh / self._pairs, LEAST_PERSISTENT_SHARE)
        variance = (1 - persistent) / np.maximum(counts, 1) + persistent * _repeats(gap_s)
        strength, weights = heard / variance, heard / model.sigma

        def log_likelihood(xy_m: np.ndarray) -> np.ndarray:
            z = model.whiten(model.residual(means, model.predict(xy_m)), weights)
            outlier = math.log(OUTLIER_SHARE / OUTLIER_SIGMAS / 2) - np.abs(z) / OUTLIER_SIGMAS
            return np.maximum(model.noise.log_density(z), outlier) @ strength

        return log_likelihood

    def _of_positions(self, rows: Positions) -> LogLikelihood:
        gap_s = np.diff(rows.time_s, prepend=self._heard_s[0])
        self._heard_s[0] = rows.time_s[-1]
        strength = 1 / (1 - PRIOR_PERSISTENT_SHARE + PRIOR_PERSISTENT_SHARE * _repeats(gap_s))
        variance = np.nan_to_num(rows.sigma_m, nan=UNSTATED_SIGMA_M) ** 2

        def log_likelihood(xy_m: np.ndarray) -> np.ndarray:
            squared = ((xy_m[:, None] - rows.xy_m) ** 2).sum(axis=-1) / variance
            return -4 * np.log1p(squared / 6) @ strength  # Student-t with 6 degrees of freedom

        return log_likelihood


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


def _repeats(gap_s: np.ndarray) -> np.ndarray:
    """How many readings this far apart tell as much about a persistent error as one independent reading."""
    return 1 / np.tanh(np.maximum(gap_s, 1e-3) / (2 * PERSISTENCE_S))
