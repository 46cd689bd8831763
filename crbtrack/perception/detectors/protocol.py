"""What the rest of crbtrack knows of a person detector."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from crbtrack.errors import InputError

DetectorChoice: TypeAlias = str | Path | Callable[[np.ndarray], Any]


class Detector(Protocol):
    input_px: tuple[int, int] | None
    """Width and height of a fixed input, so that every call costs the same. None: cost follows the pixels."""

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """People in an 8-bit BGR image, as (n, 5) x, y, w, h, score. Several threads may call at once."""


def image_size(image: np.ndarray) -> tuple[int, int]:
    """Width and height of an image, which must be 8-bit BGR."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"A detector takes an 8-bit BGR image as an array, not {type(image).__name__}.")
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise InputError(f"A detector takes an 8-bit BGR image, not {image.dtype} of shape {image.shape}.")
    return image.shape[1], image.shape[0]
