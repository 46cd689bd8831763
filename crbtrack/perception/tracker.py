"""What crbtrack asks of a visual tracker: it proposes, and the fusion decides."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion


class Candidate(NamedTuple):
    box: Box
    score: float
    """From 0 to 1, higher for a better match."""


@dataclass(frozen=True)
class Abilities:
    """What a tracker can do, so that the fusion can work round what it cannot."""

    scores: bool = True
    """Scores are the tracker's own measure of the match, not a stand-in."""
    pauses_learning: bool = True
    """`search` leaves the model as it was. If not, it is never asked to look for a hidden target."""
    resizes: bool = True
    """Its boxes follow the target's size."""


@runtime_checkable
class Tracker(Protocol):
    """One target's appearance model. Frames are (height, width, 3) uint8 BGR arrays, never to be changed.

    Frames may come from another camera than the one it started on, so their size may change.
    """

    abilities: Abilities

    def start(self, frame: np.ndarray, box: Box) -> None:
        """Forget everything and learn the target in this box."""

    def search(self, frame: np.ndarray, region: SearchRegion | None) -> list[Candidate]:
        """Matches centred in the region, best first, or none.

        With no region, it looks in its own window round the last learnt box, as the bare tracker would.
        """

    def learn(self, frame: np.ndarray, box: Box) -> None:
        """The target is in this box: move there and update the model."""
