"""A virtual camera: a frame, moved and scaled so that one box lands on another."""

from typing import NamedTuple

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.opencv import cv2


class View(NamedTuple):
    """A point of the frame is seen at `scale * point + shift_px`."""

    scale: np.ndarray
    shift_px: np.ndarray

    @classmethod
    def placing(cls, in_frame: Box, in_view: Box) -> "View":
        scale = np.divide(in_view.size, in_frame.size)
        return cls(scale, in_view[:2] - scale * in_frame[:2])

    def to_frame(self, box: Box) -> Box:
        return Box.around((box.centre - self.shift_px) / self.scale, box.size / self.scale)

    def render(self, frame: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
        """What is seen, as an image of this width and height. The frame's edge repeats for ever."""
        frame_px = np.array(frame.shape[1::-1])
        # Average blocks of pixels first, or a much smaller view would alias.
        block = np.clip(1.25 / self.scale, 1, frame_px).astype(int)
        blocks = frame_px // block
        first = np.clip(-self.shift_px / self.scale / block - 1, 0, blocks - 1).astype(int)
        last = np.clip((size_px - self.shift_px) / self.scale / block + 2, first + 1, blocks).astype(int)
        (left, top), (right, bottom) = first * block, last * block
        part = frame[top:bottom, left:right]
        if block.max() > 1:
            part = cv2.resize(part, (last - first).tolist(), interpolation=cv2.INTER_AREA)
        scale = self.scale * block
        shift = self.shift_px + scale * first + (scale - 1) / 2  # OpenCV counts from a pixel's centre
        matrix = np.column_stack([np.diag(scale), shift])
        return cv2.warpAffine(part, matrix, size_px, borderMode=cv2.BORDER_REPLICATE)


def standard_size(box: Box, side_px: float) -> tuple[int, int]:
    """A width and height with the area of a square of this side, and the box's shape unless it is thin."""
    stretch = float(np.clip(box.w / box.h, 1 / 4, 4)) ** 0.5
    return round(side_px * stretch), round(side_px / stretch)
