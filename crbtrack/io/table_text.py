"""A table's text as columns of cells, split by pyarrow, with each row's line for messages.

Where pandas is installed, `pyarrow.array` and `to_numpy` import it, which takes 0.3 s. So arrays cross to
and from NumPy as buffers, and `pyarrow.compute` is left to large or untidy tables.
"""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.text import read_text

if TYPE_CHECKING:
    import pyarrow as pa

MAX_TABLE_BYTES = 1_000_000_000
MAX_LINE_BYTES = 1_000_000
MAX_COLUMNS = 10_000
HEAD_LINES = 100  # a title and a logger's notes fit above the header
BLOCK_BYTES = 2**20


def table_bytes(path: str | Path) -> bytes:
    """UTF-8, less the byte-order marks inside joined files and the zeros that a power cut leaves."""
    data, at = read_text(path, MAX_TABLE_BYTES).replace("\ufeff", "").replace("\0", "").encode(), 0
    while len(data) - at > MAX_LINE_BYTES:
        if not (at := data.rfind(b"\n", at, at + MAX_LINE_BYTES + 1) + 1):
            raise InputError(f"{path}: a line is over the limit of {MAX_LINE_BYTES:,} bytes.")
    return data if data.endswith(b"\n") else data + b"\n"


def head_of(data: bytes) -> list[str]:
    """The lines in which to look for a header."""
    return data[: 2 * MAX_LINE_BYTES].decode(errors="ignore").split("\n", HEAD_LINES)[:HEAD_LINES]


def cells_of(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def as_numpy(cells: "pa.ChunkedArray") -> np.ndarray:
    return np.concatenate([np.from_dlpack(chunk) for chunk in cells.chunks])


def release_memory() -> None:
    """pyarrow would keep a large table's memory for the whole run."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()


def split_rows(
    path: Path, data: bytes, above: Sequence[str], separator: str, width: int
) -> tuple[list["pa.ChunkedArray"], np.ndarray]:
    """The columns below the lines `above`, less blank rows and repeats of those, and each row's line."""
    import pyarrow as pa

    if width > MAX_COLUMNS:
        raise InputError(f"{path}: {width:,} columns, over the limit of {MAX_COLUMNS:,}.")
    first, start = len(above) + 1, sum(len(line.encode()) + 1 for line in above)
    if b'"' in data and (b' "' in data or data.count(b'"', start) % 2):
        data = data[:start] + _tight_quotes(path, data[start:], separator, first)
    try:
        usual = len(cells_of(data[start : data.find(b"\n", start)].decode(), separator))
        table, odd = _parse(memoryview(data)[start:], separator, width, usual if usual > 1 else width)
    except pa.ArrowInvalid:  # a row is longer than a block
        _tight_quotes(path, data[start:], separator, first)
        raise InputError(f"{path}: a quoted cell is over the limit of {MAX_LINE_BYTES:,} bytes.") from None
    is_odd = np.zeros(len(table) + len(odd), bool)
    is_odd[[row.number - 1 for row in odd]] = True
    lines = np.arange(first, first + len(is_odd), dtype=np.int32)
    if len(lines) < data.count(b"\n", start):  # a quoted cell runs over several lines
        from pyarrow.compute import count_substring

        _tight_quotes(path, data[start:], separator, first)
        breaks = np.zeros_like(lines)
        breaks[is_odd] = [row.text.count("\n") for row in odd]
        breaks[~is_odd] = sum(as_numpy(count_substring(c, "\n")) for c in table.columns) if len(table) else 0
        lines[1:] += breaks[:-1].cumsum(dtype=np.int32)
    dropped = np.isin(lines, _idle_lines(data, start, above, separator), kind="table")
    if odd:
        texts = (
            "" if drop else _fitted(f"{path}, line {line}", row.text, above, separator, width)
            for row, line, drop in zip(odd, lines[is_odd].tolist(), dropped[is_odd].tolist(), strict=True)
        )
        fitted = [f"{text}\n" for text in texts]
        dropped[is_odd] = [text == "\n" for text in fitted]
        table = pa.concat_tables([table, _parse("".join(fitted).encode(), separator, width, width)[0]])
    if odd or dropped.any():
        rows = np.where(is_odd, (~is_odd).sum() + is_odd.cumsum(), (~is_odd).cumsum())[~dropped] - 1
        table = table.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))
    return table.columns, lines[~dropped]


def _parse(data: bytes | memoryview, separator: str, width: int, usual: int) -> tuple["pa.Table", list[Any]]:
    """The rows that have the `usual` number of cells, as `width` columns of text, and the other rows."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    odd: list[Any] = []
    names = [str(number) for number in range(max(width, usual))]

    def set_aside(row: Any) -> str:
        odd.append(row)
        return "skip"

    options = (
        arrow_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=names[:usual]),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    table = arrow_csv.read_csv(pa.BufferReader(data or b"\n"), *options)
    if any(chunk.buffers()[2] for extra in table.columns[width:] for chunk in extra.chunks):
        return _parse(data, separator, width, width)  # the cells beyond the header's are not all empty
    for name in names[usual:]:
        ends = pa.py_buffer(np.zeros(len(table) + 1, np.int32))
        table = table.append_column(name, pa.StringArray.from_buffers(len(table), ends, pa.py_buffer(b"")))
    return table.select(names[:width]).slice(0, None if data else 0), odd


def _tight_quotes(path: Path, data: bytes, separator: str, first: int) -> bytes:
    """Without spaces round quoted cells. pyarrow would let a stray mark swallow the rows after it."""

    def tight(found: re.Match[bytes]) -> bytes:
        if not found[1]:
            line = first + data.count(b"\n", 0, found.start())
            raise InputError(f"{path}, line {line}: a stray quotation mark.")
        return found[1]

    cell = rf'(?<![^{separator}\n]) *+(?:("(?:[^"]++|"")*+") *(?=[{separator}\n])|")'
    return re.sub(cell.encode(), tight, data)


def _idle_lines(data: bytes, start: int, above: Sequence[str], separator: str) -> np.ndarray:
    """The blank lines, and those on which a joined file repeats the title or the header."""
    repeats = (
        f'[ "]*{separator}[ "]*'.join(re.escape(cell.strip(' "')) for cell in line.split(separator))
        for line in above
        if line.strip(f' "{separator}')
    )
    blank = rf'(?:[ \t{separator}]|"\s*"(?!"))*+'
    idle = rf'\n(?![0-9])(?=(?:{blank}|[ "]*+(?i:{"|".join(repeats) or "(?!)"})"?{blank})\n)'
    found = re.compile(idle.encode()).finditer(data, max(start - 1, 0))
    ends = [match.start() for match in found]
    return 2 + np.cumsum(
        [data.count(b"\n", *span) for span in zip([0, *ends], ends, strict=False)], dtype=int
    )


def _fitted(place: str, text: str, above: Sequence[str], separator: str, width: int) -> str:
    """A row with too few or too many cells, made as wide as the others. "" for a comment."""
    if text.startswith("#") and separator not in text:
        return ""
    text = text.removesuffix(above[-1] if above else "")  # the first of two joined files had no last line end
    cells = cells_of(text, separator)
    if "".join(cells[width:]).strip():
        hint = " With decimal commas, separate the cells by semicolons or tabs." if separator == "," else ""
        raise InputError(f"{place}: {len(cells)} cells, not {width}, in {text[:80]!r}.{hint}")
    return (
        text + separator * (width - len(cells))
        if len(cells) < width
        else text.rsplit(separator, len(cells) - width)[0]
    )
