"""A camera from measured points, when its lens is unknown, guessed, or perhaps no longer right."""

from dataclasses import replace

import numpy as np

from crbtrack.errors import InputError
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.intrinsics import Intrinsics
from crbtrack_calibration.cameras.lens_prior import KnownLens
from crbtrack_calibration.cameras.outliers import RIVAL_COST, RIVAL_SIGMAS, check_spread, credible_solutions
from crbtrack_calibration.cameras.own_lens import FEWEST_FOR_LENS, OwnLens
from crbtrack_calibration.cameras.pose_fit import PoseFit, about, pose_from
from crbtrack_calibration.cameras.pose_solver import HEIGHT_SIGMA_M, PoseSolver, Solution

HARMLESS_SHIFT = 0.02  # no measured lens is quite exact
MOST_SHIFT = 0.05  # one real view of a board can miss a good lens by 3%


def fit_camera(points: FloorPoints, intrinsics: Intrinsics | None = None) -> PoseFit:
    """The pose, and the lens too if none is given, or only a guess that the points can better.

    A measured lens is never replaced: if the points contradict it, they are refused. The fit's camera is in
    the pixels of the points' frame.
    """
    if intrinsics:
        intrinsics = intrinsics.at_size(points.size_px or intrinsics.size_px, points.source)
    with about(points):
        check_spread(points)
        size_px = intrinsics.size_px if intrinsics else points.size_px
        if size_px is None:
            raise InputError("the size of the points' frame is not known. Set their size_px.")
        _check_height(points, size_px)
        if intrinsics is None:
            return OwnLens(points, size_px).fit()
        if intrinsics.is_guess:
            return _with_guessed_lens(points, intrinsics)
        return _with_measured_lens(points, intrinsics)


def _check_height(points: FloorPoints, size_px: tuple[int, int]) -> None:
    """A lens would bend to suit a mistyped height, so the points are first asked without it."""
    if points.camera_height_m is None:
        return
    own = OwnLens(replace(points, camera_height_m=None), size_px)
    height_m = abs(own.camera.position_m[2])
    ratios = [[abs(draw.position_m[2]) / height_m] for draw in own.draws.cameras]
    sigma = np.hypot(own.draws.rms(np.log(ratios)), HEIGHT_SIGMA_M / height_m)
    if abs(np.log(points.camera_height_m / height_m)) > RIVAL_SIGMAS * sigma:
        raise InputError(
            f"the points put the camera about {height_m:.2f} m above the floor, but --height-m is "
            f"{points.camera_height_m:g}. Check it and the points' units, or leave it out."
        )


def _with_guessed_lens(points: FloorPoints, guess: Intrinsics) -> PoseFit:
    """If the guess is kept, the error is its distance from all the cameras that the points allow."""
    own = OwnLens(points, guess.size_px, guess)
    solver = PoseSolver(points, KnownLens(guess))
    credible = _credible_or_none(solver)
    lead = own.lead_over(credible)
    reason = own.why_unfixed()
    if not reason and (guess.is_rough or _blames_points(credible, own) or lead > 0):
        return own.fit()
    if reason and (_blames_points(credible, own) or lead > RIVAL_COST):
        raise InputError(
            f"the stored lens was not measured, and may be why the points do not fit. But {reason} "
            "If you know that the lens is right, add --keep-lens."
        )
    note = f"The stored lens is kept, though it was not measured: {reason or 'it fits the points.'}"
    return replace(pose_from(solver, credible), draws=own.draws, lens_is="doubted", notes=(note,))


def _with_measured_lens(points: FloorPoints, lens: Intrinsics) -> PoseFit:
    solver = PoseSolver(points, KnownLens(lens))
    try:
        own = OwnLens(points, lens.size_px)
    except InputError:
        return pose_from(solver, credible_solutions(solver))
    credible = _credible_or_none(solver)
    lead = own.lead_over(credible) if own.kept.sum() >= FEWEST_FOR_LENS else -np.inf
    shift = np.inf if _blames_points(credible, own) else _shift(solver, credible[0], own)
    if lead > RIVAL_COST and shift > MOST_SHIFT:
        found = "" if own.why_unfixed() else f", whose focal length is {own.camera.K[0, 0]:.0f} px"
        raise InputError(
            f"the stored lens, with a focal length of {lens.K[0, 0]:.0f} px, does not fit the points. They "
            f"agree on another{found}. If the stored one is a guess or another camera's, or the zoom has "
            "changed, add --fit-lens to replace it. If it is right, check that the floor is level and the "
            "axes are square, or add --keep-lens."
        )
    fit = pose_from(solver, credible or credible_solutions(solver))
    if lead > 0 and shift > HARMLESS_SHIFT:
        note = (
            "Doubt: the points fit another lens somewhat better than the stored one, which is kept. If the "
            "zoom may have changed, add more points, or --fit-lens."
        )
        return replace(fit, draws=own.draws, lens_is="doubted", notes=(note,))
    if own.why_unfixed():
        note = "These points cannot check the lens. Compare the camera's height with the real one."
        return replace(fit, notes=(note,))
    return fit


def _credible_or_none(solver: PoseSolver) -> list[Solution]:
    try:
        return credible_solutions(solver)
    except InputError:
        return []


def _blames_points(credible: list[Solution], own: OwnLens) -> bool:
    """Whether the given lens would call a point mistyped that another lens fits."""
    return not credible or bool((own.kept & ~credible[0].kept).any())


def _shift(solver: PoseSolver, given: Solution, own: OwnLens) -> float:
    """How far the points' own lens moves the camera, as a share of its distance from them."""
    shift_m = np.linalg.norm(solver.camera(given.parameters).position_m - own.camera.position_m)
    return float(shift_m / np.linalg.norm(solver.shift_m(given.parameters)))
