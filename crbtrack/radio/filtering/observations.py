"""A tag's readings as observations: one value for each channel that was heard at about one time."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crbtrack.radio.readings import Heard, Positions, Readings

if TYPE_CHECKING:
    from crbtrack.site import Site

SUCCESSIVE_S = 2.5  # three readings that span more than this differ by the walk, not only by noise
PRIOR_WORTH = 15.0  # of the stated variance, in readings
MOST_WORTH = 300.0  # readings remembered, so that a change of pocket or of place is followed
SPIKE_SQUARED_SIGMAS = 9.0


class Observation(NamedTuple):
    """Arrays have an entry for every channel: each anchor, or x and y of a system's positions."""

    time_s: float
    heard: np.ndarray
    """The indices of the channels that were heard."""
    values: np.ndarray
    counts: np.ndarray
    """How many readings each value is the mean of."""
    sigma: np.ndarray
    window_s: np.ndarray | None
    """The time before `time_s` over which the receiver averaged each value, if any did."""


def observations(site: "Site", rows: Heard, together_s: float) -> Iterator[Observation]:
    """Readings within `together_s` of each other are taken to be made at one place."""
    first = 0
    while first < len(rows):
        end = int(rows.time_s.searchsorted(rows.time_s[first] + together_s, side="right"))
        group, first = rows[first:end] if end - first < len(rows) else rows, end
        time_s = float(group.time_s.mean())
        if isinstance(group, Positions):
            storeys = site.sheet.storeys(group.xy_m)
            group = group if storeys.min() == storeys.max() else group[storeys == storeys[-1]]
            sigma_m = np.sqrt(np.mean(position_sigma_m(site, group) ** 2))
            counts, sigma = np.full((2, 2), [[len(group)], [sigma_m]])
            yield Observation(time_s, np.arange(2), group.xy_m.mean(axis=0), counts, sigma, None)
        else:
            values, counts = channel_means(site, group)
            yield Observation(
                time_s, np.flatnonzero(counts), values, counts, site.model.sigma, _windows_s(site, group)
            )


def position_sigma_m(site: "Site", rows: Positions) -> np.ndarray:
    return np.where(rows.sigma_m > 0, rows.sigma_m, site.position_sigma_m)


def channel_means(site: "Site", rows: Readings) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's mean reading (0 if not heard) and its count. Angles are averaged across their wrap."""
    size = site.model.size
    counts, means = np.bincount(rows.anchor, minlength=size), np.zeros(size)
    means[rows.anchor] = rows.value
    if counts.max() > 1:
        each = np.tile(means, (len(rows), 1))
        each[np.arange(len(rows)), rows.anchor] = rows.value
        means += site.model.residual(each, means).sum(axis=0) / np.maximum(counts, 1)
    return means, counts


def _windows_s(site: "Site", rows: Readings) -> np.ndarray | None:
    windows_s = np.zeros(site.model.size)
    windows_s[rows.anchor] = rows.windows_s(site.windows_s)
    return windows_s if windows_s.any() else None


class WhiteNoise:
    """The part of a tag's errors that is new in each reading: its variance is `factor` times the stated one.

    It is measured by how far a reading lies from the line through its neighbours, which a steady walk and
    the errors that belong to a place both leave alone.
    """

    def __init__(self, size: int) -> None:
        self.factor, self.usual_factor, self._worth = 1.0, 1.0, PRIOR_WORTH
        self._times_s, self._counts = np.full((2, size), -math.inf), np.ones((2, size))
        self.values, self._last_change = np.zeros((2, size))

    @property
    def heard_s(self) -> np.ndarray:
        """When each channel was last heard, with `values`."""
        return self._times_s[1]

    def learn(self, observation: Observation, change: np.ndarray, stated: np.ndarray) -> None:
        """For each heard channel: its `change` since `values`, and the `stated` variance in that unit."""
        time_s, heard = observation.time_s, observation.heard
        times_s, counts, count = self._times_s[:, heard], self._counts[:, heard], observation.counts[heard]
        close = (times_s[0] > time_s - SUCCESSIVE_S) & (change != 0)
        if close.any() and observation.window_s is None:
            first_s, middle_s = np.where(close, times_s - time_s, -1)
            late = 1 - middle_s / np.minimum(first_s, -1e-6)
            off_line = (1 - late) * self._last_change[heard] - late * change
            squared = off_line**2 / (stated * ((1 - late) ** 2 / counts[0] + 1 / counts[1] + late**2 / count))
            close &= squared < SPIKE_SQUARED_SIGMAS * max(self.factor, 1)
            self._worth += close.sum()
            self.factor += float((squared - self.factor) @ close) / min(
                self._worth, max(MOST_WORTH, len(close))
            )
            self.usual_factor += float((squared - self.usual_factor) @ close) / min(
                self._worth, 20 * MOST_WORTH
            )
        self._times_s[0, heard], self._times_s[1, heard] = times_s[1], time_s
        self._counts[:, heard] = counts[1], count
        self._last_change[heard], self.values[heard] = change, observation.values[heard]
