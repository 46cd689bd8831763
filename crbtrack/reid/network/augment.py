"""Random changes to training windows, which keep who the person is."""

import math

import numpy as np

from crbtrack.inference.pixels import IMAGENET
from crbtrack.opencv import cv2
from crbtrack.reid.embedding import VIDEO
from crbtrack.reid.network.inputs import Window

SHIFT, ZOOM = 1 / 16, 0.08  # of the crop's width and size: about a detector's error
GAIN = 0.15  # cameras differ in exposure
ERASED_SHARE = (0.02, 0.3)  # of the area, in half of the pictures, as if something stood in front
ERASED_ASPECT = 1.2  # the most, as a logarithm


def varied_window(window: Window, share: float, rng: np.random.Generator) -> Window:
    """A random stretch of it, the video mirrored half the time."""
    varied = {}
    for modality, array in window.items():
        steps = max(round(share * len(array)), 1)
        array = array[rng.integers(len(array) - steps + 1) :][:steps]
        varied[modality] = array[:, :, ::-1] if modality == VIDEO and rng.random() < 0.5 else array
    return varied


def varied_picture(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shifted, zoomed, lit differently and perhaps partly erased."""
    size = np.array(picture.shape[1::-1])
    zoom, gain, aspect = np.exp(rng.uniform(-1, 1, 3) * (ZOOM, GAIN, ERASED_ASPECT))
    shift = (1 - zoom) * (size - 1) / 2 + rng.uniform(-SHIFT, SHIFT, 2) * size[0]
    moving = np.column_stack([zoom * np.eye(2), shift])
    picture = cv2.warpAffine(np.ascontiguousarray(picture), moving, size, borderMode=cv2.BORDER_REPLICATE)
    picture = cv2.convertScaleAbs(picture, alpha=gain)
    if rng.random() < 0.5:
        area = rng.uniform(*ERASED_SHARE) * size.prod()
        width, height = np.minimum([math.sqrt(area / aspect), math.sqrt(area * aspect)], size).astype(int)
        x, y = rng.integers(size - (width, height) + 1)
        picture[y : y + height, x : x + width] = IMAGENET.mean
    return picture
