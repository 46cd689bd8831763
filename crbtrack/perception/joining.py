"""Joining a detector's measurements with those of outlines, which may be of a later frame."""

import numpy as np

from crbtrack.geometry.boxes import Box, box_at, iou, pose_of
from crbtrack.perception.protocol import (
    Measurement,
    PredictedMeasurement,
    Report,
    Request,
)
from crbtrack.target import PERSON_HEIGHT_M, PERSON_WIDTH_M, WALKING_SPEED_M_S

CARRIED = 0.2  # of the way that a walker goes: the error in carrying a late detection to the present
SAME_OVERLAP = 0.4  # a late newcomer who overlaps a newer target by more is that target


def carried(report: Report, asked: Request, now: Request) -> Report:
    """A report on an earlier frame, moved as its targets have since."""
    then = {one.target: one.box for one in asked.predicted}
    walked = WALKING_SPEED_M_S * (now.time_s - asked.time_s) / PERSON_HEIGHT_M

    def blurred(measurement: Measurement, share: float) -> Measurement:
        sigmas = share * walked * measurement.pose[2] * np.array([1, 0.3, 0.3])
        return measurement._replace(covariance=measurement.covariance + np.diag(sigmas**2))

    measurements = {
        one.target: blurred(
            old._replace(pose=old.pose + pose_of(np.subtract(one.box, then[one.target]))), CARRIED
        )
        for one in now.predicted
        if (old := report.measurements.get(one.target))
    }
    newer = np.reshape([one.box for one in now.predicted if one.target not in then], (-1, 4))
    births = [
        birth._replace(measurement=blurred(birth.measurement, 1.0))
        for birth, box in zip(report.births, birth_boxes(report), strict=True)
        if not (iou(box, newer) > SAME_OVERLAP).any()
    ]
    return Report(now.time_s, measurements, births, report.confusions)


def birth_boxes(report: Report) -> np.ndarray:
    poses = np.reshape([one.measurement.pose for one in report.births], (-1, 3))
    return box_at(poses, PERSON_WIDTH_M / PERSON_HEIGHT_M)


def _product(pose: np.ndarray, covariance: np.ndarray, other: Measurement) -> tuple[np.ndarray, np.ndarray]:
    gain = covariance @ np.linalg.inv(covariance + other.covariance)
    left = gain @ other.covariance
    return pose + gain @ (other.pose - pose), (left + left.T) / 2


def conditioned(one: PredictedMeasurement, detection: Measurement | None) -> PredictedMeasurement:
    """The prediction, once the detection is known, so that the outline is sought in the right place."""
    if not (detection and detection.is_seen):
        return one
    pose, covariance = _product(pose_of(np.array(one.box)), one.covariance, detection)
    return one._replace(box=Box(*box_at(pose, one.box.w / one.box.h).tolist()), covariance=covariance)


def joined(outline: Measurement, detection: Measurement | None) -> Measurement:
    if not detection:
        return outline
    return Measurement(
        *_product(outline.pose, outline.covariance, detection),
        outline.existence + detection.existence,
        outline.is_seen,
        outline.embedding,
        shape=detection.shape,
    )
