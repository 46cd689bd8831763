"""`crbtrack check`, and the `calibrate` commands for cameras."""

import mimetypes
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.pairs import parse_pairs
from crbtrack.cli.progress import with_progress
from crbtrack.errors import InputError
from crbtrack_calibration import camera_options as options
from crbtrack_calibration.camera_options import option

FLOOR_MARKER_M = 0.17  # the largest that fits A4 and US Letter


def register(app: typer.Typer, calibrate: typer.Typer) -> None:
    for command in (board, intrinsics, extrinsics):
        calibrate.command()(command)
    calibrate.command("import")(import_files)
    app.command()(check)


def board(
    out: Annotated[Path, option("FILE.pdf", "Where to write the pages.")],
    chessboard: options.ChessboardSize = None,
    charuco: options.CharucoSize = None,
    markers: Annotated[
        int | None, option("N", "This many floor markers, one a page, numbered from 0.")
    ] = None,
    square_m: options.SquareSide = None,
    marker_m: options.MarkerSide = None,
    dictionary: options.Dictionary = None,
) -> None:
    """Make a board or floor markers to print."""
    from crbtrack_calibration.cameras.boards import FLOOR_DICTIONARY
    from crbtrack_calibration.cameras.printing import board_page, marker_pages, write_pdf

    if markers is None:
        paper = write_pdf(
            [board_page(options.board(chessboard, charuco, square_m, marker_m, dictionary))], out
        )
    elif chessboard or charuco:
        raise InputError("Ask for a board or for --markers, not both.")
    else:
        paper = write_pdf(
            marker_pages(markers, marker_m or FLOOR_MARKER_M, dictionary or FLOOR_DICTIONARY), out
        )
    print(f"Wrote {out}, for paper of {paper}. Print it at 100%, measure its 100 mm line, and keep it flat.")


def intrinsics(
    site: options.SitePath,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Images, folders or videos.")],
    camera: options.CameraId,
    chessboard: options.ChessboardSize = None,
    charuco: options.CharucoSize = None,
    square_m: options.SquareSide = None,
    marker_m: options.MarkerSide = None,
    dictionary: options.Dictionary = None,
    lens: Annotated[
        str, option("MODEL", "pinhole (the default), or fisheye past about 120 degrees.")
    ] = "pinhole",
    keep_pose: options.KeepPose = False,
    out: options.Out = None,
) -> None:
    """Fit a camera's lens to views of a board."""
    from crbtrack_calibration.cameras.steps import calibrate_intrinsics
    from crbtrack_calibration.cameras.storing import CameraEntry
    from crbtrack_calibration.cameras.views import read_frames

    target = options.board(chessboard, charuco, square_m, marker_m, dictionary)
    entry, frames = CameraEntry(site, camera, out), with_progress(read_frames(images), "Finding the board")
    print(*calibrate_intrinsics(entry, frames, target, options.lens_model(lens), keep_pose), sep="\n")


def extrinsics(
    site: options.SitePath,
    points: Annotated[
        Path,
        typer.Argument(
            metavar="POINTS", help="x_m,y_m,z_m,u_px,v_px; or a frame that shows a board or markers."
        ),
    ],
    camera: options.CameraId,
    frame: Annotated[Path | None, option("PATH", "An image or video to draw the result over.")] = None,
    markers: Annotated[
        Path | None, option("FILE", "marker,x_m,y_m: the centre of each floor marker.")
    ] = None,
    chessboard: options.ChessboardSize = None,
    charuco: options.CharucoSize = None,
    square_m: options.SquareSide = None,
    marker_m: options.MarkerSide = None,
    dictionary: options.Dictionary = None,
    board_at: Annotated[str, option("X,Y", "The board's origin corner; 0,0 unless given.")] = "0,0",
    board_heading_deg: Annotated[
        float, option("DEG", "Its x axis, anticlockwise from +x; 0 unless given.")
    ] = 0,
    camera_near: Annotated[
        str | None, option("X,Y", "With a chessboard: roughly where the camera is.")
    ] = None,
    floor: Annotated[str | None, option("ID", "The floor that the points are on, in a building.")] = None,
    size: Annotated[str | None, option("WxH", "The size of the pixels' frame, if nothing else says.")] = None,
    height_m: Annotated[
        float | None, option("M", "The camera's measured height over its floor, which helps to fix a lens.")
    ] = None,
    new_lens: Annotated[
        bool | None,
        typer.Option(
            "--fit-lens/--keep-lens", help="Replace a stored lens, or take it as exact.", show_default=False
        ),
    ] = None,
    out: options.Out = None,
) -> None:
    """Fit a camera's pose, and its lens if it has none, to measured points, markers or a board."""
    from crbtrack_calibration.cameras import floor_points, steps
    from crbtrack_calibration.cameras.boards import FLOOR_DICTIONARY
    from crbtrack_calibration.cameras.storing import CameraEntry
    from crbtrack_calibration.check.camera_checks import HIGHEST_CAMERA_M

    entry = CameraEntry(site, camera, out)
    lens = entry.lens_to_start_from(new_lens)
    if height_m is not None and not 0 < height_m <= HIGHEST_CAMERA_M:
        raise InputError(
            f"--height-m is in metres, above 0 and up to {HIGHEST_CAMERA_M:g}, not {height_m:g}."
        )
    if height_m and new_lens is False:
        raise InputError("--height-m is for finding a lens, so it does not go with --keep-lens.")
    if markers and (chessboard or charuco):
        raise InputError("Use a board or --markers, not both.")
    shown = frame or (points if markers or chessboard or charuco else None)
    background = steps.frame_for(lens, shown) if shown else None
    if markers:
        image = steps.frame_for(lens, points)
        measured = floor_points.marker_points(image, markers, lens, dictionary or FLOOR_DICTIONARY)
    elif chessboard or charuco:
        target = options.board(chessboard, charuco, square_m, marker_m, dictionary)
        placing = options.place("--board-at", board_at), board_heading_deg
        near_m = options.place("--camera-near", camera_near) if camera_near else None
        measured = steps.board_on_floor(
            steps.frame_for(lens, points), str(points), lens, target, *placing, near_m
        )
    elif (mimetypes.guess_type(points)[0] or "").startswith(("image/", "video/")):
        raise InputError(
            f"{points} is an image or a video: add --markers or a board, or run `calibrate click` on it."
        )
    elif size:
        measured = floor_points.read_floor_points(points, lens, size_px=options.counts("--size", size))
    else:
        measured = floor_points.read_floor_points(points, lens, background, entry.keys.size_px)
    measured = replace(measured, camera_height_m=height_m)
    print(*steps.calibrate_extrinsics(entry, measured, background, floor, new_lens), sep="\n")


def import_files(
    site: options.SitePath,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="One camera's lens, pose, or both.")],
    camera: options.CameraId,
    size: Annotated[str | None, option("WxH", "The calibration's image size, if the file lacks it.")] = None,
    units: Annotated[
        str | None, option("UNIT", "Of the pose, if the file lacks it: m, cm, mm, in or ft.")
    ] = None,
    lens: Annotated[str | None, option("MODEL", "pinhole or fisheye, if the file does not say.")] = None,
    select: Annotated[str | None, option("NAME", "Which camera of several: cam0, cam1; or 1, 2.")] = None,
    resize: Annotated[
        str | None, option("WxH", "The video's size, if it is the same picture scaled.")
    ] = None,
    rectified: Annotated[
        bool, typer.Option("--rectified", help="The video is ROS's rectified image.")
    ] = False,
    from_floor: Annotated[str | None, option("ID", "The floor on which the file's pose has z = 0.")] = None,
    keep_pose: options.KeepPose = False,
    out: options.Out = None,
) -> None:
    """Take a camera from OpenCV, ROS, Kalibr, Tsai or WILDTRACK files."""
    from crbtrack_calibration.cameras.importing import Answers
    from crbtrack_calibration.cameras.steps import calibrate_import
    from crbtrack_calibration.cameras.storing import CameraEntry

    answers = Answers(
        size_px=options.counts("--size", size) if size else None,
        units=units.lower() if units else None,
        lens_model=options.lens_model(lens) if lens else None,
        select=select,
        rectified=rectified,
        resize_px=options.counts("--resize", resize) if resize else None,
        from_floor=from_floor,
    )
    print(*calibrate_import(CameraEntry(site, camera, out), files, answers, keep_pose), sep="\n")


def check(
    site: Annotated[Path, typer.Argument(metavar="SITE", help="The site file.")],
    video: Annotated[
        list[str] | None, option("CAMERA=PATH", "A video, folder or image; once a camera.")
    ] = None,
    out: Annotated[Path | None, option("DIR", "Where to put the pictures, if not beside SITE.")] = None,
) -> None:
    """Draw a site's plan and floor grids, and flag the usual mistakes."""
    from crbtrack_calibration.check.report import check_file

    summary, findings, pictures = check_file(site, parse_pairs("--video", video), out)
    mistakes = [finding for finding in findings if finding.level == "mistake"]
    print(*summary, *(finding for finding in findings if finding not in mistakes), sep="\n")
    print(f"Look at {', '.join(map(str, pictures))}.")
    if mistakes:
        raise InputError("\n".join([f"{site} has mistakes.", *map(str, mistakes)]))
    print("No mistakes found.")
