"""From a BGR image to a network's input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crbtrack.opencv import cv2

PADDING_GREY = 114  # what every YOLO is trained with


@dataclass(frozen=True)
class Preprocessing:
    """Each channel becomes (value - mean) / spread, in 8-bit levels."""

    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    spread: tuple[float, ...] = (255.0, 255.0, 255.0)
    rgb: bool = True
    stretch: bool = False
    """Fill a fixed input by stretching, as DETRs are trained to expect, and not by padding."""
    step_px: int = 32
    """An input of free size is padded to a multiple of this."""
    least_px: int = 32

    def __call__(self, image: np.ndarray, input_px: tuple[int, int] | None) -> tuple[np.ndarray, np.ndarray]:
        """The (1, 3, height, width) input, and its pixels per pixel of the image, across and down."""
        size = np.array(image.shape[1::-1])
        if input_px is None:
            filled, whole = size, -(-np.maximum(size, self.least_px) // self.step_px) * self.step_px
        else:
            whole = np.array(input_px)
            filled = whole if self.stretch else np.maximum(np.rint(size * min(whole / size)), 1).astype(int)
        right, below = (whole - filled).tolist()
        picture = resized(image, (int(filled[0]), int(filled[1])))
        picture = cv2.copyMakeBorder(
            picture, 0, below, 0, right, cv2.BORDER_CONSTANT, value=[PADDING_GREY] * 3
        )
        planes = np.ascontiguousarray(picture.transpose(2, 0, 1)[:: -1 if self.rgb else 1], np.float32)
        planes -= np.array(self.mean, np.float32)[:, None, None]
        planes /= np.array(self.spread, np.float32)[:, None, None]
        return planes[None], filled / size

    def batch(self, images: Sequence[np.ndarray], input_px: tuple[int, int]) -> np.ndarray:
        """The (images, 3, height, width) input."""
        return np.concatenate([self(image, input_px)[0] for image in images])


# ImageNet's mean and spread, which nearly every pretrained backbone expects.
IMAGENET = Preprocessing((123.675, 116.28, 103.53), (58.395, 57.12, 57.375), stretch=True)


def resized(image: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    # Averaging, when shrinking, keeps fine texture from aliasing.
    shrinks = size_px[0] <= image.shape[1] and size_px[1] <= image.shape[0]
    return cv2.resize(image, size_px, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
