"""Where live readings wait for the tracker. It sets their times, and counts those that it leaves out."""

import logging
import math
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.io.cleaning import Sieve
from crbtrack.io.floor_column import NO_STOREY
from crbtrack.io.live.clock import AHEAD_S, LATE_S, SenderClocks, clock_step_s, now_s
from crbtrack.io.live.floors import floorless, report_storey
from crbtrack.io.live.reports import Report
from crbtrack.io.live.roster import Roster
from crbtrack.io.readings_file import FARTHEST_M
from crbtrack.io.times import UNIX_FROM_S
from crbtrack.radio.anchors import MAX_WINDOW_S
from crbtrack.radio.readings import Heard, Positions, Readings
from crbtrack.site import Site

MOST_WAITING = 600_000  # half a minute of 1,000 tags that 20 anchors each hear once a second
MOST_REMEMBERED = 100_000  # readings, to know a repeat by
DECIMALS = 4  # as many as tables keep, so that a replay has the same numbers

logger = logging.getLogger(__name__)


class Reading(NamedTuple):
    channel: int
    value: float
    window_s: float


class Position(NamedTuple):
    x_m: float
    y_m: float
    sigma_m: float
    storey: int | None = None


Row = tuple[float, str, Reading | Position]
"""With its time and its tag."""


class Intake:
    """Any thread may `offer`; the tracker's thread `take`s."""

    def __init__(self, site: Site, roster: Roster | None = None) -> None:
        self.site = site
        self.sieve, self._roster, self._clocks = Sieve(site), roster or Roster(), SenderClocks()
        self.counts = Counter[str]()
        """Readings by what became of them."""
        self.heard_s = -math.inf
        """When a usable reading last arrived."""
        self._lock, self._waiting = threading.Lock(), deque[Row]()
        self._seen = OrderedDict[int, None]()
        self._latest_s: dict[str, float] = {}
        self._kind: type | None = None

    def offer(self, report: Report, arrived_s: float | None = None) -> None:
        with self._lock:
            arrived_s = now_s() if arrived_s is None else arrived_s
            if not self._roster.wants(report.tag):
                self._count("of other tags", amount=len(report.values) or 1)
            elif not (usable := self._usable(report)):
                return
            elif (tag := self._roster.admit(report.tag, arrived_s)) is None:
                advice = f"More than {self._roster.open_places} tags are heard, so only regular ones are"
                advice += f" added, up to {self._roster.at_once}. Pick yours with --tag, or raise --max-tags."
                self._count("of tags that had no place", advice, len(usable))
            else:
                for numbers in usable:
                    self._queue(tag, report.stamp_s, numbers, arrived_s)

    def refuse(self, fault: str, notice: str = "") -> None:
        """Count a message that gave no readings. The notice is logged the first time."""
        with self._lock:
            self._count(fault, notice)

    def take(self, until_s: float, after_s: float = -math.inf) -> Heard | None:
        """The readings up to this time, in time order. Those before `after_s` have waited too long."""
        with self._lock:
            due = [row for row in self._waiting if row[0] <= until_s]
            self._waiting = deque(row for row in self._waiting if row[0] > until_s)
            rows = [row for row in due if row[0] >= after_s]
            self._count_overflow(len(due) - len(rows))
            self._count("used", amount=len(rows))
            self._latest_s = {tag: at_s for tag, at_s in self._latest_s.items() if at_s > until_s - LATE_S}
        return heard_of(rows)

    def summary(self) -> str:
        with self._lock:
            others = "".join(f"; {n:,} {fault}" for fault, n in self.counts.items() if n and fault != "used")
            sieved = self.sieve.summary()
            return f"Readings: {self.counts['used']:,} used{others}.{f' Also {sieved}' if sieved else ''}"

    def _usable(self, report: Report) -> list[Reading | Position]:
        window_s = math.nan if report.window_s is None else round(report.window_s, DECIMALS)
        if report.values and (window_s < 0 or window_s > MAX_WINDOW_S):
            notice = f"Leaving out readings whose window_s is not from 0 to {MAX_WINDOW_S:g} seconds."
            self._count("with an impossible window_s", notice, len(report.values))
            return []
        rows: list[Reading | Position] = [
            Reading(channel, round(value, DECIMALS), window_s)
            for anchor, value in report.values.items()
            if (channel := self.sieve.admit(anchor, value)) is not None
        ]
        if report.position_m:
            x, y, sigma = (round(number, DECIMALS) for number in report.position_m)
            if (storey := report_storey(report, self.site)) == NO_STOREY:
                fate, cause = floorless(report, self.site)
                self._count(fate, f"Leaving out a position: {cause}.")
            elif abs(x) < FARTHEST_M and abs(y) < FARTHEST_M and not sigma >= FARTHEST_M:
                rows.append(Position(x, y, sigma if sigma > 0 else math.nan, storey))
            else:
                self._count("with no possible position")
        if rows and self._kind not in (None, type(rows[0])):
            notice = "Both raw readings and positions are arriving. Only the kind that came first is used."
            self._count("of the other kind", notice, len(rows))
            return []
        return rows

    def _queue(self, tag: str, stamp_s: float | None, numbers: Reading | Position, arrived_s: float) -> None:
        time_s: float | None = arrived_s
        if stamp_s is not None:
            if self._is_repeat(hash((tag, stamp_s, repr(numbers)))):
                return self._count("repeated")
            stamp_s -= clock_step_s() if stamp_s >= UNIX_FROM_S else 0
            # The clock may be the tag's or the anchor's.
            channel = numbers.channel if isinstance(numbers, Reading) else None
            time_s = self._clocks.time_s((tag, channel), stamp_s, arrived_s)
        if time_s is None:
            return self._count("too late", f"Leaving out readings that are over {LATE_S:g} s old on arrival.")
        if stamp_s is not None and abs(time_s - stamp_s) > AHEAD_S:
            notice = f"Tag {tag!r} has times that are {stamp_s - time_s:+,.1f} s from this computer's clock."
            self._count("moved to this clock", f"{notice} They are moved to fit when they arrive.")
        if time_s < self._latest_s.get(tag, -math.inf):
            self._count("out of order")
        else:
            self._latest_s[tag] = time_s
        if len(self._waiting) >= MOST_WAITING:
            self._waiting.popleft()
            self._count_overflow(1)
        self._waiting.append((round(time_s, DECIMALS), tag, numbers))
        self._kind, self.heard_s = type(numbers), arrived_s

    def _is_repeat(self, key: int) -> bool:
        if key in self._seen:
            return True
        self._seen[key] = None
        if len(self._seen) > MOST_REMEMBERED:
            self._seen.popitem(last=False)
        return False

    def _count_overflow(self, amount: int) -> None:
        notice = "This computer is not keeping up with the readings, so the oldest are dropped."
        self._count("dropped to keep up", notice, amount)

    def _count(self, fate: str, notice: str = "", amount: int = 1) -> None:
        if amount and notice and not self.counts[fate]:
            logger.warning("%s", notice)
        self.counts[fate] += amount


def heard_of(rows: Sequence[Row]) -> Heard | None:
    if not rows:
        return None
    time_s, tags, numbers = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
    table = np.array(numbers, float)
    if isinstance(numbers[0], Reading):
        windows = {} if np.isnan(table[:, 2]).all() else {"window_s": table[:, 2]}
        return Readings.of(time_s, tags, anchor=table[:, 0].astype(np.int32), value=table[:, 1], **windows)
    storeys = {} if numbers[0].storey is None else {"storey": table[:, 3].astype(np.int32)}
    return Positions.of(time_s, tags, xy_m=table[:, :2], sigma_m=table[:, 2], **storeys)
