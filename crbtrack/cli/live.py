"""Opening what the live options describe. Commands import this inside their functions."""

import math
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from crbtrack.cli.page import Page
from crbtrack.errors import InputError, import_extra
from crbtrack.io.live.addresses import BROKER_SCHEMES, Address, Tls, is_address, parse_address
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.link import Link
from crbtrack.io.live.publishers import Background, JsonLines, Messages, MqttResults
from crbtrack.io.live.roster import Roster
from crbtrack.io.live.sources import LineReadings, MqttReadings
from crbtrack.io.rotation import Keeper
from crbtrack.io.writing import check_outputs
from crbtrack.radio.readings import Heard
from crbtrack.running.live import LiveRun, Moment
from crbtrack.running.recorder import recorded
from crbtrack.site import Site

if TYPE_CHECKING:
    from crbtrack.io.live.cameras import LiveCamera


class Connections(ExitStack):
    """A command's readings and publishers. All that it opens is closed when its `with` block ends."""

    def __init__(
        self,
        site: Site,
        readings: str,
        targets: Sequence[str],
        roster: Roster,
        tls: Tls,
        streams: bool = False,
    ) -> None:
        """`streams` says that some camera uses TLS."""
        super().__init__()
        self.live = readings == "-" or is_address(readings)
        self._site, self._readings, self._targets, self.roster, self._tls = (
            site,
            readings,
            targets,
            roster,
            tls,
        )
        self._broker = (
            _broker(readings, "READINGS").with_login("CRBTRACK_MQTT") if is_address(readings) else None
        )
        self._outlets = {text: self._outlet(text) for text in targets if is_address(text)}
        brokers = [*self._outlets.values(), *filter(None, [self._broker])]
        if any(tls) and not (streams or any(broker.secure for broker in brokers)):
            raise InputError(
                "A certificate is given, but no address uses TLS: mqtts://, rtsps:// or https://."
            )
        self.publishes, self.page = bool(targets), Page()
        self._sends: list[Callable[[Messages], None]] = []
        self.keeper: Keeper | None = None
        self.recording: Path | None = None

    def keep(self, rotate_minutes: float | None, keep_days: float | None) -> None:
        """Have a live run's files written in pieces. Call it before any is opened."""
        self.keeper = self.enter_context(Keeper(rotate_minutes, keep_days)) if self.live else None

    def table(self, path: str | Path) -> Heard:
        """A recorded table's readings of the wanted tags."""
        import numpy as np

        from crbtrack.io.readings_file import read_readings

        heard = read_readings(path, self._site)
        wanted = np.array([self.roster.wants(tag) for tag in heard.tags])
        if not wanted.any():
            raise InputError(f"{path}: no tag matches --tag. It has {', '.join(map(repr, heard.tags[:8]))}.")
        return self.page.hear(heard if wanted.all() else heard[wanted[heard.tag]])

    def open_publishers(self, files: Sequence[str | Path | None]) -> None:
        """`files` are the run's other inputs and outputs."""
        paths = {text: Path(text) for text in self._targets if text != "-" and text not in self._outlets}
        check_outputs(paths.values(), files)
        for text in dict.fromkeys(self._targets):
            if text in paths and paths[text].suffix.lower() not in (".jsonl", ".ndjson", ".json", ""):
                raise InputError(f"--publish {text}: JSON lines go to a .jsonl file; tables go to --out.")
            outlet = self._outlets.get(text)
            publisher = MqttResults(outlet, self._tls) if outlet else JsonLines(paths.get(text), self.keeper)
            self.enter_context(publisher)
            self._sends.append((self.enter_context(Background(publisher)) if self.live else publisher).send)

    def publish(self, messages: Messages) -> None:
        for send in self._sends:
            send(messages)

    def run_live(
        self,
        seconds: float | None,
        record: Path | None,
        cameras: Mapping[str, "LiveCamera"] | None = None,
        every_s: float | None = None,
    ) -> Iterator[Moment]:
        """Connect at once, then yield moments until the time is up, the input ends or a signal comes."""
        intake = Intake(self._site, self.roster)
        run = LiveRun(intake, self._source(intake), cameras)
        for number in (signal.SIGINT, signal.SIGTERM):
            self._stop_on(number, run)
        self.enter_context(run)
        self.callback(lambda: print(*run.summary(), sep="\n", file=sys.stderr))
        moments = run.ticks(every_s, seconds or math.inf) if every_s else run.moments(seconds or math.inf)
        if record and self.keeper:
            self.recording = folder = self.keeper.new_folder(record)
            moments = self.enter_context(
                closing(recorded(moments, folder, self._site, cameras or (), self.keeper))
            )
        print(f"Running{f', and recording in {folder}' if record else ''}. Ctrl-C ends it.", file=sys.stderr)
        return self.page.hearing(moments, run)

    def say_written(self, path: Path | None) -> None:
        if path:
            print(
                f"Wrote {path}{'' if path.exists() else ', in pieces'}",
                file=sys.stderr if "-" in self._targets else sys.stdout,
            )

    def _stop_on(self, number: int, run: LiveRun) -> None:
        def stop(*_: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # a second one ends a run that is stuck
            run.stop()

        self.callback(signal.signal, number, signal.signal(number, stop))

    def _source(self, intake: Intake) -> Link:
        if not self._broker:
            # Not sys.stdin: Python cannot exit while a thread waits on that.
            stream = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
            return LineReadings(stream, intake)
        source = MqttReadings(self._broker, intake, self._tls)
        matches = import_extra("paho.mqtt.client", "mqtt").topic_matches_sub
        for outlet in self._outlets.values():
            own = f"{MqttResults(outlet, self._tls).topic}/positions/tag"
            if str(outlet) == str(self._broker) and any(matches(topic, own) for topic in source.topics):
                raise InputError("The run would read its own results. Publish under another topic.")
        return source

    def _outlet(self, text: str) -> Address:
        """One broker's password is never sent to another."""
        address = _broker(text, "--publish")
        same = not self._broker or str(address) == str(self._broker)
        return address.with_login("CRBTRACK_PUBLISH", *["CRBTRACK_MQTT"] * same)


def _broker(text: str, what: str) -> Address:
    return parse_address(text, BROKER_SCHEMES, f"The address in {what}")
