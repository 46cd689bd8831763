"""Reading a video file or a folder of images, one frame at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError, file_path
from crbtrack.io.frames import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from crbtrack.io.frames import Frame, images_in
from crbtrack.io.video_file import NoFrameRate, VideoFile
from crbtrack.opencv import cv2


def read_image(path: str | Path) -> np.ndarray:
    data = np.fromfile(file_path(path), np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise InputError(f"{path}: not an image that OpenCV can read.")
    return image


class Video:
    """Frame n is at `start_s + (n - 1) / fps`; with no `fps`, a file's own time stamps are used."""

    def __init__(self, path: str | Path, fps: float | None = None, start_s: float = 0.0) -> None:
        self.path, self.start_s, self._given_fps = file_path(path), start_s, fps
        if fps is not None and not 0 < fps < 10_000:
            raise InputError(f"{path}: the frame rate must be between 0 and 10000, not {fps:g}.")
        if not self.path.exists():
            raise InputError(f"{path}: no such file or folder.")
        self._images = images_in(self.path) if self.path.is_dir() else []
        if self._images and fps is None:
            raise NoFrameRate(f"{path}: a folder of images has no frame rate. Give one with --fps.")
        self._file = None if self._images else VideoFile(self.path, fps)
        self.first_image = self._file.first_image if self._file else read_image(self._images[0])
        self.size_px = (self.first_image.shape[1], self.first_image.shape[0])

    @property
    def fps(self) -> float:
        """The mean rate, where it varies."""
        if self._given_fps:
            return self._given_fps
        assert self._file
        return round(1 / self._file.survey.timeline.period_s, 9)

    @property
    def frame_count(self) -> int:
        """Lost frames included."""
        if not self._file:
            return len(self._images)
        line = self._file.survey.timeline
        return len(line.lost) + int(line.lost[-1])

    @property
    def end_s(self) -> float:
        """About when the last frame ends."""
        return self.start_s + self.frame_count / self.fps

    def __iter__(self) -> Iterator[Frame]:
        in_folder = ((number, 0.0, read_image(path)) for number, path in enumerate(self._images, 1))
        for number, stamp_s, image in self._file or in_folder:
            elapsed_s = (number - 1) / self._given_fps if self._given_fps else stamp_s
            yield Frame(number, self.start_s + elapsed_s, image)
