"""One tag's boxes, from all the pieces and all the runs in a folder."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crbtrack.errors import InputError, file_path, suggest
from crbtrack.geometry.boxes import Box
from crbtrack.io.footage_file import OTHERS, SOURCES, Footage
from crbtrack.io.pieces import Piece, folder_pieces, run_folders
from crbtrack.io.tables import Table, read_table, table_of
from crbtrack.radio.ids import id_key

TRACKS = "tracks.csv"
BOX_COLUMNS = ["frame", "time_s", "camera", "tag", "x", "y", "w", "h"]
READ_WHOLE_BYTES = 20_000_000  # of a longer table, only the lines that hold the tag are kept
TAIL_BYTES = 65_536

logger = logging.getLogger(__name__)


class Sighting(NamedTuple):
    time_s: float
    camera: str
    frame: int
    box: Box
    is_tracked: bool
    confidence: float
    others: Sequence[Box]


class Run(NamedTuple):
    footage: Footage
    sightings: list[Sighting]
    """In the order in which they were made, even if the clock was set back."""


class Results:
    def __init__(self, folder: Path) -> None:
        if not file_path(folder).is_dir():
            raise InputError(f"{folder}: not a folder. Give the one that track wrote with --out.")
        self._folder = folder
        self.runs = {run: pieces for run in run_folders(folder) if (pieces := folder_pieces(run, TRACKS))}
        if not self.runs:
            raise InputError(f"{folder}: it has no {TRACKS}. Give the folder that track wrote with --out.")
        self._spans_s = {one: _span_s(one.path(TRACKS)) for own in self.runs.values() for one in own}
        known_s = [time_s for span_s in self._spans_s.values() for time_s in span_s or ()]
        self.span_s = (min(known_s), max(known_s)) if known_s else None

    def of(self, tag: str, from_s: float, to_s: float) -> list[Run]:
        runs, known = [], set[str]()
        for folder, pieces in self.runs.items():
            footage, sightings = Footage.load(pieces[-1].path(SOURCES), folder), list[Sighting]()
            for piece in pieces:
                listed = piece.path("tags.csv")
                names = set(read_table(listed, ["id", "tag"]).text("tag")) if _has_lines(listed) else {tag}
                known |= names
                first_s, last_s = self._spans_s[piece] or (-math.inf, math.inf)
                if first_s > last_s or (first_s <= to_s and from_s <= last_s):
                    for name in (name for name in names if id_key(name) == id_key(tag)):
                        sightings += _sightings(piece, name, footage.knows_others, from_s, to_s)
            if not footage.recording:  # only a live clock goes back; a spreadsheet may have sorted these
                sightings.sort(key=lambda one: one.time_s)
            runs += [Run(footage, sightings)] * bool(sightings)
        if id_key(tag) not in map(id_key, known):
            raise InputError(
                f"{self._folder}: no camera saw tag {tag!r}. {suggest(tag, sorted(known)) if known else ''}"
            )
        return runs


def _sightings(piece: Piece, tag: str, knows_others: bool, from_s: float, to_s: float) -> Iterator[Sighting]:
    if not _has_lines(path := piece.path(TRACKS)):
        return
    table, others = _table(path, tag, ["state", "confidence"]), defaultdict[tuple[str, int], list[Box]](list)
    if knows_others:  # read second, as a run that is still going writes it first
        for _, _, camera, frame, box in boxes_of(_table(piece.path(OTHERS), tag), tag):
            others[camera, frame].append(box)
    states, confidences = table.text("state"), table.numbers("confidence", allow_empty=True).tolist()
    for row, time_s, camera, frame, box in boxes_of(table, tag):
        if from_s <= time_s <= to_s and box.w > 0 and box.h > 0:
            near = others.get((camera, frame), ())
            yield Sighting(
                time_s, camera, frame, box, states[row].lower() == "tracked", confidences[row], near
            )


def boxes_of(table: Table, tag: str | None = None) -> Iterator[tuple[int, float, str, int, Box]]:
    """The row, time, camera, frame and box of each of this tag's rows, or of every tag's.

    Names from looks are left out: they are no proof, and a model must not learn from its own guesses.
    """
    by_looks = {row for row, _ in table.having("named_by", "looks")} if "named_by" in table else ()
    numbers = table.numbers("time_s", "frame", *"xywh", allow_empty=True)
    for row, (name, camera) in enumerate(zip(table.text("tag"), table.text("camera"), strict=True)):
        if (
            tag in (None, name)
            and row not in by_looks
            and not any(map(math.isnan, cells := numbers[row].tolist()))
        ):
            yield row, cells[0], camera, int(cells[1]), Box(*cells[2:])


def _table(path: Path, tag: str, more: Sequence[str] = ()) -> Table:
    if path.stat().st_size < READ_WHOLE_BYTES and ".partial" not in path.name:
        return read_table(path, [*BOX_COLUMNS, *more])
    mark = max(tag.replace("\n", '"').split('"'), key=len).encode()
    with path.open("rb") as file:
        lines = [file.readline(), *(line for line in file if mark in line and line.endswith(b"\n"))]
    return table_of(path, b"".join(lines), [*BOX_COLUMNS, *more])


def _has_lines(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _span_s(path: Path) -> tuple[float, float] | None:
    """The first row's time and the last's, if the table is as crbtrack wrote it."""
    with path.open("rb") as file, suppress(ValueError, IndexError):
        if file.readline().startswith(b"frame,time_s,"):
            first = file.readline()
            file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
            return float(first.split(b",")[1]), float(file.read().split(b"\n")[-2].split(b",")[1])
    return None
