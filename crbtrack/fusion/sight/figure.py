"""One person as one camera knows them."""

import math
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.registry import TrackerFactory
from crbtrack.fusion.sight.background import COLOURS, Background
from crbtrack.fusion.sight.messages import Expectation, Sighting
from crbtrack.fusion.sight.own_tracker import OwnTracker
from crbtrack.fusion.sight.pose import pose_of, settle
from crbtrack.fusion.sight.screens import learn_screens
from crbtrack.fusion.sight.silhouette import (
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
from crbtrack.geometry.boxes import MIN_START_SIDE_PX, Box
from crbtrack.reid.appearance import describe

COLOUR_MEMORY_S = 4.0  # long enough to have seen a person's sides, short enough to follow the light
COLOURS_EVERY_S = 0.25
LEARN_CLEAR, LEARN_FIT = 0.8, 0.15  # below either, the person is hidden or in doubt, and nothing is learnt
PLAIN_CLEAR, PLAIN_FIT = 0.85, 0.35  # above both, the outline needs no help from the tracker
SCREEN_RISE_S, SCREEN_FALL_S, SCREEN_PROOF = 0.12, 0.6, 0.15  # the last: of the body seen, to trust the pose
TRACKER_SIGMA_CELLS = (1.0, 1.0, 100.0)  # a steered tracker is told the size, so it says nothing of it
DETECTOR_SIGMA_CELLS, DETECTOR_ODDS, DETECTED_FIT = (1.3, 1.3, 3.0), 50.0, 0.5


class Stage(NamedTuple):
    """A frame, and everyone in it, nearest first. Each person's box, in the background's pixels, moves as it is fitted."""

    image: np.ndarray
    time_s: float
    elapsed_s: float
    background: Background
    boxes: np.ndarray
    presence: np.ndarray
    palettes: np.ndarray


class Figure:
    def __init__(self, make_tracker: TrackerFactory) -> None:
        self.palette = np.full((PARTS, COLOURS), UNLEARNT)
        self._make_tracker = make_tracker
        self._tracker: OwnTracker | None = None
        self._fit, self._clear, self._nobody = 1.0, 1.0, False
        self._colours, self._learnt_s, self._coloured_s = np.zeros((PARTS, COLOURS)), 0.0, -math.inf

    def sight(self, stage: Stage, who: int, expected: Expectation, detections: np.ndarray) -> Sighting:
        box, background = expected.box, stage.background
        cell = np.array([box.w / COLUMNS, box.h / ROWS, box.h / ROWS])
        cell_squared = cell * cell[:, None]
        prior = expected.covariance / cell_squared
        sigma_x, sigma_y = math.sqrt(prior[0, 0]), math.sqrt(prior[1, 1] + prior[2, 2] / 4)
        reach = min(max(round(3.5 * sigma_x), 4), 22), min(max(round(3 * sigma_y), 3), 7)
        maps = (
            background.colour,
            background.match,
            background.age_s,
            background.screen,
            stage.boxes,
            stage.presence,
            stage.palettes,
        )
        if (
            not self._learnt_s
        ):  # their colours come from where they were found, before anything draws them away
            self._learn_colours(inspect(*weigh_cells(*maps, who, *reach), *reach, ROWS)[-1], stage.time_s)
            stage.palettes[who] = self.palette
        gain, clear, colours = weigh_cells(*maps, who, *reach)
        hints = self._hints(stage, expected, cell, reach, detections)
        shift, spread, (head, feet, left) = settle(score_poses(gain, *reach), np.linalg.inv(prior), hints)
        self._fit, self._clear, showing, owned, counts = inspect(
            gain, clear, colours, left, head, ROWS + feet - head
        )
        shift *= cell
        dx, dy, dh = shift.tolist()
        fitted = Box.around((box.centre[0] + dx, box.centre[1] + dy), (box.w * (1 + dh / box.h), box.h + dh))
        stage.boxes[who] = [value / background.step for value in fitted]
        if expected.shown or len(detections):
            self._fit, showing = max(self._fit, DETECTED_FIT), max(showing, SCREEN_PROOF)
        elif self._nobody or (
            max(abs(dx), abs(dy)) < cell[0] / 2 and _is_nobody(background, fitted, expected.wanted)
        ):
            self._nobody, self._fit, self._clear = True, -1.0, 1.0
        if showing > SCREEN_PROOF and self._learnt_s > 2 * COLOURS_EVERY_S:
            rise, fall = (
                -math.expm1(-stage.elapsed_s / seconds) for seconds in (SCREEN_RISE_S, SCREEN_FALL_S)
            )
            learn_screens(background.screen, background.match, stage.boxes[who], rise, fall)
        descriptor = None
        if expected.shown or (self._clear > LEARN_CLEAR and self._fit > LEARN_FIT):
            self._learn_colours(counts, stage.time_s)
            if expected.wanted:
                self._teach(stage, fitted)
            if expected.describe:
                descriptor = describe(stage.image, fitted, owned)
        return Sighting(shift, spread * cell_squared, self._fit, self._clear, showing, descriptor)

    def _hints(
        self,
        stage: Stage,
        expected: Expectation,
        cell: np.ndarray,
        reach: tuple[int, int],
        detections: np.ndarray,
    ) -> np.ndarray:
        found = [(box, DETECTOR_SIGMA_CELLS, DETECTOR_ODDS) for box in detections]
        if self._tracker and expected.wanted:
            needed = self._fit < PLAIN_FIT or self._clear < PLAIN_CLEAR
            asked = self._tracker.ask(
                stage.image, expected.box, cell[:2] * reach, stage.time_s, self._clear, needed
            )
            found += [(box, TRACKER_SIGMA_CELLS, odds) for box, odds in asked]
        hints = [
            [*pose_of(np.subtract(box, expected.box)) / cell, *sigmas, odds] for box, sigmas, odds in found
        ]
        return np.array(hints, float).reshape(-1, 7)

    def _teach(self, stage: Stage, box: Box) -> None:
        height, width = stage.image.shape[:2]
        if min(box.clipped((width, height)).size) < MIN_START_SIDE_PX:
            return
        if self._tracker:
            self._tracker.teach(stage.image, box, stage.time_s)
        else:
            self._tracker = OwnTracker(self._make_tracker(), stage.image, box, stage.time_s)

    def _learn_colours(self, counts: np.ndarray, time_s: float) -> None:
        if time_s - self._coloured_s < COLOURS_EVERY_S:
            return
        self._coloured_s, self._learnt_s = time_s, min(self._learnt_s + COLOURS_EVERY_S, COLOUR_MEMORY_S)
        self._colours += (blurred_palette(counts) - self._colours) * (COLOURS_EVERY_S / self._learnt_s)
        unlearnt = np.maximum(1 - self._colours.sum(axis=1, keepdims=True), 0.025 / self._learnt_s)
        self.palette = self._colours + (ANY_COLOUR + UNLEARNT * unlearnt)


def _is_nobody(background: Background, box: Box, wanted: bool) -> bool:
    """For a track that is standing still. Radio vouches for a wearer, however still."""
    if background.is_ghost(np.array(box)):
        background.forget(background.cells(np.array(box)))
        return True
    return not wanted and background.is_scenery(np.array(box))
