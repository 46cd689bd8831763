"""People's boxes with no detector and no camera model: upright shapes that differ from the median frame."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from scipy.ndimage import find_objects, label

from crbtrack.io.video import Frame
from crbtrack.opencv import cv2

LONG_SIDE_PX = 480
STRETCH_FRAMES, MEDIAN_OF = 160, 15  # share a background, which is the median of so many of them
DIFFERENT = 30  # grey levels; most shadows are fainter
JOINING_PX = (9, 3)  # the rows and columns across which the parts of a body are joined
SHORTEST_PX = 14
TRUNK = 0.3  # of a shape's fullest column: emptier ones are a shadow, a limb, or the gap to a neighbour
LIMBS = 1.3  # a box's width, in its trunk's
ASPECTS = (1.2, 6.0)  # a person's height over their width


def moving_boxes(frames: Iterable[Frame]) -> Iterator[tuple[float, np.ndarray]]:
    """Each frame's time and boxes (n, 4). Give about seven frames a second."""
    stretch: list[tuple[float, np.ndarray]] = []
    earlier: list[tuple[float, np.ndarray]] = []
    for frame in chain(frames, [None]):
        if frame:
            zoom = min(LONG_SIDE_PX / max(frame.image.shape), 1)
            stretch.append((frame.time_s, cv2.resize(frame.image, None, None, zoom, zoom, cv2.INTER_AREA)))
        if stretch and (not frame or len(stretch) == STRETCH_FRAMES):
            recent = [*earlier, *stretch][-STRETCH_FRAMES:]
            some = [image for _, image in recent[:: max(len(recent) // MEDIAN_OF, 1)]]
            background = np.sort(some, axis=0, kind="stable")[len(some) // 2]
            yield from ((time_s, _upright_shapes(image, background) / zoom) for time_s, image in stretch)
            earlier, stretch = stretch, []


def _upright_shapes(image: np.ndarray, background: np.ndarray) -> np.ndarray:
    differs = np.max(cv2.split(cv2.absdiff(image, background)), axis=0) > DIFFERENT
    mask = cv2.medianBlur(differs.view(np.uint8), 3)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones(JOINING_PX, np.uint8))
    _, shapes, statistics, _ = cv2.connectedComponentsWithStats(mask)
    boxes = []
    for number, (x, y, w, h, _) in enumerate(statistics.tolist()):
        if number == 0 or h < SHORTEST_PX:
            continue
        shape = shapes[y : y + h, x : x + w] == number
        columns = shape.sum(axis=0)
        for (trunk,) in find_objects(label(columns > TRUNK * columns.max())[0]):
            top, bottom = np.flatnonzero(shape[:, trunk].any(axis=1))[[0, -1]]
            width, height = LIMBS * (trunk.stop - trunk.start), bottom + 1 - top
            if height >= SHORTEST_PX and ASPECTS[0] < height / width < ASPECTS[1]:
                boxes.append((x + (trunk.start + trunk.stop - width) / 2, y + top, width, height))
    return np.reshape(boxes, (-1, 4))
