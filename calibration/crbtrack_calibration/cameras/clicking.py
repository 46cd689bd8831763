"""A page on which to click floor points. It is one file, and needs no server and no OpenCV window."""

import base64
from importlib.resources import files
from pathlib import Path

import numpy as np

from crbtrack.errors import file_path
from crbtrack.opencv import cv2
from crbtrack_calibration.tracing.pages import write_page
from crbtrack_calibration.tracing.plan_data import plan_data


def write_click_page(frame: np.ndarray, path: str | Path, site: str | Path | None = None) -> None:
    """With a site, places can be clicked on its plan too."""
    image = base64.b64encode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 95])[1]).decode()
    data: dict[str, object] = {"frame": f"data:image/jpeg;base64,{image}"}
    if site:
        plan = plan_data(file_path(site))
        data |= {"items": plan["items"], "pictures": plan["pictures"]}
    write_page(files(__package__) / "click_page.html", data, path)
