"""The options that the camera commands share, and their parsing."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.geometry.lens import LensModel
    from crbtrack_calibration.cameras.boards import Board


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


SitePath = Annotated[Path, typer.Argument(metavar="SITE", help="The site file; made if it is absent.")]
CameraId = Annotated[str, option("ID", "The camera's id in the site file.")]
Out = Annotated[Path | None, option("SITE", "Write here, and leave SITE as it is.")]
ChessboardSize = Annotated[str | None, option("9x6", "A chessboard's inner corners: columns x rows.")]
CharucoSize = Annotated[str | None, option("7x5", "A ChArUco board's squares: columns x rows.")]
SquareSide = Annotated[float | None, option("M", "The side of a board's square, in metres.")]
MarkerSide = Annotated[
    float | None, option("M", "A marker's side. On a board: 0.75 of a square, unless given.")
]
Dictionary = Annotated[
    str | None, option("NAME", "ArUco: 5X5_250 on boards, 4X4_50 on the floor, unless given.")
]
KeepPose = Annotated[bool, typer.Option("--keep-pose", help="Keep a stored pose although the lens changes.")]


def counts(name: str, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX×]\s*([1-9]\d{0,4})\s*", text)):
        raise InputError(f"{name} takes two whole numbers with an x between them, not {text!r}.")
    return int(match[1]), int(match[2])


def place(name: str, text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        x = y = math.nan
    if not math.isfinite(x + y):
        raise InputError(f"{name} takes X,Y in metres, such as 2.5,1, not {text!r}.")
    return x, y


def lens_model(text: str) -> "LensModel":
    if text.lower() not in ("pinhole", "fisheye"):
        raise InputError(f"--lens is pinhole or fisheye, not {text!r}.")
    return "fisheye" if text.lower() == "fisheye" else "pinhole"


def board(
    chessboard: str | None,
    charuco: str | None,
    square_m: float | None,
    marker_m: float | None,
    name: str | None,
) -> "Board":
    from crbtrack_calibration.cameras.boards import BOARD_DICTIONARY, Charuco, Chessboard

    if bool(chessboard) == bool(charuco):
        raise InputError("Name one board: --chessboard 9x6 (inner corners) or --charuco 7x5 (squares).")
    if square_m is None:
        raise InputError("Give the side of the board's squares in metres, such as --square-m 0.025.")
    if charuco:
        return Charuco(*counts("--charuco", charuco), square_m, marker_m, name or BOARD_DICTIONARY)
    return Chessboard(*counts("--chessboard", chessboard or ""), square_m)
