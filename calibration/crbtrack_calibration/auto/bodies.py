"""The body behind each box: where it stands and how tall it is, given a camera.

A box is explained twice, as a whole body and as one whose legs are hidden. Row `2 n` is sighting `n` whole.
"""

from typing import NamedTuple

import numpy as np

from crbtrack.geometry.person import person_box
from crbtrack.target import AGILE_SPEED_M_S, HEIGHT_SIGMA_M, PERSON_HEIGHT_M, PERSON_WIDTH_M
from crbtrack_calibration.auto.tracklets import TICK_S, Sightings
from crbtrack_calibration.auto.unknowns import FEET, STATURE, WIDTH, Guess

# For a whole body, and one with hidden legs; then for a box that the frame cuts, a little or much:
# the sigmas of the middle, the top and the bottom in the box's heights, and of its log width;
SIGMAS = np.array(
    [
        [0.035, 0.025, 0.02, 0.22],
        [0.05, 0.04, 0.35, 0.22],
        [0.035, 0.025, 0.09, 0.22],
        [0.05, 0.04, 0.35, 0.22],
    ]
)
HIDDEN = np.array([0, 0.45, 0.1, 0.55])  # how far below the box the feet are, in its heights;
COSTS = np.array([0, 1.5, 0.3, 1.0])  # and minus the log likelihood of a perfect fit.
STRAY_COST = 6.0  # that of a box which is no upright adult
NUDGE_M = 0.01
STEPS = 2  # of Gauss-Newton, from the closed form
FAR = 1e3  # in sigmas, metres or focal lengths: past any sense


class Boxes(NamedTuple):
    """What each row measures."""

    edges: np.ndarray
    sigmas: np.ndarray
    cost: np.ndarray

    @classmethod
    def of(cls, seen: Sightings) -> "Boxes":
        kinds = (2 * seen.is_cut[:, None] + np.arange(2)).ravel()
        edges, heights = _edges(seen.box).repeat(2, axis=0), seen.box[:, 3].repeat(2)
        edges[:, 2] += HIDDEN[kinds] * heights
        sigmas = SIGMAS[kinds]
        sigmas[:, :3] *= heights[:, None]
        return cls(edges, sigmas, COSTS[kinds])

    def take(self, rows: np.ndarray) -> "Boxes":
        return Boxes(self.edges[rows], self.sigmas[rows], self.cost[rows])


class Bodies(NamedTuple):
    state: np.ndarray
    """x, y and height."""
    covariance: np.ndarray
    chance: np.ndarray
    """That the row is how its box came about. A sighting's two leave the chance that it is neither."""
    log_likelihood: float


def walking(seen: Sightings, bodies: Bodies) -> tuple[np.ndarray, np.ndarray]:
    """Each sighting's place and velocity (n, 2), from its likelier row and its tracklet's next and last."""
    rows = np.arange(len(seen.time_s))
    places_m = bodies.state[2 * rows + bodies.chance.reshape(-1, 2).argmax(axis=1), :2]
    is_next = np.diff(seen.tracklet) == 0
    last, next_ = rows - np.append(False, is_next), rows + np.append(is_next, False)
    elapsed_s = np.maximum(seen.time_s[next_] - seen.time_s[last], TICK_S)
    velocities = (places_m[next_] - places_m[last]) / elapsed_s[:, None]
    return places_m, velocities / np.maximum(np.hypot(*velocities.T) / AGILE_SPEED_M_S, 1)[:, None]


def stand(guess: Guess, boxes: Boxes) -> Bodies:
    state = _rough_states(guess, boxes)
    for _ in range(STEPS):
        errors, jacobian = linearised(guess, boxes, state)
        covariance = inverse(jacobian.mT @ jacobian)
        step = -covariance @ jacobian.mT @ errors[..., None]
        state = state + step[..., 0]
    squares = ((errors + (jacobian @ step)[..., 0]) ** 2).sum(axis=1)
    likelihoods = np.exp(-boxes.cost - squares / 2).reshape(-1, 2)
    total = likelihoods.sum(axis=1, keepdims=True) + np.exp(-STRAY_COST)
    return Bodies(state, covariance, (likelihoods / total).ravel(), float(np.log(total).sum()))


def residuals(guess: Guess, boxes: Boxes, state: np.ndarray) -> np.ndarray:
    """(rows, 5) in sigmas: of the box's four measures, and of the height from people's mean.

    They are NaN for a body that is behind the camera.
    """
    stature_m = guess.values[STATURE]  # all is in proportion to it, so that boxes say nothing of the scale
    width_m = PERSON_WIDTH_M * stature_m / PERSON_HEIGHT_M * np.exp(guess.values[WIDTH])
    errors = np.empty((len(state), 5))
    errors[:, :4] = _edges(person_box(guess.camera, state[:, :2], state[:, 2], width_m)) - boxes.edges
    errors[:, 2] += guess.values[FEET] * (boxes.edges[:, 2] - boxes.edges[:, 1])
    errors[:, :4] /= boxes.sigmas
    errors[:, 4] = (state[:, 2] / stature_m - 1) * PERSON_HEIGHT_M / HEIGHT_SIGMA_M
    return errors


def linearised(guess: Guess, boxes: Boxes, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The residuals, and their Jacobian (rows, 5, 3) in the state. A hopeless row has `FAR` and 0."""
    errors = residuals(guess, boxes, state)
    changes = [residuals(guess, boxes, state + nudge) - errors for nudge in NUDGE_M * np.eye(3)]
    jacobian = np.stack(changes, axis=-1) / NUDGE_M
    is_hopeless = ~(np.abs(errors).sum(axis=1) + np.abs(jacobian).sum(axis=(1, 2)) < FAR)
    errors[is_hopeless], jacobian[is_hopeless] = FAR, 0
    return errors, jacobian


def inverse(information: np.ndarray) -> np.ndarray:
    return np.linalg.inv(information + np.eye(3) / FAR**2)


def rays_and_heights(guess: Guess, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """Each box's middle (rows, 3) and its height, on the camera's normalised plane."""
    ends = guess.camera.normalised_from_pixels(boxes.edges[:, [[0, 1], [0, 2]]])
    ends = np.nan_to_num(ends, nan=FAR)
    heights = np.maximum(ends[:, 1, 1] - ends[:, 0, 1], 1 / FAR)
    return np.column_stack([ends.mean(axis=1), np.ones(len(ends))]), heights


def depths_m(rotation: np.ndarray, rays: np.ndarray, heights: np.ndarray, stature_m: float) -> np.ndarray:
    """At which upright bodies look so high. `rotation` is (..., 3, 3), and the result (..., rows)."""
    slopes = rotation[..., None, 1, :] - rays[:, 1:2] * rotation[..., None, 2, :]
    return np.linalg.norm(slopes * [PERSON_WIDTH_M, PERSON_WIDTH_M, stature_m], axis=-1) / heights


def _rough_states(guess: Guess, boxes: Boxes) -> np.ndarray:
    camera, stature_m = guess.camera, guess.values[STATURE]
    rays, heights = rays_and_heights(guess, boxes)
    places = camera.position_m + depths_m(camera.R, rays, heights, stature_m)[:, None] * rays @ camera.R
    places[:, 2] = stature_m
    return places


def _edges(boxes: np.ndarray) -> np.ndarray:
    x, y, w, h = boxes.T
    return np.stack([x + w / 2, y, y + h, np.log(w)], axis=-1)
