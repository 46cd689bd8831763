"""Which boxes are fit to learn from, judged by a run's tables alone."""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from crbtrack.clips.sightings import Sighting
from crbtrack.geometry.boxes import shared_area
from crbtrack.harvesting.rows import Row, Run

SETTLE_S = 0.7  # of sure boxes before and after: a swap begins a moment before the tracker doubts it
BREAK_S = 1.1  # between two boxes of one stay
EDGE = 0.02  # of a box's height: this near the frame's edge, it may be cut
LEAST_HEIGHT_PX = 32
EVERY_S, STILL_EVERY_S = 0.25, 10.0  # between crops of someone who moves, and of someone who does not
MOVED = 0.1  # of their height
SPARE = 5  # candidates for each crop that is wanted, as many are overlapped or alike


class Candidate(NamedTuple):
    lot: float
    """Random. Of too many candidates, the lowest are dropped."""
    run: int
    tag: str
    at: Sighting


class Candidates:
    """A bounded, even sample of each tag's boxes, shared out between its cameras."""

    def __init__(self, most: int) -> None:
        self._most, self._random = most, random.Random(0)
        self._heaps = defaultdict[str, dict[str, list[Candidate]]](dict)

    def add(self, number: int, run: Run, rows: Iterable[Row]) -> None:
        for tag, at in _settled(_unshared(rows), run):
            heaps = self._heaps[tag]
            heapq.heappush(heaps.setdefault(at.camera, []), Candidate(self._random.random(), number, tag, at))
            if sum(map(len, heaps.values())) > SPARE * self._most:
                heapq.heappop(max(heaps.values(), key=len))

    def drop_overlapped(self, number: int, others: Iterable[tuple[str, Sighting]]) -> None:
        boxes = {_key(one): one.at.box for heap in self._all() for one in heap}
        overlapped = {
            key
            for tag, other in others
            if (key := (number, tag, other.camera, other.frame)) in boxes
            and shared_area(boxes[key], other.box) > 0
        }
        for heap in self._all():
            heap[:] = sorted(one for one in heap if _key(one) not in overlapped)

    def by_camera(self) -> dict[str, list[Candidate]]:
        """Each camera's, in the order of their frames."""
        found = sorted((one for heap in self._all() for one in heap), key=lambda one: _key(one)[::3])
        cameras = sorted({one.at.camera for one in found})
        return {camera: [one for one in found if one.at.camera == camera] for camera in cameras}

    def quota(self, tag: str, camera: str) -> int:
        """An equal share of the tag's crops, and of what cameras with too few leave over."""
        left, heaps, shares = self._most, self._heaps[tag], {}
        for done, name in enumerate(sorted(heaps, key=lambda name: len(heaps[name]))):
            shares[name] = min(len(heaps[name]), left // (len(heaps) - done))
            left -= shares[name]
        return shares[camera]

    def _all(self) -> Iterator[list[Candidate]]:
        return (heap for heaps in self._heaps.values() for heap in heaps.values())


def _key(one: Candidate) -> tuple[int, str, str, int]:
    return one.run, one.tag, one.at.camera, one.at.frame


def _unshared(rows: Iterable[Row]) -> Iterator[Row]:
    """Someone who wears two tags is one person, so their box goes to the first."""
    for _, together in groupby(rows, lambda row: (row.at.camera, row.at.frame)):
        own = sorted(together, key=lambda row: row.tag, reverse=True)
        yield from {row.at.box: row for row in own if row.is_sure}.values()
        yield from (row for row in own if not row.is_sure)


def _settled(rows: Iterable[Row], run: Run) -> Iterator[tuple[str, Sighting]]:
    """Whole boxes from the middle of each sure stay, as often as the person moves."""
    stays: dict[tuple[str, str], _Stay] = {}
    for row in rows:
        at, key = row.at, (row.tag, row.at.camera)
        if not row.is_sure:
            stays.pop(key, None)
            continue
        if key not in stays or not 0 <= at.time_s - stays[key].last_s <= BREAK_S:
            stays[key] = _Stay(at.time_s)
        source = run.footage.cameras.get(at.camera)
        yield from ((row.tag, one) for one in stays[key].go_on(at, source.size_px if source else (0, 0)))


class _Stay:
    def __init__(self, time_s: float) -> None:
        self._first_s = self.last_s = time_s
        self._taken: Sighting | None = None
        self._waiting: list[Sighting] = []

    def go_on(self, at: Sighting, size_px: tuple[int, int]) -> Iterator[Sighting]:
        self.last_s = at.time_s
        while self._waiting and at.time_s - self._waiting[0].time_s >= SETTLE_S:
            yield self._waiting.pop(0)
        x, y, w, h = at.box
        is_whole = min(x, y, size_px[0] - x - w, size_px[1] - y - h) > EDGE * h
        if is_whole and w >= 2 and h >= LEAST_HEIGHT_PX and self._is_due(at):
            self._waiting.append(at)
            self._taken = at

    def _is_due(self, at: Sighting) -> bool:
        if not self._taken:
            return at.time_s - self._first_s >= SETTLE_S
        has_moved = math.dist(at.box, self._taken.box) > MOVED * at.box.h
        return at.time_s - self._taken.time_s >= (EVERY_S if has_moved else STILL_EVERY_S)
