"""From the fitted outlines to a report: measurements, births, and who may have been taken for whom."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crbtrack.geometry.boxes import Box, iou, pose_of
from crbtrack.geometry.gaussians import as_measurement, squared_sigmas
from crbtrack.perception.background.figure import OutlineFit
from crbtrack.perception.background.pose import sway
from crbtrack.perception.protocol import STRIDE_S, Birth, Measurement, PredictedMeasurement, Report, Request

LEAST_CLEAR = 0.05
SEEN_SCORE, SEEN_SHOWING = 0.05, 0.12  # the least of each at which someone has been seen
MOVED, DETECTED = 0.5, 2.0  # log odds that a birth is a person, when found by movement and by a detector
EXISTENCE_PER_S = 12.0  # what a perfect fit adds to them
BIRTH_SIGMA = 0.05  # of a birth's box, in heights
SWAP_PER_S, SWAP_REACH_M = 0.3, 1.5  # how two tracks change places while their boxes coincide
SUCCESSOR_CHANCE = 0.7  # that a birth just where someone was lost is that person
SUCCESSOR_SIGMA, SUCCESSOR_REACH = 0.07, 2.0  # "just where": in heights, and then in sigmas


class Found(NamedTuple):
    """Someone whom no predicted measurement explains."""

    box: Box
    xy_m: np.ndarray
    existence: float


def report_of(
    request: Request, gap_s: float, fits: list[OutlineFit], statues: list[bool], found: list[Found]
) -> Report:
    """`gap_s` is the time since the last frame that was looked at."""
    predicted, measurements = request.predicted, {}
    if predicted:
        boxes = np.array([one.box for one in predicted])
        swaying, clear = sway(boxes), np.array([max(fit.clear, LEAST_CLEAR) for fit in fits])
        priors = np.array([one.covariance for one in predicted])
        shifts, noise = as_measurement(
            priors, np.array([f.shift for f in fits]), np.array([f.spread for f in fits])
        )
        noise = (noise + swaying / clear[:, None, None] ** 2) * max(STRIDE_S / gap_s, 1)
        for one, fit, is_statue, *gaussian in zip(
            predicted, fits, statues, pose_of(boxes) + shifts, noise, strict=True
        ):
            existence = -math.inf if is_statue else EXISTENCE_PER_S * gap_s * fit.clear**2 * fit.score
            is_seen = fit.score > SEEN_SCORE and fit.showing > SEEN_SHOWING
            measurements[one.target] = Measurement(
                gaussian[0], gaussian[1], existence, is_seen, fit.embedding
            )
    lost = [one for one in predicted if not measurements[one.target].is_seen]
    return Report(
        request.time_s, measurements, [_birth(one, lost) for one in found], _swaps(predicted, gap_s)
    )


def _birth(found: Found, lost: list[PredictedMeasurement]) -> Birth:
    pose, chances = pose_of(np.array(found.box)), {}
    for one in lost:
        spread = one.covariance + np.eye(3) * (SUCCESSOR_SIGMA * found.box.h) ** 2
        squared = squared_sigmas(pose - pose_of(np.array(one.box)), spread)
        chances[one.target] = SUCCESSOR_CHANCE * math.exp(-squared / (2 * SUCCESSOR_REACH**2))
    noise = np.eye(3) * (BIRTH_SIGMA * found.box.h) ** 2
    return Birth(Measurement(pose, noise, found.existence), found.xy_m, chances)


def _swaps(predicted: Sequence[PredictedMeasurement], gap_s: float) -> list[tuple[int, int, float]]:
    if len(predicted) < 2:
        return []
    boxes, xy = np.array([one.box for one in predicted]), np.array([one.xy_m for one in predicted])
    variance = np.array([one.floor_variance_m2 for one in predicted])
    squared = ((xy[:, None] - xy) ** 2).sum(axis=-1) / (SWAP_REACH_M**2 + variance[:, None] + variance)
    swaps = SWAP_PER_S * gap_s * iou(boxes[:, None], boxes) * np.exp(-squared / 2)
    np.fill_diagonal(swaps, 0)
    return [
        (predicted[one].target, predicted[other].target, swaps[one, other])
        for one, other in np.argwhere(swaps > 1e-5).tolist()
    ]
