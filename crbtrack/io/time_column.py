"""A table's column of times, in any form, as seconds."""

import math
import re
from contextlib import suppress

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io import columns
from crbtrack.io.columns import NO_VALUE, Table, plain_name
from crbtrack.io.table_text import as_numpy
from crbtrack.io.times import (
    DATE_LENGTH,
    LARGEST_S,
    UNIX_FROM_S,
    are_day_numbers,
    clocks_change,
    day_comes_first,
    is_date,
    is_number,
    lacks_zone,
    parse_time,
)

COLUMN = "time_s"
DATE_LIKE = re.compile(r"\d[-/:T]\d|^\d+\.\d\d?\.\d")
ROUNDED = re.compile(r"\d([.,]\d{1,6})?[eE]\+\d+")  # a Unix time in this form is good to 1,000 s at best


def read_times(table: Table, allow_empty: bool = False) -> tuple[np.ndarray, bool]:
    """Each row's seconds, and whether they were dates with no zone."""
    row, cell = next((found for found in table.having(COLUMN) if found[1].lower() not in NO_VALUE), (0, ""))
    if DATE_LIKE.search(cell):
        return _iso_dates(table, cell) or _dates(table, row, allow_empty)
    times_s, title = table.numbers(COLUMN, allow_empty=allow_empty), plain_name(table.titles[COLUMN])
    if not cell:
        return times_s, False
    if title == "time_ms":
        times_s /= 1000
    elif are_day_numbers(times_s):
        fix = "Format the column as yyyy-mm-dd hh:mm:ss.000, or round seconds to four decimals"
        raise table.bad(COLUMN, row, f"which looks like a spreadsheet's day number. {fix}")
    short = next((at for at, _ in table.having(COLUMN, "+") if times_s[at] >= UNIX_FROM_S), None)
    if short is not None and all(ROUNDED.fullmatch(text) for _, text in table.having(COLUMN, "+")):
        fix = "Use the logger's own file, or format the column to show every digit before saving"
        raise table.bad(COLUMN, short, f"a Unix time that a spreadsheet has rounded. {fix}")
    if (large := np.abs(times_s) >= LARGEST_S).any():
        fix = "" if title == "time_ms" else ". If it is in milliseconds, name the column time_ms"
        raise table.bad(COLUMN, int(large.argmax()), f"too large for a time{fix}")
    if title not in (COLUMN, "time_ms") and times_s[row] < UNIX_FROM_S:
        raise table.bad(COLUMN, row, "in an unknown unit. Name the column time_s or time_ms")
    return times_s, False


def _iso_dates(table: Table, first: str) -> tuple[np.ndarray, bool] | None:
    """`_dates` at speed, for a long column of plain ISO 8601 during which the clocks do not change."""
    if len(table) < columns.MANY_ROWS:
        return None
    from pyarrow import compute, timestamp

    with suppress(ValueError):
        cells, first_s, zoneless = table.cells(COLUMN), parse_time(first), lacks_zone(first)
        stamps = cells.cast(timestamp("ns", None if zoneless else "UTC")).cast("int64")
        times_s = as_numpy(stamps) // 1000 / 1e6
        times_s += round(first_s - times_s[0])  # the offset of this computer's zone, for dates that have none
        has_clock = as_numpy(compute.binary_length(cells)).min() > DATE_LENGTH
        if has_clock and not (zoneless and clocks_change(times_s.min(), times_s.max())):
            return times_s, zoneless
    return None


def _dates(table: Table, first: int, allow_empty: bool) -> tuple[np.ndarray, bool]:
    texts, codes = table.coded(COLUMN)
    if "date" in table and not is_date(texts[codes[first]]):
        pairs = zip(table.text("date"), table.text(COLUMN), strict=True)
        texts, codes = [f"{date} {time}" if time else "" for date, time in pairs], np.arange(len(table))
    day_first, times_s, usual = day_comes_first(texts), np.full(len(texts), math.nan), ""
    for code, text in enumerate(texts):
        if allow_empty and text.lower() in NO_VALUE:
            continue
        try:
            times_s[code] = parse_time(text, day_first)
            form = _form(text, day_first)
            if form != (usual := usual or form):
                zones = "zone" in form and "zone" in usual
                has = "a date" if "zone" in usual and not zones else usual
                fix = "Give every time its zone, such as Z or +01:00" if zones else "Use one form"
                raise InputError(f"{text!r}, but line {table.lines[first]} has {has}. {fix}.")
        except InputError as error:
            place = table.place(int(np.argmax(codes == code)))
            raise InputError(f"{place}: {table.titles[COLUMN]} is {error}") from None
    return times_s[codes], usual == "no time zone"


def _form(text: str, day_first: bool | None) -> str:
    if not is_date(text):
        return "a number" if is_number(text) else "a time of day"
    return "no time zone" if lacks_zone(text, day_first) else "a time zone"
