"""The front-end protocol: all that passes between the engine and one camera's work.

The messages are small and can be pickled. A *pose* is a box's centre x, centre y and height, in pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import shapely

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.gaussians import Gaussian
from crbtrack.target import HEIGHT_SIGMA_M, PERSON_HEIGHT_M

STRIDE_S = 0.14  # a pose's errors last about this long, so faster frames each count for less

Shape = tuple[float, float, float, float]
"""The centre and size of someone's own box, in the sides of that of a standing body of the usual build."""
USUAL_SHAPE: Shape = 0.0, 0.0, 1.0, 1.0
LIKELY = 0.6  # the chance of wearing a tag from which someone is worth more work


def shaped(box: Box, shape: Shape) -> Box:
    across, down, width, height = shape
    return Box.around(
        (box.x + box.w * (0.5 + across), box.y + box.h * (0.5 + down)), (box.w * width, box.h * height)
    )


class PredictedMeasurement(NamedTuple):
    """Where a target should be in the next frame."""

    target: int
    box: Box
    """Of a whole body of the usual build."""
    covariance: np.ndarray
    """Of its pose."""
    xy_m: tuple[float, float]
    floor_variance_m2: float
    existence: float
    """The log odds that this is a person at all."""
    wearer_chance: float = 0.0
    """That they wear any tag."""
    wants_embedding: bool = False
    first_box: Box | None = None
    """The user's own box round them in this frame."""
    source_id: int | None = None
    """The id under which this front end last reported them."""

    @property
    def is_wearer(self) -> bool:
        return self.wearer_chance > LIKELY


class Request(NamedTuple):
    time_s: float
    predicted: Sequence[PredictedMeasurement] = ()
    """Nearest first."""
    detector_region: shapely.Geometry | None = None
    """A part of the floor on which a wearer may be standing unnoticed."""
    unplaced: Sequence[Gaussian] = ()
    """The floor positions of tags near this view that may well be on no target."""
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
    shape: Shape | None = None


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
    sway_px: tuple[float, float] = (0.0, 0.0)
    """How far the picture has moved since calibration. All boxes and poses are as if it had not."""


class FrontEnd(Protocol):
    def observe(self, request: Request) -> Sequence[Report]:
        """The reports that are ready: usually one for this request, but perhaps none, or earlier ones'."""


class RemoteFrontEnd(FrontEnd, Protocol):
    """One that has its own frames, on another computer."""

    waits: bool
    """Whether `observe` waits for its report."""
    has_model: bool
    """Whether its embeddings are an appearance model's."""
    fault: str | None
    """Why it cannot be reached, if it cannot."""

    def begin(self, camera: Camera, area: shapely.Geometry) -> None:
        """Called once, before the first `feed`, with the camera in its frames' pixels."""

    def feed(self, image: np.ndarray, time_s: float, detections: np.ndarray | None = None) -> bool:
        """Whether its frame of this time is worth a request. The image has no pixels."""

    def collect(self) -> Sequence[Report]:
        """The reports that have come since `observe` returned."""
