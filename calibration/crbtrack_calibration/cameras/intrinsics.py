"""A camera before it has a pose: its image size, focal lengths, centre and distortion."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.geometry.camera import Camera, pixel_scaling
from crbtrack.geometry.lens import LensModel


def frame_grid(size_px: tuple[int, int], count: int = 33) -> np.ndarray:
    """Pixels (count * count, 2) spread evenly over a frame, its corners included."""
    axes = (np.linspace(0, side - 1, count) for side in size_px)
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def size_text(size_px: tuple[int, ...]) -> str:
    return f"{size_px[0]} x {size_px[1]} px"


@dataclass(frozen=True, eq=False)
class Intrinsics:
    size_px: tuple[int, int]
    K: np.ndarray
    dist: np.ndarray
    lens_model: LensModel = "pinhole"
    is_rough: bool = False
    """As `Camera.rough_lens`."""

    @classmethod
    def of(cls, camera: Camera) -> "Intrinsics":
        return cls(camera.size_px, camera.K, camera.dist, camera.lens_model, camera.rough_lens)

    def posed(self, rotation: ArrayLike | None = None, translation_m: ArrayLike = (0, 0, 0)) -> Camera:
        """The camera with this R and T_m; with neither, one whose own frame is the world's."""
        matrix = np.eye(3) if rotation is None else np.asarray(rotation)
        return Camera(
            self.size_px,
            self.K,
            matrix,
            np.asarray(translation_m),
            self.dist,
            self.lens_model,
            rough_lens=self.is_rough,
        )

    @property
    def is_guess(self) -> bool:
        """Rough, or as people write one down and no measurement gives: centred, square and undistorted."""
        is_centred = np.abs(self.K[:2, 2] - np.divide(self.size_px, 2)).max() <= 1
        is_square = np.isclose(self.K[0, 0], self.K[1, 1], rtol=0.002)
        return self.is_rough or bool(is_centred and is_square and not self.dist.any())

    def resized(self, size_px: tuple[int, int]) -> "Intrinsics":
        """For the same picture scaled, not cropped, to another size."""
        return replace(self, size_px=size_px, K=pixel_scaling(self.size_px, size_px) @ self.K)

    def share_in_range(self) -> float:
        """How much of the frame the lens model can turn into rays."""
        return float(np.isfinite(self.posed().normalised_from_pixels(frame_grid(self.size_px))).mean())

    def shift_px(self, other: "Intrinsics") -> float:
        """The farthest that a ray's pixel moves if `other` takes this one's place."""
        if other.size_px != self.size_px:
            return float("inf")
        pixels = frame_grid(self.size_px)
        moved = other.posed().pixels_from_normalised(self.posed().normalised_from_pixels(pixels))
        return float(np.nanmax(np.linalg.norm(moved - pixels, axis=1), initial=0))

    def at_size(self, size_px: tuple[int, ...], name: object) -> "Intrinsics":
        """For a frame of the same shape, such as a sub-stream's."""
        return Intrinsics.of(self.posed().at_size(size_px, f"{name}: the frame"))
