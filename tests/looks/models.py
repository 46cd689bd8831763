"""Appearance models that need no training. Commands import them from a copy in the working folder."""

import numpy as np

from crbtrack.opencv import cv2
from crbtrack.reid import CropModel, OwnModel


def clothes_of(crops):
    """The colours of the chest and of the hips."""
    small = np.array([cv2.resize(crop, (15, 50)) for crop in crops])[:, :, 6:9]
    return (
        np.hstack([np.median(small[:, rows], axis=(1, 2)) for rows in (slice(12, 21), slice(27, 32))]) - 100
    )


def offset_clothes_of(crops):
    """Every cosine is above 0.99, as with a network whose features are all positive."""
    vectors = clothes_of(crops)
    return np.column_stack([vectors, 20 * np.linalg.norm(vectors, axis=1)])


clothes, offset_clothes = CropModel("clothes", clothes_of), CropModel("offset", offset_clothes_of)
radio_only = OwnModel("radio only", csi=lambda csi: [1.0])
