"""Steering pytracking's trackers, by writing the position and scale that they keep."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from crbtrack.geometry.boxes import Box, iou
from crbtrack.opencv import cv2
from crbtrack.perception.tracker import Abilities, Candidate
from crbtrack_trackers.steered import MOST_PROBES, SAME_TARGET_IOU, SteeredTracker


class PyTrackingAdapter(SteeredTracker):
    """For a tracker that finds and learns in one call, such as ATOM, DiMP, ToMP or KeepTrack."""

    abilities = Abilities(pauses_learning=False)

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    def _begin(self, frame: np.ndarray, box: Box) -> None:
        self._tracker = self._make()
        self._tracker.initialize(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), {"init_bbox": list(box)})
        self._answer: Candidate | None = None

    def _probe(self, frame: np.ndarray, guess: Box | None) -> Candidate | None:
        tracker = self._tracker
        if guess is not None:
            self._move_to(guess)
        tracker.image_sz = tracker.pos.new_tensor(frame.shape[:2])  # it may be another camera's frame
        tracker.max_scale_factor = (tracker.image_sz / tracker.base_target_sz).min()
        out = tracker.track(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), {})
        box, details = Box(*map(float, out["target_bbox"])), tracker.debug_info
        if details.get("flag") == "not_found" or min(box.size) <= 0:
            self._answer = None  # the box is only the guess
        else:
            self._answer = Candidate(
                box, float(out.get("object_presence_score", details.get("max_score", 1)))
            )
        return self._answer

    def _teach(self, frame: np.ndarray, box: Box) -> None:
        if not self._answer or iou(self._answer.box, box) <= SAME_TARGET_IOU:
            self._probe(frame, box)
        if not self._answer or self._answer.box != box:
            self._move_to(box)
        self._answer = None

    def _move_to(self, box: Box) -> None:
        tracker, (x, y) = self._tracker, box.centre
        tracker.pos = tracker.pos.new_tensor([y - 0.5, x - 0.5])  # row first, and from a pixel's centre
        tracker.target_sz = tracker.pos.new_tensor([box.h, box.w])
        tracker.target_scale = tracker.pos.new_tensor(
            math.sqrt(box.w * box.h / tracker.base_target_sz.prod())
        )


class _Look(NamedTuple):
    """What one call of ECO's `track` would have changed."""

    box: Box | None
    sample: Any
    position: dict[str, Any]


class EcoAdapter(PyTrackingAdapter):
    """ECO's learning is held back from each look, and done once the fusion has chosen a box."""

    abilities = Abilities()

    def _begin(self, frame: np.ndarray, box: Box) -> None:
        super()._begin(frame, box)
        self._looks: deque[_Look] = deque(maxlen=MOST_PROBES)

    def _probe(self, frame: np.ndarray, guess: Box | None) -> Candidate | None:
        tracker, samples = self._tracker, list[Any]()
        position = {name: getattr(tracker, name) for name in ("pos", "target_sz", "target_scale")}
        # It trains on the frames after each multiple of `train_skipping`, so never on its second.
        with patch.multiple(tracker, update_memory=samples.append, frame_num=1, **position):
            answer = super()._probe(frame, guess)
            moved = {name: getattr(tracker, name) for name in position}
        self._looks.append(_Look(answer.box if answer else None, samples[0], moved))
        return answer

    def _teach(self, frame: np.ndarray, box: Box) -> None:
        look = next((look for look in reversed(self._looks) if look.box == box), None)
        look = look or self._look_exactly(frame, box)
        self._looks.clear()
        tracker = self._tracker
        vars(tracker).update(look.position, frame_num=tracker.frame_num + 1)
        tracker.update_memory(look.sample)
        if tracker.frame_num % tracker.params.train_skipping == 1:
            tracker.filter_optimizer.run(tracker.params.CG_iter, look.sample)
            tracker.symmetrize_filter()

    def _look_exactly(self, frame: np.ndarray, box: Box) -> _Look:
        """A look at one scale, in which ECO is told that the target is just where the box is."""
        tracker = self._tracker

        def stay(_scores: Any) -> tuple[Any, int, Any]:
            return tracker.pos - tracker.pos.round(), 0, tracker.pos.new_zeros(1, 1)

        one_scale = patch.object(tracker.params, "scale_factors", tracker.pos.new_ones(1))
        with one_scale, patch.object(tracker, "localize_target", stay):
            self._probe(frame, box)
        return self._looks[-1]
