"""Writing tables and file names in which users' text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from crbtrack.io.atomic import atomic_path

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def text_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe; `read_table` drops it."""
    return f"'{text}" if text.lstrip("'").startswith(FORMULA_STARTS) else text


def file_stem(name: str) -> str:
    """A user's id as one harmless file name. Different ids give different names."""
    return quote(name, safe="").replace(".", "%2E")


def table_row(values: Iterable[object]) -> list[object]:
    """Cells for `csv.writer`: text is guarded, floats keep four decimals, and NaN and None are empty."""
    return [
        text_cell(value)
        if isinstance(value, str)
        else (round(float(value), 4) if value == value else None)
        if isinstance(value, float)
        else value
        for value in values
    ]


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table_row(header))
        writer.writerows(map(table_row, rows))
