"""What tracking reports."""

from typing import Literal, NamedTuple

import shapely

from crbtrack.geometry.boxes import Box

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


class Location(NamedTuple):
    """One tag on the floor. With no estimate, the position is NaN and the region is empty."""

    time_s: float
    tag: str
    xy_m: tuple[float, float]
    region: shapely.Geometry
    """Holds the tag 95% of the time."""
