"""Positions from radio alone, with no camera."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.ellipse import chi_square
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.filtering.placing import placed
from crbtrack.radio.fix_window import FixWindow
from crbtrack.radio.location import Location, on_plan
from crbtrack.radio.readings import Heard, Readings
from crbtrack.radio.tags import Presence, TagRegistry
from crbtrack.site import Site

METHODS = ("filter", "paper")
LISTED_S = 60.0  # a silent tag is reported as unknown for this long, and then left out until it is heard
LEAST_EVERY_S = 0.01  # a walker moves 1.4 cm in this time


class Locator:
    """Give it readings with `hear`, a few or a whole recording's, and ask where the tags are with `at`."""

    def __init__(self, site: Site, method: str = "filter", level: float = 0.95) -> None:
        if method not in METHODS:
            raise InputError(f"There is no method {method!r}. {suggest(method, METHODS)}")
        chi_square(level)
        self.site, self.method, self.level, self.time_s = site, method, level, -math.inf
        self._tags, self._monitor = TagRegistry(), SiteMonitor(site)
        self._followers: dict[str, RadioFilter | FixWindow] = {}

    def hear(self, readings: Heard) -> None:
        """Queue readings. Each is used by the first `at` that is not before it."""
        self._tags.queue(readings.on_sheet(self.site.sheet))

    def faulty_anchors(self) -> list[str]:
        """Those that disagree with the others, and are left out for now."""
        return self._monitor.faulty_anchors()

    def at(self, time_s: float) -> list[Location]:
        """Every tag heard lately, from the readings up to this time. Times must not go back."""
        if not self.time_s <= time_s < math.inf:
            raise InputError(f"Time must be finite and not go back: {time_s:g} s after {self.time_s:g} s.")
        self.time_s = time_s
        heard = self._tags.take(time_s)
        self._monitor.effort.share_among(len(self._followers.keys() | heard.keys()))
        for tag, rows in heard.items():
            if tag not in self._followers:
                is_paper = self.method == "paper"
                self._followers[tag] = (
                    FixWindow(self.site, tag) if is_paper else RadioFilter(self._monitor, tag, rows)
                )
            self._followers[tag].hear(rows)
        locations = [
            Location.unknown(time_s, tag)
            if self._tags[tag].has_lapsed(time_s)
            else on_plan(follower.location(time_s, self.level), self.site.sheet)
            for tag, follower in self._followers.items()
        ]
        for tag in self._tags.expire(time_s, LISTED_S):
            del self._followers[tag]
        return locations


def locate(
    site: Site,
    readings: Heard,
    every_s: float = 1.0,
    method: str = "filter",
    *,
    smooth: bool = False,
    level: float = 0.95,
) -> Iterator[Location]:
    """Check the inputs at once, then yield each tag's location at each multiple of `every_s`."""
    if not LEAST_EVERY_S <= every_s < math.inf:
        raise InputError(f"Positions are at least {LEAST_EVERY_S} s apart, not {every_s:g} s.")
    if smooth and method == "paper":
        raise InputError("Smoothing is part of the filter; the paper's method uses only the latest readings.")
    locator = Locator(site, method, level)
    if smooth:
        monitors = SiteMonitor(site), SiteMonitor(site, is_quiet=True)
        for monitor in monitors:
            monitor.effort.share_among(len(readings.tags))
        tags = (
            _smoothed(monitors, tag, rows, every_s, level)
            for tag, rows in readings.on_sheet(site.sheet).by_tag()
        )
        return heapq.merge(*tags, key=lambda at: at.time_s)
    locator.hear(readings)
    return (at for time_s in ticks(readings.time_s, every_s) for at in locator.at(time_s))


def _smoothed(
    monitors: tuple[SiteMonitor, SiteMonitor], tag: str, rows: Heard, every_s: float, level: float
) -> Iterator[Location]:
    """One filter runs forward and one back, and each reading counts in only one of them at a time."""
    site, times_s = monitors[0].site, list(ticks(rows.time_s, every_s))
    reverse = replace(rows, time_s=-(rows.time_s - _windows_s(site, rows)))[::-1].in_order()
    later = list(_estimates(monitors[1], tag, reverse, [-time_s for time_s in reversed(times_s)], "left"))
    for time_s, (past, fits) in zip(
        times_s, _estimates(monitors[0], tag, rows, times_s, "right"), strict=True
    ):
        future, will_fit = later.pop()
        both = past.joined(future, site.sheet) if past and future else past or future
        yield (
            placed(site, both, tag, time_s, level)
            if both and fits and will_fit
            else Location.unknown(time_s, tag)
        )


def _windows_s(site: Site, rows: Heard) -> np.ndarray | float:
    return rows.windows_s(site.windows_s) if isinstance(rows, Readings) else 0.0


def _estimates(
    monitor: SiteMonitor, tag: str, rows: Heard, times_s: list[float], side: Literal["left", "right"]
) -> Iterator[tuple[Estimate | None, bool]]:
    """Each time's estimate, and False if the readings allow no place in the area."""
    radio, presence, first = RadioFilter(monitor, tag, rows), Presence(), 0
    for time_s, end in zip(times_s, rows.time_s.searchsorted(times_s, side), strict=True):
        if end > first:
            radio.hear(rows[first:end])
            presence.hear(rows.time_s[first:end])
        first = end
        yield (
            (None, True)
            if presence.has_lapsed(time_s)
            else (radio.estimate(time_s), radio.integrity.is_placed)
        )


def ticks(heard_s: np.ndarray, every_s: float) -> Iterator[float]:
    """The multiples of `every_s` from the first reading to just after the last, but none in long silences."""
    if not len(heard_s):
        return
    breaks = np.flatnonzero(np.diff(heard_s) > LISTED_S + 2 * every_s)
    ends_s = [*(heard_s[breaks] + LISTED_S), heard_s[-1]]
    for first_s, end_s in zip(heard_s[[0, *(breaks + 1)]], ends_s, strict=True):
        for count in range(_first_tick(first_s, every_s), _first_tick(end_s, every_s) + 1):
            yield _tick_s(count, every_s)


def _first_tick(time_s: float, every_s: float) -> int:
    count = math.floor(time_s / every_s)
    return count + (_tick_s(count, every_s) < float(time_s))


def _tick_s(count: int, every_s: float) -> float:
    return round(count * every_s, 6)  # so that 3 x 0.1 is the 0.3 that a file holds
