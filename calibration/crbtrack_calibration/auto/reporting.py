"""What `calibrate auto` found, in words and in a picture."""

import math

import numpy as np
from matplotlib.figure import Figure

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.sheet import Sheet
from crbtrack.io.floor_plot import draw_site
from crbtrack.site import Site
from crbtrack_calibration.auto.bodies import walking
from crbtrack_calibration.auto.fitting import AutoFit, Stored
from crbtrack_calibration.auto.tracklets import TICK_S, Sightings
from crbtrack_calibration.auto.unknowns import FOCAL, HEADING, OFFSET, TILT, X, Y, Z
from crbtrack_calibration.cameras.reports import lens_summary, pose_summary
from crbtrack_calibration.check.grid_overlay import draw_grid

GOOD_M = 0.3  # half a person's width
WEARER, STRANGER, RADIO = "#0072b2", "#999999", "#e69f00"


def describe(
    fit: AutoFit, seen: Sightings, camera_id: str, site: Site, stored: Stored, was_offset_s: float
) -> list[str]:
    """`site` is the camera's floor, as it has been saved."""
    guess, pairs, camera = fit.best.guess, fit.best.pairs, site.camera(camera_id)
    sigmas = np.sqrt(np.diag(fit.best.covariance))
    tags = (np.bincount(pairs.tag, pairs.weight) * TICK_S >= 2).sum()
    floor = f", on floor {site.only_floor!r}" if site.only_floor else ""
    lines = [
        f"Camera {camera_id!r}: people walked in view for {len(seen.time_s) * TICK_S:.0f} s in all, and "
        f"{tags} tag(s) went with them for {pairs.weight.sum() * TICK_S:.0f} s{floor}.",
        *_change(fit, stored, guess.camera),
    ]
    if fit.change != "none":
        parts = [f"{sigmas[HEADING]:.1f} degrees in heading", f"{sigmas[TILT]:.1f} in tilt"]
        if fit.change != "turned":
            parts += [f"{math.hypot(sigmas[X], sigmas[Y]):.2f} m in place", f"{sigmas[Z]:.2f} m in height"]
        if fit.change == "new":
            lines.append(lens_summary(guess.intrinsics))
            parts.append(f"{sigmas[FOCAL]:.0%} in focal length")
        lines += [
            pose_summary(camera),
            f"Uncertainty (one sigma): {', '.join(parts)}. Together they misplace people by about "
            f"{fit.floor_sigma_m:.2f} m where people walked, and by more elsewhere.",
        ]
        if fit.floor_sigma_m > GOOD_M:
            lines.append("To do better, record for longer, with wearers walking all over the floor in view.")
    if guess.holds(OFFSET):
        return [*lines, f"Clock: its offset stays at {was_offset_s:+.2f} s, which fits."]
    offset_s = was_offset_s + guess.values[OFFSET]
    return [*lines, f"Clock: its offset is {offset_s:+.2f} s, give or take {max(sigmas[OFFSET], 0.01):.2f}."]


def _change(fit: AutoFit, stored: Stored, camera: Camera) -> list[str]:
    if fit.change == "none":
        return ["Its stored lens and pose fit the recording, and are kept."]
    if fit.change == "turned" and stored.view:
        turn_deg = np.degrees(np.arccos(np.clip((np.trace(camera.R @ stored.view.R.T) - 1) / 2, -1, 1)))
        return [f"It has been turned by {turn_deg:.1f} degrees. Its lens and its place are kept."]
    if fit.change == "moved":
        return ["Its stored lens fits, and is kept."]
    if stored.lens and not stored.lens.is_rough:
        return ["Its stored lens does not fit the recording, and is replaced. Has it been zoomed?"]
    return []


def draw_fit(
    fit: AutoFit, seen: Sightings, camera_id: str, site: Site, sheet: Sheet, frame: np.ndarray | None
) -> Figure:
    """The floor grid over a frame; and on the plan, where the camera and the radio put people."""
    figure = Figure(figsize=(14, 6), layout="constrained")
    image, plan = figure.subplots(1, 2)
    draw_grid(image, site.camera(camera_id), site, frame)
    draw_site(plan, site)
    bodies, pairs = fit.best.bodies, fit.best.pairs
    is_worn = np.bincount(pairs.row // 2, pairs.weight, len(seen.time_s)) > 0.5
    is_person = bodies.chance.reshape(-1, 2).sum(axis=1) > 0.5
    places_m = sheet.plan(walking(seen, bodies)[0])
    plan.autoscale(False)
    plan.scatter(*places_m[is_person & ~is_worn].T, s=6, c=STRANGER, label="other people, by the camera")
    plan.scatter(*places_m[is_worn].T, s=14, c=WEARER, label="wearers, by the camera")
    plan.scatter(
        *sheet.plan(pairs.fixes.path_m[pairs.weight > 0.5]).T, s=5, c=RADIO, label="their tags, by radio"
    )
    plan.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9)
    return figure
