"""The front end for a user's own multi-object tracker. Its ids are strong evidence, but not the truth."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from crbtrack.geometry.boxes import Box, iou, shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.perception.box_model import EDGES_OF_POSE, POSE_OF_EDGES, Explanation, explain, first_guess
from crbtrack.perception.detections import TrackedBoxes
from crbtrack.perception.protocol import Birth, Measurement, Report, Request
from crbtrack.target import HIDDEN_S

FIRST_JITTER, JITTER_BOXES = (
    0.015,
    (10, 1000),
)  # in a box's sides; what that is worth, and the most remembered
REMEMBERED_BOXES = 1000
FOOTLESS_CHANCE, FOOTLESS_CHANGE = 0.1, 0.2  # that a new box lacks the feet; that the next differs in that
FIRST_BREAKS, FIRST_S = 1.0, 60.0  # a tracker is taken to have broken this many tracks in this long
SWAPS_PER_BREAK = 4.0  # the rate of swaps while two boxes coincide, against that of breaks
BIRTH_DENSITY = 0.01  # of new people, for each box-sized patch and second
MISSED, REUSED = 0.1, 1e-3  # chances: of no box for someone in view; that an id jumps to a stranger
STRIDE_S = 0.14  # a box's errors of pose last about this long, so faster frames each count for less
OUTLYING_SQUARED_SIGMAS = 12.0
EXISTENCE = 6.0  # the log odds that a tracker's box is a person
NEVER = -1e3  # the log of a chance


@dataclass
class _Source:
    """One of the user's ids."""

    footless: float
    boxes: deque[tuple[float, np.ndarray]] = field(default_factory=lambda: deque(maxlen=2))


class OwnTracksFrontEnd:
    """`feed` it a frame's boxes before each `observe`. It learns how much they jitter, and how often ids break."""

    def __init__(self, camera: Camera) -> None:
        self._camera, self._sources = camera, dict[int, _Source]()
        self._frame = TrackedBoxes(np.zeros(0, int), np.zeros((0, 4)), None)
        self._time_s, self._jitter_variance, self._jitter_worth = -math.inf, FIRST_JITTER**2, JITTER_BOXES[0]
        self._breaks, self._tracked_s, self._footless, self._boxes = FIRST_BREAKS, FIRST_S, FOOTLESS_CHANCE, 5

    def feed(self, frame: TrackedBoxes) -> None:
        self._frame = frame

    def observe(self, request: Request) -> list[Report]:
        (ids, boxes, embeddings), time_s, predicted = self._frame, request.time_s, request.predicted
        if request.is_idle:
            return []
        gap_s, self._time_s = min(max(time_s - self._time_s, 1e-3), 1.0), time_s
        sources = self._note(ids.tolist(), boxes, time_s, gap_s)
        rows, columns, fits = self._explain(request, np.array([source.footless for source in sources]))
        gains = np.full((len(predicted), len(boxes)), NEVER)
        gains[rows, columns] = fits.log_density + self._log_prior(request, rows, columns, gap_s)
        matched = {
            row: column
            for row, column in zip(
                *(part.tolist() for part in linear_sum_assignment(-gains.clip(0))), strict=True
            )
            if gains[row, column] > 0
        }

        def measurement(column: int, fit: Explanation) -> Measurement:
            self._boxes = min(self._boxes + 1, REMEMBERED_BOXES)
            self._footless += (min(max(float(fit.footless), 0.01), 0.99) - self._footless) / self._boxes
            sources[column].footless = float(fit.footless) + FOOTLESS_CHANGE * gap_s * (
                self._footless - float(fit.footless)
            )
            scale = max(STRIDE_S / gap_s, 1) ** 0.5 * max(
                float(fit.squared_sigmas) / OUTLYING_SQUARED_SIGMAS, 1
            )
            return Measurement(
                POSE_OF_EDGES @ fit.edges,
                POSE_OF_EDGES * (scale * fit.variances) @ POSE_OF_EDGES.T,
                EXISTENCE,
                embedding=None if embeddings is None else embeddings[column],
                box=Box(*boxes[column].tolist()),
                source_id=int(ids[column]),
            )

        pairs = {pair: index for index, pair in enumerate(zip(rows.tolist(), columns.tolist(), strict=True))}
        measurements = {
            predicted[row].target: measurement(
                column, Explanation(*(part[pairs[row, column]] for part in fits))
            )
            for row, column in matched.items()
        }
        self._breaks += sum(
            predicted[row].source_id not in (None, ids[column]) for row, column in matched.items()
        )
        chances, births = _marginals(gains, matched), []
        for column in sorted(set(range(len(boxes))) - set(matched.values())):
            if guess := first_guess(self._camera, boxes[column], self._jitter, self._footless):
                before = {
                    predicted[row].target: chances[row, column]
                    for row in np.flatnonzero(chances[:, column]).tolist()
                }
                births.append(
                    Birth(measurement(column, guess.explanation), guess.xy_m, before, guess.height_m)
                )
        targets = {column: predicted[row].target for row, column in matched.items()}
        confusions = [
            (predicted[row].target, targets[column], chances[row, column])
            for row, column in np.argwhere(chances).tolist()
            if column in targets
        ]
        return [Report(time_s, measurements, births, confusions)]

    @property
    def _jitter(self) -> float:
        return math.sqrt(self._jitter_variance)

    def _note(self, ids: list[int], boxes: np.ndarray, time_s: float, gap_s: float) -> list[_Source]:
        """Each box's source. The jitter shows in how far a top lies off the line through the last two."""
        self._sources = {
            id_: one for id_, one in self._sources.items() if one.boxes[-1][0] > time_s - HIDDEN_S
        }
        self._tracked_s += gap_s * len(ids)
        sources = [self._sources.setdefault(id_, _Source(self._footless)) for id_ in ids]
        for source, box in zip(sources, boxes, strict=True):
            if len(source.boxes) == 2 and time_s - source.boxes[0][0] < 2.5 * gap_s:
                bend = (box[1] - 2 * source.boxes[1][1][1] + source.boxes[0][1][1]) / box[3]
                self._jitter_worth = min(self._jitter_worth + 1, JITTER_BOXES[1])
                squared = min(bend**2 / 6, 9 * self._jitter_variance + 1e-6)
                self._jitter_variance += (squared - self._jitter_variance) / self._jitter_worth
            source.boxes.append((time_s, box))
        return sources

    def _explain(self, request: Request, footless: np.ndarray) -> tuple[np.ndarray, np.ndarray, Explanation]:
        """The pairs of a predicted measurement and a box that are near or share an id, and how well each fits."""
        (ids, boxes, _), predicted = self._frame, request.predicted
        bodies = np.reshape([one.box for one in predicted], (-1, 4))
        covariances = (
            EDGES_OF_POSE @ np.reshape([one.covariance for one in predicted], (-1, 3, 3)) @ EDGES_OF_POSE.T
        )
        margins = 3 * np.sqrt(covariances[:, [0, 1], [0, 1]])
        near = (
            shared_area(np.hstack([bodies[:, :2] - margins, bodies[:, 2:] + 2 * margins])[:, None], boxes) > 0
        )
        rows, columns = np.nonzero(near | (_source_ids(request)[:, None] == ids))
        return (
            rows,
            columns,
            explain(
                self._camera, boxes[columns], self._jitter, footless[columns], bodies[rows], covariances[rows]
            ),
        )

    def _log_prior(self, request: Request, rows: np.ndarray, columns: np.ndarray, gap_s: float) -> np.ndarray:
        """Of each pair, against the target being missed and the box being somebody new."""
        (ids, boxes, _), known = self._frame, _source_ids(request)
        breaks = gap_s * self._breaks / self._tracked_s
        is_lost, is_new = ~np.isin(known, ids)[rows], ~np.isin(ids, known)[columns]
        # A swap is two such pairs, so each has the square root of its chance.
        own = boxes[(known[rows, None] == ids).argmax(axis=1)] if len(ids) else boxes
        swap = np.sqrt(SWAPS_PER_BREAK * breaks * iou(own, boxes[columns]) ** 2) + REUSED * breaks
        chance = np.select(
            [known[rows] == ids[columns], (known[rows] < 0) & is_new, is_lost & is_new, is_lost],
            [1, 1, breaks, REUSED * breaks],
            swap,
        )
        return np.log(chance / (MISSED * BIRTH_DENSITY * gap_s * np.where(is_new, 1, REUSED)))


def _source_ids(request: Request) -> np.ndarray:
    return np.array([-1 if one.source_id is None else one.source_id for one in request.predicted], int)


def _marginals(gains: np.ndarray, matched: dict[int, int]) -> np.ndarray:
    """The chance of each pair that was not matched, from the matchings that are one exchange from the best."""
    rows, columns = list(matched), list(matched.values())
    own, taken = np.zeros(gains.shape[0]), np.zeros(gains.shape[1])
    own[rows] = taken[columns] = gains[rows, columns]
    # Whoever loses their box takes the one that is left, or is missed.
    returned = np.zeros(gains.shape)
    returned[np.ix_(rows, columns)] = gains[np.ix_(rows, columns)].T.clip(0)
    odds = np.exp(np.minimum(gains + returned - own[:, None] - taken, 0))
    odds[rows, columns] = 0
    odds /= 1 + np.maximum(odds.sum(axis=1, keepdims=True), odds.sum(axis=0))
    return odds * (odds > 1e-5)
