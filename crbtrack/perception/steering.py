"""When a camera's detector runs, and on what: the wearers' projected regions are its search windows."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, iou
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.gaussians import Gaussian
from crbtrack.geometry.person import person_box, share_in_frame
from crbtrack.perception.detected import Detections
from crbtrack.perception.detectors import Detector, DetectorChoice, Window, detect_in, load_detector
from crbtrack.perception.protocol import PredictedMeasurement, Request

RATE_HZ = 3.5  # fewer runs lose people in a crowd; two wearers cost a fifth of whole frames at 5 Hz
CANDIDATE, SETTLED = 0.1, 0.95  # chances of wearing a tag: worth a look, and in no doubt
SETTLED_EVERY = 3.5  # times as seldom, when nobody is in doubt: once a second at the usual rate
MOST_LATE = 0.5  # of a period: a later run starts a new beat, so that runs never bunch
CROSSING = 0.15  # boxes that overlap by more may be confused
REACH_SIGMAS, MOST_REACH = 1.5, 0.3  # of a window round a target; and at most, in its heights
RING = np.array([[math.cos(turn), math.sin(turn)] for turn in np.arange(8) * math.tau / 8])


class Steering(NamedTuple):
    """What every camera of a run shares."""

    detector: Detector
    rate_hz: float
    """Of each camera's runs, while someone is in doubt."""
    beside: Executor | None = None
    """Where it runs, if frames cannot wait for it."""

    @classmethod
    def of(cls, choice: DetectorChoice, options: Mapping[str, Any], is_live: bool) -> "Steering":
        """`options` are the model's, and `rate_hz`."""
        own = dict(options)
        given = own.pop("rate_hz", RATE_HZ)
        try:
            rate_hz = float(given)
        except (TypeError, ValueError):
            rate_hz = math.nan
        if not 0 < rate_hz < math.inf:
            raise InputError(f"The detector's rate_hz is a number of runs a second above 0, not {given!r}.")
        beside = ThreadPoolExecutor(1, "crbtrack-detector") if is_live else None
        return cls(load_detector(choice, **own), rate_hz, beside)


class SteeredDetector:
    def __init__(self, camera: Camera, steering: Steering) -> None:
        self._camera, self._steering, self._ran_s = camera, steering, -math.inf
        self._running: tuple[Request, Future[Detections]] | None = None

    def look(
        self, image: np.ndarray, request: Request, unseen: set[int]
    ) -> tuple[Request, Detections] | None:
        """Start a run if one is due. Returns one that has ended, with the request that it was made for.

        `unseen` are the targets that the last frame did not show.
        """
        ended = None
        if self._running and self._running[1].done():
            (asked, future), self._running = self._running, None
            ended = asked, future.result()
        if self._running or not (windows := self._due(request, unseen)):
            return ended
        # Frames seldom fall on the beat. Counting from the beat that was just missed keeps the rate.
        period_s = 1 / self._steering.rate_hz
        is_on_beat = request.time_s - self._ran_s < (1 + MOST_LATE) * period_s
        self._ran_s = self._ran_s + period_s if is_on_beat else request.time_s
        if not (beside := self._steering.beside):
            return request, self._run(image, windows)
        self._running = request, beside.submit(self._run, image.copy(), windows)
        return ended

    def _run(self, image: np.ndarray, windows: list[Window]) -> Detections:
        return Detections(image, *detect_in(self._steering.detector, image, windows))

    def _due(self, request: Request, unseen: set[int]) -> list[Window]:
        """A run costs little more for two people than for one, so it looks for every wearer at once."""
        periods = (request.time_s - self._ran_s) * self._steering.rate_hz + 1e-6
        if periods < 1:
            return []
        boxes = np.reshape([one.box for one in request.predicted], (-1, 4))
        candidates = [one for one in request.predicted if one.wearer_chance > CANDIDATE]
        unplaced = [window for place in request.unplaced if (window := self._over(place))]
        is_in_doubt = any(
            one.wearer_chance < SETTLED or one.target in unseen or (iou(one.box, boxes) > CROSSING).sum() > 1
            for one in candidates
        )
        return (
            [*unplaced, *map(_round, candidates)]
            if unplaced or is_in_doubt or periods > SETTLED_EVERY
            else []
        )

    def _over(self, place: Gaussian) -> Window | None:
        """Round everyone who may stand in this floor region, if any are in view."""
        reach = RING @ np.linalg.cholesky(place.covariance + 1e-6 * np.eye(2)).T * REACH_SIGMAS
        boxes = person_box(self._camera, place.mean + np.vstack([0 * reach[0], reach / 2, reach]))
        if not len(boxes := boxes[share_in_frame(self._camera, boxes) > 0]):
            return None
        first, last = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
        return Window(Box(*first, *(last - first)), float(np.median(boxes[:, 3])))


def _round(one: PredictedMeasurement) -> Window:
    reach = np.minimum(REACH_SIGMAS * np.sqrt(np.diag(one.covariance)[:2]), MOST_REACH * one.box.h)
    return Window(Box.around(one.box.centre, one.box.size + 2 * reach), one.box.h)
