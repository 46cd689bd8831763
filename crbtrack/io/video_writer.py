"""Writing a video, one frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np

from crbtrack.errors import InputError, SetupError
from crbtrack.io.atomic import atomic_path, check_writable
from crbtrack.io.pieces import partial_path
from crbtrack.io.pyav import av
from crbtrack.opencv import cv2

Encode = Callable[[np.ndarray, float | None], None]

FRAGMENT_S = 0.5  # the most that a kill can take from the end of a partial video
STAMP_S = Fraction(1, 1000)


class VideoWriter:
    """Use in a `with` block; `path` appears when it ends without an error.

    It is an MP4 file of H.264, which browsers play.
    With `for_browser=False` it is OpenCV's MPEG-4, which is quick and the same on every install.
    With `keep_partial` it grows as NAME.partial.mp4, which still plays after an error or a kill.
    A `faithful` one is H.264 that loses little, and in which each frame has the time that `write` is given.
    """

    def __init__(
        self,
        path_without_suffix: str | Path,
        fps: float,
        for_browser: bool = True,
        *,
        keep_partial: bool = False,
        faithful: bool = False,
    ) -> None:
        if not 0 < fps <= 1000:
            raise InputError(f"A video's frame rate is above 0 and at most 1000, not {fps:g}.")
        self._keep_partial, self._faithful, self._first_s = keep_partial, faithful, 0.0
        self.path, self._for_browser = Path(f"{path_without_suffix}.mp4"), for_browser
        self._fps, self._stack, self._shape = fps, ExitStack(), (0, 0)
        self._encode: Encode | None = None

    def write(self, image: np.ndarray, time_s: float = 0.0) -> None:
        """Add a BGR frame. Codecs need even sides, so an odd one grows by a pixel."""
        height, width = image.shape[:2]
        if self._encode is None:
            self._shape, size_px = (height, width), (width + width % 2, height + height % 2)
            self._first_s = time_s
            self.growing_as = temporary = self._stack.enter_context(
                (_partial if self._keep_partial else atomic_path)(self.path)
            )
            self._encode = self._stack.enter_context(
                _h264(temporary, self._fps, size_px, self._keep_partial, self._faithful)
                if self._for_browser
                else _mpeg4(temporary, self._fps, size_px)
            )
        if (height, width) != self._shape:
            raise InputError(f"{self.path}: a frame of {width} x {height} px differs in size from the first.")
        even = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        self._encode(even, time_s - self._first_s if self._faithful else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)


@contextmanager
def _partial(path: Path) -> Iterator[Path]:
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    names = (partial_path(path, n) for n in count(1))
    partial = next(name for name in names if not name.exists())  # what a failed run left is kept
    try:
        yield partial
    except OSError as error:
        if type(error).__module__.startswith("av."):  # it names a C function, or nothing
            raise OSError(error.errno, error.strerror, str(partial)) from None
        raise
    partial.replace(path)


@contextmanager
def _h264(
    path: Path, fps: float, size_px: tuple[int, int], growing: bool, faithful: bool
) -> Iterator[Encode]:
    layout = {"movflags": "faststart"}
    options = {"preset": "ultrafast", "crf": "16"} if faithful else {"preset": "superfast", "crf": "25"}
    if growing:
        layout = {"movflags": "empty_moov+default_base_moof+skip_trailer", "flush_packets": "1"}
        layout["frag_duration"], options["tune"] = str(round(FRAGMENT_S * 1e6)), "zerolatency"
    container = av.open(str(path), "w", options=layout)
    stream: Any = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options=options)
    coder = stream.codec_context
    coder.width, coder.height, coder.pix_fmt = *size_px, "yuv420p"
    coder.thread_type = "SLICE" if growing else "AUTO"  # frame threads hold frames back
    coder.colorspace = 6  # BT.601, as OpenCV converts; players would guess from the size
    if faithful:
        coder.time_base = STAMP_S

    def encode(image: np.ndarray, elapsed_s: float | None) -> None:
        frame = av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), format="yuv420p")
        if elapsed_s is not None:
            frame.pts, frame.time_base = round(elapsed_s / STAMP_S), STAMP_S
        container.mux(stream.encode(frame))

    try:
        yield encode
        container.mux(stream.encode())
    except BaseException:
        with suppress(av.FFmpegError):  # on a full disk, closing fails too
            container.close()
        raise
    container.close()


@contextmanager
def _mpeg4(path: Path, fps: float, size_px: tuple[int, int]) -> Iterator[Encode]:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, size_px)
    try:
        if not writer.isOpened():
            raise SetupError(f"OpenCV cannot write a video in {path.parent}. Is the folder writable?")
        yield lambda image, _: writer.write(image)
    finally:
        writer.release()
