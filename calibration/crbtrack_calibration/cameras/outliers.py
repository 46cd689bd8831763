"""Which points to believe: mistyped ones are left out, and points that cannot give one camera are refused."""

from itertools import combinations

import numpy as np

from crbtrack.errors import InputError
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.intrinsics import size_text
from crbtrack_calibration.cameras.pose_solver import PoseSolver, Solution

FEWEST_POINTS = 4
THINNEST_SPREAD = 0.03  # the points' width as a share of their length: any less is a line
OUTLIER_SURPRISE = 20.0  # chi-square with two degrees of freedom: a sound point passes it once in 20,000
RIVAL_COST = 6.0  # chi-square: a rival this close to the best fit is a twentieth as likely, or more
WORST_NOISE = 4.0  # times the expected error of tape and click
RIVAL_SIGMAS = 4.0  # a pose nearer to the best than this is no other answer
FEW_POINTS = 8  # up to this many, every choice of outliers is tried
MOST_CONSENSUSES = 4
MOST_PEELED = 10
MASKING_VARIANCE = 4.0
HOW_TO_MEASURE = "Measure 8 to 12 points, spread over the whole of the floor in view, near and far."


def check_spread(points: FloorPoints) -> None:
    if (count := len(np.unique(points.points_m, axis=0))) < FEWEST_POINTS:
        raise InputError(
            f"{count} distinct points, but a pose needs at least {FEWEST_POINTS}. {HOW_TO_MEASURE}"
        )
    # One wild typo makes any places look like a line, so the pixels must agree, allowing for the lens's bend.
    if _is_line(points.points_m, 1e-6) or (_is_line(points.points_m) and _is_line(points.pixels, 0.1)):
        raise _on_one_line()


def credible_solutions(solver: PoseSolver) -> list[Solution]:
    """Those that fit two thirds of the points or more, the likeliest first. There is at least one."""
    count = len(solver.usable)
    fewest = max(FEWEST_POINTS, int(np.ceil(2 * count / 3)))
    if solver.usable.sum() < fewest:
        raise InputError(
            f"{count - solver.usable.sum()} of the {count} pixels lie outside the frame, which is "
            f"{size_text(solver.lens.size_px)}, or past its lens model's range. "
            "Click on a frame of that size; u_px runs across it and v_px down."
        )
    if not len(solver.starts[0]):
        raise _on_one_line()
    credible = [each for each in _candidates(solver, fewest) if each.kept.sum() >= fewest and _fits(each)]
    if not credible:
        also = "--height-m, " if solver.points.camera_height_m else ""
        raise InputError(
            f"no pose fits the points, and {'there are too few' if count < 6 else 'too many disagree'} to "
            f"tell which are wrong. Check each row, {also}the units, and that any given lens is this "
            f"camera's at this zoom. {HOW_TO_MEASURE}"
        )
    return sorted(credible, key=badness)


def check_unrivalled(solver: PoseSolver, credible: list[Solution]) -> None:
    best = credible[0]
    if _is_line(solver.points.points_m[best.kept]):
        raise _on_one_line()
    for rival in credible[1:]:
        if badness(rival) < badness(best) + RIVAL_COST and _is_another_pose(solver, best, rival):
            suspects = [solver.points.names[index] for index in np.flatnonzero(rival.kept != best.kept)]
            if not suspects:
                raise too_close("fit two quite different poses")
            raise InputError(
                f"{' or '.join(suspects)} may be wrong, and the other points cannot settle it. "
                "Check those rows, or add two more points."
            )


def badness(solution: Solution) -> float:
    """Twice the negative log of its probability: noise beyond the expected has a price, as has an outlier."""
    noise = solution.cost / solution.variance + (solution.freedom + 2) * np.log(solution.variance)
    return float(noise + (solution.prior_residuals**2).sum() + OUTLIER_SURPRISE * (~solution.kept).sum())


def too_close(effect: str) -> InputError:
    return InputError(
        f"the points are so close together, or so nearly in line, that they {effect}. {HOW_TO_MEASURE}"
    )


def _candidates(solver: PoseSolver, fewest: int) -> list[Solution]:
    """The consensus; with few points, where a typo can win the vote, the other choices of outliers too."""
    found, usable = [], np.flatnonzero(solver.usable)
    for group in solver.consensuses(fewest)[:MOST_CONSENSUSES]:
        found.append(_sort_out(solver, group))
        if found[-1].kept.sum() == len(usable) and found[-1].variance == 1:
            break
    # Typos can hide each other by passing for noise.
    peeled = min(found, key=badness)
    while peeled.variance > MASKING_VARIANCE and peeled.kept.sum() > max(fewest, len(usable) - MOST_PEELED):
        surprises = peeled.surprises()
        peeled = solver.solve(peeled.kept & (surprises < surprises[peeled.kept].max()))
        if peeled.variance <= MASKING_VARIANCE:
            found.append(_sort_out(solver, peeled.kept))
    if len(usable) <= FEW_POINTS and (outliers := len(usable) - min(found, key=badness).kept.sum()):
        for count in range(min(outliers, 2) + 1):
            for left_out in combinations(usable, count):
                found.append(solver.solve(solver.usable & ~np.isin(np.arange(len(solver.usable)), left_out)))
    # A small flat target looks nearly the same from a second pose, on its far side.
    best = min(found, key=badness)
    return [*found, solver.solve(best.kept, unlike=best.parameters)]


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
    """With no point to spare, a typo cannot be told from noise, so they must fit as sound ones would."""
    return solution.cost <= (OUTLIER_SURPRISE if solution.is_bare else WORST_NOISE**2 * solution.freedom)


def _is_another_pose(solver: PoseSolver, best: Solution, rival: Solution) -> bool:
    gap_m = np.linalg.norm(
        solver.camera(rival.parameters).position_m - solver.camera(best.parameters).position_m
    )
    turn_sigma = np.sqrt(best.variance * np.trace(best.covariance[:3, :3]))
    return bool(gap_m > RIVAL_SIGMAS * turn_sigma * np.linalg.norm(solver.shift_m(best.parameters)))


def _is_line(points: np.ndarray, thinnest: float = THINNEST_SPREAD) -> bool:
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(spreads[1] <= thinnest * spreads[0])


def _on_one_line() -> InputError:
    return InputError(
        "the points lie along one line (they are collinear), and the camera could turn about it. "
        f"Add points well to each side of it. {HOW_TO_MEASURE}"
    )
