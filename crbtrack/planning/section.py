"""A part of a plan: a title, sentences and a table."""

import math
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple


class Column(NamedTuple):
    key: str
    heading: str
    form: str = "#.3g"
    group: str = ""
    """A heading above its own, which its neighbours may share. A `form` of "s" is text."""
    endless: str = "no fix"
    """What stands for infinity."""


def error_columns(group: str, key: str) -> list[Column]:
    """An RMSE, and the MSE beside it."""
    return [
        Column(f"{key}_rmse_m", "RMSE (m)", group=group),
        Column(f"{key}_mse_m2", "MSE (m²)", group=group),
    ]


@dataclass(frozen=True)
class Section:
    """`rows` may hold more keys than `columns` show; files get them all."""

    name: str
    title: str
    sentences: list[str]
    columns: list[Column] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    marked: int | None = None
    """The row of the recommended design."""
    unfiled: list[dict[str, Any]] = field(default_factory=list)
    """Further rows, which only a reader gets."""

    def groups(self) -> list[tuple[str, int]]:
        """Each upper heading and the number of its columns, or nothing if there is none."""
        spans = [(group, len(list(own))) for group, own in groupby(column.group for column in self.columns)]
        return spans if any(group for group, _ in spans) else []

    def cells(self) -> list[list[str]]:
        return [
            [_cell(row[column.key], column.form, column.endless) for column in self.columns]
            for row in self.rows + self.unfiled
        ]


def _cell(value: Any, form: str, endless: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "-"
    if form.endswith("%") and 0.99 < value < 1:  # nearly all is not all
        value, form = math.floor(value * 1000) / 1000, ".1%"
    if form.endswith("%") and 0 < value < 0.005:  # and nearly none is not none
        return f"{value:.1%}" if value >= 0.001 else "< 0.1%"
    if form == "#.3g" and 100 <= value < math.inf:
        form = ".0f"
    return format(value, form) if math.isfinite(value) else endless
