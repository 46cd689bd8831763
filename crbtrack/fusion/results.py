"""What tracking reports."""

from typing import Literal, NamedTuple

from crbtrack.geometry.boxes import Box
from crbtrack.radio.location import Location as Location

State = Literal["tracked", "coasting"]


class Track(NamedTuple):
    """One tag in one camera's frame."""

    time_s: float
    camera: str
    tag: str
    box: Box
    state: State
    """`tracked`: seen, and believed to be the wearer. `coasting`: hidden or in doubt, so a best guess."""
    confidence: float
    """From 0 to 1."""
    xy_m: tuple[float, float]
    track_id: int | None = None
    """The user's own tracker's, if the box is one of theirs."""
    others: tuple[Box, ...] = ()
    """In the fused mode, while `tracked`: the boxes of everyone else, tagged or not, who is close to it."""
    named_by: Literal["tag", "looks"] = "tag"
    """With `looks`, a gallery has recognised someone who wears no tag, and `tag` is their name."""
