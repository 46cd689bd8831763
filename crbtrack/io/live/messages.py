"""The forms that live readings come in. An error never quotes a message, which may be anyone's."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from crbtrack.errors import InputError
from crbtrack.io.columns import NO_VALUE, plain_name
from crbtrack.io.les_log import les_values
from crbtrack.io.readings_file import LONE_TAG
from crbtrack.io.table_text import cells_of
from crbtrack.io.tables import OTHER_TIME_NAMES, SEPARATORS
from crbtrack.io.times import FORMS, UNIX_FROM_S, parse_time
from crbtrack.io.writing import unguarded

MAX_MESSAGE_CHARACTERS = 65_536
MAX_ID_CHARACTERS = 200
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
ESPRESENSE_TOPIC = re.compile(r"(?:.*/)?espresense/devices/([^/]+)/([^/]+)")
ESPRESENSE_4_WINDOW_S = 15.0  # its firmware's `rssi` is a trimmed mean over this long


class Report(NamedTuple):
    """What one message says of one tag: values by anchor id, or a position."""

    tag: str
    stamp_s: float | None
    values: Mapping[str, float]
    position_m: tuple[float, float, float] | None = None
    """x, y and sigma, which is NaN if not stated."""
    window_s: float | None = None
    """The time before the message over which the values were averaged. None leaves that to the site."""


def json_reports(text: str | bytes, topic: str = "") -> list[Report]:
    """From one object or a list of them, in our own form or, on its topics, ESPresense's."""
    device = ESPRESENSE_TOPIC.fullmatch(topic)
    if topic.startswith("espresense/") and not device:
        return []  # its nodes' status and settings
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise InputError(f"it is over the limit of {MAX_MESSAGE_CHARACTERS:,} characters")
    try:
        content = json.loads(text, parse_int=str, parse_float=str)  # an id keeps all of its digits
    except (ValueError, RecursionError):
        raise InputError("it is not JSON") from None
    items = content if isinstance(content, list) else [content]
    if not all(isinstance(item, dict) for item in items):
        raise InputError("it is not a JSON object")
    if device:
        tag, node = _id(device[1], "the device"), _id(device[2], "the node")
        return [_espresense_report(tag, node, item) for item in items]
    return [_report({plain_name(key): value for key, value in item.items()}) for item in items]


class Lines:
    """Reads a stream's lines: JSON, the rows of a table after its header, or a DWM1001's `les` or `lec`."""

    def __init__(self, is_anchor: Callable[[str], bool]) -> None:
        self._is_anchor, self._separator = is_anchor, ""
        self._names: list[str] = []
        self._anchors: dict[int, str] = {}
        self._titles: list[str] = []

    def reports(self, line: str) -> list[Report]:
        line = line.replace("\0", "")  # a serial port sends these as it wakes
        text = line.strip()
        if not text.strip(f'{SEPARATORS}" '):
            return []
        if ("]=" in text or "DIST," in text) and (ranges := les_values(text)):
            return [Report(LONE_TAG, None, ranges)]
        if self._separator:
            return self._row(cells_of(line, self._separator))
        if text.startswith(("{", "[")):
            return json_reports(text)
        if with_topic := re.fullmatch(r"(\S+) (\{.*)", text):  # as `mosquitto_sub -v` prints it
            return json_reports(with_topic[2], with_topic[1])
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
        return [_report(fields, self._separator == ";")]

    def _has_one_tag(self) -> bool:
        """Any other column may be what tells several tags apart."""
        known = {"", "time_s", "anchor", "value", "window_s", "x_m", "y_m", "z_m", "sigma_m"}
        known.update(OTHER_TIME_NAMES)
        return all(name in known or at in self._anchors for at, name in enumerate(self._names))


def _espresense_report(tag: str, node: str, fields: Mapping[str, Any]) -> Report:
    """Messages name no version. Only version 4 sends `rxAdj`; version 3 sends `raw`, and a fresh `rssi`."""
    window_s = ESPRESENSE_4_WINDOW_S if "rxAdj" in fields else 0.0 if "raw" in fields else None
    return Report(tag, None, {node: _number(fields.get("rssi", "?"), "rssi")}, window_s=window_s)


def _report(fields: Mapping[str, Any], decimal_comma: bool = False) -> Report:
    def number(name: str) -> float:
        return _number(fields.get(name), name, decimal_comma)

    tag, stamp_s = _id(fields.get("tag"), "tag"), _stamp_s(fields)
    window_s = None if math.isnan(stated_s := number("window_s")) else stated_s
    if isinstance(values := fields.get("values"), dict):
        numbers = {_id(a, "an anchor"): _number(v, "a value", decimal_comma) for a, v in values.items()}
        return Report(tag, stamp_s, numbers, window_s=window_s)
    if "anchor" in fields and "value" in fields:
        return Report(tag, stamp_s, {_id(fields["anchor"], "anchor"): number("value")}, window_s=window_s)
    if "x_m" in fields and "y_m" in fields:
        return Report(tag, stamp_s, {}, (number("x_m"), number("y_m"), number("sigma_m")))
    raise InputError("it needs anchor and value, or values, or x_m and y_m")


def _id(value: object, name: str) -> str:
    text = value.strip() if isinstance(value, str) else ""
    if not (text and len(text) <= MAX_ID_CHARACTERS and not UNPRINTABLE.search(text)):
        raise InputError(
            f"{name} is missing, or is not printable text of up to {MAX_ID_CHARACTERS} characters"
        )
    return text


def _number(value: object, name: str, decimal_comma: bool = False) -> float:
    text = unicodedata.normalize("NFKC", str(value)).replace("−", "-").replace("_", "?")
    if text.lower() in NO_VALUE:
        return math.nan
    if not decimal_comma and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{name} has a comma that may mark decimals or thousands")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{name} is not a number") from None


def _stamp_s(fields: Mapping[str, Any]) -> float | None:
    name = next((name for name in ("time_s", *OTHER_TIME_NAMES) if fields.get(name) not in (None, "")), None)
    if name is None:
        return None
    try:
        stamp_s = parse_time(_number(fields[name], name) / 1000 if name == "time_ms" else fields[name])
    except InputError:
        raise InputError(f"{name} is not {FORMS} (milliseconds go in time_ms)") from None
    if name not in ("time_s", "time_ms") and stamp_s < UNIX_FROM_S:
        raise InputError(f"{name} is in an unknown unit: name it time_s or time_ms")
    return stamp_s
