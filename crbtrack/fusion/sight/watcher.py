"""A camera's answer to the site's expectations."""

import math

import numpy as np
import shapely

from crbtrack.fusion.registry import TrackerFactory
from crbtrack.fusion.sight.background import DIFFERENT, Background
from crbtrack.fusion.sight.figure import Figure, Stage
from crbtrack.fusion.sight.messages import Expectation, Newcomer, Report, Sighting
from crbtrack.fusion.sight.picture import SPOILT, Picture
from crbtrack.fusion.sight.pixels import SETTLE_S
from crbtrack.fusion.sight.places import Places, best_place
from crbtrack.fusion.sight.standing import find_standing
from crbtrack.geometry.boxes import Box, iou, shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.opencv import cv2

TYPICAL_HEIGHT_CELLS = 20  # of the more distant people, in the shrunk frame
SURVEY_EVERY_S = 0.2  # of the background's learning and the search for newcomers
IDLE_EVERY_S = 0.5  # of a camera that can see no tag, which only keeps its background fresh
MOST_UNLIKE = 0.3  # in heights: a detection further than this from any box on the floor is no standing person
FEWEST_CELLS = 32  # along the shrunk frame's shorter side
MOST_KNOWN = 0.4  # of a detection inside a known person's box, for it to be someone else
LEAST_OVERLAP = 0.2  # of a detection with a known person's box, for it to be them
# Margins round a box, in its width and height: where nothing is learnt, where no newcomer is sought,
# the core that is all body, and what is forgotten of a background that held someone.
UNLEARNT, CLAIMED, CORE, FORGOTTEN = (0.15, 0.06), (0.05, 0.04), (-0.25, -0.1), (0.1, 0.04)
NO_BOXES = np.zeros((0, 4))


class Watcher:
    def __init__(self, camera: Camera, area: shapely.Geometry, make_tracker: TrackerFactory) -> None:
        self._make_tracker, self.places = make_tracker, Places(camera, area)
        heights = self.places.boxes[:, 3] if len(self.places.boxes) else [camera.size_px[1]]
        step = round(float(np.percentile(heights, 25)) / TYPICAL_HEIGHT_CELLS)
        self._step = max(min(step, min(camera.size_px) // FEWEST_CELLS), 1)
        self._small_places = self.places.boxes / self._step
        self._figures: dict[int, Figure] = {}
        self._picture: Picture | None = None
        self._surveyed_s = -math.inf

    @property
    def fault(self) -> str | None:
        """Why the last frame could not be used, if it could not."""
        return self._picture.fault if self._picture else None

    def rest(self, image: np.ndarray, time_s: float) -> None:
        self._figures.clear()
        if not self._picture or time_s - self._picture.time_s >= IDLE_EVERY_S:
            _learn_all(self._take(image, time_s, NO_BOXES))

    def look(
        self,
        image: np.ndarray,
        time_s: float,
        expected: list[Expectation],
        detections: np.ndarray | None,
        comb: shapely.Geometry | None,
    ) -> Report:
        """`comb` is a part of the floor to search for people who stand still."""
        boxes = np.array([one.box for one in expected]).reshape(-1, 4)
        picture = self._take(image, time_s, boxes, any(one.shown for one in expected))
        if picture.fault:
            _learn_all(picture)
            return Report([_unseen(one) for one in expected], [])
        background, elapsed_s = picture.background, picture.elapsed_s
        self._figures = {one.person: self._figure(one, background) for one in expected}
        presence = np.array([_presence(one) for one in expected])
        palettes = np.array([figure.palette for figure in self._figures.values()])
        stage = Stage(image, time_s, elapsed_s, background, boxes / self._step, presence, palettes)
        found = NO_BOXES if detections is None else detections
        sightings = [
            self._figures[one.person].sight(stage, who, one, own)
            for who, (one, own) in enumerate(zip(expected, _share_out(found, boxes), strict=True))
        ]
        boxes = stage.boxes * self._step
        if comb is not None:
            found = np.vstack([found, find_standing(image, self.places, comb)])
        newcomers = self._detected(background, found, boxes)
        if time_s - self._surveyed_s >= SURVEY_EVERY_S:
            newcomers += self._moving(background, _with(boxes, newcomers))
            present = boxes[[sighting.fit > 0 for sighting in sightings]]
            background.learn(_grown(_with(present, newcomers), UNLEARNT), min(time_s - self._surveyed_s, 1.0))
            self._surveyed_s = time_s
        return Report(sightings, newcomers)

    def _take(self, image: np.ndarray, time_s: float, people: np.ndarray, shown: bool = False) -> Picture:
        if self._picture is None:
            self._picture, self._surveyed_s = Picture(image, self._step, time_s), time_s
        self._picture.take(image, time_s, people, shown)
        return self._picture

    def _figure(self, one: Expectation, background: Background) -> Figure:
        if one.shown:
            _forget_if_taken_in(background, np.array(one.shown))
        elif one.person in self._figures:
            return self._figures[one.person]
        return Figure(self._make_tracker)

    def _detected(self, background: Background, found: np.ndarray, known: np.ndarray) -> list[Newcomer]:
        newcomers: list[Newcomer] = []
        for box in found if len(self.places.boxes) else ():
            if (shared_area(box, _with(known, newcomers)) < MOST_KNOWN * box[2] * box[3]).all():
                xy_m, unlike = self.places.nearest(box)
                if unlike < MOST_UNLIKE:
                    _forget_if_taken_in(background, box)
                    newcomers.append(Newcomer(Box(*box.tolist()), xy_m, True))
        return newcomers

    def _moving(self, background: Background, known: np.ndarray) -> list[Newcomer]:
        free = (background.match >= 0).view(np.uint8)
        for box in _grown(known, CLAIMED):
            free[background.cells(box)] = 0
        unexplained, newcomers = (background.match < DIFFERENT).view(np.uint8) & free, []
        moving = cv2.integral((background.still_s < 1.2 * SURVEY_EVERY_S).view(np.uint8) & unexplained)
        while (
            index := best_place(self._small_places, cv2.integral(unexplained), moving, cv2.integral(free))
        ) >= 0:
            newcomers.append(
                Newcomer(Box(*self.places.boxes[index].tolist()), self.places.xy_m[index], False)
            )
            cells = background.cells(_grown(self.places.boxes[index], CLAIMED))
            free[cells] = unexplained[cells] = 0
        return newcomers


def _learn_all(picture: Picture) -> None:
    if picture.fault != SPOILT:
        picture.background.learn(NO_BOXES, picture.elapsed_s)


def _unseen(one: Expectation) -> Sighting:
    return Sighting(np.zeros(3), one.covariance, fit=0.0, clear=0.0, showing=0.0, descriptor=None)


def _forget_if_taken_in(background: Background, box: np.ndarray) -> None:
    """Someone who is known to be there, may be in the background too, if they match it or it is new."""
    body = background.cells(_grown(box, CORE))
    doubtful = (background.match[body] > 0.1) | (background.age_s[body] < SETTLE_S[0])
    if doubtful.size and doubtful.mean() > 0.6:
        background.forget(background.cells(_grown(box, FORGOTTEN)))


def _share_out(detections: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    """For each box, the detections that overlap it more than any other."""
    if not (len(detections) and len(boxes)):
        return [NO_BOXES] * len(boxes)
    overlaps = iou(boxes[:, None], detections)
    return [detections[own] for own in (overlaps > LEAST_OVERLAP) & (overlaps == overlaps.max(axis=0))]


def _presence(one: Expectation) -> float:
    """A person whose place is unsure covers any one pixel less surely."""
    return 1 / math.sqrt(1 + one.covariance[0, 0] / (0.5 * one.box.w) ** 2)


def _with(boxes: np.ndarray, newcomers: list[Newcomer]) -> np.ndarray:
    return np.vstack([boxes, *(newcomer.box for newcomer in newcomers)]) if newcomers else boxes


def _grown(boxes: np.ndarray, by: tuple[float, float]) -> np.ndarray:
    margins = boxes[..., 2:] * by
    return np.concatenate([boxes[..., :2] - margins, boxes[..., 2:] + 2 * margins], axis=-1)
