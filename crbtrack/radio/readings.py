"""What was heard of the tags, as columns in time order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.ids import Spellings, id_key


@dataclass(frozen=True, eq=False)
class TagRows:
    """Rows sorted by `time_s`. `tag` holds indices into `tags`."""

    tags: tuple[str, ...]
    time_s: np.ndarray
    tag: np.ndarray
    local_time: bool = field(default=False, kw_only=True)
    """Whether the times were given as dates with no zone."""

    @classmethod
    def of(cls, time_s: ArrayLike, tag: str | Sequence[str], **columns: ArrayLike) -> Self:
        """From rows in any order, with one tag for all or a tag for each."""
        times = np.asarray(time_s, float)
        tags, codes = ((tag,), np.zeros(len(times), np.int32)) if isinstance(tag, str) else coded_tags(tag)
        arrays = {name: np.asarray(column) for name, column in columns.items()}
        return cls(tags, times, codes, **arrays, local_time=False).in_order()

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return type(self)(self.tags, **columns, local_time=self.local_time)

    def in_order(self) -> Self:
        return self[np.argsort(self.time_s, kind="stable")]

    def between(self, after_s: float, until_s: float) -> Self:
        """The rows with after_s < time_s <= until_s."""
        first, end = np.searchsorted(self.time_s, (after_s, until_s), side="right")
        return self[first:end]

    def by_tag(self) -> Iterator[tuple[str, Self]]:
        order = np.argsort(self.tag, kind="stable")
        codes = self.tag[order]
        firsts = (codes[1:] != codes[:-1]).nonzero()[0] + 1
        for first, end in pairwise([0, *firsts.tolist(), len(order)]) if len(order) else ():
            yield self.tags[codes[first]], self[order[first:end]]

    def spelling(self, tag: str) -> str:
        """The tag as these rows spell it, or as given if they lack it."""
        return (
            tag if tag in self.tags else next((own for own in self.tags if id_key(own) == id_key(tag)), tag)
        )

    def only(self, tag: str) -> Self:
        tag = self.spelling(tag)
        return self[self.tag == (self.tags.index(tag) if tag in self.tags else -1)]


def coded_tags(names: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The different tags among these names, and each name's index in them."""
    spelt, codes = Spellings(), dict[str, int]()
    indices = [codes.setdefault(spelt(name), len(codes)) for name in names]
    return tuple(codes), np.array(indices, np.int32)


@dataclass(frozen=True, eq=False)
class Readings(TagRows):
    """Raw readings. `anchor` holds indices into the site's anchors, which are its model's channels."""

    anchor: np.ndarray
    value: np.ndarray
    window_s: np.ndarray | None = None
    """The time before each reading over which its receiver averaged it. NaN leaves that to the site."""

    def on_sheet(self, sheet: Sheet) -> "Readings":
        return self

    def windows_s(self, usual_s: np.ndarray) -> np.ndarray:
        """Each reading's window, given each anchor's usual one."""
        usual_s = usual_s[self.anchor]
        return usual_s if self.window_s is None else np.where(np.isnan(self.window_s), usual_s, self.window_s)


@dataclass(frozen=True, eq=False)
class Positions(TagRows):
    """Floor positions: a commercial system's output, or the truth. `sigma_m` is NaN where not stated."""

    xy_m: np.ndarray
    sigma_m: np.ndarray
    storey: np.ndarray | None = None
    """Indices into the site's floors, if it has several."""

    def on_sheet(self, sheet: Sheet) -> "Positions":
        if len(sheet.floors) == 1:
            return self
        storey = sheet.storey_of(None) if self.storey is None else self.storey.astype(int)
        return replace(self, xy_m=sheet.place(self.xy_m, storey), storey=np.zeros(len(self), int))

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """One tag's path (..., 2) by linear interpolation; NaN outside its span."""
        times = np.asarray(time_s, float)
        return np.stack(
            [np.interp(times, self.time_s, axis, np.nan, np.nan) for axis in self.xy_m.T], axis=-1
        )


Heard = Readings | Positions


def joined(tag: str, parts: Sequence[Heard]) -> Heard:
    """One tag's rows, from several tables of one kind."""
    if len(parts) == 1:
        return parts[0]
    tables = [part.columns for part in parts]
    columns = {
        name: np.concatenate([table[name] if name in table else table["time_s"] * np.nan for table in tables])
        for name in set().union(*tables) - {"tag"}
    }
    return type(parts[0]).of(tag=tag, **columns)
