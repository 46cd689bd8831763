"""One moment of a run."""

from collections.abc import Collection
from typing import NamedTuple

from crbtrack.fusion.results import Location, Track
from crbtrack.io.frames import Frame


class Step(NamedTuple):
    time_s: float
    frames: dict[str, Frame]
    """By camera id, for the cameras that have a new frame at this time."""
    tracks: list[Track]
    locations: list[Location]

    def of_tags(self) -> list[Track]:
        """The tracks without those that are named from looks."""
        return [one for one in self.tracks if one.named_by == "tag"]


class Rounds:
    """Picks the times for positions: each frame's or, with cameras out of step, each of the fastest's."""

    def __init__(self) -> None:
        self._since: set[str] | None = None

    def is_new(self, cameras: Collection[str]) -> bool:
        if is_new := self._since is None or not cameras or not self._since.isdisjoint(cameras):
            self._since = set()
        self._since = {*(self._since or ()), *cameras}
        return is_new
