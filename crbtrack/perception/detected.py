"""What a detector's boxes say: each is a measurement of a target, somebody new, or clutter."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.boxes import pose_of, shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.perception.assignment import assign
from crbtrack.perception.box_model import BoxErrors, Explanation, Explanations, explain, first_guess
from crbtrack.perception.protocol import (
    USUAL_SHAPE,
    Birth,
    Measurement,
    PredictedMeasurement,
    Report,
    Request,
    Shape,
)
from crbtrack.perception.similarity import TargetAppearance
from crbtrack.perception.visibility import in_sight
from crbtrack.reid.appearance import Light, describe

SCORES = (0.01, 0.98)  # no detector is surer than this, either way
LEAST_BEST = 0.6  # a detector's best scores are taken to be at least this, and are scaled up to the surest
BEST_MEMORY_S = (0.5, 60.0)  # as they rise, and as they fall: an empty room has only weak boxes
JITTER = (0.015, 0.07)  # in a box's sides: of a sure box, and what doubt about it adds
CLUTTER = (0.05, 1.0)  # the same, for the density of boxes that are no target's, in box-sized patches
LOPSIDED = 0.4  # a box that is too wide or too narrow has most of that on one side
RECALL = (0.15, 0.9)  # the chance of a box for someone who is hidden, and for someone in plain view
FOOTLESS = (0.6, 0.1)  # the chance that it lacks the feet, if those are behind someone, and if not
LOWERED, POSTURE_MEMORY_S = 0.002, 5.0  # the chance of sitting or stooping; how long that, or no feet, lasts
INDEPENDENT_S = 0.4  # a detector repeats its mistakes for about this long
MISS_WORTH = 0.5  # and its misses for longer, behind signs and posts of which it knows nothing
NEW_PEOPLE = -2.0  # the log odds that a box with an even score is somebody new
DUPLICATE = 4.0  # what those lose if it lies inside a surer box
LEAST_BIRTH, MOST_BIRTH = -0.5, 3.0  # of those odds: to start a target, and from one box
CLUTTER_STAYS = 1.0  # off the log odds of a matched box, as proof of a person: clutter is matched too
IMPOSSIBLE = -3.0  # the log density of a box that nobody who stands on the floor has, such as a poster's
MARGIN_M = 1.5  # someone who seems further outside the area is a reflection, or behind glass
DESCRIBED = 0.8  # of a body in sight, for its colours to be its own
UNOBSERVED_PX2 = 1e8  # the variance of a miss


class Detections(NamedTuple):
    """One run of a detector."""

    image: np.ndarray
    rows: np.ndarray
    """(n, 5): x, y, w, h and the score."""
    searched: np.ndarray
    """(m, 4): the parts of the frame that it was shown."""


@dataclass
class _Posture:
    """Of one target, when it was last detected."""

    time_s: float
    footless: float = 0.0
    lowered: float = 0.0


class DetectionAssociator:
    def __init__(self, camera: Camera, area: shapely.Geometry) -> None:
        self._camera, self._floor = camera, area.buffer(MARGIN_M)
        self._postures: dict[int, _Posture] = {}
        self._appearance, self._time_s, self._best = TargetAppearance(), -math.inf, LEAST_BEST

    def report(self, request: Request, detections: Detections, sway_px: tuple[float, float]) -> Report:
        """It has a measurement, seen or not, of each target that was searched for."""
        time_s, predicted = request.time_s, request.predicted
        gap_s, self._time_s = min(max(time_s - self._time_s, 1e-3), 1.0), time_s
        boxes, scores = detections.rows[:, :4] - [*sway_px, 0, 0], self._scaled(detections.rows[:, 4], gap_s)
        targets = [one.target for one in predicted]
        bodies = np.reshape([one.box for one in predicted], (-1, 4))
        self._postures = {id_: self._postures.get(id_) or _Posture(time_s) for id_ in targets}
        present = 1 / (1 + np.exp([min(-one.existence, 20) for one in predicted]))
        is_searched = self._is_searched(bodies, detections.searched)
        since_s = np.array([time_s - one.time_s for one in self._postures.values()]) * is_searched
        sight = in_sight(bodies, present * np.exp(-since_s), self._camera.size_px)
        recall = np.interp(sight.mean(axis=1), (0, 1), RECALL)

        fits = self._explain(predicted, boxes, scores, sight[:, -1])
        odds, clutter = present * recall / (1 - present * recall), CLUTTER[0] + CLUTTER[1] * (1 - scores)
        gains = fits.log_density + np.log(odds[:, None] / clutter)
        embeddings = _embeddings(detections.image, detections.rows[:, :4])
        matched, others = assign(gains + self._appearance.log_ratios(targets, embeddings), targets)
        self._appearance.learn(targets, embeddings, matched, gap_s)

        worth, logits = min(gap_s / INDEPENDENT_S, 1), np.log(scores / (1 - scores))
        misses, unobserved = MISS_WORTH * worth * np.log1p(RECALL[0] - recall), UNOBSERVED_PX2 * np.eye(3)
        measurements = {
            targets[row]: Measurement(pose_of(bodies[row]), unobserved, misses[row], is_seen=False)
            for row in np.flatnonzero(is_searched).tolist()
        }
        confusions = []
        for column, row in matched.items():
            fit, one = fits.at(row, column), predicted[row]
            is_described = one.wants_embedding and sight[row].mean() > DESCRIBED
            measurements[one.target] = Measurement(
                *fit.pose(gap_s),
                worth * max(logits[column] - CLUTTER_STAYS, 0),
                embedding=embeddings[column] if embeddings is not None and is_described else None,
                shape=self._note_posture(one, boxes[column], fit),
            )
            confusions += [(other, one.target, chance) for other, chance in others[column].items()]
        return Report(time_s, measurements, self._births(boxes, scores, logits, matched, others), confusions)

    def _scaled(self, scores: np.ndarray, gap_s: float) -> np.ndarray:
        """Against this detector's best: DETR gives someone in plain view 0.99, and YOLO about 0.8."""
        if len(scores):
            best = np.quantile(scores, 0.75)
            rate = min(gap_s / BEST_MEMORY_S[int(best < self._best)], 1)
            self._best = max(self._best + rate * (best - self._best), LEAST_BEST)
        return (scores * max(SCORES[1] / self._best, 1)).clip(*SCORES)

    def _is_searched(self, bodies: np.ndarray, searched: np.ndarray) -> np.ndarray:
        """Whether one searched part holds all that the frame does of each body."""
        framed = shared_area(bodies, (0, 0, *self._camera.size_px))
        return shared_area(bodies[:, None], searched).max(axis=1, initial=0) > 0.99 * framed

    def _explain(
        self,
        predicted: Sequence[PredictedMeasurement],
        boxes: np.ndarray,
        scores: np.ndarray,
        feet: np.ndarray,
    ) -> Explanations:
        """`feet` is how much of each target's is in sight."""
        then = np.reshape(
            [(one.time_s, one.footless, one.lowered) for one in self._postures.values()], (-1, 3)
        )
        footless, lowered = 0.9 * then[:, 1:].T * np.exp((then[:, 0] - self._time_s) / POSTURE_MEMORY_S)
        footless = np.maximum(footless, np.interp(feet, (0, 1), FOOTLESS))
        sinking = LOWERED * scores**8  # a weak box that lacks the head is most likely of a part of someone
        errors = self._errors(scores, footless[:, None])._replace(lowered=lowered[:, None] + sinking)
        return explain(self._camera, boxes, predicted, errors)

    def _errors(self, scores: np.ndarray, footless: np.ndarray | float) -> BoxErrors:
        frame = np.array([0, 0, *self._camera.size_px], float)
        return BoxErrors(JITTER[0] + JITTER[1] * np.sqrt(1 - scores), frame, footless, lopsided=LOPSIDED)

    def _note_posture(self, one: PredictedMeasurement, box: np.ndarray, fit: Explanation) -> Shape | None:
        """Returns the shape of their box, unless they stand as they did."""
        was_lowered = self._postures[one.target].lowered > 0.5
        self._postures[one.target] = _Posture(self._time_s, fit.footless, fit.lowered)
        if fit.lowered < 0.5:
            return USUAL_SHAPE if was_lowered else None
        height = (one.box.y + one.box.h - box[1] if fit.footless > 0.5 else box[3]) / one.box.h
        return 0.0, (1 - height) / 2, box[2] / one.box.w, max(height, box[3] / one.box.h)

    def _births(
        self,
        boxes: np.ndarray,
        scores: np.ndarray,
        logits: np.ndarray,
        matched: Collection[int],
        others: list[dict[int, float]],
    ) -> list[Birth]:
        """From the boxes that are not `matched`. `others` has the chance that each is a lost target."""
        inside = shared_area(boxes[:, None], boxes) / boxes[:, 2:].prod(axis=1, keepdims=True)
        doubled = (inside * (scores[:, None] < scores)).max(axis=1, initial=0)
        existence, births = logits + (NEW_PEOPLE - DUPLICATE * doubled**2), []
        for column in np.flatnonzero(existence > LEAST_BIRTH).tolist():
            errors = self._errors(scores[column], 2 * FOOTLESS[1])
            guess = None if column in matched else first_guess(self._camera, boxes[column], errors)
            if (
                guess
                and guess.explanation.log_density >= IMPOSSIBLE
                and shapely.contains_xy(self._floor, *guess.xy_m)
            ):
                measurement = Measurement(*guess.explanation.pose(1.0), min(existence[column], MOST_BIRTH))
                births.append(Birth(measurement, guess.xy_m, others[column], guess.stature_m))
        return births


def _embeddings(image: np.ndarray, boxes: np.ndarray) -> np.ndarray | None:
    light = Light.of(image)
    return np.array([describe(image, box, light=light) for box in boxes]) if len(boxes) else None
