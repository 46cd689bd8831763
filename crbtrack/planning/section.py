"""A part of a plan: a title, sentences and a table."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Column(NamedTuple):
    key: str
    heading: str
    form: str = "#.3g"


@dataclass(frozen=True)
class Section:
    """`rows` may hold more keys than `columns` show; files get them all."""

    name: str
    title: str
    sentences: list[str]
    columns: list[Column] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)

    def cells(self) -> list[list[str]]:
        return [[_cell(row[column.key], column.form) for column in self.columns] for row in self.rows]


def _cell(value: Any, form: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "-"
    if form.endswith("%") and 0.99 < value < 1:  # nearly all is not all
        value, form = math.floor(value * 1000) / 1000, ".1%"
    if form == "#.3g" and 100 <= value < math.inf:
        form = ".0f"
    return format(value, form) if math.isfinite(value) else "no fix"
