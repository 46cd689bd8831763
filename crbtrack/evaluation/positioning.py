"""Scores for floor positions: their error, and whether their regions hold the truth."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.io.floor_column import NO_STOREY, own_storeys, storey_named
from crbtrack.io.log_clock import logged_times
from crbtrack.io.tables import Table, read_table
from crbtrack.radio.readings import Positions

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PositionScores:
    rows: int
    """How many fall within their tag's true walk, answered or not."""
    error_m: np.ndarray
    """For each row with a position."""
    covered: np.ndarray
    """For each row with a region, as is `area_m2`."""
    area_m2: np.ndarray
    on_floor: np.ndarray | None = None
    """For each row with a position, whether it has the true floor. None unless both files have floors."""

    def summary(self) -> dict[str, float]:
        """NaN where there is nothing to measure."""
        errors = self.error_m if len(self.error_m) else np.array([math.nan])
        return {
            "answered": len(self.error_m) / self.rows if self.rows else math.nan,
            **({} if self.on_floor is None else {"floor": _share(self.on_floor)}),
            "rmse_m": float(np.sqrt(np.mean(errors**2))),
            "median_m": float(np.median(errors)),
            "p95_m": float(np.quantile(errors, 0.95)),
            "coverage": _share(self.covered),
            "area_m2": float(np.median(self.area_m2)) if len(self.area_m2) else math.nan,
            "positions": self.rows,
        }


def score_positions(path: str | Path, truth: Positions, floors: Sequence[str] = ()) -> PositionScores:
    """Score a positions.csv against the truth, interpolated to each row's time. `floors` name its storeys."""
    table = read_table(path, ["time_s", "tag", "x_m", "y_m"])
    tags = np.array([*map(cache(truth.spelling), table.text("tag"))], object)
    xy, true_xy = table.numbers("x_m", "y_m", allow_empty=True), np.full((len(table), 2), np.nan)
    times, _ = logged_times(table, np.ones(len(table), bool), table.coded("tag")[1], xy)
    storey, on_floor = _storeys(table, floors), np.ones(len(table), bool)
    for tag, walk in truth.by_tag():
        own = tags == tag
        true_xy[own] = walk.at(times[own])
        if storey is not None and walk.storey is not None:
            nearest = np.interp(times[own], walk.time_s, np.arange(len(walk))).round().astype(int)
            on_floor[own] = storey[own] == walk.storey[nearest]
    due = np.isfinite(true_xy[:, 0])
    if len(table) and not due.any():
        raise InputError(
            f"{path}: no row has both a tag and a time that the truth has. "
            f"The first is {tags[0]!r} at {times[0]:g} s."
        )
    answered = due & np.isfinite(xy).all(axis=1)
    texts = np.array(table.text("region_wkt") if "region_wkt" in table else [""] * len(table), object)
    rows = np.flatnonzero(answered & (texts != ""))
    regions = shapely.from_wkt(texts[rows], on_invalid="ignore")
    if (bad := shapely.is_missing(regions)).any():
        raise InputError(f"{table.place(rows[bad.argmax()])}: region_wkt is not a shape in WKT.")
    return PositionScores(
        int(due.sum()),
        np.hypot(*(xy - true_xy)[answered].T),
        shapely.intersects_xy(regions, *true_xy[rows].T) & on_floor[rows],
        shapely.area(regions),
        None if storey is None else on_floor[answered],
    )


def _storeys(table: Table, floors: Sequence[str]) -> np.ndarray | None:
    """Each row's index in the truth's floors."""
    ids, storey = own_storeys(table)
    if storey is not None and floors:
        return np.array([*(storey_named(id_, floors) for id_ in ids), NO_STOREY])[storey]
    if ids[1:] or (floors[1:] and len(table)):
        lacking = "the truth" if ids else "this file"
        logger.warning("%s: floors are not scored, since %s has no floor column.", table.path, lacking)
    return None


def _share(flags: np.ndarray) -> float:
    return float(flags.mean()) if len(flags) else math.nan
