"""Crops tiled into the images that the detector is called with."""

import math
from typing import NamedTuple

import numpy as np

from crbtrack.perception.detectors.crops import MOST_ZOOM, Crop, Size

LEAST_CALL_PX = (320, 320)  # DETR's boxes fall apart in a smaller image, however large the person is
MOST_MOSAIC_AREA_PX = 400_000  # past this, sharing a call saves no more time
CALL_AREA_PX = 50_000  # a call of any size costs as much as this many more pixels
MOST_ASPECT = 2.5  # detectors are not trained on thinner strips
STEP_PX = 32  # networks' coarsest stride; few distinct sizes also let them reuse their kernels
GAP_PX = 8  # of grey between tiles, so that no body seems to go on into the next

Rectangle = tuple[int, int, int, int]
Rows = list[list[Crop]]


class Tile(NamedTuple):
    source: Rectangle
    """x, y, w, h in the frame."""
    target: Rectangle
    """x, y, w, h in the mosaic."""


class Mosaic(NamedTuple):
    size_px: Size
    tiles: list[Tile]


class _Packing(NamedTuple):
    rows: Rows
    size_px: Size

    @property
    def area(self) -> int:
        return math.prod(self.size_px)


def mosaics_of(crops: list[Crop], frame_px: Size, input_px: Size | None) -> list[Mosaic]:
    """Each crop joins the first call that it makes dearer by less than a call of its own would cost."""
    calls: list[_Packing] = []
    for crop in sorted(crops, key=lambda crop: -crop.size[1]):
        alone = _Packing([[crop]], input_px or _free_size(crop.size))
        for index, call in enumerate(calls):
            shared = _packed([each for row in call.rows for each in row] + [crop], input_px)
            if shared and shared.area <= call.area + alone.area + CALL_AREA_PX:
                calls[index] = shared
                break
        else:
            calls.append(alone)
    return [_filled(call, frame_px) for call in calls]


def _free_size(needed: np.ndarray) -> Size:
    width, height = np.ceil(np.maximum(needed.round(), LEAST_CALL_PX) / STEP_PX).astype(int) * STEP_PX
    return int(width), int(height)


def _packed(crops: list[Crop], input_px: Size | None) -> _Packing | None:
    """The smallest arrangement in rows, if any fits into one call. The crops come tallest first."""
    packings = []
    sizes = [(crop.size + GAP_PX).tolist() for crop in crops]
    for per_row in range(len(crops), 0, -1):
        starts = range(0, len(crops), per_row)
        width = max(sum(size[0] for size in sizes[start : start + per_row]) for start in starts) - GAP_PX
        height = sum(sizes[start][1] for start in starts) - GAP_PX
        size = input_px or _free_size(np.array([width, height]))
        if input_px:
            fits = width <= size[0] and height <= size[1]
        else:
            fits = math.prod(size) <= MOST_MOSAIC_AREA_PX and max(size) <= MOST_ASPECT * min(size)
        if fits:
            packings.append(_Packing([crops[start : start + per_row] for start in starts], size))
    return min(packings, key=lambda packing: packing.area, default=None)


def _filled(call: _Packing, frame_px: Size) -> Mosaic:
    """Spare pixels are shared out, and each crop grows into its share."""
    tiles = []
    heights = [row[0].size[1] for row in call.rows]
    for row, (y, height) in zip(call.rows, _shares(heights, call.size_px[1]), strict=True):
        widths = [crop.size[0] for crop in row]
        for crop, (x, width) in zip(row, _shares(widths, call.size_px[0]), strict=True):
            tiles.append(_tile(crop, (x, y, width, height), frame_px))
    return Mosaic(call.size_px, tiles)


def _shares(needed: list[float], whole: int) -> list[tuple[int, int]]:
    """The start and the length of each."""
    lengths = np.add(needed, (whole + GAP_PX - sum(needed)) / len(needed))
    edges = np.rint(np.cumsum([0, *lengths])).astype(int)
    return list(zip(edges[:-1].tolist(), np.maximum(np.diff(edges) - GAP_PX, 1).tolist(), strict=True))


def _tile(crop: Crop, cell: Rectangle, frame_px: Size) -> Tile:
    room, needed = np.array(cell[2:]), crop.last - crop.first
    # Where the frame is too small to fill the cell, enlarging does.
    scale = min(max(crop.scale, min(*room / frame_px, MOST_ZOOM)), *room / needed)
    size = np.clip(np.rint(room / scale), needed, frame_px)
    first = np.clip(crop.first - (size - needed) // 2, 0, frame_px - size)
    x, y, w, h, across, down = map(int, [*first, *size, *np.clip(np.rint(size * scale), 1, room)])
    return Tile((x, y, w, h), (cell[0], cell[1], across, down))
