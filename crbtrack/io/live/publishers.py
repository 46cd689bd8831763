"""Sending results on, as JSON lines or to a broker."""

import json
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self

from crbtrack.errors import InputError
from crbtrack.io.live.addresses import Address, Tls
from crbtrack.io.live.broker import Broker, topic_level
from crbtrack.io.live.link import Link
from crbtrack.io.piece_ledger import unchanged_files
from crbtrack.io.rotation import Keeper, Rotated

Messages = Sequence[Mapping[str, Any]]
"""One moment's results. Each has a `type` and a `tag`, a track has a `camera` and an event a `zone`."""

MOST_WAITING = 30  # moments; a reader that is further behind is better served by newer ones
MOST_EVENTS = 10_000  # no later message makes up for an event, so they wait out an outage
RETRY_S = 0.5
PATIENCE_S = 5.0  # for a broker to connect, or to take one moment's messages
CLOSING_S = 2.0
TOPIC_KEYS = {"track": ("tag", "camera"), "position": ("tag",), "event": ("tag", "zone")}

logger = logging.getLogger(__name__)


class JsonLines(Link):
    """Adds whole lines to the end of a file, or with no path, writes them to standard output."""

    def __init__(self, path: Path | None = None, keeper: Keeper | None = None) -> None:
        """With a `keeper`, a plain file is written in pieces."""
        super().__init__(str(path or "Standard output"))
        is_plain = path and not path.is_symlink() and (path.is_file() or not path.exists())
        self._path, self._keeper, self._stack = path, keeper if is_plain else None, ExitStack()

    def __enter__(self) -> Self:
        self._file: Callable[[], FileIO]
        if self._path and self._keeper:
            pieces = Rotated(self._keeper, self._path, None, self._piece)
            pieces.stays, self._file = True, self._stack.enter_context(pieces).writer
            return self
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        file = self._path.open("ab", 0) if self._path else os.fdopen(os.dup(sys.stdout.fileno()), "wb", 0)
        self._stack.enter_context(file)
        self._file = lambda: file
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextmanager
    def _piece(self, pieces: Rotated[FileIO]) -> Iterator[FileIO]:
        path = self._path
        assert path
        earlier = unchanged_files(path.parent, path.name).get(path) if path.exists() else None
        is_own = bool(earlier) or not path.exists()
        with path.open("ab", 0) as file:
            if is_own:
                pieces.claim(path, path)
            else:
                pieces.carry(path)
            if earlier:
                earlier.path.unlink(missing_ok=True)
            yield file

    def send(self, messages: Messages) -> None:
        rest = whole = "".join(f"{_json(message)}\n" for message in messages).encode()
        file = self._file()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            if self._path and self._path.is_file():  # a full disk must not leave half a line
                file.truncate(self._path.stat().st_size - (len(whole) - len(rest)))
            raise OSError(error.errno, error.strerror, self.name) from None


class MqttResults(Broker):
    """Publishes on tracks/TAG/CAMERA, positions/TAG and events/TAG/ZONE, under the address's path."""

    def __init__(self, address: Address, tls: Tls = Tls()) -> None:  # noqa: B008
        super().__init__(address, tls, "crbtrack")
        self.topic = self.topic.rstrip("/")
        if set("+#\0") & set(self.topic):
            raise InputError(f"{self.name}: the topic to publish under cannot hold + or #.")
        self._status, self._status_lock = f"{self.topic}/status", threading.Lock()
        self._client.will_set(self._status, "offline", retain=True)
        self._client.on_message = self._on_status
        self._last: Any = None

    def __exit__(self, *error: object) -> None:
        self.ended = True
        if self.connected.is_set():
            # Closing with anything unread would reset the connection, and lose the last results.
            self._client.unsubscribe(self._status)
            with suppress(RuntimeError):  # the connection broke, and the will says it
                self._say_status().wait_for_publish(CLOSING_S)
        super().__exit__(*error)

    def send(self, messages: Messages) -> None:
        """Raises ConnectionError if they did not go. Nothing piles up for a broker that has stalled."""
        if not self.has_worked and not self.outages:
            self.answered.wait(PATIENCE_S)
        self.check()
        if self.connected.is_set() and self._has_gone():
            for message in messages:
                ids = "/".join(topic_level(message[key]) for key in TOPIC_KEYS[message["type"]])
                topic = f"{self.topic}/{message['type']}s/{ids}"
                if _is_event(message):  # the client itself sends it again until the broker has it
                    self._client.publish(topic, _json(message), qos=1)
                else:
                    self._last = self._client.publish(topic, _json(message))
            if self._has_gone():
                return
        raise ConnectionError(f"{self.name} is not taking messages.")

    def _has_gone(self) -> bool:
        try:
            if self._last:
                self._last.wait_for_publish(PATIENCE_S)
            return not self._last or self._last.is_published()
        except RuntimeError:  # the connection broke
            return False

    def _joined(self) -> None:
        self._last = None
        self._say_status()
        self._client.subscribe(self._status)

    def _on_status(self, _client: Any, _data: Any, message: Any) -> None:
        """The will of an earlier run, which the broker has only now missed, must not stand."""
        if message.payload == b"offline" and not self.ended:
            self._say_status()

    def _say_status(self) -> Any:
        with self._status_lock:  # so that the last word is offline
            status, qos = ("offline", 1) if self.ended else ("online", 0)
            return self._client.publish(self._status, status, qos, retain=True)


class Background:
    """Sends from a thread, so that a slow or absent reader loses results and never holds up a live run."""

    def __init__(self, publisher: JsonLines | MqttResults) -> None:
        self._publisher, self._waiting, self._changed = publisher, deque[Messages](), threading.Condition()
        self._thread = threading.Thread(target=self._work, name="crbtrack-publish", daemon=True)
        self._closing, self.dropped, self._events = False, 0, list[Mapping[str, Any]]()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(CLOSING_S)
        if lost := self.dropped + len(self._events) + sum(map(len, list(self._waiting))):
            logger.warning("%s missed %s results.", self._publisher.name, f"{lost:,}")
        if not error_type:
            self._publisher.check()

    def send(self, messages: Messages) -> None:
        self._publisher.check()
        events, messages = list(filter(_is_event, messages)), list(filterfalse(_is_event, messages))
        with self._changed:
            room = MOST_EVENTS - len(self._events)
            self._events += events[:room]
            self.dropped += len(events[room:])
            if len(self._waiting) >= MOST_WAITING:
                if not self.dropped:
                    logger.warning("%s is not keeping up, so it misses results.", self._publisher.name)
                self.dropped += len(self._waiting.popleft())
            if messages:
                self._waiting.append(messages)
            self._changed.notify()

    def _work(self) -> None:
        is_up, is_last = True, False
        while not is_last:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting or self._closing or (is_up and self._events),  # noqa: B023
                    None if is_up else RETRY_S,
                )
                messages, events = self._waiting.popleft() if self._waiting else (), self._events.copy()
                is_last = self._closing and not self._waiting
            try:
                missed = 0 if self._has_sent(messages) else len(messages)
                is_up = self._has_sent(events)
            except Exception as error:
                self._publisher.failure = error
                return
            with self._changed:
                self.dropped += missed
                del self._events[: len(events) * is_up]

    def _has_sent(self, messages: Messages) -> bool:
        try:
            if messages:
                self._publisher.send(messages)
        except ConnectionError as error:
            if type(error) is not ConnectionError:  # a broker comes back; a closed pipe does not
                raise
            return False
        return True


def _is_event(message: Mapping[str, Any]) -> bool:
    return message.get("type") == "event"


def _json(message: Mapping[str, Any]) -> str:
    """Floats keep four decimals, as in the tables, and an unknown one is null."""
    return json.dumps(
        {
            key: (round(value, 4) if abs(value) < float("inf") else None)
            if isinstance(value, float)
            else value
            for key, value in message.items()
        },
        separators=(",", ":"),
    )
