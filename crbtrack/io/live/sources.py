"""Readings from a broker or from a stream of lines."""

import math
import threading
from collections.abc import Iterable
from typing import Any, Self, TextIO

from crbtrack.errors import InputError
from crbtrack.io.cleaning import UNKNOWN
from crbtrack.io.live.addresses import Address, Tls
from crbtrack.io.live.broker import Broker
from crbtrack.io.live.clock import LATE_S, now_s
from crbtrack.io.live.decoding import (
    MAX_MESSAGE_CHARACTERS,
    UNREADABLE,
    json_reports,
    mappings_of,
    split_line,
)
from crbtrack.io.live.floors import on_floors
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.link import Link
from crbtrack.io.live.mapping import LeftOut
from crbtrack.io.live.messages import Lines
from crbtrack.io.live.notices import notice
from crbtrack.io.live.reports import Report
from crbtrack.io.live.topics import TOPIC_FILTER, Topic, subscriptions

READINGS_TOPIC = "crbtrack/readings/#"
OPENING_S = 10.0  # a stream that races ahead later than this is a backlog, not a file
RACED_S = 60.0  # more than a serial port or a pipe holds back
LONGEST_STEP_S = 2.0  # a longer leap between lines is a silence, or another sender's clock


class MqttReadings(Broker):
    """The address's path is the topic filter. With none, the topics of the site's sources are taken."""

    def __init__(self, address: Address, intake: Intake, tls: Tls = Tls()) -> None:  # noqa: B008
        super().__init__(address, tls, READINGS_TOPIC)
        if not TOPIC_FILTER.fullmatch(self.topic):
            raise InputError(f"{self.name}: in a topic, + is a whole level, and # is the whole last level.")
        self._intake, self._mappings = intake, mappings_of(intake.site)
        own = [topic for mapping in self._mappings for topic in mapping.topics or [Topic(READINGS_TOPIC)]]
        self.topics = subscriptions(own) if own and not address.path[1:] else [self.topic]
        self._client.on_message, self._client.on_subscribe = self._on_message, self._on_subscribe

    def _joined(self) -> None:
        self._client.subscribe([(topic, 0) for topic in self.topics])

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: list[Any], _properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self.failure = InputError(f"{self.name} does not let this user read that topic.")

    def _on_message(self, _client: Any, _data: Any, message: Any) -> None:
        if message.retain:  # the broker's copy of an old message, which would be stamped as new
            return self._intake.refuse("retained messages")
        try:
            self._take(message)
        except Exception as error:  # it would end paho's thread, and the run would go on deaf
            self.failure = error

    def _take(self, message: Any) -> None:
        topic, left_out = "", list[LeftOut]()
        try:
            reports = json_reports(message.payload, topic := message.topic, self._mappings, left_out)
            for report in on_floors(reports, self._intake.site, left_out):
                self._intake.offer(report)
        except InputError as error:
            left_out.append(LeftOut(UNREADABLE, str(error)))
        except UnicodeError:
            left_out.append(LeftOut(UNREADABLE, "its topic is not UTF-8"))
        if left_out:
            _count(
                self._intake,
                left_out,
                "Leaving out a message",
                message.payload,
                topic,
                self._address.password,
            )


class LineReadings(Link):
    """It has `ended` when the stream has."""

    def __init__(self, stream: TextIO, intake: Intake, name: str = "Standard input") -> None:
        super().__init__(name)
        self._stream, self._intake = stream, intake
        self._lines = Lines(lambda name: intake.sieve.channel(name) != UNKNOWN, mappings_of(intake.site))
        self._first_s, self._stamp_s, self._stamped_s = math.inf, -math.inf, 0.0

    def __enter__(self) -> Self:
        self._report_up()
        threading.Thread(target=self._work, name="crbtrack-lines", daemon=True).start()
        return self

    def _work(self) -> None:
        try:
            self._read()
        except Exception as error:
            self.failure = error
        self.ended = True

    def _read(self) -> None:
        number = 0
        while not self.ended and (line := self._stream.readline(MAX_MESSAGE_CHARACTERS)):
            number += 1
            left_out: list[LeftOut] = []
            try:
                reports = on_floors(
                    self._lines.reports(self._whole(line), left_out), self._intake.site, left_out
                )
            except InputError as error:
                reports, left_out = [], [LeftOut(UNREADABLE, str(error))]
            if left_out:
                _, topic, payload = split_line(line.strip()) or (None, "", line.strip())
                _count(self._intake, left_out, f"{self.name}: leaving out line {number}", payload, topic)
            for report in reports:
                self._check_pace(report)
                self._intake.offer(report)
        self._refuse_a_file(LATE_S)

    def _whole(self, line: str) -> str:
        if len(line) < MAX_MESSAGE_CHARACTERS:
            return line
        while line and not line.endswith("\n"):
            line = self._stream.readline(MAX_MESSAGE_CHARACTERS)
        raise InputError(f"it is over the limit of {MAX_MESSAGE_CHARACTERS:,} characters")

    def _check_pace(self, report: Report) -> None:
        if report.stamp_s is not None and report.stamp_s > self._stamp_s:
            if self._first_s < math.inf:
                self._stamped_s += min(report.stamp_s - self._stamp_s, LONGEST_STEP_S)
            self._first_s, self._stamp_s = min(self._first_s, now_s()), report.stamp_s
            self._refuse_a_file(RACED_S)

    def _refuse_a_file(self, lead_s: float) -> None:
        """Taken as live, a recording's readings would all seem to be of one moment."""
        elapsed_s = now_s() - self._first_s
        if 0 <= elapsed_s < OPENING_S and self._stamped_s > elapsed_s + lead_s:
            raise InputError(
                f"{self.name} gave {self._stamped_s:.0f} s of readings in {elapsed_s:.1f} s, "
                "so it is not live. Give a recorded table by its path, or as /dev/stdin."
            )


def _count(
    intake: Intake, left_out: Iterable[LeftOut], what: str, text: str | bytes, topic: str, password: str = ""
) -> None:
    for fate, cause in left_out:
        is_news = cause and not intake.counts[fate]
        intake.refuse(fate, f"{what}: {notice(cause, text, topic, password)}" if is_news else "")
