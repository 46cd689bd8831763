"""One connection's frames, from a webcam or a network stream. Each comes with the time that it arrived."""

import errno
import ssl
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import numpy as np

from crbtrack.errors import InputError, SetupError
from crbtrack.io.live.addresses import Address, Tls
from crbtrack.io.live.broker import tls_context
from crbtrack.io.live.clock import now_s
from crbtrack.io.pyav import Pictures, av, open_input, video_stream
from crbtrack.opencv import cv2

Frames = Generator[tuple[float, np.ndarray | None], None, None]
"""An image of None is a frame that was skipped. An outage is a ConnectionError; a refusal, an InputError."""
Feed = Callable[[], Frames]

OPEN_TIMEOUT_S, READ_TIMEOUT_S = 10.0, 5.0
PROBE_S = 0.5  # FFmpeg would study the stream for 5 s before its first frame
BEHIND_S = 1.0  # a decoder this far behind skips to a key frame
# Not HLS or DASH: they come seconds late in bursts, and FFmpeg fetches their parts unverified.
FORMATS = "rtsp,mpjpeg,mjpeg,jpeg_pipe,mpegts,h264,hevc,flv,matroska,mov,asf,ogg"
RTSPS_VERIFIED_FROM = 62  # the libavformat of FFmpeg 8; earlier ones ignore tls_verify for RTSP


def webcam(device: int | str, size_px: tuple[int, int]) -> Feed:
    def frames() -> Frames:
        log = getattr(cv2.utils, "logging", cv2)  # OpenCV 5 moved it
        level = log.setLogLevel(0)  # silent, as its warnings would repeat at each try
        capture = cv2.VideoCapture(device)
        log.setLogLevel(level)
        try:
            if not capture.isOpened():
                raise ConnectionError("it is unplugged or in use, or this user may not open it")
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, size_px[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size_px[1])
            while (result := capture.read())[0]:
                yield now_s(), result[1]
        finally:
            capture.release()

    return frames


def network_stream(address: Address, tls: Tls = Tls()) -> Feed:  # noqa: B008
    """PyAV, unlike OpenCV, verifies certificates, and prints nothing that could hold the URL."""
    options = {"rtsp_transport": "tcp", "analyzeduration": str(round(PROBE_S * 1e6)), "fpsprobesize": "0"}
    options["format_whitelist"] = FORMATS
    options["tls_verify"] = "1"  # also if a plain address redirects to a secure one
    if ca_file := tls.ca_file or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = str(ca_file)
    if address.secure:
        tls_context(tls)  # FFmpeg would not say what is wrong with the file
    if address.scheme == "rtsps" and av.library_versions["libavformat"][0] < RTSPS_VERIFIED_FROM:
        raise SetupError("This PyAV cannot verify an rtsps camera. Run: pip install --upgrade av")

    def frames() -> Frames:
        try:
            timeouts_s = OPEN_TIMEOUT_S, READ_TIMEOUT_S
            with open_input(address.secret_url(), options=options, timeout=timeouts_s) as container:
                if (stream := video_stream(container)) is None:
                    raise ConnectionError("the stream has no video")
                yield from _decoded(container, stream)
            return
        except av.FFmpegError as error:  # its text has the whole URL, so it is not even kept as a cause
            refused = isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError)
            cause = "no answer" if isinstance(error, av.ExitError) else error.strerror
            if error.errno == errno.EINVAL:
                cause = "not a stream that can be used live, such as RTSP, Motion JPEG or MPEG-TS"
        if refused:
            raise InputError(
                "it refused the login. Check CRBTRACK_CAMERA_USERNAME and CRBTRACK_CAMERA_PASSWORD"
            )
        hint = address.secure and "refused" not in cause
        raise ConnectionError(f"{cause}{' (is its certificate trusted? See --ca-file)' if hint else ''}")

    return frames


def _decoded(container: Any, stream: Any) -> Frames:
    """Another thread empties the socket, so that times are true, and a backlog can be seen and skipped."""
    decoder, backlog, pictures = stream.codec_context, Backlog(), Pictures()

    def receive() -> None:
        error = None
        try:
            for packet in container.demux(stream):
                if backlog.closed:
                    break
                if packet.size:
                    backlog.add(now_s(), packet)
        except Exception as caught:
            error = caught
        backlog.close(error)

    receiver = threading.Thread(target=receive, name="crbtrack-receive", daemon=True)
    receiver.start()
    try:
        while item := backlog.next():
            arrived_s, packet, skipped = item
            yield from [(arrived_s, None)] * skipped
            with suppress(av.InvalidDataError):  # damage spoils frames only until the next key frame
                for frame in decoder.decode(packet):
                    yield arrived_s, pictures(frame)
    finally:
        backlog.close()
        receiver.join()  # until its next packet or time-out: the container must not be closed under it


class Backlog:
    """Packets that wait to be decoded. One that follows a gap is always a key frame."""

    def __init__(self) -> None:
        self._packets, self._changed = deque[tuple[float, Any]](), threading.Condition()
        self._skipped, self._needs_key, self.closed = 0, False, False
        self._error: Exception | None = None

    def add(self, arrived_s: float, packet: Any) -> None:
        with self._changed:
            behind = bool(self._packets) and arrived_s - self._packets[0][0] > BEHIND_S
            if behind or packet.is_keyframe:
                self._skipped += len(self._packets)
                self._packets.clear()
                self._needs_key = not packet.is_keyframe
            if self._needs_key:
                self._skipped += 1
            else:
                self._packets.append((arrived_s, packet))
                self._changed.notify()

    def next(self) -> tuple[float, Any, int] | None:
        """Waits for a packet, and gives its time, itself and how many were skipped. None at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._packets or self.closed)
            if self._packets:
                skipped, self._skipped = self._skipped, 0
                return *self._packets.popleft(), skipped
        if self._error:
            raise self._error
        return None

    def close(self, error: Exception | None = None) -> None:
        with self._changed:
            self.closed, self._error = True, error
            self._changed.notify()
