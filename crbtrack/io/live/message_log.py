"""A saved file of JSON messages, one a line, as a table of readings."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from crbtrack.errors import InputError
from crbtrack.io.columns import Table
from crbtrack.io.live.clock import SenderClocks
from crbtrack.io.live.decoding import UNREADABLE, json_reports, mappings_of, split_line
from crbtrack.io.live.floors import on_floors
from crbtrack.io.live.mapping import LeftOut
from crbtrack.io.live.notices import notice
from crbtrack.io.live.reports import Report
from crbtrack.io.table_text import head_of
from crbtrack.io.writing import text_cell
from crbtrack.site import Site

SUFFIXES = (".jsonl", ".ndjson")
READING_COLUMNS = ["line", "time_s", "tag", "anchor", "value", "window_s"]
POSITION_COLUMNS = ["line", "time_s", "tag", "x_m", "y_m", "sigma_m", "floor"]
UNTIMED = LeftOut("with no time", "it has no time, which mosquitto_sub -F '%U %t %p' would add")

logger = logging.getLogger(__name__)


def is_message_log(path: Path, data: bytes) -> bool:
    """A table may have a line of JSON as its title."""
    lines = [split_line(line.strip()) is not None for line in head_of(data) if line.strip()]
    return sum(lines) > (0 if path.suffix.lower() in SUFFIXES else len(lines) / 2)


def message_table(path: Path, data: bytes, site: Site) -> Table:
    """What gives no readings is left out, as it would be live, and reported in one warning."""
    text, columns = io.StringIO(), None
    writer, clocks = csv.writer(text, delimiter="\t", lineterminator="\n"), SenderClocks()
    counts, notices = Counter[str](), dict[str, str]()
    for number, received_s, topic, payload, reports, left_out in _messages(data, site):
        for report in reports:
            own_columns = POSITION_COLUMNS if report.position_m else READING_COLUMNS
            if report.stamp_s is None and received_s is None:
                left_out.append(UNTIMED)
            elif own_columns is not (columns := columns or own_columns):
                left_out.append(LeftOut("of the other kind", "readings and positions cannot be mixed"))
            else:
                for anchor, cells in _cells(report):
                    time_s = received_s if report.stamp_s is None else report.stamp_s
                    if report.stamp_s is not None and received_s is not None:
                        time_s = clocks.time_s((report.tag, anchor), report.stamp_s, received_s)
                    if time_s is None:
                        left_out.append(LeftOut("too late"))
                    else:
                        writer.writerow([number, f"{time_s:.4f}", text_cell(report.tag), *cells])
        for fate, cause in left_out:
            counts[fate] += 1
            if cause and fate not in notices:
                notices[fate] = f" Line {number}: {notice(cause, payload, topic)}"
    summary = "; ".join(f"{count:,} {fate}" for fate, count in counts.items())
    summary = f"left out {summary or 'nothing'}.{''.join(notices.values())}"
    if not (columns and text.tell()):
        raise InputError(f"{path}: no usable readings: {summary}")
    if counts:
        logger.warning("%s: %s", path, summary)
    table = Table(path, text.getvalue().encode(), [], "\t", columns, columns)
    table.lines = table.numbers("line").astype(int)
    return table


def _messages(
    data: bytes, site: Site
) -> Iterator[tuple[int, float | None, str, str, list[Report], list[LeftOut]]]:
    mappings = mappings_of(site)
    for number, raw in enumerate(io.BytesIO(data), 1):
        if line := raw.decode().strip():
            received_s, topic, payload = split_line(line) or (None, "", line)
            left_out: list[LeftOut] = []
            try:
                reports = on_floors(json_reports(payload, topic, mappings, left_out), site, left_out)
            except InputError as error:
                reports, left_out = [], [LeftOut(UNREADABLE, str(error))]
            yield number, received_s, topic, payload, reports, left_out


def _cells(report: Report) -> Iterator[tuple[str, list[str]]]:
    """With four decimals, which no reader of tables takes for thousands."""
    if report.position_m:
        yield "", [*(f"{number:.4f}" for number in report.position_m), text_cell(report.floor)]
    window = "" if report.window_s is None else f"{report.window_s:.4f}"
    for anchor, value in report.values.items():
        yield anchor, [text_cell(anchor), f"{value:.4f}", window]
