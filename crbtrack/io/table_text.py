"""Splitting a table's text into columns, a block at a time, within the limits on size."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from crbtrack.errors import InputError

MAX_TABLE_BYTES = 1_000_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 10_000
HEAD_LINES = 100  # a title and a logger's notes fit above the header
BLOCK_CHARACTERS = 2**16  # its cells stay in the processor's cache
JOIN = "\0"  # between a column's cells; it is never part of one


class Block(NamedTuple):
    """Some rows. A column is its cells, joined, which takes a tenth of the memory of a list."""

    columns: list[str]
    lines: np.ndarray


class TableText:
    """An open file. `head` has its first lines, in which to look for a header."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self.path, self._file, self._characters = path, file, 0
        self.head = [line for _, line in zip(range(HEAD_LINES), self._rest(), strict=False)]

    def lines(self) -> Iterator[str]:
        return chain(self.head, self._rest())

    def blocks(self, first: int, separator: str, width: int, header: str | None = None) -> Iterator[Block]:
        """The rows from `head[first]` on, less blank ones and repeats of the header's line."""
        if width > MAX_COLUMNS:
            raise InputError(f"{self.path}: {width:,} columns, over the limit of {MAX_COLUMNS:,}.")
        names = cells_of(header, separator) if header else None
        text, line = "".join(self.head[first:]), first + 1
        while text := text + self._counted(self._file.read(BLOCK_CHARACTERS)) + next(self._rest(), ""):
            text = text.removesuffix("\n")
            block = None if header and header.strip() in text else _plain(text, separator, width, line)
            count = len(block.lines) if block else 0
            if block is None:
                block, count = self._parsed(text.split("\n"), separator, width, line, names)
            if len(block.lines):
                yield block
            text, line = "", line + count

    def _parsed(
        self, lines: list[str], separator: str, width: int, first: int, names: list[str] | None
    ) -> tuple[Block, int]:
        """Any rows, and how many lines they took: a quoted cell may run on past these."""
        source = chain([f"{line}\n" for line in lines], self._rest())
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        cells, numbers, done = [], [], 0
        try:
            for row in reader:
                if row and (row[0].strip() or "".join(row).strip()) and row != names:
                    if len(row) != width:
                        row = self._fitted(row, width, first + done, separator)
                    cells += row
                    numbers.append(first + done)
                if (done := reader.line_num) >= len(lines):
                    break
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {first + done}: a stray quotation mark, or too long a cell ({error})."
            ) from None
        return Block([JOIN.join(cells[at::width]) for at in range(width)], np.array(numbers, np.int32)), done

    def _fitted(self, row: list[str], width: int, line: int, separator: str) -> list[str]:
        if "".join(row[width:]).strip():
            hint = (
                " With decimal commas, separate the cells by semicolons or tabs." if separator == "," else ""
            )
            shown = separator.join(row)[:80]
            raise InputError(f"{self.path}, line {line}: {len(row)} cells, not {width}, in {shown!r}.{hint}")
        return row[:width] + [""] * (width - len(row))

    def _rest(self) -> Iterator[str]:
        while line := self._file.readline(MAX_LINE_CHARACTERS + 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{self.path}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters."
                )
            yield self._counted(line)

    def _counted(self, text: str) -> str:
        self._characters += len(text)  # a pipe does not tell its size beforehand
        _check_size(self.path, self._characters)
        return text.replace(JOIN, "")


@contextmanager
def open_table(path: str | Path) -> Iterator[TableText]:
    path = Path(path)
    _check_size(path, path.stat().st_size)
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield TableText(path, file)
    except UnicodeDecodeError:
        raise InputError(f'{path}: not UTF-8 text. Save it as "CSV UTF-8".') from None


def cells_of(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def gathered(blocks: Iterable[Block], width: int) -> tuple[Sequence[list[str]], np.ndarray]:
    """Each column's pieces, and each row's line."""
    columns: list[list[str]] = [[] for _ in range(width)]
    lines = [np.zeros(0, np.int32)]
    for block in blocks:
        lines.append(block.lines)
        for pieces, piece in zip(columns, block.columns, strict=True):
            pieces.append(piece)
    return columns, np.concatenate(lines)


def _plain(text: str, separator: str, width: int, first: int) -> Block | None:
    """Faster than `csv`, for full rows in which no cell needs its quotation marks. None for any others."""
    if separator == " ":
        return None
    rows, step = text.count("\n") + 1, width + 1
    cells = text.replace("\n", f"{separator}\n{separator}").split(separator)
    if len(cells) != rows * step - 1 or cells[width::step].count("\n") != rows - 1:
        return None
    columns = [JOIN.join(cells[at::step]) for at in range(width)]
    for at, column in enumerate(columns):
        if '"' in column:
            columns[at] = inner = column[1:-1].replace(f'"{JOIN}"', JOIN)
            if '"' in inner or not column[0] == column[-1] == '"' or len(column) - len(inner) != 2 * rows:
                return None
    firsts = columns[0].split(JOIN) if '"' in cells[0] else cells[::step]
    if not all(map(str.strip, firsts)):  # the row may be blank
        return None
    return Block(columns, np.arange(first, first + rows, dtype=np.int32))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_TABLE_BYTES / 1e9:g} GB for a table. Split it.")
