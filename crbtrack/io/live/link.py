"""What every live connection shares: its outages are reported once each."""

import logging
from typing import Self

FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 5.0

logger = logging.getLogger(__name__)


class Link:
    """Works in a thread of its own within a `with` block. The run's loop calls `check`."""

    def __init__(self, name: str) -> None:
        self.name, self.outages, self.has_worked, self.ended = name, 0, False, False
        self.failure: Exception | None = None
        self._down = False

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ended = True

    def _report_up(self) -> None:
        if self._down:
            logger.warning("%s is %s.", self.name, "back" if self.has_worked else "connected")
        self._down, self.has_worked = False, True

    def _report_down(self, cause: str) -> None:
        if not (self._down or self.ended):
            self._down, self.outages = True, self.outages + 1
            logger.warning("%s is down: %s. Trying again until it answers.", self.name, cause)
