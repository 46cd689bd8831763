"""The one reader of users' CSV tables."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError


class Table:
    """Columns found by header name. Asking for one converts it, and names the line of a bad cell."""

    def __init__(self, path: Path, cells: dict[str, list[str]], lines: list[int]) -> None:
        self.path, self._cells, self._lines = path, cells, lines

    def __len__(self) -> int:
        return len(self._lines)

    def __contains__(self, column: str) -> bool:
        return column in self._cells

    def place(self, row: int) -> str:
        """The file and line of a row, to begin a message with."""
        return f"{self.path}, line {self._lines[row]}"

    def text(self, column: str) -> list[str]:
        return self._cells[column]

    def numbers(self, *columns: str, allow_empty: bool = False) -> np.ndarray:
        """Finite floats: (rows,) for one column, else (rows, columns). An allowed empty cell is NaN."""
        values = np.full((len(self), len(columns)), np.nan)
        for index, column in enumerate(columns):
            for row, cell in enumerate(self._cells[column]):
                if cell or not allow_empty:
                    try:
                        values[row, index] = float(cell)
                    except ValueError:
                        raise InputError(f"{self.place(row)}: {column} is {cell!r}, not a number.") from None
        return values[:, 0] if len(columns) == 1 else values


def read_table(path: str | Path, required: Sequence[str]) -> Table:
    """Read a table with a header that has at least these columns."""
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = [(line, [cell.strip() for cell in row]) for line, row in enumerate(csv.reader(file), 1) if row]
    header = [name.lower() for name in rows[0][1]] if rows else []
    if missing := [name for name in required if name not in header]:
        raise InputError(f"{path}: the header lacks {', '.join(missing)}.")
    cells = {name: [row[index] for _, row in rows[1:]] for index, name in enumerate(header)}
    return Table(Path(path), cells, [line for line, _ in rows[1:]])


def read_mot(path: str | Path) -> np.ndarray:
    """A MOTChallenge file's rows (n, 7): frame, id, x, y, w, h and confidence."""
    return np.loadtxt(path, delimiter=",", ndmin=2)[:, :7]
