"""Writing a video, one frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from crbtrack.errors import InputError, SetupError, import_extra
from crbtrack.io.atomic import atomic_path
from crbtrack.opencv import cv2

Encode = Callable[[np.ndarray], None]


class VideoWriter:
    """Use in a `with` block; `path` appears when it ends without an error. The codec decides its suffix.

    Browsers play H.264, which needs the `av` package, and WebM, which is slow to write.
    With `for_browser=False` it is OpenCV's MPEG-4, which is quick and the same on every install.
    """

    def __init__(self, path_without_suffix: str | Path, fps: float, for_browser: bool = True) -> None:
        if not 0 < fps <= 1000:
            raise InputError(f"A video's frame rate is above 0 and at most 1000, not {fps:g}.")
        self._codec = "mp4v" if not for_browser else "h264" if find_spec("av") else "VP80"
        self.path = Path(f"{path_without_suffix}.{'webm' if self._codec == 'VP80' else 'mp4'}")
        self._fps, self._stack, self._shape = fps, ExitStack(), (0, 0)
        self._encode: Encode | None = None

    def write(self, image: np.ndarray) -> None:
        """Add a BGR frame. Codecs need even sides, so an odd one grows by a pixel."""
        height, width = image.shape[:2]
        if self._encode is None:
            self._shape, size_px = (height, width), (width + width % 2, height + height % 2)
            temporary = self._stack.enter_context(atomic_path(self.path))
            self._encode = self._stack.enter_context(
                _h264(temporary, self._fps, size_px)
                if self._codec == "h264"
                else _opencv(temporary, self._fps, size_px, self._codec)
            )
        if (height, width) != self._shape:
            raise InputError(f"{self.path}: a frame of {width} x {height} px differs in size from the first.")
        self._encode(cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)


@contextmanager
def _h264(path: Path, fps: float, size_px: tuple[int, int]) -> Iterator[Encode]:
    av = import_extra("av", "h264")
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        rate, options = Fraction(fps).limit_denominator(1001), {"preset": "superfast", "crf": "25"}
        stream = container.add_stream("libx264", rate, options=options)
        stream.width, stream.height, stream.pix_fmt, stream.thread_type = *size_px, "yuv420p", "AUTO"
        stream.codec_context.colorspace = 6  # BT.601, as OpenCV converts; players would guess from the size

        def encode(image: np.ndarray) -> None:
            planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))

        yield encode
        container.mux(stream.encode())


@contextmanager
def _opencv(path: Path, fps: float, size_px: tuple[int, int], codec: str) -> Iterator[Encode]:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, size_px)
    try:
        if not writer.isOpened():
            raise SetupError(f"OpenCV cannot write a {codec} video in {path.parent}. Is the folder writable?")
        yield writer.write
    finally:
        writer.release()
