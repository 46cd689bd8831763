"""The track manager: it follows everyone in sight across all cameras, with no names and no radio."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.fusion.track_bank import MOTION, VELOCITY, XY, InCamera, Target, TrackBank
from crbtrack.fusion.twins import BODY_M, SAME_OVERLAP, merge_twins
from crbtrack.geometry.boxes import Box, iou, pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import inside
from crbtrack.geometry.gaussians import Gaussian, squared_sigmas
from crbtrack.geometry.person import person_box, places_behind, share_in_frame
from crbtrack.perception.protocol import Birth, Measurement, PredictedMeasurement, Report
from crbtrack.target import HEIGHT_SIGMA_M, HIDDEN_S, STROLLING_M_S

MOST_TARGETS_A_CAMERA = 120
CERTAIN, DISMISSED = 6.0, -1.0  # log odds that a target is a person: at most, and when it is deleted
LEAST_IN_FRAME, WHOLE = 0.05, 0.95  # of a box: for a camera to look for that target, and to see all of it
OUT_OF_FRAME, LEAVING = 0.15, 0.6  # of a box in any frame: an unseen target ends, and its person walked out
# A birth this near someone whom another camera sees, give or take so many heights, is them.
SAME_SQUARED_SIGMAS, SAME_SIGMA = 6.0, 0.05
FIRST_BOX_SIGMA, FIRST_BOX_OVERLAP = 0.012, 0.1  # in heights; with the box of someone who could stand there
BEYOND_AREA_M = 1.0  # a first box may be this far outside
DRIFT_S, SURELY_M_S = 1.5, 0.2  # a speed that lasts about this long is no jitter of a box
ROUNDS = 4  # of linearising, which is enough for a box that is metres from the first guess
PROPOSED, PROPOSAL_S = 1.0, 0.3  # the log odds of a target that only the radio has put forward, and its time
SHAPE_RATE = 0.5  # of a target's own shape that each box replaces


class Changes(NamedTuple):
    """What reports did to who is who."""

    confusions: list[tuple[int, int, float]]
    """The chance that the person of the first target has passed to the second."""
    births: dict[int, float]
    """By target: the chance that it is a person whom no earlier target followed."""


class TrackManager:
    def __init__(self, cameras: Mapping[str, Camera]) -> None:
        self._cameras, self.bank = cameras, TrackBank(cameras)
        self.changes = Changes([], {})
        self._known: dict[str, dict[int, InCamera]] = {}

    def known(self, camera: str) -> dict[int, InCamera]:
        """By id, the targets that have this camera among their `cameras`, with no search through the rest."""
        known, rows = self._known.setdefault(camera, {}), self.bank.rows
        for id_ in [id_ for id_ in known if id_ not in rows]:
            del known[id_]
        return known

    def predict(
        self,
        camera: str,
        time_s: float,
        rows: np.ndarray,
        wearer_chances: Mapping[int, float] | None = None,
        first_boxes: Mapping[int, Box] | None = None,
        wants_embedding: Callable[[int], bool] = lambda _: False,
    ) -> list[PredictedMeasurement]:
        """For those of these rows that are in the frame, nearest first. The others are by target id."""
        bank, lens = self.bank, self._cameras[camera]
        rows = self._in_sight(camera, rows)
        if not len(rows):
            return []
        boxes, jacobian, unexplained = bank.linearise(camera, rows, time_s)
        spreads = bank.covariance.take(rows, axis=0)
        covariances, shares = jacobian @ spreads @ jacobian.mT + unexplained, share_in_frame(lens, boxes)
        predicted = []
        for index, row in enumerate(rows.tolist()):
            if shares[index] > LEAST_IN_FRAME:
                target = bank.targets[row]
                if own := target.cameras.get(camera):
                    own.is_cut = shares[index] < WHOLE
                predicted.append(
                    PredictedMeasurement(
                        target.id,
                        Box(*boxes[index].tolist()),
                        covariances[index],
                        (bank.mean.item(row, 0), bank.mean.item(row, 1)),
                        spreads.item(index, 0, 0) + spreads.item(index, 1, 1),
                        target.existence,
                        wearer_chances.get(target.id, 0.0) if wearer_chances else 0.0,
                        wants_embedding(target.id),
                        first_boxes.get(target.id) if first_boxes else None,
                        own.source_id if own else None,
                    )
                )
        eye_m = lens.position_m[:2].tolist()
        return sorted(predicted, key=lambda one: math.dist(one.xy_m, eye_m))

    def take(self, camera: str, report: Report) -> None:
        bank = self.bank
        self.blind(camera)
        measurements = {bank.rows[id_]: one for id_, one in report.measurements.items() if id_ in bank.rows}
        self._measure(camera, measurements, report.time_s)
        self.changes.confusions.extend(report.confusions)
        before = len(bank.targets)
        for birth in report.births:
            self._initiate(camera, birth, report.time_s, before)

    def propose(self, camera: str, place: Gaussian, height_m: float) -> int | None:
        """A target where the radio says that someone is. It ends unless a camera sees it at once.

        None if someone is already seen there.
        """
        bank = self.bank
        near = np.flatnonzero(np.hypot(*(bank.mean[:, XY] - place.mean[XY]).T) < BODY_M)
        if any(bank.targets[row].is_seen for row in near.tolist()):
            return None
        row = bank.add(place.mean[XY], PROPOSED, (height_m, HEIGHT_SIGMA_M))
        bank.mean[row, MOTION], bank.covariance[row, MOTION, MOTION] = place
        target = bank.targets[row]
        self._in_camera(target, camera)
        target.seen_last_by = camera
        target.seen_s -= HIDDEN_S - PROPOSAL_S
        return target.id

    def blind(self, camera: str) -> None:
        """The camera sees nobody, until it reports otherwise."""
        for own in self.known(camera).values():
            own.is_seen = False

    def show(
        self, camera: str, box: Box, area: shapely.Geometry, taken: Collection[int], known: int | None
    ) -> int | None:
        """The target in a user's first box: the `known` one, one that is not `taken`, or else a new one.

        None if nobody who stands in the area could have that box.
        """
        bank, lens, time_s = self.bank, self._cameras[camera], self.bank.time_s
        places = places_behind(lens, np.array(box))
        places = places[inside(area.buffer(BEYOND_AREA_M), places)]
        fits = [
            iou(Box(*one).clipped(lens.size_px), box.clipped(lens.size_px))
            for one in np.nan_to_num(person_box(lens, places))
        ]
        if max(fits, default=0) < FIRST_BOX_OVERLAP:
            return None
        overlaps = np.nan_to_num(iou(bank.boxes(camera, np.arange(len(bank.targets)), time_s), box))
        overlaps[[bank.rows[id_] for id_ in taken]] = 0
        if known is not None:
            row = bank.rows[known]
        elif overlaps.max(initial=0) > SAME_OVERLAP:
            bank.loosen(row := int(overlaps.argmax()))
        else:
            row = bank.add(places[np.argmax(fits)], CERTAIN)
        noise = np.eye(3) * (FIRST_BOX_SIGMA * box.h) ** 2
        self._measure(camera, {row: Measurement(pose_of(np.array(box)), noise, 2 * CERTAIN)}, time_s, ROUNDS)
        # One frame's width is partly the stride's, so it goes halfway.
        width = math.sqrt(box.w / bank.boxes(camera, np.array([row]), time_s)[0, 2])
        bank.targets[row].cameras[camera].shape = (0.0, 0.0, width, 1.0)
        return bank.targets[row].id

    def review(
        self, elapsed_s: float, wearers: Collection[int] = ()
    ) -> tuple[Changes, np.ndarray, np.ndarray]:
        """The changes since the last review, and masks of the targets to delete and of those that left."""
        self.changes.confusions.extend(merge_twins(self.bank, elapsed_s, wearers))
        bank, changes, self.changes = self.bank, self.changes, Changes([], {})
        over = np.array(
            [bank.time_s - one.seen_s > HIDDEN_S or one.existence < DISMISSED for one in bank.targets], bool
        )
        framed, unseen = np.zeros(len(over)), dict[str, list[int]]()
        for row, (target, (x, y)) in enumerate(
            zip(bank.targets, bank.mean[:, VELOCITY].tolist(), strict=True)
        ):
            if (speed := math.hypot(x, y)) > STROLLING_M_S:
                target.facing = x / speed, y / speed
            (a, b), rate = target.drift_m_s, min(elapsed_s / DRIFT_S, 1)
            target.drift_m_s = a, b = a + rate * (x - a), b + rate * (y - b)
            is_new = bank.time_s - target.born_s < DRIFT_S
            target.pace_m_s = speed * (1 if is_new else min((math.hypot(a, b) / SURELY_M_S) ** 2, 1))
            if target.is_seen and not over[row]:
                framed[row] = 1
            for camera in () if framed[row] else target.cameras:
                unseen.setdefault(camera, []).append(row)
        for camera, own in unseen.items():
            if len(rows := self._in_sight(camera, np.array(own))):
                shares = share_in_frame(self._cameras[camera], bank.boxes(camera, rows, bank.time_s))
                framed[rows] = np.maximum(framed[rows], shares)
        over |= framed < OUT_OF_FRAME
        return changes, over, over & (framed < LEAVING)

    def _in_sight(self, camera: str, rows: np.ndarray) -> np.ndarray:
        """Those that this camera sees, or that no wall hides from it by much."""
        clear, targets = self._cameras[camera].clear, self.bank.targets
        if clear is None:
            return rows
        are_seen = [camera in (own := targets[row].cameras) and own[camera].is_seen for row in rows.tolist()]
        if all(are_seen):
            return rows
        x, y = self.bank.mean.take(rows, axis=0)[:, XY].T
        return rows[shapely.intersects_xy(_nearly_clear(self._cameras[camera]), x, y) | are_seen]

    def _in_camera(self, target: Target, camera: str) -> InCamera:
        if camera not in target.cameras:
            target.cameras[camera] = self.known(camera)[target.id] = InCamera()
        return target.cameras[camera]

    def _measure(
        self, camera: str, measurements: dict[int, Measurement], time_s: float, rounds: int = 1
    ) -> None:
        if not measurements:
            return
        bank, rows = self.bank, np.array(list(measurements))
        for row, measurement in measurements.items():
            target = bank.targets[row]
            own = self._in_camera(target, camera)
            target.existence = min(target.existence + measurement.existence, CERTAIN)
            own.is_seen, own.shape = measurement.is_seen, measurement.shape or own.shape
            if measurement.is_seen:
                target.seen_s, target.seen_last_by = max(time_s, target.seen_s), camera
        poses, noise = (np.array([one[part] for one in measurements.values()]) for part in (0, 1))
        bank.measure(camera, rows, poses, noise, time_s, rounds)
        for row, measurement in measurements.items():
            if measurement.is_seen:
                bank.targets[row].seen_m = bank.mean.item(row, 0), bank.mean.item(row, 1)
        if any(one.box for one in measurements.values()):
            self._note_boxes(camera, measurements, bank.boxes(camera, rows, time_s).tolist(), time_s)

    def _note_boxes(
        self, camera: str, measurements: dict[int, Measurement], models: list, time_s: float
    ) -> None:
        ids = {one.source_id for one in measurements.values()}
        for own in self.known(camera).values():
            if own.source_id in ids:
                own.source_id = None
        for (row, measurement), (x, y, w, h) in zip(measurements.items(), models, strict=True):
            own, box = self.bank.targets[row].cameras[camera], measurement.box
            if box and math.isfinite(w):
                (u, v), (across, down, width, height) = box.centre, own.shape
                rate = SHAPE_RATE if own.box else 1
                own.shape = (
                    across + rate * ((u - x) / w - 0.5 - across),
                    down + rate * ((v - y) / h - 0.5 - down),
                    width + rate * (box.w / w - width),
                    height + rate * (box.h / h - height),
                )
            own.box, own.source_id, own.boxed_s = box, measurement.source_id, time_s

    def _initiate(self, camera: str, birth: Birth, time_s: float, before: int) -> None:
        bank, measurement = self.bank, birth.measurement
        row = self._already_followed(camera, measurement, time_s, before)
        if row is None:
            if len(self.known(camera)) >= MOST_TARGETS_A_CAMERA:
                return
            row = bank.add(birth.xy_m, 0.0, birth.stature_m)
            new, stranger = bank.targets[row].id, max(1 - sum(birth.predecessors.values()), 0)
            self.changes.confusions.extend((old, new, chance) for old, chance in birth.predecessors.items())
            self.changes.births[new] = stranger / (1 + math.exp(-measurement.existence))
        self._measure(camera, {row: measurement}, time_s, ROUNDS)

    def _already_followed(
        self, camera: str, measurement: Measurement, time_s: float, before: int
    ) -> int | None:
        """Which of the first `before` rows a birth is: one born since its request, or seen elsewhere."""
        bank, others, rows = self.bank, [], np.arange(before)
        for id_, own in sorted(self.known(camera).items()):
            is_same = own.source_id is not None and own.source_id == measurement.source_id
            if is_same and (row := bank.rows[id_]) < before and bank.targets[row].born_s >= time_s:
                return row
        if (clear := self._cameras[camera].clear) is not None:  # in a building, most are far off
            low, high = np.reshape(clear.bounds, (2, 2))
            xy = bank.mean[:before, XY]
            rows = rows[((xy >= low - BODY_M) & (xy <= high + BODY_M)).all(axis=1)]
        for row in rows.tolist():
            target = bank.targets[row]
            own = target.cameras.get(camera) or InCamera()
            if not own.is_seen and (target.born_s >= time_s or target.is_seen):
                others.append(row)
        if not (others := self._in_sight(camera, np.array(others, int)).tolist()):
            return None
        boxes, jacobian, spread = bank.linearise(camera, np.array(others), time_s)
        spread = spread + jacobian @ bank.covariance[others] @ jacobian.mT + measurement.covariance
        spread = np.nan_to_num(spread) + np.eye(3) * (SAME_SIGMA * measurement.pose[2]) ** 2
        squared = np.nan_to_num(squared_sigmas(measurement.pose - pose_of(boxes), spread), nan=np.inf)
        return others[squared.argmin()] if squared.min() < SAME_SQUARED_SIGMAS else None


@lru_cache(maxsize=1024)
def _nearly_clear(camera: Camera) -> shapely.Geometry:
    shapely.prepare(floor := shapely.buffer(camera.clear, BODY_M))
    return floor
