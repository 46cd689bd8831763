"""Where radio alone puts each tag, as a smooth path and as fixes whose errors are nearly independent.

A smoother's path cuts corners, which would shrink the scale of the floor. So the readings are linearised
about it, and each tick gets the fix that its own readings give, with their Fisher information.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from crbtrack.geometry.ellipse import chi_square
from crbtrack.radio.averaging import path_times_s
from crbtrack.radio.filtering.error_model import ErrorModel
from crbtrack.radio.filtering.observations import observations
from crbtrack.radio.location import on_sheet
from crbtrack.radio.readings import Heard, Positions
from crbtrack.running.locating import locate
from crbtrack.site import Site
from crbtrack_calibration.auto.tracklets import TICK_S

DOF = 4.0  # of the Student-t law that weighs each reading
WIDEST_M = 30.0  # the standard deviation of a fix along a way in which the readings say nothing
TOGETHER_S = 0.1  # readings so near in time are made at one place
# In ticks. Errors that last so long belong to the place, and a walker has left only a part of them behind.
LAGS, KEPT_AT_LAGS = (2, 3), 0.6


class Fixes(NamedTuple):
    """Places are on the site's sheet, and NaN where the tag was not heard."""

    path_m: np.ndarray
    velocity_m_s: np.ndarray
    variance_m2: np.ndarray
    """Of the path, along each axis."""
    fix_m: np.ndarray
    covariance: np.ndarray
    """Of the fix."""
    shadow_m: np.ndarray
    """Times the wearer's heading, how far the fix moves for each dB that the body takes from the tag."""
    shared: np.ndarray
    """Multiplies the covariance, to count the errors that it shares with other fixes nearby."""


class _Linearised(NamedTuple):
    """One tag's observations."""

    time_s: np.ndarray
    normal: np.ndarray
    """(n, 2, 5): the information, then its products with the residuals and with the shadow along x and y."""
    errors: np.ndarray
    """(n, channels) in sigmas; 0 where not heard."""
    counts: np.ndarray
    """Of readings, for each anchor that ever heard the tag."""


class TagPaths:
    """A tag is an index into `tags`."""

    def __init__(self, site: Site, readings: Heard) -> None:
        self.tags = readings.tags
        self._start_s = (readings.time_s[0] // TICK_S - 1) * TICK_S
        self._ticks = int((readings.time_s[-1] - self._start_s) / TICK_S) + 4
        self._path = np.full((len(self.tags), self._ticks, 3), np.nan)
        for at in locate(site, readings, TICK_S, smooth=True):
            if not at.region.is_empty:
                variance_m2 = at.region.area / (np.pi * chi_square(0.95))
                tick = round((at.time_s - self._start_s) / TICK_S)
                self._path[self.tags.index(at.tag), tick] = *on_sheet(at, site.sheet), variance_m2
        self._velocity = np.nan_to_num(np.gradient(self._path[..., :2], TICK_S, axis=1))
        self._velocity[np.hypot(*self._velocity.T).T > WIDEST_M] = 0  # from one storey to another
        known = ErrorModel(site, isinstance(readings, Positions))
        keys, normals, counts, lagged = [], [np.zeros((1, 2, 5))], np.zeros(self._path.shape[:2]), np.zeros(2)
        for name, rows in readings.on_sheet(site.sheet).by_tag():
            tag = self.tags.index(name)
            if own := _linearised(site, known, rows, partial(self._between, self._path[..., :2], tag)):
                keys.append(self._key(tag, own.time_s))
                normals.append(own.normal)
                ticks = self._key(0, own.time_s).astype(int)
                counts[tag] = np.bincount(ticks, own.counts, self._ticks)
                lagged += _lagged_products(ticks, own.errors)
        # Running sums, so that a fix can be made of the readings about any time.
        self._keys, self._sums = np.concatenate([[], *keys]), np.concatenate(normals).cumsum(axis=0)
        stated = known.persistent_share[np.isfinite(known.persistent_share)]
        share = (
            np.median(stated) if len(stated) else np.clip(lagged[0] / (lagged[1] + 1) / KEPT_AT_LAGS, 0, 1)
        )
        self._shared = 1 + share * _nearby(self._path[..., :2], counts, known.correlation_m)

    def places(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's place and variance (tags, times, 3), and its velocity."""
        tags = np.arange(len(self.tags))[:, None]
        return self._between(self._path, tags, time_s), self._between(self._velocity, tags, time_s)

    def fixes(self, tag: np.ndarray, time_s: np.ndarray) -> Fixes:
        """Each from the readings of one tick, about its time."""
        first, end = self._keys.searchsorted(self._key(tag, time_s) + np.array([[-0.5], [0.5]]))
        normal = self._sums[end] - self._sums[first]
        covariance = np.linalg.inv(normal[..., :2] + np.eye(2) / WIDEST_M**2)
        moves_m = covariance @ normal[..., 2:]
        path, velocity = self._between(self._path, tag, time_s), self._between(self._velocity, tag, time_s)
        fix_m, shared = path[:, :2] + moves_m[..., 0], self._between(self._shared, tag, time_s)
        return Fixes(path[:, :2], velocity, path[:, 2], fix_m, covariance, moves_m[..., 1:], shared)

    def _key(self, tag: np.ndarray | int, time_s: np.ndarray) -> np.ndarray:
        """In ticks, with one tag's after another's."""
        return tag * self._ticks + np.clip((time_s - self._start_s) / TICK_S, 0, self._ticks - 1.001)

    def _between(self, values: np.ndarray, tag: np.ndarray | int, time_s: np.ndarray) -> np.ndarray:
        ticks = self._key(0, time_s)
        before, share = ticks.astype(int), (ticks % 1).reshape(*ticks.shape, *[1] * (values.ndim - 2))
        return values[tag, before] * (1 - share) + values[tag, before + 1] * share


def _linearised(
    site: Site, known: ErrorModel, rows: Heard, path_at: Callable[[np.ndarray], np.ndarray]
) -> _Linearised | None:
    heard = list(observations(site, rows, TOGETHER_S))
    windows_s = np.array([0 if one.window_s is None else one.window_s.max() for one in heard])
    times_s = path_times_s(np.array([one.time_s for one in heard]), windows_s)
    placed = np.flatnonzero(np.isfinite(path_at(times_s)).all(axis=(1, 2)))
    if not len(placed):
        return None
    placed = placed[times_s[placed].mean(axis=1).argsort()]
    paths_m, channels = path_at(times_s[placed]), np.arange(known.model.size)
    values, counts, sigma = np.array([(one.values, one.counts, one.sigma) for one in heard])[placed].swapaxes(
        0, 1
    )
    predicted = [known.predicted(known.open_model, channels, xy, 1.0)[0].T for xy in paths_m.swapaxes(0, 1)]
    residuals = np.mean([known.model.residual(values, one) for one in predicted], axis=0)
    for own in known.offset_channels:  # the tag's own strength, or delay
        if (is_heard := own & (counts > 0)).any():
            residuals -= own * np.median(residuals[is_heard])
    weights = np.sqrt(counts) / sigma
    errors = residuals * weights
    weights *= np.sqrt((DOF + 1) / (DOF + errors**2))
    jacobian = known.open_model.linearise(paths_m)[1].mean(axis=2)
    shadow = known.is_rss * jacobian / (2 * np.hypot(*jacobian) + 1e-9)  # a signal grows toward its anchor
    whitened = known.model.whiten(np.array([*jacobian, residuals, *shadow]), weights)
    normal = np.einsum("inc,jnc->nij", whitened[:2], whitened)
    each_anchor = counts.sum(axis=1) / counts.any(axis=0).sum()
    return _Linearised(times_s[placed].mean(axis=1), normal, errors, each_anchor)


def _nearby(places_m: np.ndarray, counts: np.ndarray, correlation_m: float) -> np.ndarray:
    """At each place, the sum of everyone's counts, each times its correlation with that place."""
    step_m = correlation_m / 2
    cells, cell = np.unique(np.nan_to_num(places_m // step_m).reshape(-1, 2), axis=0, return_inverse=True)
    tree = KDTree(cells * step_m)
    near = tree.sparse_distance_matrix(tree, 4 * correlation_m, output_type="ndarray")
    each = np.bincount(cell.ravel(), counts.ravel())[near["j"]] * np.exp(-near["v"] / correlation_m)
    return np.bincount(near["i"], each)[cell].reshape(counts.shape)


def _lagged_products(ticks: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The sums of each error times a later one of its channel, and times itself. Their ratio persists."""
    ticked = np.zeros((ticks[-1] + 1 + max(LAGS), errors.shape[1]))
    rows, channels = np.nonzero(errors)
    ticked[ticks[rows], channels] = np.clip(errors[rows, channels], -3, 3)
    products = np.array([ticked * np.roll(ticked, lag, axis=0) for lag in LAGS])
    return np.array([products.sum(), (ticked**2 * (products != 0)).sum()])
