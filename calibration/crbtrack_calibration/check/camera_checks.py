"""The usual mistakes in a camera's lens and pose."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import shapely

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import CENTRE_HEIGHTS_M, floor_in_view
from crbtrack.geometry.sheet import Sheet
from crbtrack_calibration.cameras.intrinsics import Intrinsics, size_text
from crbtrack_calibration.check.findings import Finding

HIGHEST_CAMERA_M = 100.0  # over any mast or stadium roof, and under a 1 m mount given in centimetres
LOWEST_CAMERA_M = 0.5
SHORTEST_FOCAL = 0.08  # of the frame's longer side: a 220-degree fisheye has 0.15 or more
FARTHEST_CENTRE = 0.22  # of a side: a calibration made at 2/3 or 1.5 times this size is about that far off
MOST_ASPECT = 1.2  # between fx and fy: old PAL video has 1.09
LEAST_IN_RANGE = 0.98
MOST_ROLL_DEG = 20.0
OVERHEAD_DEG = 25.0  # this near to straight down, a camera has no upright
LEAST_SEEN_M2 = 0.5  # less is the sliver between a camera and the wall that it faces
NEARBY_M = 200.0  # the floor that is tried when the site has no area


def lens_findings(lens: Intrinsics) -> Iterator[Finding]:
    (fx, _, cx), (_, fy, cy) = lens.K[:2]
    off_centre = np.abs(lens.K[:2, 2] / lens.size_px - 0.5).max()
    if min(fx, fy) < SHORTEST_FOCAL * max(lens.size_px):
        yield Finding("mistake", f"the focal length is {fx:.4g}. K is in pixels, not millimetres.")
        return
    if off_centre > FARTHEST_CENTRE:
        yield Finding(
            "mistake" if off_centre >= 0.45 else "doubt",
            f"the optical centre ({cx:.0f}, {cy:.0f}) is far from the middle of a {size_text(lens.size_px)} "
            "frame. Was the lens calibrated at another size?",
        )
    if max(fx / fy, fy / fx) > MOST_ASPECT:
        yield Finding("doubt", f"fx is {fx:.0f} but fy is {fy:.0f}, which is right only for stretched video.")
    if (share := lens.share_in_range()) < LEAST_IN_RANGE:
        advice = (
            "A fisheye's dark corners do this" if lens.lens_model == "fisheye" else "Calibrate out to them"
        )
        yield Finding(
            "mistake" if share < 0.25 else "doubt",
            f"the lens model ends short of {1 - share:.0%} of the frame, at its edges, where nobody "
            f"can be placed. {advice}.",
        )


def pose_findings(
    camera: Camera, area: shapely.Geometry | None, sheet: Sheet | None = None
) -> Iterator[Finding]:
    """With a `sheet`, the camera is as the file has it, and is judged on its storey among its walls."""
    view: Callable[[Camera], Camera] = sheet.view if sheet else lambda camera: camera
    placed = view(camera)
    height_m = placed.position_m[2]
    if abs(height_m) > HIGHEST_CAMERA_M:
        yield Finding(
            "mistake",
            f"it is {abs(height_m):.0f} m from the floor. Is that in millimetres or centimetres? Use metres.",
        )
        return
    floor = area or shapely.Point(0, 0).buffer(NEARBY_M)
    own = sheet.areas[sheet.storey_of(placed.floor)] if sheet and len(sheet.floors) > 1 else floor
    faults = []
    if height_m <= 0:
        z_m = camera.position_m[2] - height_m
        text = f"it is {abs(height_m):.2f} m under the floor. z is up; the floor is z = {z_m:.4g}."
        faults.append(Finding("mistake", text))
    elif not (open_m2 := _seen_m2(replace(placed, clear=None), own)):
        faults.append(Finding("mistake", f"it sees none of the {'area' if area else 'floor'}."))
    elif _seen_m2(placed, own) < min(LEAST_SEEN_M2, open_m2 / 2):
        yield Finding(
            "mistake",
            f"walls hide all the floor that it faces. Is {_place(camera)} on the wrong side of one? "
            "If it looks through glass, give that wall transparent = true.",
        )
    elif height_m < LOWEST_CAMERA_M:
        faults.append(
            Finding("doubt", f"it is only {height_m:.2f} m above the floor. Check the unit of T_m.")
        )
    if faults and camera.rough_lens and camera.R[2, 2] > 0:
        yield from [*faults, Finding("doubt", "it looks upwards. tilt_deg counts down from level.")]
        return
    if (roll_deg := _roll_deg(camera)) > MOST_ROLL_DEG:
        how = "upside down" if roll_deg > 135 else f"rolled by {roll_deg:.0f} degrees"
        faults.append(Finding("doubt", f"it is {how}, so people do not stand upright in its image."))
    yield from faults
    if faults and (repairs := _repairs(camera, floor, view)):
        (slip, best), *others = repairs.items()
        sure = any(fault.level == "mistake" for fault in faults) or _roll_deg(best) < roll_deg / 5
        rotation, translation_m = (best.R.round(6) + 0.0).tolist(), (best.T_m.round(4) + 0.0).tolist()
        yield Finding(
            "mistake" if sure else "doubt",
            f"its pose looks inverted; the file must hold X_camera = R X_world + T_m. If {slip}, it is "
            f"upright at {_place(best)}, with R = {rotation} and T_m = {translation_m}."
            + "".join(f" If instead {slip}, it is at {_place(other)}." for slip, other in others),
        )


def _seen_m2(camera: Camera, floor: shapely.Geometry) -> float:
    return max(floor_in_view(camera, floor, z).area for z in (0, *CENTRE_HEIGHTS_M))


def _place(camera: Camera) -> str:
    return "({:.2f}, {:.2f}, {:.2f}) m".format(*camera.position_m)


def _roll_deg(camera: Camera) -> float:
    right_up, down_up, forward_up = camera.R[:, 2]
    if forward_up < -np.cos(np.radians(OVERHEAD_DEG)):
        return 0.0
    return float(abs(np.degrees(np.arctan2(right_up, -down_up))))


def _repairs(camera: Camera, floor: shapely.Geometry, view: Callable[[Camera], Camera]) -> dict[str, Camera]:
    """The usual slips, commonest first, whose undoing gives an upright camera that sees the floor."""
    turn, shift, flip = camera.R, camera.T_m, np.diag([1, -1, -1])
    slips = {
        "R and T_m go from the camera to the world": (turn.T, -turn.T @ shift),
        "T_m is the camera's position": (turn, -turn @ shift),
        "R is transposed": (turn.T, shift),
        "the camera looks along -z, as in OpenGL": (flip @ turn, flip @ shift),
        "the world's z points down": (turn @ flip, shift),
    }
    repaired = {slip: replace(camera, R=pose[0], T_m=pose[1], clear=None) for slip, pose in slips.items()}
    return {
        slip: each
        for slip, each in repaired.items()
        if LOWEST_CAMERA_M < view(each).position_m[2] < HIGHEST_CAMERA_M
        and _roll_deg(each) < MOST_ROLL_DEG
        and floor_in_view(view(each), floor).area > 0
    }
