"""The front-end protocol: all that passes between the engine and one camera's work.

The messages are small and can be pickled. A *pose* is a box's centre x, centre y and height, in pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import shapely

from crbtrack.geometry.boxes import Box
from crbtrack.target import HEIGHT_SIGMA_M, PERSON_HEIGHT_M

STRIDE_S = 0.14  # a pose's errors last about this long, so faster frames each count for less


class PredictedMeasurement(NamedTuple):
    """Where a target should be in the next frame."""

    target: int
    box: Box
    """Of a whole body of the usual build."""
    covariance: np.ndarray
    """Of its pose."""
    xy_m: tuple[float, float]
    floor_variance_m2: float
    is_wearer: bool = False
    """They probably wear a tag, so they are worth more work."""
    wants_embedding: bool = False
    first_box: Box | None = None
    """The user's own box round them in this frame."""
    source_id: int | None = None
    """The id under which this front end last reported them."""


class Request(NamedTuple):
    time_s: float
    predicted: Sequence[PredictedMeasurement] = ()
    """Nearest first."""
    detector_region: shapely.Geometry | None = None
    """A part of the floor on which a wearer may be standing unnoticed."""
    is_idle: bool = False
    """No tag is near, so nobody need be followed."""


class Measurement(NamedTuple):
    pose: np.ndarray
    covariance: np.ndarray
    """Of errors that are new in this measurement. What could not be observed has a large variance."""
    existence: float = 0.0
    """The log of the likelihood ratio that this is a person at all."""
    is_seen: bool = True
    embedding: np.ndarray | None = None
    """Of unit length."""
    box: Box | None = None
    source_id: int | None = None
    """With `box`: another tracker's own answer, which results repeat."""


class Birth(NamedTuple):
    """Someone whom no predicted measurement explains."""

    measurement: Measurement
    xy_m: np.ndarray
    """A first guess."""
    predecessors: dict[int, float]
    """The chance that this is each target that was lost."""
    stature_m: tuple[float, float] = PERSON_HEIGHT_M, HEIGHT_SIGMA_M
    """Their height, and its standard deviation."""


class Report(NamedTuple):
    time_s: float
    measurements: dict[int, Measurement]
    """By target."""
    births: Sequence[Birth] = ()
    confusions: Sequence[tuple[int, int, float]] = ()
    """The chance that the person of the first target has just passed to the second."""
    fault: str | None = None
    """Why the frame could not be used, if it could not."""


class FrontEnd(Protocol):
    def observe(self, request: Request) -> Sequence[Report]:
        """The reports that are ready: usually one for this request, but perhaps none, or earlier ones'."""
