"""One camera's recording as sightings of people: from given boxes, from a detector, or from what moves."""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from crbtrack.io.frames import Frame
from crbtrack.perception.detections import detection_boxes
from crbtrack.perception.detectors import Detector
from crbtrack_calibration.auto.moving import moving_boxes
from crbtrack_calibration.auto.tracklets import Sightings, link

LEAST_SCORE = 0.5
EVERY_S, DETECTOR_EVERY_S = 0.125, 0.2  # at least, between the frames that are looked at
LONGEST_S = 1800.0  # after the first box


class Recording(NamedTuple):
    frames: Iterable[Frame]
    """With `boxes`, their images are not looked at."""
    size_px: tuple[int, int]
    boxes: np.ndarray | None = None
    """MOT rows, from a detector or a tracker."""
    picture: np.ndarray | None = None
    """A frame to draw the result over."""


def watch(recording: Recording, detector: Detector | None = None) -> Sightings:
    if recording.boxes is not None:
        found = _given(recording.frames, recording.boxes)
    elif detector:
        frames = _spaced(recording.frames, DETECTOR_EVERY_S)
        found = ((frame.time_s, _sure(detector(frame.image))) for frame in frames)
    else:
        found = moving_boxes(_spaced(recording.frames, EVERY_S))
    return link(_first_stretch(found), recording.size_px)


def _given(frames: Iterable[Frame], rows: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    rows = rows[rows[:, 0].argsort(kind="stable")]
    numbers, firsts = np.unique(rows[:, 0], return_index=True)
    own = dict(zip(numbers.tolist(), np.split(rows[:, 2:7], firsts[1:]), strict=False))
    last = numbers.max(initial=0)
    boxed = (frame for frame in takewhile(lambda frame: frame.number <= last, frames) if frame.number in own)
    return ((frame.time_s, _sure(own[frame.number])) for frame in _spaced(boxed, EVERY_S / 2))


def _sure(detections: np.ndarray) -> np.ndarray:
    boxes = detection_boxes(detections)
    return boxes[boxes[:, 4] >= LEAST_SCORE, :4]


def _spaced(frames: Iterable[Frame], gap_s: float) -> Iterator[Frame]:
    due_s = -math.inf
    for frame in frames:
        if frame.time_s >= due_s:
            due_s = frame.time_s + gap_s - 1e-6
            yield frame


def _first_stretch(found: Iterable[tuple[float, np.ndarray]]) -> Iterator[tuple[float, np.ndarray]]:
    end_s = math.inf
    for time_s, boxes in found:
        if time_s > end_s:
            return
        if len(boxes):
            end_s = min(end_s, time_s + LONGEST_S)
            yield time_s, boxes
