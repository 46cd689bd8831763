"""A DWM1001 tag's `les` log: `CD37[0.00,0.00,2.10]=2.80 ... le_us=3387 est[1.9,1.9,0.1,91]`."""

import math
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.columns import Table
from crbtrack.io.table_text import JOIN, Block, TableText, gathered
from crbtrack.io.times import lacks_zone, parse_time

RANGE = re.compile(r"\b([0-9A-Fa-f]{4})\[[-\d., ]+\]=(-?\d+\.\d+)")
SETTING = re.compile(r"\b(rate_hz|start|tag) *= *(\d{4}-\d\d-\d\d \d\d:\S+|\S+)")
COLUMNS = ("time_s", "tag", "anchor", "value")
BLOCK_ROWS = 4096


def is_les_log(text: TableText) -> bool:
    return any("]=" in line and RANGE.search(line[:1000]) for line in text.head)


def les_values(line: str) -> dict[str, float]:
    """One line's ranges in metres, by anchor id. A prompt or another command's output has none."""
    return {anchor: float(value) for anchor, value in RANGE.findall(line)}


def les_table(text: TableText, lone_tag: str) -> tuple[Table, bool]:
    """The log as a table of readings, and whether its `start` is a date with no zone.

    The tag prints no time. Either the logger puts one before each line, or a line above gives `rate_hz`.
    """
    above = next(index for index, line in enumerate(text.head) if RANGE.search(line[:1000]))
    settings = dict(SETTING.findall("".join(text.head[:above])))
    start = settings.get("start", "0")
    try:
        start_s, rate_hz = parse_time(start), float(settings.get("rate_hz", "nan").replace(",", "."))
    except InputError as error:
        raise InputError(f"{text.path}: start is {error}") from None
    except ValueError:
        rate_hz = 0.0
    if "rate_hz" in settings and not 0 < rate_hz < math.inf:
        raise InputError(f"{text.path}: rate_hz is {settings['rate_hz']!r}, not a positive number.")
    rows = _rows(text, settings.get("tag", lone_tag), start_s, rate_hz)
    blocks = (_block(some) for some in iter(lambda: list(islice(rows, BLOCK_ROWS)), []))
    columns, lines = gathered(blocks, len(COLUMNS))
    table = Table(text.path, dict(zip(COLUMNS, columns, strict=True)), lines, " ")
    return table, "rate_hz" in settings and lacks_zone(start)


def _rows(
    text: TableText, tag: str, start_s: float, rate_hz: float
) -> Iterator[tuple[int, str, str, str, str]]:
    updates = 0
    for number, line in enumerate(text.lines(), 1):
        if not (first := RANGE.search(line)):
            continue
        stamp = line[: first.start()].replace("dwm>", "").strip(' \t[]:;,>-|"')
        if not math.isnan(rate_hz):
            stamp = f"{start_s + updates / rate_hz:.6f}"
        elif not stamp:
            raise InputError(
                f"{text.path}, line {number}: this `les` line has no time. Have the logger begin each "
                "line with one, or add a first line with the tag's update rate, such as: rate_hz=10"
            )
        updates += 1
        for anchor, value in les_values(line).items():
            yield number, stamp, tag, anchor, str(value)


def _block(rows: list[tuple[int, str, str, str, str]]) -> Block:
    lines, *columns = zip(*rows, strict=True)
    return Block([JOIN.join(cells) for cells in columns], np.array(lines, np.int32))
