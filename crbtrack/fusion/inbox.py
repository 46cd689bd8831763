"""Readings that wait for the frame that they belong before."""

from dataclasses import replace

import numpy as np

from crbtrack.errors import InputError
from crbtrack.radio.ids import Spellings
from crbtrack.radio.readings import Heard


class Inbox:
    def __init__(self) -> None:
        self._batches: list[Heard] = []
        self.spelt = Spellings()

    def add(self, rows: Heard) -> None:
        if self._batches and type(rows) is not type(self._batches[0]):
            raise InputError("Give raw readings or a system's positions, not both.")
        if len(rows):
            self._batches.append(replace(rows, tags=tuple(map(self.spelt, rows.tags))))

    def take(self, until_s: float) -> dict[str, Heard]:
        """Each tag's readings up to this time, in time order."""
        due: dict[str, list[Heard]] = {}
        batches, self._batches = self._batches, []
        for batch in batches:
            end = int(batch.time_s.searchsorted(until_s, side="right"))
            for tag, rows in batch[:end].by_tag() if end else ():
                due.setdefault(tag, []).append(rows)
            if end < len(batch):
                self._batches.append(batch[end:] if end else batch)
        return {tag: joined(tag, parts) for tag, parts in due.items()}


def joined(tag: str, parts: list[Heard]) -> Heard:
    if len(parts) == 1:
        return parts[0]
    names = [name for name in parts[0].columns if name != "tag"]
    return type(parts[0]).of(
        tag=tag, **{n: np.concatenate([getattr(part, n) for part in parts]) for n in names}
    )
