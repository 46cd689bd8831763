"""A table's columns, as text, numbers or times."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.table_text import JOIN
from crbtrack.io.times import (
    LARGEST_S,
    UNIX_FROM_S,
    is_number,
    iso_times,
    lacks_zone,
    parse_time,
    spreadsheet_damage,
)
from crbtrack.io.writing import unguarded

NO_VALUE = {"", "-", "--", "na", "n/a", "#n/a", "nan", "none", "null"}
MARKS = {".": "point", ",": "comma"}
# A number whose mark must be a decimal one, since it cannot be the one in 1,234 or 1.234.
DECIMAL = {
    mark: re.compile(
        rf"\0 *[-+−]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}} *\0)(?=.?\d)\d*[{mark}]\d*(?:[eE][-+]?\d+)? *\0"
    )
    for mark in MARKS
}
DATE_LIKE = re.compile(r"\d[-/:T]\d|^\d+\.\d\d?\.\d")


class Table:
    """Columns found by header name. Asking for one converts it, and names the line of a bad cell."""

    def __init__(
        self,
        path: Path,
        columns: Mapping[str, list[str] | None],
        lines: np.ndarray,
        separator: str,
        titles: Mapping[str, str] | None = None,
    ) -> None:
        """A column is pieces of joined cells, or None if two have its name."""
        self.path, self.lines, self._columns, self._separator = path, lines, columns, separator
        self.titles = titles or {name: name for name in columns}
        """Each column's name as the header spells it."""

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def place(self, row: int) -> str:
        """The file and line of a row, to begin a message with."""
        return f"{self.path}, line {self.lines[row]}"

    def text(self, column: str, verbatim: bool = False) -> list[str]:
        """Accents and no-break spaces are given one encoding, unless `verbatim`, as a path must be."""
        if verbatim:
            return [unguarded(cell) for _, cell in self._cells(column)]
        names, codes = self.coded(column)
        return [names[code] for code in codes.tolist()]

    def coded(self, column: str, most: int | None = None) -> tuple[list[str], np.ndarray]:
        """The column's texts, with few repeats, and each row's index in them."""
        seen, codes = defaultdict[str, int](count().__next__), np.empty(len(self), np.int32)
        for rows, cells in self._parts(column):
            codes[rows] = np.fromiter(map(seen.__getitem__, cells), np.int32, len(cells))
            if most and len(seen) > most:
                raise InputError(f"{self.path}: over the limit of {most:,} different values of {column}.")
        return [plain_text(cell) for cell in seen], codes

    def numbers(self, *columns: str, allow_empty: bool = False, finite: bool = True) -> np.ndarray:
        """Floats: (rows,) for one column, else (rows, columns). An allowed empty cell, or "n/a", is NaN."""
        values = [self._numbers(column, allow_empty, finite) for column in columns]
        return values[0] if len(values) == 1 else np.column_stack(values)

    def times(self, column: str = "time_s", allow_empty: bool = False) -> np.ndarray:
        """Seconds, from seconds, Unix time or ISO 8601."""
        row, cell = self._first(column)
        if DATE_LIKE.search(cell):
            return self._dates(column, allow_empty)
        times, title = self.numbers(column, allow_empty=allow_empty), plain_name(self.titles[column])
        if title != "time_ms" and (damage := spreadsheet_damage(cell, times)):
            raise self._bad(column, row, damage)
        if title == "time_ms":
            times /= 1000
        if (large := np.abs(times) >= LARGEST_S).any():
            fix = "" if title == "time_ms" else ". If it is in milliseconds, name the column time_ms"
            raise self._bad(column, int(large.argmax()), f"too large for a time{fix}")
        if cell and title not in (column, "time_ms") and times[row] < UNIX_FROM_S:
            raise self._bad(column, row, "in an unknown unit. Name the column time_s or time_ms")
        return times

    def in_local_time(self, column: str = "time_s") -> bool:
        """Whether a column that `times` has read holds dates with no zone."""
        cell = self._first(column)[1]
        return bool(DATE_LIKE.search(cell)) and lacks_zone(cell)

    def _pieces(self, column: str) -> list[str]:
        if (pieces := self._columns[column]) is None:
            raise InputError(f"{self.path}: two columns are named {self.titles[column]!r}. Rename one.")
        return pieces

    def _parts(self, column: str) -> Iterator[tuple[slice, list[str]]]:
        end = 0
        for piece in self._pieces(column):
            cells = piece.split(JOIN)
            yield slice(end, end := end + len(cells)), cells

    def _cells(self, column: str) -> Iterator[tuple[int, str]]:
        return enumerate(cell.strip() for _, cells in self._parts(column) for cell in cells)

    def _first(self, column: str) -> tuple[int, str]:
        return next((item for item in self._cells(column) if item[1].lower() not in NO_VALUE), (0, ""))

    def _bad(self, column: str, row: int, cause: str) -> InputError:
        rows, cells = next(part for part in self._parts(column) if row < part[0].stop)
        cell = cells[row - rows.start].strip()
        return InputError(f"{self.place(row)}: {self.titles[column]} is {cell[:60]!r}, {cause}.")

    def _numbers(self, column: str, allow_empty: bool, finite: bool) -> np.ndarray:
        values, end = np.empty(len(self)), 0
        for piece in self._pieces(column):
            plain = piece if piece.isascii() else unicodedata.normalize("NFKC", piece).replace("−", "-")
            cells = plain.replace(",", ".").replace("_", "?").split(JOIN)  # float() would skip the _ in 1_0
            try:
                values[end : end + len(cells)] = np.fromiter(map(float, cells), float, len(cells))
            except ValueError:
                values[end : end + len(cells)] = [
                    self._number(column, row, cell) if cell else math.nan
                    for row, cell in enumerate(cells, end)
                ]
            end += len(cells)
        bad = (np.isinf(values) & finite) | (np.isnan(values) & (not allow_empty))
        if bad.any():
            raise self._bad(column, int(bad.argmax()), "not a number")
        self._check_marks(column)
        return values

    def _number(self, column: str, row: int, cell: str) -> float:
        try:
            return float(cell)
        except ValueError:
            if cell.strip().lower() in NO_VALUE:
                return math.nan
        grouped = re.fullmatch(r" *-?\d{1,3}([.' ]\d{3})+(\.\d+)? *", cell)
        raise self._bad(
            column, row, f"not a number{'. Save it without thousands separators' if grouped else ''}"
        )

    def _check_marks(self, column: str) -> None:
        """Refuse 1,234 and 1.234 unless the table shows which of the two marks is the decimal one."""
        pieces = self._pieces(column)
        marks = [mark for mark in MARKS if any(mark in piece for piece in pieces)]
        if len(marks) == 2:
            rows = sorted((next(row for row, cell in self._cells(column) if m in cell), m) for m in marks)
            (first, usual), (row, _) = rows
            cause = f"but line {self.lines[first]} has a decimal {MARKS[usual]}. Use one decimal mark"
            raise self._bad(column, row, f"{cause}, and no thousands separators")
        if not marks or _shows(marks[0], pieces):
            return
        mark, shown = marks[0], self._decimal_marks
        if mark not in shown and (shown or (mark == "," and self._separator != ";")):
            row, cell = next(item for item in self._cells(column) if mark in item[1])
            fixes = f"{cell}0 for a decimal {MARKS[mark]}, or {cell.replace(mark, '')} for thousands"
            raise self._bad(column, row, f"which is ambiguous. Write {fixes}, throughout the column")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return {m for m in MARKS if any(_shows(m, pieces or []) for pieces in self._columns.values())}

    def _dates(self, column: str, allow_empty: bool) -> np.ndarray:
        first, cell = self._first(column)
        self._time(column, first, cell)
        times, zoneless = np.full(len(self), np.nan), lacks_zone(cell)
        for rows, cells in self._parts(column):
            if (quick := iso_times(cells, zoneless)) is not None:
                times[rows] = quick
                continue
            for row, cell in enumerate(cells, rows.start):
                if allow_empty and cell.strip().lower() in NO_VALUE:
                    continue
                times[row] = self._time(column, row, cell)
                if is_number(cell):
                    raise self._bad(column, row, f"but line {self.lines[first]} has a date. Use one form")
                if lacks_zone(cell) != zoneless:
                    cause = f"but line {self.lines[first]} has {'no' if zoneless else 'a'} time zone"
                    raise self._bad(column, row, f"{cause}. Give every time its zone, such as Z or +01:00")
        return times

    def _time(self, column: str, row: int, cell: str) -> float:
        try:
            return parse_time(cell)
        except InputError as error:
            raise InputError(f"{self.place(row)}: {self.titles[column]} is {error}") from None


def plain_name(title: str) -> str:
    """A header's `Time (s)` or `TIME_S` as `time_s`."""
    return re.sub(r"[\W_]+", "_", title.casefold()).strip("_")


def plain_text(cell: str) -> str:
    return unguarded(unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip()))


def _shows(mark: str, pieces: list[str]) -> bool:
    return any(mark in piece and DECIMAL[mark].search(f"{JOIN}{piece}{JOIN}") for piece in pieces)
