"""The lens and pose that measured points give by themselves, and why they sometimes cannot."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack_calibration.cameras.draws import Draws
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.intrinsics import Intrinsics, size_text
from crbtrack_calibration.cameras.lens_prior import STRETCHED_SIZES_PX, UnknownLens
from crbtrack_calibration.cameras.outliers import (
    HOW_TO_MEASURE,
    OUTLIER_SURPRISE,
    check_unrivalled,
    credible_solutions,
)
from crbtrack_calibration.cameras.pose_fit import PoseFit, fit_from
from crbtrack_calibration.cameras.pose_solver import PoseSolver, Solution
from crbtrack_calibration.cameras.posterior import Posterior, posterior_about, settled
from crbtrack_calibration.check.camera_checks import FARTHEST_CENTRE

FEWEST_FOR_LENS = 6
WORST_FOCAL_SIGMA = 0.08  # as a share: about as much as people differ in height
SQUARE_ON_DEG = 65.0  # of tilt: past this, a flat floor shows little perspective
FISHEYE_COST = 1.0  # chi-square: in a tie, the model that more programs read is taken
FOLD_COST = 10.0  # chi-square: real lenses reach the frame's corners, unless those are dark
LEAST_CHANCE = 0.01


class Hypothesis(NamedTuple):
    """The fit of one lens model."""

    solver: PoseSolver
    credible: list[Solution]
    posterior: Posterior
    cost: float
    """Twice the negative log of its probability."""


class OwnLens:
    """The likelier of a pinhole and a fisheye. Where the points allow both, both count in the error."""

    def __init__(
        self, points: FloorPoints, size_px: tuple[int, int], guess: Intrinsics | None = None
    ) -> None:
        self._hypotheses: list[Hypothesis] = []
        with suppress(InputError):  # the fisheye says why, if it fails too
            self._hypotheses.append(_hypothesis(points, UnknownLens(size_px, "pinhole", guess)))
        try:
            self._hypotheses.append(_hypothesis(points, UnknownLens(size_px, "fisheye", guess)))
        except InputError:
            if not self._hypotheses:
                raise
        self._best = min(self._hypotheses, key=lambda each: each.cost)
        self.kept = self._best.credible[0].kept
        self.camera = self._best.solver.camera(self._best.posterior.mean)

    @cached_property
    def draws(self) -> Draws:
        odds = [np.exp((self._best.cost - each.cost) / 2) for each in self._hypotheses]
        return Draws.pooled(
            [
                (Draws.of(each.solver, each.posterior.mean, each.posterior.covariance), own / sum(odds))
                for each, own in zip(self._hypotheses, odds, strict=True)
                if own > LEAST_CHANCE
            ]
        )

    def lead_over(self, credible: list[Solution]) -> float:
        """Twice the log of how much likelier the points are with their own lens than in these solutions."""
        costs = [posterior_about(each).cost + _outlier_cost(each) for each in credible]
        return min(costs, default=np.inf) - self._best.cost

    def why_unfixed(self) -> str | None:
        """Why the points cannot fix the lens, and what would."""
        count = len(np.unique(self._best.solver.points.points_m[self.kept], axis=0))
        if count < FEWEST_FOR_LENS:
            agree = "" if self.kept.all() else " agree"
            return (
                f"only {count} points{agree}, and finding the lens takes {FEWEST_FOR_LENS}. {HOW_TO_MEASURE}"
            )
        if self.draws.focal_sigma(self.camera) <= WORST_FOCAL_SIGMA:
            return None
        remedy = "Add three points well above the floor, such as tables' corners, with their z_m"
        if self._best.solver.points.camera_height_m is None:
            remedy += ", or measure the camera's height and give --height-m"
        if -self.camera.R[2, 2] > np.sin(np.radians(SQUARE_ON_DEG)):
            cause = (
                "the camera looks nearly straight down on a flat floor, which looks the same through a "
                "longer lens from higher up"
            )
        elif self.camera.size_px in STRETCHED_SIZES_PX:
            cause = f"a frame of {size_text(self.camera.size_px)} is usually stretched, by an unknown amount"
        else:
            cause = "they show too little perspective"
            remedy = f"{HOW_TO_MEASURE} {remedy}"
        return f"the points cannot fix the focal length: {cause}. {remedy}."

    def fit(self) -> PoseFit:
        if reason := self.why_unfixed():
            raise InputError(reason)
        if np.abs(self.camera.K[:2, 2] / self.camera.size_px - 0.5).max() > FARTHEST_CENTRE:
            raise InputError(
                "the points put the optical centre at ({:.0f}, {:.0f}), ".format(*self.camera.K[:2, 2])
                + f"far from the middle of a frame of {size_text(self.camera.size_px)}. Were they clicked on "
                "a frame of another size? Give that as --frame or --size."
            )
        solver, credible, posterior, _ = self._best
        check_unrivalled(solver, credible)
        return replace(fit_from(solver, credible[0], posterior.mean, self.draws), lens_is="fitted")


def _hypothesis(points: FloorPoints, lens: UnknownLens) -> Hypothesis:
    solver = PoseSolver(points, lens)
    credible = credible_solutions(solver)
    posterior = settled(solver, credible[0])
    cost = posterior.cost + _outlier_cost(credible[0])
    if lens.model == "fisheye":
        cost += FISHEYE_COST
    elif lens.intrinsics(posterior.mean[6:]).share_in_range() < 1:
        cost += FOLD_COST
    return Hypothesis(solver, credible, posterior, cost)


def _outlier_cost(solution: Solution) -> float:
    return float(OUTLIER_SURPRISE * (~solution.kept).sum())
