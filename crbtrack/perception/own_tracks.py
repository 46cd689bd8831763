"""The front end for a user's own multi-object tracker. Its ids are strong evidence, but not the truth."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from crbtrack.geometry.boxes import Box, iou, shared_area
from crbtrack.geometry.camera import Camera
from crbtrack.perception.box_model import EDGES_OF_POSE, POSE_OF_EDGES, Explanation, explain, first_guess
from crbtrack.perception.detections import TrackedBoxes
from crbtrack.perception.protocol import STRIDE_S, Birth, Measurement, Report, Request
from crbtrack.perception.similarity import Similarities, blend
from crbtrack.perception.tracker_habits import TrackerHabits

SWAPS_PER_BREAK = 4.0  # the rate of swaps while two boxes coincide, against that of breaks
BIRTH_DENSITY = 0.01  # of new people, for each box-sized patch and second
MISSED, REUSED = 0.1, 1e-3  # chances: of no box for someone in view; that an id jumps to a stranger
OUTLYING_SQUARED_SIGMAS = 12.0  # a box that is further from its target counts for less
EXISTENCE = 6.0  # the log odds that a tracker's box is a person
LOOK_S = 1.0  # over which a target's embeddings are averaged
NEVER = -1e3  # the log of a chance


class OwnTracksFrontEnd:
    """`feed` it a frame's boxes before each `observe`."""

    def __init__(self, camera: Camera) -> None:
        self._camera, self._habits, self._time_s = camera, TrackerHabits(), -math.inf
        self._frame = TrackedBoxes(np.zeros(0, int), np.zeros((0, 4)), None)
        self._looks, self._similarities = dict[int, np.ndarray](), Similarities()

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
        rows, columns, fits = self._explain(request, known)
        gains, pairs = np.full((len(targets), len(ids)), NEVER), np.zeros((len(targets), len(ids)), int)
        gains[rows, columns] = fits.log_density + self._log_prior(known, rows, columns, gap_s)
        pairs[rows, columns], cosines = np.arange(len(rows)), self._cosines(targets)
        gains += np.nan_to_num(self._similarities.log_ratio(cosines))
        best = zip(*(part.tolist() for part in linear_sum_assignment(-gains.clip(0))), strict=True)
        matched = {column: row for row, column in best if gains[row, column] > 0}
        self._habits.breaks += sum(0 <= known[row] != ids[column] for column, row in matched.items())
        self._learn_looks(targets, matched, cosines, gap_s)

        chances, measurements, births, confusions = _marginals(gains, matched), {}, [], []
        for column, box in enumerate(boxes):
            others = {targets[row]: chances[row, column] for row in chances[:, column].nonzero()[0].tolist()}
            if (row := matched.get(column)) is not None:
                fit = Explanation(*(part[pairs[row, column]] for part in fits))
                measurements[targets[row]] = self._measurement(column, fit, gap_s)
                confusions += [(other, targets[row], chance) for other, chance in others.items()]
            elif guess := first_guess(self._camera, box, self._habits):
                measurement = self._measurement(column, guess.explanation, gap_s)
                births.append(Birth(measurement, guess.xy_m, others, guess.stature_m))
        return [Report(time_s, measurements, births, confusions)]

    def _explain(self, request: Request, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, Explanation]:
        """The pairs of a target and a box that are near or share an id, and how well each fits."""
        (ids, boxes, _), predicted = self._frame, request.predicted
        bodies = np.reshape([one.box for one in predicted], (-1, 4))
        spread = (
            EDGES_OF_POSE @ np.reshape([one.covariance for one in predicted], (-1, 3, 3)) @ EDGES_OF_POSE.T
        )
        margins = 3 * np.sqrt(spread[:, [0, 1], [0, 1]])
        gates = np.hstack([bodies[:, :2] - margins, bodies[:, 2:] + 2 * margins])
        rows, columns = np.nonzero((shared_area(gates[:, None], boxes) > 0) | (known[:, None] == ids))
        footless = self._habits.footless_chances(ids.tolist())[columns]
        fits = explain(self._camera, boxes[columns], self._habits, footless, bodies[rows], spread[rows])
        return rows, columns, fits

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

    def _cosines(self, targets: list[int]) -> np.ndarray:
        """Between each target's look and each box's embedding; NaN where there is none."""
        embeddings, cosines = self._frame.embeddings, np.full((len(targets), len(self._frame.ids)), np.nan)
        for row, target in enumerate(targets):
            if (
                embeddings is not None
                and (look := self._looks.get(target)) is not None
                and look.shape == embeddings.shape[1:]
            ):
                cosines[row] = embeddings @ look
        return cosines

    def _learn_looks(
        self, targets: list[int], matched: dict[int, int], cosines: np.ndarray, gap_s: float
    ) -> None:
        self._looks = {target: self._looks[target] for target in targets if target in self._looks}
        if (embeddings := self._frame.embeddings) is None:
            return
        for column, row in matched.items():
            if np.isfinite(cosines[row, column]):
                self._similarities.learn(cosines[row, column], True)
                if len(embeddings) > 1:
                    self._similarities.learn(cosines[row, column - 1], False)
            self._looks[targets[row]] = blend(
                self._looks.get(targets[row]), embeddings[column], gap_s / LOOK_S
            )

    def _measurement(self, column: int, fit: Explanation, gap_s: float) -> Measurement:
        ids, boxes, embeddings = self._frame
        self._habits.note_feet(int(ids[column]), float(fit.footless), gap_s)
        scale = math.sqrt(max(STRIDE_S / gap_s, 1)) * max(fit.squared_sigmas / OUTLYING_SQUARED_SIGMAS, 1)
        return Measurement(
            POSE_OF_EDGES @ fit.edges,
            POSE_OF_EDGES * (scale * fit.variances) @ POSE_OF_EDGES.T,
            EXISTENCE,
            embedding=None if embeddings is None else embeddings[column],
            box=Box(*boxes[column].tolist()),
            source_id=int(ids[column]),
        )


def _marginals(gains: np.ndarray, matched: dict[int, int]) -> np.ndarray:
    """The chance of each pair that was not matched, from the matchings one exchange from the best."""
    rows, columns = list(matched.values()), list(matched)
    own, taken = np.zeros(gains.shape[0]), np.zeros(gains.shape[1])
    own[rows] = taken[columns] = gains[rows, columns]
    # Whoever loses their box takes the one that is left, or is missed.
    returned = np.zeros(gains.shape)
    returned[np.ix_(rows, columns)] = gains[np.ix_(rows, columns)].T.clip(0)
    odds = np.exp(np.minimum(gains + returned - own[:, None] - taken, 0))
    odds[rows, columns] = 0
    odds /= 1 + np.maximum(odds.sum(axis=1, keepdims=True), odds.sum(axis=0))
    return odds * (odds > 1e-5)
