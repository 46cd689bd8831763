"""The centre's end of one camera's actor, and of those that take its place."""

import logging
import math
import pickle
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from crbtrack.cluster.actor import CameraActor
from crbtrack.errors import InputError

POLL_S = 0.25  # a wait looks up this often, to see whether the run has ended
STUCK_S = 120.0  # with no answer: time enough for a model to load, and for a first run to compile kernels
LOST = "has lost its Ray actor"

logger = logging.getLogger(__name__)


class ActorLost(ConnectionError):
    """The actor or its node has died, or does not answer."""


class Handle:
    """It never has more than one call under way, so nothing queues for a slow actor."""

    def __init__(self, ray: Any, name: str, options: Mapping[str, Any]) -> None:
        self._ray, self.name = ray, name
        self._class = ray.remote(**options)(CameraActor)
        self._actor = self._class.remote()  # now, so that all cameras' processes start side by side
        self._turn, self.ended = threading.Lock(), threading.Event()
        self.requests = self.sent_bytes = self.received_bytes = self.restarts = 0

    def start(self, *work: Any, until_s: float = math.inf) -> None:
        """Give an actor its work: a class and its arguments. After `drop`, that is a new actor."""
        with self._turn:
            if self._actor is None and not self.ended.is_set():
                self._actor = self._class.remote()
        self.call("start", *work, patience_s=min(STUCK_S, until_s - time.monotonic()))

    def start_first(self, *work: Any) -> None:
        try:
            self.start(*work)
        except InputError as error:
            raise InputError(f"{self.name}, on its Ray node: {error}") from None
        except ActorLost as error:
            raise InputError(
                f"{self.name}: its Ray actor did not start: {error}. Its node needs crbtrack installed, and "
                "the cores and GPUs that are asked for must be free there."
            ) from None

    def call(
        self,
        method: str,
        *arguments: Any,
        patience_s: float = math.inf,
        waiting: Callable[[float], None] = lambda _: None,
    ) -> Any:
        """`waiting` is told now and then how long the answer has taken so far."""
        message, began_s, errors = pickle.dumps((method, arguments)), time.monotonic(), self._ray.exceptions
        with self._turn:
            coming = answer = None
            while answer is None:
                if self.ended.is_set() or (waited_s := time.monotonic() - began_s) > patience_s:
                    raise ActorLost("no answer came")
                waiting(waited_s)
                try:
                    coming = coming or self._actor.call.remote(message)
                    answer = self._ray.get(coming, timeout=POLL_S)
                except errors.GetTimeoutError:
                    continue
                except errors.RayError as error:
                    raise ActorLost(_cause(error)) from None
        if method not in ("start", "begin"):  # each is sent once
            self.sent_bytes += len(message)
            self.received_bytes += len(answer)
        result, failure, notices = pickle.loads(answer)
        for notice in notices:
            logger.warning("%s", notice)
        if failure:
            raise failure
        return result

    def drop(self) -> None:
        """End this actor, which may only be stuck."""
        with self._turn:
            if self._actor is not None:
                self._ray.kill(self._actor)
            self._actor = None

    def close(self) -> None:
        self.ended.set()
        self.drop()

    def summary(self) -> str:
        count = max(self.requests, 1)
        return (
            f"{self.name}: {self.requests:,} requests to its Ray actor, with {self.sent_bytes / count:,.0f} "
            f"bytes out and {self.received_bytes / count:,.0f} back for each"
            f"{f'; restarts: {self.restarts:,}' if self.restarts else ''}."
        )


def _cause(error: Exception) -> str:
    """Ray's own text is a page long."""
    text = str(error).strip()
    if "Traceback" in text:  # its class could not be imported
        return text.splitlines()[-1]
    return (
        "its node ran out of memory" if "OutOfMemory" in type(error).__name__ else "it or its node has died"
    )
