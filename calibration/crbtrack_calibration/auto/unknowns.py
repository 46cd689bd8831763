"""What is to be found, as one vector, and what is believed of it beforehand."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crbtrack.geometry.aiming import rotation_from_angles
from crbtrack.geometry.camera import Camera
from crbtrack.target import PERSON_HEIGHT_M
from crbtrack_calibration.cameras.intrinsics import Intrinsics

X, Y, Z, HEADING, TILT, ROLL = range(6)  # over the sheet, in metres and degrees
FOCAL, BEND, CENTRE_U, CENTRE_V = range(6, 10)  # log focal length and centre's offset, in diagonals; and k1
STATURE = 10  # people's mean height
WIDTH, FEET = (
    11,
    12,
)  # this recording's boxes: their log width over the usual, and the share they lack of feet
SHADOW = 13  # in dB: a tag is louder ahead of its wearer, which makes it seem to be early
OFFSET, COUNT = 14, 15  # of the clock, in seconds
PLACE, ANGLES, LENS = [X, Y, Z], [HEADING, TILT, ROLL], [FOCAL, BEND, CENTRE_U, CENTRE_V]
USUAL = np.array([0, 0, 3, 0, 20, 0, math.log(0.8), -0.08, 0, 0, PERSON_HEIGHT_M, -0.05, 0, 2.0, 0])
SIGMAS = np.array([30, 30, 10, 150, 40, 4, 0.7, 0.12, 0.015, 0.015, 0.05, 0.15, 0.02, 2.5, 10.0])
HELD = 1e-3  # of its sigma, for what is taken as known
K2_PER_K1_SQUARED = 0.7  # as in real lenses; with over 0.45, the image never folds


@dataclass(frozen=True, eq=False)
class Guess:
    size_px: tuple[int, int]
    values: np.ndarray
    prior: np.ndarray
    """The mean; NaN where no value is likelier than another."""
    sigmas: np.ndarray
    lens: Intrinsics | None = None
    """A known one, in place of that which the values describe."""

    @classmethod
    def knowing_nothing(cls, size_px: tuple[int, int]) -> "Guess":
        prior = USUAL.copy()
        prior[[X, Y, Z, HEADING, OFFSET]] = np.nan
        return cls(size_px, USUAL, prior, SIGMAS)

    def like(self, camera: Camera) -> "Guess":
        """At this camera's pose, with its lens."""
        (right, down, forward), values = camera.R, self.values.copy()
        angles = [np.arctan2(forward[1], forward[0]), -np.arcsin(forward[2]), np.arctan2(-right[2], -down[2])]
        values[PLACE], values[ANGLES] = camera.position_m, np.degrees(angles)
        return replace(self, values=values, lens=Intrinsics.of(camera))

    def moved(self, step: np.ndarray) -> "Guess":
        return replace(self, values=self.values + step)

    def at(self, indices: list[int], values: np.ndarray | list[float]) -> "Guess":
        return replace(self, values=_with(self.values, indices, values))

    def holding(self, indices: list[int], sigmas: np.ndarray | float | None = None) -> "Guess":
        """Believing these values, as they are now."""
        sigmas = HELD * SIGMAS[indices] if sigmas is None else sigmas
        prior = _with(self.prior, indices, self.values[indices])
        return replace(self, prior=prior, sigmas=_with(self.sigmas, indices, sigmas))

    def holds(self, index: int) -> bool:
        return bool(self.sigmas[index] < SIGMAS[index])

    @property
    def surprise(self) -> np.ndarray:
        """How far each value is from its prior, in sigmas."""
        return np.nan_to_num((self.values - self.prior) / self.sigmas)

    @cached_property
    def intrinsics(self) -> Intrinsics:
        if self.lens:
            return self.lens
        diagonal, k1 = math.hypot(*self.size_px), self.values[BEND]
        focal = diagonal * math.exp(self.values[FOCAL])
        u, v = np.divide(self.size_px, 2) + diagonal * self.values[[CENTRE_U, CENTRE_V]]
        matrix = np.array([[focal, 0, u], [0, focal, v], [0, 0, 1]])
        return Intrinsics(
            self.size_px, matrix, np.array([k1, K2_PER_K1_SQUARED * k1**2, 0, 0]), is_rough=True
        )

    @cached_property
    def camera(self) -> Camera:
        heading, tilt, roll = self.values[ANGLES]
        rotation = rotation_from_angles(heading, min(max(tilt, -90), 90), roll)
        return self.intrinsics.posed(rotation, -rotation @ self.values[PLACE])


def _with(vector: np.ndarray, indices: list[int], values: np.ndarray | list[float] | float) -> np.ndarray:
    changed = vector.copy()
    changed[indices] = values
    return changed
