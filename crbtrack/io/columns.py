"""A table's columns, as text or numbers."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.table_text import split_rows
from crbtrack.io.writing import unguarded

if TYPE_CHECKING:
    import pyarrow as pa

MANY_ROWS = 40_000  # fewer are converted in Python in less time than pyarrow.compute takes to import
NO_VALUE = {"", "-", "--", "na", "n/a", "#n/a", "nan", "none", "null"}
MARKS = {".": "point", ",": "comma"}
# A number whose mark must be a decimal one, since it cannot be the one in 1,234 or 1.234.
DECIMAL = re.compile(r"[-+]?(?![1-9]\d{0,2}[.,]\d{3}$)(?=.?\d)\d*[.,]\d*(?:[eE][-+]?\d+)?")
# Thousands separators that can be nothing else: 1 234, 1,234.5, 1.234,5 and 1,234,567.
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?![.,]\d{3}$)([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


class Table:
    """Columns found by header name. Asking for one converts it, and names the line of a bad cell."""

    def __init__(
        self,
        path: Path,
        data: bytes,
        above: Sequence[str],
        separator: str,
        names: list[str],
        titles: list[str],
    ) -> None:
        """The rows of `data` below the lines `above`. `titles` are the `names` as the header spells them."""
        columns, self.lines = split_rows(path, data, above, separator, len(names))
        self.path, self._separator, self._names = path, separator, names
        self._columns = {name: cells for name, cells in zip(names, columns, strict=True) if name}
        self.titles = {name: title for name, title in zip(names, titles, strict=True) if name}

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def place(self, row: int) -> str:
        """The file and line of a row, to begin a message with."""
        return f"{self.path}, line {self.lines[row]}"

    def bad(self, column: str, row: int, cause: str) -> InputError:
        cell = self.cells(column)[row].as_py().strip()
        return InputError(f"{self.place(row)}: {self.titles[column]} is {cell[:60]!r}, {cause}.")

    def cells(self, column: str) -> "pa.ChunkedArray":
        if self._names.count(column) > 1:
            raise InputError(f"{self.path}: two columns are named {self.titles[column]!r}. Rename one.")
        return self._columns[column]

    def having(self, column: str, text: str = "") -> Iterator[tuple[int, str]]:
        """The row and the cell, for each cell that has this text in it."""
        first = 0
        for chunk in self._columns[column].chunks:
            if len(chunk) and text.encode() in bytes(chunk.buffers()[2] or b""):
                cells = (
                    cell for at in range(0, len(chunk), 256) for cell in chunk[at : at + 256].to_pylist()
                )
                yield from ((row, cell.strip()) for row, cell in enumerate(cells, first) if text in cell)
            first += len(chunk)

    def text(self, column: str, verbatim: bool = False) -> list[str]:
        """Accents and no-break spaces are given one encoding, unless `verbatim`, as a path must be."""
        if verbatim:
            return [unguarded(cell.strip()) for cell in self.cells(column).to_pylist()]
        names, codes = self.coded(column)
        return [names[code] for code in codes.tolist()]

    def coded(self, column: str, most: int | None = None) -> tuple[list[str], np.ndarray]:
        """The column's texts, with few repeats, and each row's index in them."""
        cells, codes = self._distinct(column)
        if most and len(cells) > most:
            raise InputError(f"{self.path}: over the limit of {most:,} different values of {column}.")
        return [plain_text(cell) for cell in cells], codes

    def numbers(self, *columns: str, allow_empty: bool = False, finite: bool = True) -> np.ndarray:
        """Floats: (rows,) for one column, else (rows, columns). An allowed empty cell, or "n/a", is NaN."""
        parts = [self._numbers(column) for column in columns]
        for column, values in zip(columns, parts, strict=True):
            if (bad := (np.isinf(values) & finite) | (np.isnan(values) & (not allow_empty))).any():
                raise self.bad(column, int(bad.argmax()), "not a number")
            self._check_marks(column)
        return parts[0] if len(parts) == 1 else np.column_stack(parts)

    def _distinct(self, column: str) -> tuple[list[str], np.ndarray]:
        if len(self) < MANY_ROWS:
            seen: dict[str, int] = {}
            codes = [seen.setdefault(cell, len(seen)) for cell in self.cells(column).to_pylist()]
            return list(seen), np.array(codes, np.int32)
        coded = self.cells(column).dictionary_encode().combine_chunks()
        return coded.dictionary.to_pylist(), np.from_dlpack(coded.indices)

    def _numbers(self, column: str) -> np.ndarray:
        if len(self) >= MANY_ROWS:
            from pyarrow.compute import ascii_trim_whitespace, replace_substring

            values, end, has_commas = np.empty(len(self)), 0, any(self.having(column, ","))
            with suppress(ValueError):  # some cell is empty, oddly spelt or no number
                for chunk in self.cells(column).chunks:
                    plain = ascii_trim_whitespace(replace_substring(chunk, ",", ".") if has_commas else chunk)
                    values[end : (end := end + len(chunk))] = np.from_dlpack(plain.cast("float64"))
                return values
        texts, codes = self._distinct(column)
        values = np.full(len(texts), math.nan)
        for code, text in enumerate(texts):
            try:
                values[code] = float(plain_number(text).replace(",", "."))
            except ValueError:
                if text.strip().lower() not in NO_VALUE:
                    raise self.bad(column, int(np.argmax(codes == code)), "not a number") from None
        return values[codes]

    def _check_marks(self, column: str) -> None:
        """Refuse 1,234 and 1.234 unless the table shows which of the two marks is the decimal one."""
        marks = sorted((*first, mark) for mark in MARKS if (first := next(self._marked(column, mark), None)))
        if not marks:
            return
        row, cell, mark = marks[0]
        if len(marks) == 2:
            cause = f"but line {self.lines[row]} has a decimal {MARKS[mark]}. Use one decimal mark"
            raise self.bad(column, marks[1][0], f"{cause}, and no thousands separators")
        if self._shows(column, mark) or mark in self._decimal_marks:
            return
        if self._decimal_marks or (mark == "," and self._separator != ";"):
            fixes = f"{cell}0 for a decimal {MARKS[mark]}, or {cell.replace(mark, '')} for thousands"
            raise self.bad(column, row, f"which is ambiguous. Write {fixes}, throughout the column")

    def _marked(self, column: str, mark: str) -> Iterator[tuple[int, str]]:
        cells = ((row, plain_number(cell)) for row, cell in self.having(column, mark))
        return (found for found in cells if mark in found[1])

    def _shows(self, column: str, mark: str) -> bool:
        return any(DECIMAL.fullmatch(cell) for _, cell in self._marked(column, mark))

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return {mark for mark in MARKS if any(self._shows(column, mark) for column in self._columns)}


def plain_name(title: str) -> str:
    """A header's `Time (s)` or `TIME_S` as `time_s`."""
    return re.sub(r"[\W_]+", "_", title.casefold()).strip("_")


def plain_number(cell: str) -> str:
    """In ASCII, and without thousands separators. The _ is spoilt, since float() would read 1_0 as 10."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("_", "?").strip()
    return text.replace(found[1], "") if (found := GROUPED.fullmatch(text)) else text


def plain_text(cell: str) -> str:
    return unguarded(unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip()))


def loose_id(name: str) -> str:
    """What is left of an id whatever a spreadsheet did to it: `07`, `7` and `7.0` are alike."""
    whole = re.fullmatch(r"(-?)0*(\d+)(?:[.,]0+)?", name)
    return whole[1] + whole[2] if whole else name.casefold()
