"""What every tracking mode is given, and what it answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from crbtrack.fusion.results import Location, Track
from crbtrack.geometry.boxes import Box
from crbtrack.perception.detections import TrackedBoxes

ParallelMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class CameraInput(NamedTuple):
    """One camera's new frame, with the user's first boxes by tag and their detector's boxes, if any."""

    camera: str
    image: np.ndarray
    """Empty where there are `tracks`, from the user's own tracker."""
    first_boxes: Mapping[str, Box]
    detections: np.ndarray | None = None
    tracks: TrackedBoxes | None = None


class Mode(Protocol):
    def step(self, time_s: float, inputs: list[CameraInput]) -> list[Track]:
        """Take in the readings that the registry of tags holds up to this time, then the frames."""

    def locations(self) -> list[Location]: ...
