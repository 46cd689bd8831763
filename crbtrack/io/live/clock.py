"""A live run's clock, and how senders' time stamps are set against it."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

from crbtrack.io.times import UNIX_FROM_S

LATE_S = 2.0  # a walker has gone 3 m since, so an older reading would mislead
AHEAD_S = 0.25  # clocks that are set over a network differ by less
STEADY_S = 2.0  # a backlog arrives in a burst; stamps that keep pace for this long come from a wrong clock
DRIFT = 1e-3  # seconds a second: more than any crystal loses
LEAST_STEP_S = 0.05  # a smaller change of the computer's clock waits until it has grown
MOST_SENDERS = 200_000  # pairs of a tag and an anchor


class Clock:
    """The run's clock: Unix time when it was made, and steady from then on.

    The computer's own clock may be set at any time, which would break every track, delay and deadline.
    """

    def __init__(self) -> None:
        self._offset_s, self._step_s = time.time() - time.monotonic(), 0.0

    def __call__(self) -> float:
        return time.monotonic() + self._offset_s

    def step_s(self) -> float:
        """How far the computer's clock has been set since. Add it to this clock's time to get Unix time."""
        before_s, wall_s, after_s = self(), time.time(), self()
        if not before_s - LEAST_STEP_S < wall_s - self._step_s < after_s + LEAST_STEP_S:
            self._step_s = round(wall_s - before_s, 3)
        return self._step_s


now_s = Clock()
clock_step_s = now_s.step_s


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
