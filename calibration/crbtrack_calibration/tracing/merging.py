"""Making a page's edits in the site file as it is now, whatever has changed it since the page was made."""

import tomllib
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError
from tomlkit import TOMLDocument, aot
from tomlkit.items import AoT

from crbtrack.errors import InputError, file_path
from crbtrack.io.locking import locked
from crbtrack.io.site_document import update
from crbtrack.io.site_editor import SiteEditor
from crbtrack.io.site_file import MAX_SITE_BYTES, site_text

Title = Literal["area", "floor", "radio", "stairs", "wall", "zone", "anchor", "camera"]
Table = tuple[Title, dict[str, Any]]
Change = tuple[int | None, Title | None, dict[str, Any]]
"""A table's index in `tables_of`, or None to add one; its title, or None to delete it; and keys to set."""

SINGLE = ("area", "radio")
FIRST_KEYS = ("id", "floor", "floors", "z_m")
MOST_BYTES = 16 * MAX_SITE_BYTES


class Saved(BaseModel):
    format_version: Literal[1]
    site: str
    versions: Annotated[list[dict[str, Table]], Field(min_length=2)]
    """The site when the page was made, and at each save. A table has the same name in all of them."""


def tables_of(text: str) -> list[Table]:
    """Those that the page edits."""
    return _tables(tomllib.loads(text))


def merge_tracing(site: Path, download: Path) -> list[str]:
    """Returns the report. Where the page and the file changed the same key, the file's value stays."""
    saved = _read(download)
    *earlier, latest = saved.versions
    if earlier[0] and not site.exists():
        raise InputError(f"{site}: no such file. {download} holds changes to {saved.site}.")
    with locked(site):
        editor = SiteEditor(site)
        tables = tables_of(site_text(site)) if site.exists() else []
        # Earlier saves may or may not have been merged. The file descends from the one that it is most like.
        facts = _facts(tables)
        base = min(earlier, key=lambda version: len(_facts(list(version.values())) ^ facts))
        changes, lines = _changes(base, latest, tables)
        if not changes:
            return [*lines, f"{download} has nothing new for {site}."]
        editor.edit(partial(_apply, changes=changes))
        try:
            editor.save()
        except InputError as error:
            raise InputError(f"Nothing was changed, since with {download} this would hold: {error}") from None
    kinds = Counter("added" if at is None else "changed" if title else "deleted" for at, title, _ in changes)
    return [*lines, f"Wrote {site}. Tables: {', '.join(f'{n} {kind}' for kind, n in kinds.items())}."]


def _read(path: Path) -> Saved:
    if file_path(path).stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: over {MOST_BYTES // 10**6} MB, too large for a tracing.")
    try:
        return Saved.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path}: not a file that was saved from the page of `calibrate trace`.") from None


def _changes(
    base: dict[str, Table], latest: dict[str, Table], tables: list[Table]
) -> tuple[list[Change], list[str]]:
    free: dict[Any, list[int]] = {}
    for index, table in enumerate(tables):
        free.setdefault(_identity(table), []).append(index)

    def claim(table: Table) -> int | None:
        return same.pop(0) if (same := free.get(_identity(table))) else None

    places = {name: claim(table) for name, table in base.items()}
    changes: list[Change] = [(at, None, {}) for n, at in places.items() if n not in latest and at is not None]
    notes = []
    for name, table in latest.items():
        if table == base.get(name):
            continue
        (title, new), (_, old) = table, base.get(name, (None, {}))
        at = claim(table) if places.get(name) is None else places[name]
        if at is None and name in base:
            notes.append(f"Not merged: {_name(base[name])} has been moved, renamed or deleted in the file.")
            continue
        now = {} if at is None else tables[at][1]
        keys = dict.fromkeys((*FIRST_KEYS, *old, *new))
        edits = {key: new.get(key) for key in keys if new.get(key) not in (old.get(key), now.get(key))}
        for key in [key for key in edits if now.get(key) != old.get(key)]:
            notes.append(
                f"Not merged: {key} of {_name(table)} is {edits.pop(key)} on the page, but has been changed "
                f"to {now.get(key)} in the file."
            )
        if edits:
            changes.append((at, title, edits))
    return changes, notes


def _apply(document: TOMLDocument, changes: list[Change]) -> None:
    tables = _tables(document)
    for at, title, keys in changes:
        was, table = (None, {}) if at is None else tables[at]
        update(table, keys)
        if was and was != title:
            siblings: Any = [table] if was in SINGLE else document[was]
            if len(siblings) == 1:
                del document[was]
            else:
                del siblings[[one is table for one in siblings].index(True)]
        if title in SINGLE and was != title:
            document[title] = dict(table)
        elif title and was != title:
            entries: Any = document.get(title, aot())
            entries.append(table if isinstance(entries, AoT) and was == "area" else dict(table))
            document.setdefault(title, entries)  # once it has a table, so that a blank line goes before it


def _tables(document: Any) -> list[Table]:
    return [
        (title, table)
        for title in get_args(Title)
        if title in document
        for table in ([document[title]] if title in SINGLE else document[title])
    ]


def _identity(table: Table) -> tuple[Any, ...]:
    """Walls and stairs have no id, so they are known by their place."""
    title, values = table
    keys = ("floor", "floors", "line_m", "polygon_m") if title in ("wall", "stairs") else ("id",)
    return title, *(_frozen(values.get(key)) for key in keys)


def _facts(tables: list[Table]) -> set[Any]:
    identified = ((_identity(table), table[1]) for table in tables)
    return {(who, key, _frozen(value)) for who, values in identified for key, value in values.items()}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | dict) else value


def _name(table: Table) -> str:
    title, values = table
    place = values.get("line_m") or values.get("floors") or ""
    return f"{title} {values['id']!r}" if "id" in values else f"the {title} {place}".strip()
