"""Playing a recording at its own pace."""

import math
import time

LONGEST_PAUSE_S = 3.0  # a longer gap in a recording is cut to this
CATCH_UP_S = 0.5  # after a longer delay, playing goes on from there, and does not rush


class Pace:
    """`every_s` is the usual time between results, which is never taken for a gap."""

    def __init__(self, every_s: float = 0.0) -> None:
        self._longest_s, self._time_s, self._due_s = every_s + LONGEST_PAUSE_S, math.inf, -math.inf

    def wait_for(self, time_s: float) -> None:
        now_s = time.monotonic()
        self._due_s += min(max(time_s - self._time_s, 0.0), self._longest_s)
        self._time_s = time_s
        if self._due_s > now_s:
            time.sleep(self._due_s - now_s)
        elif self._due_s < now_s - CATCH_UP_S:
            self._due_s = now_s
