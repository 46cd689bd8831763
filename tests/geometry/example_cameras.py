"""Cameras with every kind of lens, and OpenCV's own projection to judge them by."""

from dataclasses import replace

import cv2
import numpy as np
from hypothesis import strategies as st

from crbtrack.geometry.camera import Camera

LENSES = {
    "none": {},
    "barrel": {"dist": [-0.16, 0.07, 0, 0, -0.02]},
    "folding": {"dist": [-0.3, 0.2, 0, 0, -0.09]},
    "folds inside the frame": {"dist": [-0.43, 0.61, 0.008, 0.002, -0.9]},
    "tangential": {"dist": [-0.28, 0.074, 0.01, -0.008]},
    "rational": {"dist": [0.6, -0.1, 0.001, 0.002, 0.01, 0.9, 0.02, 0.005]},
    "thin prism": {"dist": [0.1, 0.02, 0.001, 0.002, 0, 0, 0, 0, 0.004, -0.001, 0.003, 0.001]},
    "fisheye": {"dist": [0.02, -0.004, -0.002, 0.0002], "lens_model": "fisheye"},
}


def camera_with(lens, position_m=(0, 0, 3), target_m=(6, 2, 0)):
    fov_deg = 118 if lens == "fisheye" else 70  # of the ideal camera: the fisheye's corners pass 90 degrees
    return replace(Camera.looking_at(position_m, target_m, (768, 576), fov_deg), **LENSES[lens])


def between(low, high):
    return st.integers(round(low * 100), round(high * 100)).map(lambda hundredths: hundredths / 100)


cameras = st.builds(
    camera_with,
    st.sampled_from(sorted(LENSES)),
    st.tuples(between(-3, 3), between(-3, 3), between(1.2, 8)),
    st.tuples(between(-8, 8), between(-8, 8), between(0, 1.1)),
)


def opencv_pixels(camera, points_m):
    project = cv2.fisheye.projectPoints if camera.lens_model == "fisheye" else cv2.projectPoints
    dist = camera.dist if camera.dist.size else np.zeros(4)
    points = np.ascontiguousarray(points_m, float).reshape(-1, 1, 3)
    return project(points, cv2.Rodrigues(camera.R)[0], camera.T_m, camera.K, dist)[0].reshape(-1, 2)
