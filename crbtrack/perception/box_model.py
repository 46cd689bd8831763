"""What a detector's or a tracker's box says of a whole person, who may stoop, or be partly out of sight."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box, places_behind
from crbtrack.perception.box_fit import FIT_SIZE, fill_fits
from crbtrack.perception.protocol import STRIDE_S, PredictedMeasurement
from crbtrack.target import CHILD_HEIGHT_M, CHILD_SIGMA_M, CHILDREN, HEIGHT_SIGMA_M, PERSON_HEIGHT_M

FLOOR_SIGMA = 0.04  # in heights: no floor is flat, and no calibration exact
STATURES = (PERSON_HEIGHT_M, CHILD_HEIGHT_M), (HEIGHT_SIGMA_M, CHILD_SIGMA_M), (1 - CHILDREN, CHILDREN)
LOOSE_M = 0.08  # of a height: a tracker's boxes are loose round one person, and tight round another
# The chance from which someone is taken for a child, and not for an adult whose feet are hidden.
CHILD_SURE = 0.9
OUTLYING_SQUARED_SIGMAS = 12.0  # a box that is further from its target counts for less
EDGES_OF_POSE = np.array([[1, 0, 0], [0, 1, -0.5], [0, 1, 0.5]])  # the middle, the top and the bottom


class BoxErrors(NamedTuple):
    """How boxes differ from whole, standing bodies. The jitter and chances broadcast to (bodies, boxes)."""

    jitter: np.ndarray | float
    """In the box's sides."""
    furthest: np.ndarray
    """How far left, up, right and down boxes reach: some are cut a little outside the frame."""
    footless: np.ndarray | float
    """The prior chance that the box lacks the feet."""
    lowered: np.ndarray | float = 0.0
    """And that its person sits or stoops."""
    lopsided: float = 0.0
    """The share of a box's excess or lack of width by which its middle is off: one side may be hidden."""


class Explanation(NamedTuple):
    """Of one box by a predicted whole body."""

    log_density: float
    """Of the box's middle, top and bottom, in the box's own heights, and of the log of its width."""
    footless: float
    lowered: float
    """With `footless`, the posterior chances."""
    squared_sigmas: float
    middle: float
    top: float
    bottom: float
    """Of the whole body."""
    middle_variance: float
    top_variance: float
    bottom_variance: float

    def pose(self, gap_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The box as a measurement, with its covariance. `gap_s` is the time since the one before."""
        scale = math.sqrt(max(STRIDE_S / gap_s, 1)) * max(self.squared_sigmas / OUTLYING_SQUARED_SIGMAS, 1)
        across = scale * self.middle_variance
        top = scale * self.top_variance
        bottom = scale * self.bottom_variance
        height, shared = top + bottom, (bottom - top) / 2
        pose = np.array([self.middle, (self.top + self.bottom) / 2, self.bottom - self.top])
        return pose, np.array([[across, 0.0, 0.0], [0.0, height / 4, shared], [0.0, shared, height]])


class Explanations(NamedTuple):
    """Of each box, in a column, by each body, in a row."""

    fits: np.ndarray

    @property
    def log_density(self) -> np.ndarray:
        """Minus infinity for a pair that is far apart."""
        return self.fits[..., 0]

    def at(self, row: int, column: int) -> Explanation:
        return Explanation(*self.fits[row, column].tolist())


def explain(
    camera: Camera,
    boxes: np.ndarray,
    predicted: Sequence[PredictedMeasurement],
    errors: BoxErrors,
    also: np.ndarray | bool = False,
) -> Explanations:
    """For the pairs of a target and a box that are near, or in `also`."""
    bodies = np.array([one.box for one in predicted], float).reshape(-1, 4)
    spreads = np.array([one.covariance for one in predicted]).reshape(-1, 3, 3)
    return _explain(camera, boxes, bodies, EDGES_OF_POSE @ spreads @ EDGES_OF_POSE.T, errors, also)


def _explain(
    camera: Camera,
    boxes: np.ndarray,
    bodies: np.ndarray,
    spreads: np.ndarray,
    errors: BoxErrors,
    also: np.ndarray | bool,
) -> Explanations:
    """`spreads` are the covariances of the bodies' edges."""
    shape = len(bodies), len(boxes)
    each, forced, fits = np.empty((*shape, 3)), np.empty(shape, bool), np.empty((*shape, FIT_SIZE))
    each[..., 0], each[..., 1], each[..., 2], forced[:] = errors.jitter, errors.footless, errors.lowered, also
    boxes = np.array(boxes, float, order="C")  # another type or layout would be compiled anew
    fill_fits(camera.size_px, errors.furthest, errors.lopsided, bodies, spreads, boxes, each, forced, fits)
    return Explanations(fits)


class Guess(NamedTuple):
    xy_m: np.ndarray
    stature_m: tuple[float, float]
    explanation: Explanation


def first_guess(camera: Camera, box: np.ndarray, errors: BoxErrors) -> Guess | None:
    """Where a new box's person most likely stands, and whether they are an adult or a child."""
    xy = places_behind(camera, box)
    heights_m, sigmas_m, chances = (np.repeat(values, len(xy)) for values in STATURES)
    bodies = person_box(camera, xy := np.tile(xy, (2, 1)), heights_m)
    if not len(real := np.flatnonzero(np.isfinite(bodies).all(axis=1))):
        return None
    sigmas = bodies[:, 3:] * np.stack(
        np.broadcast_arrays(4 * FLOOR_SIGMA, sigmas_m / heights_m, FLOOR_SIGMA), 1
    )
    each = _explain(camera, box[None], bodies[real], sigmas[real, :, None] ** 2 * np.eye(3), errors, True)
    weights = np.exp(each.log_density[:, 0] - each.log_density.max()) * chances[real]
    is_child = heights_m[real] < PERSON_HEIGHT_M
    child = weights @ is_child / weights.sum()
    best = (weights * (is_child == (child > CHILD_SURE))).argmax()
    doubt_m = (PERSON_HEIGHT_M - CHILD_HEIGHT_M) * (child if child <= CHILD_SURE else 1 - child)
    stature_m = heights_m[real[best]], math.hypot(sigmas_m[real[best]], doubt_m, LOOSE_M)
    return Guess(xy[real[best]], stature_m, each.at(best, 0))
