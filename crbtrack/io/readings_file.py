"""Reading and writing the tables of readings and of positions."""

from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.tables import Table, read_table
from crbtrack.io.writing import write_table
from crbtrack.radio.readings import Heard, Positions, Readings
from crbtrack.site import Site


def read_readings(path: str | Path, site: Site) -> Heard:
    """Raw readings, or the positions of a system that gives those."""
    table = read_table(path, ["time_s", "tag"])
    if "x_m" in table and "anchor" not in table:
        return _positions(table)
    if "anchor" not in table or "value" not in table:
        raise InputError(f"{path}: the header needs anchor and value, or x_m and y_m.")
    anchor = np.array([site.channels.get(name, -1) for name in table.text("anchor")], np.int32)
    readings = Readings.of(
        table.numbers("time_s"), table.text("tag"), anchor=anchor, value=table.numbers("value")
    )
    return readings[readings.anchor >= 0]


def read_truth(path: str | Path) -> Positions:
    return _positions(read_table(path, ["time_s", "tag", "x_m", "y_m"]))


def write_readings(path: str | Path, readings: Readings, site: Site) -> None:
    tags, anchors = (
        (readings.tags[code] for code in readings.tag),
        (site.anchors[a].id for a in readings.anchor),
    )
    rows = zip(readings.time_s, tags, anchors, readings.value, strict=True)
    write_table(path, ["time_s", "tag", "anchor", "value"], rows)


def write_truth(path: str | Path, truth: Positions) -> None:
    rows = zip(truth.time_s, (truth.tags[code] for code in truth.tag), *truth.xy_m.T, strict=True)
    write_table(path, ["time_s", "tag", "x_m", "y_m"], rows)


def _positions(table: Table) -> Positions:
    sigma = table.numbers("sigma_m", allow_empty=True) if "sigma_m" in table else np.full(len(table), np.nan)
    return Positions.of(
        table.numbers("time_s"), table.text("tag"), xy_m=table.numbers("x_m", "y_m"), sigma_m=sigma
    )
