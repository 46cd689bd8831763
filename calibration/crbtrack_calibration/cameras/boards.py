"""Printed targets, and finding them in an image.

A board's own frame begins at the pattern's bottom left outer corner as printed: x along it, y up the page.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.opencv import cv2

BOARD_DICTIONARY = "5X5_250"
FLOOR_DICTIONARY = "4X4_50"  # the fewest cells, so the easiest to read from afar
MARKER_SHARE = 0.75  # of a ChArUco square's side, on the boards that crbtrack prints
SQUARE_SIDES_M = (0.002, 1.5)
MAX_BOARD_SIDE = 60
SEARCH_SIDE_PX = 1280  # the chessboard search is slow and unreliable on larger images
FEWEST_CORNERS = 8  # of a partly hidden ChArUco board


class Corners(NamedTuple):
    points_m: np.ndarray
    """(n, 3), in the board's frame."""
    pixels: np.ndarray


def aruco_dictionary(name: str) -> Any:
    known = {key[5:].upper(): getattr(cv2.aruco, key) for key in dir(cv2.aruco) if key.startswith("DICT_")}
    if (key := name.upper().removeprefix("DICT_")) not in known:
        raise InputError(f"There is no marker dictionary {name!r}. {suggest(key, known)}")
    return cv2.aruco.getPredefinedDictionary(known[key])


def _check_board(columns: int, rows: int, square_m: float) -> None:
    if not 3 <= min(columns, rows) <= max(columns, rows) <= MAX_BOARD_SIDE:
        raise InputError(f"A board has from 3 to {MAX_BOARD_SIDE} columns and rows, not {columns}x{rows}.")
    if not SQUARE_SIDES_M[0] <= square_m <= SQUARE_SIDES_M[1]:
        raise InputError(f"A square's side is in metres, so 25 mm is 0.025. It cannot be {square_m:g}.")


@dataclass(frozen=True)
class Chessboard:
    """Counted in inner corners, as OpenCV does: a board of 10 x 7 squares is 9 x 6."""

    columns: int
    rows: int
    square_m: float
    far: bool = False
    """Search large images at full size too, which is slow, but finds a board that is small in them."""

    def __post_init__(self) -> None:
        _check_board(self.columns, self.rows, self.square_m)

    def __str__(self) -> str:
        return f"chessboard of {self.columns}x{self.rows} inner corners"

    @property
    def squares(self) -> tuple[int, int]:
        return self.columns + 1, self.rows + 1

    def find(self, image: np.ndarray) -> Corners | None:
        """The whole board, seen from its printed side. Which end is which is arbitrary."""
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        scale = min(SEARCH_SIDE_PX / max(grey.shape), 1.0)
        found = (self._search(grey, each) for each in ([scale, 1.0] if self.far and scale < 1 else [scale]))
        grid = next((corners for corners in found if corners is not None), None)
        if grid is None:
            return None
        # A window that reaches the neighbouring corners pulls each one off its place.
        spacing_px = min(np.linalg.norm(np.diff(grid, axis=axis), axis=-1).min() for axis in (0, 1))
        reach = max(round(0.3 * float(spacing_px)), 2)
        stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 1e-3)
        grid = cv2.cornerSubPix(grey, grid.reshape(-1, 1, 2), (reach, reach), (-1, -1), stop).reshape(
            grid.shape
        )
        if np.linalg.det([grid[0, 1] - grid[0, 0], grid[1, 0] - grid[0, 0]]) > 0:  # the image's y runs down
            grid = grid[::-1]
        y, x = np.mgrid[1 : self.rows + 1, 1 : self.columns + 1].reshape(2, -1) * self.square_m
        return Corners(np.column_stack([x, y, 0 * x]), grid.reshape(-1, 2).astype(float))

    def _search(self, grey: np.ndarray, scale: float) -> np.ndarray | None:
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if min(small.shape) < 32:
            return None
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        found, corners = cv2.findChessboardCorners(small, (self.columns, self.rows), flags=flags)
        return (corners.reshape(self.rows, self.columns, 2) + 0.5) / scale - 0.5 if found else None


@dataclass(frozen=True)
class Charuco:
    """Counted in squares, as OpenCV does. It may be partly hidden, and so can reach the frame's corners."""

    columns: int
    rows: int
    square_m: float
    marker_m: float | None = None
    dictionary: str = BOARD_DICTIONARY

    def __post_init__(self) -> None:
        _check_board(self.columns, self.rows, self.square_m)
        if self.marker_m is not None and not 0 < self.marker_m < self.square_m:
            raise InputError(f"A marker's side, {self.marker_m:g} m, must be less than a square's.")
        if self.columns * self.rows // 2 > len(aruco_dictionary(self.dictionary).bytesList):
            raise InputError(f"The dictionary {self.dictionary} has too few markers for this board.")

    def __str__(self) -> str:
        return f"ChArUco board of {self.columns}x{self.rows} squares ({self.dictionary})"

    @property
    def squares(self) -> tuple[int, int]:
        return self.columns, self.rows

    def layout(self, legacy: bool = False) -> Any:
        marker_m = self.marker_m or MARKER_SHARE * self.square_m
        board = cv2.aruco.CharucoBoard(
            self.squares, self.square_m, marker_m, aruco_dictionary(self.dictionary)
        )
        board.setLegacyPattern(legacy)
        return board

    @cached_property
    def _detectors(self) -> list[Any]:
        """Before 4.6, OpenCV drew boards with an even count of rows the other way round."""
        layouts = [False] if self.rows % 2 else [False, True]
        return [cv2.aruco.CharucoDetector(self.layout(legacy)) for legacy in layouts]

    def find(self, image: np.ndarray) -> Corners | None:
        for detector in self._detectors:
            pixels, ids, _, _ = detector.detectBoard(image)
            if ids is None or len(ids) < FEWEST_CORNERS:
                continue
            from_top = np.reshape(detector.getBoard().getChessboardCorners(), (-1, 3))[ids.ravel()]
            points = from_top * [1, -1, 0] + [0, self.rows * self.square_m, 0]
            if min(len(np.unique(points[:, axis])) for axis in (0, 1)) >= 3:  # a strip fixes no pose
                return Corners(points, pixels.reshape(-1, 2).astype(float))
        return None


Board = Chessboard | Charuco


def find_markers(image: np.ndarray, dictionary: str = FLOOR_DICTIONARY) -> list[tuple[int, np.ndarray]]:
    """Each marker's id and corners (4, 2)."""
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    corners, ids, _ = cv2.aruco.ArucoDetector(aruco_dictionary(dictionary), parameters).detectMarkers(image)
    return [
        (int(np.ravel(ids)[index]), four.reshape(4, 2).astype(float)) for index, four in enumerate(corners)
    ]
