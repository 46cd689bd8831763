"""A walking body's joints in three dimensions. Pictures and simulated WiFi channels both follow them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.simulation.walks import WALKING_SPEED_M_S, Walk
from crbtrack.target import PERSON_HEIGHT_M

SIDES = ("left", "right")
LIMB_JOINTS = ("shoulder", "elbow", "hand", "hip", "knee", "ankle", "toe")
JOINTS = ("head", "neck", "pelvis", *(f"{side}_{joint}" for side in SIDES for joint in LIMB_JOINTS))

# Proportions, as shares of the body's height.
HEAD_RADIUS, NECK_RISE, HEAD_RISE = 0.062, 0.30, 0.408
UPPER_ARM, FOREARM, THIGH, SHIN, FOOT, ANKLE_HEIGHT = 0.18, 0.21, 0.25, 0.25, 0.09, 0.03
HALF_SHOULDERS, HALF_HIPS = 0.112, 0.055


@dataclass(frozen=True)
class Body:
    """What tells one walker's shape and motion from another's, whatever they wear."""

    height_m: float = PERSON_HEIGHT_M
    girth: float = 1.0
    """Times the average, for that height."""
    step_m: float = 0.72
    arm_swing_deg: float = 24.0
    elbow_bend_deg: float = 20.0
    knee_bend_deg: float = 55.0
    lean_deg: float = 3.0
    sway_m: float = 0.025

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Body":
        height_m = float(np.clip(rng.normal(PERSON_HEIGHT_M, 0.08), 1.5, 1.95))
        return cls(
            height_m,
            girth=rng.uniform(0.88, 1.25),
            step_m=height_m * rng.uniform(0.36, 0.47),
            arm_swing_deg=rng.uniform(10, 36),
            elbow_bend_deg=rng.uniform(8, 40),
            knee_bend_deg=rng.uniform(42, 66),
            lean_deg=rng.uniform(0, 7),
            sway_m=rng.uniform(0.01, 0.04),
        )

    def joints(self, walk: Walk, time_s: ArrayLike) -> np.ndarray:
        """World positions (..., len(JOINTS), 3) in metres; NaN while the walker is absent."""
        distance, speed, heading = walk.motion(time_s)
        phase, vigour = np.pi * distance / self.step_m, np.minimum(speed / (0.6 * WALKING_SPEED_M_S), 1)
        # The body's own axes are forward, left and up, from the pelvis.
        upright = _hanging(np.pi - np.radians(self.lean_deg) * vigour)
        limbs = [self._limbs(phase + lag, vigour, side, upright) for side, lag in ((1, 0), (-1, np.pi))]
        points = [HEAD_RISE * upright, NECK_RISE * upright, 0 * upright, *limbs[0], *limbs[1]]
        forward, left, up = np.moveaxis(self.height_m * np.stack(points, axis=-2), -1, 0)
        left = left + (self.sway_m * vigour * np.cos(phase))[..., None]
        up = up + ANKLE_HEIGHT * self.height_m - up.min(axis=-1, keepdims=True)  # a foot is on the floor
        cos, sin, xy = np.cos(heading)[..., None], np.sin(heading)[..., None], walk.at(time_s)
        return np.stack(
            [xy[..., :1] + cos * forward - sin * left, xy[..., 1:] + sin * forward + cos * left, up], axis=-1
        )

    def _limbs(
        self, phase: np.ndarray, vigour: np.ndarray, side: int, upright: np.ndarray
    ) -> list[np.ndarray]:
        """One side's LIMB_JOINTS, in shares of the height."""
        outward = np.array([0, side * self.girth, 0])
        reach = np.arcsin(min(self.step_m / 2 / ((THIGH + SHIN) * self.height_m), 1))
        bend = np.radians(self.knee_bend_deg) * vigour * np.maximum(np.cos(phase + 0.4), 0) ** 2
        thigh = reach * vigour * np.sin(phase) + 0.4 * bend  # the knee bends as the leg comes forward
        arm = -np.radians(self.arm_swing_deg) * vigour * np.sin(phase)
        shoulder, hip = (
            (NECK_RISE - 0.01) * upright + HALF_SHOULDERS * outward,
            0 * upright + HALF_HIPS * outward,
        )
        elbow = shoulder + UPPER_ARM * _hanging(arm) + 0.02 * outward
        hand = elbow + FOREARM * _hanging(arm + np.radians(self.elbow_bend_deg))
        knee = hip + THIGH * _hanging(thigh)
        ankle = knee + SHIN * _hanging(thigh - bend)
        return [
            shoulder,
            elbow,
            hand,
            hip,
            knee,
            ankle,
            ankle + FOOT * _hanging(np.pi / 2 + (thigh - bend) / 3),
        ]


def _hanging(angle: np.ndarray) -> np.ndarray:
    """Unit vectors (..., 3), swung forward by this angle from straight down."""
    return np.stack([np.sin(angle), 0 * angle, -np.cos(angle)], axis=-1)
