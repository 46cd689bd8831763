"""The front end for frames. Outlines and the wrapped tracker carry each box between a detector's runs."""

import logging
import math

import numpy as np
import shapely

from crbtrack.geometry.boxes import pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.perception.background.front_end import BackgroundFrontEnd, Detected
from crbtrack.perception.background.picture import SPOILT
from crbtrack.perception.cadence import Cadence
from crbtrack.perception.describing import described
from crbtrack.perception.detected import DetectionAssociator, Detections
from crbtrack.perception.joining import birth_boxes, carried, conditioned, joined
from crbtrack.perception.protocol import Report, Request, Shape, shaped
from crbtrack.perception.steering import SteeredDetector, Steering
from crbtrack.perception.tracker_registry import TrackerFactory
from crbtrack.reid.embedding import Embedder

VOUCHED_S = 0.4  # for so long after a detection, someone counts as seen whatever their outline says
AT_WORK_S = 1.2  # for so long after a run, the detector is relied on where outlines are poor
STALE_S = 2.0  # a detector's answer that takes longer is dropped
MOST_STALE = 3  # answers in a row, before it is called too slow

logger = logging.getLogger(__name__)


class VideoFrontEnd:
    """`feed` it a frame before each `observe`."""

    def __init__(
        self,
        camera: Camera,
        area: shapely.Geometry,
        make_tracker: TrackerFactory,
        steering: Steering | None,
        embedder: Embedder | None = None,
    ) -> None:
        self._embedder = embedder
        self._outlines = BackgroundFrontEnd(camera, area, make_tracker)
        self._associator = DetectionAssociator(camera, area)
        self._detector = steering and SteeredDetector(camera, steering)
        self._image = np.zeros((0, 0, 3), np.uint8)
        self._cadence, self._searched_s = Cadence(), -math.inf
        self._stale, self._has_warned = 0, False
        self._unseen: set[int] = set()
        self._detected_s: dict[int, float] = {}
        self._sway_px = 0.0, 0.0
        self._shapes: dict[int, Shape] = {}

    def feed(self, image: np.ndarray, time_s: float, detections: np.ndarray | None = None) -> bool:
        """Returns whether the frame is worth a request."""
        self._image = image
        return self._cadence.is_due(time_s, detections)

    def observe(self, request: Request) -> list[Report]:
        time_s = request.time_s
        if request.is_idle:
            self._outlines.rest(self._image, time_s)
            return []
        found = self._detect(request)
        vouched = self._remember(request, found)
        bodies = [conditioned(one, found.measurements.get(one.target)) for one in request.predicted]
        own = [
            one._replace(box=shaped(one.box, shape)) if (shape := self._shapes.get(one.target)) else one
            for one in bodies
        ]
        is_at_work = time_s - self._searched_s < AT_WORK_S
        if is_at_work or (self._detector and not self._stale):
            request = request._replace(detector_region=None)
        detected = Detected(vouched, birth_boxes(found), is_at_work)
        outlines = self._outlines.observe(self._image, request._replace(predicted=own), detected)
        if outlines.fault and (outlines.fault != SPOILT or not is_at_work):
            return [outlines]
        self._sway_px = self._sway_px if outlines.fault else outlines.sway_px
        measurements = dict(found.measurements)
        for body, one in zip(bodies, own, strict=True):
            if outline := outlines.measurements.get(one.target):
                if one is not body:
                    outline = outline._replace(pose=outline.pose + pose_of(np.subtract(body.box, one.box)))
                if one.target in vouched:
                    outline = outline._replace(is_seen=True)
                measurements[one.target] = joined(outline, measurements.get(one.target))
        self._unseen = {id_ for id_, one in measurements.items() if not one.is_seen}
        births, confusions = [*found.births, *outlines.births], [*found.confusions, *outlines.confusions]
        report = Report(time_s, measurements, births, confusions, sway_px=self._sway_px)
        if self._embedder:
            report = described(report, request, self._image, self._embedder, self._shapes)
        return [report]

    def _remember(self, request: Request, found: Report) -> set[int]:
        """Note whom the detector has found, and their shapes. Returns those whom it has found lately."""
        seen = {id_: one for id_, one in found.measurements.items() if one.is_seen}
        targets = {one.target for one in request.predicted}
        self._detected_s = {id_: s for id_, s in self._detected_s.items() if id_ in targets}
        self._detected_s |= dict.fromkeys(seen, request.time_s)
        self._shapes = {id_: shape for id_, shape in self._shapes.items() if id_ in targets}
        self._shapes |= {id_: one.shape for id_, one in seen.items() if one.shape}
        return {id_ for id_, s in self._detected_s.items() if request.time_s - s < VOUCHED_S}

    def _detect(self, request: Request) -> Report:
        """What the user's boxes say, or else a run of the detector that has ended."""
        run = None
        if (given := self._cadence.detections) is not None:
            frame = np.array([[0, 0, *self._image.shape[1::-1]]], float)
            run = request, Detections(self._image, given, frame)
        elif self._detector:
            run = self._detector.look(self._image, request, self._unseen)
        if not run:
            return Report(request.time_s, {})
        asked, detections = run
        self._stale = self._stale + 1 if request.time_s - asked.time_s > STALE_S else 0
        if self._stale == MOST_STALE and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The detector takes over %g s to answer, so its boxes are not used. Choose a smaller model.",
                STALE_S,
            )
        if self._stale:
            return Report(request.time_s, {})
        self._searched_s = request.time_s
        report = self._associator.report(asked, detections, self._sway_px)
        return report if asked is request else carried(report, asked, request)
