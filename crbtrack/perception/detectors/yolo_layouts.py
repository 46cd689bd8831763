"""The outputs of the YOLO family: one table, with a row or a column for each grid cell or each box."""

from collections.abc import Callable, Mapping

import numpy as np

from crbtrack.inference.pixels import Preprocessing
from crbtrack.perception.detectors.detr_layouts import UNIT, WEAK_SIGMOID
from crbtrack.perception.detectors.network import Layout, Outputs, from_centres, from_corners

WEAK = 0.1  # the least score that ByteTrack uses of a YOLO
STRIDES_PX = [(8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32)]  # usual, P6, P2 and tiny models
ANCHORS = 3  # in each cell of YOLOv5 and v7
BEST_BOXES = 300  # that an end-to-end model gives; some small inputs happen to have as many cells
LARGEST_OFFSET = 4  # YOLOX's median raw centre is near 0.5 cells; in pixels it is half the input
LARGEST_RELATIVE = 1.5  # coordinates that are all below this are fractions of the image

RGB = Preprocessing(least_px=128)  # an end-to-end model needs as many cells as it gives boxes
RAW_BGR = Preprocessing(spread=(1.0, 1.0, 1.0), rgb=False)

Reader = Callable[[np.ndarray, np.ndarray, list[int]], np.ndarray]


def _grid_columns(table: np.ndarray, size: np.ndarray, people: list[int]) -> np.ndarray:
    return from_centres(table[:4].T, table[4:][people].max(axis=0))


def _grid_rows(table: np.ndarray, size: np.ndarray, people: list[int]) -> np.ndarray:
    return from_centres(table, table[:, 4] * table[:, np.add(people, 5)].max(axis=1))


def _anchor_rows(table: np.ndarray, size: np.ndarray, people: list[int]) -> np.ndarray:
    # With one class, YOLOv5 and v7 do not train the class's score.
    return from_centres(table, table[:, 4]) if table.shape[1] == 6 else _grid_rows(table, size, people)


def _raw_grid_rows(table: np.ndarray, size: np.ndarray, people: list[int]) -> np.ndarray:
    cells = []
    for stride in _strides(len(table), size):
        down, across = np.indices(-(-size[::-1] // stride)).reshape(2, -1)
        cells.append(np.column_stack([across, down, np.full_like(down, stride)]))
    corner, strides = np.hsplit(np.vstack(cells), [2])
    boxes = np.hstack([table[:, :2] + corner, np.exp(table[:, 2:4].astype(float))]) * strides
    return from_centres(boxes, _grid_rows(table, size, people)[:, 4])


def _end_to_end(table: np.ndarray, size: np.ndarray, people: list[int]) -> np.ndarray:
    return from_corners(table, table[:, 4])[np.isin(table[:, 5], people)]


def _v7_end_to_end(table: np.ndarray, size: np.ndarray, people: list[int]) -> np.ndarray:
    return from_corners(table[:, 1:5], table[:, 6])[np.isin(table[:, 5], people)]


def _queries(table: np.ndarray, size: np.ndarray, people: list[int]) -> np.ndarray:
    boxes = table[:, :4] * np.tile(size, 2)
    if _has_class_column(table):  # newer exports pick the class themselves
        return from_centres(boxes, table[:, 4])[np.isin(table[:, 5], people)]
    return from_centres(boxes, table[:, np.add(people, 4)].max(axis=1))


def _layout(
    read: Reader, count: Callable[[np.ndarray], int | None], feed: Preprocessing = RGB, weak: float = WEAK
) -> Layout:
    return Layout(
        feed,
        lambda outputs, size, people: read(_table(outputs), size, people),
        lambda outputs: count(_table(outputs)),
        weak,
    )


YOLO_LAYOUTS = {
    "yolov5": _layout(_anchor_rows, lambda table: table.shape[1] - 5),
    "yolov8": _layout(_grid_columns, lambda table: len(table) - 4),
    "yolo-end-to-end": _layout(_end_to_end, lambda table: None),
    "yolov7-end-to-end": _layout(_v7_end_to_end, lambda table: None),
    "yolox": _layout(_raw_grid_rows, lambda table: table.shape[1] - 5, RAW_BGR),
    "yolox-decoded": _layout(_grid_rows, lambda table: table.shape[1] - 5, RAW_BGR),
    "ultralytics-rt-detr": _layout(
        _queries, lambda table: None if _has_class_column(table) else table.shape[1] - 4, UNIT, WEAK_SIGMOID
    ),
}
# Other makers' tables have the same shape and want other pixels, so the user has to vouch for these.
ONLY_BY_NAME = {"yolox-decoded"}


def yolo_candidates(outputs: Outputs, size: np.ndarray, metadata: Mapping[str, str]) -> list[str]:
    """The layouts that these outputs, of an input of this width and height, could be."""
    first, *others = outputs.values()
    named = "names" in metadata
    if any(other.ndim != 5 and not (named and other.ndim == 4) for other in others):
        return []  # only the heads' raw maps, or the prototypes of masks, may follow the table
    if first.ndim == 2:
        fits = first.shape[1] == 7 and _are_whole(first[:, [0, 5]]) and _are_scores(first[:, 6])
        return ["yolov7-end-to-end"] * fits
    if first.ndim != 3:
        return []
    table = first[0]
    rows, columns = table.shape
    if rows > 4 and _strides(columns, size) and _are_scores(table[4]):
        return ["yolov8"] * bool(table[:2].max() > LARGEST_RELATIVE)
    if columns < 5 or not _are_scores(table[:, 4]):
        return []
    gridded = columns > 5 and not (rows == BEST_BOXES and _has_class_column(table))
    if gridded and _strides(rows / ANCHORS, size):
        return ["yolov5"] * bool(table[:, :2].max() > LARGEST_RELATIVE)
    if gridded and _strides(rows, size):
        return ["yolox" if np.median(table[:, :2]) < LARGEST_OFFSET else "yolox-decoded"]
    if 0 < np.abs(table[:, :4]).max(initial=0) < LARGEST_RELATIVE:
        return ["ultralytics-rt-detr"] * named
    return ["yolo-end-to-end"] * _has_class_column(table if not named else table[:, :6])


def _table(outputs: Outputs) -> np.ndarray:
    first = next(iter(outputs.values()))
    return first[0] if first.ndim == 3 else first


def _strides(cells: float, size: np.ndarray) -> tuple[int, ...]:
    """Those of the grids that have so many cells in all, if there are such."""
    fitting = (each for each in STRIDES_PX if sum(np.prod(-(-size // stride)) for stride in each) == cells)
    return next(fitting, ())


def _has_class_column(table: np.ndarray) -> bool:
    return table.shape[1] == 6 and _are_whole(table[:, 5])


def _are_whole(values: np.ndarray) -> bool:
    return not (values % 1).any()


def _are_scores(values: np.ndarray) -> bool:
    # A fast sigmoid may overshoot by a rounding error.
    return bool((np.abs(values - 0.5) < 0.501).all())
