"""Finding and changing keys in a site file's TOML, with its comments left in place."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import tomlkit
from tomlkit import TOMLDocument
from tomlkit.items import Table, Whitespace

Entry = Literal["anchor", "camera", "asset"]
Key = tuple[str, ...]
"""A path through the tables, in which an id stands for its entry: ("camera", "hall", "K")."""


def look_up(node: Any, key: Key) -> Any:
    """None if it is absent."""
    for part in key:
        if isinstance(node, list):
            node = next((entry for entry in node if entry.get("id") == part), None)
        elif node is not None:
            node = node.get(part)
    return node


def set_table(document: TOMLDocument, title: str, values: Mapping[str, Any]) -> None:
    if title in document or any(value is not None for value in values.values()):
        update(document.setdefault(title, tomlkit.table()), values)


def set_entry(
    document: TOMLDocument, title: Entry, id_: str, values: Mapping[str, Any], notes: Sequence[str]
) -> None:
    if look_up(document, (title, id_)) is None:
        document.setdefault(title, tomlkit.aot()).append({"id": id_})
    entry = look_up(document, (title, id_))
    for note in notes:
        entry.add(tomlkit.comment(note))
    update(entry, values)


def set_numbered(document: TOMLDocument, title: str, index: int, values: Mapping[str, Any]) -> None:
    update(look_up(document, (title,))[index], values)


def remove_entry(document: TOMLDocument, title: Entry, id_: str) -> None:
    entries: Any = document.get(title, [])
    if id_ in (ids := [entry["id"] for entry in entries]):
        del entries[ids.index(id_)]


def update(table: Any, values: Mapping[str, Any]) -> None:
    """A value of None removes its key."""
    body = table.value.body if isinstance(table, Table) else []
    # A blank line and the comments after it belong with the next table, so new keys go before them.
    last_key = max((index for index, (key, _) in enumerate(body) if key), default=-1)
    blanks = (index for index, (_, item) in enumerate(body) if isinstance(item, Whitespace))
    gap = next((index for index in blanks if index > last_key), len(body))
    tail, body[gap:] = body[gap:], []
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    body += tail


def plain(value: Any) -> Any:
    """Python's own types, and floats short enough to read."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return float(f"{value:.10g}") + 0.0 if isinstance(value, float) else value
