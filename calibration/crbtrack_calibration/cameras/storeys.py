"""Which floor a camera watches. Poses are fitted and judged with that floor at z = 0, and then raised."""

from dataclasses import replace

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.geometry.building import Floor
from crbtrack.geometry.camera import Camera
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.storing import CameraEntry

GROUND = Floor(None, shapely.Polygon())  # of a site with no [[floor]]
STEP_M = 0.3  # a point this far under a floor is still on it


def named_floor(entry: CameraEntry, floor_id: str | None) -> Floor | None:
    """The one with this id, or the camera's stored one, or the only one."""
    sheet, floor_id = entry.sheet, floor_id or entry.keys.floor
    if sheet is None and floor_id:
        raise InputError(
            f"{entry.editor.path}: there is no floor {floor_id!r}, as it has no [[floor]] tables."
        )
    if sheet is None:
        return GROUND
    return sheet.floors[sheet.storey_of(floor_id)] if floor_id or len(sheet.floors) == 1 else None


def floor_of_points(
    entry: CameraEntry, points: FloorPoints, floor_id: str | None
) -> tuple[Floor, FloorPoints]:
    """The floor that the points are on, and the points with their heights over it."""
    floor, sheet = named_floor(entry, floor_id), entry.sheet
    given_m = points.points_m[np.broadcast_to(points.has_z, len(points.points_m))]
    if sheet is None or not len(given_m):
        if floor is None and len(points.points_m):
            raise InputError(f"{points.source}: say which floor the points are on, with --floor ID.")
        return floor or GROUND, points
    # Some points may be on tables, and one may be mistyped.
    x, y, _ = np.median(given_m, axis=0)
    z_m = np.quantile(given_m[:, 2], 0.25, method="higher")
    under = sheet.floors[sheet.storey_under((x, y, z_m + STEP_M))]
    floor = floor or under
    if floor_id and z_m == 0:  # the heights were measured from the floor that the user names
        return floor, points
    if z_m < floor.z_m - STEP_M or (not floor_id and abs(under.z_m - floor.z_m) > STEP_M):
        raise InputError(
            f"{points.source}: the points are at z_m = {z_m:g}, but the floor {floor.id!r} of camera "
            f"{entry.id!r} is at {floor.z_m:g}. Say which floor they are on with --floor ID, and give them "
            "its z_m, or 0."
        )
    return floor, points.lowered(floor.z_m)


def raised(camera: Camera, z_m: float) -> Camera:
    return replace(camera, T_m=camera.T_m - camera.R[:, 2] * z_m)


def placed(camera: Camera, floor: Floor, entry: CameraEntry) -> Camera:
    """From over its floor into the building. It names the floor if the stored or the usual one is another."""
    camera, sheet = raised(camera, floor.z_m), entry.sheet
    usual = sheet and (entry.keys.floor or sheet.floors[sheet.storey_under(camera.position_m)].id)
    return camera if usual == floor.id else replace(camera, floor=floor.id)
