"""Times as users give them: seconds, Unix time, a date or a time of day."""

import math
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from crbtrack.errors import InputError

UNIX_FROM_S = 1e8  # 1973: no recording is this long, so a larger time is a date
LARGEST_S = 1e11  # the year 5138, or 1973 in milliseconds
CLOCK_CHANGE_S = 7200  # the most that summer time moves a clock by
DAY_NUMBERS = (40_000, 60_000)  # a spreadsheet's dates from 2009 to 2064
BRIEF = 10  # few recordings last under this many seconds, or over this many days
DATE_LENGTH = len("2025-03-01")
FORMS = "seconds, Unix time or ISO 8601, such as 2025-03-01T14:30:05.2+01:00"
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(:[0-5]\d(?:[.,]\d+)?)?\s*(?:([AP])\.?\s?M\.?)?", re.IGNORECASE)
YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
NAMED_MONTH = re.compile(
    rf"(?:[A-Z]+,? )??(?:(\d\d?)[- ])?({'|'.join(MONTHS)})[A-Z]*(?: +(\d\d?),)?[- ](\d{{4}})"
)


def parse_time(value: object, day_first: bool | None = None) -> float:
    """Seconds, from a number or from text. A time of day becomes seconds since midnight.

    A date becomes Unix time; with no zone, it is in this computer's.
    The error's message follows a name and "is", as in f"time_s is {error}".
    """
    text = str(value).strip()
    if (clock := TIME_OF_DAY.fullmatch(text)) and clock[3]:
        return 3600 * _hour(clock) + 60 * int(clock[2]) + float(clock[3][1:].replace(",", "."))
    if not is_number(text):
        return _unix_time(text, day_first)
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


def is_date(text: str) -> bool:
    """Whether this valid time is neither a number nor only a time of day."""
    return not is_number(text) and not TIME_OF_DAY.fullmatch(text.strip())


def lacks_zone(text: str, day_first: bool | None = None) -> bool:
    """Whether this valid time is a date with no zone."""
    return is_date(text) and _date(text, day_first).tzinfo is None


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """What the first date that can be read in only one way, such as 13/03/2025, says of them all."""
    for text in texts:
        if (date := YEAR_LAST.match(text.strip())) and max(int(date[1]), int(date[2])) > 12:
            return int(date[1]) > 12
    return None


def clocks_change(first_s: float, last_s: float) -> bool:
    """Whether this computer's zone changes its offset in or near this span."""
    around_s = np.linspace(first_s - CLOCK_CHANGE_S, last_s + CLOCK_CHANGE_S, 1000)
    return len({time.localtime(max(at_s, 0)).tm_gmtoff for at_s in around_s}) > 1


def are_day_numbers(times_s: np.ndarray) -> bool:
    """Whether these look like a spreadsheet's dates, which count days."""
    low, high = np.nanmin(times_s), np.nanmax(times_s)
    brief = len(times_s) > 1 and DAY_NUMBERS[0] < low < DAY_NUMBERS[1] and high - low < BRIEF
    return bool(brief and (np.abs(times_s.round(4) - times_s) > 1e-9).any())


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


def _hour(clock: re.Match[str]) -> int:
    return int(clock[1]) % 12 + 12 * (clock[4] in "Pp") if clock[4] else int(clock[1])


def _date(text: str, day_first: bool | None) -> datetime:
    """Respelt as ISO 8601, for the standard library to read."""
    text = re.sub(r" ?(UTC|GMT|Z)$", "Z", text.strip().upper())
    if date := YEAR_FIRST.match(text):
        year, month, day = map(int, date.groups())
    elif date := NAMED_MONTH.match(text):
        year, month, day = int(date[4]), MONTHS.index(date[2]) + 1, int(date[1] or date[3] or 0)
    elif date := YEAR_LAST.match(text):
        month, day, year = map(int, date.groups())
        if day_first is None and day != month and (day_first := day_comes_first([text])) is None:
            raise ValueError(text)
        day, month = (month, day) if day_first else (day, month)
    else:
        return datetime.fromisoformat(text)
    rest = text[date.end() :].lstrip("T_, ")
    if clock := TIME_OF_DAY.match(rest):
        rest = f"{_hour(clock):02}:{clock[2]}{clock[3] or ''}{rest[clock.end() :].strip()}"
    return datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{rest}".removesuffix("T"))


def _unix_time(text: str, day_first: bool | None) -> float:
    shown = repr(text[:60])
    try:
        date = _date(text, day_first)
        seconds, second_reading_s = date.timestamp(), date.replace(fold=1).timestamp()
    except (ValueError, OverflowError, OSError):
        own_order = day_comes_first([text])
        if None not in (day_first, own_order) and own_order != day_first:
            cause = f"but other dates begin with their {'day' if day_first else 'month'}"
        elif re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d\b", text):
            cause = "a date whose year has two digits, so year, day and month could be swapped"
        elif YEAR_LAST.match(text) and day_first is None and own_order is None:
            cause = "a date that does not begin with its year, so day and month could be swapped"
        elif re.match(r"\d\d?:\d\d(?![:\d])", text):
            cause = "a time of day that lacks its hours or its seconds, as a spreadsheet may leave it"
        else:
            cause = "not a time"
        raise InputError(f"{shown}, {cause}. Give {FORMS}.") from None
    if len(text) <= DATE_LENGTH or (":" not in text and NAMED_MONTH.match(text.upper())):
        raise InputError(f"{shown}, a date with no time of day. Give {FORMS}.")
    if seconds != second_reading_s:
        raise InputError(f"{shown}, in the hour when the clocks change. Add its zone, such as +01:00.")
    return seconds
