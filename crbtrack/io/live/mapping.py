"""One `[[source]]` table at work: it turns a maker's messages into reports."""

import cmath
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from crbtrack.errors import InputError
from crbtrack.io.columns import loose_id
from crbtrack.io.live.conditions import condition
from crbtrack.io.live.paths import MISSING, Finder, Scope, finder
from crbtrack.io.live.presets import with_preset
from crbtrack.io.live.reports import Report, as_id, as_number, as_time_s, with_floor
from crbtrack.io.live.topics import Topic
from crbtrack.io.site_schema_sources import PER_SECOND, UNITS, SourceKeys, check_source
from crbtrack.radio.anchors import MAX_WINDOW_S

KEY, KEY_PATH = "key", "{key}"  # an entry's key, where `each` is an object
UNFIT = "entries that do not fit their source"

Levels = Mapping[str, str] | re.Match[str]


class LeftOut(NamedTuple):
    fate: str
    """What it is counted as."""
    cause: str = ""
    """Empty if it is to be expected, and needs no notice."""


class SourceMapping:
    """Made from a table's own keys. An error's message has no place before it, and no full stop."""

    def __init__(self, own: Mapping[str, Any]) -> None:
        self.keys = keys = SourceKeys.model_validate(with_preset(own))
        check_source(keys)
        self.gives_positions = bool(keys.x)
        self._scale, self._per_second = UNITS[keys.unit][0], PER_SECOND[keys.time_unit]
        self._turn, self._origin = cmath.rect(1, math.radians(keys.rotation_deg)), complex(*keys.origin_m)
        with _about("topic"):
            self.topics = [Topic(pattern) for pattern in _listed(keys.topic)]
        self._names = sorted(set.intersection(*[set(topic.names) for topic in self.topics] or [set()]))
        self.needs_topic = False
        self._each = self._finder("each", keys.each) if keys.each else None
        self._names += [KEY] * bool(keys.each)
        self._where = {path: self._filter(path, wanted) for path, wanted in keys.where.items()}
        self._tag, self._anchor = self._id("tag", keys.tag), self._id("anchor", keys.anchor)
        self._value, self._x, self._y, self._sigma, self._time = (
            self._finder(key, getattr(keys, key)) for key in ("value", "x", "y", "sigma", "time")
        )
        self._floor, self._z = self._finder("floor", keys.floor), self._finder("z", keys.z)
        self._floors = {loose_id(name.strip()): id_ for name, id_ in keys.floors.items()}
        self._window_s, self._windows = self._windows_of(keys.window_s)

    def levels(self, topic: str) -> Levels | None:
        """The topic's named levels, or None if a message on it is not this source's."""
        if not (topic and self.topics):
            return None if self.needs_topic else {}
        for own in self.topics:
            if match := own.match(topic):
                return match
        return None

    def read(self, holder: Any, message: Any, levels: Levels) -> list[Report | LeftOut]:
        """`holder` is the message or, if that is a list, one of its items."""
        scope = (holder, holder, message, levels)
        if not self._each:
            return [self._entry(scope)]
        entries = self._each(scope)
        if not isinstance(entries, list | dict):
            return [self._filtered(scope) or LeftOut(UNFIT, f"it has no list at {self.keys.each}")]
        named = levels.groupdict() if isinstance(levels, re.Match) else levels
        pairs = entries.items() if isinstance(entries, dict) else (("", entry) for entry in entries)
        return [self._entry((entry, holder, message, {**named, KEY: key})) for key, entry in pairs]

    def _entry(self, scope: Scope) -> Report | LeftOut:
        for judge in self._where.values():
            if left_out := judge(scope):
                return left_out
        try:
            return self._position(scope) if self.gives_positions else self._reading(scope)
        except InputError as error:
            return LeftOut(UNFIT, str(error))

    def _filtered(self, scope: Scope) -> LeftOut | None:
        """By the conditions that are about the message, and so can be judged with no entries."""
        for path, judge in self._where.items():
            if path.startswith(("$", "{")) and path != KEY_PATH and (left_out := judge(scope)):
                return left_out
        return None

    def _reading(self, scope: Scope) -> Report:
        window_s = self._window_s
        for find, its_window_s in self._windows:
            if find(scope) is not MISSING:
                window_s = its_window_s
                break
        values = {self._anchor(scope): self._measure(self._value(scope), self.keys.value)}
        return Report(self._tag(scope), self._stamp_s(scope), values, None, window_s)

    def _position(self, scope: Scope) -> Report:
        keys, sigma = self.keys, self._sigma(scope)
        x, y = self._measure(self._x(scope), keys.x), self._measure(self._y(scope), keys.y)
        place = self._origin + self._turn * complex(x, -y if keys.flip_y else y)
        sigma_m = math.nan if sigma is MISSING else self._measure(sigma, keys.sigma)
        report = Report(self._tag(scope), self._stamp_s(scope), {}, (place.real, place.imag, sigma_m))
        report = with_floor(report, self._floor(scope), self._z(scope), self._scale)
        return report._replace(floor=self._floors.get(loose_id(report.floor), report.floor))

    def _measure(self, found: Any, path: str) -> float:
        if found is MISSING:
            raise InputError(f"it has no {path}")
        return as_number(found, path) * self._scale

    def _stamp_s(self, scope: Scope) -> float | None:
        if (found := self._time(scope)) is MISSING or found in (None, ""):
            return None
        if (stamp_s := as_time_s(found, self._per_second)) is None:
            keys = self.keys
            raise InputError(f"{keys.time} is neither a date nor a time in {keys.time_unit} (see time_unit)")
        return stamp_s

    def _finder(self, key: str, path: str) -> Finder:
        if not path:
            return lambda _: MISSING
        self.needs_topic |= path.startswith("{") and not (self.keys.each and path == KEY_PATH)
        with _about(key):
            return finder(path, self._names)

    def _filter(self, path: str, wanted: Any) -> Callable[[Scope], LeftOut | None]:
        with _about(f"where.{path[:60]}"):
            holds = condition(wanted)
        find, filtered = self._finder("where", path), LeftOut(f"filtered out by where.{path}")
        # A mistyped path would silence the source, so an absent field is shown unless that is the test.
        absent = (
            filtered if isinstance(wanted, dict) and "not" in wanted else LeftOut(UNFIT, f"it has no {path}")
        )

        def judge(scope: Scope) -> LeftOut | None:
            return None if holds(found := find(scope)) else absent if found is MISSING else filtered

        return judge

    def _id(self, key: str, paths: str | list[str]) -> Callable[[Scope], str]:
        parts = [(self._finder(key, path), path) for path in _listed(paths)]
        if len(parts) == 1:
            [(find, path)] = parts
            return lambda scope: as_id(find(scope), path)
        return lambda scope: as_id("-".join(as_id(find(scope), path) for find, path in parts), key)

    def _windows_of(self, given: Any) -> tuple[float | None, list[tuple[Finder, float]]]:
        """The window of every reading, or the window that each field's presence stands for."""
        if given == "":
            return None, []
        for seconds in given.values() if isinstance(given, dict) else [given]:
            if type(seconds) not in (int, float) or not 0 <= seconds <= MAX_WINDOW_S:
                raise InputError(f"window_s takes a number from 0 to {MAX_WINDOW_S:g}, or a table of them")
        if isinstance(given, dict):
            return None, [(self._finder("window_s", path), float(seconds)) for path, seconds in given.items()]
        return float(given), []


def _listed(given: str | list[str]) -> list[str]:
    return given if isinstance(given, list) else [given] if given else []


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
