"""What was heard of the tags, as columns in time order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class TagRows:
    """Rows sorted by `time_s`. `tag` holds indices into `tags`."""

    tags: tuple[str, ...]
    time_s: np.ndarray
    tag: np.ndarray

    @classmethod
    def of(cls, time_s: ArrayLike, tag: str | Sequence[str], **columns: ArrayLike) -> Self:
        """From rows in any order, with one tag for all or a tag for each."""
        times = np.asarray(time_s, float)
        codes: dict[str, int] = {tag: 0} if isinstance(tag, str) else {}
        coded = (
            [0] * len(times) if isinstance(tag, str) else [codes.setdefault(name, len(codes)) for name in tag]
        )
        arrays = {name: np.asarray(column) for name, column in columns.items()}
        return cls(tuple(codes), times, np.array(coded, np.int32), **arrays)[np.argsort(times, kind="stable")]

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        columns: dict[str, Any] = {field.name: getattr(self, field.name)[rows] for field in fields(self)[1:]}
        return replace(self, **columns)

    def between(self, after_s: float, until_s: float) -> Self:
        """The rows with after_s < time_s <= until_s."""
        first, end = np.searchsorted(self.time_s, (after_s, until_s), side="right")
        return self[first:end]

    def by_tag(self) -> Iterator[tuple[str, Self]]:
        for code in np.unique(self.tag):
            yield self.tags[code], self[self.tag == code]

    def only(self, tag: str) -> Self:
        return self[self.tag == (self.tags.index(tag) if tag in self.tags else -1)]


@dataclass(frozen=True, eq=False)
class Readings(TagRows):
    """Raw readings. `anchor` holds indices into the site's anchors, which are its model's channels."""

    anchor: np.ndarray
    value: np.ndarray


@dataclass(frozen=True, eq=False)
class Positions(TagRows):
    """Floor positions: a commercial system's output, or the truth. `sigma_m` is NaN where not stated."""

    xy_m: np.ndarray
    sigma_m: np.ndarray

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """One tag's path (..., 2) by linear interpolation; NaN outside its span."""
        times = np.asarray(time_s, float)
        return np.stack(
            [np.interp(times, self.time_s, axis, np.nan, np.nan) for axis in self.xy_m.T], axis=-1
        )


Heard = Readings | Positions
