"""A camera's pose from measured points and a known lens, with its outliers and its uncertainty."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.target import PERSON_HEIGHT_M
from crbtrack_calibration.cameras.draws import Draws
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.intrinsics import Intrinsics
from crbtrack_calibration.cameras.lens_prior import KnownLens
from crbtrack_calibration.cameras.outliers import (
    check_spread,
    check_unrivalled,
    credible_solutions,
    too_close,
)
from crbtrack_calibration.cameras.pose_solver import PoseSolver, Solution
from crbtrack_calibration.check.camera_checks import HIGHEST_CAMERA_M

WORST_TURN_SIGMA_DEG = 3.0
UNCHECKED_LEVERAGE = 0.99  # the fit follows such a point so closely that an error in it leaves no residual


@dataclass(frozen=True, eq=False)
class PoseFit:
    camera: Camera
    points: FloorPoints
    kept: np.ndarray
    """False for each outlier."""
    unchecked: np.ndarray
    """True for each point that no others could contradict."""
    draws: Draws
    lens_is: Literal["exact", "doubted", "fitted"] = "exact"
    """The given lens, taken as exact; the given lens, with its doubt in the draws; or the points' own."""
    notes: tuple[str, ...] = ()

    @property
    def errors_px(self) -> np.ndarray:
        return np.linalg.norm(self.camera.project(self.points.points_m) - self.points.pixels, axis=1)

    @property
    def rms_px(self) -> float:
        return float(np.sqrt(np.mean(self.errors_px[self.kept] ** 2)))

    @property
    def seen_at_m(self) -> np.ndarray:
        """Where each point's pixel lies (n, 2), at that point's height."""
        heights_m = self.points.points_m[:, 2]
        pairs = zip(self.points.pixels, heights_m, strict=True)
        return np.array([self.camera.back_project(pixel, height_m) for pixel, height_m in pairs])

    @property
    def position_sigma_m(self) -> float:
        return self.draws.position_sigma_m(self.camera)

    def floor_sigma_m(self, xy_m: np.ndarray) -> np.ndarray:
        """The RMS error that the calibration gives someone standing at each (n, 2) place in view."""
        pixels = self.draws.pixels(np.column_stack([xy_m, np.zeros(len(xy_m))]))
        return self.draws.rms(self.camera.back_project(pixels) - xy_m)

    def head_sigma_px(self, xy_m: np.ndarray) -> np.ndarray:
        """The RMS error in the pixel of the top of their head, which floor points fix less well."""
        heads_m = np.column_stack([xy_m, np.full(len(xy_m), PERSON_HEIGHT_M)])
        return self.draws.rms(self.draws.pixels(heads_m) - self.camera.project(heads_m))


def fit_pose(points: FloorPoints, intrinsics: Intrinsics) -> PoseFit:
    """Takes the lens as exact. The fit's camera is in the pixels of the points' frame."""
    intrinsics = intrinsics.at_size(points.size_px or intrinsics.size_px, points.source)
    with about(points):
        check_spread(points)
        solver = PoseSolver(points, KnownLens(intrinsics))
        return pose_from(solver, credible_solutions(solver))


def pose_from(solver: PoseSolver, credible: list[Solution]) -> PoseFit:
    best = credible[0]
    covariance = best.variance * best.covariance
    check_unrivalled(solver, credible)
    turn_deg = np.degrees(np.sqrt(np.linalg.eigvalsh(covariance[:3, :3])[-1]))
    if not turn_deg <= WORST_TURN_SIGMA_DEG:
        raise too_close(f"leave the camera's direction uncertain by {turn_deg:.0f} degrees")
    return fit_from(solver, best, best.parameters, Draws.of(solver, best.parameters, covariance))


def fit_from(solver: PoseSolver, solution: Solution, parameters: np.ndarray, draws: Draws) -> PoseFit:
    unchecked = solution.kept & (np.linalg.eigvalsh(solution.leverage)[:, 1] > UNCHECKED_LEVERAGE)
    return PoseFit(_plausible(solver.camera(parameters)), solver.points, solution.kept, unchecked, draws)


@contextmanager
def about(points: FloorPoints) -> Iterator[None]:
    """Begins each refusal with the points' source."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{points.source}: {error}") from None


def _plausible(camera: Camera) -> Camera:
    height_m = camera.position_m[2]
    if height_m <= 0:
        raise InputError(
            f"the points put the camera {-height_m:.1f} m under the floor, so their axes are mirrored: "
            "x and y are swapped, or one runs backwards. From above, y is 90 degrees anticlockwise of x."
        )
    if height_m > HIGHEST_CAMERA_M:
        raise InputError(
            f"the points put the camera {height_m:.0f} m up. Are they in millimetres or centimetres? "
            "x_m, y_m and z_m are metres."
        )
    return camera
