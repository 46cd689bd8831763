"""Tsai's camera model, as the PETS data sets store it, turned into OpenCV's."""

import numpy as np
from scipy.spatial.transform import Rotation

from crbtrack.errors import InputError
from crbtrack_calibration.cameras.foreign_files import Tree
from crbtrack_calibration.cameras.intrinsics import Intrinsics, frame_grid

CLOSE_ENOUGH_PX = 0.05  # where three radial terms do this well, the rational model's six are not needed


def tsai_pose(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """R, and T in the format's millimetres."""
    pose = tree.branch("Extrinsic")
    angles, shift = ([pose.number(kind + axis) for axis in "xyz"] for kind in "rt")
    return Rotation.from_euler("xyz", angles).as_matrix(), np.array(shift)


def tsai_lens(tree: Tree, size_px: tuple[int, int]) -> tuple[Intrinsics, float]:
    """The lens, and its largest error over the frame in pixels.

    Tsai's distortion runs the other way, ideal = distorted (1 + kappa1 r^2) with r on the sensor,
    so OpenCV's coefficients have to be fitted.
    """
    sensor, lens = tree.branch("Geometry"), tree.branch("Intrinsic")
    focal_mm, pitch_mm = lens.number("focal"), np.array([sensor.number("dpx"), sensor.number("dpy")])
    if min(focal_mm, *pitch_mm, lens.number("sx")) <= 0:
        raise InputError("focal, sx, dpx and dpy must be above 0.")
    focals = focal_mm / pitch_mm * [lens.number("sx"), 1]
    centre = [lens.number("cx"), lens.number("cy")]
    matrix = np.vstack([np.column_stack([np.diag(focals), centre]), [0, 0, 1]])

    pixels = frame_grid(size_px)
    distorted = (pixels - centre) / focals
    radii = np.linalg.norm(distorted, axis=1, keepdims=True)
    stretch = 1 + lens.number("kappa1") * (focal_mm * radii) ** 2
    if stretch.min() <= 0:
        raise InputError("kappa1 turns the image inside out.")
    powers, gain = (radii * stretch) ** [2, 4, 6], 1 / stretch

    fits = []
    for terms in (powers, np.hstack([powers, -gain * powers])):  # gain = (1 + k1..k3) / (1 + k4..k6)
        k = np.linalg.lstsq(terms * radii, ((gain - 1) * radii).ravel())[0]
        intrinsics = Intrinsics(size_px, matrix, np.insert(k, 2, [0, 0]))
        errors_px = intrinsics.posed().pixels_from_normalised(distorted * stretch) - pixels
        fits.append((intrinsics, float(np.linalg.norm(errors_px, axis=1).max())))
    return min(fits, key=lambda fit: max(fit[1], CLOSE_ENOUGH_PX))
