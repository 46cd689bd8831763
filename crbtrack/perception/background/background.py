"""What a fixed camera sees when nobody is there, and how each new frame differs from it."""

import math
from collections.abc import Iterable

import numpy as np

from crbtrack.opencv import cv2
from crbtrack.perception.background.light import LIGHT_TILES, fit_light
from crbtrack.perception.background.pixels import (
    QUIET_NOISE,
    SETTLE_S,
    UNKNOWN,
    compare_pixels,
    learn_pixels,
    relight,
)

MID_GREY = 115.0  # what the first frame is scaled to
DIFFERENT = 0.03  # a pixel whose match is below this is not its background
FROZEN_S = 1.5  # no person is perfectly still for this long


class Background:
    """Kept at 1/`step` of the frame's size, in the first frame's place, and in its light made neutral.

    Colours are planes (3, rows, columns) of single precision, so that the loops take eight pixels at once.
    A `warp` (2, 3) takes the first frame's pixels to those of a frame whose camera has moved.
    """

    def __init__(self, image: np.ndarray, step: int, warp: np.ndarray | None = None) -> None:
        self.step = step
        small, self._outside = self._sample(image, warp)
        shape = small.shape[1:]
        self._neutral = (MID_GREY / np.maximum(small.mean(axis=(1, 2)), 1)).astype(np.float32)
        self._gain = np.ones((LIGHT_TILES, LIGHT_TILES), np.float32)
        self._mean = small * self._neutral[:, None, None]
        self._frame = self._mean.copy()
        self._variance = np.full(shape, 2 * QUIET_NOISE, np.float32)
        self.age_s = np.zeros(shape, np.float32)
        """How long each pixel's background has been seen to hold."""
        self.still_s = np.full(shape, SETTLE_S[0] / 2, np.float32)
        """How long each pixel has looked as it does now."""
        self.match = np.ones(shape, np.float32)
        """From 0 to 1, how like its background each pixel is; or UNKNOWN."""
        self.occlusion = np.zeros(shape, np.float32)
        """Each pixel's chance of hiding a person who walks there."""
        self.colour = np.zeros(shape, np.int16)
        if self._outside is not None:
            self.age_s[self._outside] = UNKNOWN

    def compare(self, image: np.ndarray, elapsed_s: float, warp: np.ndarray | None = None) -> None:
        small, self._outside = self._sample(image, warp)
        fit_light(small, self._neutral, self._mean, self.age_s, self._gain)
        gain = cv2.resize(self._gain, small.shape[:0:-1], interpolation=cv2.INTER_LINEAR).ravel()
        frame, variance = self._frame.reshape(3, -1), self._variance.ravel()
        relight(small.reshape(3, -1), self._neutral, gain, variance, elapsed_s, frame, self.still_s.ravel())
        maps = (plane.ravel() for plane in (self.age_s, self.match, self.colour))
        compare_pixels(frame, self._mean.reshape(3, -1), variance, *maps)
        if self._outside is not None:  # their background is kept, for when they swing back
            self.match[self._outside] = UNKNOWN

    def learn(self, people: np.ndarray, elapsed_s: float) -> None:
        """Take in the last frame, except in these boxes (n, 4)."""
        free_s = np.full(self.match.shape, elapsed_s, np.float32)
        for box in people:
            free_s[self.cells(box)] = 0
        if self._outside is not None:
            free_s[self._outside] = 0
        planes = (plane.ravel() for plane in (free_s, self.match, self.still_s, self._variance, self.age_s))
        learn_pixels(self._frame.reshape(3, -1), self._mean.reshape(3, -1), *planes)

    def forget(self, where: tuple[slice, slice]) -> None:
        """What was taken for background here is not."""
        self.age_s[where] = self.match[where] = UNKNOWN

    def changed(self, people: Iterable[np.ndarray] = ()) -> np.ndarray:
        """The pixels that differ from their background, and are in none of these boxes."""
        differs = (self.match >= 0) & (self.match < DIFFERENT)
        for box in people:
            differs[self.cells(box)] = False
        return differs

    def is_scenery(self, box: np.ndarray) -> bool:
        """Whether nothing in the box has stirred, and its background was never seen for long. People sway."""
        where = self.cells(box)
        still_s, age_s = self.still_s[where], self.age_s[where]
        return bool(age_s.size and (age_s < FROZEN_S).mean() > 0.5 and (still_s < FROZEN_S).mean() < 0.03)

    def is_ghost(self, box: np.ndarray) -> bool:
        """Whether the outline of what differs here is drawn in the background: its owner has walked away."""
        rows, columns = self.cells(box)
        match = self.match[rows, columns]
        differs, agrees = (match >= 0) & (match < DIFFERENT), match > 0.15
        outline = (differs[:, 2:] & agrees[:, :-2]) | (agrees[:, 2:] & differs[:, :-2])
        now, was = (
            np.abs(planes[:, :, 2:] - planes[:, :, :-2])[:, outline].sum()
            for planes in (self._frame[:, rows, columns], self._mean[:, rows, columns])
        )
        return bool(outline.sum() > len(match) / 2 and was > 2 * now)

    def cells(self, box: np.ndarray) -> tuple[slice, slice]:
        x, y, w, h = (value / self.step for value in box.tolist())
        top, bottom, left, right = (
            max(edge, 0) for edge in (int(y), math.ceil(y + h), int(x), math.ceil(x + w))
        )
        return slice(top, bottom), slice(left, right)

    def _sample(self, image: np.ndarray, warp: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The frame's colour at each cell, and the cells that a warp puts outside the frame."""
        step, outside = self.step, None
        rows, columns = (side // step for side in image.shape[:2])
        # Sampled, since averaging every pixel of a large frame costs more than all the rest.
        if warp is None:
            whole = image[: rows * step, : columns * step]
            small = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_LINEAR)
        else:
            middle = (step - 1) / 2
            px_from_cell = warp @ np.array([[step, 0, middle], [0, step, middle], [0, 0, 1]])
            linear, nearest = (how | cv2.WARP_INVERSE_MAP for how in (cv2.INTER_LINEAR, cv2.INTER_NEAREST))
            small = cv2.warpAffine(image, px_from_cell, (columns, rows), None, linear, cv2.BORDER_REPLICATE)
            moved = (px_from_cell - [0, 0, middle]) / step
            outside = (
                cv2.warpAffine(np.ones((rows, columns), np.uint8), moved, (columns, rows), None, nearest) == 0
            )
        planes = np.empty((3, rows, columns), np.uint8)
        cv2.split(small, list(planes))
        return planes, outside
