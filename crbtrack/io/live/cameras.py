"""A live camera: it keeps only its newest frame, and is opened again whenever it stops."""

import threading
from collections import deque
from contextlib import closing
from typing import Self

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.live.feeds import OPEN_TIMEOUT_S, READ_TIMEOUT_S, Feed
from crbtrack.io.live.link import FIRST_RETRY_S, LONGEST_RETRY_S, Link
from crbtrack.opencv import cv2

MAX_LATENCY_S = 3.0  # the other cameras' frames are kept for this long
CLOSING_S = 2 * OPEN_TIMEOUT_S + READ_TIMEOUT_S  # FFmpeg cannot be interrupted, but has given up by then


class LiveCamera(Link):
    """`latency_s` is how long a picture takes to get here. A wrong shape or login at first ends the run."""

    def __init__(self, name: str, camera: Camera, feed: Feed, latency_s: float = 0.0) -> None:
        super().__init__(name)
        if not 0 <= latency_s <= MAX_LATENCY_S:
            raise InputError(f"{name}: the latency is from 0 to {MAX_LATENCY_S:g} s, not {latency_s:g}.")
        self._calibrated, self._feed, self.latency_s = camera, feed, latency_s
        self.camera = camera
        """In the stream's own pixels, from its first frame on."""
        self.received = self.taken = 0
        self.hold_s = latency_s
        """The longest latency among the run's cameras: frames wait for it, to stay in time order."""
        self.arrival = threading.Event()
        """Set at each frame. A run gives its cameras one to share."""
        self._frames, self._lock = deque[tuple[float, np.ndarray]](), threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._work, name="crbtrack-live-camera", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Waits for the thread: one that is still inside FFmpeg when Python exits can crash it."""
        self.stop()
        self._thread.join(CLOSING_S)

    def stop(self) -> None:
        """Begin to close, without waiting."""
        self.ended = True
        self._stop.set()

    def take(self, until_s: float) -> tuple[float, np.ndarray] | None:
        """The newest frame that was made by this time, and when. Older ones are dropped."""
        with self._lock:
            self._drop_superseded(until_s)
            if not self._frames or self._frames[0][0] > until_s:
                return None
            self.taken += 1
            return self._frames.popleft()

    def summary(self) -> str:
        frames = f"{self.taken:,} frames used; {self.received - self.taken:,} dropped"
        return f"{self.name}: {frames}{f'; outages: {self.outages:,}' if self.outages else ''}."

    def _drop_superseded(self, until_s: float) -> None:
        while len(self._frames) > 1 and self._frames[1][0] <= until_s:
            self._frames.popleft()

    def _work(self) -> None:
        pause_s = FIRST_RETRY_S
        while not (self.ended or self.failure):
            before = self.received
            try:
                self._receive()
                self._report_down("it sends no frames")
            except (ConnectionError, InputError) as error:
                if isinstance(error, InputError) and not self.has_worked:
                    self.failure = InputError(f"{self.name}: {str(error).rstrip('.')}.")
                else:
                    self._report_down(str(error).rstrip("."))
            except Exception as error:
                self.failure = error
            pause_s = FIRST_RETRY_S if self.received > before else min(2 * pause_s, LONGEST_RETRY_S)
            self._stop.wait(pause_s)

    def _fitted(self, image: np.ndarray) -> np.ndarray:
        """Frames keep the first one's size, so that a run's boxes and its recording have one scale."""
        camera = self._calibrated.at_size(image.shape[1::-1], "its picture")
        if not self.has_worked:
            self.camera = camera
        if camera.size_px != self.camera.size_px:
            image = cv2.resize(image, self.camera.size_px, interpolation=cv2.INTER_AREA)
        return self.camera.check_frame(image, "its picture")

    def _receive(self) -> None:
        with closing(self._feed()) as frames:
            for arrived_s, image in frames:
                if self.ended:
                    return
                if image is not None:
                    image = self._fitted(image)
                    self._report_up()
                with self._lock:
                    self.received += 1
                    if image is not None:
                        self._frames.append((arrived_s - self.latency_s, image))
                        self._drop_superseded(arrived_s - self.hold_s)
                self.arrival.set()
