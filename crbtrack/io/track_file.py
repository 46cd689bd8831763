"""A user's own tracks, as a MOT file, in place of a camera's video."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.frames import NO_IMAGE, Frame
from crbtrack.io.tables import identified, read_mot

MOST_FRAMES = 10_000_000
OUTSIDE_FRAME = 0.05  # with more of the boxes than this outside it, they are for a picture of another size


def read_own_tracks(path: str | Path, size_px: tuple[int, int]) -> np.ndarray:
    """MOT rows, checked against the camera's frame."""
    rows = identified(read_mot(path), path)
    if not len(rows):
        return rows
    pairs, counts = np.unique(rows[:, :2], axis=0, return_counts=True)
    if counts.max() > 1:
        frame, id_ = pairs[counts.argmax()]
        raise InputError(f"{path}: frame {frame:.0f} has two boxes with the id {id_:.0f}.")
    check_boxes(rows, size_px, path)
    return rows


def check_boxes(rows: np.ndarray, size_px: tuple[int, int], path: str | Path) -> None:
    """Refuse MOT rows that cannot be for a frame of this size."""
    if not len(rows):
        return
    if rows[:, 0].max() > MOST_FRAMES:
        raise InputError(
            f"{path}: frame {rows[:, 0].max():.0f} is past the limit of {MOST_FRAMES:,}. Frames count from 1."
        )
    if rows[:, 2:6].max() <= 2:
        raise InputError(f"{path}: the boxes are fractions of the frame. Give them in pixels.")
    if (rows[:, 2:4] > size_px).any(axis=1).mean() > OUTSIDE_FRAME:
        right, bottom = rows[:, 2:4].max(axis=0)
        raise InputError(
            f"{path}: boxes begin as far out as ({right:.0f}, {bottom:.0f}), but the camera's frame is "
            f"{size_px[0]} x {size_px[1]} px. Scale them to it, or give the video that they are from too."
        )


class BlankVideo(NamedTuple):
    """The frame times of a camera that has tracks and no video."""

    path: Path
    size_px: tuple[int, int]
    fps: float
    start_s: float
    frame_count: int

    @property
    def end_s(self) -> float:
        return self.start_s + self.frame_count / self.fps

    def frames(self) -> Iterator[Frame]:
        return (Frame(n + 1, self.start_s + n / self.fps, NO_IMAGE) for n in range(self.frame_count))

    def until(self, end_s: float) -> "BlankVideo":
        count = math.floor((end_s - self.start_s) * self.fps + 1e-6) + 1
        return self._replace(frame_count=min(max(count, self.frame_count), MOST_FRAMES))
