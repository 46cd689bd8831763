"""Writing tables and file names in which users' text stays text."""

import csv
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from crbtrack.errors import InputError
from crbtrack.io.atomic import atomic_path

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LONGEST_STEM = 100  # two of them and their suffixes fit a file system's 255 bytes
WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def text_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe; `read_table` drops it."""
    return f"'{text}" if text.lstrip("' ").startswith(FORMULA_STARTS) else text


def unguarded(cell: str) -> str:
    """Undoes `text_cell`."""
    return cell[1:] if cell.startswith("'") and text_cell(cell) != cell else cell


def file_stem(name: str) -> str:
    """A user's id as one harmless file name. Different ids give different names, but see `file_stems`."""
    stem = quote(name, safe="", errors="surrogatepass").replace(".", "%2E")
    if stem.startswith(("-", "~")) or WINDOWS_DEVICES.fullmatch(stem):  # a shell or Windows would act on it
        stem = f"%{ord(stem[0]):02X}{stem[1:]}"
    if len(stem) > LONGEST_STEM:
        return f"{stem[: LONGEST_STEM - 9]}+{zlib.crc32(stem.encode()):08x}"
    return stem or "+"


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """Each id's `file_stem`, also distinct where file names ignore case: `A` and `a` give `A` and `a+2`."""
    stems, uses = {}, dict[str, int]()
    for name in sorted(set(names)):
        stem = file_stem(name)
        use = uses[stem.lower()] = uses.get(stem.lower(), 0) + 1
        stems[name] = stem if use == 1 else f"{stem}+{use}"
    return stems


def check_outputs(outputs: Iterable[str | Path], inputs: Iterable[str | Path | None]) -> None:
    """Refuse a run that would write over one of its own inputs, under any name or link."""
    existing = [Path(path) for path in outputs if Path(path).is_file()]
    for given in inputs:
        if given and Path(given).is_file() and any(map(Path(given).samefile, existing)):
            raise InputError(f"{given}: the result would overwrite this input. Give another --out.")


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
