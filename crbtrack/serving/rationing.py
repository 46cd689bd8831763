"""Keeping the server's work to a share of one core, however many browsers ask."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


class Ration:
    """Does one job at a time in a thread, and rests after each in proportion to the CPU time that it took.

    All who are waiting for the same `key` when its job begins share its result.
    """

    def __init__(self, share: float) -> None:
        self._share, self._rested_s = share, 0.0
        self._turn, self._results = asyncio.Lock(), dict[object, tuple[float, object]]()

    async def get(self, key: object, job: Callable[[], Result]) -> Result:
        asked_s = time.monotonic()
        async with self._turn:
            made_s, result = self._results.get(key, (-float("inf"), None))
            if made_s < asked_s:
                await asyncio.sleep(self._rested_s - time.monotonic())
                made_s, (cost_s, result) = time.monotonic(), await asyncio.to_thread(_timed, job)
                self._rested_s = made_s + cost_s / self._share
                kept = {key: own for key, own in self._results.items() if own[0] >= asked_s}
                self._results = kept | {key: (made_s, result)}
        return result  # type: ignore[return-value]


def _timed(job: Callable[[], Result]) -> tuple[float, Result]:
    began_s, result = time.thread_time(), job()
    return time.thread_time() - began_s, result
