"""The least-squares pose for a set of points, and a start for it that mistyped points cannot spoil."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from crbtrack.geometry.camera import NEAREST_DEPTH_M, Camera
from crbtrack.opencv import cv2
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.intrinsics import Intrinsics

MOST_TRIPLES = 250  # with a third of the points wrong, about 70 of these are clean
GATE_SIGMAS = 5.0
OTHER_POSE_DEG = 15.0  # a start turned by less would slide back to the same pose
NUDGE = 1e-6  # radians or metres, for derivatives


@dataclass(frozen=True, eq=False)
class Solution:
    pose: np.ndarray
    """A rotation vector, and the middle of the points in the camera's frame."""
    kept: np.ndarray
    residuals: np.ndarray
    """(n, 2) of every point, kept or not, in its own expected errors."""
    jacobian: np.ndarray
    """(n, 2, 6)"""

    @property
    def cost(self) -> float:
        return float((self.residuals[self.kept] ** 2).sum())

    @property
    def freedom(self) -> int:
        return 2 * int(self.kept.sum()) - 6

    @property
    def variance(self) -> float:
        """How much noisier the points are than expected. A few that happen to agree earn no credit."""
        return max(self.cost / max(self.freedom, 1), 1.0)

    @property
    def covariance(self) -> np.ndarray:
        """Of the pose, for points with just their expected errors."""
        rows = self.jacobian[self.kept].reshape(-1, 6)
        return np.linalg.inv(rows.T @ rows + 1e-12 * np.eye(6))

    @property
    def leverage(self) -> np.ndarray:
        return self.jacobian @ self.covariance @ self.jacobian.mT

    def surprises(self) -> np.ndarray:
        """Each point's squared distance, in sigmas, from where the other kept points would put it."""
        spread = (1 + 1e-6) * np.eye(2) + np.where(self.kept, -1, 1)[:, None, None] * self.leverage
        squared = np.einsum("ni,nij,nj->n", self.residuals, np.linalg.pinv(spread), self.residuals)
        others = (self.cost - squared * self.kept) / np.maximum(self.freedom - 2 * self.kept, 1)
        return squared / np.maximum(others, 1)


class PoseSolver:
    def __init__(self, points: FloorPoints, intrinsics: Intrinsics) -> None:
        self.points, self.intrinsics, self._lens = points, intrinsics, intrinsics.posed()
        self._middle_m = np.median(points.points_m, axis=0)  # map coordinates would spoil the conditioning
        self._local_m = points.points_m - self._middle_m
        self._rays = self._lens.normalised_from_pixels(points.pixels)
        in_frame = ((points.pixels >= -1) & (points.pixels <= intrinsics.size_px)).all(axis=1)
        self.usable = in_frame & np.isfinite(self._rays).all(axis=1)

    def camera(self, pose: np.ndarray) -> Camera:
        rotation = cv2.Rodrigues(pose[:3])[0]
        return self.intrinsics.posed(rotation, pose[3:] - rotation @ self._middle_m)

    @cached_property
    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        """The poses (m, 6) that triples of points give, and each point's misfit (m, n) to each, in sigmas."""
        usable, rng = np.flatnonzero(self.usable), np.random.default_rng(0)
        if comb(len(usable), 3) <= MOST_TRIPLES:
            triples = np.array(list(combinations(usable, 3)))
        else:
            triples = np.array([rng.choice(usable, 3, replace=False) for _ in range(MOST_TRIPLES)])
        poses = []
        for triple in triples:
            _, turns, shifts = cv2.solveP3P(
                self._local_m[triple], self._rays[triple], np.eye(3), None, cv2.SOLVEPNP_AP3P
            )
            for pose in (np.append(turn, shift) for turn, shift in zip(turns, shifts, strict=True)):
                if np.isfinite(pose).all() and (self._in_camera(pose)[triple, 2] > NEAREST_DEPTH_M).all():
                    poses.append(pose)
        misfits = [np.linalg.norm(self._residuals(pose, self._weights(pose)), axis=1) for pose in poses]
        return np.reshape(poses, (-1, 6)), np.reshape(misfits, (-1, len(self.usable)))

    def consensus(self) -> np.ndarray:
        """The largest group of points that agree on a pose, and never fewer than four."""
        misfits = np.where(self.usable, self.starts[1], np.inf)
        fourth = np.sort(misfits, axis=1)[:, 3]
        best = np.lexsort([fourth, (np.minimum(misfits, GATE_SIGMAS) ** 2).sum(axis=1)])[0]
        return misfits[best] <= max(GATE_SIGMAS, fourth[best])

    def solve(self, kept: np.ndarray, unlike: np.ndarray | None = None) -> Solution:
        """From the start that suits these points best; of those turned well away from `unlike`, if given."""
        poses, misfits = self.starts
        costs = (misfits[:, kept] ** 2).sum(axis=1)
        if unlike is not None:
            turns = Rotation.from_rotvec(poses[:, :3]) * Rotation.from_rotvec(unlike[:3]).inv()
            costs[np.degrees(turns.magnitude()) < OTHER_POSE_DEG] = np.inf
        start = poses[costs.argmin()]
        weights = self._weights(start)
        pose = least_squares(
            lambda pose: self._residuals(pose, weights)[kept].ravel(), start, method="lm", max_nfev=300
        ).x
        weights = self._weights(pose)
        residuals = self._residuals(pose, weights)
        nudged = np.stack([self._residuals(pose + NUDGE * axis, weights) for axis in np.eye(6)], axis=-1)
        return Solution(pose, kept, residuals, (nudged - residuals[..., None]) / NUDGE)

    def _in_camera(self, pose: np.ndarray) -> np.ndarray:
        return self._local_m @ cv2.Rodrigues(pose[:3])[0].T + pose[3:]

    def _pixels(self, local_m: np.ndarray) -> np.ndarray:
        """Finite even behind the camera, so that the search can pass through there."""
        depths = np.maximum(local_m[..., 2:], NEAREST_DEPTH_M)
        return self._lens.pixels_from_normalised(local_m[..., :2] / depths)

    def _residuals(self, pose: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.einsum("nij,nj->ni", weights, self.points.pixels - self._pixels(self._in_camera(pose)))

    def _weights(self, pose: np.ndarray) -> np.ndarray:
        """(n, 2, 2), whitening: a slip of the tape moves a near point by many pixels, a far one by few."""
        local, axes = self._in_camera(pose), cv2.Rodrigues(pose[:3])[0].T
        ahead = local[:, 2] > 100 * NEAREST_DEPTH_M
        slopes = (self._pixels(local[:, None] + NUDGE * axes) - self._pixels(local)[:, None]) / NUDGE
        by_tape = np.reshape(self.points.sigma_m, (-1, 1, 1)) ** 2 * slopes.mT @ slopes * ahead[:, None, None]
        return np.linalg.inv(np.linalg.cholesky(by_tape + self.points.sigma_px**2 * np.eye(2)))
