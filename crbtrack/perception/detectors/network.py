"""A neural network as a person detector, whichever library runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crbtrack.inference.pixels import Preprocessing
from crbtrack.opencv import cv2
from crbtrack.perception.detections import MOST_DETECTIONS
from crbtrack.perception.detectors.protocol import image_size

DUPLICATE_IOU = 0.7  # the usual limit; any lower, and people who walk abreast suppress each other

Outputs = Mapping[str, np.ndarray]


class Layout(NamedTuple):
    """How one family of networks is fed and read."""

    preprocessing: Preprocessing
    decode: Callable[[Outputs, np.ndarray, list[int]], np.ndarray]
    """From the outputs, the input's width and height, and the classes: x, y, w, h, score in input pixels."""
    class_count: Callable[[Outputs], int | None]
    min_score: float


@dataclass(eq=False)
class NetworkDetector:
    run: Callable[[np.ndarray], Outputs]
    layout: Layout
    people: list[int]
    min_score: float
    input_px: tuple[int, int] | None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        size = image_size(image)
        planes, scale = self.layout.preprocessing(image, self.input_px)
        rows = self.layout.decode(self.run(planes), np.array(planes.shape[:1:-1]), self.people)
        rows = rows[(rows[:, 4] >= self.min_score) & np.isfinite(rows).all(axis=1)].astype(float)
        first = np.clip(rows[:, :2] / scale, 0, size)
        last = np.clip((rows[:, :2] + rows[:, 2:4]) / scale, 0, size)
        rows = np.column_stack([first, last - first, rows[:, 4]])
        rows = rows[(rows[:, 2:4] >= 1).all(axis=1)]
        kept = cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, 4].tolist(), 0.0, DUPLICATE_IOU)
        return rows[np.array(kept, int).ravel()[:MOST_DETECTIONS]]


def from_centres(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.column_stack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, 2:4], scores])


def from_corners(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.column_stack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2], scores])
