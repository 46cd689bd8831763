"""Where the target should be next and how large, for when the caller's geometry does not say.

The protocol has no clock, so a step is one call of `learn`. Lengths are in target sizes, the square root
of the box's area.
"""

import numpy as np

from crbtrack.geometry.search_region import SearchRegion

REACH = 0.8  # of the bare tracker's window: over twice a brisk walker's step at 7 frames a second
SPREAD = 0.25  # of the preference for a match near the expected place
FAR_WEIGHT = 0.25  # a distant match still wins if it is four times as good
VELOCITY_RATE = 0.15  # smooths the sway of a walk
# The scale filter finds only part of a change in size, and learns the rest as a new look unless it is led.
GROWTH_RATE, GROWTH_DRAG = 0.1, 0.95
COASTING_DRAG = 0.9  # a hidden person may stop or turn
WIDENING, MAX_WIDENING = 0.15, 2.0  # of the window and the spread, for each step unseen and in all


class Motion:
    def __init__(self, centre_px: np.ndarray) -> None:
        self._centre_px, self._step_px, self._widening = centre_px, np.zeros(2), 1.0
        self.growth = 1.0
        """The factor by which the size should change in the next step."""

    def window(self, size_px: np.ndarray, frame_size_px: tuple[int, ...]) -> SearchRegion:
        x, y = np.clip(self._centre_px + self._step_px, 0, frame_size_px)
        return SearchRegion.around((x, y), REACH * self._widening * np.sqrt(size_px.prod()))

    def weights(self, centres_px: np.ndarray, size_px: np.ndarray) -> np.ndarray:
        """From 1 at the expected place down to FAR_WEIGHT."""
        squares = ((centres_px - self._centre_px - self._step_px) ** 2).sum(axis=1) / size_px.prod()
        return FAR_WEIGHT + (1 - FAR_WEIGHT) * np.exp(-0.5 * squares / (SPREAD * self._widening) ** 2)

    def move(self, centre_px: np.ndarray, size_px: np.ndarray) -> None:
        step = centre_px - self._centre_px
        if step @ step > REACH**2 * size_px.prod():  # a jump says nothing about the pace
            self._step_px = np.zeros(2)
        elif self._widening == 1:
            self._step_px += VELOCITY_RATE * (step - self._step_px)
        self._centre_px, self._widening = centre_px, 1.0

    def grow(self, surprise: float) -> None:
        """The target was this many times the size expected."""
        self.growth = self.growth**GROWTH_DRAG * surprise**GROWTH_RATE

    def coast(self) -> None:
        self._centre_px = self._centre_px + self._step_px
        self._step_px *= COASTING_DRAG
        self.growth **= COASTING_DRAG
        self._widening = min(self._widening + WIDENING, MAX_WIDENING)
