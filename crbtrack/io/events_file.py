"""Reading zone events back, from their table or from published JSON lines."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError, file_path
from crbtrack.io.log_clock import logged_times
from crbtrack.io.pieces import file_pieces, folder_pieces, numbered, run_folders
from crbtrack.io.tables import Table, read_table
from crbtrack.io.writing import table_row

COLUMNS = ["time_s", "tag", "zone", "event"]
CARRIED = ".carried"


class EventRow(NamedTuple):
    time_s: float
    tag: str
    zone: str
    enters: bool
    is_carried: bool = False
    """Nobody moved: a piece of the run began or ended while the tag was in the zone."""


def events_paths(path: str | Path) -> list[Path]:
    """A folder stands for the events of all its runs, and a file for its pieces too. Oldest first."""
    if (path := file_path(path)).is_dir():
        pieces = (piece for run in run_folders(path) for piece in folder_pieces(run, "tracks.csv"))
        found = [own for piece in pieces if (own := piece.path("events.csv")).exists()]
        return found or [path / "events.csv"]
    if CARRIED in path.suffixes:  # a shell's * finds it, but it is read with its piece
        return []
    closed = file_pieces(path)
    growing = rf"{re.escape(path.stem)}\.partial(\d*){re.escape(path.suffix)}"
    cut_short = [own for _, own in numbered(path.parent, growing)] if closed or not path.exists() else []
    return [*closed, *cut_short, *[path] * path.exists()] or [path]


def carried_path(events: Path) -> Path:
    """Where a piece lists the stays that cross its edges."""
    return events.with_suffix(f"{CARRIED}{events.suffix}")


def read_pieces(paths: Sequence[Path]) -> dict[Path, list[EventRow]]:
    """Each file's events, with the stays that were carried into it and out of it."""
    files, before = {}, list[EventRow]()
    for path in paths:
        if carried_path(path).is_file():
            carried = [row._replace(is_carried=True) for row in read_events(carried_path(path))]
        else:  # it was not closed, or no stay crosses it
            carried = [row._replace(enters=True) for row in before if not row.enters]
        is_blank = path.is_file() and not path.stat().st_size and ".partial" in path.name
        files[path] = sorted([*carried, *([] if is_blank else read_events(path))], key=lambda row: row.time_s)
        before = carried
    return files


def read_events(path: str | Path) -> list[EventRow]:
    """In time order."""
    path = Path(path) / "events.csv" if file_path(path).is_dir() else Path(path)
    table = _published(path) if path.suffix.lower() in (".jsonl", ".ndjson") else read_table(path, COLUMNS)
    tags, zones, kinds = table.text("tag"), table.text("zone"), [k.lower() for k in table.text("event")]
    if not len(table):
        return []
    for name, cells in (("tag", tags), ("zone", zones)):
        if "" in cells:
            raise InputError(f"{table.place(cells.index(''))}: the {name} is empty.")
    if wrong := [row for row, kind in enumerate(kinds) if kind not in ("enter", "leave")]:
        raise table.bad("event", wrong[0], "not enter or leave")
    enters, codes = np.array(kinds) == "enter", dict[tuple[str, str], int]()
    pair = np.array([codes.setdefault(key, len(codes)) for key in zip(tags, zones, strict=True)])
    time_s, _ = logged_times(table, np.ones(len(table), bool), 2 * pair + enters, enters.astype(float))
    rows = map(EventRow, time_s.tolist(), tags, zones, enters.tolist())
    return sorted(rows, key=lambda row: row.time_s)


def _published(path: Path) -> Table:
    """A line at a time, since the events are a small part of a file that may hold weeks of positions."""
    text, has_messages = io.StringIO(), False
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            has_messages = has_messages or '"type"' in line
            if '"event"' in line:
                try:
                    if (message := json.loads(line))["type"] == "event":
                        time_s, *ids = (message[name] for name in COLUMNS)
                        writer.writerow([number, f"{time_s:.4f}", *table_row(ids)])
                except (ValueError, LookupError, TypeError, RecursionError):
                    raise InputError(f"{path}, line {number}: not as --publish wrote it.") from None
    if not has_messages and path.stat().st_size:
        raise InputError(f"{path}: it holds no messages from --publish.")
    names = ["line", *COLUMNS]
    header = "\t".join(names)
    table = Table(path, f"{header}\n{text.getvalue()}".encode(), [header], "\t", names, names)
    table.lines = table.numbers("line").astype(int)
    return table
