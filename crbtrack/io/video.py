"""Reading a video file or a folder of images, one frame at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.opencv import cv2

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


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
            self.fps = fps or capture.get(cv2.CAP_PROP_FPS)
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
        for index, (stamp_s, image) in enumerate(images):
            elapsed_s = index / self._given_fps if self._given_fps else stamp_s
            yield Frame(index + 1, self.start_s + elapsed_s, image)

    def _decode(self) -> Iterator[tuple[float, np.ndarray]]:
        capture = cv2.VideoCapture(str(self.path))
        try:
            while (result := capture.read())[0]:
                yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, result[1]  # exact only after read()
        finally:
            capture.release()


def _images_in(folder: Path) -> list[Path]:
    """In the order of their numbers, so that 2.jpg comes before 10.jpg."""
    paths = [p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith(".")]
    if not paths:
        raise InputError(f"{folder}: the folder holds no images.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), path.name))
