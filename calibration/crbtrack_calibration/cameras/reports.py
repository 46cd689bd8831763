"""A calibration's residuals, outliers and uncertainty, in plain words."""

import numpy as np
import shapely

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import grid_points
from crbtrack.geometry.person import floor_in_view
from crbtrack.target import PERSON_HEIGHT_M
from crbtrack_calibration.cameras.intrinsics import Intrinsics, size_text
from crbtrack_calibration.cameras.lens_fit import HOW_TO_HOLD, LensFit
from crbtrack_calibration.cameras.outliers import FEWEST_POINTS
from crbtrack_calibration.cameras.pose_fit import PoseFit
from crbtrack_calibration.cameras.views import Views

GOOD_ERROR = 0.0007  # of the frame's diagonal: 0.56 px at 640 x 480
GOOD_FOCAL_SIGMA = 0.005
GOOD_COVERAGE = 0.6
GOOD_FLOOR_SIGMA_M = 0.15  # well under a person's width
MOST_NAMES = 6
STRAIGHT_DOWN_DEG = 80.0  # past this tilt, a camera's heading is that of its picture's top


def lens_summary(lens: Intrinsics) -> str:
    (fx, _, cx), (_, fy, cy) = lens.K[:2]
    return (
        f"Lens: {lens.lens_model}, {size_text(lens.size_px)}, focal lengths {fx:.1f} and {fy:.1f} px, "
        f"centre ({cx:.1f}, {cy:.1f})."
    )


def pose_summary(camera: Camera) -> str:
    (x, y, z), forward = camera.position_m.round(2) + 0.0, camera.R[2]
    down_deg = np.degrees(np.arcsin(-forward[2].clip(-1, 1)))
    ahead = -camera.R[1] if down_deg > STRAIGHT_DOWN_DEG else forward
    heading_deg = np.degrees(np.arctan2(ahead[1], ahead[0]))
    return (
        f"Pose: at x = {x:.2f} m, y = {y:.2f} m, {z:.2f} m above the floor, looking {round(down_deg)} "
        f"degrees down and {round(heading_deg) % 360} degrees anticlockwise from +x."
    )


def lens_report(fit: LensFit, views: Views) -> list[str]:
    lens, sigmas = fit.intrinsics, fit.sigmas_px
    focal_share = (sigmas[:2] / np.diag(lens.K)[:2]).max()
    corners = np.vstack([view.corners.pixels for view in fit.views])
    coverage = shapely.multipoints(corners).convex_hull.area / np.prod(lens.size_px)
    worst, is_good = fit.view_rms_px.argmax(), fit.rms_px <= GOOD_ERROR * np.hypot(*lens.size_px)
    outliers = [f"{name} ({error_px:.2f} px)" for name, error_px in fit.outliers.items()]
    lines = [
        lens_summary(lens),
        f"Residuals: {fit.rms_px:.2f} px RMS over {len(corners)} corners in {len(fit.views)} views, which is "
        + ("good." if is_good else "high: is the board flat and sharp, and the lens model right?")
        + f" The worst view is {fit.views[worst].name}, at {fit.view_rms_px[worst]:.2f} px.",
        f"Outliers: left out {_some(outliers)}." if outliers else "Outliers: none.",
        f"Uncertainty (one sigma): {sigmas[:2].max():.1f} px ({focal_share:.2%}) in the focal lengths, "
        f"{sigmas[2:].max():.1f} px in the centre.",
        f"Coverage: the corners span {coverage:.0%} of the frame. Past them, distortion is extrapolated.",
    ]
    if views.missed:
        lines.append(f"No board was found in {_some(views.missed)}.")
    if views.repeats:
        lines.append(f"{views.repeats} more views were too like the others to add anything.")
    if focal_share > GOOD_FOCAL_SIGMA or coverage < GOOD_COVERAGE:
        lines.append(f"To do better: {HOW_TO_HOLD}")
    return lines


def floor_errors(fit: PoseFit, area: shapely.Polygon | None) -> tuple[np.ndarray, np.ndarray, str]:
    """Places (n, 2) in view, the error that the pose gives each, and what floor they cover, in words."""
    floor, where = floor_in_view(fit.camera, area or shapely.Polygon()), "the area in view"
    if floor.area == 0:
        under = shapely.Point(fit.camera.position_m[:2])
        reach_m = 2 * shapely.distance(under, shapely.points(fit.points.points_m[fit.kept, :2])).max()
        floor, where = (
            floor_in_view(fit.camera, under.buffer(reach_m)),
            f"the floor in view within {reach_m:.0f} m",
        )
    places = grid_points(floor, np.sqrt(floor.envelope.area) / 50) if floor.area else np.zeros((0, 2))
    return places, fit.floor_sigma_m(places), where


def pose_report(fit: PoseFit, area: shapely.Polygon | None) -> list[str]:
    points, errors_px, seen_at_m = fit.points, fit.errors_px, fit.seen_at_m
    worst = np.where(fit.kept, errors_px, -1).argmax()
    lines = [
        pose_summary(fit.camera),
        f"Residuals: {fit.rms_px:.2f} px RMS over {fit.kept.sum()} of {len(fit.kept)} points. "
        f"The worst is {points.names[worst]}, at {errors_px[worst]:.2f} px.",
    ]
    for index in np.flatnonzero(~fit.kept)[:MOST_NAMES]:
        (x, y, _), (seen_x, seen_y) = points.points_m[index], seen_at_m[index]
        shown = (
            f"is at ({seen_x:.2f}, {seen_y:.2f}) m" if np.isfinite(seen_x) else "is not on the floor in view"
        )
        lines.append(
            f"Outlier: {points.names[index]} is left out. It says ({x:.10g}, {y:.10g}) m, "
            f"but its pixel {shown}. Is it mistyped?"
        )
    if fit.kept.all():
        lines.append("Outliers: none.")
    lines += _uncertainty(fit, area)
    if fit.kept.sum() == FEWEST_POINTS:
        lines.append("Four points can fit well although one is mistyped. Add two more to be sure.")
    elif fit.unchecked.any():
        names = _some([points.names[index] for index in np.flatnonzero(fit.unchecked)])
        lines.append(
            f"A slip in {names} could go unnoticed, as no other point bears it out. Add points near it."
        )
    if fit.lens_is == "fitted":
        lines.insert(0, _fitted_lens_summary(fit))
    return [*lines, *fit.notes, *points.notes]


def _fitted_lens_summary(fit: PoseFit) -> str:
    camera = fit.camera
    edges = camera.normalised_from_pixels([[0, camera.K[1, 2]], [camera.size_px[0] - 1, camera.K[1, 2]]])
    fov_deg = np.degrees(np.ptp(np.arctan(edges[:, 0])))
    across = f", {fov_deg:.0f} degrees across" if np.isfinite(fov_deg) else ""
    return (
        f"Lens, from the points: {camera.lens_model}, {size_text(camera.size_px)}{across}, with a focal "
        f"length of {camera.K[0, 0]:.0f} px, give or take {fit.draws.focal_sigma(camera):.1%}."
    )


def _uncertainty(fit: PoseFit, area: shapely.Polygon | None) -> list[str]:
    lens = "taking the lens as exact" if fit.lens_is == "exact" else "the lens's included"
    line = f"Uncertainty (one sigma, {lens}): {fit.position_sigma_m:.2f} m in its place."
    places, sigmas_m, where = floor_errors(fit, area)
    if not len(places):
        return [line]
    line += f" Over {where}, a position errs by {_typical_and_worst(sigmas_m, '{:.2f} m')}."
    whole = places[fit.camera.sees(np.column_stack([places, np.full(len(places), PERSON_HEIGHT_M)]))]
    if len(whole):
        line += f" A head's pixel errs by {_typical_and_worst(fit.head_sigma_px(whole), '{:.1f} px')}."
    if np.quantile(sigmas_m, 0.95, method="nearest") <= GOOD_FLOOR_SIGMA_M:
        return [line]
    return [line, "To do better, add points where the picture shows the error to be largest."]


def _typical_and_worst(sigmas: np.ndarray, form: str) -> str:
    quantiles = np.quantile(sigmas, [0.5, 0.95], method="nearest")
    typical, worst = (form.format(each) if np.isfinite(each) else "any amount" for each in quantiles)
    return f"{typical} typically, and {worst} where worst"


def _some(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + (
        f" and {len(names) - MOST_NAMES} more" * (len(names) > MOST_NAMES)
    )
