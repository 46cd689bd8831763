"""The likeliest camera for a set of points, and starts for the search that mistyped points cannot spoil.

A camera's parameters are a rotation vector, the middle of the points in its own frame, and its lens's
values. The middle's depth is divided by the lens's zoom, so that a longer lens from farther away is a step
along one axis.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
from scipy.optimize import leastsq
from scipy.spatial.transform import Rotation

from crbtrack.geometry.camera import NEAREST_DEPTH_M, Camera
from crbtrack.opencv import cv2
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.lens_prior import LensPrior

MOST_TRIPLES = 240  # shared among the lenses tried. With a third of the points wrong, 3 in 10 are clean
GATE_SIGMAS = 5.0
OTHER_POSE_DEG = 15.0  # a start turned by less would slide back to the same pose
NUDGE = 1e-6  # radians, metres or sigmas, for derivatives
HEIGHT_SIGMA_M = 0.03  # a tape held up to a camera, whose optical centre is somewhere inside it


@dataclass(frozen=True, eq=False)
class Solution:
    parameters: np.ndarray
    kept: np.ndarray
    residuals: np.ndarray
    """(n, 2) of every point, kept or not, in its own expected errors."""
    jacobian: np.ndarray
    """(n, 2, parameters)"""
    tape_shares: np.ndarray
    """(n, 2): how much of each residual's expected variance is the tape's, and not the click's."""
    prior_residuals: np.ndarray
    """The lens's values, and then the misfit to the camera's height if that was measured."""
    prior_jacobian: np.ndarray

    @property
    def cost(self) -> float:
        return float((self.residuals[self.kept] ** 2).sum())

    @cached_property
    def freedom(self) -> float:
        """The kept residuals, less the parameters that they fix."""
        return float(2 * self.kept.sum() - np.einsum("nii->", self.leverage[self.kept]))

    @property
    def is_bare(self) -> bool:
        """Whether any one point fewer would fit whatever they were, as three of four do with a known lens."""
        return self.freedom < 3

    @property
    def variance(self) -> float:
        """How much noisier the points are than expected. A few that happen to agree earn no credit."""
        return max(self.cost / max(self.freedom, 1), 1.0)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the parameters, for points with just their expected errors."""
        rows = np.vstack([*self.jacobian[self.kept], self.prior_jacobian])
        return np.linalg.pinv(rows.T @ rows + 1e-12 * np.eye(rows.shape[1]), rcond=0, hermitian=True)

    @cached_property
    def leverage(self) -> np.ndarray:
        return self.jacobian @ self.covariance @ self.jacobian.mT

    def surprises(self) -> np.ndarray:
        """Each point's squared distance, in sigmas, from where the other kept points would put it."""
        spread = (1 + 1e-6) * np.eye(2) + np.where(self.kept, -1, 1)[:, None, None] * self.leverage
        squared = np.einsum("ni,nij,nj->n", self.residuals, np.linalg.pinv(spread), self.residuals)
        others = (self.cost - squared * self.kept) / np.maximum(self.freedom - 2 * self.kept, 1)
        return squared / np.maximum(others, 1)


class PoseSolver:
    def __init__(self, points: FloorPoints, lens: LensPrior) -> None:
        self.points, self.lens = points, lens
        self._middle_m = np.median(points.points_m, axis=0)  # map coordinates would spoil the conditioning
        self._local_m = points.points_m - self._middle_m
        self._tape_m = np.broadcast_to(points.sigma_m, len(points.pixels))
        self._start_lenses = [lens.intrinsics(values).posed() for values in lens.starts]
        self._rays = np.array([each.normalised_from_pixels(points.pixels) for each in self._start_lenses])
        in_frame = ((points.pixels >= -1) & (points.pixels <= lens.size_px)).all(axis=1)
        self.usable = in_frame & np.isfinite(self._rays).all(axis=2).any(axis=0)

    def camera(self, parameters: np.ndarray) -> Camera:
        rotation = cv2.Rodrigues(parameters[:3])[0]
        return self.lens.intrinsics(parameters[6:]).posed(
            rotation, self.shift_m(parameters) - rotation @ self._middle_m
        )

    def shift_m(self, parameters: np.ndarray) -> np.ndarray:
        """The middle of the points, in the camera's frame."""
        return parameters[..., 3:6] * self.lens.zoom(parameters[..., 6:])[..., None] ** [0, 0, 1]

    @cached_property
    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        """The parameters (m, p) that triples of points give, and each point's misfit (m, n), in sigmas."""
        rng, most, found = np.random.default_rng(0), MOST_TRIPLES // len(self._rays), []
        for values, rays, lens in zip(self.lens.starts, self._rays, self._start_lenses, strict=True):
            usable = np.flatnonzero(self.usable & np.isfinite(rays).all(axis=1))
            if comb(len(usable), 3) <= most:
                triples = np.array(list(combinations(usable, 3)), int)
            else:
                triples = usable[rng.random((most, len(usable))).argsort()[:, :3]]
            poses = [pose for triple in triples for pose in _poses(self._local_m[triple], rays[triple])]
            starts = np.hstack([np.reshape(poses, (-1, 6)), np.tile(values, (len(poses), 1))])
            starts[:, 5] /= self.lens.zoom(values)
            local_m = self._in_camera(starts)
            # A slip of the tape moves a near point by many pixels, and a far one by few.
            depths_m = np.where(local_m[..., 2] > 100 * NEAREST_DEPTH_M, local_m[..., 2], np.inf)
            sigmas_px = np.hypot(self.points.sigma_px, self._tape_m * lens.K[0, 0] / depths_m)
            misfits = np.linalg.norm(self._pixels(starts) - self.points.pixels, axis=-1) / sigmas_px
            found.append((starts, misfits))
        return np.vstack([starts for starts, _ in found]), np.vstack([misfits for _, misfits in found])

    def consensuses(self, fewest: int) -> np.ndarray:
        """Groups (m, n) of at least `fewest` points that agree on a start, the closest agreement first."""
        misfits = np.where(self.usable, self.starts[1], np.inf)
        nearest = np.sort(misfits, axis=1)[:, :fewest]
        groups = misfits <= np.maximum(GATE_SIGMAS, nearest[:, -1:])
        groups = groups[(nearest**2).sum(axis=1).argsort()]
        return groups[np.sort(np.unique(groups, axis=0, return_index=True)[1])]

    def solve(self, kept: np.ndarray, unlike: np.ndarray | None = None) -> Solution:
        """From the start that suits these points best; of those turned well away from `unlike`, if given."""
        starts, misfits = self.starts
        costs = (misfits[:, kept] ** 2).sum(axis=1)
        if unlike is not None:
            turns = Rotation.from_rotvec(starts[:, :3]) * Rotation.from_rotvec(unlike[:3]).inv()
            costs[np.degrees(turns.magnitude()) < OTHER_POSE_DEG] = np.inf
        start = starts[costs.argmin()]
        weights = self._weights(start)[0]

        def stacked(parameters: np.ndarray) -> np.ndarray:
            own = self._residuals(parameters, weights)[..., kept, :].reshape(*parameters.shape[:-1], -1)
            return np.concatenate([own, self._prior_residuals(parameters)], axis=-1)

        def slopes(parameters: np.ndarray) -> np.ndarray:
            return _derivatives(stacked(_nudged(parameters)))

        return self.at(leastsq(stacked, start, Dfun=slopes, full_output=True, ftol=1e-5, maxfev=100)[0], kept)

    def at(self, parameters: np.ndarray, kept: np.ndarray) -> Solution:
        weights, tape_shares = self._weights(parameters)
        own, prior = self._residuals(_nudged(parameters), weights), self._prior_residuals(_nudged(parameters))
        return Solution(
            parameters, kept, own[0], _derivatives(own), tape_shares, prior[0], _derivatives(prior)
        )

    def _in_camera(self, parameters: np.ndarray) -> np.ndarray:
        return self._local_m @ _rotations(parameters).mT + self.shift_m(parameters)[..., None, :]

    def _pixels(self, parameters: np.ndarray) -> np.ndarray:
        """Finite even behind the camera, so that the search can pass through there."""
        local_m = self._in_camera(parameters)
        depths_m = np.maximum(local_m[..., 2:], NEAREST_DEPTH_M)
        return self.lens.pixels(parameters[..., 6:], local_m[..., :2] / depths_m)

    def _residuals(self, parameters: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.einsum("nij,...nj->...ni", weights, self.points.pixels - self._pixels(parameters))

    def _prior_residuals(self, parameters: np.ndarray) -> np.ndarray:
        if self.points.camera_height_m is None:
            return parameters[..., 6:]
        heights_m = self._middle_m[2] - (_rotations(parameters)[..., 2] * self.shift_m(parameters)).sum(
            axis=-1
        )
        misfits = (
            np.abs(heights_m) - self.points.camera_height_m
        ) / HEIGHT_SIGMA_M  # mirrored axes: under it
        return np.concatenate([parameters[..., 6:], misfits[..., None]], axis=-1)

    def _weights(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitening (n, 2, 2), along the axes of the tape's error in the frame, and the tape's shares."""
        slopes = _derivatives(self._pixels(_nudged(parameters)))[..., 3:6]
        slopes[..., 2] /= self.lens.zoom(parameters[6:])
        ahead = self._in_camera(parameters)[:, 2] > 100 * NEAREST_DEPTH_M
        by_tape, axes = np.linalg.eigh(slopes @ slopes.mT * (self._tape_m**2 * ahead)[:, None, None])
        variances = by_tape.clip(0) + self.points.sigma_px**2
        return axes.mT / np.sqrt(variances)[..., None], by_tape.clip(0) / variances


def _poses(points_m: np.ndarray, rays: np.ndarray) -> list[np.ndarray]:
    """Those that put three points on their rays, in front of the camera."""
    _, turns, shifts = cv2.solveP3P(points_m, rays, np.eye(3), None, cv2.SOLVEPNP_AP3P)
    return [
        np.append(turn, shift)
        for turn, shift in zip(turns, shifts, strict=True)
        if (points_m @ cv2.Rodrigues(turn)[0][2] + shift[2]).min() > NEAREST_DEPTH_M
    ]


def _rotations(parameters: np.ndarray) -> np.ndarray:
    matrices = [cv2.Rodrigues(turn)[0] for turn in parameters[..., :3].reshape(-1, 3)]
    return np.reshape(matrices, (*parameters.shape[:-1], 3, 3))


def _nudged(parameters: np.ndarray) -> np.ndarray:
    """As they are, and then with each in turn nudged."""
    return parameters + NUDGE * np.eye(len(parameters) + 1, len(parameters), -1)


def _derivatives(values: np.ndarray) -> np.ndarray:
    """From a function's values at `_nudged` parameters, with the parameters last."""
    return np.moveaxis(values[1:] - values[0], 0, -1) / NUDGE
