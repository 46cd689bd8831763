"""Locating many tags on several cores. Each further core has a process that follows a share of them."""

import gc
import logging
import os
import pickle
import subprocess
import sys
import zlib
from contextlib import suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from typing import IO, Any, Self

import numpy as np

from crbtrack.radio.ids import id_key
from crbtrack.radio.location import Location
from crbtrack.radio.readings import Heard
from crbtrack.running.locating import Locator
from crbtrack.site import Site

TAGS_A_CORE = 250  # fewer are done before another process has paid for its start

logger = logging.getLogger(__name__)


class ShardedLocator(Locator):
    """For up to about so many `tags`. Use it in a `with` block. Each share learns the site by itself."""

    def __init__(self, site: Site, method: str, tags: int) -> None:
        super().__init__(site, method)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        command = [sys.executable, "-P", "-c", f"from {__name__} import work; work()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        # In a session of its own, so that Ctrl-C reaches only this process, which then ends the others.
        self._workers = [
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
            for _ in range(min(cores, tags // TAGS_A_CORE) - 1)
        ]
        self._waiting: list[list[Any]] = [[replace(site), method] for _ in self._workers]
        self._faulty, self._said = list[str](), set[str]()

    def hear(self, readings: Heard) -> None:
        if self._workers:
            shards = np.array([zlib.crc32(id_key(tag).encode()) for tag in readings.tags], int) % (
                1 + len(self._workers)
            )
            for shard, waiting in enumerate(self._waiting, 1):
                waiting.append(readings[(shards == shard)[readings.tag]])
            readings = readings[(shards == 0)[readings.tag]]
        super().hear(readings)

    def faulty_anchors(self) -> list[str]:
        return list(dict.fromkeys([*super().faulty_anchors(), *self._faulty]))

    def at(self, time_s: float) -> list[Location]:
        try:
            for worker, waiting in zip(self._workers, self._waiting, strict=True):
                _send((time_s, waiting), worker.stdin)
                waiting.clear()
            locations, faulty = super().at(time_s), list[str]()
            for worker in self._workers:
                more, anchors, messages = _receive(worker.stdout)
                locations, faulty = locations + more, faulty + anchors
                for message in set(messages) - self._said:
                    self._said.add(message)
                    logger.warning("%s", message)
        except (EOFError, BrokenPipeError):
            raise OSError("A process that located some of the tags has ended. Is the memory full?") from None
        self._faulty = faulty
        return locations

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.kill()
            with suppress(BrokenPipeError):
                worker.communicate()


def work() -> None:
    """A worker's whole life. Only the process that started it writes to its input."""
    gc.set_threshold(50_000)
    logging.getLogger().addHandler(log := BufferingHandler(sys.maxsize))
    with suppress(EOFError, BrokenPipeError):
        time_s, (site, method, *heard) = _receive(sys.stdin.buffer)
        locator = Locator(site, method)
        while True:
            for readings in heard:
                locator.hear(readings)
            locations = locator.at(time_s)
            _send(
                (locations, locator.faulty_anchors(), [one.getMessage() for one in log.buffer]),
                sys.stdout.buffer,
            )
            log.flush()
            time_s, heard = _receive(sys.stdin.buffer)


def _send(message: object, pipe: IO[bytes] | None) -> None:
    assert pipe
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _receive(pipe: IO[bytes] | None) -> Any:
    assert pipe
    return pickle.load(pipe)
