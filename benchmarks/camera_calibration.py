"""Camera calibration's accuracy and speed, beside a plain OpenCV script.

Usage: python benchmarks/camera_calibration.py DATA
"""

import argparse
import json
import time
from pathlib import Path

import cv2
import numpy as np

from crbtrack.geometry.camera import Camera
from crbtrack_calibration.cameras.boards import Chessboard
from crbtrack_calibration.cameras.importing import Answers, import_camera
from crbtrack_calibration.cameras.intrinsics import frame_grid
from crbtrack_calibration.cameras.lens_fit import fit_lens
from crbtrack_calibration.cameras.storing import CameraEntry
from crbtrack_calibration.cameras.views import find_views


def with_crbtrack(images: list[np.ndarray]) -> tuple[np.ndarray, float]:
    fit = fit_lens(find_views([(str(n), image) for n, image in enumerate(images)], Chessboard(9, 6, 0.025)))
    return fit.intrinsics.K, fit.rms_px


def with_opencv(images: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The usual script: search at full size, refine in a fixed window, and calibrate."""
    board = np.float32([(x, y, 0) for y in range(6) for x in range(9)]) * 0.025
    views = []
    for grey in (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images):
        found, corners = cv2.findChessboardCorners(grey, (9, 6))
        if found:
            views.append(cv2.cornerSubPix(grey, corners, (11, 11), (-1, -1), (3, 30, 1e-3)))
    rms_px, matrix, *_ = cv2.calibrateCamera([board] * len(views), views, grey.shape[::-1], None, None)
    return matrix, rms_px


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    cv2.setNumThreads(1)
    folder = data / "cameras" / "opencv"
    storage = cv2.FileStorage(str(folder / "left_intrinsics.yml"), cv2.FILE_STORAGE_READ)
    reference = np.diag(storage.getNode("camera_matrix").mat())[:2]
    originals = [cv2.imread(str(path)) for path in sorted(folder.glob("left*.jpg"))]

    print("| 13 chessboard images | Method | Focal lengths off by | RMS | CPU time |\n|---|---|---|---|---|")
    for scale, name in ((1, "640 x 480"), (4, "enlarged to 2560 x 1920")):
        images = [cv2.resize(image, None, fx=scale, fy=scale) for image in originals]
        for method, calibrate in (("crbtrack", with_crbtrack), ("OpenCV script", with_opencv)):
            started = time.process_time()
            matrix, rms_px = calibrate(images)
            spent_s = time.process_time() - started
            off = np.abs(np.diag(matrix)[:2] / scale / reference - 1).max()
            print(f"| {name} | {method} | {off:.2%} | {rms_px:.2f} px | {spent_s:.2f} s |")

    scene = json.loads((data / "video" / "pets09" / "one-view.json").read_text())
    expected = Camera(**scene["cameras"]["view1"]["calibration"])
    files = [data / "cameras" / "tsai" / "View_001.xml"]
    camera = import_camera(files, CameraEntry(data / "no-site.toml", "view1"), Answers()).camera
    pixels = frame_grid(expected.size_px)
    floor_m = np.column_stack([expected.back_project(pixels), np.zeros(len(pixels))])
    gap_px = np.nanmax(np.linalg.norm(camera.project(floor_m) - expected.project(floor_m), axis=1))
    print(f"\nImported PETS View 1 is within {gap_px:.4f} px of the scene file's camera over the frame.")


if __name__ == "__main__":
    main()
