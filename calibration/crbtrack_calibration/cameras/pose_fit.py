"""A camera's pose from measured points: outliers named, uncertainty stated, degenerate input refused."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.intrinsics import Intrinsics, size_text
from crbtrack_calibration.cameras.pose_solver import PoseSolver, Solution
from crbtrack_calibration.check.camera_checks import HIGHEST_CAMERA_M

FEWEST_POINTS = 4
THINNEST_SPREAD = 0.03  # the points' width as a share of their length: any less is a line
OUTLIER_SURPRISE = 20.0  # chi-square with two degrees of freedom: a sound point passes it once in 20,000
RIVAL_COST = 6.0  # chi-square: a rival this close to the best fit is a twentieth as likely, or more
WORST_NOISE = 4.0  # times the expected error of tape and click
WORST_TURN_SIGMA_DEG = 3.0
RIVAL_SIGMAS = 4.0  # a pose nearer to the best than this is no other answer
FEW_POINTS = 8  # up to this many, every choice of outliers is tried
UNCHECKED_LEVERAGE = 0.99  # the fit follows such a point so closely that an error in it leaves no residual
POSE_DRAWS = 100
HOW_TO_MEASURE = "Measure 6 to 10 points, spread over the whole of the floor in view, near and far."


@dataclass(frozen=True, eq=False)
class PoseFit:
    camera: Camera
    points: FloorPoints
    kept: np.ndarray
    """False for each outlier."""
    unchecked: np.ndarray
    """True for each point that no others could contradict."""
    draws: list[Camera]
    """Poses drawn from the fit's uncertainty."""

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
        return float(np.linalg.norm(np.std([camera.position_m for camera in self.draws], axis=0)))

    def floor_sigma_m(self, xy_m: np.ndarray) -> np.ndarray:
        """The RMS error that the pose alone gives someone standing at each (n, 2) place in view."""
        rays = self.camera.normalise(np.column_stack([xy_m, np.zeros(len(xy_m))]))
        gaps = np.array([camera.floor_from_normalised(rays) for camera in self.draws]) - xy_m
        return np.nan_to_num(np.sqrt((gaps**2).sum(axis=-1).mean(axis=0)), nan=np.inf)


def fit_pose(points: FloorPoints, intrinsics: Intrinsics) -> PoseFit:
    """The fit's camera is in the pixels of the points' frame."""
    intrinsics = intrinsics.at_size(points.size_px or intrinsics.size_px, points.source)
    try:
        solver = PoseSolver(_spread_out(points), intrinsics)
        solution = _solve(solver)
        camera = _plausible(solver.camera(solution.pose))
    except InputError as error:
        raise InputError(f"{points.source}: {error}") from None
    covariance = solution.variance * solution.covariance
    poses = np.random.default_rng(0).multivariate_normal(solution.pose, covariance, POSE_DRAWS, "ignore")
    unchecked = solution.kept & (np.linalg.eigvalsh(solution.leverage)[:, 1] > UNCHECKED_LEVERAGE)
    return PoseFit(camera, points, solution.kept, unchecked, [solver.camera(pose) for pose in poses])


def _spread_out(points: FloorPoints) -> FloorPoints:
    if (count := len(np.unique(points.points_m, axis=0))) < FEWEST_POINTS:
        raise InputError(
            f"{count} distinct points, but a pose needs at least {FEWEST_POINTS}. {HOW_TO_MEASURE}"
        )
    # One wild typo makes any places look like a line, so the pixels must agree, allowing for the lens's bend.
    if _is_line(points.points_m, 1e-6) or (_is_line(points.points_m) and _is_line(points.pixels, 0.1)):
        raise _on_one_line()
    return points


def _is_line(points: np.ndarray, thinnest: float = THINNEST_SPREAD) -> bool:
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(spreads[1] <= thinnest * spreads[0])


def _on_one_line() -> InputError:
    return InputError(
        "the points lie along one line (they are collinear), and the camera could turn about it. "
        f"Add points well to each side of it. {HOW_TO_MEASURE}"
    )


def _solve(solver: PoseSolver) -> Solution:
    count = len(solver.usable)
    fewest = max(FEWEST_POINTS, int(np.ceil(2 * count / 3)))
    if solver.usable.sum() < fewest:
        raise InputError(
            f"{count - solver.usable.sum()} of the {count} pixels lie outside the frame, which is "
            f"{size_text(solver.intrinsics.size_px)}, or past its lens model's range. "
            "Click on a frame of that size; u_px runs across it and v_px down."
        )
    if not len(solver.starts[0]):
        raise _on_one_line()
    credible = [each for each in _candidates(solver) if each.kept.sum() >= fewest and _fits(each)]
    if not credible:
        raise InputError(
            f"no pose fits the points, and {'there are too few' if count < 6 else 'too many disagree'} to "
            "tell which are wrong. Check each row, the units, and that the lens was calibrated for this "
            f"camera at this zoom. {HOW_TO_MEASURE}"
        )
    best = min(credible, key=_badness)
    if _is_line(solver.points.points_m[best.kept]):
        raise _on_one_line()
    turn_deg = np.degrees(np.sqrt(best.variance * np.linalg.eigvalsh(best.covariance[:3, :3])[-1]))
    if not turn_deg <= WORST_TURN_SIGMA_DEG:
        raise _too_close(f"leave the camera's direction uncertain by {turn_deg:.0f} degrees")
    for rival in credible:
        if _badness(rival) < _badness(best) + RIVAL_COST and _is_another_pose(solver, best, rival):
            suspects = [solver.points.names[index] for index in np.flatnonzero(rival.kept != best.kept)]
            if not suspects:
                raise _too_close("fit two quite different poses")
            raise InputError(
                f"{' or '.join(suspects)} may be wrong, and the other points cannot settle it. "
                "Check those rows, or add two more points."
            )
    return best


def _candidates(solver: PoseSolver) -> list[Solution]:
    """The consensus; with few points, where a typo can win the vote, the other choices of outliers too."""
    found, usable = [_sort_out(solver, solver.consensus())], np.flatnonzero(solver.usable)
    if len(usable) <= FEW_POINTS and (outliers := len(usable) - found[0].kept.sum()):
        for count in range(min(outliers, 2) + 1):
            for left_out in combinations(usable, count):
                found.append(solver.solve(solver.usable & ~np.isin(np.arange(len(solver.usable)), left_out)))
    # A small flat target looks nearly the same from a second pose, on its far side.
    best = min(found, key=_badness)
    return [*found, solver.solve(best.kept, unlike=best.pose)]


def _sort_out(solver: PoseSolver, kept: np.ndarray) -> Solution:
    """Take in the points that the others bear out, and put out the worst that they do not, until stable."""
    for _ in range(50):
        solution = solver.solve(kept)
        surprises = solution.surprises()
        if (welcome := solver.usable & ~kept & (surprises < OUTLIER_SURPRISE)).any():
            kept = kept | welcome
        elif surprises[kept].max() > OUTLIER_SURPRISE and kept.sum() > FEWEST_POINTS:
            kept = kept & (surprises < surprises[kept].max())
        else:
            break
    return solution


def _fits(solution: Solution) -> bool:
    """Four points cannot tell a typo from noise, so they must fit as well as sound ones would."""
    is_bare = solution.kept.sum() <= FEWEST_POINTS
    return solution.cost <= (OUTLIER_SURPRISE if is_bare else WORST_NOISE**2 * solution.freedom)


def _badness(solution: Solution) -> float:
    """Twice the negative log of its probability: noise beyond the expected has a price, as has an outlier."""
    noise = solution.cost / solution.variance + (solution.freedom + 2) * np.log(solution.variance)
    return float(noise + OUTLIER_SURPRISE * (~solution.kept).sum())


def _is_another_pose(solver: PoseSolver, best: Solution, rival: Solution) -> bool:
    gap_m = np.linalg.norm(solver.camera(rival.pose).position_m - solver.camera(best.pose).position_m)
    turn_sigma = np.sqrt(best.variance * np.trace(best.covariance[:3, :3]))
    return bool(gap_m > RIVAL_SIGMAS * turn_sigma * np.linalg.norm(best.pose[3:]))


def _too_close(effect: str) -> InputError:
    return InputError(
        f"the points are so close together, or so nearly in line, that they {effect}. {HOW_TO_MEASURE}"
    )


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
