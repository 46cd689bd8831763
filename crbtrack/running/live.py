"""A live run: it gathers the newest frames and the readings since the last step, for as long as it lasts."""

import logging
import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, Self

from crbtrack.errors import InputError
from crbtrack.io.live.clock import LATE_S, clock_step_s, now_s
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.link import Link
from crbtrack.radio.readings import Heard

if TYPE_CHECKING:  # positioning needs no OpenCV
    from crbtrack.io.live.cameras import LiveCamera
    from crbtrack.io.video import Frame

IDLE_S = 0.5  # with no frames for this long, radio alone moves the tags on
POLL_S, HELD_POLL_S = 0.05, 0.005
STARTING_S = 5.0  # how long a run waits to hear whether its cameras and broker will have it
QUIET_S = 10.0  # with no usable reading, after which that is reported
SUMMARY_EVERY_S = 600.0

logger = logging.getLogger(__name__)


class Moment(NamedTuple):
    """What one update of a tracker takes in."""

    time_s: float
    frames: "dict[str, Frame]"
    heard: Heard | None = None
    clock_step_s: float = 0.0
    """How far the computer's clock has been set since the run began. `time_s` is steady, and ignores it."""

    @property
    def shown_s(self) -> float:
        """The time to give results: the computer's clock, as it stood."""
        return round(self.time_s + self.clock_step_s, 4) if self.clock_step_s else self.time_s


class LiveRun:
    """Use in a `with` block. `source` offers readings to `intake`; with none, your own code does."""

    def __init__(
        self, intake: Intake, source: Link | None = None, cameras: Mapping[str, "LiveCamera"] | None = None
    ) -> None:
        self.intake, self._source, self.cameras = intake, source, dict(cameras or {})
        self._links = [*self.cameras.values(), *([source] if source else [])]
        self._arrival, self._stack, self._stopped = threading.Event(), ExitStack(), False
        latencies_s = {camera.latency_s for camera in self.cameras.values()}
        self._hold_s = max(latencies_s, default=0.0)
        self._poll_s = HELD_POLL_S if len(latencies_s) > 1 else POLL_S
        for camera in self.cameras.values():
            camera.arrival, camera.hold_s = self._arrival, self._hold_s
        self._began_s = self._summed_s = now_s()
        self._step_s = clock_step_s()
        self._quiet = False
        self.oldest_frame_s = math.nan
        """When the earliest of the latest moment's frames was made, to measure a delay from."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for links in (list(self.cameras.values()), self._links[len(self.cameras) :]):
                for link in links:
                    stack.enter_context(link)
                self._await(links)
            self._stack = stack.pop_all()
        self._began_s = now_s()
        return self

    def __exit__(self, *_: object) -> None:
        for camera in self.cameras.values():  # so that silent ones time out together
            camera.stop()
        self._stack.close()

    def stop(self) -> None:
        """End the run after this moment. Any thread, or a signal's handler, may call it."""
        self._stopped = True

    def summary(self) -> list[str]:
        return [*(camera.summary() for camera in self.cameras.values()), self.intake.summary()]

    def moments(self, seconds: float = math.inf) -> Iterator[Moment]:
        """One whenever there are new frames. Frames that came while the last one was in use are dropped."""
        from crbtrack.io.video import Frame

        last_s = now_s() - self._hold_s
        while self._goes_on(seconds):
            self._arrival.wait(self._poll_s)
            self._arrival.clear()
            due_s = now_s() - self._hold_s
            taken = {name: got for name, camera in self.cameras.items() if (got := camera.take(due_s))}
            if taken or due_s - last_s >= IDLE_S:
                made_s = [at_s for at_s, _ in taken.values()] or [due_s]
                last_s, self.oldest_frame_s = round(max(*made_s, last_s + 0.001), 3), min(made_s)
                frames = {
                    name: Frame(self.cameras[name].taken, last_s, got[1]) for name, got in taken.items()
                }
                yield Moment(last_s, frames, self._heard(last_s, IDLE_S), clock_step_s())

    def ticks(self, every_s: float, seconds: float = math.inf) -> Iterator[Moment]:
        """One at each multiple of `every_s`, with no frames. Any that pass while one is in use are lost."""
        going, last_s = True, now_s()
        while going:
            step_s = clock_step_s()  # the multiples are those of the computer's clock
            count = math.floor((last_s + step_s + 1e-4) / every_s) + 1
            while (going := self._goes_on(seconds)) and (left_s := count * every_s - step_s - now_s()) > 0:
                time.sleep(min(left_s, POLL_S))
            # The last has all that is left.
            count = max(count, math.floor((now_s() + step_s) / every_s) + (not going))
            last_s = round(count * every_s - step_s, 4)
            yield Moment(last_s, {}, self._heard(last_s, every_s), step_s)

    def _heard(self, time_s: float, step_s: float) -> Heard | None:
        return self.intake.take(time_s, time_s - 2 * (step_s + LATE_S))

    def _await(self, links: "list[Link] | list[LiveCamera]") -> None:
        until_s = now_s() + STARTING_S
        while not self._stopped and now_s() < until_s:
            if all(link.has_worked or link.outages or link.failure for link in links):
                break
            time.sleep(HELD_POLL_S)
        for link in links:
            link.check()

    def _goes_on(self, seconds: float) -> bool:
        ended, time_s = bool(self._source and self._source.ended), now_s()
        for link in self._links:
            link.check()
        if ended and self._source and self.intake.heard_s == -math.inf:
            raise InputError(f"{self._source.name} ended with no usable readings. {self.intake.summary()}")
        quiet = time_s - max(self.intake.heard_s, self._began_s) > QUIET_S
        if quiet and not self._quiet:
            logger.warning("No usable readings for %g s. %s", QUIET_S, self.intake.summary())
        self._quiet = quiet
        if abs(change_s := clock_step_s() - self._step_s) > LATE_S:
            logger.warning(
                "This computer's clock was set by %+.1f s. The results' times follow it.", change_s
            )
        self._step_s += change_s
        if time_s - self._summed_s > SUMMARY_EVERY_S:
            self._summed_s = time_s
            logger.warning("So far: %s", " ".join(self.summary()))
        return not (self._stopped or ended or time_s - self._began_s >= seconds)
