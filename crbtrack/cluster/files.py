"""A recording on a node. The centre waits for each report, so results are those of threads."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from crbtrack.cluster.actor import Recipe, View
from crbtrack.cluster.handle import LOST, STUCK_S, ActorLost, Handle
from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.footage_file import video_digest
from crbtrack.io.frames import Frame, no_pixels
from crbtrack.perception.cadence import Cadence
from crbtrack.perception.protocol import Report, Request

BATCH = 8  # frames whose times are sent at once; an actor holds about twice as many
RESUMING_S, RETRY_S = 60.0, 0.5  # how long a run waits for a new actor, and between tries
MOST_DEATHS = 3  # at one frame, which is then probably what kills them
RELEARNT_S = 30.0  # of the frames before a restart, from which the background is learnt again

logger = logging.getLogger(__name__)


class Facts(NamedTuple):
    size_px: tuple[int, int]
    fps: float
    frame_count: int
    end_s: float
    digest: str


class FileWork:
    """The actor's end. It decodes a batch ahead, and knows frames by their times."""

    def __init__(self, recipe: Recipe, path: Path, fps: float | None, start_s: float) -> None:
        from crbtrack.io.video import Video

        self._video = Video(path, fps, start_s)
        self._make, self._frames, self._held = recipe.load(), iter(self._video), deque[Frame]()
        self._decoder = ThreadPoolExecutor(1, "crbtrack-decode")
        self._coming = self._decoder.submit(self._decoded)

    def facts(self) -> Facts:
        video = self._video
        return Facts(video.size_px, video.fps, video.frame_count, video.end_s, video_digest(video.path))

    def stamps(self, after_s: float) -> list[tuple[int, float, tuple[int, int]]]:
        """The next frames' numbers, times and sizes. The frame at `after_s` may still be asked about."""
        self._reach(after_s)
        if len(self._held) == 1:
            self._read_on()
        return [(n, s, image.shape[1::-1]) for n, s, image in self._held if s > after_s]

    def begin(self, view: View, time_s: float) -> None:
        """A new actor watches the frames before this time as a camera with no tag near it does."""
        self._front_end = self._make(*view)
        for frame in self._passed(time_s):
            if frame.time_s > time_s - RELEARNT_S:
                self._front_end.feed(frame.image, frame.time_s)
                self._front_end.observe(Request(frame.time_s, is_idle=True))

    def observe(self, request: Request, detections: np.ndarray | None) -> list[Report]:
        self._reach(request.time_s)
        _, time_s, image = self._held[0]
        assert time_s == request.time_s
        self._front_end.feed(image, time_s, detections)
        return self._front_end.observe(request)

    def _reach(self, time_s: float) -> None:
        deque(self._passed(time_s), maxlen=0)

    def _passed(self, time_s: float) -> Iterator[Frame]:
        """Give up the frames before this time."""
        while (self._held or self._read_on()) and self._held[0].time_s < time_s:
            yield self._held.popleft()

    def _read_on(self) -> bool:
        self._held += (batch := self._coming.result())
        self._coming = self._decoder.submit(self._decoded)
        return bool(batch)

    def _decoded(self) -> list[Frame]:
        return list(islice(self._frames, BATCH))


class RemoteVideo:
    """The centre's end: a video whose frames have no pixels, and that camera's front end."""

    waits = True

    def __init__(self, handle: Handle, recipe: Recipe, path: str, fps: float | None, start_s: float) -> None:
        self.path, self.start_s, self._handle = Path(recipe.folder, path), start_s, handle
        self._work = FileWork, recipe, self.path, fps, start_s
        self.has_model = recipe.has_model
        handle.start_first(*self._work)
        self._facts: Facts = handle.call("facts")
        self.size_px, self.fps, self.frame_count, self.end_s, self.digest = self._facts
        self.fault: str | None = None
        self._view: View | None = None
        self._cadence, self._has_begun = Cadence(), False
        self._detections: np.ndarray | None = None

    def frames(self) -> Iterator[Frame]:
        time_s = -math.inf
        while stamps := self._call(time_s, "stamps", time_s):
            for number, time_s, size_px in stamps:
                if not self.fault:
                    yield Frame(number, time_s, no_pixels(size_px))

    def begin(self, camera: Camera, area: shapely.Geometry) -> None:
        self._view = camera, area

    def feed(self, image: np.ndarray, time_s: float, detections: np.ndarray | None = None) -> bool:
        self._detections = detections
        return self._cadence.is_due(time_s, detections)

    def observe(self, request: Request) -> list[Report]:
        self._handle.requests += 1
        return self._call(request.time_s, "observe", request, self._detections)

    def collect(self) -> list[Report]:
        return []

    def _call(self, time_s: float, method: str, *arguments: Any) -> list:
        """A new actor takes over at the frame of this time. If none can, the video ends here."""
        handle = self._handle
        for _ in range(0 if self.fault else MOST_DEATHS):
            try:
                if self._view and not self._has_begun:
                    handle.call("begin", self._view, time_s)
                    self._has_begun = True
                # Until it has begun, an actor may have hours of video to pass over.
                return handle.call(method, *arguments, patience_s=STUCK_S if self._has_begun else math.inf)
            except ActorLost as error:
                if handle.ended.is_set():
                    return []
                logger.warning("%s %s: %s. Starting another.", handle.name, LOST, error)
            if cause := self._restart():
                break
        else:
            cause = f"{MOST_DEATHS} actors have died there"
        if not (self.fault or handle.ended.is_set()):
            at_s = max(time_s - self.start_s, 0)
            logger.warning("%s is left out from %.1f s into its video: %s.", handle.name, at_s, cause)
        self.fault = LOST
        return []

    def _restart(self) -> str | None:
        """Returns why it failed, if it did."""
        handle, until_s, self._has_begun = self._handle, time.monotonic() + RESUMING_S, False
        while True:
            handle.drop()
            try:
                handle.start(*self._work, until_s=until_s)
                if handle.call("facts") != self._facts:
                    raise InputError(f"{self.path} is another video there")
            except (ActorLost, InputError) as error:
                if handle.ended.wait(RETRY_S) or time.monotonic() > until_s:
                    handle.drop()
                    return f"no node took it within {RESUMING_S:g} s ({str(error).rstrip('.')})"
            else:
                handle.restarts += 1
                logger.warning("%s is back.", handle.name)
                return None
