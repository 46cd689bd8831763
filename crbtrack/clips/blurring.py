"""Blurring all of a frame but its wearer. Whatever is in doubt is blurred.

Strangers cannot be listed and blurred one by one: someone who keeps still is part of the background.
"""

from collections.abc import Iterable

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.opencv import cv2

BLURRED_CELLS = 24  # along a frame's shorter side; a face that fills a quarter of it keeps about four
# A person's half-width at each depth in their box, in its sides. Others' heads show over the shoulders.
OUTLINE = np.array([(0.2, -0.02), (0.3, 0.04), (0.3, 0.14), (0.5, 0.22), (0.55, 0.6), (0.55, 1.02)])
OTHERS_MARGIN = 0.15, 0.06  # of a neighbour's width and height, by which their box may be off
MOST_SHARED = 0.3  # of the outline; when neighbours cover more, the boxes no longer tell people apart
OWN_MARGIN = 0.4, 0.1  # round the wearer, within which the background is not learnt
SAME_LEVELS = 14  # of 255: a pixel that differs from the background by less is background
CLOSING = 0.04  # of the wearer's height: smaller patches that happen to match the background are the wearer


class Background:
    """One camera's picture as it was before the wearer came to each part of it."""

    def __init__(self) -> None:
        self._image: np.ndarray = np.zeros((0, 0, 3), np.uint8)
        self._is_known: np.ndarray = np.zeros((0, 0), bool)

    def learn(self, image: np.ndarray, wearer: Box) -> None:
        if image.shape != self._image.shape:
            self._image, self._is_known = image.copy(), np.zeros(image.shape[:2], bool)
        covered = _window(_grown(wearer, OWN_MARGIN))
        behind, is_known = self._image[covered].copy(), self._is_known[covered].copy()
        self._image[:], self._is_known[:] = image, True
        self._image[covered], self._is_known[covered] = behind, is_known

    def differs(self, image: np.ndarray, window: tuple[slice, slice], height_px: float) -> np.ndarray:
        """Where something has come into the window since, or may have."""
        change = cv2.absdiff(image[window], self._image[window]).max(axis=2)
        is_new = (change > SAME_LEVELS) | ~self._is_known[window]
        side = 2 * round(CLOSING * height_px / 2) + 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        cleaned = cv2.medianBlur(is_new.astype(np.uint8), 3)
        return cv2.morphologyEx(cleaned, cv2.MORPH_CLOSE, disc)


def sharp_part(
    image: np.ndarray, wearer: Box, others: Iterable[Box], background: Background
) -> np.ndarray | None:
    """A mask of the frame: within the wearer's outline, clear of everyone else, and new to the picture."""
    mask, window = np.zeros(image.shape[:2], np.uint8), _window(_grown(wearer, OWN_MARGIN))
    outline = np.vstack([OUTLINE, OUTLINE[::-1] * (-1, 1)]) * wearer.size + (wearer.centre[0], wearer.y)
    cv2.fillPoly(mask, [np.rint(outline).astype(np.int32)], 1)
    whole = np.count_nonzero(mask[window])
    for other in others:  # also those behind: sparing the wearer's middle from them left far more heads sharp
        mask[_window(_grown(other, OTHERS_MARGIN))] = 0
    if np.count_nonzero(mask[window]) <= (1 - MOST_SHARED) * whole:
        return None
    mask[window] &= background.differs(image, window, wearer.h)
    return mask


def blurred(image: np.ndarray, sharp: np.ndarray | None = None) -> np.ndarray:
    """The detail is thrown away and not only smeared, so no filter can bring it back."""
    size = np.array(image.shape[1::-1])
    cells = np.rint(size * BLURRED_CELLS / size.min()).astype(int).tolist()
    small = cv2.GaussianBlur(cv2.resize(image, cells, interpolation=cv2.INTER_AREA), (0, 0), 0.6)
    whole = cv2.resize(small, size.tolist(), interpolation=cv2.INTER_CUBIC)
    return whole if sharp is None else cv2.copyTo(image, sharp, whole)


def _grown(box: Box, margin: tuple[float, float]) -> Box:
    return Box.around(box.centre, (box.w * (1 + 2 * margin[0]), box.h * (1 + 2 * margin[1])))


def _window(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = (max(round(at), 0) for at in (box.x, box.y, box.x + box.w, box.y + box.h))
    return slice(top, bottom + 1), slice(left, right + 1)
