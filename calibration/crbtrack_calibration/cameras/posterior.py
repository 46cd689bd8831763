"""What the points say about a camera, when it is not known how good the tape and the clicks were.

The model is linear about a solution, so each level of noise has a Gaussian posterior and an evidence in
closed form. The levels are averaged by their evidence.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from crbtrack_calibration.cameras.lens_prior import FLAWS
from crbtrack_calibration.cameras.pose_solver import PoseSolver, Solution

# Factors on an expected error, each with its probability beforehand.
TAPE_LEVELS = {0.05: 0.1, 0.25: 0.15, 0.5: 0.2, 1: 0.35, 2: 0.15, 4: 0.05}  # tiles are better than a tape
CLICK_LEVELS = {0.25: 0.15, 0.5: 0.3, 1: 0.35, 2: 0.15, 4: 0.05}
FLAW_LEVELS = {0.3: 0.35, 1: 0.5, 2.5: 0.15}  # a cropped picture's optical centre is far off its middle
RELINEARISINGS = 3


class Posterior(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray
    cost: float
    """Twice the negative log of the kept points' evidence, less a constant for each point."""


def settled(solver: PoseSolver, solution: Solution) -> Posterior:
    """The posterior, linearised about its own mean."""
    for _ in range(RELINEARISINGS):
        solution = solver.at(posterior_about(solution).mean, solution.kept)
    return posterior_about(solution)


def posterior_about(solution: Solution) -> Posterior:
    levels = (TAPE_LEVELS, CLICK_LEVELS, FLAW_LEVELS)
    tape, click, flaws = np.array(list(product(*levels))).T[..., None]
    chances = np.prod(list(product(*(level.values() for level in levels))), axis=1)
    shares = solution.tape_shares[solution.kept].ravel()
    prior_variances = np.ones((len(chances), len(solution.prior_residuals)))
    prior_variances[:, FLAWS] = flaws**2  # a known lens has no such rows
    weights = 1 / np.hstack([tape**2 * shares + click**2 * (1 - shares), prior_variances])

    rows = np.vstack([*solution.jacobian[solution.kept], solution.prior_jacobian])
    residuals = np.append(solution.residuals[solution.kept], solution.prior_residuals)
    informations = (rows.T * weights[:, None]) @ rows + 1e-9 * np.eye(rows.shape[1])
    covariances = np.linalg.inv(informations)
    steps = -np.einsum("lij,lj->li", covariances, (weights * residuals) @ rows)
    misfits = (weights * (residuals + steps @ rows.T) ** 2).sum(axis=1)
    costs = misfits + np.linalg.slogdet(informations)[1] - np.log(weights).sum(axis=1) - 2 * np.log(chances)

    odds = np.exp((costs.min() - costs) / 2)
    step = np.average(steps, axis=0, weights=odds)
    spreads = covariances + (steps - step)[:, :, None] * (steps - step)[:, None]
    cost = float(costs.min() - 2 * np.log(odds.sum()))
    return Posterior(solution.parameters + step, np.average(spreads, axis=0, weights=odds), cost)
