"""One moment of a run."""

from typing import NamedTuple

from crbtrack.fusion.results import Location, Track
from crbtrack.io.video import Frame


class Step(NamedTuple):
    time_s: float
    frames: dict[str, Frame]
    """By camera id, for the cameras that have a new frame at this time."""
    tracks: list[Track]
    locations: list[Location]
