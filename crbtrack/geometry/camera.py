"""A fixed, calibrated camera: the paper's Eq. 6, with lens distortion."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.geometry.aiming import camera_matrix, checked_fov_deg, rotation_along, rotation_from_angles
from crbtrack.geometry.lens import Lens, LensModel, Terms

NEAREST_DEPTH_M = 1e-3
ROTATION_TOLERANCE = 0.01  # lets through a matrix typed with three decimals
ROUNDING_PX = 2  # encoders make sides even
SHAPE_TOLERANCE = 0.01  # 2688 x 1520 has a sub-stream of 640 x 360; PAL's two widths differ by 2%

Optics = tuple[tuple[float, ...], tuple[float, ...], Terms, float]
"""For compiled loops: the rows of [R T], the first two of K, and the lens's terms and `max_radius`."""


@dataclass(frozen=True, eq=False)
class Camera:
    """`X_camera = R X_world + T_m`; the camera looks along +z, with x to the right and y down."""

    size_px: tuple[int, int]
    K: np.ndarray
    R: np.ndarray
    T_m: np.ndarray
    dist: np.ndarray = field(default_factory=lambda: np.zeros(0))
    lens_model: LensModel = "pinhole"
    floor: str | None = None
    """The id of the floor that it watches, if that is not the one under it."""
    clear: shapely.Geometry | None = field(default=None, repr=False)
    """In a `Sheet.view`: the part of the plane that no wall hides from it. None is all of it."""
    rough_lens: bool = False
    """Whether the lens was guessed, or fitted along with the pose. A later calibration then fits it anew."""
    lens: Lens = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for name, shape in (("K", (3, 3)), ("R", (3, 3)), ("T_m", (3,))):
            values = np.array(getattr(self, name), float).squeeze()
            if values.shape != shape or not np.isfinite(values).all():
                raise InputError(f"{name} must be {' x '.join(map(str, shape))} finite numbers.")
            object.__setattr__(self, name, values)
        if min(self.K[0, 0], self.K[1, 1]) <= 0 or self.K[1, 0] or self.K[2].tolist() != [0, 0, 1]:
            raise InputError("K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx and fy above 0.")
        if np.abs(self.R @ self.R.T - np.eye(3)).max() > ROTATION_TOLERANCE or np.linalg.det(self.R) < 0:
            raise InputError("R is not a rotation matrix.")
        object.__setattr__(self, "size_px", (int(self.size_px[0]), int(self.size_px[1])))
        object.__setattr__(self, "dist", np.array(self.dist, float).ravel())
        object.__setattr__(self, "lens", Lens(self.dist, self.lens_model))

    @classmethod
    def looking_at(
        cls, position_m: ArrayLike, target_m: ArrayLike, size_px: tuple[int, int], fov_deg: float
    ) -> "Camera":
        """An upright, distortion-free camera with this horizontal field of view."""
        position = np.asarray(position_m, float)
        forward = np.asarray(target_m, float) - position
        right = np.cross(forward, [0, 0, 1]) if forward[:2].any() else np.array([1.0, 0, 0])
        rotation = rotation_along(forward, right)
        return cls(size_px, camera_matrix(size_px, fov_deg), rotation, -rotation @ position)

    @classmethod
    def mounted(
        cls,
        position_m: ArrayLike,
        *,
        heading_deg: float,
        tilt_deg: float,
        fov_deg: float,
        size_px: tuple[int, int],
        roll_deg: float = 0.0,
        lens_model: LensModel = "pinhole",
    ) -> "Camera":
        """A rough camera: heading anticlockwise from +x, tilt down from level, horizontal field of view."""
        if np.shape(position_m) != (3,):
            raise InputError("position_m must be x, y and z.")
        matrix = camera_matrix(size_px, checked_fov_deg(fov_deg, lens_model), lens_model)
        rotation = rotation_from_angles(heading_deg, tilt_deg, roll_deg)
        translation_m = -rotation @ np.asarray(position_m, float)
        return cls(size_px, matrix, rotation, translation_m, lens_model=lens_model, rough_lens=True)

    def at_size(self, size_px: tuple[int, ...], what: str = "The frame") -> "Camera":
        """This camera for the same picture at another width and height, such as a sub-stream's."""
        size_px = (int(size_px[0]), int(size_px[1]))
        if size_px == self.size_px:
            return self
        if not is_same_shape(self.size_px, size_px):
            raise InputError(
                f"{what} is {size_px[0]} x {size_px[1]} px, but the camera was calibrated at "
                f"{self.size_px[0]} x {self.size_px[1]} (size_px), which is another shape."
            )
        return replace(self, size_px=size_px, K=pixel_scaling(self.size_px, size_px) @ self.K)

    @cached_property
    def position_m(self) -> np.ndarray:
        return -np.linalg.solve(self.R, self.T_m)

    @cached_property
    def optics(self) -> Optics:
        pose = np.column_stack([self.R, self.T_m]).ravel().tolist()
        return tuple(pose), tuple(self.K[:2].ravel().tolist()), self.lens.terms, self.lens.max_radius

    def camera_from_world(self, points_m: ArrayLike) -> np.ndarray:
        return np.asarray(points_m, float) @ self.R.T + self.T_m

    def pixels_from_normalised(self, points: np.ndarray) -> np.ndarray:
        return self.lens.distort(points) @ self.K[:2, :2].T + self.K[:2, 2]

    def normalised_from_pixels(self, pixels: ArrayLike) -> np.ndarray:
        distorted = (np.asarray(pixels, float) - self.K[:2, 2]) @ np.linalg.inv(self.K[:2, :2]).T
        return self.lens.undistort(distorted)

    def project(self, points_m: ArrayLike) -> np.ndarray:
        """Pixels (..., 2) of world points (..., 3); NaN behind the camera or past the lens model's range."""
        normalised = self.normalise(points_m)
        in_range = (normalised**2).sum(axis=-1, keepdims=True) <= self.lens.max_radius**2
        return np.where(in_range, self.pixels_from_normalised(normalised), np.nan)

    def normalise(self, points_m: ArrayLike) -> np.ndarray:
        """World points on the plane (x/z, y/z); NaN behind the camera."""
        local = self.camera_from_world(points_m)
        return local[..., :2] / np.where(local[..., 2:] >= NEAREST_DEPTH_M, local[..., 2:], np.nan)

    def sees(self, points_m: ArrayLike) -> np.ndarray:
        """Whether each world point falls inside the frame."""
        pixels = self.project(points_m)
        return np.asarray(((pixels >= 0) & (pixels <= self.size_px)).all(axis=-1))

    def is_clear(self, xy_m: ArrayLike) -> np.ndarray:
        """Whether each place (..., 2) is on its storey, with no wall in the way: the one visibility test."""
        xy = np.asarray(xy_m, float)
        if self.clear is None:
            return np.ones(xy.shape[:-1], bool)
        shapely.prepare(self.clear)
        return shapely.intersects_xy(self.clear, xy[..., 0], xy[..., 1])

    def clear_part(self, floor: shapely.Geometry) -> shapely.Geometry:
        """The part of a floor region that `is_clear`."""
        return floor if self.clear is None else floor.intersection(self.clear)

    def back_project(self, pixels: ArrayLike, height_m: float = 0.0) -> np.ndarray:
        """Floor coordinates (..., 2) where each pixel's ray is at this height; NaN past the horizon."""
        return self.floor_from_normalised(self.normalised_from_pixels(pixels), height_m)

    def floor_from_normalised(self, normalised: np.ndarray, height_m: float = 0.0) -> np.ndarray:
        rays = (
            np.concatenate([normalised, np.ones_like(normalised[..., :1])], axis=-1) @ np.linalg.inv(self.R).T
        )
        rise = height_m - self.position_m[2]
        reach = rise / np.where(rays[..., 2:] * rise > 0, rays[..., 2:], np.nan)
        return self.position_m[:2] + reach * rays[..., :2]

    def check_frame(self, frame: object, name: str = "The frame") -> np.ndarray:
        """The frame as 8-bit BGR, if it has the size that this camera was calibrated at."""
        if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8 or frame.ndim not in (2, 3):
            kind = (
                f"{frame.dtype} of shape {frame.shape}"
                if isinstance(frame, np.ndarray)
                else repr(type(frame))
            )
            raise InputError(f"{name} must be an 8-bit image array, not {kind}.")
        if frame.shape[1::-1] != self.size_px:
            raise InputError(
                f"{name} is {frame.shape[1]} x {frame.shape[0]} px, but the camera was calibrated at "
                f"{self.size_px[0]} x {self.size_px[1]} (size_px)."
            )
        if frame.ndim == 2 or frame.shape[2] < 3:
            return np.repeat(np.atleast_3d(frame)[..., :1], 3, axis=2)
        return np.ascontiguousarray(frame[..., :3])


def is_same_shape(size_px: tuple[int, ...], other_px: tuple[int, ...]) -> bool:
    """Whether the one picture can be the other scaled, given how encoders round."""
    if min(*size_px, *other_px) < 1:
        return False
    small, large = sorted((size_px, other_px))
    across, down = np.divide(small, large)
    if abs(across - down) * min(large) <= ROUNDING_PX:
        return True
    # With one side unchanged, as from 1920 x 1080 to 1920 x 1088, the picture is padded or cut.
    return bool(1 not in (across, down) and abs(across / down - 1) <= SHAPE_TOLERANCE)


def pixel_scaling(from_px: tuple[int, ...], to_px: tuple[int, ...]) -> np.ndarray:
    """The matrix (3, 3) from a picture's pixels to a scaled copy's. Pixel centres are whole numbers."""
    x, y = np.divide(to_px, from_px)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
