"""A calibration's uncertainty, as cameras that may be the true one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.geometry.camera import Camera
from crbtrack_calibration.cameras.pose_solver import PoseSolver

COUNT = 48


class Draws(NamedTuple):
    cameras: list[Camera]
    weights: np.ndarray

    @classmethod
    def of(cls, solver: PoseSolver, mean: np.ndarray, covariance: np.ndarray) -> "Draws":
        """They have exactly this mean and covariance, so that a stated error does not rest on their luck."""
        half = np.linalg.qr(np.random.default_rng(0).normal(size=(COUNT // 2, len(mean))))[0]
        variances, axes = np.linalg.eigh(covariance)
        steps = np.vstack([half, -half]) * np.sqrt(variances.clip(0) * COUNT / 2) @ axes.T
        return cls([solver.camera(mean + step) for step in steps], np.full(COUNT, 1 / COUNT))

    @classmethod
    def pooled(cls, parts: Sequence[tuple["Draws", float]]) -> "Draws":
        """Each part comes with its probability."""
        cameras = [camera for part, _ in parts for camera in part.cameras]
        return cls(cameras, np.concatenate([part.weights * chance for part, chance in parts]))

    def position_sigma_m(self, camera: Camera) -> float:
        return float(self.rms(np.array([draw.position_m for draw in self.cameras]) - camera.position_m))

    def focal_sigma(self, camera: Camera) -> float:
        """As a share of the focal length, across or down, whichever is worse."""
        ratios = [np.diag(draw.K)[:2] / np.diag(camera.K)[:2] for draw in self.cameras]
        return float(self.rms(np.log(ratios)[..., None]).max())

    def pixels(self, points_m: np.ndarray) -> np.ndarray:
        """(draws, n, 2)"""
        return np.array([draw.pixels_from_normalised(draw.normalise(points_m)) for draw in self.cameras])

    def rms(self, gaps: np.ndarray) -> np.ndarray:
        """Of vectors (draws, ..., d). It is infinite where a draw has none."""
        squared = np.average((gaps**2).sum(axis=-1), axis=0, weights=self.weights)
        return np.where(np.isnan(squared), np.inf, np.sqrt(squared))
