"""Boards and floor markers as PDF pages, at their true size."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline

from crbtrack.errors import InputError
from crbtrack.io.atomic import atomic_path
from crbtrack_calibration.cameras.boards import (
    FLOOR_DICTIONARY,
    MARKER_SHARE,
    Board,
    Charuco,
    aruco_dictionary,
)

MARGIN_M = 0.016  # beyond a printer's own, with room for the caption
RULER_M = 0.1
A4_M = (0.297, 0.210)
METRES_PER_INCH = 0.0254
MARKER_SIDES_M = (0.02, 2.0)

Square = tuple[float, float, float]
"""Left, bottom and side, in metres."""


def board_page(board: Board) -> Figure:
    (columns, rows), side = board.squares, board.square_m
    black = [
        (x * side, y * side, side) for x in range(columns) for y in range(rows) if (x + rows - y) % 2 == 1
    ]
    options = f"--chessboard {board.columns}x{board.rows} --square-m {side:g}"
    if isinstance(board, Charuco):
        layout, marker_m = board.layout(), board.marker_m or MARKER_SHARE * side
        for id_, corners in zip(np.ravel(layout.getIds()), layout.getObjPoints(), strict=True):
            left, top = np.reshape(corners, (4, 3))[0, :2]
            black += _marker(board.dictionary, int(id_), (left, rows * side - top - marker_m, marker_m))
        options = options.replace("chessboard", "charuco")
        options += f" --marker-m {marker_m:g} --dictionary {board.dictionary}"
    return _page(black, (columns * side, rows * side), f"Origin; x runs right, y up.   {options}")


def marker_pages(count: int, side_m: float, dictionary: str = FLOOR_DICTIONARY) -> Iterable[Figure]:
    if not 1 <= count <= (most := len(aruco_dictionary(dictionary).bytesList)):
        raise InputError(f"The dictionary {dictionary} has from 1 to {most} markers, not {count}.")
    if not MARKER_SIDES_M[0] <= side_m <= MARKER_SIDES_M[1]:
        raise InputError(f"A marker's side is in metres, so 170 mm is 0.17. It cannot be {side_m:g}.")
    caption = f"({dictionary}). Lay it flat, and measure its centre."
    return (
        _page(_marker(dictionary, id_, (0, 0, side_m)), (side_m, side_m), f"Marker {id_} {caption}")
        for id_ in range(count)
    )


def write_pdf(pages: Iterable[Figure], path: str | Path) -> str:
    """Returns the paper's size, in words."""
    if Path(path).suffix.lower() != ".pdf":
        raise InputError(f"{path}: the pages are a PDF, so the name must end in .pdf.")
    with atomic_path(path) as temporary, PdfPages(temporary) as pdf:
        for page in pages:
            pdf.savefig(page)
    size_mm = page.get_size_inches() * METRES_PER_INCH * 1000
    steps = round(2 * np.log2(size_mm.max() / 1000 / A4_M[0]))
    return f"{size_mm[0]:.0f} x {size_mm[1]:.0f} mm" + (f" (A{4 - steps})" if steps <= 4 else "")


def _marker(dictionary: str, id_: int, place: Square) -> list[Square]:
    markers = aruco_dictionary(dictionary)
    count = markers.markerSize + 2
    left, bottom, cell = place[0], place[1], place[2] / count
    cells = np.argwhere(markers.generateImageMarker(id_, count)[::-1] == 0)
    return [(left + x * cell, bottom + y * cell, cell) for y, x in cells]


def _page(black: list[Square], size_m: tuple[float, float], caption: str) -> Figure:
    """The smallest A size that holds the pattern, which is drawn in its middle as one seamless path."""
    size = np.array(size_m)
    paper = np.array(A4_M if size[0] >= size[1] else A4_M[::-1])
    while (paper < size + 2 * MARGIN_M).any():
        paper *= np.sqrt(2)
    figure = Figure(figsize=tuple(paper / METRES_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1))
    low, high = (size - paper) / 2, (size + paper) / 2
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    unit = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    outlines = (Outline(unit * side + (x, y), closed=True) for x, y, side in black)
    axes.add_artist(PathPatch(Outline.make_compound_path(*outlines), facecolor="black", lw=0, snap=False))
    axes.text(0, -0.011, caption, fontsize=7, color="0.45")
    top = size[1] + 0.01
    axes.plot([0, RULER_M], [top, top], color="0.45", marker="|", linewidth=0.6)
    axes.text(RULER_M + 0.003, top, "100 mm, if printed at 100%", fontsize=7, color="0.45", va="center")
    return figure
