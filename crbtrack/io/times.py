"""Times as users give them: seconds, Unix time or ISO 8601."""

import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter

import numpy as np

from crbtrack.errors import InputError

UNIX_FROM_S = 1e8  # 1973: no recording is this long, so a larger time is a date
LARGEST_S = 1e11  # the year 5138, or 1973 in milliseconds
CLOCK_CHANGE_S = 7200  # the most that summer time moves a clock by
DAY_NUMBERS = (40_000, 60_000)  # a spreadsheet's dates from 2009 to 2064
BRIEF = 10  # few recordings last under this many seconds, or over this many days
DATE_LENGTH = len("2025-03-01")
FORMS = "seconds, Unix time or ISO 8601, such as 2025-03-01T14:30:05.2+01:00"


def parse_time(value: object) -> float:
    """Seconds, from a number or from text. A date becomes Unix time; with no zone, it is in this computer's.

    The error's message follows a name and "is", as in f"time_s is {error}".
    """
    text = str(value).strip()
    if not is_number(text):
        return _unix_time(text)
    seconds = float(text.replace(",", "."))
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        fixes = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise InputError(f"{text!r}, which is ambiguous. Write {fixes}.")
    if not math.isfinite(seconds):
        raise InputError(f"{text!r}, not a time. Give {FORMS}.")
    if abs(seconds) >= LARGEST_S:
        raise InputError(f"{text!r}, too large for seconds. If it is in milliseconds, divide it by 1000.")
    return seconds


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def lacks_zone(text: str) -> bool:
    """Whether this valid time is a date with no zone."""
    return not is_number(text) and _date(text).tzinfo is None


def iso_times(texts: Sequence[str], zoneless: bool) -> np.ndarray | None:
    """`parse_time` at speed, if all are plain ISO 8601 of one kind and the clocks do not change."""
    try:
        dates = list(map(datetime.fromisoformat, texts))
        seconds = np.fromiter(map(datetime.timestamp, dates), float, len(dates))
        around_s = np.arange(
            seconds.min() - CLOCK_CHANGE_S, seconds.max() + 2 * CLOCK_CHANGE_S, CLOCK_CHANGE_S
        )
        steady = not zoneless or len({time.localtime(at_s).tm_gmtoff for at_s in around_s[:10_000]}) == 1
    except (ValueError, OverflowError, OSError):
        return None
    alike = list(map(attrgetter("tzinfo"), dates)).count(None) == (len(dates) if zoneless else 0)
    return seconds if steady and alike and min(map(len, texts)) > DATE_LENGTH else None


def spreadsheet_damage(first: str, times_s: np.ndarray) -> str | None:
    """What a spreadsheet has done to a column of times that begins with this cell, if they show it."""
    if len(times_s) < 2 or not first:
        return None
    low, high = np.nanmin(times_s), np.nanmax(times_s)
    if low == high and re.fullmatch(r"\d[.,]\d{1,5}[eE]\+?0?9", first):
        return "a Unix time that a spreadsheet has rounded. Save it with all its digits"
    brief = DAY_NUMBERS[0] < low < DAY_NUMBERS[1] and high - low < BRIEF
    if brief and (np.abs(times_s.round(4) - times_s) > 1e-9).any():
        return (
            "which looks like a spreadsheet's day number. Format the column as yyyy-mm-dd hh:mm:ss.000, "
            "or, if these are seconds, round them to four decimals"
        )
    return None


def show_time(time_s: float) -> str:
    """For a message: seconds, or a date in this computer's zone that `parse_time` reads back."""
    if not UNIX_FROM_S <= time_s < LARGEST_S:
        return f"{time_s:.1f} s"
    return datetime.fromtimestamp(time_s, UTC).astimezone().isoformat(timespec="milliseconds")


def show_span(first_s: float, last_s: float) -> str:
    if math.isinf(last_s):
        return f"from {show_time(first_s)} on"
    if max(first_s, last_s) < UNIX_FROM_S:
        return f"from {first_s:.1f} to {last_s:.1f} s"
    return f"from {show_time(first_s)} to {show_time(last_s)} (Unix time {first_s:.1f} to {last_s:.1f})"


def _date(text: str) -> datetime:
    plain = re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", text.strip().upper())
    return datetime.fromisoformat(re.sub(r" ?(UTC|GMT|Z)$", "Z", plain))


def _unix_time(text: str) -> float:
    shown = repr(text[:60])
    try:
        date = _date(text)
        seconds, second_reading_s = date.timestamp(), date.replace(fold=1).timestamp()
    except (ValueError, OverflowError, OSError):
        if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d", text):
            cause = "a date that does not begin with its year, so day and month could be swapped"
        elif re.match(r"\d\d?:\d\d", text):
            cause = "a time with no date"
        else:
            cause = "not a time"
        raise InputError(f"{shown}, {cause}. Give {FORMS}.") from None
    if len(text) <= DATE_LENGTH:
        raise InputError(f"{shown}, a date with no time of day. Give {FORMS}.")
    if seconds != second_reading_s:
        raise InputError(f"{shown}, in the hour when the clocks change. Add its zone, such as +01:00.")
    return seconds
