"""What each tool's file says about one camera. Whatever it leaves unsaid stays None."""

import re
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.camera import pixel_scaling
from crbtrack.geometry.lens import COEFFICIENT_COUNTS, LensModel
from crbtrack.io.site_schema import MAX_SIDE_PX
from crbtrack_calibration.cameras.foreign_files import Tree
from crbtrack_calibration.cameras.tsai import tsai_lens, tsai_pose

LENS_MODELS: dict[str, LensModel] = {
    **dict.fromkeys(["plumb_bob", "rational_polynomial", "radtan", "none"], "pinhole"),
    **dict.fromkeys(["equidistant", "equi", "fisheye"], "fisheye"),
}
MATRIX_KEYS = ("camera_matrix", "cameraMatrix", "K", "mtx", "M")
DISTORTION_KEYS = ("distortion_coefficients", "distCoeffs", "dist_coeffs", "dist_coeff", "dist", "D")
STEREO_KEYS = ("R1", "Q", "E", "F", "M2", "K2")
WORST_TSAI_ERROR_PX = 2.0
RAW_IMAGE_NOTE = "This is the lens of the raw image. For a rectified one, use --rectified."


@dataclass
class Described:
    format: str
    size_px: tuple[int, int] | None = None
    K: np.ndarray | None = None
    dist: np.ndarray | None = None
    lens_model: LensModel | None = None
    R: np.ndarray | None = None
    T: np.ndarray | None = None
    units: str | None = None
    notes: tuple[str, ...] = ()


def describe(tree: Tree, camera_id: str, select: str | None, rectified: bool) -> Described:
    """`select` names one camera of a file that holds several; failing that, `camera_id` may."""
    if names := [key for key in tree.nodes if re.fullmatch(r"cam\d+", key)]:
        tree = tree.branch(_choose(names, camera_id, select))
    if all(map(tree.find, ("width", "height", "K", "P"))):
        return _camera_info(tree, rectified)
    if rectified and not tree.find("projection_matrix"):
        raise InputError("--rectified needs a ROS file's projection_matrix.")
    if tree.find("Geometry"):
        return _tsai(tree)
    if tree.find("intrinsics", "distortion_coeffs"):
        return _kalibr(tree)
    return _opencv_or_ros(tree, camera_id, select, rectified)


def _choose(names: list[str], camera_id: str, select: str | None) -> str:
    if select is not None and select.lower() not in names:
        raise InputError(f"it has no camera {select!r}. {suggest(select, names)}")
    if select is None and len(names) > 1 and camera_id.lower() not in names:
        raise InputError(f"it holds {len(names)} cameras. Say which: --select {' or --select '.join(names)}.")
    return names[0] if len(names) == 1 else (select or camera_id).lower()


def _size(*sides: float) -> tuple[int, int]:
    if not all(side == round(side) and 0 < side <= MAX_SIDE_PX for side in sides):
        raise InputError(f"the image size cannot be {sides[0]:g} x {sides[1]:g} px.")
    return round(sides[0]), round(sides[1])


def _lens_model(tree: Tree) -> LensModel | None:
    if name := tree.word("distortion_model"):
        if name not in LENS_MODELS:
            raise InputError(f"distortion_model {name!r} is not supported. {suggest(name, LENS_MODELS)}")
        return LENS_MODELS[name]
    if tree.find("fisheye_model"):  # written by OpenCV's calibration tutorial
        return "fisheye" if tree.number("fisheye_model") else "pinhole"
    return None


def _tsai(tree: Tree) -> Described:
    sensor = tree.branch("Geometry")
    lens, error_px = tsai_lens(tree, _size(sensor.number("width"), sensor.number("height")))
    if not error_px <= WORST_TSAI_ERROR_PX:
        raise InputError(f"OpenCV's lens model misses this one by {error_px:.1f} px. Calibrate it afresh.")
    note = f"Tsai's distortion was refitted in OpenCV's form, to within {error_px:.3f} px over the frame."
    return Described("Tsai", lens.size_px, lens.K, lens.dist, "pinhole", *tsai_pose(tree), "mm", (note,))


def _kalibr(tree: Tree) -> Described:
    if (model := tree.word("camera_model")) != "pinhole":
        raise InputError(
            f"camera_model {model!r} is not supported. Calibrate with pinhole-radtan or pinhole-equi, "
            "or with `crbtrack calibrate intrinsics --lens fisheye`."
        )
    fx, fy, cx, cy = tree.numbers("intrinsics", 4)
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    size_px, dist = _size(*tree.numbers("resolution", 2)), tree.numbers("distortion_coeffs", 0, 4)
    described = Described("Kalibr", size_px, matrix, dist, _lens_model(tree))
    if key := tree.find("T_cam_imu", "T_imu_cam", "T_cn_cnm1"):
        described.notes = (f"{key} places the camera on its rig, not over your floor, so it is not used.",)
    return described


def _camera_info(tree: Tree, rectified: bool) -> Described:
    """A sensor_msgs/CameraInfo message. Its R rectifies a stereo pair, and is not a pose."""
    if not tree.number("width") or not tree.numbers("K", 9)[0]:
        raise InputError("it is from a camera that has not been calibrated: its size or its k is 0.")
    full_px = _size(tree.number("width"), tree.number("height"))
    roi = tree.branch("roi") if tree.find("roi") else Tree({})
    left, top, *sides = (
        roi.number(key) if roi.nodes else 0 for key in ("x_offset", "y_offset", "width", "height")
    )
    window_px = _size(*sides) if any(sides) else full_px
    if rectified and window_px != full_px:
        raise InputError(
            "its roi crops the image, so --rectified cannot place it. Import the raw image's lens."
        )
    bins = [max(int(tree.number(key)), 1) if tree.find(key) else 1 for key in ("binning_x", "binning_y")]
    size_px = _size(window_px[0] // bins[0], window_px[1] // bins[1])
    # K and P are for the whole sensor. The published image is its roi, binned.
    to_image = pixel_scaling((bins[0], bins[1]), (1, 1)) @ [[1, 0, -left], [0, 1, -top], [0, 0, 1]]
    if rectified:
        matrix = to_image @ tree.numbers("P", 12).reshape(3, 4)[:, :3]
        return Described("ROS", size_px, matrix, np.zeros(0), "pinhole")
    matrix, dist = (
        to_image @ tree.numbers("K", 9).reshape(3, 3),
        tree.numbers("D", *COEFFICIENT_COUNTS["pinhole"]),
    )
    return Described("ROS", size_px, matrix, dist, _lens_model(tree), notes=(RAW_IMAGE_NOTE,))


def _opencv_or_ros(tree: Tree, camera_id: str, select: str | None, rectified: bool) -> Described:
    described = Described("ROS" if tree.find("projection_matrix") else "OpenCV", lens_model=_lens_model(tree))
    if tree.find("image_width"):
        described.size_px = _size(tree.number("image_width"), tree.number("image_height"))
    elif key := tree.find("image_size", "imageSize", "cameraResolution"):
        described.size_px = _size(*tree.numbers(key, 2))

    pair = [number for number in "12" if tree.find(*(key + number for key in MATRIX_KEYS))]
    suffix = _choose(pair, camera_id, select) if pair else ""
    if rectified:
        described.K = tree.numbers("projection_matrix", 12).reshape(3, 4)[:, :3]
        described.dist, described.lens_model = np.zeros(0), "pinhole"
    elif key := tree.find(*(key + suffix for key in MATRIX_KEYS)):
        dist_key = tree.find(*(key + suffix for key in DISTORTION_KEYS)) or DISTORTION_KEYS[0]
        described.K = tree.numbers(key, 9).reshape(3, 3)
        described.dist = tree.numbers(dist_key, *COEFFICIENT_COUNTS["pinhole"])
        if described.format == "ROS":
            described.notes += (RAW_IMAGE_NOTE,)

    if turn_key := tree.find("rvec", "R", "rotation_matrix"):
        if tree.find(*STEREO_KEYS):
            described.notes += ("R and T join a stereo pair, not a camera to your floor: they are not used.",)
        else:
            turn = tree.numbers(turn_key, 3, 9)
            described.R = Rotation.from_rotvec(turn).as_matrix() if len(turn) == 3 else turn.reshape(3, 3)
            described.T = tree.numbers(tree.find("tvec", "T", "translation_vector") or "tvec", 3)
    if described.K is None and described.R is None:
        raise InputError(
            "no camera's lens or pose is in it. It should be an OpenCV file (camera_matrix, or rvec and "
            "tvec, as WILDTRACK's are), a ROS camera_info or ost.txt, a Kalibr camchain, or a Tsai XML file."
        )
    return described
