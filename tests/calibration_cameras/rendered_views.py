"""The product's own printable pages, photographed by a known camera through OpenCV's lens models."""

from functools import cache

import cv2
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy.spatial.transform import Rotation

from crbtrack.io.site_editor import SiteEditor
from crbtrack_calibration.cameras.intrinsics import Intrinsics

PINHOLE = Intrinsics(
    (640, 480),
    np.array([[520, 0, 326], [0, 524, 234], [0, 0, 1.0]]),
    np.array([-0.22, 0.07, 0.001, -0.001, 0]),
)
FISHEYE = Intrinsics(
    (640, 480),
    np.array([[270, 0, 316], [0, 271, 244], [0, 0, 1.0]]),
    np.array([0.02, -0.01, 0, 0]),
    "fisheye",
)


def printed(page, dpi=80):
    """A page's grey image, and the matrix that takes metres on it to that image's pixels."""
    page.set_dpi(dpi)
    canvas = FigureCanvasAgg(page)
    canvas.draw()
    image = np.asarray(canvas.buffer_rgba())[..., 0].copy()
    downward = np.array([[1, 0, -0.5], [0, -1, len(image) - 0.5], [0, 0, 1]])
    return image, downward @ page.axes[0].transData.get_matrix()


@cache
def rays_of(lens):
    pixels = np.stack(np.meshgrid(*map(np.arange, lens.size_px)), axis=-1).reshape(-1, 1, 2).astype(float)
    undistort = cv2.fisheye.undistortPoints if lens.lens_model == "fisheye" else cv2.undistortPoints
    normalised = undistort(pixels, lens.K, lens.dist).reshape(-1, 2)
    return np.column_stack([normalised, np.ones(len(normalised))]).astype(np.float32)


def photograph(lens, camera, sheet, corner_m=(0, 0), heading_deg=0, onto=None):
    """The sheet lying on the floor, with its origin at this place."""
    image, pixels_from_sheet = sheet
    placing = Rotation.from_euler("z", heading_deg, degrees=True).as_matrix()
    placing[:2, 2] = corner_m
    camera_from_sheet = np.column_stack([camera.R[:, :2], camera.T_m]) @ placing
    hits = rays_of(lens) @ (pixels_from_sheet @ np.linalg.inv(camera_from_sheet)).T.astype(np.float32)
    where = np.where(hits[:, 2:] > 1e-6, hits[:, :2] / hits[:, 2:].clip(1e-6), -9).reshape(
        *lens.size_px[::-1], 2
    )
    frame = np.full((*lens.size_px[::-1], 3), 150, np.uint8) if onto is None else onto
    colour = cv2.cvtColor(cv2.GaussianBlur(image, (0, 0), 1), cv2.COLOR_GRAY2BGR)
    return cv2.remap(colour, where.clip(-9, 9999), None, cv2.INTER_LINEAR, frame, cv2.BORDER_TRANSPARENT)


def hand_held(lens, sheet, count=8, tilt_deg=30, distance_m=0.42):
    """Views of an A4 board, tilted each way in turn and carried round the frame."""
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False):
        way = np.array([np.cos(angle), np.sin(angle), 0])
        turn = Rotation.from_rotvec(np.radians(tilt_deg) * way).as_matrix() @ np.diag([1, -1, -1])
        middle_m = way * [0.08, 0.05, 0] + [0, 0, distance_m]
        yield photograph(lens, lens.posed(turn, middle_m - turn @ [0.125, 0.0875, 0]), sheet)


def save_images(folder, images):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"{number}.png"), image)
    return sorted(folder.iterdir())


def site_with(path, lens, **pose):
    path.write_text(
        "# Measured on Monday.\n[area]\npolygon_m = [[0, 0], [10, 0], [10, 8], [0, 8]]  # walls\n"
    )
    editor = SiteEditor(path)
    keys = {"size_px": lens.size_px, "lens": lens.lens_model, "K": lens.K, "dist": lens.dist}
    editor.set_entry("camera", "hall", keys | pose)
    editor.save()
    return path
