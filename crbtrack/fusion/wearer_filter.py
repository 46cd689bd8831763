"""The paper mode's geometry: how large a wearer's box is in one camera, and where it can be.

A high camera tells depth from the box's place and a low one cannot, while a single fix is too noisy to give
a size. So one Kalman filter takes both. A second takes only the fixes, to notice a tracker that has drifted.
"""

import math

import numpy as np
import shapely

from crbtrack.fusion.results import Location
from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.geometry.boxes import Box, pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.ellipse import chi_square
from crbtrack.geometry.gaussians import squared_sigmas
from crbtrack.geometry.person import person_box, places_behind
from crbtrack.perception.box_fit import BORDER_PX
from crbtrack.radio.fix_window import FRESH_S
from crbtrack.target import PERSON_HEIGHT_M

CAMERA = "own"
JOINT, BOTH = np.array([0]), np.array([0, 1])  # rows of the bank; the second hears only the fixes
STATURE_SIGMA_M = 0.2  # twice an adult's, since a first box may be loose, or a child's
DRAWN_SIGMA, CUT_SIGMA = 0.02, 1.0  # in heights: of a first box's edge, and of one that the frame has cut
MATCH_SIGMA, MATCH_MEMORY_S = 0.05, 0.14  # a match's error in heights, and how long that error lasts
FIX_SIGMA_M = 0.1  # added to the bound: the tag is to one side of the body, and the fix lags
FIX_MEMORY_S = (0.05, 1.5)  # a fix's error lasts at least a moment, and at most for a walk of a few steps
FIXES_KEPT = 30  # in the estimate of how far their errors last
FRESH_JUMP = 3.3  # squared sigmas between fixes with independent errors: 4, less its scatter over so few
OUTLYING_JUMP = 13.0  # squared sigmas; a longer jump counts as one of this length
SOONEST_S = 1e-3  # two updates may have one time
LASTING_WEIGHT = 2.0  # on the lasting part of a fix's variance, which the bound understates
TAIL_DOF = 4.0  # of the Student-t law of both kinds of error
FAR_WEIGHT = 0.25  # a match far from the path still wins if it is four times as good
FREE_SQUARED_SIGMAS = 2.0  # the mean for a right match, so the fixes hold nothing against one so near


class WearerFilter:
    def __init__(self, camera: Camera, level: float, fix: Location, first_box: Box | None = None) -> None:
        self._bank = bank = TrackBank({CAMERA: camera})
        self._chi_square, self._elapsed_s = chi_square(level), 0.0
        self._last_fix, self._fix_covariance = Location.unknown(-math.inf, fix.tag), np.zeros((2, 2))
        self._freshness, self._fixes = 0.5, 2  # a first guess, and how many fixes it is worth
        bank.predict(fix.time_s)
        xy_m = np.array(fix.xy_m) if first_box is None else _place_of(camera, first_box)
        for _ in BOTH:
            bank.add(xy_m, 0.0, (PERSON_HEIGHT_M, STATURE_SIGMA_M))
        self.hear(fix)
        if first_box is not None:
            poses, noise = pose_of(np.array([first_box] * 2)), _first_noise(camera, first_box)
            bank.measure(CAMERA, BOTH, poses, noise, fix.time_s, rounds=4)
            self._linearise()

    @property
    def time_s(self) -> float:
        return self._bank.time_s

    @property
    def body(self) -> Box:
        """The whole person's box at the usual build, uncut by the frame; NaN behind the camera."""
        return Box(*self._boxes[0].tolist())

    @property
    def striding_width_px(self) -> float:
        return float(self._bank.boxes(CAMERA, JOINT, self.time_s)[0, 2])

    def hear(self, fix: Location) -> None:
        """Move on to the fix's time, and take it in unless it is empty or the last one over again."""
        self._elapsed_s = max(fix.time_s - self.time_s, SOONEST_S)
        self._bank.predict(fix.time_s)
        is_held = fix.xy_m == self._last_fix.xy_m and fix.time_s < self._last_fix.time_s + FRESH_S
        if not (fix.region.is_empty or is_held):
            self._take(fix)
        self._linearise()

    def plausibility(self, centres_px: np.ndarray) -> np.ndarray:
        """From 0 to 1: how well each centre (n, 2) of the body fits its path so far, and the recent fixes."""
        off_path, off_fixes = self._squared_sigmas(centres_px)
        on_path = FAR_WEIGHT + (1 - FAR_WEIGHT) * np.exp(-off_path / 2)
        return on_path * np.exp(-np.fmax(off_fixes - FREE_SQUARED_SIGMAS, 0) / 2)

    def see(self, centre_px: np.ndarray) -> None:
        variance = (MATCH_SIGMA * self.body.h) ** 2 * max(1, MATCH_MEMORY_S / self._elapsed_s)
        noise = variance * _outlier_scale(self._squared_sigmas(centre_px[None])[0]) * np.eye(2)
        self._bank.update(JOINT, self._jacobians[:1], (centre_px - self.body.centre)[None], noise[None])

    def _take(self, fix: Location) -> None:
        spokes = shapely.get_coordinates(fix.region) - fix.xy_m
        ellipse = 2 * spokes.T @ spokes / len(spokes) / self._chi_square
        self._fix_covariance = covariance = ellipse + FIX_SIGMA_M**2 * np.eye(2)
        gaps = fix.xy_m - self._bank.mean[:, XY]
        squared = squared_sigmas(gaps, self._bank.covariance[:, XY, XY] + covariance)
        noise = covariance * self._count_as_one(fix) * _outlier_scale(squared)[:, None, None]
        self._bank.update(BOTH, np.eye(2, self._bank.size)[None], gaps, noise)

    def _count_as_one(self, fix: Location) -> float:
        """How many fixes share one error. They do if they jump less than their ellipses allow."""
        last, self._last_fix = self._last_fix, fix
        if last.region.is_empty:
            return 1.0
        jump = float(squared_sigmas(np.subtract(fix.xy_m, last.xy_m), self._fix_covariance))
        self._fixes = min(self._fixes + 1, FIXES_KEPT)
        self._freshness += (min(jump, OUTLYING_JUMP) / FRESH_JUMP - self._freshness) / self._fixes
        fewest, most = np.divide(FIX_MEMORY_S, max(fix.time_s - last.time_s, SOONEST_S))
        return max(1.0, fewest, min(2 / max(self._freshness, 1e-6) - 1, most))

    def _linearise(self) -> None:
        self._boxes, jacobians, _ = self._bank.linearise(CAMERA, BOTH, self.time_s)
        self._jacobians = jacobians[:, :2]

    def _squared_sigmas(self, centres_px: np.ndarray) -> np.ndarray:
        """(2, n), from each filter."""
        spread = self._jacobians @ self._bank.covariance @ self._jacobians.mT
        floor = self._jacobians[1, :, XY]
        lasting = max(1 - self._freshness, 0)  # the correlation of one fix's error with the next's
        spread[1] += LASTING_WEIGHT * lasting * floor @ self._fix_covariance @ floor.T
        spread += (MATCH_SIGMA * self.body.h) ** 2 * np.eye(2)
        return squared_sigmas(centres_px - pose_of(self._boxes)[:, None, :2], spread[:, None])


def cut_edges(camera: Camera, box: Box) -> np.ndarray:
    """Whether the frame has cut the box's left, top, right and bottom."""
    edges = np.array([box.x, box.y, box.x + box.w, box.y + box.h])
    return np.abs(edges - (0, 0, *camera.size_px)) <= BORDER_PX


def _place_of(camera: Camera, box: Box) -> np.ndarray:
    places = places_behind(camera, np.array(box))
    misfits = np.abs(pose_of(person_box(camera, places)) - pose_of(np.array(box))).sum(axis=1)
    return places[np.nan_to_num(misfits, nan=np.inf).argmin()]


def _first_noise(camera: Camera, box: Box) -> np.ndarray:
    pose_of_edges = np.array([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, -1, 0, 1]])
    sigmas = np.where(cut_edges(camera, box), CUT_SIGMA * np.array(box.size * 2), DRAWN_SIGMA * box.h)
    return pose_of_edges * sigmas**2 @ pose_of_edges.T


def _outlier_scale(squared: np.ndarray) -> np.ndarray:
    return np.maximum((TAIL_DOF + squared) / (TAIL_DOF + 2), 1)
