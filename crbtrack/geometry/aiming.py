"""A camera's matrices from what an installer knows: where it points, and its field of view."""

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.lens import LensModel

FOV_LIMITS_DEG = {"pinhole": (3, 170), "fisheye": (3, 360)}  # any less is probably in radians


def camera_matrix(size_px: tuple[int, int], fov_deg: float, lens_model: LensModel = "pinhole") -> np.ndarray:
    """K of an ideal lens that sees `fov_deg` from the frame's left edge to its right."""
    half_angle = np.radians(fov_deg / 2)
    focal = size_px[0] / 2 / (half_angle if lens_model == "fisheye" else np.tan(half_angle))
    return np.array([[focal, 0, size_px[0] / 2], [0, focal, size_px[1] / 2], [0, 0, 1]])


def checked_fov_deg(fov_deg: float, lens_model: LensModel) -> float:
    least, most = FOV_LIMITS_DEG.get(lens_model, FOV_LIMITS_DEG["pinhole"])
    if not least <= fov_deg <= most:
        wider = ' A wider one is lens = "fisheye".' if lens_model == "pinhole" and fov_deg > most else ""
        raise InputError(
            f"fov_deg of a {lens_model} lens is {least} to {most} degrees, not {fov_deg:g}.{wider}"
        )
    return fov_deg


def rotation_along(forward: np.ndarray, right: np.ndarray) -> np.ndarray:
    """R of a camera whose optical axis and image rows run these ways in the world."""
    rows = np.array([right, np.cross(forward, right), forward])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def rotation_from_angles(heading_deg: float, tilt_deg: float, roll_deg: float = 0.0) -> np.ndarray:
    """Heading is anticlockwise from +x, tilt is down from level, and roll is clockwise seen from behind."""
    if not -90 <= tilt_deg <= 90:
        raise InputError(
            f"tilt_deg is -90 to 90, where 0 is level and 90 is straight down, not {tilt_deg:g}."
        )
    heading, tilt, roll = np.radians([heading_deg, tilt_deg, roll_deg])
    forward = np.array([np.cos(tilt) * np.cos(heading), np.cos(tilt) * np.sin(heading), -np.sin(tilt)])
    level = np.array([np.sin(heading), -np.cos(heading), 0])
    return rotation_along(forward, np.cos(roll) * level + np.sin(roll) * np.cross(forward, level))
