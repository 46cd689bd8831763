"""Which parts of a frame the detector is shown, and at what scale.

The constants were measured with DETR-R50 on labelled street, station and campus video.
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box

PERSON_PX = 192  # in the network's input; boxes fit worse below this, and no better above it
WIDE_WINDOW_AREA_PX = 100_000  # a window that would take more pixels than this is enlarged less,
WIDE_PERSON_PX = 96  # down to this height, which is enough in a large image
LEAST_PERSON_PX = 64  # rather than shrink people below this, a window is split among calls
MOST_ZOOM = 4.0  # further enlargement shows nothing new
MARGIN_HEIGHTS = 0.15  # round a window, in the person's heights: whoever touches a crop's edge counts as cut
OVERLAP_HEIGHTS = (1.0, 1.5)  # across and down, between a window's parts, so that one holds each body whole
MOST_PARTS = 6  # of one window; this bounds the time that a huge frame of tiny people can take
MOST_CALL_AREA_PX = 1344 * 800  # DETR's largest input in training; attention grows with the square of it

Size = tuple[int, int]


class Window(NamedTuple):
    box: Box
    """Pixels of the frame in which whole bodies are to be found."""
    person_px: float
    """The expected height there of the person who matters."""


class Crop(NamedTuple):
    first: np.ndarray
    last: np.ndarray
    """The top left and bottom right corners, in the frame."""
    scale: float
    """Network pixels per pixel of the frame."""

    @property
    def size(self) -> np.ndarray:
        """In network pixels."""
        return (self.last - self.first) * self.scale


def crops_for(windows: Iterable[Window], frame_px: Size, input_px: Size | None) -> list[Crop]:
    """Crops that cover the windows, each small enough for one call."""
    crops: list[Crop] = []
    for box, person_px in windows:
        if not (np.isfinite([*box, person_px]).all() and person_px > 0):
            raise InputError(f"A window needs a finite box and a positive height, not {box} and {person_px}.")
        if min(Box(*box).clipped(frame_px).size) > 0:
            corner, margin = np.array(box[:2], float), MARGIN_HEIGHTS * person_px
            first = np.maximum(np.floor(corner - margin), 0)
            last = np.minimum(np.ceil(corner + box[2:] + margin), frame_px)
            crops += _parts(Crop(first, last, _scale(last - first, person_px)), person_px, input_px)
    return _merged(crops, input_px)


def _scale(size: np.ndarray, person_px: float) -> float:
    affordable = math.sqrt(WIDE_WINDOW_AREA_PX / size.prod())
    return min(max(affordable, WIDE_PERSON_PX / person_px), PERSON_PX / person_px, MOST_ZOOM)


def _largest_scale(size: np.ndarray, input_px: Size | None) -> float:
    """At which so much of the frame fits into one call."""
    return math.sqrt(MOST_CALL_AREA_PX / size.prod()) if input_px is None else float(min(input_px / size))


def _parts(crop: Crop, person_px: float, input_px: Size | None) -> list[Crop]:
    """The crop, shrunk to fit one call, or the fewest overlapping parts that keep people large enough."""
    size, overlap = crop.last - crop.first, np.multiply(OVERLAP_HEIGHTS, person_px)
    enough = min(LEAST_PERSON_PX / person_px, crop.scale)

    def part_size(grid: Size) -> np.ndarray:
        return np.minimum(np.ceil(overlap + (size - overlap) / grid), size)

    def merit(grid: Size) -> tuple[float, int, float]:
        scale = _largest_scale(part_size(grid), input_px)
        return min(scale, enough), -math.prod(grid), scale

    grids = [(x, y) for x in range(1, MOST_PARTS + 1) for y in range(1, MOST_PARTS // x + 1)]
    grid = (1, 1) if _largest_scale(size, input_px) >= enough else max(grids, key=merit)
    part = part_size(grid)
    scale = min(crop.scale, _largest_scale(part, input_px))
    starts = map(np.linspace, crop.first, crop.last - part, grid)
    return [Crop(first, first + part, scale) for first in np.rint(list(itertools.product(*starts)))]


def _merged(crops: list[Crop], input_px: Size | None) -> list[Crop]:
    """Two crops become one where that takes no more pixels, and makes nobody smaller."""
    kept: list[Crop] = []
    while crops:
        crop = crops.pop()
        for index, other in enumerate(kept):
            first, last = np.minimum(crop.first, other.first), np.maximum(crop.last, other.last)
            both = Crop(first, last, max(crop.scale, other.scale))
            fits = both.scale <= _largest_scale(last - first, input_px)
            if fits and both.size.prod() <= crop.size.prod() + other.size.prod():
                del kept[index]
                crops.append(both)
                break
        else:
            kept.append(crop)
    return kept
