"""Finding people who do not move, with OpenCV's HOG detector at the sizes that geometry allows."""

import numpy as np
import shapely

from crbtrack.geometry.boxes import iou
from crbtrack.geometry.floor import inside
from crbtrack.opencv import cv2, require_contrib
from crbtrack.perception.background.places import Places

WINDOW_PX, PERSON_PX = (64, 128), 96  # the detector's window, and a person's height in it
SIZE_STEP = 1.12  # between the heights that are tried
SAME_OVERLAP = 0.3  # a weaker hit that overlaps a kept one by this much is the same person
SHORTEST_PX = 44  # smaller people lack the detail that the detector needs
# The stride in pixels, and the classifier's least margin. Where radio has narrowed the search, look harder.
WIDE_SEARCH, NARROW_SEARCH, NARROW_M2 = (8, 0.45), (4, 0.25), 25.0
MOST_UNLIKE = 0.12  # in heights, from any box that stands on the floor


def detect_people(image: np.ndarray, places: Places, floor: shapely.Geometry) -> np.ndarray:
    """Boxes (n, 4), best first, of people on this part of the floor."""
    require_contrib("HOGDescriptor")
    detector = cv2.HOGDescriptor()
    detector.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
    boxes = places.boxes[inside(floor, places.xy_m) & (places.boxes[:, 3] >= SHORTEST_PX)]
    stride, least_margin = NARROW_SEARCH if floor.area < NARROW_M2 else WIDE_SEARCH
    sizes, found = np.round(np.log(boxes[:, 3]) / np.log(SIZE_STEP)), []
    for size in np.unique(sizes):
        alike, height = boxes[sizes == size], SIZE_STEP**size
        centres, zoom = alike[:, :2] + alike[:, 2:] / 2, PERSON_PX / height
        reach = (np.array(WINDOW_PX) / 2 + 4) / zoom
        corner = centres.min(axis=0) - reach
        extent = np.ceil((centres.max(axis=0) + reach - corner) * zoom).astype(int)
        shrunk = (
            cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) if zoom < 1 else image
        )
        warp = np.column_stack([np.eye(2) * max(zoom, 1), -corner * zoom])
        strip = cv2.warpAffine(shrunk, warp, tuple(extent.tolist()), borderMode=cv2.BORDER_REPLICATE)
        points, margins = detector.detect(strip, hitThreshold=least_margin, winStride=(stride, stride))
        extent_px = np.array([height * np.median(alike[:, 2] / alike[:, 3]), height])
        for point, margin in zip(points, np.ravel(margins), strict=True):
            centre = corner + (point + np.array(WINDOW_PX) / 2) / zoom
            found.append((float(margin), np.array([*(centre - extent_px / 2), *extent_px])))
    kept: list[np.ndarray] = []
    for _, box in sorted(found, key=lambda hit: -hit[0]):
        if all(iou(box, other) < SAME_OVERLAP for other in kept) and places.nearest(box)[1] < MOST_UNLIKE:
            kept.append(box)
    return np.reshape(kept, (-1, 4))
