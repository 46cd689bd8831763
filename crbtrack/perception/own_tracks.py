"""The front end for a user's own multi-object tracker. Its ids are strong evidence, but not the truth."""

import math

import numpy as np

from crbtrack.geometry.boxes import Box, iou
from crbtrack.geometry.camera import Camera
from crbtrack.perception.assignment import NEVER, assign
from crbtrack.perception.box_model import BoxErrors, Explanation, explain_near, first_guess
from crbtrack.perception.detections import TrackedBoxes
from crbtrack.perception.protocol import Birth, Measurement, Report, Request
from crbtrack.perception.similarity import TargetAppearance
from crbtrack.perception.tracker_habits import TrackerHabits

SWAPS_PER_BREAK = 4.0  # the rate of swaps while two boxes coincide, against that of breaks
BIRTH_DENSITY = 0.01  # of new people, for each box-sized patch and second
MISSED, REUSED = 0.1, 1e-3  # chances: of no box for someone in view; that an id jumps to a stranger
EXISTENCE = 6.0  # the log odds that a tracker's box is a person


class OwnTracksFrontEnd:
    """`feed` it a frame's boxes before each `observe`."""

    def __init__(self, camera: Camera) -> None:
        self._camera, self._habits, self._time_s = camera, TrackerHabits(), -math.inf
        self._frame = TrackedBoxes(np.zeros(0, int), np.zeros((0, 4)), None)
        self._appearance = TargetAppearance()

    def feed(self, frame: TrackedBoxes) -> None:
        self._frame = frame

    def observe(self, request: Request) -> list[Report]:
        (ids, boxes, _), time_s, predicted = self._frame, request.time_s, request.predicted
        if request.is_idle:
            return []
        gap_s, self._time_s = min(max(time_s - self._time_s, 1e-3), 1.0), time_s
        self._habits.note(ids.tolist(), boxes, time_s, gap_s)
        targets = [one.target for one in predicted]
        known = np.array([-1 if one.source_id is None else one.source_id for one in predicted], int)
        footless, embeddings = self._habits.footless_chances(ids.tolist()), self._frame.embeddings
        errors = BoxErrors(self._habits.jitter, self._habits.furthest, self._habits.footless)
        rows, columns, fits = explain_near(
            self._camera,
            boxes,
            predicted,
            lambda _, columns: errors._replace(footless=footless[columns]),
            also=known[:, None] == ids,
        )
        gains, pairs = np.full((len(targets), len(ids)), NEVER), np.zeros((len(targets), len(ids)), int)
        gains[rows, columns] = fits.log_density + self._log_prior(known, rows, columns, gap_s)
        pairs[rows, columns] = np.arange(len(rows))
        matched, others = assign(gains + self._appearance.log_ratios(targets, embeddings), targets)
        self._habits.breaks += sum(0 <= known[row] != ids[column] for column, row in matched.items())
        self._appearance.learn(targets, embeddings, matched, gap_s)

        measurements, births, confusions = {}, [], []
        for column, box in enumerate(boxes):
            if (row := matched.get(column)) is not None:
                measurements[targets[row]] = self._measurement(column, fits.at(pairs[row, column]), gap_s)
                confusions += [(other, targets[row], chance) for other, chance in others[column].items()]
            elif guess := first_guess(self._camera, box, errors):
                measurement = self._measurement(column, guess.explanation, gap_s)
                births.append(Birth(measurement, guess.xy_m, others[column], guess.stature_m))
        return [Report(time_s, measurements, births, confusions)]

    def _log_prior(
        self, known: np.ndarray, rows: np.ndarray, columns: np.ndarray, gap_s: float
    ) -> np.ndarray:
        """Of each pair, against the target being missed and the box being somebody new."""
        (ids, boxes, _), breaks = self._frame, gap_s * self._habits.breaks_per_s
        is_own = known[:, None] == ids
        is_lost, is_new = ~is_own.any(axis=1)[rows], ~is_own.any(axis=0)[columns]
        # A swap is two such pairs, so each has the square root of its chance.
        overlap = iou(is_own[rows] @ boxes, boxes[columns])
        swap = math.sqrt(SWAPS_PER_BREAK * breaks) * overlap + REUSED * breaks
        chance = np.where(is_lost & is_new, np.where(known[rows] < 0, 1, breaks), swap)
        strangers = MISSED * BIRTH_DENSITY * gap_s * np.where(is_new, 1, REUSED)
        return np.log(np.where(is_own[rows, columns], 1, chance) / strangers)

    def _measurement(self, column: int, fit: Explanation, gap_s: float) -> Measurement:
        ids, boxes, embeddings = self._frame
        self._habits.note_feet(int(ids[column]), float(fit.footless), gap_s)
        return Measurement(
            *fit.pose(gap_s),
            EXISTENCE,
            embedding=None if embeddings is None else embeddings[column],
            box=Box(*boxes[column].tolist()),
            source_id=int(ids[column]),
        )
