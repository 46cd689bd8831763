"""Everyone whom the cameras follow, tagged or not: a Kalman filter each, stepped together.

A state is x, y, their speeds and the person's height, then three offsets for each camera. These shift and
stretch the box in metres, since no floor is flat and no two cameras agree.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from crbtrack.fusion.sight.pose import box_at, pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import PERSON_HEIGHT_M, person_box

XY, MOTION, HEIGHT, OWN = slice(0, 2), slice(0, 4), 4, 5
SPEED_M_S, HEADING_MEMORY_S = 1.5, 5.0  # along each axis: walkers turn and stop within a step or two
HEIGHT_SIGMA_M = 0.1
FIRST_SIGMAS = (3.0, 3.0, 0.9, 0.9)  # of a newcomer's place and speed
HEIGHT_DOUBT_M2_S = 0.015**2  # so that a height misjudged in a crowd is not kept for good
# Across, up and in height. A camera's bearing stays wrong for long, but the floor changes within a few steps.
OFFSET_SIGMA_M, OFFSET_MEMORY_S = np.array([0.06, 0.05, 0.04]), np.array([25.0, 8.0, 5.0])
STANDING_WIDTH, WIDTH_PER_M_S = 0.9, 0.11  # of the usual width
BRISK_M_S = 2.0  # a stride gets no longer past this speed
RELINEARISINGS = 4  # enough for a box that is metres from the first guess
NUDGE_M = 0.01  # of the finite differences
MOST_LEFT = 0.9  # evidence that leaves more of the variance than this is taken to leave this much


@dataclass
class Person:
    id: int
    born_s: float
    standing: float
    """The log odds that this is a person at all."""
    seen_s: float
    rest_m: list[float]
    moved_s: float
    """Where they last came to rest, and when."""
    seen_by: set[str] = field(default_factory=set)
    """The cameras that saw them in their last frames."""
    widths: dict[str, float] = field(default_factory=dict)
    """By camera, against the usual build's."""
    looks: dict[str, np.ndarray] = field(default_factory=dict)
    described_s: dict[str, float] = field(default_factory=dict)
    crowded_s: float = 0.0
    """How long they have been standing where someone else is."""
    novelty: float = 1.0
    """How much of their look has yet to be counted as evidence, since they were last near anyone."""


class Crowd:
    def __init__(self, cameras: Mapping[str, Camera]) -> None:
        self._cameras = cameras
        self._offsets = {name: slice(OWN + 3 * n, OWN + 3 * n + 3) for n, name in enumerate(cameras)}
        self.size = OWN + 3 * len(cameras)
        self.people: list[Person] = []
        self.mean, self.covariance = np.zeros((0, self.size)), np.zeros((0, self.size, self.size))
        self._born = 0

    def add(self, xy_m: np.ndarray, time_s: float, standing: float) -> int:
        """Returns the new person's row."""
        self._born += 1
        self.people.append(Person(self._born, time_s, standing, time_s, xy_m.tolist(), time_s))
        self.mean = np.vstack([self.mean, np.pad(xy_m, (0, self.size - 2))])
        self.covariance = np.concatenate([self.covariance, np.zeros((1, self.size, self.size))])
        self.loosen(len(self.people) - 1)
        return len(self.people) - 1

    def loosen(self, row: int) -> None:
        """Keep a person's place and speed as a first guess, and forget the rest."""
        self.mean[row, HEIGHT], self.mean[row, OWN:] = PERSON_HEIGHT_M, 0
        offsets = np.tile(OFFSET_SIGMA_M, len(self._cameras))
        self.covariance[row] = np.diag([*FIRST_SIGMAS, HEIGHT_SIGMA_M, *offsets]) ** 2

    def keep(self, rows: np.ndarray) -> None:
        self.people = [person for person, kept in zip(self.people, rows, strict=True) if kept]
        self.mean, self.covariance = self.mean[rows], self.covariance[rows]

    def motion(self, elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The transition matrix and its noise."""
        kept = math.exp(-elapsed_s / HEADING_MEMORY_S)
        offsets_kept = np.exp(-elapsed_s / OFFSET_MEMORY_S)
        transition = np.diag([1, 1, kept, kept, 1, *offsets_kept.tolist() * len(self._cameras)])
        speed, height = SPEED_M_S**2 * (1 - kept**2), HEIGHT_DOUBT_M2_S * elapsed_s
        offsets = (OFFSET_SIGMA_M**2 * (1 - offsets_kept**2)).tolist() * len(self._cameras)
        noise = np.diag([*[speed * elapsed_s**2 / 3] * 2, speed, speed, height, *offsets])
        transition[0, 2] = transition[1, 3] = HEADING_MEMORY_S * (1 - kept)
        noise[0, 2] = noise[2, 0] = noise[1, 3] = noise[3, 1] = speed * elapsed_s / 2
        return transition, noise

    def advance(self, elapsed_s: float) -> None:
        transition, noise = self.motion(elapsed_s)
        self.mean = self.mean @ transition.T
        self.covariance = transition @ self.covariance @ transition.T + noise

    def boxes(self, camera: str, mean: np.ndarray) -> np.ndarray:
        """Boxes (n, 4) of these states, of the usual build and uncut by the frame; NaN behind the camera."""
        return self._offset(camera, person_box(self._cameras[camera], mean[:, XY], mean[:, HEIGHT]), mean)

    def linearise(self, camera: str, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes, and the Jacobians (n, 3, size) of their centres and heights."""
        nudged = mean[:, [0, 1, HEIGHT]] + NUDGE_M * np.eye(4, 3, -1)[:, None]
        boxes = person_box(self._cameras[camera], nudged[..., :2], nudged[..., 2])
        poses, jacobian = pose_of(boxes), np.zeros((len(mean), 3, self.size))
        jacobian[..., [0, 1, HEIGHT]] = (poses[1:] - poses[0]).transpose(1, 2, 0) / NUDGE_M
        jacobian[..., self._offsets[camera]] = (boxes[0, :, 3] / mean[:, HEIGHT])[:, None, None] * np.eye(3)
        return self._offset(camera, boxes[0], mean), jacobian

    def strides(self, camera: str, mean: np.ndarray) -> np.ndarray:
        """Each box's width against the usual: someone who walks across the view is wider by their stride."""
        sight = mean[:, XY] - self._cameras[camera].position_m[:2]
        across = np.abs(sight[:, 0] * mean[:, 3] - sight[:, 1] * mean[:, 2]) / (np.hypot(*sight.T) + 1e-9)
        return STANDING_WIDTH + WIDTH_PER_M_S * np.minimum(across, BRISK_M_S)

    def _offset(self, camera: str, boxes: np.ndarray, mean: np.ndarray) -> np.ndarray:
        shift = boxes[:, 3:] / mean[:, HEIGHT, None] * mean[:, self._offsets[camera]]
        return box_at(pose_of(boxes) + shift, boxes[:, 2] / boxes[:, 3])

    def correct(
        self, rows: np.ndarray, jacobian: np.ndarray, innovation: np.ndarray, noise: np.ndarray
    ) -> None:
        shared = self.covariance[rows] @ jacobian.mT
        gain = shared @ np.linalg.inv(jacobian @ shared + noise)
        self.mean[rows] += (gain @ innovation[..., None])[..., 0]
        covariance = self.covariance[rows] - gain @ shared.mT
        self.covariance[rows] = (covariance + covariance.mT) / 2

    def place(self, row: int, camera: str, box: np.ndarray, sigma_heights: float) -> None:
        """Correct one person by a box that may be far from theirs, linearising afresh until it settles."""
        rows, before = np.array([row]), (self.mean[row].copy(), self.covariance[row].copy())
        for _ in range(RELINEARISINGS):
            guess = self.mean[rows]
            expected, jacobian = self.linearise(camera, guess)
            self.mean[row], self.covariance[row] = before
            if not np.isfinite(expected).all():
                return
            innovation = pose_of(box) - pose_of(expected) + jacobian @ (guess[0] - before[0])
            self.correct(rows, jacobian, innovation, np.eye(3) * (sigma_heights * box[3]) ** 2)


def as_measurement(prior: np.ndarray, shift: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The innovations and noises (batched) of the Gaussian measurements that would have had this effect."""
    root = np.linalg.cholesky(prior)
    whiten = np.linalg.inv(root)
    left, axes = np.linalg.eigh(whiten @ spread @ whiten.mT)
    left, back = np.clip(left, 1e-4, MOST_LEFT), root @ axes
    along = (axes.mT @ whiten @ shift[..., None])[..., 0]
    innovation = (back @ (along / (1 - left))[..., None])[..., 0]
    return innovation, back * (left / (1 - left))[..., None, :] @ back.mT
