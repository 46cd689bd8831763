"""The front end for a user's own multi-object tracker. Its ids are strong evidence, but not the truth."""

import math

import numpy as np

from crbtrack.geometry.boxes import Box, iou
from crbtrack.geometry.camera import Camera
from crbtrack.perception.assignment import assign, possible_pairs
from crbtrack.perception.box_model import BoxErrors, Explanation, explain, first_guess
from crbtrack.perception.detections import NO_TRACKS, TrackedBoxes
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
        self._frame = NO_TRACKS
        self._appearance = TargetAppearance()

    def feed(self, frame: TrackedBoxes) -> None:
        self._frame = frame

    def observe(self, request: Request) -> list[Report]:
        (ids, boxes, embeddings), time_s, predicted = self._frame, request.time_s, request.predicted
        if request.is_idle:
            return []
        gap_s, self._time_s = min(max(time_s - self._time_s, 1e-3), 1.0), time_s
        ids, sides = ids.tolist(), list(map(Box._make, boxes.tolist()))
        self._habits.note(ids, sides, time_s, gap_s)
        targets, known = [one.target for one in predicted], [one.source_id for one in predicted]
        if not ids:
            self._appearance.learn(targets, None, {}, gap_s)
            return [Report(time_s, {})]
        errors = BoxErrors(self._habits.jitter, self._habits.furthest, self._habits.footless_chances(ids))
        is_own = np.array([[own == id_ for id_ in ids] for own in known], bool).reshape(-1, len(ids))
        fits = explain(self._camera, boxes, predicted, errors, also=is_own)
        gains = self._with_priors(fits.log_density, known, gap_s)
        matched, others = assign(gains + self._appearance.log_ratios(targets, embeddings), targets)
        self._habits.breaks += sum(known[row] not in (None, ids[column]) for column, row in matched.items())
        self._appearance.learn(targets, embeddings, matched, gap_s)

        measurements, births, confusions, footless = {}, [], [], self._habits.footless
        for column, box in enumerate(sides):
            if (row := matched.get(column)) is not None:
                measurements[targets[row]] = self._measurement(column, box, fits.at(row, column), gap_s)
                confusions += [(other, targets[row], chance) for other, chance in others[column].items()]
            elif guess := first_guess(self._camera, boxes[column], errors._replace(footless=footless)):
                measurement = self._measurement(column, box, guess.explanation, gap_s)
                births.append(Birth(measurement, guess.xy_m, others[column], guess.stature_m))
        return [Report(time_s, measurements, births, confusions)]

    def _with_priors(self, log_density: np.ndarray, known: list[int | None], gap_s: float) -> np.ndarray:
        """The log odds of each pair, against the target being missed and the box being somebody new."""
        ids, boxes, breaks = self._frame.ids.tolist(), self._frame.boxes, gap_s * self._habits.breaks_per_s
        gains, overlaps = log_density.copy(), None
        for row, column in possible_pairs(gains):
            own, is_new = known[row], ids[column] not in known
            if own == ids[column]:
                chance = 1.0
            elif own in ids:
                overlaps = iou(boxes[:, None], boxes) if overlaps is None else overlaps
                # A swap is two such pairs, so each has the square root of its chance.
                chance = (
                    math.sqrt(SWAPS_PER_BREAK * breaks) * overlaps[ids.index(own), column] + REUSED * breaks
                )
            elif is_new:
                chance = 1.0 if own is None else breaks
            else:
                chance = REUSED * breaks
            strangers = MISSED * BIRTH_DENSITY * gap_s * (1 if is_new else REUSED)
            gains[row, column] += math.log(chance / strangers)
        return gains

    def _measurement(self, column: int, box: Box, fit: Explanation, gap_s: float) -> Measurement:
        id_, embeddings = self._frame.ids.item(column), self._frame.embeddings
        self._habits.note_feet(id_, fit.footless, gap_s)
        embedding = None if embeddings is None else embeddings[column]
        return Measurement(*fit.pose(gap_s), EXISTENCE, embedding=embedding, box=box, source_id=id_)
