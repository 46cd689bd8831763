"""A run's tables, read a block at a time so that a long run needs no more memory than a short one."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crbtrack.clips.sightings import BOX_COLUMNS, TRACKS, Results, Sighting, boxes_of
from crbtrack.errors import InputError
from crbtrack.io.footage_file import OTHERS, SOURCES, Footage
from crbtrack.io.pieces import Piece
from crbtrack.io.tables import Table, table_of

BLOCK_BYTES = 1_000_000
SURE = 0.9  # the confidence from which a box is taken as a label


class Row(NamedTuple):
    tag: str
    at: Sighting
    xy_m: tuple[float, float]

    @property
    def is_sure(self) -> bool:
        return self.at.is_tracked and self.at.confidence >= SURE


class Run:
    """One start of `track`, with all its pieces."""

    def __init__(self, folder: Path, pieces: Sequence[Piece]) -> None:
        self.footage, self._pieces = Footage.load(pieces[-1].path(SOURCES), folder), pieces
        if not self.footage.knows_others:
            raise InputError(
                f"{folder}: this run does not say who passed each wearer, so its crops could show others. "
                "Track again in the fused mode."
            )

    @classmethod
    def all_of(cls, results: Results) -> list["Run"]:
        return [cls(folder, pieces) for folder, pieces in results.runs.items()]

    def rows(self) -> Iterator[Row]:
        for table in self._tables(TRACKS, ["state", "confidence", "x_m", "y_m"]):
            tags, states = table.text("tag"), table.text("state")
            numbers = table.numbers("confidence", "x_m", "y_m", allow_empty=True).tolist()
            for row, time_s, camera, frame, box in boxes_of(table):
                confidence, x, y = numbers[row]
                at = Sighting(time_s, camera, frame, box, states[row].lower() == "tracked", confidence, ())
                yield Row(tags[row], at, (x, y))

    def others(self) -> Iterator[tuple[str, Sighting]]:
        """Each tag with the box of someone who was close to its wearer."""
        for table in self._tables(OTHERS):
            tags = table.text("tag")
            for row, time_s, camera, frame, box in boxes_of(table):
                yield tags[row], Sighting(time_s, camera, frame, box, False, 0.0, ())

    def _tables(self, name: str, more: Sequence[str] = ()) -> Iterator[Table]:
        for piece in self._pieces:
            with (path := piece.path(name)).open("rb") as file:
                header, passed = file.readline(), 0
                while block := b"".join(file.readlines(BLOCK_BYTES)):
                    while block.count(b'"') % 2 and (line := file.readline()):  # a line break in an id
                        block += line
                    if ".partial" in path.name:  # the run is still going, or was killed
                        block = block[: block.rfind(b"\n") + 1]
                    table = table_of(path, header + block, [*BOX_COLUMNS, *more])
                    table.lines, passed = table.lines + passed, passed + block.count(b"\n")
                    yield table
