"""A `[[camera]]` table's lens and pose. Each is given either as matrices or roughly."""

from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.aiming import camera_matrix, checked_fov_deg, rotation_from_angles
from crbtrack.geometry.camera import Camera
from crbtrack.io.site_schema import CameraKeys

LENS_KEYS = ("size_px", "lens", "K", "dist", "rough_lens", "fov_deg")
ROUGH_POSE_KEYS = ("position_m", "heading_deg", "tilt_deg", "roll_deg")
POSE_KEYS = ("R", "T_m", *ROUGH_POSE_KEYS)


def has_lens(keys: CameraKeys) -> bool:
    return keys.size_px is not None and (keys.K is not None or keys.fov_deg is not None)


def lacks(keys: CameraKeys) -> str | None:
    """What the camera still needs, and how to get it."""
    rough_pose = [key for key in ROUGH_POSE_KEYS if getattr(keys, key) is not None]
    if rough_pose or keys.fov_deg is not None:
        missing = ["size_px"] if keys.size_px is None else []
        if keys.K is None and keys.fov_deg is None:
            missing.append("fov_deg")
        if keys.R is None or keys.T_m is None:
            missing += [key for key in ROUGH_POSE_KEYS[:3] if key not in rough_pose]
        remedy = f"write {'them' if missing[1:] else 'it'} in, or run `crbtrack calibrate extrinsics`"
        return f"{' and '.join(missing)}: {remedy}" if missing else None
    if not has_lens(keys):
        return (
            "K and size_px: run `crbtrack calibrate extrinsics`, `calibrate auto`, `calibrate intrinsics` "
            "or `calibrate import`"
        )
    if keys.R is None or keys.T_m is None:
        return "R and T_m: run `crbtrack calibrate extrinsics`"
    return None


def camera_of(keys: CameraKeys, path: Path, posed: bool = True) -> Camera:
    """If not `posed`, the camera's own frame is the world's."""
    assert keys.size_px is not None
    try:
        rotation, translation_m = _pose(keys) if posed else (np.eye(3), np.zeros(3))
        return Camera(
            keys.size_px,
            _matrix(keys),
            rotation,
            translation_m,
            np.array(keys.dist),
            keys.lens,
            keys.floor,
            rough_lens=keys.rough_lens or keys.fov_deg is not None,
        )
    except InputError as error:
        raise InputError(f"{path}: [[camera]] {keys.id}: {error}") from None


def camera_keys(camera: Camera) -> dict[str, Any]:
    """Every key of a lens and a pose. Those that the matrices replace are None."""
    return dict.fromkeys((*LENS_KEYS, *POSE_KEYS)) | {
        "size_px": camera.size_px,
        "lens": None if camera.lens_model == "pinhole" else camera.lens_model,
        "K": camera.K,
        "dist": camera.dist,
        "rough_lens": camera.rough_lens or None,
        "R": camera.R,
        "T_m": camera.T_m,
    }


def _matrix(keys: CameraKeys) -> np.ndarray:
    if keys.fov_deg is None or keys.size_px is None:
        return np.array(keys.K)
    if keys.K is not None or any(keys.dist):
        raise InputError("it has fov_deg, and also K or dist. Give the lens in one way only.")
    return camera_matrix(keys.size_px, checked_fov_deg(keys.fov_deg, keys.lens), keys.lens)


def _pose(keys: CameraKeys) -> tuple[np.ndarray, np.ndarray]:
    rough = [key for key in ROUGH_POSE_KEYS if getattr(keys, key) is not None]
    if not rough:
        return np.array(keys.R), np.array(keys.T_m)
    if keys.R is not None or keys.T_m is not None:
        raise InputError(f"it has {rough[0]}, and also R or T_m. Give the pose in one way only.")
    assert keys.heading_deg is not None and keys.tilt_deg is not None
    rotation = rotation_from_angles(keys.heading_deg, keys.tilt_deg, keys.roll_deg or 0.0)
    return rotation, -rotation @ np.array(keys.position_m)
