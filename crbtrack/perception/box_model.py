"""What a detector's or a tracker's box says of a whole person, who may stoop, or be partly out of sight."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.geometry.boxes import shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.gaussians import squared_sigmas
from crbtrack.geometry.person import person_box, places_behind
from crbtrack.perception.protocol import STRIDE_S, PredictedMeasurement
from crbtrack.target import CHILD_HEIGHT_M, CHILD_SIGMA_M, CHILDREN, HEIGHT_SIGMA_M, PERSON_HEIGHT_M

# An edge this near the frame's, give or take its jitter, or past it, may have been cut.
BORDER_PX, BORDER_SHARE = 2.0, 0.01
BEYOND_SHARE = 0.02  # of the frame: so may one that is this near the furthest that any box has reached
# In heights: how a stride moves a box's middle, top and bottom.
STRIDE_SIGMAS = np.array([0.03, 0.035, 0.015])
WIDTH_SIGMA, WIDTH_DOF = 0.28, 20.0  # of the log of a box's width, against the usual for its place
SHOWN_SHARES = (0.2, 0.85)  # of a body's height, in a box that lacks the feet
DROPS = (0.1, 0.6)  # of a body's height, by which the head of someone who sits or stoops is lower
UNLIKELY = -5.0  # the log of the chance of a footless box that shows another share, or is cut below
FLOOR_SIGMA = 0.04  # in heights: no floor is flat, and no calibration exact
UNOBSERVED_SIGMA = 3.0  # in heights
STATURES = (PERSON_HEIGHT_M, CHILD_HEIGHT_M), (HEIGHT_SIGMA_M, CHILD_SIGMA_M), (1 - CHILDREN, CHILDREN)
DOUBTFUL = 0.05  # with more chance of not being the body's, an edge is not used: it would do lasting harm
LOOSE_M = 0.08  # of a height: a tracker's boxes are loose round one person, and tight round another
# The chance from which someone is taken for a child, and not for an adult whose feet are hidden.
CHILD_SURE = 0.9
OUTLYING_SQUARED_SIGMAS = 12.0  # a box that is further from its target counts for less
TAIL_DOF = 5.0  # of the Student-t law that boxes' errors follow
# From the middle, the top and the bottom to a pose, and back.
POSE_OF_EDGES = np.array([[1, 0, 0], [0, 0.5, 0.5], [0, -1, 1]])
EDGES_OF_POSE = np.linalg.inv(POSE_OF_EDGES)


class BoxErrors(NamedTuple):
    """How boxes differ from whole, standing bodies. The arrays broadcast with the boxes."""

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
    """Of boxes by predicted whole bodies. The arrays' leading axes are those of the two, broadcast."""

    log_density: np.ndarray
    """Of the box's middle, top and bottom, in the box's own heights, and of the log of its width."""
    footless: np.ndarray
    lowered: np.ndarray
    """With `footless`, the posterior chances."""
    edges: np.ndarray
    """(..., 3): the whole body's middle, top and bottom."""
    variances: np.ndarray
    squared_sigmas: np.ndarray

    def at(self, index: int) -> "Explanation":
        return Explanation(*(part[index] for part in self))

    def pose(self, gap_s: float) -> tuple[np.ndarray, np.ndarray]:
        """One box as a measurement, with its covariance. `gap_s` is the time since the one before."""
        scale = math.sqrt(max(STRIDE_S / gap_s, 1)) * max(self.squared_sigmas / OUTLYING_SQUARED_SIGMAS, 1)
        return POSE_OF_EDGES @ self.edges, POSE_OF_EDGES * (scale * self.variances) @ POSE_OF_EDGES.T


def explain(
    camera: Camera, boxes: np.ndarray, errors: BoxErrors, predicted: np.ndarray, covariance: np.ndarray
) -> Explanation:
    """`covariance` is of the predicted edges."""
    jitter, furthest = np.asarray(errors.jitter)[..., None], errors.furthest
    (x, y, w, h), (px, py, pw, ph) = np.moveaxis(boxes, -1, 0), np.moveaxis(predicted, -1, 0)
    slack = BORDER_PX + (2 * jitter + BORDER_SHARE) * boxes[..., [2, 3, 2, 3]]
    corners = np.stack([-x, -y, x + w, y + h], axis=-1)
    frame = np.array([0, 0, *camera.size_px])
    is_furthest = corners > furthest - slack - BEYOND_SHARE * max(camera.size_px)
    is_cut = (corners > frame - slack) & ((corners < frame + slack) | is_furthest)
    left, top, right, bottom = np.moveaxis(is_cut, -1, 0)
    hidden_w = np.maximum(pw - w, 0) * (right.astype(float) - left)
    edges = np.stack(np.broadcast_arrays(x + (w + hidden_w) / 2, y, y + h), axis=-1)
    expected = np.stack([px + pw / 2, py, py + ph], axis=-1)
    variances = (ph[..., None] * STRIDE_SIGMAS) ** 2 + (jitter * np.stack([w, h, 1.4 * h], axis=-1)) ** 2
    variances[..., 0] += (hidden_w * WIDTH_SIGMA) ** 2 + (errors.lopsided * (pw - w - np.abs(hidden_w))) ** 2
    # Where the body may go on past an edge, that edge says only that it goes at least so far.
    beyond = np.stack(np.broadcast_arrays(False, top & (py < y), bottom & (py + ph > y + h)), axis=-1)
    gaps, unobserved = np.where(beyond, 0, edges - expected), (UNOBSERVED_SIGMA * ph[..., None]) ** 2
    # A cut edge is certain. A bottom that is not the feet, or a lowered head, is anywhere along the body.
    certain = math.log(UNOBSERVED_SIGMA * math.sqrt(math.tau)) + np.log(ph / h)
    footless = np.where(bottom, UNLIKELY, _anywhere((y + h - py) / ph, SHOWN_SHARES, h / ph))
    feet = [np.log1p(-errors.footless), np.log(errors.footless) + footless]
    heads = [np.log1p(-errors.lowered)]
    if np.any(errors.lowered):
        heads.append(np.log(errors.lowered) + _anywhere((y - py) / ph, DROPS, h / ph))
    cases, fits, squares = np.array([(0, a, b) for a in range(len(heads)) for b in (0, 1)], bool), [], []
    for case in cases:
        unused = beyond | case
        fit, squared = _student(
            gaps, covariance + (variances + unused * unobserved)[..., None] * np.eye(3), h
        )
        usual_w = np.where(unused.any(axis=-1), pw, pw * h / ph)
        width = np.where((left | right) & (w < pw), 0, np.log(w / usual_w) / WIDTH_SIGMA)
        fit += heads[int(case[1])] + feet[int(case[2])] + certain * unused.sum(axis=-1)
        fits.append(fit - (WIDTH_DOF + 1) / 2 * np.log1p(width**2 / WIDTH_DOF))
        squares.append(squared)
    total = np.logaddexp.reduce(fits)
    chances = np.exp(np.stack(fits, axis=-1) - total[..., None]) @ cases
    doubtful = chances > DOUBTFUL
    doubtful[..., 2] &= ~doubtful[..., 1] | (
        chances[..., 2] > 0.5
    )  # with no head either, nothing gives a depth
    return Explanation(
        total,
        chances[..., 2],
        chances[..., 1],
        np.where(beyond | doubtful, expected, edges),
        variances + (beyond | doubtful) * unobserved,
        np.choose(doubtful @ [0, 2, 1], squares),
    )


def explain_near(
    camera: Camera,
    boxes: np.ndarray,
    predicted: Sequence[PredictedMeasurement],
    errors_of: Callable[[np.ndarray, np.ndarray], BoxErrors],
    also: np.ndarray | bool = False,
) -> tuple[np.ndarray, np.ndarray, Explanation]:
    """The rows and columns of the pairs of a target and a box that are near, or in `also`, and their fits."""
    bodies = np.reshape([one.box for one in predicted], (-1, 4))
    spread = EDGES_OF_POSE @ np.reshape([one.covariance for one in predicted], (-1, 3, 3)) @ EDGES_OF_POSE.T
    margins = 3 * np.sqrt(spread[:, [0, 1], [0, 1]])
    gates = np.hstack([bodies[:, :2] - margins, bodies[:, 2:] + 2 * margins])
    rows, columns = np.nonzero((shared_area(gates[:, None], boxes) > 0) | also)
    return (
        rows,
        columns,
        explain(camera, boxes[columns], errors_of(rows, columns), bodies[rows], spread[rows]),
    )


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
    each = explain(camera, box, errors, bodies[real], sigmas[real, :, None] ** 2 * np.eye(3))
    weights = np.exp(each.log_density - each.log_density.max()) * chances[real]
    is_child = heights_m[real] < PERSON_HEIGHT_M
    child = weights @ is_child / weights.sum()
    best = (weights * (is_child == (child > CHILD_SURE))).argmax()
    doubt_m = (PERSON_HEIGHT_M - CHILD_HEIGHT_M) * (child if child <= CHILD_SURE else 1 - child)
    stature_m = heights_m[real[best]], math.hypot(sigmas_m[real[best]], doubt_m, LOOSE_M)
    return Guess(xy[real[best]], stature_m, each.at(best))


def _anywhere(share: np.ndarray, usual: tuple[float, float], unit: np.ndarray) -> np.ndarray:
    """The log density of an edge that is this share of the way down a body."""
    return np.where((usual[0] < share) & (share < usual[1]), 0, UNLIKELY) + np.log(unit / np.ptp(usual))


def _student(gaps: np.ndarray, covariance: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    squared = squared_sigmas(gaps, covariance)
    volume = np.linalg.slogdet(covariance)[1] / 2 + 1.5 * np.log(math.tau / unit**2)
    return -volume - (TAIL_DOF + 3) / 2 * np.log1p(squared / TAIL_DOF), squared
