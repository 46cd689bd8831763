"""Measured points and their pixels: from a table, from markers, or from a board on the floor."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from crbtrack.errors import InputError
from crbtrack.geometry.aiming import camera_matrix
from crbtrack.io.site_schema import MAX_SIDE_PX
from crbtrack.io.tables import Table, read_table
from crbtrack_calibration.cameras.boards import FLOOR_DICTIONARY, Board, find_markers
from crbtrack_calibration.cameras.intrinsics import Intrinsics
from crbtrack_calibration.cameras.views import why_not_found

TAPE_SIGMA_M = 0.015  # a tape measure pulled across a room
CLICK_SIGMA = 0.001  # of the frame's diagonal: 1 px at 768 x 576, 2 px at 1080p
DETECTION_SIGMA_PX = 0.3  # a corner found by OpenCV
MAX_POINTS = 5000


@dataclass(frozen=True, eq=False)
class FloorPoints:
    source: str
    """Begins each message about them."""
    names: list[str]
    points_m: np.ndarray
    pixels: np.ndarray
    sigma_px: float
    """The error to expect of a pixel."""
    sigma_m: float | np.ndarray = TAPE_SIGMA_M
    """The error to expect of a measured place, or of each."""
    notes: tuple[str, ...] = ()
    size_px: tuple[int, int] | None = None
    """Of the frame that the pixels are in, if it may not be the calibrated one."""
    has_z: bool | np.ndarray = True
    """False for each point whose z is not given: it is on the camera's floor, and held as 0."""
    camera_height_m: float | None = None
    """Above the camera's floor, if it was measured too."""

    def lowered(self, z_m: float) -> "FloorPoints":
        """With heights counted from a floor at `z_m`."""
        return replace(self, points_m=self.points_m - np.outer(self.has_z, [0, 0, z_m]))


def read_floor_points(
    path: str | Path,
    intrinsics: Intrinsics | None = None,
    frame: np.ndarray | None = None,
    size_px: tuple[int, int] | None = None,
) -> FloorPoints:
    """The pixels' frame has the size that the table states, or `frame`'s if they fit in it, or `size_px`.

    Failing those, it has the lens's.
    """
    table = read_table(path, ["x_m", "y_m", "u_px", "v_px"])
    if len(table) > MAX_POINTS:
        raise InputError(f"{path}: {len(table)} points, over the limit of {MAX_POINTS}. A dozen are plenty.")
    pixels = table.numbers("u_px", "v_px")
    if frame is not None and (not (size_px or intrinsics) or (pixels <= frame.shape[1::-1]).all()):
        size_px = (frame.shape[1], frame.shape[0])
    size_px = _stated_size_px(table, intrinsics) or size_px or (intrinsics.size_px if intrinsics else None)
    if size_px is None:
        raise InputError(
            f"{path}: the camera has no lens yet, and finding one takes the size of the frame that these "
            "pixels are in. Give --frame with its video or an image, or --size WxH."
        )
    names = [table.place(row).rpartition(", ")[2] for row in range(len(table))]
    sigma_px = CLICK_SIGMA * float(np.hypot(*size_px))
    places_m, has_z = _places(table)
    sigma_m = np.fmax(_optional(table, "sigma_m"), TAPE_SIGMA_M)
    return FloorPoints(str(path), names, places_m, pixels, sigma_px, sigma_m, size_px=size_px, has_z=has_z)


def marker_points(
    image: np.ndarray, path: str | Path, intrinsics: Intrinsics | None, dictionary: str = FLOOR_DICTIONARY
) -> FloorPoints:
    """The centres of the markers that a table places. Their size and turn do not matter."""
    table = read_table(path, ["marker", "x_m", "y_m"])
    listed, found = table.numbers("marker").tolist(), find_markers(image, dictionary)
    size_px = (image.shape[1], image.shape[0])
    # With no lens, the bending across one marker is too slight to matter.
    camera = (
        (intrinsics or Intrinsics(size_px, camera_matrix(size_px, 90), np.zeros(0)))
        .at_size(size_px, path)
        .posed()
    )
    seen = [id_ for id_, _ in found]
    rows, pixels, unusable = [], [], []
    for row, id_ in enumerate(listed):
        if id_ in listed[:row]:
            raise InputError(f"{table.place(row)}: marker {id_:g} is listed twice.")
        if seen.count(id_) != 1:
            unusable.append(f"{id_:g}{' (seen twice)' if id_ in seen else ''}")
            continue
        # The diagonals cross at the centre once the lens's bending is undone.
        a, b, c, d = np.column_stack([camera.normalised_from_pixels(found[seen.index(id_)][1]), np.ones(4)])
        centre = np.cross(np.cross(a, c), np.cross(b, d))
        rows.append(row)
        pixels.append(camera.pixels_from_normalised(centre[:2] / centre[2]))
    notes = (f"Markers not found in the frame: {', '.join(unusable)}.",) if unusable else ()
    if len(rows) < min(4, len(listed)):
        raise InputError(
            f"{path}: only {len(rows)} of its markers were found, and 4 are needed. Each must be some "
            f"20 px across both ways, and of the dictionary {dictionary}. {''.join(notes)}"
        )
    names = [f"marker {listed[row]:g}" for row in rows]
    places_m, has_z = _places(table)
    return FloorPoints(
        str(path),
        names,
        places_m[rows],
        np.reshape(pixels, (-1, 2)),
        DETECTION_SIGMA_PX,
        notes=notes,
        size_px=camera.size_px,
        has_z=has_z[rows],
    )


def board_points(
    image: np.ndarray,
    name: str,
    board: Board,
    corner_m: tuple[float, float] = (0, 0),
    heading_deg: float = 0.0,
    quarter_turns: int = 0,
) -> FloorPoints:
    """A board lying face up, its own origin at `corner_m` and its x axis `heading_deg` anticlockwise of +x.

    `quarter_turns` relabels the corners of a plain chessboard, which looks the same turned about its centre.
    """
    if not np.isfinite([*corner_m, heading_deg]).all():
        raise InputError("The board's place and heading must be finite numbers.")
    if (corners := board.find(image)) is None:
        raise InputError(f"No {board} was found in {name}. {why_not_found(board, image)}")
    centre = np.array([*board.squares, 0]) * board.square_m / 2
    on_board = Rotation.from_euler("z", 90 * quarter_turns, degrees=True).apply(corners.points_m - centre)
    points = Rotation.from_euler("z", heading_deg, degrees=True).apply(on_board + centre) + np.append(
        corner_m, 0
    )
    names = [f"corner {index + 1}" for index in range(len(points))]
    note = "An error in the board's own place or heading adds to this: 1 degree is 0.17 m at 10 m from it."
    return FloorPoints(
        name,
        names,
        points,
        corners.pixels,
        DETECTION_SIGMA_PX,
        0.0,
        (note,),
        (image.shape[1], image.shape[0]),
        has_z=False,
    )


def _stated_size_px(table: Table, intrinsics: Intrinsics | None) -> tuple[int, int] | None:
    """The page for clicking writes it in each row."""
    if "width_px" not in table or "height_px" not in table:
        return None
    stated = None
    for row, sides in enumerate(table.numbers("width_px", "height_px", allow_empty=True)):
        if np.isnan(sides).any():
            continue
        size_px = (round(sides[0]), round(sides[1]))
        if not 1 <= min(size_px) <= max(size_px) <= MAX_SIDE_PX:
            raise InputError(f"{table.place(row)}: a frame's sides are 1 to {MAX_SIDE_PX} px.")
        if intrinsics:
            intrinsics.at_size(size_px, table.place(row))
        if stated not in (None, size_px):
            raise InputError(f"{table.place(row)}: its frame is of another size than the rows' above.")
        stated = size_px
    return stated


def _places(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Also which of them have a z_m: an absent or empty one is the floor."""
    z_m = _optional(table, "z_m")
    return np.column_stack([table.numbers("x_m", "y_m"), np.nan_to_num(z_m)]), ~np.isnan(z_m)


def _optional(table: Table, name: str) -> np.ndarray:
    return table.numbers(name, allow_empty=True) if name in table else np.full(len(table), np.nan)
