"""A tag's readings as observations: one value for each channel that was heard at about one time."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crbtrack.compiling import in_loops
from crbtrack.radio.readings import Heard, Positions, Readings

if TYPE_CHECKING:
    from crbtrack.site import Site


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
        time_s = float(group.time_s.sum()) / len(group)
        if isinstance(group, Positions):
            storeys = site.sheet.storeys(group.xy_m)
            group = group if storeys.min() == storeys.max() else group[storeys == storeys[-1]]
            sigma_m = np.sqrt(np.mean(position_sigma_m(site, group) ** 2))
            counts, sigma = np.full((2, 2), [[len(group)], [sigma_m]])
            yield Observation(time_s, np.arange(2), group.xy_m.mean(axis=0), counts, sigma, None)
        else:
            values, counts = channel_means(site, group)
            yield Observation(
                time_s, counts.nonzero()[0], values, counts, site.model.sigma, _windows_s(site, group)
            )


@in_loops
def since(then_s: float, now_s: float) -> float:
    """To a tenth of a millisecond, so that a clock in dates, which is coarser, draws the same particles."""
    return math.floor((now_s - then_s) * 1e4 + 0.49) / 1e4


def position_sigma_m(site: "Site", rows: Positions) -> np.ndarray:
    return np.where(rows.sigma_m > 0, rows.sigma_m, site.position_sigma_m)


def channel_means(site: "Site", rows: Readings) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's mean reading (0 if not heard) and its count. Angles are averaged across their wrap."""
    size = site.model.size
    counts, means = np.bincount(rows.anchor, minlength=size), np.zeros(size)
    means[rows.anchor] = rows.value
    if np.count_nonzero(counts) < len(rows):
        each = np.tile(means, (len(rows), 1))
        each[np.arange(len(rows)), rows.anchor] = rows.value
        means += site.model.residual(each, means).sum(axis=0) / np.maximum(counts, 1)
    return means, counts


def _windows_s(site: "Site", rows: Readings) -> np.ndarray | None:
    if not np.count_nonzero(own_s := rows.windows_s(site.windows_s)):
        return None
    windows_s = np.zeros(site.model.size)
    windows_s[rows.anchor] = own_s
    return windows_s if windows_s.any() else None
