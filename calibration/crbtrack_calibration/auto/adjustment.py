"""Bundle adjustment: the camera, and a body behind each box, that best explain the boxes and the fixes."""

from typing import NamedTuple

import numpy as np

from crbtrack_calibration.auto.bodies import FAR, Bodies, Boxes, inverse, linearised, residuals
from crbtrack_calibration.auto.pairing import LEAST_WEIGHT, Pairs
from crbtrack_calibration.auto.unknowns import COUNT, FOCAL, LENS, OFFSET, SHADOW, SIGMAS, Guess, X, Y

BOX_STRENGTH = 0.25  # of a box's evidence: the next few have the same person in it, and much the same pose
VAGUE = 3.0  # a box's width and a guess at hidden feet err alike at each place, and must not steer the camera
NUDGES = 1e-5 * SIGMAS
LONGEST_STEP = 0.3  # in log focal length


class Normal(NamedTuple):
    """The normal equations of each term, with its body eliminated."""

    row: np.ndarray
    jacobian: np.ndarray
    """(terms, 7, unknowns), weighted."""
    errors: np.ndarray

    def information(self, guess: Guess) -> np.ndarray:
        rows = self.jacobian.reshape(-1, COUNT)
        return rows.T @ rows + np.diag(guess.sigmas**-2.0)

    def gradients(self) -> np.ndarray:
        return np.einsum("nri,nr->ni", self.jacobian, self.errors)

    def step(self, guess: Guess) -> np.ndarray:
        gradient = self.gradients().sum(axis=0) + guess.surprise / guess.sigmas
        step = -np.linalg.solve(self.information(guess), gradient)
        return step / max(abs(step[FOCAL]) / LONGEST_STEP, 1)


def normal_equations(
    guess: Guess, boxes: Boxes, bodies: Bodies, pairs: Pairs | None = None, slack_m: float = 0.0
) -> Normal:
    """A term is a box alone, or with a fix. Its weight is the chance of that."""
    alone = bodies.chance.copy()
    if pairs:
        worn = np.bincount(pairs.row // 2, pairs.weight, len(alone) // 2)
        alone *= np.maximum(1 - worn, 0).repeat(2)
    row = np.flatnonzero(alone > LEAST_WEIGHT)
    weight, first = alone[row], len(row)
    if pairs:
        row, weight = np.append(row, pairs.row), np.append(weight, pairs.weight)
    state, boxes = bodies.state[row], boxes.take(row)
    boxes.sigmas[:, 3] *= VAGUE
    boxes.sigmas[row % 2 == 1, 2] *= VAGUE
    errors, in_body, in_guess = (
        np.zeros((len(row), 7)),
        np.zeros((len(row), 7, 3)),
        np.zeros((len(row), 7, COUNT)),
    )
    if pairs:
        fixes = pairs.fixes
        covariance = fixes.covariance * fixes.shared[:, None, None] + slack_m**2 * np.eye(2)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        # Derivatives are taken where the box and the fix agree that the body is, or the scale would shrink.
        own = bodies.covariance[pairs.row] / BOX_STRENGTH
        gaps = (fixes.fix_m - state[first:, :2])[..., None]
        state[first:] += (own[:, :, :2] @ np.linalg.solve(own[:, :2, :2] + covariance, gaps))[..., 0]
        errors[first:, 5:] = np.vecdot(whitening, (state[first:, :2] - fixes.fix_m)[:, None])
        in_body[first:, 5:, :2] = whitening
        in_guess[first:, 5:, [SHADOW, OFFSET]] = -whitening @ pairs.moves_m
    errors[:, :5], in_body[:, :5] = linearised(guess, boxes, state)
    in_guess[:, :5, [X, Y]] = -in_body[:, :5, :2]
    for index in set(range(COUNT)) - {X, Y, SHADOW, OFFSET, *(LENS if guess.lens else ())}:
        nudged = guess.moved(NUDGES * (np.arange(COUNT) == index))
        in_guess[:, :5, index] = (residuals(nudged, boxes, state) - errors[:, :5]) / NUDGES[index]
    scale = np.sqrt(weight[:, None] * np.repeat([BOX_STRENGTH, 1], [5, 2]))[..., None]
    scale *= (errors[:, 0] < FAR)[:, None, None]
    in_body, rest = in_body * scale, np.nan_to_num(np.dstack([in_guess, errors])) * scale
    rest -= in_body @ (inverse(in_body.mT @ in_body) @ (in_body.mT @ rest))
    return Normal(row, rest[..., :COUNT], rest[..., COUNT])
