"""The built-in front end: one camera's frames, its background, and the people in front of it."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.boxes import Box, shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.opencv import cv2
from crbtrack.perception.background.background import DIFFERENT, Background
from crbtrack.perception.background.figure import Figure, OutlineFit, Stage
from crbtrack.perception.background.hog import detect_people
from crbtrack.perception.background.picture import SPOILT, Picture
from crbtrack.perception.background.pixels import SETTLE_S
from crbtrack.perception.background.places import Places, best_place
from crbtrack.perception.background.pose import sway
from crbtrack.perception.background.reporting import DETECTED, MOVED, Found, report_of
from crbtrack.perception.protocol import PredictedMeasurement, Report, Request
from crbtrack.perception.tracker_registry import TrackerFactory

TYPICAL_HEIGHT_CELLS = 20  # of the more distant people, in the shrunk frame
GAPS_S = (0.01, 0.5)  # the least and the most time that one frame counts for
SURVEY_EVERY_S = 0.2  # of the background's learning and the search for births
IDLE_EVERY_S = 0.5  # of a camera that can see no tag, which only keeps its background fresh
MOST_UNLIKE = 0.3  # in heights: a detection further than this from any box on the floor is no standing person
FEWEST_CELLS = 32  # along the shrunk frame's shorter side
MOST_KNOWN = 0.4  # of a detection inside a known person's box, for it to be someone else
# Margins round a box, in its width and height: where nothing is learnt, where no birth is sought,
# the core that is all body, and what is forgotten of a background that held someone.
UNLEARNT, CLAIMED, CORE, FORGOTTEN = (0.15, 0.06), (0.05, 0.04), (-0.25, -0.1), (0.1, 0.04)
BESIDE = (1.5, 0.3)  # and where births are left to a detector, which tells neighbours apart
NO_BOXES = np.zeros((0, 4))


class Detected(NamedTuple):
    """What a detector has lately found."""

    targets: Collection[int] = ()
    newcomers: np.ndarray = NO_BOXES
    is_at_work: bool = False


NOTHING = Detected()


class BackgroundFrontEnd:
    def __init__(self, camera: Camera, area: shapely.Geometry, make_tracker: TrackerFactory) -> None:
        self._make_tracker, self.places = make_tracker, Places(camera, area)
        heights = self.places.boxes[:, 3] if len(self.places.boxes) else [camera.size_px[1]]
        step = round(float(np.percentile(heights, 25)) / TYPICAL_HEIGHT_CELLS)
        self._step = max(min(step, min(camera.size_px) // FEWEST_CELLS), 1)
        self._small_places = self.places.boxes / self._step
        self._figures: dict[int, Figure] = {}
        self._picture: Picture | None = None
        self._surveyed_s = self._looked_s = -math.inf

    def rest(self, image: np.ndarray, time_s: float) -> None:
        """Follow nobody, and only keep the background fresh."""
        self._figures.clear()
        if not self._picture or time_s - self._picture.time_s >= IDLE_EVERY_S:
            _learn_all(self._take(image, time_s, NO_BOXES))

    def observe(self, image: np.ndarray, request: Request, detected: Detected = NOTHING) -> Report:
        time_s, predicted = request.time_s, request.predicted
        gap_s, self._looked_s = min(max(time_s - self._looked_s, GAPS_S[0]), GAPS_S[1]), time_s
        boxes = np.array([one.box for one in predicted]).reshape(-1, 4)
        predicted = [
            one._replace(covariance=one.covariance + own)
            for one, own in zip(predicted, sway(boxes), strict=True)
        ]
        request = request._replace(predicted=predicted)
        picture = self._take(image, time_s, boxes, any(one.first_box for one in predicted))
        if picture.fault:
            _learn_all(picture)
            return Report(time_s, {}, fault=picture.fault)
        fits, found = self._look(image, picture, request, boxes, detected)
        statues = [
            self._figures[one.target].is_statue(one, time_s, one.target in detected.targets)
            for one in predicted
        ]
        return report_of(request, gap_s, fits, statues, found)._replace(
            sway_px=tuple(picture.sway_px.tolist())
        )

    def _look(
        self, image: np.ndarray, picture: Picture, request: Request, boxes: np.ndarray, detected: Detected
    ) -> tuple[list[OutlineFit], list[Found]]:
        background, time_s, predicted = picture.background, request.time_s, request.predicted
        self._figures = {one.target: self._figure(one, background) for one in predicted}
        presence = np.array([_presence(one) for one in predicted])
        palettes = np.array([figure.palette for figure in self._figures.values()])
        stage = Stage(
            image,
            time_s,
            picture.elapsed_s,
            background,
            boxes / self._step,
            presence,
            palettes,
            picture.sway_px,
        )
        fits = [
            self._figures[one.target].fit(stage, who, one, one.target in detected.targets)
            for who, one in enumerate(predicted)
        ]
        for box in detected.newcomers:
            _forget_if_taken_in(background, box)
        boxes, found = np.vstack([stage.boxes * self._step, detected.newcomers]), []
        if request.detector_region is not None:
            standing = detect_people(image, self.places, request.detector_region) - [*picture.sway_px, 0, 0]
            found = self._standing(background, standing, boxes)
        if time_s - self._surveyed_s >= SURVEY_EVERY_S:
            found += self._moving(
                background, _grown(_with(boxes, found), BESIDE if detected.is_at_work else CLAIMED)
            )
            present = boxes[[fit.score >= 0 for fit in fits] + [True] * len(detected.newcomers)]
            background.learn(_grown(_with(present, found), UNLEARNT), min(time_s - self._surveyed_s, 1.0))
            self._surveyed_s = time_s
        return fits, found

    def _take(self, image: np.ndarray, time_s: float, people: np.ndarray, shown: bool = False) -> Picture:
        if self._picture is None:
            self._picture, self._surveyed_s = Picture(image, self._step, time_s), time_s
        self._picture.take(image, time_s, people, shown)
        return self._picture

    def _figure(self, one: PredictedMeasurement, background: Background) -> Figure:
        if one.first_box:
            _forget_if_taken_in(background, np.array(one.first_box))
        elif one.target in self._figures:
            return self._figures[one.target]
        return Figure(self._make_tracker)

    def _standing(self, background: Background, detections: np.ndarray, known: np.ndarray) -> list[Found]:
        found: list[Found] = []
        for box in detections if len(self.places.boxes) else ():
            if (shared_area(box, _with(known, found)) < MOST_KNOWN * box[2] * box[3]).all():
                xy_m, unlike = self.places.nearest(box)
                if unlike < MOST_UNLIKE:
                    _forget_if_taken_in(background, box)
                    found.append(Found(Box(*box.tolist()), xy_m, DETECTED))
        return found

    def _moving(self, background: Background, claimed: np.ndarray) -> list[Found]:
        free = (background.match >= 0).view(np.uint8)
        for box in claimed:
            free[background.cells(box)] = 0
        unexplained, found = (background.match < DIFFERENT).view(np.uint8) & free, []
        moving = cv2.integral((background.still_s < 1.2 * SURVEY_EVERY_S).view(np.uint8) & unexplained)
        while (
            index := best_place(self._small_places, cv2.integral(unexplained), moving, cv2.integral(free))
        ) >= 0:
            found.append(Found(Box(*self.places.boxes[index].tolist()), self.places.xy_m[index], MOVED))
            cells = background.cells(_grown(self.places.boxes[index], CLAIMED))
            free[cells] = unexplained[cells] = 0
        return found


def _learn_all(picture: Picture) -> None:
    if picture.fault != SPOILT:
        picture.background.learn(NO_BOXES, picture.elapsed_s)


def _forget_if_taken_in(background: Background, box: np.ndarray) -> None:
    """Someone who is known to be there, may be in the background too, if they match it or it is new."""
    body = background.cells(_grown(box, CORE))
    doubtful = (background.match[body] > 0.1) | (background.age_s[body] < SETTLE_S[0])
    if doubtful.size and doubtful.mean() > 0.6:
        background.forget(background.cells(_grown(box, FORGOTTEN)))


def _presence(one: PredictedMeasurement) -> float:
    """A person whose place is unsure covers any one pixel less surely."""
    return 1 / math.sqrt(1 + one.covariance[0, 0] / (0.5 * one.box.w) ** 2)


def _with(boxes: np.ndarray, found: list[Found]) -> np.ndarray:
    return np.vstack([boxes, *(one.box for one in found)]) if found else boxes


def _grown(boxes: np.ndarray, by: tuple[float, float]) -> np.ndarray:
    margins = boxes[..., 2:] * by
    return np.concatenate([boxes[..., :2] - margins, boxes[..., 2:] + 2 * margins], axis=-1)
