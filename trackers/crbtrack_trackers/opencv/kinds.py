"""What steering needs to know of each of OpenCV's trackers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """Lengths are in pixels of the canvas, where every target starts with the same area."""

    side_px: int
    """The square root of that area."""
    window_px: int
    """The side of the square that it reads."""
    stride_px: float = 0.0
    """A jump that it follows without fail."""
    resizes: bool = False
    is_network: bool = False
    """It keeps its first template, and may be started twice."""
    has_score: bool = False
    raises_when_lost: bool = True
    """If not, an error of OpenCV's is a fault that the user must hear of, such as weights that do not fit."""
    learns_late: bool = False
    """It learns from its first update, not from `init`."""
    lost_at_px: tuple[float, float] | None = None
    """Where it puts its centre when it reports a failure, if it does not stay."""


_NETWORK = Kind(
    side_px=64, window_px=300, resizes=True, is_network=True, has_score=True, raises_when_lost=False
)
# Nothing is known of a user's own tracker, so it gets a network's detail and room, and KCF's short strides.
PLAIN = Kind(side_px=64, window_px=300, stride_px=6, resizes=True, has_score=True, raises_when_lost=False)

KINDS = {
    "TrackerCSRT": Kind(side_px=48, window_px=204, stride_px=24, resizes=True, lost_at_px=(-1, -1)),
    "TrackerKCF": Kind(side_px=48, window_px=192, stride_px=6, learns_late=True),
    "TrackerMIL": Kind(side_px=48, window_px=192, stride_px=8),
    "TrackerBoosting": Kind(side_px=48, window_px=192, stride_px=6),
    "TrackerNano": _NETWORK,
    "TrackerVit": _NETWORK,
    "TrackerDaSiamRPN": _NETWORK,
}

UNSTEERABLE = {
    "TrackerMOSSE": "it cannot find its target again after a jump",
    "TrackerMedianFlow": "it needs consecutive, unshifted frames",
    "TrackerTLD": "it searches the whole frame whatever it is told",
}
