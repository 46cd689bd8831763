"""Running a detector on parts of a frame."""

import math
from collections.abc import Iterable

import numpy as np

from crbtrack.geometry.boxes import iou
from crbtrack.perception.detectors.crops import Size, Window, crops_for
from crbtrack.perception.detectors.mosaics import Mosaic, Tile, mosaics_of
from crbtrack.perception.detectors.protocol import Detector, image_size

CUT_PX = 4  # in the network's input: the box of a body that an edge cuts ends about this near to it
SAME_PERSON_IOU = 0.5  # one person's boxes from two crops differ more than a detector's own duplicates


def detect_in(
    detector: Detector, image: np.ndarray, windows: Iterable[Window]
) -> tuple[np.ndarray, np.ndarray]:
    """The people in these parts of the frame, as (n, 5) x, y, w, h, score, and the (m, 4) boxes searched.

    The searched boxes cover the windows, and are usually larger. Someone who is cut by the edge of one,
    unless that is the frame's edge too, is left out.
    """
    frame_px = image_size(image)
    found, searched = [], []
    for mosaic in _plan(detector, frame_px, windows):
        rows = detector(_painted(mosaic, image))
        found += [_in_frame(rows, tile, frame_px) for tile in mosaic.tiles]
        searched += [tile.source for tile in mosaic.tiles]
    return _without_duplicates(found), np.array(searched, float).reshape(-1, 4)


def cost(detector: Detector, frame_size_px: Size, windows: Iterable[Window]) -> float:
    """The network pixels that `detect_in` would take."""
    return float(sum(math.prod(mosaic.size_px) for mosaic in _plan(detector, frame_size_px, windows)))


def _plan(detector: Detector, frame_px: Size, windows: Iterable[Window]) -> list[Mosaic]:
    return mosaics_of(crops_for(windows, frame_px, detector.input_px), frame_px, detector.input_px)


def _painted(mosaic: Mosaic, image: np.ndarray) -> np.ndarray:
    from crbtrack.inference.pixels import PADDING_GREY, resized  # which imports OpenCV

    picture = np.full((*mosaic.size_px[::-1], 3), PADDING_GREY, np.uint8)
    for (x, y, w, h), (left, top, across, down) in mosaic.tiles:
        picture[top : top + down, left : left + across] = resized(image[y : y + h, x : x + w], (across, down))
    return picture


def _in_frame(rows: np.ndarray, tile: Tile, frame_px: Size) -> np.ndarray:
    """Those of a mosaic's detections that are whole in this tile, in the frame's pixels."""
    (origin, size), (corner, room) = np.reshape(tile.source, (2, 2)), np.reshape(tile.target, (2, 2))
    first = rows[:, :2] - corner
    last = first + rows[:, 2:4]
    inside = (first + last > 0) & (first + last < 2 * room)
    cut = ((first < CUT_PX) & (origin > 0)) | ((last > room - CUT_PX) & (origin + size < frame_px))
    first, last = (origin + np.clip(each, 0, room) * size / room for each in (first, last))
    return np.column_stack([first, last - first, rows[:, 4]])[(inside & ~cut).all(axis=1)]


def _without_duplicates(found: list[np.ndarray]) -> np.ndarray:
    """Non-maximum suppression between crops only: within one, the detector has told people apart."""
    rows = np.vstack([np.zeros((0, 5)), *found])
    order = np.argsort(-rows[:, 4], kind="stable")
    rows, crop = rows[order], np.repeat(np.arange(len(found)), [len(each) for each in found] or 0)[order]
    kept = np.ones(len(rows), bool)
    for index in range(len(rows)):
        if kept[index]:
            kept &= (crop == crop[index]) | (iou(rows[index, :4], rows[:, :4]) <= SAME_PERSON_IOU)
    return rows[kept]
