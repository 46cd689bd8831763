"""Scores for floor positions: their error, and whether their regions hold the truth."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.io.log_clock import logged_times
from crbtrack.io.tables import read_table
from crbtrack.radio.readings import Positions


@dataclass(frozen=True, eq=False)
class PositionScores:
    rows: int
    """How many fall within their tag's true walk, answered or not."""
    error_m: np.ndarray
    """For each row with a position."""
    covered: np.ndarray
    """For each row with a region, as is `area_m2`."""
    area_m2: np.ndarray

    def summary(self) -> dict[str, float]:
        """NaN where there is nothing to measure."""
        errors = self.error_m if len(self.error_m) else np.array([math.nan])
        return {
            "answered": len(self.error_m) / self.rows if self.rows else math.nan,
            "rmse_m": float(np.sqrt(np.mean(errors**2))),
            "median_m": float(np.median(errors)),
            "p95_m": float(np.quantile(errors, 0.95)),
            "coverage": float(self.covered.mean()) if len(self.covered) else math.nan,
            "area_m2": float(np.median(self.area_m2)) if len(self.area_m2) else math.nan,
            "positions": self.rows,
        }


def score_positions(path: str | Path, truth: Positions) -> PositionScores:
    """Score a positions.csv against the truth, interpolated to each row's time."""
    table = read_table(path, ["time_s", "tag", "x_m", "y_m"])
    tags = np.array([*map(cache(truth.spelling), table.text("tag"))], object)
    xy, true_xy = table.numbers("x_m", "y_m", allow_empty=True), np.full((len(table), 2), np.nan)
    times, _ = logged_times(table, np.ones(len(table), bool), table.coded("tag")[1], xy)
    for tag, walk in truth.by_tag():
        true_xy[tags == tag] = walk.at(times[tags == tag])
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
        shapely.intersects_xy(regions, *true_xy[rows].T),
        shapely.area(regions),
    )
