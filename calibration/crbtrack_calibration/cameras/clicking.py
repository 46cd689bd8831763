"""A page on which to click floor points. It is one file, and needs no server and no OpenCV window."""

import base64
from importlib.resources import files
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.atomic import write_text
from crbtrack.opencv import cv2


def write_click_page(frame: np.ndarray, path: str | Path) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the page's name must end in .html.")
    image = base64.b64encode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 95])[1]).decode()
    page = files(__package__).joinpath("click_page.html").read_text(encoding="utf-8")
    write_text(path, page.replace("FRAME_AS_BASE64", image))
