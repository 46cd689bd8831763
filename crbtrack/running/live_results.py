"""Results as messages, with the same fields as the tables' rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from crbtrack.fusion.results import Location
from crbtrack.running.events import Event
from crbtrack.running.live import Moment
from crbtrack.running.locating import Locator
from crbtrack.running.outputs import POSITION_COLUMNS, TRACK_COLUMNS, Row, position_rows, track_rows
from crbtrack.running.steps import Step

POSITIONS_EVERY_S = 0.1  # a region is a long message, and a walker moves only 0.14 m in this time


class Beat:
    """Picks the first time in each interval of the clock."""

    def __init__(self, every_s: float) -> None:
        self._every_s, self.count = every_s, -math.inf

    def is_due(self, time_s: float) -> bool:
        last, self.count = self.count, math.floor((time_s + 1e-4) / self._every_s)  # times are rounded
        return self.count != last  # a live run's clock may be set back


class StepMessages:
    """Each step's tracks, and its positions ten times a second."""

    def __init__(self, extra: Sequence[str] = (), header: Sequence[str] = POSITION_COLUMNS) -> None:
        self._beat, self._extra, self._header = Beat(POSITIONS_EVERY_S), extra, header

    def __call__(self, step: Step) -> list[dict[str, Any]]:
        columns = *TRACK_COLUMNS, *self._extra
        tracks = [
            {"type": "track", **dict(zip(columns, row, strict=True))} for row in track_rows(step, self._extra)
        ]
        due = step.locations if self._beat.is_due(step.time_s) else []
        return tracks + position_messages(position_rows(due, self._header), self._header)


def position_messages(rows: Iterable[Row], header: Sequence[str]) -> list[dict[str, Any]]:
    return [{"type": "position", **dict(zip(header, row, strict=True))} for row in rows]


def event_messages(events: Iterable[Event]) -> list[dict[str, Any]]:
    return [{"type": "event", **event._asdict()} for event in events]


def locate_moments(
    locator: Locator, moments: Iterable[Moment], every_s: float
) -> Iterator[tuple[float, list[Location]]]:
    beat, time_s = Beat(every_s), -math.inf
    for moment in moments:
        if moment.heard:
            locator.hear(moment.heard)
        if beat.is_due(moment.shown_s):
            shown_s = min(round(beat.count * every_s, 4), moment.shown_s)
            time_s = max(time_s, round(shown_s - moment.clock_step_s, 4))
            yield shown_s, [at._replace(time_s=shown_s) for at in locator.at(time_s)]
