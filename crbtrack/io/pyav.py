"""The one import of PyAV, and what files and streams share: opening them, and turning frames into images."""

from typing import Any

import numpy as np

# OpenCV goes first. Both wheels bundle X11 libraries, and with PyAV's loaded first, cv2.imshow hangs.
import crbtrack.opencv  # noqa: F401

# isort: split
import av
from av.video.reformatter import VideoReformatter

from crbtrack.geometry.camera import is_same_shape

# Before PyAV 19, a title that is not UTF-8 is an error unless this is given.
_LENIENT = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


def open_input(url: str, **settings: Any) -> Any:
    return av.open(url, **settings, **_LENIENT)


def video_stream(container: Any) -> Any:
    """The first that can be decoded and is not a cover picture, or None."""
    cover = av.stream.Disposition.attached_pic
    return next((s for s in container.streams.video if s.codec_context and not s.disposition & cover), None)


class Pictures:
    """Turns one stream's frames into BGR images, the way up that a player shows them."""

    def __init__(self) -> None:
        self._reformatter, self._rotation = VideoReformatter(), 0
        self._size_px: tuple[int, int] | None = None
        self._turn = np.eye(2)

    def __call__(self, frame: Any) -> np.ndarray:
        # H.264 may state its rotation only in key frames, so a frame with none keeps the last.
        if self._size_px is None or frame.rotation not in (0, self._rotation):
            self._rotation, self._turn = frame.rotation, _turn_of(frame)
        size_px = frame.width, frame.height
        if self._size_px is None or (size_px != self._size_px and not is_same_shape(size_px, self._size_px)):
            self._size_px = size_px  # but a stream that only changes its resolution keeps its first
        image = self._reformatter.reformat(frame, *self._size_px, "bgr24").to_ndarray()
        (a, b), (c, d) = self._turn
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def _turn_of(frame: Any) -> np.ndarray:
    """FFmpeg's display matrix, which may mirror too: a pixel (x, y) is shown at (x, y) @ turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return (
        np.eye(2) if matrix is None else np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2] / 2**16
    )


__all__ = ["Pictures", "av", "open_input", "video_stream"]
