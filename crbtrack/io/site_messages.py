"""What is wrong with a site file, in its author's terms."""

import re
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from crbtrack.errors import suggest
from crbtrack.io.site_schema import SiteKeys

SHOWN = 60  # characters of the user's own text
SHAPES = {
    "position_m": "[x, y, z]",
    "polygon_m": "three or more corners, as [[x, y], ...]",
    "holes_m": "a list of polygons, as [[[x, y], ...], ...]",
    "size_px": "[width, height]",
    "K": "three rows of three numbers",
    "R": "three rows of three numbers",
    "T_m": "three numbers",
    "picture_m": "[left, bottom, right, top]",
    "line_m": "two or more corners, as [[x, y], ...]",
    "floors": 'a list of floors, as ["ground", "first"]',
    "origin_m": "[x, y]",
}


def explain(error: ValidationError, tables: dict[str, Any]) -> str:
    """The first problem, or a misspelt key if there is one, since that makes others."""
    problem = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
    title, *inner = problem["loc"]
    title, kind = str(title), problem["type"]
    place = f"[{title}]"
    if inner and isinstance(index := inner[0], int):
        entry, inner = tables[title][index], inner[1:]
        named = isinstance(entry, dict) and "id" in entry
        place = f"[[{title}]] {index + 1}" + (f" ({str(entry['id'])[:SHOWN]})" if named else "")
    if kind == "extra_forbidden":
        key = str(inner[0]) if inner else title
        known = _keys_of(title) if inner else list(SiteKeys.model_fields)
        homes = [name for name in SiteKeys.model_fields if key in _keys_of(name)]
        if key not in ("preset", "topic"):  # a source's other keys, such as x, are anybody's words
            homes = [name for name in homes if name != "source"]
        hint = f"It belongs under {' or '.join(map(_heading, homes))}." if homes else suggest(key, known)
        return f"{place + ': ' if inner else ''}unknown key {key[:SHOWN]!r}. {hint}"
    if not inner:
        if kind in ("list_type", "model_type"):
            return f"{title} must be written as {_heading(title)}, with its keys on the lines below."
        return f"{title}: {problem['msg'].lower()}."
    key = str(inner[0])
    if kind == "missing" and len(inner) == 1:
        return f"{place}: {key} is missing."
    found = str(problem["input"])[:SHOWN]
    misshapen = kind in ("missing", "too_long", "too_short", "tuple_type", "list_type")
    if key in SHAPES and misshapen and problem.get("ctx", {}).get("max_length", 0) <= 3:
        return f"{place}: {key} takes {SHAPES[key]}, with a point in decimals; it has {found}."
    hint = ""
    if kind == "string_type":
        hint = " Put it in quotes."
    elif kind == "float_type" and isinstance(problem["input"], str):
        hint = " Write it with no quotes or unit, and with a point in decimals."
    return f"{place}: {key}: {problem['msg'].lower()}; it is {found}.{hint}"


def quote_line(text: str, message: str) -> str:
    """The line that a TOML error names, with a hint for the slips that people make."""
    number = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(number[1]) - 1].strip() if number else ""
    hints = {
        r"[“”‘’]": "Use plain quotes.",  # noqa: RUF001
        r"=\s*-?\d+,\d": "Use a point in decimals.",
        r"=\s*(0\d|[A-Za-z])": "Put text in quotes.",
    }
    hint = next((hint for pattern, hint in hints.items() if re.search(pattern, line)), "")
    return f" The line is: {line[:SHOWN]}  {hint}".rstrip() if line else ""


def _keys_of(title: str) -> list[str]:
    def tables(annotation: Any) -> list[type[BaseModel]]:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return [annotation]
        return [table for inner in get_args(annotation) for table in tables(inner)]

    return [key for table in tables(SiteKeys.model_fields[title].annotation) for key in table.model_fields]


def _heading(title: str) -> str:
    return f"[[{title}]]" if SiteKeys.model_fields[title].default == [] else f"[{title}]"
