"""A DWM1001 tag's log of ranges, in either of its forms.

`les`: `CD37[0.00,0.00,2.10]=2.80 ... le_us=3387 est[1.9,1.9,0.1,91]`
`lec`: `DIST,4,AN0,CD37,0.00,0.00,2.10,2.80,...,POS,1.9,1.9,0.1,91`
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.io.columns import Table
from crbtrack.io.table_text import head_of
from crbtrack.io.times import lacks_zone, parse_time

LES = re.compile(r"\b([0-9A-Fa-f]{4})\[[-\d., ]+\]=(-?\d+\.\d+)")
LEC = re.compile(r"\bAN\d+,([0-9A-Fa-f]{4})(?:,-?\d+\.\d+){3},(-?\d+\.\d+)")
BEGINNING = re.compile(rf"{LES.pattern}|\bDIST,\d+,{LEC.pattern}")
SETTING = re.compile(r"\b(rate_hz|start|tag) *= *(\d{4}-\d\d-\d\d \d\d:\S+|\S+)")
COLUMNS = ["line", "time_s", "tag", "anchor", "value"]


def is_les_log(data: bytes) -> bool:
    return any(BEGINNING.search(line[:1000]) for line in head_of(data))


def les_values(line: str) -> dict[str, float]:
    """One line's ranges in metres, by anchor id. A prompt or another command's output has none."""
    return {anchor: float(value) for anchor, value in LES.findall(line) or LEC.findall(line)}


def les_table(path: Path, data: bytes, lone_tag: str) -> tuple[Table, bool]:
    """The log as a table of readings, and whether its `start` is a date with no zone.

    The tag prints no time. Either the logger puts one before each line, or a line above gives `rate_hz`.
    """
    lines = data.decode().split("\n")
    above = next(index for index, line in enumerate(lines) if BEGINNING.search(line))
    settings = dict(SETTING.findall("\n".join(lines[:above])))
    start = settings.get("start", "0")
    try:
        start_s, rate_hz = parse_time(start), float(settings.get("rate_hz", "nan").replace(",", "."))
    except InputError as error:
        raise InputError(f"{path}: start is {error}") from None
    except ValueError:
        rate_hz = 0.0
    if "rate_hz" in settings and not 0 < rate_hz < math.inf:
        raise InputError(f"{path}: rate_hz is {settings['rate_hz']!r}, not a positive number.")
    rows = _rows(path, lines, settings.get("tag", lone_tag), start_s, rate_hz)
    table = Table(path, "".join(rows).encode(), [], "\t", COLUMNS, COLUMNS)
    table.lines = table.numbers("line").astype(int)
    return table, "rate_hz" in settings and lacks_zone(start)


def _rows(path: Path, lines: list[str], tag: str, start_s: float, rate_hz: float) -> Iterator[str]:
    updates = 0
    for number, line in enumerate(lines, 1):
        if not (first := BEGINNING.search(line)):
            continue
        stamp = line[: first.start()].replace("dwm>", "").strip(' \t[]:;,>-|"')
        if not math.isnan(rate_hz):
            stamp = f"{start_s + updates / rate_hz:.6f}"
        elif not stamp:
            form = "les" if first[1] else "lec"
            raise InputError(
                f"{path}, line {number}: this `{form}` line has no time. Have the logger begin each "
                "line with one, or add a first line with the tag's update rate, such as: rate_hz=10"
            )
        updates += 1
        for anchor, value in les_values(line).items():
            yield f"{number}\t{' '.join(stamp.split())}\t{tag}\t{anchor}\t{value}\n"
