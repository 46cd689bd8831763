"""The time that each tag spent in each zone, from its events."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from crbtrack.io.events_file import EventRow
from crbtrack.io.times import UNIX_FROM_S
from crbtrack.radio.ids import Spellings


class Dwell(NamedTuple):
    tag: str
    zone: str
    dwell_s: float
    visits: int
    longest_s: float
    open_visits: int
    """How many lack their `enter` or their `leave`, so that their length is not known."""


class _Stay(NamedTuple):
    first_s: float
    last_s: float
    has_enter: bool
    has_leave: bool
    file: int


def dwell_times(
    files: Sequence[Sequence[EventRow]], from_s: float = -math.inf, to_s: float = math.inf
) -> list[Dwell]:
    """From each file's events in time order. By tag, with its longest dwell first."""
    files = sorted(map(list, {tuple(rows): None for rows in files if rows}), key=lambda rows: rows[-1].time_s)
    stays, spelt = defaultdict[tuple[str, str], list[_Stay]](list), Spellings()
    for file, rows in enumerate(files):
        # With no later file to say that the run has ended, it is taken to go on until `to_s`.
        end_s = max(to_s, rows[-1].time_s) if rows is files[-1] and to_s < math.inf else rows[-1].time_s
        for key, stay in _stays([row._replace(tag=spelt(row.tag)) for row in rows], file, end_s):
            stays[key].append(stay)
    found = []
    for (tag, zone), own in stays.items():
        # A visit that only touches the span is not in it.
        within = [
            stay
            for stay in _united(own)
            if stay.first_s < to_s and (stay.last_s > from_s or stay.first_s >= from_s)
        ]
        if lengths_s := [min(stay.last_s, to_s) - max(stay.first_s, from_s) for stay in within]:
            unsure = sum(not (stay.has_enter and stay.has_leave) for stay in within)
            total_s, longest_s = round(math.fsum(lengths_s), 4), round(max(lengths_s), 4)
            found.append(Dwell(tag, zone, total_s, len(within), longest_s, unsure))
    return sorted(found, key=lambda one: (one.tag, -one.dwell_s, one.zone))


def _stays(rows: Sequence[EventRow], file: int, end_s: float) -> Iterator[tuple[tuple[str, str], _Stay]]:
    """A stay that lacks an event reaches only as far as the file shows that the run went on."""
    since: dict[tuple[str, str], EventRow] = {}
    seen, before_s = set[tuple[str, str]](), rows[0].time_s
    for time_s, together in groupby(rows, key=lambda row: row.time_s):
        # Sorting may have swapped an enter and a leave of one time, and the stay so far says which is first.
        for row in sorted(set(together), key=lambda r: (r.enters == ((r.tag, r.zone) in since), r)):
            has_leave = not (row.enters or row.is_carried)
            if first := since.pop(key := (row.tag, row.zone), None):
                last_s = before_s if row.enters else time_s
                yield key, _Stay(first.time_s, last_s, not first.is_carried, has_leave, file)
            elif not row.enters:
                yield key, _Stay(time_s if key in seen else rows[0].time_s, time_s, False, has_leave, file)
            if row.enters:
                since[key] = row
            seen.add(key)
        before_s = time_s
    yield from (
        (key, _Stay(one.time_s, end_s, not one.is_carried, False, file)) for key, one in since.items()
    )


def _united(stays: list[_Stay]) -> Iterator[_Stay]:
    """Join the halves of a stay that was cut between two files, and count time that two files share once.

    Only dates can be shared: plain seconds in two files are those of two recordings.
    """
    last, *rest = sorted(stays)
    for stay in rest:
        is_other_half = stay.file > last.file and not last.has_leave and not stay.has_enter
        if is_other_half or UNIX_FROM_S <= stay.first_s < last.last_s:
            later = max(last, stay, key=lambda one: (one.last_s, one.has_leave))
            last = later._replace(first_s=last.first_s, has_enter=last.has_enter)
        else:
            yield last
            last = stay
    yield last
