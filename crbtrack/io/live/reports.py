"""What a message says, and the ids, numbers and times in it. An error never quotes the message."""

import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from crbtrack.errors import InputError
from crbtrack.io.columns import NO_VALUE
from crbtrack.io.tables import OTHER_TIME_NAMES
from crbtrack.io.times import FORMS, UNIX_FROM_S, parse_time

MAX_ID_CHARACTERS = 200
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Report(NamedTuple):
    """What one message says of one tag: values by anchor id, or a position."""

    tag: str
    stamp_s: float | None
    values: Mapping[str, float]
    position_m: tuple[float, float, float] | None = None
    """x, y and sigma, which is NaN if not stated."""
    window_s: float | None = None
    """The time before the message over which the values were averaged. None leaves that to the site."""
    floor: str = ""
    """The id of the position's floor. A site with several needs it, or else the height `z_m`."""
    z_m: float | None = None


def own_report(fields: Mapping[str, Any], decimal_comma: bool = False) -> Report:
    """From a JSON object or a table's row that has crbtrack's own names."""

    def number(name: str) -> float:
        return as_number(fields.get(name), name, decimal_comma)

    tag, stamp_s = as_id(fields.get("tag"), "tag"), _stamp_s(fields)
    window_s = None if math.isnan(stated_s := number("window_s")) else stated_s
    if isinstance(values := fields.get("values"), dict):
        numbers = {as_id(a, "an anchor"): as_number(v, "a value", decimal_comma) for a, v in values.items()}
        return Report(tag, stamp_s, numbers, window_s=window_s)
    if "anchor" in fields and "value" in fields:
        return Report(tag, stamp_s, {as_id(fields["anchor"], "anchor"): number("value")}, window_s=window_s)
    if "x_m" in fields and "y_m" in fields:
        report = Report(tag, stamp_s, {}, (number("x_m"), number("y_m"), number("sigma_m")))
        return with_floor(report, fields.get("floor"), fields.get("z_m"), decimal_comma=decimal_comma)
    raise InputError("it needs anchor and value, or values, or x_m and y_m")


def with_floor(
    report: Report, floor: object, z: object, unit_m: float = 1.0, decimal_comma: bool = False
) -> Report:
    """What cannot be read is left unsaid, since a site with one floor needs neither."""
    report = report._replace(floor=floor.strip()[: MAX_ID_CHARACTERS + 1] if isinstance(floor, str) else "")
    with suppress(InputError):
        if isinstance(z, str) and math.isfinite(z_m := as_number(z, "z", decimal_comma) * unit_m):
            return report._replace(z_m=z_m)
    return report


def as_id(value: object, name: str) -> str:
    text = value.strip() if isinstance(value, str) else ""
    if not (text and len(text) <= MAX_ID_CHARACTERS and (text.isprintable() or not UNPRINTABLE.search(text))):
        raise InputError(
            f"{name} is missing, or is not printable text of up to {MAX_ID_CHARACTERS} characters"
        )
    return text


def as_number(value: object, name: str, decimal_comma: bool = False) -> float:
    """JSON's numbers come as text, apart from NaN and Infinity. NaN stands for no value."""
    if not isinstance(value, str):
        if value is None or isinstance(value, float):
            return math.nan if value is None else value
        raise InputError(f"{name} is not a number")
    if "_" not in value:  # float() would read 1_0 as 10
        try:
            return float(value)
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", value).replace("−", "-").replace("_", "?")
    if text.lower() in NO_VALUE:
        return math.nan
    if not decimal_comma and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{name} has a comma that may mark decimals or thousands")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{name} is not a number") from None


def as_time_s(value: object, per_second: float) -> float | None:
    """Seconds, from a number in units of which a second has so many, or from a date. None if neither."""
    if not isinstance(value, str):
        return None
    try:
        return parse_time(value if per_second == 1 or ":" in value else as_number(value, "") / per_second)
    except InputError:
        return None


def _stamp_s(fields: Mapping[str, Any]) -> float | None:
    name = next((name for name in ("time_s", *OTHER_TIME_NAMES) if fields.get(name) not in (None, "")), None)
    if name is None:
        return None
    if (stamp_s := as_time_s(fields[name], 1000 if name == "time_ms" else 1)) is None:
        raise InputError(f"{name} is not {FORMS} (milliseconds go in time_ms)")
    if name not in ("time_s", "time_ms") and stamp_s < UNIX_FROM_S:
        raise InputError(f"{name} is in an unknown unit: name it time_s or time_ms")
    return stamp_s
