"""One camera from other tools' files. What they leave unsaid is asked for, never guessed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.lens import LensModel
from crbtrack.io.text import read_text
from crbtrack_calibration.cameras.foreign_files import MAX_FILE_BYTES, parse_tree
from crbtrack_calibration.cameras.formats import Described, describe
from crbtrack_calibration.cameras.intrinsics import Intrinsics, size_text
from crbtrack_calibration.cameras.storeys import named_floor, placed, raised
from crbtrack_calibration.cameras.storing import CameraEntry
from crbtrack_calibration.check.camera_checks import HIGHEST_CAMERA_M, lens_findings

METRES_IN = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}


@dataclass(frozen=True)
class Answers:
    """The user's word on what a file may not say."""

    size_px: tuple[int, int] | None = None
    """The size of the images that the calibration was made from."""
    units: str | None = None
    lens_model: LensModel | None = None
    select: str | None = None
    rectified: bool = False
    resize_px: tuple[int, int] | None = None
    """The size to which the whole picture is scaled in the video."""
    from_floor: str | None = None
    """The floor on which the pose has z = 0, if its heights are not the building's."""


@dataclass(frozen=True)
class Imported:
    intrinsics: Intrinsics
    camera: Camera | None
    """None if the files hold no pose."""
    notes: list[str]


def import_camera(paths: Sequence[str | Path], entry: CameraEntry, answers: Answers) -> Imported:
    """The lens and the pose may be in separate files. With no lens among them, the site's own is used."""
    files = [(Path(path), _read(Path(path), entry.id, answers)) for path in paths]
    lenses = [(path, each) for path, each in files if each.K is not None]
    poses = [(path, each) for path, each in files if each.R is not None]
    for what, holders in (("lens", lenses), ("pose", poses)):
        if len(holders) > 1:
            raise InputError(
                f"{holders[0][0]} and {holders[1][0]} each hold a {what}. Import one camera at a time."
            )
    size_px = answers.size_px or (None if entry.has_intrinsics else entry.keys.size_px)
    questions = [
        *(f"{path}: {text}" for path, each in lenses for text in _lens_questions(each, size_px, answers)),
        *(f"{path}: {text}" for path, each in poses for text in _pose_questions(each, answers)),
    ]
    if questions:
        raise InputError("\n".join(questions))

    notes = [f"Read {path} as {each.format}." for path, each in files]
    notes += [note for _, each in files for note in each.notes]
    intrinsics = _intrinsics(*lenses[0], size_px, answers) if lenses else entry.intrinsics()
    if answers.resize_px:
        notes.append(f"Scaled from {size_text(intrinsics.size_px)} to {size_text(answers.resize_px)}.")
        intrinsics = intrinsics.resized(answers.resize_px)
    return Imported(intrinsics, _posed(*poses[0], intrinsics, answers, entry) if poses else None, notes)


def _read(path: Path, camera_id: str, answers: Answers) -> Described:
    text = read_text(path, MAX_FILE_BYTES)
    try:
        return describe(parse_tree(text), camera_id, answers.select, answers.rectified)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _lens_questions(lens: Described, size_px: tuple[int, int] | None, answers: Answers) -> list[str]:
    assert lens.dist is not None
    questions = []
    if lens.size_px is None and size_px is None:
        questions.append(
            "it does not give the image size. Give the calibration's own with --size WIDTHxHEIGHT."
        )
    if lens.size_px and size_px and lens.size_px != size_px and size_px != answers.resize_px:
        questions.append(
            f"it is for images of {size_text(lens.size_px)}, not {size_text(size_px)}. If your video is the "
            f"same picture scaled, not cropped, use --resize {size_px[0]}x{size_px[1]} in place of --size."
        )
    if len(lens.dist) == 4 and lens.lens_model is None and answers.lens_model is None:
        questions.append(
            "its four distortion coefficients could be k1, k2, p1, p2 or a fisheye's k1 to k4. "
            "Say which with --lens pinhole or --lens fisheye."
        )
    if lens.lens_model and answers.lens_model not in (None, lens.lens_model):
        questions.append(f"it describes a {lens.lens_model} lens, not a {answers.lens_model}. Drop --lens.")
    return questions


def _pose_questions(pose: Described, answers: Answers) -> list[str]:
    assert pose.R is not None and pose.T is not None
    if pose.units and answers.units not in (None, pose.units):
        return [f"a {pose.format} file is in {pose.units}, not {answers.units}. Drop --units."]
    if pose.units or answers.units in METRES_IN:
        return []
    height = -(pose.R.T @ pose.T)[2]
    heights = ", ".join(f"{height * metres:.4g} m with --units {name}" for name, metres in METRES_IN.items())
    return [
        f"it does not give its unit of length (WILDTRACK's is cm). The camera's height would be {heights}."
    ]


def _intrinsics(path: Path, lens: Described, size_px: tuple[int, int] | None, answers: Answers) -> Intrinsics:
    size_px, model = lens.size_px or size_px, lens.lens_model or answers.lens_model or "pinhole"
    assert size_px and lens.K is not None and lens.dist is not None
    try:
        intrinsics = Intrinsics.of(Intrinsics(size_px, lens.K, lens.dist, model).posed())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if mistakes := [finding.text for finding in lens_findings(intrinsics) if finding.level == "mistake"]:
        raise InputError(f"{path}: {mistakes[0]}")
    return intrinsics


def _posed(
    path: Path, pose: Described, intrinsics: Intrinsics, answers: Answers, entry: CameraEntry
) -> Camera:
    units = pose.units or answers.units
    assert units and pose.T is not None
    try:
        camera = intrinsics.posed(pose.R, np.multiply(pose.T, METRES_IN[units]))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    floor = named_floor(entry, answers.from_floor)
    if floor is None:
        assert entry.sheet is not None
        floor = entry.sheet.floors[entry.sheet.storey_under(camera.position_m)]
    camera = camera if answers.from_floor else raised(camera, -floor.z_m)
    if not 0 < (height_m := camera.position_m[2]) <= HIGHEST_CAMERA_M:
        if floor.z_m and not answers.from_floor:
            raise InputError(
                f"{path}: in {units}, it puts the camera at z = {height_m + floor.z_m:.4g} m, but the floor "
                f"{floor.id!r} is at {floor.z_m:g} m. If the file's z = 0 is on a floor, name that with "
                "--from-floor ID. Or else check --units."
            )
        raise InputError(
            f"{path}: in {units}, it puts the camera at a height of {height_m:.4g} m. Check --units, that "
            "z is up with the floor at 0, and that the pose is X_camera = R X_world + T, not its inverse."
        )
    return placed(camera, floor, entry)
