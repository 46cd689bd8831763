"""First boxes to suggest to someone who has only a video."""

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.opencv import cv2, require_contrib

SEARCHED_HEIGHT_PX = 900  # the detector's window is 128 px high, so this finds people a ninth as tall
BODY_IN_WINDOW = (0.55, 0.75)  # of its width and its height
MOST = 4


def suggest_boxes(image: np.ndarray) -> list[Box]:
    """The likeliest people by OpenCV's HOG detector, from left to right."""
    require_contrib("HOGDescriptor")
    detector = cv2.HOGDescriptor()
    detector.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
    zoom = SEARCHED_HEIGHT_PX / image.shape[0]
    if not 128 <= zoom * image.shape[1] <= 4 * SEARCHED_HEIGHT_PX:
        return []
    windows, margins = detector.detectMultiScale(cv2.resize(image, None, fx=zoom, fy=zoom), 0.3, scale=1.08)
    best = [Box(*np.divide(windows[index], zoom)) for index in np.argsort(-np.ravel(margins))[:MOST]]
    return sorted(Box.around(box.centre, np.multiply(box.size, BODY_IN_WINDOW)) for box in best)
