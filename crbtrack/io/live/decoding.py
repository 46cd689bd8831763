"""JSON messages, read by the site's sources or else as crbtrack's own form or ESPresense's."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from crbtrack.errors import InputError, suggest
from crbtrack.io.columns import plain_name
from crbtrack.io.live.mapping import LeftOut, Levels, SourceMapping
from crbtrack.io.live.reports import Report, own_report
from crbtrack.io.site_messages import explain
from crbtrack.io.site_schema import SiteKeys
from crbtrack.io.site_schema_sources import UNITS
from crbtrack.site import Site

MAX_MESSAGE_CHARACTERS = 65_536
UNREADABLE, UNMATCHED = "unreadable messages", "messages that match no source"
NODE_STATUS = LeftOut("of ESPresense's other messages")
ESPRESENSE = SourceMapping({"preset": "espresense"})
# As `mosquitto_sub` prints a message: alone, with -v after its topic, or with -F '%U %t %p' after a time too.
MESSAGE_LINE = re.compile(
    r'(?:([0-9]{9,11}(?:\.[0-9]+)?) +)?(?:([^\s{\[]\S*+)(?<![,;]) +)?((?:\[\s*)?\{\s*"[^"]|\[\]$)'
)
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)  # an id keeps all of its digits


def mappings_of(site: Site) -> list[SourceMapping]:
    tables = {"source": [dict(source) for source in site.sources]}
    try:
        SiteKeys.model_validate(tables)  # a site that was made in Python has not been through this
    except ValidationError as error:
        raise InputError(f"{site.name}: {explain(error, tables)}") from None
    mappings, kinds = [], {anchor.kind for anchor in site.anchors if anchor.kind}
    for number, source in enumerate(site.sources, 1):
        try:
            mappings.append(mapping := SourceMapping(source))
            ids = [str(floor.id) for floor in site.building.floors]
            if wrong := [id_ for id_ in mapping.keys.floors.values() if id_ and id_ not in ids]:
                hint = suggest(wrong[0], ids) if ids else "The site has no [[floor]] tables"
                raise InputError(f"floors: there is no floor {wrong[0][:60]!r}. {hint}".rstrip("."))
            unit = mapping.keys.unit
            if kinds and not mapping.gives_positions and kinds.isdisjoint(UNITS[unit][1]):
                raise InputError(f"its unit is {unit}, but the anchors' kind is {' or '.join(sorted(kinds))}")
        except InputError as error:
            cause = str(error) if str(error).endswith("?") else f"{error}."
            raise InputError(f"{site.name}: [[source]] {number}: {cause}") from None
    return mappings


def json_reports(
    text: str | bytes,
    topic: str = "",
    mappings: Sequence[SourceMapping] = (),
    left_out: list[LeftOut] | None = None,
) -> list[Report]:
    """From one object or a list of them. What gives no report is added to `left_out`.

    A message that a source claims is never read in another way, which could undo its unit or its filter.
    """
    left_out = [] if left_out is None else left_out
    if mappings and (claims := [(m, at) for m in mappings if (at := m.levels(topic)) is not None]):
        return _mapped(parsed(text), claims, left_out)
    if "espresense/" in topic:
        if (levels := ESPRESENSE.levels(topic)) is not None:
            return _mapped(parsed(text), [(ESPRESENSE, levels)], left_out)
        if topic.startswith("espresense/"):
            left_out.append(NODE_STATUS)
            return []
    try:
        return _own_reports(parsed(text))
    except InputError:
        if not mappings:
            raise
    lacking = "no [[source]] has its topic" if topic else "it has no topic, which mosquitto_sub -v would add"
    left_out.append(LeftOut(UNMATCHED, lacking))
    return []


def parsed(text: str | bytes) -> Any:
    """Numbers stay as text."""
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise InputError(f"it is over the limit of {MAX_MESSAGE_CHARACTERS:,} characters")
    try:
        return _DECODER.decode(text if isinstance(text, str) else text.decode(json.detect_encoding(text)))
    except (ValueError, RecursionError):
        raise InputError("it is not JSON") from None


def split_line(line: str) -> tuple[float | None, str, str] | None:
    """When a message was received, its topic and its JSON. None if the line is something else."""
    if not (found := MESSAGE_LINE.match(line)):
        return None
    return float(found[1]) if found[1] else None, found[2] or "", line[found.start(3) :]


def _own_reports(content: Any) -> list[Report]:
    items = content if isinstance(content, list) else [content]
    if not all(isinstance(item, dict) for item in items):
        raise InputError("it is not a JSON object")
    return [own_report({plain_name(key): value for key, value in item.items()}) for item in items]


def _mapped(
    message: Any, claims: list[tuple[SourceMapping, Levels]], left_out: list[LeftOut]
) -> list[Report]:
    """Each item is read by the first source that gets a report from it, so none is used twice."""
    reports = []
    for item in message if type(message) is list else (message,):
        faults: list[Any] = []
        for mapping, levels in claims:
            results = mapping.read(item, message, levels)
            if good := [result for result in results if type(result) is Report]:
                reports += good
                faults = [r for r in results if type(r) is LeftOut] if len(good) < len(results) else []
                break
            if not any(fault.cause for fault in faults):  # a fault tells more than a filter
                faults = results
        left_out += faults
    return reports
