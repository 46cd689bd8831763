"""One camera's entry in a site file."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.geometry.camera import Camera, is_same_shape
from crbtrack.geometry.sheet import Sheet
from crbtrack.io.site_building import building_of
from crbtrack.io.site_cameras import LENS_KEYS, POSE_KEYS, camera_keys, camera_of, has_lens
from crbtrack.io.site_editor import SiteEditor
from crbtrack.io.site_schema import CameraKeys
from crbtrack.io.unlisted_files import check_picture
from crbtrack.io.writing import file_stem
from crbtrack_calibration.cameras.intrinsics import Intrinsics
from crbtrack_calibration.check.findings import some

SAME_LENS_PX = 0.5  # less than a click's error, so a pose fitted to the one lens suits the other
FITTED_KEYS = (*LENS_KEYS, *POSE_KEYS)  # a lens and a pose hold only together


def picture_path(site_path: Path, *names: str) -> Path:
    """Beside the site file, and named after it. A user's own picture of that name is refused."""
    return check_picture(site_path.with_name("-".join([site_path.stem, *map(file_stem, names)]) + ".png"))


def _floor_key(camera: Camera) -> dict[str, object]:
    """A camera that names no floor leaves the stored one as it is."""
    return {} if camera.floor is None else {"floor": camera.floor}


def _part(camera: Camera, keys: Sequence[str]) -> dict[str, object]:
    return {key: value for key, value in camera_keys(camera).items() if key in keys}


class CameraEntry:
    """Reads `site`, which need not exist yet, and writes `out`, or `site` itself."""

    def __init__(self, site: str | Path, camera_id: str, out: str | Path | None = None) -> None:
        if not camera_id:
            raise InputError("A camera's id cannot be empty.")
        self.editor, self.id, self.target = SiteEditor(site), camera_id, Path(out or site)
        stored = (keys for keys in self.editor.keys.camera if keys.id == camera_id)
        self.keys = next(stored, CameraKeys.model_construct(id=camera_id))

    @cached_property
    def sheet(self) -> Sheet | None:
        """The site's storeys, if it has `[[floor]]`s."""
        if not self.editor.keys.floor:
            return None
        building = building_of(self.editor.keys, None, self.editor.path)
        return Sheet(building.floors, building)

    @property
    def has_intrinsics(self) -> bool:
        return has_lens(self.keys)

    def intrinsics(self) -> Intrinsics:
        if self.keys.K is not None and self.keys.size_px is None:
            raise InputError(
                f"{self.editor.path}: camera {self.id!r} has K but no size_px. Write in the size of the "
                "frame that K is for."
            )
        if not self.has_intrinsics:
            others = [camera.id for camera in self.editor.keys.camera if camera.id != self.id]
            raise InputError(
                f"{self.editor.path}: camera {self.id!r} has no K and size_px yet. Run `crbtrack calibrate "
                f"intrinsics` or `calibrate import` first.{' ' + suggest(self.id, others) if others else ''}"
            )
        return Intrinsics.of(camera_of(self.keys, self.editor.path, posed=False))

    def lens_to_start_from(self, new_lens: bool | None) -> Intrinsics | None:
        """The stored lens, unless there is none or a new one is wanted."""
        is_needed = new_lens is False or self.keys.K is not None  # a K with no size_px must not be lost
        return self.intrinsics() if not new_lens and (is_needed or self.has_intrinsics) else None

    def save_fitted(self, camera: Camera) -> list[str]:
        """A lens and pose from points, at the stored size if that is of their shape. Returns what to know."""
        keys, notes, notices = self.keys, [], []
        if keys.size_px and is_same_shape(keys.size_px, camera.size_px):
            camera = camera.at_size(keys.size_px)
        if keys.K is not None and not keys.rough_lens:
            notes.append(f"An earlier lens: {keys.lens}, K = {np.array(keys.K).tolist()}, dist = {keys.dist}")
            notices.append(
                f"The stored lens, with a focal length of {keys.K[0][0]:.0f} px, is replaced. It stays in "
                "the file as a comment."
            )
        others = [each.id for each in self.editor.keys.camera]
        if others and self.id not in others:
            notices.append(f"Camera {self.id!r} is new. The site also has {some(others)}.")
        self.save_camera(camera, notes)
        return notices

    def save_camera(self, camera: Camera, notes: Sequence[str] = ()) -> None:
        """Lens and pose together, in place of any rough keys. `notes` become comments.

        A camera whose lens was fitted along with its pose should have `rough_lens` set.
        """
        self._save(camera_keys(camera) | _floor_key(camera), notes)

    def save_pose(self, camera: Camera) -> None:
        self._save(_part(camera, POSE_KEYS) | _floor_key(camera))

    def save_intrinsics(self, intrinsics: Intrinsics, keep_pose: bool = False) -> str:
        """Returns what the user must know about the pose.

        A pose absorbs the errors of the lens that it was fitted with, and is wrong with another.
        """
        values = _part(intrinsics.posed(), LENS_KEYS)
        next_step, notes = "run `crbtrack calibrate extrinsics`", []
        if self.keys.position_m is not None:
            notice = f"The rough pose is kept. For a better one, {next_step}."
        elif self.keys.R is None or self.keys.T_m is None:
            notice = f"The camera has no pose yet: {next_step}."
        elif keep_pose or not self.has_intrinsics or self._is_same_lens(intrinsics):
            notice = "The stored pose is kept."
        else:
            for key in ("R", "T_m"):
                stale = np.array(getattr(self.keys, key)).tolist()
                notes.append(f"Fitted with an earlier lens: {key} = {stale}")
                values[key] = None
            notice = (
                "The stored pose was fitted with another lens, so it is stale, and is now only a comment in "
                f"the file: {next_step} again. If you know that it holds, use --keep-pose another time."
            )
        self._save(values, notes)
        return notice

    def _is_same_lens(self, intrinsics: Intrinsics) -> bool:
        try:
            return self.intrinsics().shift_px(intrinsics) <= SAME_LENS_PX
        except InputError:  # a broken lens must not stand in the way of its own repair
            return False

    def _save(self, values: dict[str, object], notes: Sequence[str] = ()) -> None:
        for key in (*FITTED_KEYS, "floor"):
            self.editor.depend_on("camera", self.id, key)
        self.editor.set_entry("camera", self.id, values, notes)
        self.editor.save(self.target)
