"""The track bank: an extended Kalman filter for each target, tagged or not, all stepped together.

`target_model.py` says what a state holds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from crbtrack.fusion.target_model import (
    HEIGHT,
    NO_SLOT,
    OFFSET_SIGMA_M,
    fill_linear_model,
    fill_walking_boxes,
    kalman_update,
)
from crbtrack.geometry.boxes import Box, pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.perception.protocol import USUAL_SHAPE, Shape
from crbtrack.radio.motion import AGILE
from crbtrack.target import HEIGHT_SIGMA_M, PERSON_HEIGHT_M

XY, VELOCITY, MOTION, OFFSETS = slice(0, 2), slice(2, 4), slice(0, 4), HEIGHT + 1
MOST_SLOTS = 3  # cameras whose offsets a target keeps; few places are seen by more
FIRST_SIGMAS = (3.0, 3.0, 1.2, 1.2)  # of a birth's place and speed
HEIGHT_DOUBT_M2_S = 0.015**2  # so that a height misjudged in a crowd is not kept for good
# Across, up and in height. A camera's bearing stays wrong for long, but the floor changes within a few steps.
OFFSET_MEMORY_S = np.array([25.0, 8.0, 5.0])
HEIGHTS_M = (0.7, 2.05)  # a box that calls for another height is two people, or a part of one


@dataclass
class InCamera:
    """What one camera last reported of a target."""

    is_seen: bool = False
    shape: Shape = USUAL_SHAPE
    box: Box | None = None
    source_id: int | None = None
    boxed_s: float = -math.inf
    """When another tracker gave that box and id."""
    is_cut: bool = False
    """By the frame's edge, when the camera was last asked."""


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
    seen_m: tuple[float, float] | None = None
    """Where they were last seen."""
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
        for one in self.cameras.values():  # noqa: SIM110 - three times as quick as `any`
            if one.is_seen:
                return True
        return False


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
        self.mean = np.concatenate([self.mean, np.zeros((1, self.size))])
        self.mean[row, XY] = xy_m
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
        """The transition matrix and the process noise. The arrays are shared, and must not be changed."""
        return _motion(self._slots, elapsed_s)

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
        mean, between = self.mean.take(rows, axis=0), None
        if time_s != self.time_s:
            between = self.motion(abs(time_s - self.time_s))
            if time_s < self.time_s:
                between = (back := np.linalg.inv(between[0])), back @ between[1] @ back.T
            mean = mean @ between[0].T
        count, optics = len(rows), self._cameras[camera].optics
        boxes = np.empty((count, 4))
        jacobian = np.zeros((count, 3, self.size))
        noise = np.zeros((count, 3, 3))
        fill_linear_model(optics, mean, self._offsets(camera, rows), boxes, jacobian, noise)
        if between:
            jacobian, noise = jacobian @ between[0], noise + jacobian @ between[1] @ jacobian.mT
        return boxes, jacobian, noise

    def boxes(self, camera: str, rows: np.ndarray, time_s: float) -> np.ndarray:
        """Boxes (n, 4) of the usual build, uncut by the frame. Someone who walks across the view is wider."""
        lens, mean, boxes = self._cameras[camera], self.mean.take(rows, axis=0), np.empty((len(rows), 4))
        ahead_s = float(time_s - self.time_s)
        fill_walking_boxes(lens.optics, lens.position_m, mean, self._offsets(camera, rows), ahead_s, boxes)
        return boxes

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
        aside, since = 0.0, None
        if time_s < self.time_s:
            since = self.motion(self.time_s - time_s)[1]
            ratios = np.linalg.eigvals(np.linalg.solve(self.covariance[rows], since)).real
            aside = 1 / np.maximum(ratios.max(axis=1) * (1 + 1e-9), 1)[:, None, None]
            self.covariance[rows] -= aside * since
        mean, covariance = self.mean.take(rows, axis=0), self.covariance.take(rows, axis=0)
        for again in range(rounds):
            boxes, jacobian, unexplained = self.linearise(camera, rows, time_s)
            innovation = poses - pose_of(boxes)
            if again:
                innovation += (jacobian @ (self.mean[rows] - mean)[..., None])[..., 0]
                self.mean[rows], self.covariance[rows] = mean, covariance
            self.update(rows, jacobian, innovation, noise + (1 - aside) * unexplained)
        if since is not None:
            self.covariance[rows] += aside * since
        for row in rows.tolist():
            self.mean[row, HEIGHT] = min(max(self.mean[row, HEIGHT], HEIGHTS_M[0]), HEIGHTS_M[1])

    def update(
        self, rows: np.ndarray, jacobian: np.ndarray, innovation: np.ndarray, noise: np.ndarray
    ) -> None:
        """Targets that are behind the camera, and so have NaN in these, are left as they are."""
        shared = jacobian @ self.covariance.take(rows, axis=0)
        spread = shared @ jacobian.mT + noise
        kalman_update(
            self.mean, self.covariance, rows, shared, spread, np.array(innovation, float, order="C")
        )

    def _offsets(self, camera: str, rows: np.ndarray) -> np.ndarray:
        """The column of each state at which this camera's offsets begin."""
        slots = [self.targets[row].slots for row in rows.tolist()]
        return np.array([OFFSETS + 3 * own.index(camera) if camera in own else NO_SLOT for own in slots], int)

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


@lru_cache(maxsize=256)  # frames come at a few fixed intervals
def _motion(slots: int, elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
    kept = np.exp(-elapsed_s / OFFSET_MEMORY_S).tolist() * slots
    lost = OFFSET_SIGMA_M.tolist() * slots * np.sqrt(1 - np.square(kept))
    transition, noise = np.diag([1.0] * OFFSETS + kept), np.diag([0.0] * OFFSETS + (lost**2).tolist())
    transition[MOTION, MOTION], noise[MOTION, MOTION] = AGILE.on_floor(elapsed_s)
    noise[HEIGHT, HEIGHT] = HEIGHT_DOUBT_M2_S * elapsed_s
    return transition, noise
