"""One person as one camera knows them."""

import math
from typing import NamedTuple

import numpy as np

from crbtrack.geometry.boxes import MIN_START_SIDE_PX, Box, pose_of
from crbtrack.opencv import cv2
from crbtrack.perception.background.background import Background
from crbtrack.perception.background.occlusion import learn_occlusion
from crbtrack.perception.background.pixels import COLOURS
from crbtrack.perception.background.pose import settle
from crbtrack.perception.background.silhouette import (
    ANY_COLOUR,
    COLUMNS,
    PARTS,
    ROWS,
    UNLEARNT,
    blurred_palette,
    inspect,
    score_poses,
    weigh_cells,
)
from crbtrack.perception.background.wrapped_tracker import WrappedTracker
from crbtrack.perception.protocol import PredictedMeasurement
from crbtrack.perception.tracker_registry import TrackerFactory
from crbtrack.reid.appearance import describe

COLOUR_MEMORY_S = 4.0  # long enough to have seen a person's sides, short enough to follow the light
COLOURS_EVERY_S = 0.4
LEARN_CLEAR, LEARN_FIT = 0.8, 0.15  # below either, the person is hidden or in doubt, and nothing is learnt
PLAIN_CLEAR, PLAIN_FIT = 0.7, 0.25  # above both, the outline needs no help from the tracker
OCCLUSION_PROOF = 0.15  # of the body that must show, for what hides the rest to be learnt
CHECK_EVERY_S = 0.4  # whether a still track is on a ghost or on scenery
STATUE_S, STATUE_M = 20.0, 0.7  # what stays this still, and wears no tag, is left to the background
REACH_X_CELLS, REACH_Y_CELLS = (4, 22), (3, 7)  # of a search: at least a stride, at most what is affordable
TRACKER_SIGMA_CELLS = (1.0, 1.0, 100.0)  # a steered tracker is told the size, so it says nothing of it
DETECTED_FIT = 0.5  # the least fit of someone whom a detector or the user has shown
NO_HINTS = np.zeros((0, 7))


class OutlineFit(NamedTuple):
    shift: np.ndarray
    """Of the pose from the predicted one."""
    spread: np.ndarray
    """The covariance of that shift: as large as the prediction's if nothing was learnt."""
    score: float
    """From -1 (bare background) to 1 (plainly this person), over the part that should be visible."""
    clear: float
    """The share of the body that is in the frame and behind nothing."""
    showing: float
    """The share of the body whose pixels are more likely theirs than anything else."""
    embedding: np.ndarray | None


class Stage(NamedTuple):
    """A frame and everyone in it, nearest first. Boxes, in the background's pixels, move when fitted."""

    image: np.ndarray
    time_s: float
    elapsed_s: float
    background: Background
    boxes: np.ndarray
    presence: np.ndarray
    palettes: np.ndarray
    sway_px: np.ndarray

    def in_image(self, box: Box) -> Box:
        return box.moved(*self.sway_px.tolist())

    def cells(self, who: int, reach: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        maps = self.background.colour, self.background.match, self.background.age_s, self.background.occlusion
        return weigh_cells(*maps, self.boxes, self.presence, self.palettes, who, *reach)


class Figure:
    def __init__(self, make_tracker: TrackerFactory) -> None:
        self.palette = np.full((PARTS, COLOURS), UNLEARNT)
        self._make_tracker = make_tracker
        self._tracker: WrappedTracker | None = None
        self._fit, self._clear, self._nobody = 1.0, 1.0, False
        self._checked_s, self._checked_px = -math.inf, (math.inf, math.inf)
        self._rest_m, self._moved_s = (math.inf, math.inf), -math.inf
        self._colours, self._learnt_s, self._coloured_s = np.zeros((PARTS, COLOURS)), 0.0, -math.inf

    def fit(self, stage: Stage, who: int, predicted: PredictedMeasurement, is_detected: bool) -> OutlineFit:
        box, background = predicted.box, stage.background
        cell = np.array([box.w / COLUMNS, box.h / ROWS, box.h / ROWS])
        cell_squared = cell * cell[:, None]
        prior = predicted.covariance / cell_squared
        reach = _reach(prior)
        # A newcomer's colours come from where they were found, before anything can draw them away.
        if not self._learnt_s:
            self._learn_colours(inspect(*stage.cells(who, reach), *reach, ROWS)[-1], stage.time_s)
            stage.palettes[who] = self.palette
        cells = stage.cells(who, reach)
        hints = NO_HINTS if is_detected else self._hints(stage, predicted, cell, reach)
        shift, spread, (head, feet, left) = settle(score_poses(cells[0], *reach), cv2.invert(prior)[1], hints)
        self._fit, self._clear, showing, owned, counts = inspect(*cells, left, head, ROWS + feet - head)
        (x, y), (dx, dy, dh) = box.centre, (shift * cell).tolist()
        fitted = Box.around((x + dx, y + dy), (box.w * (1 + dh / box.h), box.h + dh))
        stage.boxes[who] = [value / background.step for value in fitted]
        score = self._fit
        if predicted.first_box or is_detected:
            self._fit, showing = max(self._fit, DETECTED_FIT), max(showing, OCCLUSION_PROOF)
            score = self._fit if predicted.first_box else max(score, 0)  # the detector gives its own evidence
        elif self._is_nobody(stage, fitted, predicted.is_wearer):
            score = self._fit = -1.0
            self._clear = 1.0
        if showing > OCCLUSION_PROOF and self._learnt_s > COLOURS_EVERY_S:
            learn_occlusion(background.occlusion, background.match, stage.boxes[who], stage.elapsed_s)
        embedding = None
        if predicted.first_box or (self._clear > LEARN_CLEAR and self._fit > LEARN_FIT):
            self._learn_colours(counts, stage.time_s)
            if predicted.is_wearer:
                self._teach(stage, stage.in_image(fitted))
            if predicted.wants_embedding:
                embedding = describe(stage.image, stage.in_image(fitted), owned)
        return OutlineFit(shift * cell, spread * cell_squared, score, self._clear, showing, embedding)

    def is_statue(self, predicted: PredictedMeasurement, time_s: float, is_detected: bool) -> bool:
        if predicted.is_wearer or is_detected or math.dist(predicted.xy_m, self._rest_m) > STATUE_M:
            self._rest_m, self._moved_s = predicted.xy_m, time_s
        return time_s - self._moved_s > STATUE_S

    def _is_nobody(self, stage: Stage, box: Box, is_wearer: bool) -> bool:
        """Whether a track that stands still is on a ghost or on scenery. Radio vouches for a still wearer."""
        if not self._nobody and stage.time_s - self._checked_s >= CHECK_EVERY_S:
            background, place = stage.background, np.array(box)
            if math.dist(box.centre, self._checked_px) < box.w / 4:
                if ghost := background.is_ghost(place):
                    background.forget(background.cells(place))
                self._nobody = ghost or (not is_wearer and background.is_scenery(place))
            self._checked_s, self._checked_px = stage.time_s, box.centre
        return self._nobody

    def _hints(
        self,
        stage: Stage,
        predicted: PredictedMeasurement,
        cell: np.ndarray,
        reach: tuple[int, int],
    ) -> np.ndarray:
        if not (self._tracker and predicted.is_wearer):
            return NO_HINTS
        expected = stage.in_image(predicted.box)
        needed = self._fit < PLAIN_FIT or self._clear < PLAIN_CLEAR
        found = self._tracker.ask(stage.image, expected, cell[:2] * reach, stage.time_s, self._clear, needed)
        hints = [
            [*pose_of(np.subtract(box, expected)) / cell, *TRACKER_SIGMA_CELLS, odds] for box, odds in found
        ]
        return np.reshape(np.array(hints, float), (-1, 7))

    def _teach(self, stage: Stage, box: Box) -> None:
        height, width = stage.image.shape[:2]
        if min(box.clipped((width, height)).size) < MIN_START_SIDE_PX:
            return
        if self._tracker:
            self._tracker.teach(stage.image, box, stage.time_s)
        else:
            self._tracker = WrappedTracker(self._make_tracker(), stage.image, box, stage.time_s)

    def _learn_colours(self, counts: np.ndarray, time_s: float) -> None:
        if time_s - self._coloured_s < COLOURS_EVERY_S:
            return
        self._coloured_s, self._learnt_s = time_s, min(self._learnt_s + COLOURS_EVERY_S, COLOUR_MEMORY_S)
        self._colours += (blurred_palette(counts) - self._colours) * (COLOURS_EVERY_S / self._learnt_s)
        unlearnt = np.maximum(1 - self._colours.sum(axis=1, keepdims=True), 0.025 / self._learnt_s)
        self.palette = self._colours + (ANY_COLOUR + UNLEARNT * unlearnt)


def _reach(prior: np.ndarray) -> tuple[int, int]:
    """How many cells to search to each side, and up and down."""
    sigma_x, sigma_y = math.sqrt(prior[0, 0]), math.sqrt(prior[1, 1] + prior[2, 2] / 4)
    return _within(round(3 * sigma_x), *REACH_X_CELLS), _within(round(2.5 * sigma_y), *REACH_Y_CELLS)


def _within(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)
