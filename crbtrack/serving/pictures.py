"""Pictures for the page, as JPEG. Pillow makes them, since `locate` needs no OpenCV."""

import io
import logging

import numpy as np
from PIL import Image, ImageDraw

from crbtrack.errors import InputError
from crbtrack.fusion.results import Track
from crbtrack.geometry.building import Picture
from crbtrack.io.plan_picture import read_plan

FRAME_SIDE_PX, PLAN_SIDE_PX = 1000, 4000
COLOURS = {"tracked": (0, 230, 118), "coasting": (255, 179, 0)}

logger = logging.getLogger(__name__)


def frame_jpeg(image: np.ndarray, track: Track) -> bytes:
    """A BGR or grey frame, with one tag's box."""
    height, width = image.shape[:2]
    if image.ndim == 3:
        picture = Image.frombuffer("RGB", (width, height), np.ascontiguousarray(image), "raw", "BGR")
    else:
        picture = Image.fromarray(image).convert("RGB")
    factor = -(-max(width, height) // FRAME_SIDE_PX)
    picture = picture.reduce(factor)
    x, y, w, h = (side / factor for side in track.box)
    pen, line_px = ImageDraw.Draw(picture), max(picture.width // 200, 2)
    for colour, inside_px in (((0, 0, 0), 1), (COLOURS[track.state], 0)):  # an edge, for any background
        out_px = line_px + inside_px
        corners = (x - out_px, y - out_px, x + w + out_px, y + h + out_px)
        pen.rectangle(corners, outline=colour, width=line_px + 2 * inside_px)
    return _jpeg(picture, 80)


def plan_jpeg(picture: Picture) -> bytes | None:
    try:
        return _jpeg(read_plan(picture.path, PLAN_SIDE_PX)[0], 90)
    except InputError as error:
        logger.warning("%s The page is drawn without it.", error)
        return None


def _jpeg(picture: Image.Image, quality: int) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()
