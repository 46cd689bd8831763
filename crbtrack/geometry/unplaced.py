"""The camera of a video that comes with no site."""

from dataclasses import replace

import numpy as np

from crbtrack.geometry.camera import Camera


class UnplacedCamera(Camera):
    """Only its frames' size is known, and that from the first of them. No pixel has a place on the floor."""

    @classmethod
    def unsized(cls) -> Camera:
        return cls((1, 1), np.eye(3), np.eye(3), np.zeros(3))

    def at_size(self, size_px: tuple[int, ...], what: str = "The frame") -> Camera:
        return replace(self, size_px=(size_px[0], size_px[1]))

    def floor_from_normalised(self, normalised: np.ndarray, height_m: float = 0.0) -> np.ndarray:
        return np.full_like(normalised, np.nan)
