"""The track bank: an extended Kalman filter for each target, tagged or not, all stepped together.

A state is x, y, their speeds and the person's height, then three offsets for each of the last few cameras
to see them. These shift and stretch the box in metres, since no floor is flat and no two cameras agree.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from crbtrack.geometry.boxes import Box, box_at, pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import body_width_m, person_box
from crbtrack.perception.protocol import USUAL_SHAPE, Shape
from crbtrack.radio.motion import AGILE
from crbtrack.target import HEIGHT_SIGMA_M, PERSON_HEIGHT_M

XY, VELOCITY, MOTION, HEIGHT, OFFSETS = slice(0, 2), slice(2, 4), slice(0, 4), 4, 5
MOST_SLOTS = 3  # cameras whose offsets a target keeps; few places are seen by more
FIRST_SIGMAS = (3.0, 3.0, 1.2, 1.2)  # of a birth's place and speed
HEIGHT_DOUBT_M2_S = 0.015**2  # so that a height misjudged in a crowd is not kept for good
# Across, up and in height. A camera's bearing stays wrong for long, but the floor changes within a few steps.
OFFSET_SIGMA_M, OFFSET_MEMORY_S = np.array([0.06, 0.05, 0.04]), np.array([25.0, 8.0, 5.0])
STANDING_WIDTH, WIDTH_PER_M_S, BRISK_M_S = 0.9, 0.11, 2.0  # of the usual width, up to this speed
HEIGHTS_M = (0.7, 2.05)  # a box that calls for another height is two people, or a part of one
NUDGE_M = 0.01  # of the finite differences


@dataclass
class InCamera:
    """What one camera last reported of a target."""

    is_seen: bool = False
    shape: Shape = USUAL_SHAPE
    box: Box | None = None
    source_id: int | None = None
    boxed_s: float = -math.inf
    """When another tracker gave that box and id."""


@dataclass
class Target:
    id: int
    born_s: float
    existence: float
    """The log odds that this is a person at all."""
    seen_s: float
    cameras: dict[str, InCamera] = field(default_factory=dict)
    slots: list[str] = field(default_factory=list)
    """The cameras whose offsets the state holds."""
    seen_last_by: str = ""
    facing: tuple[float, float] = (0.0, 0.0)
    """The way that they last walked; zero until they have."""
    drift_m_s: tuple[float, float] = (0.0, 0.0)
    """Their velocity, averaged over a second or two."""
    pace_m_s: float = 0.0
    """Their speed, less what a box's jitter adds to it."""
    crowded_s: float = 0.0
    """How long they have been standing where someone else is."""

    @property
    def reality(self) -> float:
        """The chance that this is a person."""
        return 1 / (1 + math.exp(-max(self.existence - 1, -50)))

    @property
    def is_seen(self) -> bool:
        return any(one.is_seen for one in self.cameras.values())


class TrackBank:
    def __init__(self, cameras: Mapping[str, Camera]) -> None:
        self._cameras, self._slots = cameras, min(max(len(cameras), 1), MOST_SLOTS)
        self.size, self.time_s, self._born = OFFSETS + 3 * self._slots, -math.inf, 0
        self.targets: list[Target] = []
        self.rows: dict[int, int] = {}
        """By target id."""
        self.mean, self.covariance = np.zeros((0, self.size)), np.zeros((0, self.size, self.size))

    def add(self, xy_m: np.ndarray, existence: float, stature_m: tuple[float, float] | None = None) -> int:
        """Returns the new target's row."""
        self._born, row = self._born + 1, len(self.targets)
        self.targets.append(Target(self._born, self.time_s, existence, self.time_s))
        self.mean = np.vstack([self.mean, np.pad(xy_m, (0, self.size - 2))])
        self.covariance = np.concatenate([self.covariance, np.zeros((1, self.size, self.size))])
        self.rows[self._born] = row
        self.loosen(row)
        if stature_m:
            self.mean[row, HEIGHT], self.covariance[row, HEIGHT, HEIGHT] = stature_m[0], stature_m[1] ** 2
        return row

    def loosen(self, row: int) -> None:
        """Keep a target's place and speed as a first guess, and forget the rest."""
        self.mean[row, HEIGHT], self.mean[row, OFFSETS:] = PERSON_HEIGHT_M, 0
        self.covariance[row] = (
            np.diag([*FIRST_SIGMAS, HEIGHT_SIGMA_M, *np.tile(OFFSET_SIGMA_M, self._slots)]) ** 2
        )

    def keep(self, kept: np.ndarray) -> None:
        self.targets = [target for target, stays in zip(self.targets, kept, strict=True) if stays]
        self.mean, self.covariance = self.mean[kept], self.covariance[kept]
        self.rows = {target.id: row for row, target in enumerate(self.targets)}

    def motion(self, elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The transition matrix and the process noise."""
        kept = np.exp(-elapsed_s / OFFSET_MEMORY_S).tolist() * self._slots
        lost = OFFSET_SIGMA_M.tolist() * self._slots * np.sqrt(1 - np.square(kept))
        transition, noise = np.diag([1.0] * OFFSETS + kept), np.diag([0.0] * OFFSETS + (lost**2).tolist())
        transition[MOTION, MOTION], noise[MOTION, MOTION] = AGILE.on_floor(elapsed_s)
        noise[HEIGHT, HEIGHT] = HEIGHT_DOUBT_M2_S * elapsed_s
        return transition, noise

    def predict(self, time_s: float) -> None:
        if self.targets and time_s > self.time_s:
            transition, noise = self.motion(time_s - self.time_s)
            self.mean = self.mean @ transition.T
            self.covariance = transition @ self.covariance @ transition.T + noise
        self.time_s = max(time_s, self.time_s)

    def linearise(
        self, camera: str, rows: np.ndarray, time_s: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """These targets' boxes at a time near the bank's, NaN behind the camera, and their linear model.

        That is the poses' Jacobians (n, 3, size), and the covariance (n, 3, 3) that the state leaves
        unexplained: the motion between the two times, and the offsets of a camera that has no slot.
        """
        mean, between = self.mean[rows], None
        if time_s != self.time_s:
            between = self.motion(abs(time_s - self.time_s))
            if time_s < self.time_s:
                between = (back := np.linalg.inv(between[0])), back @ between[1] @ back.T
            mean = mean @ between[0].T
        nudged = mean[:, [0, 1, HEIGHT]] + NUDGE_M * np.eye(4, 3, -1)[:, None]
        boxes = person_box(
            self._cameras[camera], nudged[..., :2], nudged[..., 2], body_width_m(mean[:, HEIGHT])
        )
        poses, jacobian = pose_of(boxes), np.zeros((len(mean), 3, self.size))
        jacobian[..., [0, 1, HEIGHT]] = (poses[1:] - poses[0]).transpose(1, 2, 0) / NUDGE_M
        px_per_m, slots = boxes[0, :, 3] / mean[:, HEIGHT], self._slots_of(camera, rows)
        jacobian[..., OFFSETS:] = px_per_m[:, None, None] * slots
        noise = (px_per_m * ~slots.any(axis=(1, 2)))[:, None, None] ** 2 * np.diag(OFFSET_SIGMA_M**2)
        shifted = poses[0] + (jacobian[..., OFFSETS:] @ mean[:, OFFSETS:, None])[..., 0]
        if between:
            jacobian, noise = jacobian @ between[0], noise + jacobian @ between[1] @ jacobian.mT
        return box_at(shifted, boxes[0, :, 2] / boxes[0, :, 3]), jacobian, noise

    def boxes(self, camera: str, rows: np.ndarray, time_s: float) -> np.ndarray:
        """Boxes (n, 4) of the usual build, uncut by the frame. Someone who walks across the view is wider."""
        mean = self.mean[rows]
        xy = mean[:, XY] + mean[:, VELOCITY] * (time_s - self.time_s)
        boxes = person_box(self._cameras[camera], xy, mean[:, HEIGHT], body_width_m(mean[:, HEIGHT]))
        sight = xy - self._cameras[camera].position_m[:2]
        offsets = (self._slots_of(camera, rows) @ mean[:, OFFSETS:, None])[..., 0]
        across = np.abs(sight[:, 0] * mean[:, 3] - sight[:, 1] * mean[:, 2]) / (np.hypot(*sight.T) + 1e-9)
        aspect = boxes[:, 2] / boxes[:, 3] * (STANDING_WIDTH + WIDTH_PER_M_S * np.minimum(across, BRISK_M_S))
        return box_at(pose_of(boxes) + boxes[:, 3:] / mean[:, HEIGHT, None] * offsets, aspect)

    def measure(
        self,
        camera: str,
        rows: np.ndarray,
        poses: np.ndarray,
        noise: np.ndarray,
        time_s: float,
        rounds: int = 1,
    ) -> None:
        """Correct targets by a camera's poses. More `rounds` linearise afresh, for poses that are far off."""
        for row in rows.tolist():
            self._give_slot(row, camera)
        # A late pose says nothing of the motion since: as much of that noise as is still in the covariance is
        # set aside (Bar-Shalom's retrodiction). It is all there if nothing has been measured meanwhile.
        since, aside = np.zeros((self.size, self.size)), np.zeros((len(rows), 1, 1))
        if time_s < self.time_s:
            since = self.motion(self.time_s - time_s)[1]
            ratios = np.linalg.eigvals(np.linalg.solve(self.covariance[rows], since)).real
            aside[:, 0, 0] = 1 / np.maximum(ratios.max(axis=1) * (1 + 1e-9), 1)
        before = self.mean[rows], self.covariance[rows] - aside * since
        for _ in range(rounds):
            guess, (boxes, jacobian, unexplained) = self.mean[rows], self.linearise(camera, rows, time_s)
            ahead = np.isfinite(jacobian).all(axis=(1, 2))
            innovation = poses - pose_of(boxes) + (jacobian @ (guess - before[0])[..., None])[..., 0]
            self.mean[rows], self.covariance[rows] = before
            self.update(
                rows[ahead], jacobian[ahead], innovation[ahead], (noise + (1 - aside) * unexplained)[ahead]
            )
        self.covariance[rows] += aside * since
        self.mean[rows, HEIGHT] = self.mean[rows, HEIGHT].clip(*HEIGHTS_M)

    def update(
        self, rows: np.ndarray, jacobian: np.ndarray, innovation: np.ndarray, noise: np.ndarray
    ) -> None:
        shared = self.covariance[rows] @ jacobian.mT
        gain = shared @ np.linalg.inv(jacobian @ shared + noise)
        self.mean[rows] += (gain @ innovation[..., None])[..., 0]
        covariance = self.covariance[rows] - gain @ shared.mT
        self.covariance[rows] = (covariance + covariance.mT) / 2

    def _slots_of(self, camera: str, rows: np.ndarray) -> np.ndarray:
        """Matrices (n, 3, offsets) that pick this camera's offsets, or nothing."""
        slots = [
            own.index(camera) if camera in (own := self.targets[row].slots) else self._slots for row in rows
        ]
        return np.eye(3 * self._slots + 3, 3 * self._slots).reshape(-1, 3, 3 * self._slots)[slots]

    def _give_slot(self, row: int, camera: str) -> None:
        """A free one, or else that of a camera which no longer sees the target."""
        target = self.targets[row]
        if camera in target.slots:
            return
        if len(target.slots) < self._slots:
            target.slots = [*target.slots, camera]
        elif blind := next((name for name in target.slots if not target.cameras[name].is_seen), None):
            own = slice(first := OFFSETS + 3 * target.slots.index(blind), first + 3)
            target.slots = [camera if name == blind else name for name in target.slots]
            self.mean[row, own] = self.covariance[row, own] = self.covariance[row, :, own] = 0
            self.covariance[row, own, own] = np.diag(OFFSET_SIGMA_M**2)
