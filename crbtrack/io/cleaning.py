"""Which readings can be used: those of a known anchor, with a value that its kind can take."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.ids import id_key
from crbtrack.radio.readings import Readings
from crbtrack.site import Site

WEAKEST_DBM = -200.0  # far below any receiver's floor; loggers use it, and 0 or more, for "not heard"
LOUDER_THAN_1_M_DB = 30.0  # a tag at a few centimetres
SHORT_M = 30.0  # real WiFi ranges have been 23 m short, so a small negative range is only noise
LONG_M = 100.0  # more than a reflection adds
NOISE_SIGMAS = 10.0
NAMED = 5  # how many unknown anchors a message lists
REMEMBERED = 1000  # unknown anchors, so that a stream of strangers cannot fill the memory
UNKNOWN = -1

logger = logging.getLogger(__name__)


class Sieve:
    """Matches anchors' ids, judges values, and counts what it leaves out."""

    def __init__(self, site: Site) -> None:
        self._site = site
        keys = [id_key(anchor.id).casefold() for anchor in site.anchors]
        uses = Counter(keys)
        self._by_key = {key: channel for channel, key in enumerate(keys) if uses[key] == 1}
        across_m = _across_m(site)
        limits = [(-math.inf, math.inf) if site.own_model else _limits(a, across_m) for a in site.anchors]
        self._low, self._high = np.array([*limits, (math.nan, math.nan)]).T  # the last is for UNKNOWN
        self.unknown: Counter[str] = Counter()
        """Readings by the id of an anchor that the site lacks."""
        self.kept = self.impossible = self.empty = self.repeats = 0
        self._first_impossible = ""

    def channel(self, anchor: str) -> int:
        """The anchor's index in the site, or UNKNOWN. Case matters only between two ids that differ by it."""
        exact = self._site.channels.get(anchor)
        return self._by_key.get(id_key(anchor).casefold(), UNKNOWN) if exact is None else exact

    def admit(self, anchor: str, value: float) -> int | None:
        """One reading's channel, or None if it is left out. Only the first of each fault is logged."""
        channel = self.channel(anchor)
        if self._low[channel] < value < self._high[channel]:
            self.kept += 1
            return channel
        if math.isnan(value):
            self.empty += 1
        elif channel != UNKNOWN:
            if not self.impossible:
                self._first_impossible = self._describe(channel, value)
                logger.warning("Leaving out impossible values, such as %s.", self._first_impossible)
            self.impossible += 1
        else:
            name = str(anchor) if anchor in self.unknown or len(self.unknown) < REMEMBERED else "..."
            if name not in self.unknown and len(self.unknown) < NAMED:
                logger.warning(
                    "Leaving out anchor %r, which %s lacks. %s", name, self._site.name, self._hint(name)
                )
            self.unknown[name] += 1
        return None

    def readings(self, tag: str, time_s: float, values: Mapping[str, float | None]) -> Readings:
        """One tag's usable values at one time, given by anchor id. NaN or None is a missing reading."""
        if not math.isfinite(time_s):
            raise InputError(f"A reading's time must be finite, not {time_s}.")
        try:
            given = [(name, float(value)) for name, value in values.items() if value is not None]
        except (TypeError, ValueError) as error:
            raise InputError(f"Readings are numbers by anchor id: {error}.") from None
        kept = [(channel, value) for name, value in given if (channel := self.admit(name, value)) is not None]
        anchor, value = np.array(kept, float).reshape(-1, 2).T
        return Readings.of(np.full(len(kept), time_s), tag, anchor=anchor.astype(np.int32), value=value)

    def admit_all(
        self, anchors: Sequence[str], codes: np.ndarray, values: np.ndarray, lines: np.ndarray
    ) -> np.ndarray:
        """The channel of each reading, whose anchor is `anchors[code]`; UNKNOWN for one that is left out."""
        channels = np.array([self.channel(name) for name in anchors], np.int32)[codes]
        kept = values > self._low[channels]
        kept &= values < self._high[channels]
        out = np.flatnonzero(~kept)
        given = out[~np.isnan(values[out])]
        impossible, strangers = given[channels[given] != UNKNOWN], given[channels[given] == UNKNOWN]
        if len(impossible) and not self.impossible:
            row = impossible[0]
            self._first_impossible = f"{self._describe(channels[row], values[row])} on line {lines[row]}"
        counts = np.bincount(codes[strangers])
        self.unknown.update({anchors[code]: int(counts[code]) for code in np.flatnonzero(counts).tolist()})
        self.kept += len(values) - len(out)
        self.empty += len(out) - len(given)
        self.impossible += len(impossible)
        channels[out] = UNKNOWN
        return channels

    def summary(self) -> str:
        """What has been left out, in one line, or "" if nothing."""
        names = [name for name, _ in self.unknown.most_common(NAMED)]
        listed = ", ".join(repr(name[:40]) for name in names) + (", ..." if len(self.unknown) > NAMED else "")
        counts = (
            (self.unknown.total(), f"from unknown anchors ({listed})"),
            (self.impossible, f"with an impossible value (the first is {self._first_impossible})"),
            (self.empty, "with no value"),
            (self.repeats, "repeated exactly"),
        )
        if not (left_out := sum(count for count, _ in counts)):
            return ""
        causes = "; ".join(f"{count:,} {cause}" for count, cause in counts if count)
        hint = f" {self._site.name} has no anchor {names[0][:40]!r}. {self._hint(names[0])}" if names else ""
        return f"left out {left_out:,} of {left_out + self.kept - self.repeats:,} readings: {causes}.{hint}"

    def conclude(self, source: object) -> None:
        """At a file's end: report once what was left out, and refuse a file that is of no use."""
        if self.impossible > self.kept:  # the few that pass are then as wrong as the rest
            raise InputError(
                f"{source}: most values are impossible: {self.summary()} "
                "Check the anchors' kind, and that values are in dBm, metres or degrees."
            )
        if not self.kept:
            raise InputError(f"{source}: no usable readings: {self.summary() or 'the table has no rows.'}")
        if summary := self.summary():
            logger.warning("%s: %s", source, summary)

    def _describe(self, channel: int, value: float) -> str:
        anchor = self._site.anchors[channel]
        unit = {"rss": " dBm", "range": " m", "tdoa": " m", "aoa": " degrees", None: ""}[anchor.kind]
        return f"{value:g}{unit} from {anchor.id!r}"

    def _hint(self, name: str) -> str:
        for own in self._site.channels:
            if name.isdigit() and own.lstrip("0") == name.lstrip("0"):
                return f"Did you mean {own!r}? A spreadsheet drops leading zeros unless the column is text."
        return suggest(name[:100], self._site.channels)


def repeats(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Which rows equal an earlier one in every column."""
    flat = [axis for column in columns for axis in np.atleast_2d(column.T)]
    again, mixed = np.zeros(len(flat[0]), bool), np.zeros(len(flat[0]), np.uint64)
    # Sorting one hash a row is ten times faster than sorting the rows, and leaves few to compare.
    for column in flat:
        mixed ^= column.view(f"u{column.itemsize}")
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    hashes = np.sort(mixed)
    if not (hashes[1:] == hashes[:-1]).any():
        return again
    del hashes
    order = np.argsort(mixed, kind="stable")
    pairs = np.flatnonzero(np.diff(mixed[order]) == 0)
    earlier, later = order[pairs], order[pairs + 1]
    bits = (column.view(f"u{column.itemsize}") for column in flat)  # so that NaN equals NaN
    again[later] = np.all([column[earlier] == column[later] for column in bits], axis=0)
    return again


def _across_m(site: Site) -> float:
    places = [anchor.position_m[:2] for anchor in site.anchors]
    if site.polygon is not None:
        places += [site.polygon.bounds[:2], site.polygon.bounds[2:]]
    return float(np.hypot(*np.ptp(places, axis=0))) if places else 0.0


def _limits(anchor: Anchor, across_m: float) -> tuple[float, float]:
    """Possible values lie strictly between these."""
    slack = NOISE_SIGMAS * (anchor.sigma or 0.0) + abs(anchor.bias_m)
    farthest_m = 2 * across_m + LONG_M + slack  # a tag may be heard from outside the area
    match anchor.kind:
        case "rss":
            at_1_m = -math.inf if anchor.rss_at_1m_dbm is None else anchor.rss_at_1m_dbm
            return WEAKEST_DBM, max(0.0, at_1_m + LOUDER_THAN_1_M_DB)
        case "range":
            return -SHORT_M - slack, farthest_m
        case "tdoa":
            return -farthest_m, farthest_m
        case "aoa":
            return -361.0 - slack, 361.0 + slack
    return -math.inf, math.inf
