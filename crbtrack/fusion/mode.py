"""What every tracking mode is given, and what it answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from crbtrack.fusion.results import Location, Track
from crbtrack.geometry.boxes import Box
from crbtrack.radio.readings import Heard

PATIENCE_S = 10.0  # a tag that is neither heard nor seen for this long is no longer followed

ParallelMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class Shot(NamedTuple):
    """One camera's new frame, with the user's first boxes by tag and their detector's boxes, if any."""

    camera: str
    image: np.ndarray
    starts: Mapping[str, Box]
    detections: np.ndarray | None = None


class Mode(Protocol):
    def step(self, time_s: float, heard: Mapping[str, Heard], shots: list[Shot]) -> list[Track]:
        """Take in each tag's readings since the last step, then the frames."""

    def locations(self) -> list[Location]: ...
