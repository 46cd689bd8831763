"""Reading the picture of a floor plan, as a browser would show it. It needs no OpenCV."""

import logging
import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from crbtrack.errors import InputError, file_path
from crbtrack.geometry.building import Picture

MOST_PIXELS = 160_000_000  # an A0 sheet at 300 dots an inch has 140 million
MAP_SIDE_PX = 1600  # no map is drawn larger
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
DRAWINGS = (".pdf", ".svg", ".eps", ".dwg", ".dxf")

logger = logging.getLogger(__name__)


def read_plan(path: str | Path, side_px: int) -> tuple[Image.Image, tuple[int, int]]:
    """The picture upright, in RGB on white and at most this long, and its upright size in the file."""
    path = file_path(path)
    too_large = f"{path}: it has more than {MOST_PIXELS // 10**6} million pixels. Save it smaller."
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() in DRAWINGS or file.read(5) == b"%PDF-":
                raise InputError(
                    f"{path}: a PDF or a vector drawing is not a picture. Export the plan as PNG, or take "
                    "a screenshot. For a PDF: pdftoppm -png -r 150 plan.pdf plan"
                )
            image: Image.Image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MOST_PIXELS:
                raise InputError(too_large)
            ImageOps.exif_transpose(image, in_place=True)
            size_px, image = image.size, _on_white(image)
            image.thumbnail((side_px, side_px), reducing_gap=1.0)
            return image.convert("RGB"), size_px
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or not PNG, JPEG, WebP, TIFF, BMP or GIF"
        raise InputError(f"{path}: the picture cannot be read: {cause}.") from None


def ink_of(picture: Picture | None) -> np.ndarray | None:
    """How much each pixel differs from the paper, from 0 to 255. None, with one warning, if it is unreadable.

    Maps draw this in grey, so that the plan shows through their colours and is not mistaken for them.
    """
    if picture is None:
        return None
    try:
        changed_ns = picture.path.stat().st_mtime_ns
    except (OSError, ValueError):
        changed_ns = 0
    return _ink(picture.path, changed_ns)


@lru_cache(maxsize=64)
def _ink(path: Path, changed_ns: int) -> np.ndarray | None:
    try:
        grey = np.asarray(read_plan(path, MAP_SIDE_PX)[0].convert("L"), np.float32)
    except InputError as error:
        logger.warning("%s Maps are drawn without it.", error)
        return None
    ink = np.abs(grey - np.median(grey))  # the paper may be dark, as a blueprint's is
    return (ink * (255 / max(ink.max(), 1))).astype(np.uint8)


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # more than 8 bits of grey, which Pillow would clip
        grey = np.asarray(image, np.float32)
        return Image.fromarray((grey * (255 / max(grey.max(), 1))).astype(np.uint8))
    if image.has_transparency_data:
        image, paper = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        paper.paste(image, mask=image)
        return paper
    if image.mode in ("L", "RGB"):  # converting would copy it
        return image
    return image.convert("L" if image.mode == "1" else "RGB")
