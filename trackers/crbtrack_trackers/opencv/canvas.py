"""An OpenCV tracker's position cannot be set, so it is shown a canvas on which the world moves instead."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.opencv import cv2
from crbtrack.perception.tracker import Candidate
from crbtrack_trackers.opencv.kinds import Kind
from crbtrack_trackers.view import View, standard_size

SLACK_PX = 40  # how far a tracker may wander from the middle before it is led back
SIZE_SLACK = 1.5  # and by what factor its box may grow or shrink
SIZE_STRIDE = 1.1  # a change of size that it follows without fail
MOST_STRIDES = 24  # enough to lead it from a corner


class Sighting(NamedTuple):
    image: np.ndarray
    box: Box

    @classmethod
    def centred(cls, frame: np.ndarray, box: Box, kind: Kind) -> "Sighting":
        """The target at the standard size, in the middle of a canvas."""
        side_px, (width, height) = kind.window_px + 2 * SLACK_PX, standard_size(box, kind.side_px)
        home = Box((side_px - width) // 2, (side_px - height) // 2, width, height)
        return cls(View.placing(box, home).render(frame, (side_px, side_px)), home)


class Canvas:
    """One OpenCV tracker, and where it believes itself to be."""

    def __init__(self, make: Callable[[], Any], kind: Kind, first: Sighting) -> None:
        self._kind, self.first = kind, first
        self.size_px = (first.image.shape[1], first.image.shape[0])
        self._tracker = make()  # always a new one: KCF crashes if it is started twice
        self.rewind()

    def rewind(self) -> None:
        self._tracker.init(self.first.image, self.first.box.rounded())
        self._at, self._last_seen = self.first.box, self.first

    def update(self, image: np.ndarray) -> Candidate | None:
        """The tracker's own update, on an image of the canvas's size."""
        try:
            found, values = self._tracker.update(image)
        except cv2.error:
            if not self._kind.raises_when_lost:
                raise
            found = False  # CSRT raises once its box has left the image
        if found and min(values[2:]) > 0:
            self._at = Box(*map(float, values))
            self._last_seen = Sighting(image.copy(), self._at)
            return Candidate(self._at, self._tracker.getTrackingScore() if self._kind.has_score else 1.0)
        if self._kind.lost_at_px:
            self._at = Box.around(self._kind.lost_at_px, self._at.size)
        return None

    def look(self, frame: np.ndarray, guess: Box) -> Candidate | None:
        """Show the guess just where the tracker is, and map its answer back to the frame."""
        view = View.placing(guess, Box.around(self._at.centre, self.first.box.size))
        answer = self.update(view.render(frame, self.size_px))
        return answer and Candidate(view.to_frame(answer.box), answer.score)

    def lead_home(self) -> bool:
        """If the tracker has strayed, walk the last thing it saw back for it to follow. Did it come?"""
        if self._goal(1.0) == self._at:
            return True
        known, stride_px = self._last_seen, self._kind.stride_px
        for _ in range(MOST_STRIDES):
            goal = self._goal(0.25)
            centre = self._at.centre + np.clip(
                np.subtract(goal.centre, self._at.centre), -stride_px, stride_px
            )
            size = np.clip(
                goal.size, np.divide(self._at.size, SIZE_STRIDE), np.multiply(self._at.size, SIZE_STRIDE)
            )
            shown = Box.around(np.maximum(centre, size / 2), size)
            if self.update(View.placing(known.box, shown).render(known.image, self.size_px)) is None:
                return False
            if self._goal(0.6) == self._at:
                return True
        return False

    def _goal(self, share: float) -> Box:
        """The nearest box that uses no more than this share of the slack."""
        middle = np.divide(self.size_px, 2)
        slack_px = share * np.maximum(middle - self._kind.window_px / 2, SLACK_PX)
        centre = np.clip(self._at.centre, middle - slack_px, middle + slack_px)
        first, factor = np.array(self.first.box.size), SIZE_SLACK**share
        size = np.clip(self._at.size, first / factor, first * factor) if self._kind.resizes else self._at.size
        return Box.around(centre, size)
