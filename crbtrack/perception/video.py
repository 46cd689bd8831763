"""The front end for frames. Outlines and the wrapped tracker carry each box between a detector's runs."""

import math

import numpy as np
import shapely

from crbtrack.geometry.boxes import Box, box_at, iou, pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.perception.background.front_end import BackgroundFrontEnd, Detected
from crbtrack.perception.background.picture import SPOILT
from crbtrack.perception.detected import DetectionAssociator, Detections
from crbtrack.perception.protocol import (
    USUAL_SHAPE,
    Measurement,
    PredictedMeasurement,
    Report,
    Request,
    Shape,
    shaped,
)
from crbtrack.perception.steering import SteeredDetector, Steering
from crbtrack.perception.tracker_registry import TrackerFactory
from crbtrack.target import PERSON_HEIGHT_M, PERSON_WIDTH_M, WALKING_SPEED_M_S

LOOK_EVERY_S = 0.06  # a walker hardly leaves their course in this time, so frames between are foreseen
VOUCHED_S = 0.4  # for so long after a detection, someone counts as seen whatever their outline says
AT_WORK_S = 1.2  # for so long after a run, the detector is relied on where outlines are poor
STALE_S = 2.0  # a detector's answer that takes longer is dropped
CARRIED = 0.2  # of the way that a walker goes: the error in carrying a late detection to the present
SAME_OVERLAP = 0.4  # a late newcomer who overlaps a newer target by more is that target


class VideoFrontEnd:
    """`feed` it a frame before each `observe`."""

    def __init__(
        self, camera: Camera, area: shapely.Geometry, make_tracker: TrackerFactory, steering: Steering | None
    ) -> None:
        self._outlines = BackgroundFrontEnd(camera, area, make_tracker)
        self._associator = DetectionAssociator(camera, area)
        self._detector = steering and SteeredDetector(camera, steering)
        self._image = np.zeros((0, 0, 3), np.uint8)
        self._given: np.ndarray | None = None
        self._used_s = self._given_s = self._searched_s = -math.inf
        self._unseen: set[int] = set()
        self._detected_s: dict[int, float] = {}
        self._sway_px = 0.0, 0.0
        self._shapes: dict[int, Shape] = {}

    def feed(self, image: np.ndarray, time_s: float, detections: np.ndarray | None = None) -> bool:
        """Returns whether the frame is worth a request. Detections may be rare, so have their own turn."""
        # No boxes at all may only mean that the user's detector skipped this frame.
        is_given = detections is not None and len(detections) and time_s - self._given_s >= LOOK_EVERY_S
        self._image, self._given = image, detections if is_given else None
        if not is_given and time_s - self._used_s < LOOK_EVERY_S:
            return False
        self._used_s, self._given_s = time_s, time_s if is_given else self._given_s
        return True

    def observe(self, request: Request) -> list[Report]:
        time_s = request.time_s
        if request.is_idle:
            self._outlines.rest(self._image, time_s)
            return []
        found = self._detect(request)
        seen = {id_: one for id_, one in found.measurements.items() if one.is_seen}
        targets = {one.target for one in request.predicted}
        self._detected_s = {id_: s for id_, s in self._detected_s.items() if id_ in targets}
        self._detected_s |= dict.fromkeys(seen, time_s)
        self._shapes = {id_: shape for id_, shape in self._shapes.items() if id_ in targets}
        self._shapes |= {id_: one.shape for id_, one in seen.items() if one.shape}
        vouched = {id_ for id_, s in self._detected_s.items() if time_s - s < VOUCHED_S}
        bodies = [_given(one, seen.get(one.target)) for one in request.predicted]
        own = [one._replace(box=shaped(one.box, self._shapes.get(one.target, USUAL_SHAPE))) for one in bodies]
        is_at_work = time_s - self._searched_s < AT_WORK_S
        outlines = self._outlines.observe(
            self._image,
            request._replace(
                predicted=own,
                detector_region=None if is_at_work or self._detector else request.detector_region,
            ),
            Detected(vouched, _boxes_of(found), is_at_work),
        )
        if outlines.fault and (outlines.fault != SPOILT or not is_at_work):
            return [outlines]
        self._sway_px = self._sway_px if outlines.fault else outlines.sway_px
        measurements = dict(found.measurements)
        for body, one in zip(bodies, own, strict=True):
            if outline := outlines.measurements.get(one.target):
                pose = outline.pose + pose_of(np.subtract(body.box, one.box))
                outline = outline._replace(pose=pose, is_seen=outline.is_seen or one.target in vouched)
                measurements[one.target] = _joined(outline, measurements.get(one.target))
        self._unseen = {id_ for id_, one in measurements.items() if not one.is_seen}
        births, confusions = [*found.births, *outlines.births], [*found.confusions, *outlines.confusions]
        return [Report(time_s, measurements, births, confusions, sway_px=self._sway_px)]

    def _detect(self, request: Request) -> Report:
        """What the user's boxes say, or else a run of the detector that has ended."""
        run = None
        if self._given is not None:
            frame = np.array([[0, 0, *self._image.shape[1::-1]]], float)
            run = request, Detections(self._image, self._given, frame)
        elif self._detector:
            run = self._detector.look(self._image, request, self._unseen)
        if not run or request.time_s - run[0].time_s > STALE_S:
            return Report(request.time_s, {})
        asked, detections = run
        self._searched_s = request.time_s
        report = self._associator.report(asked, detections, self._sway_px)
        return report if asked is request else _carried(report, asked, request)


def _carried(report: Report, asked: Request, now: Request) -> Report:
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
        for birth, box in zip(report.births, _boxes_of(report), strict=True)
        if not (iou(box, newer) > SAME_OVERLAP).any()
    ]
    return Report(now.time_s, measurements, births, report.confusions)


def _boxes_of(report: Report) -> np.ndarray:
    """Of its births."""
    poses = np.reshape([one.measurement.pose for one in report.births], (-1, 3))
    return box_at(poses, PERSON_WIDTH_M / PERSON_HEIGHT_M)


def _product(pose: np.ndarray, covariance: np.ndarray, other: Measurement) -> tuple[np.ndarray, np.ndarray]:
    gain = covariance @ np.linalg.inv(covariance + other.covariance)
    left = gain @ other.covariance
    return pose + gain @ (other.pose - pose), (left + left.T) / 2


def _given(one: PredictedMeasurement, detection: Measurement | None) -> PredictedMeasurement:
    if not detection:
        return one
    pose, covariance = _product(pose_of(np.array(one.box)), one.covariance, detection)
    return one._replace(box=Box(*box_at(pose, one.box.w / one.box.h).tolist()), covariance=covariance)


def _joined(outline: Measurement, detection: Measurement | None) -> Measurement:
    if not detection:
        return outline
    return Measurement(
        *_product(outline.pose, outline.covariance, detection),
        outline.existence + detection.existence,
        outline.is_seen,
        outline.embedding,
        shape=detection.shape,
    )
