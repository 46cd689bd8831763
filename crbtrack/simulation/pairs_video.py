"""The video half of a simulated pair: small crops that follow one walker."""

import numpy as np

from crbtrack.geometry.camera import Camera
from crbtrack.opencv import cv2
from crbtrack.simulation.backdrop import trace_backdrop
from crbtrack.simulation.figures import Walker, paint

CROP_PX = (32, 48)
CROP_HEIGHT_M = 2.2  # the same for everyone, as a calibrated camera can cut it, so height shows
CENTRE_JITTER_M, SCALE_ERROR = 0.015, 0.02  # a tracker's: the first in each frame, the second in each clip
SUPERSAMPLING = 2
NOISE_LEVELS = 2.0


def film_crops(
    camera: Camera, room_size_m: np.ndarray, walker: Walker, time_s: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """BGR crops at these times, in a room of random tint and light. The camera must have no distortion."""
    backdrop = trace_backdrop(camera, [0, 0, *room_size_m[:2]], (), int(rng.integers(2**32))).image
    backdrop = cv2.convertScaleAbs(backdrop * rng.uniform(0.6, 1.1, 3).astype(np.float32))
    joints = walker.joints(time_s)
    ranges_m = np.linalg.norm(joints - camera.position_m, axis=-1)
    centres_m = np.column_stack([walker.walk.at(time_s), np.full(len(time_s), 0.45 * CROP_HEIGHT_M)])
    centres_m += rng.normal(0, CENTRE_JITTER_M, centres_m.shape)
    size_px = (CROP_PX[0] * SUPERSAMPLING, CROP_PX[1] * SUPERSAMPLING)
    px_per_m = size_px[1] / CROP_HEIGHT_M * np.exp(rng.normal(0, SCALE_ERROR))
    views = _views_towards(camera, centres_m, px_per_m, size_px)
    points = (joints - camera.position_m) @ views.transpose(0, 2, 1)
    points = points[..., :2] / points[..., 2:]
    from_frame = views @ np.linalg.inv(camera.K @ camera.R)
    crops = []
    for index in range(len(time_s)):
        canvas = cv2.warpPerspective(backdrop, from_frame[index], size_px, borderMode=cv2.BORDER_REPLICATE)
        paint(canvas, points[index], ranges_m[index], px_per_m * walker.body.height_m, walker)
        crops.append(cv2.resize(canvas, CROP_PX, interpolation=cv2.INTER_AREA))
    lit = np.array(crops) * np.float32(rng.uniform(0.7, 1.15))
    lit += NOISE_LEVELS * rng.standard_normal(lit.shape, np.float32)
    return list(lit.round().clip(0, 255).astype(np.uint8))


def _views_towards(
    camera: Camera, centres_m: np.ndarray, px_per_m: float, size_px: tuple[int, int]
) -> np.ndarray:
    """Matrices (n, 3, 3) from world directions to the pixels of an upright view of each centre."""
    forward = centres_m - camera.position_m
    right = np.cross(forward, [0, 0, 1])
    axes = np.stack([right, np.cross(forward, right), forward], axis=1)
    axes /= np.linalg.norm(axes, axis=-1, keepdims=True)
    focal_px = px_per_m * np.linalg.norm(forward, axis=1)[:, None, None]
    across = focal_px * axes[:, :2] + np.divide(size_px, 2)[:, None] * axes[:, 2:]
    return np.concatenate([across, axes[:, 2:]], axis=1)
