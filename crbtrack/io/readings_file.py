"""Reading and writing the tables of readings and of positions."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.io.cleaning import UNKNOWN, Sieve, repeats
from crbtrack.io.floor_column import NO_STOREY, own_storeys, table_storeys
from crbtrack.io.les_log import is_les_log, les_table
from crbtrack.io.live.message_log import is_message_log, message_table
from crbtrack.io.log_clock import logged_times
from crbtrack.io.table_text import release_memory, table_bytes
from crbtrack.io.tables import Table, read_table, table_of
from crbtrack.io.times import UNIX_FROM_S
from crbtrack.io.writing import unguarded, write_table
from crbtrack.radio.anchors import MAX_WINDOW_S
from crbtrack.radio.readings import Heard, Positions, Readings, coded_tags
from crbtrack.site import Site

MAX_READINGS = 30_000_000
MAX_TAGS = 10_000
MAX_ANCHOR_NAMES = 100_000  # known or not
FARTHEST_M = 1e8  # map grids reach 10,000 km
LONE_TAG = "tag"
"""The name of the one tag in a file that names none."""
KNOWN_COLUMNS = ("time_s", "date", "tag", "anchor", "value", "window_s", "x_m", "y_m", "z_m", "sigma_m")

Rows = TypeVar("Rows", Readings, Positions)

logger = logging.getLogger(__name__)


def read_readings(path: str | Path, site: Site) -> Heard:
    """Raw readings (one a row, a column for each anchor, a `les` log or JSON lines), or a system's positions.

    Readings that cannot be used are left out, and reported in one warning.
    """
    sieve = Sieve(site)
    path, data = Path(path), table_bytes(path)
    if is_message_log(path, data):
        table, local = message_table(path, data, site), False
    elif is_les_log(data):
        table, local = les_table(path, data, LONE_TAG)
    else:
        table, local = table_of(path, data, ["time_s"]), False
    del data
    if "x_m" in table and "y_m" in table and not _has_values(table, sieve):
        return _positions(table, partial(table_storeys, table, site))
    rows, anchor, value = _values(table, sieve, ", or x_m and y_m")
    tags, tag = _tags(table, rows, sieve)
    time_s, zoneless = logged_times(table, rows, tag * len(site.anchors) + anchor, value)
    readings = Readings(
        tags, time_s, tag, anchor, value, _windows_s(table, rows), local_time=local or zoneless
    )
    del table, rows, time_s, tag, anchor, value  # sorting makes a copy
    release_memory()
    readings, sieve.repeats = _tidy(readings)
    sieve.conclude(path)
    return readings


def read_truth(path: str | Path, site: Site | None = None) -> Positions:
    """On the plan. Given a site with several floors, each row also has its `storey`."""
    table = read_table(path, ["time_s", "x_m", "y_m"])
    return _positions(table, partial(table_storeys, table, site or Site()))


def read_truth_and_floors(path: str | Path) -> tuple[Positions, list[str]]:
    """Where there is no site: `storey` indexes the ids that the file's own floor column holds, if any."""
    table = read_table(path, ["time_s", "x_m", "y_m"])
    floors, storey = own_storeys(table)
    return _positions(table, lambda _: storey), floors


def read_survey_rows(path: str | Path, site: Site) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each surveyed reading's place (n, 2) on the sheet, channel and value. A repeat is one more sample."""
    table, sieve = read_table(path, ["x_m", "y_m"]), Sieve(site)
    rows, anchor, value = _values(table, sieve, "")
    xy_m = table.numbers("x_m", "y_m")
    if (storey := table_storeys(table, site, xy_m)) is not None:
        if (storey == NO_STOREY).any():
            raise InputError(f"{table.place(int(storey.argmin()))}: the floor is empty.")
        xy_m = site.sheet.place(xy_m, storey)
    sieve.conclude(path)
    return xy_m[rows], anchor, value


def check_one_clock(rows_by_file: Mapping[str | Path, Heard]) -> None:
    """Refuse dates with no zone beside absolute times: they could be hours apart, unnoticed."""
    dated = {rows.local_time: path for path, rows in rows_by_file.items() if rows.time_s[-1] >= UNIX_FROM_S}
    if len(dated) == 2:
        raise InputError(
            f"{dated[True]}: its times have no zone, but those of {dated[False]} are absolute. "
            "Give every time its zone, such as Z or +01:00."
        )


def write_readings(path: str | Path, readings: Readings, site: Site) -> None:
    tags, anchors = (
        (readings.tags[code] for code in readings.tag),
        (site.anchors[a].id for a in readings.anchor),
    )
    columns = {"time_s": readings.time_s, "tag": tags, "anchor": anchors, "value": readings.value}
    if readings.window_s is not None:
        columns["window_s"] = readings.window_s
    write_table(path, list(columns), zip(*columns.values(), strict=True))


def write_truth(path: str | Path, truth: Positions, site: Site | None = None) -> None:
    """Positions that have storeys need their site, for the floors' ids."""
    columns = position_columns(truth, site or Site())
    write_table(path, list(columns), zip(*columns.values(), strict=True))


def position_columns(rows: Positions, site: Site) -> dict[str, Iterable[object]]:
    columns: dict[str, Iterable[object]] = {"time_s": rows.time_s, "tag": (rows.tags[c] for c in rows.tag)}
    columns |= {"x_m": rows.xy_m[:, 0], "y_m": rows.xy_m[:, 1]}
    if rows.storey is not None and (floors := site.building.floors and site.floors):
        columns["floor"] = (floors[storey].id for storey in rows.storey.astype(int))
    return columns


def _other_columns(table: Table) -> dict[str, str]:
    known = (*KNOWN_COLUMNS, "floor") if "x_m" in table else KNOWN_COLUMNS
    return {name: unguarded(title) for name, title in table.titles.items() if name not in known}


def _anchor_columns(table: Table, sieve: Sieve) -> dict[str, str]:
    return {name: title for name, title in _other_columns(table).items() if sieve.channel(title) != UNKNOWN}


def _has_values(table: Table, sieve: Sieve) -> bool:
    return ("anchor" in table and "value" in table) or bool(_anchor_columns(table, sieve))


def _values(table: Table, sieve: Sieve, otherwise: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The usable readings: which row each is in (a mask, or indices), its channel and its value."""
    if not _has_values(table, sieve):
        raise InputError(
            f"{table.path}: the header needs anchor and value, or a column named after each of the site's "
            f"anchors{otherwise}. It has {', '.join(map(repr, list(table.titles.values())[:12]))}."
        )
    if "anchor" in table and "value" in table:
        _check_count(table, len(table))
        value = table.numbers("value", allow_empty=True, finite=False)
        anchor = sieve.admit_all(*table.coded("anchor", MAX_ANCHOR_NAMES), value, table.lines)
        kept = anchor != UNKNOWN
        return (kept, anchor, value) if kept.all() else (kept, anchor[kept], value[kept])
    columns, parts = _anchor_columns(table, sieve), []
    if others := [title for name, title in _other_columns(table).items() if name not in columns]:
        names = ", ".join(repr(title[:40]) for title in others[:8]) + (", ..." if others[8:] else "")
        logger.warning(
            "%s: left out %d columns that are not the site's anchors: %s.", table.path, len(others), names
        )
    for name, title in sorted(columns.items(), key=lambda item: sieve.channel(item[1])):
        value = table.numbers(name, allow_empty=True, finite=False)
        rows = np.flatnonzero(~np.isnan(value)).astype(np.int32)  # an empty cell is simply "not heard"
        anchor = sieve.admit_all([title], np.zeros(len(rows), np.int8), value[rows], table.lines[rows])
        rows = rows[anchor != UNKNOWN]
        parts.append((rows, anchor[anchor != UNKNOWN], value[rows]))
        _check_count(table, sieve.kept)
    rows, anchor, value = map(np.concatenate, zip(*parts, strict=True))
    del parts
    order = np.argsort(rows, kind="stable")
    return rows[order], anchor[order], value[order]


def _windows_s(table: Table, rows: np.ndarray) -> np.ndarray | None:
    if "window_s" not in table:
        return None
    window_s = table.numbers("window_s", allow_empty=True, finite=False)
    if len(wrong := np.flatnonzero((window_s < 0) | (window_s > MAX_WINDOW_S))):
        raise InputError(
            f"{table.place(wrong[0])}: window_s is from 0 to {MAX_WINDOW_S:g} seconds, "
            f"not {window_s[wrong[0]]:g}."
        )
    return None if np.isnan(window_s).all() else window_s[rows]


def _check_count(table: Table, count: int) -> None:
    if count > MAX_READINGS:
        raise InputError(f"{table.path}: over the limit of {MAX_READINGS:,} readings. Split it.")


def _tags(table: Table, rows: np.ndarray, sieve: Sieve | None = None) -> tuple[tuple[str, ...], np.ndarray]:
    """The tags that these rows have, and each row's index in them."""
    if "tag" not in table:
        anchors = _anchor_columns(table, sieve) if sieve else {}
        if others := [title for name, title in _other_columns(table).items() if name not in anchors]:
            raise InputError(  # one of them may well tell several tags apart
                f"{table.path}: the header lacks tag. Give that name to the column of the tags' ids, or, if "
                f"there is one tag, remove the other columns. {suggest('tag', others)}"
            )
        return (LONE_TAG,), np.zeros(len(table), np.int32)[rows]
    names, codes = table.coded("tag", MAX_TAGS)
    kept = codes[rows]
    used = np.flatnonzero(np.bincount(kept))
    for code in used:
        if not names[code]:
            raise InputError(
                f"{table.place(np.arange(len(table))[rows][kept == code][0])}: the tag is empty."
            )
    recoded = np.zeros(len(names), np.int32)
    tags, recoded[used] = coded_tags([names[code] for code in used])
    return tags, recoded[kept]


def _positions(table: Table, storeys_at: Callable[[np.ndarray], np.ndarray | None]) -> Positions:
    _check_count(table, len(table))
    xy_m = table.numbers("x_m", "y_m", allow_empty=True, finite=False)
    sigma_m = np.full(len(table), np.nan)
    if "sigma_m" in table:
        sigma_m = table.numbers("sigma_m", allow_empty=True, finite=False)
        sigma_m[sigma_m <= 0] = np.nan  # how phones and loggers say "not known"
    empty = np.isnan(xy_m).any(axis=1)
    kept = (np.abs(xy_m) < FARTHEST_M).all(axis=1) & ~(sigma_m >= FARTHEST_M)
    impossible, storey = ~kept & ~empty, storeys_at(xy_m)
    floorless = kept & (storey == NO_STOREY)
    kept &= ~floorless
    tags, tag = _tags(table, kept)
    time_s, zoneless = logged_times(table, kept, tag, xy_m[kept])
    storey = None if storey is None else storey[kept]
    positions = Positions(tags, time_s, tag, xy_m[kept], sigma_m[kept], storey, local_time=zoneless)
    positions, repeated = _tidy(positions)
    counts = {
        "with no position": empty.sum(),
        "impossible": impossible.sum(),
        "with no floor": floorless.sum(),
        "repeated exactly": repeated,
    }
    causes = "; ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
    if not len(positions):
        raise InputError(f"{table.path}: no usable positions: {causes or 'the table has no rows'}.")
    if causes:
        logger.warning(
            "%s: left out %s of %s rows: %s.",
            table.path,
            f"{sum(counts.values()):,}",
            f"{len(table):,}",
            causes,
        )
    return positions


def _tidy(rows: Rows) -> tuple[Rows, int]:
    """In time order and without exact repeats, and how many of those there were."""
    if (rows.time_s[1:] < rows.time_s[:-1]).any():
        rows = rows.in_order()
    again = repeats(list(rows.columns.values()))
    return rows[~again] if again.any() else rows, int(again.sum())
