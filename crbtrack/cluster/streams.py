"""A live camera on a node. A thread of the centre talks to its actor, so the run never waits for it.

One call carries the request for the frame that the actor last offered. The answer has that frame's report,
and offers the next frame. Only ages cross the network, so the nodes' clocks need not agree.
"""

import queue
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.cluster.actor import Recipe, View
from crbtrack.cluster.handle import LOST, POLL_S, STUCK_S, ActorLost, Handle
from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.frames import no_pixels
from crbtrack.io.live.cameras import LiveCamera
from crbtrack.io.live.clock import now_s
from crbtrack.io.live.feeds import Frames
from crbtrack.io.live.link import FIRST_RETRY_S, LONGEST_RETRY_S
from crbtrack.perception.cadence import LOOK_EVERY_S
from crbtrack.perception.protocol import Report, Request

NEXT_FRAME_S = 0.2  # a report waits no longer for the next frame
HELD_POLL_S = 0.01  # for a frame that is held back for another camera's latency
KEPT_S = 0.5  # of frames after the one on offer: a busy centre's request is for a later time
SILENT_S = 5.0  # without an answer, after which that is reported
SILENT = "gets no answer from its Ray actor"


class Answer(NamedTuple):
    reports: list[Report]
    age_s: float | None
    """Of the frame on offer, if there is one."""
    size_px: tuple[int, int]
    received: int
    outages: int
    """Both since the last answer."""


class StreamWork:
    """The actor's end."""

    def __init__(self, recipe: Recipe, open_camera: Callable[[], LiveCamera]) -> None:
        self._make, self._camera = recipe.load(), open_camera()
        self._offered: tuple[float, np.ndarray] | None = None
        self._used_s, self._received, self._outages = 0.0, 0, 0

    def connect(self, hold_s: float, before: Camera | None) -> None:
        """A camera that has worked `before` keeps its size, and a refusal is then only an outage."""
        self._hold_s, self._camera.hold_s = hold_s, hold_s + KEPT_S
        if before:
            self._camera.camera, self._camera.has_worked = before, True
        self._camera.__enter__()  # it ends with the process

    def begin(self, view: View) -> None:
        self._front_end = self._make(*view)

    def exchange(self, request: Request | None, later_s: float) -> Answer:
        """The request's time is `later_s` after that of the frame on offer."""
        camera, reports = self._camera, []
        camera.check()
        if request and self._offered:
            self._used_s, image = camera.take(self._offered[0] + later_s) or self._offered
            self._front_end.feed(image, request.time_s)
            reports = self._front_end.observe(request)
        self._offered = self._next_frame()
        received, outages = camera.received - self._received, camera.outages - self._outages
        self._received, self._outages = self._received + received, self._outages + outages
        age_s = now_s() - self._offered[0] if self._offered else None
        return Answer(reports, age_s, camera.camera.size_px, received, outages)

    def _next_frame(self) -> tuple[float, np.ndarray] | None:
        camera, until_s = self._camera, now_s() + NEXT_FRAME_S
        while (left_s := until_s - now_s()) > 0:
            camera.arrival.clear()
            if (got := camera.take(now_s() - self._hold_s)) and got[0] - self._used_s >= LOOK_EVERY_S:
                return got
            camera.arrival.wait(HELD_POLL_S if self._hold_s > camera.latency_s else left_s)
        return None


class RemoteCamera(LiveCamera):
    """The centre's end: a live camera whose frames have no pixels, and that camera's front end."""

    waits = False

    def __init__(self, handle: Handle, recipe: Recipe, open_camera: Callable[[], LiveCamera]) -> None:
        own = open_camera()  # it is only described here, and connects on the node
        super().__init__(own.name, own.camera, _no_feed, own.latency_s)
        self._handle, self._stream = handle, (StreamWork, recipe, open_camera)
        self.has_model = recipe.has_model
        handle.start_first(*self._stream)
        self.fault: str | None = None
        self._requests, self._reports = queue.SimpleQueue[Request](), deque[Report]()

    def stop(self) -> None:
        super().stop()
        self._handle.ended.set()

    def begin(self, camera: Camera, area: shapely.Geometry) -> None:
        self._view = camera, area

    def feed(self, image: np.ndarray, time_s: float, detections: np.ndarray | None = None) -> bool:
        return True  # the actor offers only frames that are worth a request

    def observe(self, request: Request) -> list[Report]:
        self._requests.put(request)
        return []

    def collect(self) -> list[Report]:
        return [self._reports.popleft() for _ in range(len(self._reports))]

    def _work(self) -> None:
        pause_s, is_first = FIRST_RETRY_S, True
        while not (self.ended or self.failure):
            before = self._handle.requests
            try:
                if not is_first:
                    self._handle.start(*self._stream)
                    self._handle.restarts += 1
                self._converse()
            except (ActorLost, InputError) as error:
                if isinstance(error, InputError) and not self.has_worked:
                    self.failure = error
                else:
                    self.fault = LOST
                    self._report_down(f"it {LOST}: {str(error).rstrip('.')}")
            except Exception as error:
                self.failure = error
            self._handle.drop()
            has_served = self._handle.requests > before + 1
            pause_s, is_first = FIRST_RETRY_S if has_served else min(2 * pause_s, LONGEST_RETRY_S), False
            self._stop.wait(pause_s)

    def _converse(self) -> None:
        def call(method: str, *arguments: object) -> Answer:
            return self._handle.call(method, *arguments, patience_s=STUCK_S, waiting=self._note_wait)

        call("connect", self.hold_s, self.camera if self.has_worked else None)
        request, made_s, has_begun = None, 0.0, False
        while not self.ended:
            if request and not has_begun:
                call("begin", self._view)
                has_begun = True
            answer = call("exchange", request, request.time_s - made_s if request else 0.0)
            self._reports += answer.reports
            self.received, self.outages = self.received + answer.received, self.outages + answer.outages
            self.fault = request = None
            if answer.age_s is not None:
                made_s = now_s() - answer.age_s
                request = self._offer(made_s, answer.size_px)

    def _offer(self, made_s: float, size_px: tuple[int, int]) -> Request | None:
        """Give the run a frame, and wait for its request."""
        if not self.has_worked:
            self.camera = self.camera.at_size(size_px)
        self._report_up()
        with self._lock:
            self._frames.append((made_s, no_pixels(size_px)))
        self.arrival.set()
        while not self.ended:
            with suppress(queue.Empty):
                request = self._requests.get(timeout=POLL_S)
                self._handle.requests += 1
                return request
        return None

    def _note_wait(self, waited_s: float) -> None:
        if waited_s > SILENT_S:
            self.fault = SILENT
            self._report_down(f"its Ray actor has not answered for {SILENT_S:g} s")


def _no_feed() -> Frames:
    yield from ()
