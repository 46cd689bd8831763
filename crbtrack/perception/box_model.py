"""What another tracker's box says of a whole person: it may lack the feet, or be cut by the frame."""

import math
from typing import NamedTuple

import numpy as np

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.gaussians import squared_sigmas
from crbtrack.geometry.person import person_box, places_behind
from crbtrack.perception.tracker_habits import TrackerHabits
from crbtrack.target import CHILD_HEIGHT_M, CHILD_SIGMA_M, CHILDREN, HEIGHT_SIGMA_M, PERSON_HEIGHT_M

# An edge this near the frame's, give or take its jitter, or past it, may have been cut.
BORDER_PX, BORDER_SHARE = 2.0, 0.01
BEYOND_SHARE = 0.02  # of the frame: so may one that is this near the furthest that any box has reached
# In heights: how a stride moves a box's middle, top and bottom.
STRIDE_SIGMAS = np.array([0.03, 0.035, 0.015])
WIDTH_SIGMA, WIDTH_DOF = 0.28, 20.0  # of the log of a box's width, against the usual for its place
SHOWN_SHARES = (0.2, 0.85)  # of a body's height, in a box that lacks the feet
UNLIKELY = -5.0  # the log of the chance of a footless box that shows another share, or is cut below
FLOOR_SIGMA = 0.04  # in heights: no floor is flat, and no calibration exact
UNOBSERVED_SIGMA = 3.0  # in heights
STATURES = (PERSON_HEIGHT_M, CHILD_HEIGHT_M), (HEIGHT_SIGMA_M, CHILD_SIGMA_M), (1 - CHILDREN, CHILDREN)
# With more chance than this of lacking them, a bottom is not used: a wrong one does lasting harm.
DOUBTFUL_FEET = 0.05
LOOSE_M = 0.08  # of a height: a tracker's boxes are loose round one person, and tight round another
# The chance from which someone is taken for a child, and not for an adult whose feet are hidden.
CHILD_SURE = 0.9
TAIL_DOF = 5.0  # of the Student-t law that boxes' errors follow
# From the middle, the top and the bottom to a pose, and back.
POSE_OF_EDGES = np.array([[1, 0, 0], [0, 0.5, 0.5], [0, -1, 1]])
EDGES_OF_POSE = np.linalg.inv(POSE_OF_EDGES)


class Explanation(NamedTuple):
    """Of boxes by predicted whole bodies. The arrays' leading axes are those of the two, broadcast."""

    log_density: np.ndarray
    """Of the box's middle, top and bottom, in the box's own heights, and of the log of its width."""
    footless: np.ndarray
    """The chance that the box lacks the feet."""
    edges: np.ndarray
    """(..., 3): the whole body's middle, top and bottom."""
    variances: np.ndarray
    squared_sigmas: np.ndarray


def explain(
    camera: Camera,
    boxes: np.ndarray,
    habits: TrackerHabits,
    footless: np.ndarray,
    predicted: np.ndarray,
    covariance: np.ndarray,
) -> Explanation:
    """`footless` is the prior, and `covariance` is of the edges."""
    jitter, furthest = habits.jitter, habits.furthest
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
    variances[..., 0] += (hidden_w * WIDTH_SIGMA) ** 2
    # Where the body may go on past an edge, that edge says only that it goes at least so far.
    beyond = np.stack(np.broadcast_arrays(False, top & (py < y), bottom & (py + ph > y + h)), axis=-1)
    whole = variances + beyond * (UNOBSERVED_SIGMA * ph[..., None]) ** 2
    upper = whole + np.array([0, 0, 1]) * (UNOBSERVED_SIGMA * ph[..., None]) ** 2
    gaps = np.where(beyond, 0, edges - expected)
    (whole_fit, whole_squared), (upper_fit, upper_squared) = (
        _student(gaps, covariance + noise[..., None] * np.eye(3), h) for noise in (whole, upper)
    )
    # A cut edge is certain, and a bottom that is not the feet is anywhere along the body.
    unobserved = math.log(UNOBSERVED_SIGMA * math.sqrt(math.tau)) + np.log(ph / h)
    shown = (y + h - py) / ph
    along = np.where((SHOWN_SHARES[0] < shown) & (shown < SHOWN_SHARES[1]), 0, UNLIKELY) + np.log(
        h / ph / np.ptp(SHOWN_SHARES)
    )
    whole_fit += np.log1p(-footless) + unobserved * beyond.sum(axis=-1)
    upper_fit += np.log(footless) + unobserved * (1 + beyond[..., 1]) + np.where(bottom, UNLIKELY, along)
    is_narrowed = (left | right) & (w < pw)
    for fit, usual_w in ((whole_fit, np.where(beyond.any(axis=-1), pw, pw * h / ph)), (upper_fit, pw)):
        width = np.where(is_narrowed, 0, np.log(w / usual_w) / WIDTH_SIGMA)
        fit -= (WIDTH_DOF + 1) / 2 * np.log1p(width**2 / WIDTH_DOF)
    both = np.logaddexp(whole_fit, upper_fit)
    chance = np.exp(upper_fit - both)
    is_upper = chance > DOUBTFUL_FEET
    return Explanation(
        both,
        chance,
        np.where(beyond | (is_upper[..., None] & [False, False, True]), expected, edges),
        np.where(is_upper[..., None], upper, whole),
        np.where(is_upper, upper_squared, whole_squared),
    )


class Guess(NamedTuple):
    xy_m: np.ndarray
    stature_m: tuple[float, float]
    explanation: Explanation


def first_guess(camera: Camera, box: np.ndarray, habits: TrackerHabits) -> Guess | None:
    """Where a new box's person most likely stands, and whether they are an adult or a child."""
    xy = places_behind(camera, box)
    heights_m, sigmas_m, chances = (np.repeat(values, len(xy)) for values in STATURES)
    bodies = person_box(camera, xy := np.tile(xy, (2, 1)), heights_m)
    if not len(real := np.flatnonzero(np.isfinite(bodies).all(axis=1))):
        return None
    sigmas = bodies[:, 3:] * np.stack(
        np.broadcast_arrays(4 * FLOOR_SIGMA, sigmas_m / heights_m, FLOOR_SIGMA), 1
    )
    each = explain(
        camera, box, habits, np.array(habits.footless), bodies[real], sigmas[real, :, None] ** 2 * np.eye(3)
    )
    weights = np.exp(each.log_density - each.log_density.max()) * chances[real]
    is_child = heights_m[real] < PERSON_HEIGHT_M
    child = weights @ is_child / weights.sum()
    best = (weights * (is_child == (child > CHILD_SURE))).argmax()
    doubt_m = (PERSON_HEIGHT_M - CHILD_HEIGHT_M) * (child if child <= CHILD_SURE else 1 - child)
    stature_m = heights_m[real[best]], math.hypot(sigmas_m[real[best]], doubt_m, LOOSE_M)
    return Guess(xy[real[best]], stature_m, Explanation(*(values[best] for values in each)))


def _student(gaps: np.ndarray, covariance: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    squared = squared_sigmas(gaps, covariance)
    volume = np.linalg.slogdet(covariance)[1] / 2 + 1.5 * np.log(math.tau / unit**2)
    return -volume - (TAIL_DOF + 3) / 2 * np.log1p(squared / TAIL_DOF), squared
