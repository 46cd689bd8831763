"""A live run's clock, and how senders' time stamps are set against it."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass

from crbtrack.io.times import UNIX_FROM_S

LATE_S = 2.0  # a walker has gone 3 m since, so an older reading would mislead
AHEAD_S = 0.25  # clocks that are set over a network differ by less
STEADY_S = 2.0  # a backlog arrives in a burst; stamps that keep pace for this long come from a wrong clock
DRIFT = 1e-3  # seconds a second: more than any crystal loses
MOST_SENDERS = 20_000


class Clock:
    """Unix time that never goes back, even if the computer's clock is set back."""

    def __init__(self) -> None:
        self._offset_s = -math.inf

    def __call__(self) -> float:
        wall_s, steady_s = time.time(), time.monotonic()
        self._offset_s = max(self._offset_s, wall_s - steady_s)
        return steady_s + self._offset_s


now_s = Clock()


@dataclass
class _Sender:
    offset_s: float
    """What to add to its stamps: the least delay that they have had lately."""
    heard_s: float
    doubt: tuple[float, float] | None = None
    """A far longer delay, and since when its readings have had it."""


class SenderClocks:
    def __init__(self) -> None:
        self._senders: dict[Hashable, _Sender] = {}

    def time_s(self, sender: Hashable, stamp_s: float, arrived_s: float) -> float | None:
        """When a reading was made, on the run's clock, or None if it has come too late to use."""
        delay_s = arrived_s - stamp_s
        if -AHEAD_S <= delay_s <= LATE_S:
            self._senders.pop(sender, None)
            return min(stamp_s, arrived_s)
        if sender not in self._senders:
            if len(self._senders) >= MOST_SENDERS:
                self._senders.clear()
            self._senders[sender] = _Sender(delay_s if stamp_s < UNIX_FROM_S else 0.0, arrived_s)
        known = self._senders[sender]
        if delay_s - known.offset_s > LATE_S:
            if known.doubt is None or abs(delay_s - known.doubt[0]) > STEADY_S / 2:
                known.doubt = delay_s, arrived_s
            if arrived_s - known.doubt[1] < STEADY_S:
                return None
            known.offset_s = known.doubt[0]
        known.offset_s = min(delay_s, known.offset_s + DRIFT * (arrived_s - known.heard_s))
        known.heard_s, known.doubt = arrived_s, None
        return stamp_s + known.offset_s
