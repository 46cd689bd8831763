"""One frame of a camera. It needs no OpenCV, since a camera may give only boxes."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
NO_IMAGE = np.zeros((0, 0, 3), np.uint8)


class Frame(NamedTuple):
    number: int
    """Counted from 1. Frames that a file has lost keep their numbers, so some may be skipped."""
    time_s: float
    image: np.ndarray


def no_pixels(size_px: tuple[int, int]) -> np.ndarray:
    """Stands for a picture that is on another computer. It has a width and a height, but no channels."""
    return np.zeros((size_px[1], size_px[0], 0), np.uint8)


def images_in(folder: Path) -> list[Path]:
    """In the order of their numbers, so that 2.jpg comes before 10.jpg."""
    paths = [p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith(".")]
    if not paths:
        raise InputError(f"{folder}: the folder holds no images.")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), path.name))
