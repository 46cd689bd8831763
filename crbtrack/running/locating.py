"""Positions from radio alone, with no camera."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.fusion.estimate import Estimate, location_of, unknown_location
from crbtrack.fusion.fix_window import FixWindow
from crbtrack.fusion.inbox import Inbox
from crbtrack.fusion.mode import PATIENCE_S
from crbtrack.fusion.radio_filter import RadioFilter
from crbtrack.fusion.results import Location
from crbtrack.geometry.ellipse import chi_square
from crbtrack.radio.readings import Heard
from crbtrack.site import Site

METHODS = ("filter", "paper")
LISTED_S = 60.0  # a silent tag is reported as unknown for this long, and then left out until it is heard
PARTICLES = 1000  # with no video to keep up with, enough that chance adds nothing to the error
LEAST_EVERY_S = 0.01  # a walker moves 1.4 cm in this time


class Locator:
    """Give it readings with `hear`, a few or a whole recording's, and ask where the tags are with `at`."""

    def __init__(self, site: Site, method: str = "filter", level: float = 0.95) -> None:
        if method not in METHODS:
            raise InputError(f"There is no method {method!r}. {suggest(method, METHODS)}")
        chi_square(level)
        self.site, self.method, self.level, self.time_s = site, method, level, -math.inf
        self._inbox = Inbox()
        self._followers: dict[str, RadioFilter | FixWindow] = {}
        self._heard_s: dict[str, float] = {}

    def hear(self, readings: Heard) -> None:
        """Queue readings. Each is used by the first `at` that is not before it."""
        self._inbox.add(readings)

    def at(self, time_s: float) -> list[Location]:
        """Every tag heard lately, from the readings up to this time. Times must not go back."""
        if not self.time_s <= time_s < math.inf:
            raise InputError(f"Time must be finite and not go back: {time_s:g} s after {self.time_s:g} s.")
        self.time_s = time_s
        for tag, rows in self._inbox.take(time_s).items():
            if tag not in self._followers:
                self._followers[tag] = self._follower(tag, float(rows.time_s[0]))
            self._followers[tag].hear(rows)
            self._heard_s[tag] = max(float(rows.time_s[-1]), self._heard_s.get(tag, -math.inf))
        locations = []
        for tag, heard_s in list(self._heard_s.items()):
            if time_s - heard_s <= PATIENCE_S:
                locations.append(self._followers[tag].location(time_s, self.level))
                continue
            locations.append(unknown_location(tag, time_s))
            if time_s - heard_s >= LISTED_S:
                del self._heard_s[tag], self._followers[tag]
        return locations

    def _follower(self, tag: str, time_s: float) -> RadioFilter | FixWindow:
        if self.method == "paper":
            return FixWindow(self.site, tag)
        return RadioFilter(self.site, tag, time_s, PARTICLES)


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
        tags = (_smoothed(site, tag, rows, every_s, level) for tag, rows in readings.by_tag())
        return heapq.merge(*tags, key=lambda at: at.time_s)
    locator.hear(readings)
    return (at for time_s in ticks(readings.time_s, every_s) for at in locator.at(time_s))


def _smoothed(site: Site, tag: str, rows: Heard, every_s: float, level: float) -> Iterator[Location]:
    """One filter runs forward and one back, and each reading counts in only one of them at a time."""
    times_s = list(ticks(rows.time_s, every_s))
    reverse = replace(rows[::-1], time_s=-rows.time_s[::-1])
    later = list(_estimates(site, tag, reverse, [-time_s for time_s in reversed(times_s)], "left"))
    for time_s, past in zip(times_s, _estimates(site, tag, rows, times_s, "right"), strict=True):
        future = later.pop()
        both = past.joined(future) if past and future else past or future
        yield location_of(site, tag, time_s, both, level)


def _estimates(
    site: Site, tag: str, rows: Heard, times_s: list[float], side: Literal["left", "right"]
) -> Iterator[Estimate | None]:
    radio, first = RadioFilter(site, tag, float(rows.time_s[0]), PARTICLES), 0
    for time_s, end in zip(times_s, rows.time_s.searchsorted(times_s, side), strict=True):
        radio.hear(rows[first:end])
        first = end
        yield radio.estimate(time_s) if end and time_s - rows.time_s[end - 1] <= PATIENCE_S else None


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
