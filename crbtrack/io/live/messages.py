"""The lines that live readings come in. An error never quotes a line, which may be anyone's."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from crbtrack.errors import InputError
from crbtrack.io.columns import plain_name
from crbtrack.io.les_log import les_values
from crbtrack.io.live.decoding import json_reports, split_line
from crbtrack.io.live.mapping import LeftOut, SourceMapping
from crbtrack.io.live.reports import Report, own_report
from crbtrack.io.readings_file import LONE_TAG
from crbtrack.io.table_text import cells_of
from crbtrack.io.tables import OTHER_TIME_NAMES, SEPARATORS
from crbtrack.io.writing import unguarded

__all__ = ["Lines", "Report", "json_reports"]


class Lines:
    """Reads a stream's lines: JSON, the rows of a table after its header, or a DWM1001's `les` or `lec`."""

    def __init__(self, is_anchor: Callable[[str], bool], mappings: Sequence[SourceMapping] = ()) -> None:
        self._is_anchor, self._mappings, self._separator = is_anchor, mappings, ""
        self._names: list[str] = []
        self._anchors: dict[int, str] = {}
        self._titles: list[str] = []

    def reports(self, line: str, left_out: list[LeftOut] | None = None) -> list[Report]:
        line = line.replace("\0", "")  # a serial port sends these as it wakes
        text = line.strip()
        if not text.strip(f'{SEPARATORS}" '):
            return []
        # First, so that no text in a message passes for a `les` line, and no header stops later messages.
        if "{" in text and (message := split_line(text)):
            received_s, topic, payload = message
            reports = json_reports(payload, topic, self._mappings, left_out)
            if received_s is None:
                return reports
            return [one._replace(stamp_s=received_s) if one.stamp_s is None else one for one in reports]
        if ("]=" in text or "DIST," in text) and (ranges := les_values(text)):
            return [Report(LONE_TAG, None, ranges)]
        if self._separator:
            return self._row(cells_of(line, self._separator))
        if text.startswith(("{", "[")):
            return json_reports(text, "", self._mappings, left_out)
        if with_topic := re.fullmatch(r"(\S+) (\{.*|\[\])", text):
            return json_reports(with_topic[2], with_topic[1], self._mappings, left_out)
        if text.startswith("dwm>") or any(self._take_header(text, mark) for mark in SEPARATORS):
            return []
        raise InputError("it is not JSON, a `les` line, or a header such as time_s,tag,anchor,value")

    def _take_header(self, line: str, separator: str) -> bool:
        titles = [cell.strip() for cell in cells_of(line, separator)]
        names = [plain_name(title) for title in titles]
        anchors = {
            at: unguarded(title) for at, title in enumerate(titles) if self._is_anchor(unguarded(title))
        }
        if {"anchor", "value"} <= set(names):
            anchors = {}
        elif not (
            {"x_m", "y_m"} <= set(names) or (anchors and {"tag", "time_s", *OTHER_TIME_NAMES} & {*names})
        ):
            return False
        self._separator, self._titles, self._names, self._anchors = separator, titles, names, anchors
        return True

    def _row(self, cells: list[str]) -> list[Report]:
        cells = [cell.strip() for cell in cells]
        if cells == self._titles:
            return []
        if len(cells) < len(self._names) or any(cells[len(self._names) :]):
            raise InputError(f"it has {len(cells)} cells, and the header has {len(self._names)}")
        cells = [unguarded(cell) for cell in cells]
        fields: dict[str, Any] = {"tag": LONE_TAG} if self._has_one_tag() else {}
        fields |= zip(self._names, cells, strict=False)
        if self._anchors:
            fields["values"] = {anchor: cells[at] for at, anchor in self._anchors.items() if cells[at]}
        return [own_report(fields, self._separator == ";")]

    def _has_one_tag(self) -> bool:
        """Any other column may be what tells several tags apart."""
        known = {"", "time_s", "anchor", "value", "window_s", "x_m", "y_m", "z_m", "sigma_m"}
        known.update(["floor"] if "x_m" in self._names else [])
        known.update(OTHER_TIME_NAMES)
        return all(name in known or at in self._anchors for at, name in enumerate(self._names))
