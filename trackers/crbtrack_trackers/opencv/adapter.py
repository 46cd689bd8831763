"""One adapter for all of OpenCV's trackers, and for plain classes with the same two calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from crbtrack.geometry.boxes import MIN_START_SIDE_PX, Box, iou
from crbtrack.perception.tracker import Abilities, Candidate
from crbtrack_trackers.opencv.canvas import Canvas, Sighting
from crbtrack_trackers.opencv.kinds import Kind
from crbtrack_trackers.steered import SAME_TARGET_IOU, SteeredTracker

THINNEST = 10  # the ratio of a box's sides past which CSRT may crash
CONTEXT = 1.5  # how much of the frame round a box is shown when it must be learnt, as a multiple of its size
MOST_REFUSALS = 5  # a tracker learns nothing that it fails to recognise, so its model is stale by then


class OpenCvTracker(SteeredTracker):
    """Until it is first steered, the tracker gets the frames themselves, and so is exactly the bare one."""

    def __init__(self, kind: Kind, make: Callable[[], Any], make_steered: Callable[[], Any] | None = None):
        """`make_steered` makes the tracker instead if its very first search has a region."""
        self.abilities = Abilities(scores=False, pauses_learning=kind.is_network, resizes=True)
        self._sizes_itself = kind.is_network
        self._kind, self._make, self._make_steered = kind, make, make_steered or make

    def _begin(self, frame: np.ndarray, box: Box) -> None:
        self._first = self._known = Sighting.centred(frame, box, self._kind)
        self._bare = Sighting(frame.copy(), Box(*box.rounded())) if _is_safe(box, frame) else None
        self._canvas: Canvas | None = None
        self._chosen, self._refusals = self._make, 0
        self._answer: Candidate | None = None

    def _probe(self, frame: np.ndarray, guess: Box | None) -> Candidate | None:
        if guess is not None and self._canvas is None:
            self._chosen = self._make_steered
        if guess is None and self._bare and frame.shape == self._bare.image.shape:
            self._canvas = self._canvas or Canvas(self._make, self._kind, self._bare)
            self._answer = self._canvas.update(frame)
        else:
            self._answer = self._steerable().look(frame, guess or self._box)
        if self._answer:
            self._refusals = 0
        return self._answer

    def _teach(self, frame: np.ndarray, box: Box) -> None:
        answer, self._answer = self._answer, None
        self._known = Sighting.centred(frame, box, self._kind)
        if self._bare and answer and np.allclose(answer.box, box, atol=MIN_START_SIDE_PX / 2):
            return
        if self._kind.is_network:
            self._leave_bare()
        elif answer and iou(answer.box, box) > SAME_TARGET_IOU:
            self._leave_bare()  # it has learnt this in finding it
        else:
            self._insist(frame, box)

    def _insist(self, frame: np.ndarray, box: Box) -> None:
        """Show the tracker the box with its neighbours cut away. Replace one that keeps refusing it."""
        near = Box.around(box.centre, np.multiply(box.size, CONTEXT))
        x, y, w, h = near.clipped((frame.shape[1], frame.shape[0])).rounded()
        part = frame[y : y + h, x : x + w]
        if part.size and self._steerable().look(part, Box(box.x - x, box.y - y, *box.size)) is None:
            self._refusals += 1
        if self._refusals >= MOST_REFUSALS:
            self._canvas = self._new_canvas(self._known)

    def _leave_bare(self) -> None:
        if self._bare and self._kind.is_network:
            self._canvas = None  # its whole model is the first sighting, so nothing is lost
        self._bare = None

    def _steerable(self) -> Canvas:
        """The canvas, with the tracker well inside it."""
        self._leave_bare()
        if self._canvas is None:
            self._canvas = self._new_canvas(self._first)
        elif self._kind.is_network:
            self._canvas.rewind()
        elif not self._canvas.lead_home():
            self._canvas = self._new_canvas(self._known)
        return self._canvas

    def _new_canvas(self, sighting: Sighting) -> Canvas:
        canvas, self._refusals = Canvas(self._chosen, self._kind, sighting), 0
        if self._kind.learns_late:
            canvas.update(sighting.image)
        return canvas


def _is_safe(box: Box, frame: np.ndarray) -> bool:
    """Can every tracker start on this box as it is? MIL needs it inside the frame, with room to spare."""
    height, width = frame.shape[:2]
    x, y, w, h = box.rounded()
    inside = min(x, y, width - x - w, height - y - h) >= 0
    return inside and min(width - w, height - h) >= 2 * MIN_START_SIDE_PX and max(w / h, h / w) <= THINNEST
