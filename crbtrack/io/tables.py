"""The one reader of users' tables, however a spreadsheet or a logger saved them."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.columns import Table, plain_name, plain_number
from crbtrack.io.table_text import cells_of, head_of, table_bytes
from crbtrack.io.times import is_number

__all__ = ["Table", "identified", "read_mot", "read_table", "table_of"]

SEPARATORS = ",;\t"
OTHER_TIME_NAMES = ("time_ms", "timestamp", "datetime", "date_time", "time")
MOT_COLUMNS = ("frame", "id", "x", "y", "w", "h", "confidence")
MOT_NAMES = {
    **dict.fromkeys(("bb_left", "left"), "x"),
    **dict.fromkeys(("bb_top", "top"), "y"),
    **dict.fromkeys(("bb_width", "width"), "w"),
    **dict.fromkeys(("bb_height", "height"), "h"),
    **dict.fromkeys(("conf", "score", "flag"), "confidence"),
    **dict.fromkeys(("track", "track_id"), "id"),
    **dict.fromkeys(("frame_id", "frame_number"), "frame"),
}

logger = logging.getLogger(__name__)


def read_table(path: str | Path, required: Sequence[str]) -> Table:
    """Read a table with a header that has at least these columns."""
    return table_of(Path(path), table_bytes(path), required)


def table_of(path: Path, data: bytes, required: Sequence[str]) -> Table:
    """The header is the first line that some separator splits into the required names."""
    head = head_of(data)
    nearest: tuple[list[str], int] = (list(required), -1)
    for index, line in enumerate(head):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            titles = [cell.strip() for cell in cells_of(line, separator)]
            names = _names(titles, "time_s" in required)
            missing = [name for name in required if name not in names]
            if (
                not missing
                and sum(map(bool, names)) > 1
                and not _is_note(names, head[index + 1 :], separator)
            ):
                return Table(path, data, head[: index + 1], separator, names, titles)
            if len(missing) < len(nearest[0]) and len(names) > 1:
                nearest = missing, index
    filled = [index for index, line in enumerate(head) if line.strip()]
    if not filled:
        raise InputError(f"{path}: the file is empty. It needs a header with {', '.join(required)}.")
    missing, index = nearest[0], filled[0] if nearest[1] < 0 else nearest[1]
    raise InputError(
        f"{path}: the header lacks {', '.join(missing)}. Line {index + 1} is "
        f"{head[index].strip()[:100]!r}; cells are separated by commas, semicolons or tabs."
    )


def read_mot(path: str | Path) -> np.ndarray:
    """A MOTChallenge file's rows (n, 7): frame, id, x, y, w, h and confidence, which is 1 if absent."""
    table = _mot_table(Path(path), table_bytes(path))
    if table is None:
        return np.zeros((0, len(MOT_COLUMNS)))
    rows = np.ones((len(table), len(MOT_COLUMNS)))
    rows[:, :6] = table.numbers(*MOT_COLUMNS[:6])
    if "confidence" in table:
        rows[:, 6] = np.nan_to_num(table.numbers("confidence", allow_empty=True), nan=1.0)
    if (bad := (rows[:, 0] < 1) | (rows[:, :2] % 1 != 0).any(axis=1)).any():
        frame, id_ = rows[bad.argmax(), :2]
        raise InputError(
            f"{table.place(int(bad.argmax()))}: the frame is {frame:g} and the id {id_:g}. "
            "Both are whole numbers, and frames count from 1."
        )
    return rows


def identified(rows: np.ndarray, source: object) -> np.ndarray:
    """The MOT rows that are of somebody. A negative id marks a box with no identity, as a detection's is."""
    nameless = rows[:, 1] < 0
    if len(rows) and nameless.all():
        raise InputError(
            f"{source}: every id is {rows[0, 1]:g}, so nobody is named. Give tracks, not detections."
        )
    if nameless.any():
        logger.warning("%s: left out %d boxes with no identity (a negative id).", source, nameless.sum())
    return rows[~nameless]


def _names(titles: list[str], timed: bool) -> list[str]:
    names = [plain_name(title) for title in titles]
    if timed and "time_s" not in names and (other := next((n for n in OTHER_TIME_NAMES if n in names), None)):
        return ["time_s" if name == other else name for name in names]
    return names


def _is_note(names: list[str], below: list[str], separator: str) -> bool:
    """Whether this is a logger's `Time, 14:30`, above a wider header that has the name too."""
    if sum(map(bool, names)) > 2:
        return False
    wanted = {names[0], "time_s", *OTHER_TIME_NAMES} if names[0] == "time_s" else {names[0]}
    rows = ([plain_name(cell) for cell in cells_of(line, separator) if cell] for line in below)
    return any(len(row) > 2 and wanted.intersection(row) for row in rows)


def _mot_table(path: Path, data: bytes) -> Table | None:
    """Columns go by their place, unless a header names them. None if the file is empty."""
    for index, line in enumerate(head := head_of(data)):
        for separator in ";\t, ":  # decimal commas make the comma the weaker sign
            titles = [cell.strip() for cell in cells_of(line.strip(" "), separator)]
            has_header = len(titles) < 6 or not all(is_number(plain_number(cell)) for cell in titles[:6])
            names = _mot_names(titles) if has_header else [*MOT_COLUMNS, *[""] * len(titles)][: len(titles)]
            if not set(MOT_COLUMNS[:6]) <= set(names):
                continue
            if separator == " ":
                return _mot_table(path, re.sub(rb" +", b"\t", re.sub(rb"(?m)^ +| +$", b"", data)))
            above = head[: index + has_header]
            return Table(path, data, above, separator, names, titles if has_header else names)
        if re.match(r'\s*"?\d+(\.\d*)?"?([,;\t]| +-?\d)', line):  # a damaged row must not pass for a title
            break
    else:
        if not data.strip():
            return None
        index = next((index for index, line in enumerate(head) if line.strip()), 0)
    raise InputError(
        f"{path}, line {index + 1}: {head[index].strip()[:80]!r} is not a MOTChallenge row, "
        "which begins with six numbers: frame, id, x, y, w and h."
    )


def _mot_names(titles: list[str]) -> list[str]:
    names = [plain_name(title) for title in titles]
    if {"left", "bb_left"} & set(names):  # x and y are then the place on the floor
        names = ["" if name in ("x", "y") else name for name in names]
    return [MOT_NAMES.get(name, name) for name in names]
