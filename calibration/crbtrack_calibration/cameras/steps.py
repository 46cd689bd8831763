"""The camera commands as functions. Each writes the site and a picture, and returns its report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from crbtrack.errors import InputError
from crbtrack.geometry.lens import LensModel
from crbtrack.io.floor_plot import save_figure
from crbtrack.io.site_file import load_site
from crbtrack.opencv import cv2
from crbtrack.site import Site
from crbtrack_calibration.cameras import pictures, reports
from crbtrack_calibration.cameras.boards import Board, Chessboard
from crbtrack_calibration.cameras.camera_fit import fit_camera
from crbtrack_calibration.cameras.floor_points import FloorPoints, board_points
from crbtrack_calibration.cameras.importing import Answers, import_camera
from crbtrack_calibration.cameras.intrinsics import Intrinsics
from crbtrack_calibration.cameras.lens_fit import fit_lens
from crbtrack_calibration.cameras.pose_fit import fit_pose
from crbtrack_calibration.cameras.storeys import floor_of_points, placed
from crbtrack_calibration.cameras.storing import CameraEntry, picture_path
from crbtrack_calibration.cameras.views import find_views, first_frame
from crbtrack_calibration.check.camera_checks import lens_findings, pose_findings


def calibrate_intrinsics(
    entry: CameraEntry,
    frames: Iterable[tuple[str, np.ndarray]],
    board: Board,
    lens_model: LensModel = "pinhole",
    keep_pose: bool = False,
) -> list[str]:
    """`frames` are named BGR images, as `read_frames` gives them."""
    picture = picture_path(entry.target, entry.id, "intrinsics")
    views = find_views(frames, board)
    fit = fit_lens(views, lens_model)
    lines = [*reports.lens_report(fit, views), *map(str, lens_findings(fit.intrinsics))]
    lines.append(entry.save_intrinsics(fit.intrinsics, keep_pose))
    return [*lines, _written(entry, picture, pictures.lens_fit_picture(fit))]


def calibrate_extrinsics(
    entry: CameraEntry,
    points: FloorPoints,
    frame: np.ndarray | None = None,
    floor_id: str | None = None,
    new_lens: bool | None = None,
) -> list[str]:
    """`frame` is only the picture's background. A stored lens is checked against the points.

    With `new_lens` True it is replaced, and with False it is taken as exact.
    """
    picture = picture_path(entry.target, entry.id, "extrinsics")
    floor, points = floor_of_points(entry, points, floor_id)
    lens = entry.lens_to_start_from(new_lens)
    fit = fit_pose(points, lens) if lens and new_lens is False else fit_camera(points, lens)
    if fit.lens_is == "fitted":
        notices = entry.save_fitted(placed(fit.camera, floor, entry))
        notices += map(str, lens_findings(Intrinsics.of(fit.camera)))
        fit = replace(fit, notes=(*fit.notes, *notices))
    else:  # not its lens, which may be scaled to the points' frame
        entry.save_pose(placed(fit.camera, floor, entry))
    if frame is not None:
        frame = cv2.resize(frame, fit.camera.size_px)
    site, lines = _own_floor(entry)
    fit = replace(fit, camera=replace(fit.camera, clear=site.camera(entry.id).clear))
    lines += [*reports.pose_report(fit, site.polygon), *_pose_findings(entry)]
    return [*lines, _written(entry, picture, pictures.pose_picture(fit, entry.id, site, frame))]


def calibrate_import(
    entry: CameraEntry, paths: Sequence[str | Path], answers: Answers, keep_pose: bool = False
) -> list[str]:
    picture = picture_path(entry.target, entry.id, "import")
    imported = import_camera(paths, entry, answers)
    lens, camera = imported.intrinsics, imported.camera
    lines = [*imported.notes, reports.lens_summary(lens), *map(str, lens_findings(lens))]
    if camera is None:
        lines.append(entry.save_intrinsics(lens, keep_pose))
        return [*lines, _written(entry, picture, pictures.lens_picture(lens))]
    entry.save_camera(camera)
    site, where = _own_floor(entry)
    camera = site.camera(entry.id)
    if len(site.building.floors) > 1 and not (answers.from_floor or entry.keys.floor):
        where.append("If it is on another, and the file's z = 0 is on that one, add --from-floor ID.")
    lines += [*where, reports.pose_summary(camera), *_pose_findings(entry)]
    lines.append("An import has no residuals of its own: see it over a frame with `crbtrack check --video`.")
    return [*lines, _written(entry, picture, pictures.site_picture(entry.id, site))]


def frame_for(intrinsics: Intrinsics | None, path: str | Path) -> np.ndarray:
    """An image or a video's first frame, if it is of the calibrated shape."""
    frame = first_frame(path)
    if intrinsics:
        intrinsics.at_size(frame.shape[1::-1], path)
    return frame


def board_on_floor(
    frame: np.ndarray,
    name: str,
    intrinsics: Intrinsics | None,
    board: Board,
    corner_m: tuple[float, float] = (0, 0),
    heading_deg: float = 0.0,
    camera_near_m: tuple[float, float] | None = None,
) -> FloorPoints:
    """A plain chessboard looks the same turned round, so the camera's rough place has to settle it."""
    if not isinstance(board, Chessboard):
        return board_points(frame, name, board, corner_m, heading_deg)
    board = replace(board, far=True)
    turns = range(0, 4, 1 if board.columns == board.rows else 2)
    options = [board_points(frame, name, board, corner_m, heading_deg, turn) for turn in turns]
    fits = [fit_pose(points, intrinsics) if intrinsics else fit_camera(points) for points in options]
    places = np.array([fit.camera.position_m[:2] for fit in fits])
    if camera_near_m is not None:
        distances_m = np.linalg.norm(places - camera_near_m, axis=1)
        if 1.5 * distances_m.min() < np.sort(distances_m)[1]:  # clearly nearer to one
            return options[distances_m.argmin()]
    choices = " or ".join(f"--camera-near={x:.2f},{y:.2f}" for x, y in places)
    raise InputError(
        f"{name}: a chessboard looks the same turned round. Say where the camera is, {choices}, "
        "or use a ChArUco board."
    )


def _own_floor(entry: CameraEntry) -> tuple[Site, list[str]]:
    """The saved site's floor that the camera watches, and a line that names it if it has an id."""
    site = load_site(entry.target)
    if not site.floors:
        return site, []
    site = site.on_floor(site.view(entry.id).floor or site.floors[0].id)
    floor = site.floors[0]
    return site, [f"Floor: {floor.id!r}, at z = {floor.z_m:g} m."] if floor.id else []


def _pose_findings(entry: CameraEntry) -> list[str]:
    """Of the camera as it was saved, so that a suggested pose is one that the file can hold."""
    site = load_site(entry.target)
    area, sheet = (site.area, site.sheet) if site.floors else (None, None)
    return [*map(str, pose_findings(site.camera(entry.id), area, sheet))]


def _written(entry: CameraEntry, path: Path, figure: Figure) -> str:
    save_figure(figure, path)
    return f"Wrote camera {entry.id!r} to {entry.target}, and a picture to {path}."
