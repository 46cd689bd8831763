"""Reading a video file or a folder of images, one frame at a time."""

import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.opencv import cv2

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
COUNTING_SUFFIXES = {".avi", ".m4v", ".mov", ".mp4"}  # their headers count the frames; other formats guess
LEAST_GAP_S = 0.001  # between two frames that have one time stamp
RESTART_S = 1.0  # stamps that fall back by more have started again, as in joined files
MOST_BAD_READS = 300  # in a row: enough to reach the next key frame
USUAL_FPS = 25.0

logger = logging.getLogger(__name__)


class Frame(NamedTuple):
    number: int
    """Counted from 1."""
    time_s: float
    image: np.ndarray


def read_image(path: str | Path) -> np.ndarray:
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise InputError(f"{path}: not an image that OpenCV can read.")
    return image


class Video:
    """Frame n is at `start_s + (n - 1) / fps`; with no `fps`, a file's own time stamps are used."""

    def __init__(self, path: str | Path, fps: float | None = None, start_s: float = 0.0) -> None:
        self.path, self.start_s, self._given_fps = Path(path), start_s, fps
        self._warned: set[str] = set()
        if fps is not None and not 0 < fps < 10_000:
            raise InputError(f"{path}: the frame rate must be between 0 and 10000, not {fps:g}.")
        if not self.path.exists():
            raise InputError(f"{path}: no such file or folder.")
        self._images = _images_in(self.path) if self.path.is_dir() else []
        if self._images:
            if fps is None:
                raise InputError(f"{path}: a folder of images has no frame rate. Give one with --fps.")
            self.fps, self.frame_count = fps, len(self._images)
        else:
            capture = cv2.VideoCapture(str(self.path))
            own_fps = capture.get(cv2.CAP_PROP_FPS)
            self.fps, self._period_s = fps or own_fps, 1 / (own_fps if own_fps > 0 else USUAL_FPS)
            self.frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)  # some containers guess
            capture.release()
        first = next(iter(self), None)
        if first is None:
            raise InputError(f"{path}: not a video that OpenCV can read, or one with no frames.")
        self.size_px = (first.image.shape[1], first.image.shape[0])

    @property
    def end_s(self) -> float:
        """About when the last frame ends."""
        return self.start_s + self.frame_count / self.fps if self.frame_count and self.fps else float("inf")

    def __iter__(self) -> Iterator[Frame]:
        images = ((0.0, read_image(path)) for path in self._images) if self._images else self._decode()
        if not self._given_fps:
            images = self._in_order(images)
        for index, (stamp_s, image) in enumerate(images):
            elapsed_s = index / self._given_fps if self._given_fps else stamp_s
            yield Frame(index + 1, self.start_s + elapsed_s, image)

    def _decode(self) -> Iterator[tuple[float, np.ndarray]]:
        capture = cv2.VideoCapture(str(self.path))
        count, bad_reads, end_s = 0, 0, 0.0
        try:
            while bad_reads < MOST_BAD_READS:
                read, image = capture.read()
                if read:
                    stamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # exact only after read()
                    count, bad_reads, end_s = count + 1, 0, max(end_s, stamp_s + self._period_s)
                    yield stamp_s, image
                else:  # damage ends a read just as the file's end does
                    bad_reads += 1 if count < self.frame_count else MOST_BAD_READS
        finally:
            capture.release()
        self._check_whole(count, end_s)

    def _check_whole(self, count: int, end_s: float) -> None:
        if not 0 < count < self.frame_count - 1:
            return
        found = f"its header promises {self.frame_count:,} frames, but only {count:,} could be read"
        if end_s < (self.frame_count - 2) * self._period_s:
            self._warn("short", f"{found}, up to {end_s:.1f} s. It seems to be cut short or damaged.")
        elif self.path.suffix.lower() in COUNTING_SUFFIXES:
            shifted = " With a frame rate given, those after a gap are timed too early." * bool(
                self._given_fps
            )
            self._warn("short", f"{found}. It is damaged, or its recorder dropped some.{shifted}")

    def _in_order(self, images: Iterator[tuple[float, np.ndarray]]) -> Iterator[tuple[float, np.ndarray]]:
        """Each frame gets a later time than the one before, so that none is lost."""
        last_s, shift_s = -math.inf, 0.0
        for number, (stamp_s, image) in enumerate(images, 1):
            time_s = stamp_s + shift_s
            if time_s <= last_s:
                fault = f"frame {number}'s time stamp is not after the last one, so it is moved on."
                self._warn("order", f"{fault} If the stamps are wrong, give the frame rate with --fps.")
                restarted = time_s < last_s - RESTART_S
                time_s = last_s + (self._period_s if restarted or not stamp_s else LEAST_GAP_S)
                if restarted and stamp_s:  # 0 is also how a missing stamp reads
                    shift_s = time_s - stamp_s
            last_s = time_s
            yield time_s, image

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            logger.warning("%s: %s", self.path, message)


def _images_in(folder: Path) -> list[Path]:
    """In the order of their numbers, so that 2.jpg comes before 10.jpg."""
    paths = [p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith(".")]
    if not paths:
        raise InputError(f"{folder}: the folder holds no images.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), path.name))
