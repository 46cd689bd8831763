"""A camera's answer to the site's expectations."""

import math

import numpy as np
import shapely

from crbtrack.fusion.registry import TrackerFactory
from crbtrack.fusion.sight.background import Background
from crbtrack.fusion.sight.figure import Figure
from crbtrack.fusion.sight.messages import Expectation, Newcomer, Report, Sighting
from crbtrack.fusion.sight.places import Places, best_place
from crbtrack.fusion.sight.pose import SWAY_CELLS, box_at, cell_size, pose_of, settle
from crbtrack.fusion.sight.silhouette import ROWS, inspect, score_poses, weigh_cells
from crbtrack.fusion.sight.standing import find_standing
from crbtrack.geometry.boxes import MIN_START_SIDE_PX, Box, iou, shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import inside
from crbtrack.opencv import cv2
from crbtrack.reid.appearance import describe

TYPICAL_HEIGHT_CELLS = 28  # of the more distant people, in the shrunk frame
SURVEY_EVERY_S = 0.12  # of the background's learning and the search for newcomers
IDLE_EVERY_S = 0.5  # of a camera that can see no tag, which only keeps its background fresh
DESCRIBE_EVERY_S = 0.25
FIRST_LOOK_S = 0.15  # what the first frame of a person counts for
LEARN_CLEAR, LEARN_FIT = 0.85, 0.15  # below either, the person is hidden or in doubt, and nothing is learnt
TRACKER_SIGMA_CELLS = (1.0, 1.0, 100.0)  # a steered tracker is told the size, so it says nothing of it
DETECTOR_SIGMA_CELLS, DETECTOR_ODDS = (1.3, 1.3, 3.0), 50.0


class Watcher:
    def __init__(self, camera: Camera, area: shapely.Geometry, make_tracker: TrackerFactory) -> None:
        self._camera, self._make_tracker, self.places = camera, make_tracker, Places(camera, area)
        heights = self.places.boxes[:, 3] if len(self.places.boxes) else [camera.size_px[1]]
        self._step = max(round(float(np.percentile(heights, 25)) / TYPICAL_HEIGHT_CELLS), 1)
        self._small_places = self.places.boxes / self._step
        self._figures: dict[int, Figure] = {}
        self._background: Background | None = None
        self._compared_s = self._surveyed_s = -math.inf

    def rest(self, image: np.ndarray, time_s: float) -> None:
        self._figures.clear()
        if time_s - self._compared_s >= IDLE_EVERY_S:
            background, elapsed_s = self._compare(image, time_s)
            background.learn(np.zeros((0, 4)), elapsed_s)

    def look(
        self,
        image: np.ndarray,
        time_s: float,
        expected: list[Expectation],
        detections: np.ndarray | None,
        comb: shapely.Geometry | None,
    ) -> Report:
        """`comb` is a part of the floor to search for people who stand still."""
        background, elapsed_s = self._compare(image, time_s)
        boxes = np.array([one.box for one in expected]).reshape(-1, 4)
        figures = [self._figure(one, background) for one in expected]
        self._figures = {one.person: figure for one, figure in zip(expected, figures, strict=True)}
        found = np.zeros((0, 4)) if detections is None else detections
        overlaps = iou(boxes[:, None], found)
        layers = (
            boxes / self._step,
            np.array([_presence(one) for one in expected]),
            np.array([f.palette for f in figures]),
        )
        sightings = []
        for who, one in enumerate(expected):
            own = found[(overlaps[who] > 0.2) & (overlaps[who] >= overlaps.max(axis=0))]
            sightings.append(self._sight(image, time_s, elapsed_s, one, who, layers, own))
        boxes = layers[0] * self._step
        if comb is not None:
            found = np.vstack([found, find_standing(image, self.places, inside(comb, self.places.xy_m))])
        newcomers = self._detected(found, boxes)
        if time_s - self._surveyed_s >= SURVEY_EVERY_S:
            boxes = np.vstack([boxes, *(newcomer.box for newcomer in newcomers)])
            newcomers += self._moving(background, boxes)
            boxes = np.vstack([boxes, *(newcomer.box for newcomer in newcomers)])
            background.learn(_grown(boxes, 0.15, 0.06), min(time_s - self._surveyed_s, 1.0))
            self._surveyed_s = time_s
        return Report(sightings, newcomers)

    def _compare(self, image: np.ndarray, time_s: float) -> tuple[Background, float]:
        if self._background is None:
            self._background, self._compared_s = Background(image, self._step), time_s
            self._surveyed_s = time_s
        elapsed_s, self._compared_s = min(max(time_s - self._compared_s, 0.01), 1.0), time_s
        self._background.compare(image, elapsed_s)
        return self._background, elapsed_s

    def _figure(self, one: Expectation, background: Background) -> Figure:
        if one.shown:
            self._forget_if_background(np.array(one.shown))
        return Figure() if one.shown or one.person not in self._figures else self._figures[one.person]

    def _forget_if_background(self, box: np.ndarray) -> None:
        """Someone who is known to be there, and yet matches the background, has been taken into it."""
        assert self._background
        body = self._background.match[self._background.cells(_grown(box, -0.25, -0.1))]
        if body.size and ((body > 0.1) | (body < 0)).mean() > 0.6:
            self._background.forget(self._background.cells(_grown(box, 0.1, 0.04)))

    def _sight(
        self,
        image: np.ndarray,
        time_s: float,
        elapsed_s: float,
        one: Expectation,
        who: int,
        layers: tuple[np.ndarray, np.ndarray, np.ndarray],
        detections: np.ndarray,
    ) -> Sighting:
        """Fit one person, and move their box in `layers`, which those behind them are fitted against."""
        assert self._background
        figure, box = self._figures[one.person], np.array(one.box)
        cell, pose = cell_size(box), pose_of(box)
        prior = one.covariance / np.outer(cell, cell)
        sigma_x, sigma_y = math.sqrt(prior[0, 0]), math.sqrt(prior[1, 1] + prior[2, 2] / 4)
        reach_x, reach_y = min(max(round(3.5 * sigma_x), 4), 22), min(max(round(3 * sigma_y), 3), 7)
        maps = self._background.colour, self._background.match
        gain, clear, colours = weigh_cells(*maps, *layers, who, reach_x, reach_y)
        if figure.is_new:  # their colours come from where they were found, before anything can draw them away
            figure.learn_colours(
                inspect(gain, clear, colours, reach_x, reach_y, float(ROWS))[3], FIRST_LOOK_S
            )
            layers[2][who] = figure.palette
            gain, clear, colours = weigh_cells(*maps, *layers, who, reach_x, reach_y)

        needed = figure.fit < 0.4 or figure.clear < 0.95
        asked = (
            figure.ask_tracker(image, one.box, cell[:2] * (reach_x, reach_y), time_s, needed)
            if one.wanted
            else []
        )
        hints = [
            [*(pose_of(np.array(found)) - pose) / cell, *TRACKER_SIGMA_CELLS, odds] for found, odds in asked
        ]
        hints += [
            [*(pose_of(found) - pose) / cell, *DETECTOR_SIGMA_CELLS, DETECTOR_ODDS] for found in detections
        ]
        scores = score_poses(gain, reach_x, reach_y)
        shift, spread, (head, feet, left) = settle(scores, np.linalg.inv(prior), np.reshape(hints, (-1, 7)))
        figure.fit, figure.clear, owned, counts = inspect(
            gain, clear, colours, left, head, ROWS + feet - head + 0.0
        )
        fitted = box_at(pose + shift * cell, box[2] / box[3])
        layers[0][who] = fitted / self._step
        if one.shown or len(detections):
            figure.fit = max(figure.fit, 0.5)

        descriptor = None
        if one.shown or (figure.clear > LEARN_CLEAR and figure.fit > LEARN_FIT):
            figure.learn_colours(counts, elapsed_s)
            taught = Box(*fitted.tolist())
            if one.wanted and min(taught.clipped(self._camera.size_px).size) >= MIN_START_SIDE_PX:
                figure.teach_tracker(self._make_tracker, image, taught, time_s)
            if time_s - figure.described_s >= DESCRIBE_EVERY_S:
                descriptor, figure.described_s = describe(image, taught, owned), time_s
        return Sighting(
            one.person, shift * cell, spread * np.outer(cell, cell), figure.fit, figure.clear, descriptor
        )

    def _detected(self, found: np.ndarray, known: np.ndarray) -> list[Newcomer]:
        newcomers = []
        for box in found if len(self.places.boxes) else ():
            if (shared_area(box, known) < 0.4 * box[2] * box[3]).all():
                xy_m, unlike = self.places.nearest(box)
                if unlike < 0.3:
                    self._forget_if_background(box)
                    newcomers.append(Newcomer(Box(*box.tolist()), xy_m, True))
                    known = np.vstack([known, box])
        return newcomers

    def _moving(self, background: Background, known: np.ndarray) -> list[Newcomer]:
        free = (background.match >= 0).view(np.uint8)
        for box in _grown(known, 0.05, 0.04):
            free[background.cells(box)] = 0
        unexplained, newcomers = (background.match < 0.03) & free, []
        moving = cv2.integral((background.still_s < 2 * SURVEY_EVERY_S) & unexplained)
        while (
            index := best_place(self._small_places, cv2.integral(unexplained), moving, cv2.integral(free))
        ) >= 0:
            newcomers.append(
                Newcomer(Box(*self.places.boxes[index].tolist()), self.places.xy_m[index], False)
            )
            cells = background.cells(_grown(self.places.boxes[index], 0.05, 0.04))
            free[cells] = unexplained[cells] = 0
        return newcomers


def _presence(one: Expectation) -> float:
    """A person whose place is unsure covers any one pixel less surely."""
    return 1 / math.sqrt(1 + one.covariance[0, 0] / (0.5 * one.box.w) ** 2)


def _grown(boxes: np.ndarray, across: float, along: float) -> np.ndarray:
    margins = boxes[..., 2:] * (across, along)
    return np.concatenate([boxes[..., :2] - margins, boxes[..., 2:] + 2 * margins], axis=-1)
