"""From each tag's hypotheses to its one box in a camera, its state, and the chance that it is on the wearer.

Among other people a camera's track can slide off its person, and nothing in the picture says so. So where
the radio is sharp, the box is the one most likely to overlap the wearer, if either track may be right.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crbtrack.fusion.camera_bias import CameraBias
from crbtrack.fusion.results import State, Track
from crbtrack.fusion.track_bank import XY, InCamera, TrackBank
from crbtrack.geometry.body import body_width_m
from crbtrack.geometry.boxes import Box, box_at, iou, pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.gaussians import Gaussian, squared_sigmas
from crbtrack.geometry.person import person_box
from crbtrack.perception.protocol import shaped
from crbtrack.target import PERSON_HEIGHT_M, PERSON_WIDTH_M

SURE = 0.95  # the confidence from which someone in sight is `tracked`
CONFIRMED = 1.9  # log odds that a target is a person, before which its box may be on half of one
SLIVER = 0.1  # a box with less than this inside the frame is out of view
NEAR_MISS_M = 0.4  # a box that stands about this far off no longer overlaps the person by half
ON_PERSON = 0.4  # a box that overlaps a hypothesis's this much is on that person
TOLERANCE = np.array([0.2, 0.2, 0.3])  # the errors of a pose that a good box may have, in its sides
CAMERA_M = 0.09  # between a tag and where a sound camera puts its wearer
# A gap from the radio's track counts against a target among others, by up to this share of its likelihood:
# the readings have been weighed once already, but that took the camera at its word.
GAP_WORTH, NEIGHBOURS = 0.6, 2.0  # and others are those whose boxes touch when they are so many times as wide
# With less doubt, a target's box stays where it is. A track that began on the user's own box slides less.
LEAST_DOUBT, LEAST_DOUBT_IF_SHOWN = 0.1, 0.5
AGREED = 0.6  # with less of its weight left than this, a target's box is doubted
ROUNDS, NUDGE = 2, 0.1  # of the mean shift; of the finite differences, in sigmas


class Named(NamedTuple):
    """One tag, after all the evidence."""

    tag: str
    chances: Mapping[int, float]
    target: int | None
    """The one whose box is the best guess."""
    alone: float
    """The chance of that one by this tag's own evidence, without the other tags'."""
    unseen: Gaussian | None
    """Where it is if it is on no target."""
    height_m: float
    was_shown: bool


class _Guess(NamedTuple):
    box: np.ndarray
    xy_m: np.ndarray
    covariance: np.ndarray


class Boxing:
    """One camera's view at one time. `rows` are the bank's that may be in it. `seen_m` has every place."""

    def __init__(
        self,
        name: str,
        camera: Camera,
        time_s: float,
        bank: TrackBank,
        rows: np.ndarray,
        bias: CameraBias,
        seen_m: np.ndarray,
    ) -> None:
        self._name = name
        self._camera = camera
        self._time_s = time_s
        self._bank = bank
        self._bias, self._seen_m = bias, seen_m
        self._rows = rows
        self._indices = {bank.targets[row].id: index for index, row in enumerate(rows.tolist())}

    def tracks(self, tags: Sequence[Named], radio: Mapping[str, Gaussian]) -> list[Track]:
        """`radio` has the radio's own tracks, where they are sharp. A tag's target is among the rows."""
        places = {
            one.tag: place
            for one in tags
            if (place := radio.get(one.tag) or (one.target is None and one.unseen))
            and self._camera.is_clear(place.mean[XY])
        }
        heard: dict[str, _Guess] = {}
        if places:
            states = np.array([place.mean for place in places.values()])
            heights_m = [one.height_m for one in tags if one.tag in places]
            boxes = person_box(
                self._camera,
                states[:, XY] - self._bias.bias.shifts_m(states),
                heights_m,
                [body_width_m(height_m) for height_m in heights_m],
            )
            for (tag, (mean, covariance)), box in zip(places.items(), boxes, strict=True):
                if math.isfinite(box[2]):
                    heard[tag] = _Guess(box, mean[XY], covariance[XY, XY])
        found = ((one, self._track(one, heard.get(one.tag))) for one in tags)
        return [self._with_others(track, one.target) for one, track in found if track]

    def by_looks(self, name: str, target: int, chance: float) -> Track | None:
        """Looks make no guesses, so there is a box only while its person is in sight."""
        track = self._track(Named(name, {target: 1.0}, target, 1.0, None, PERSON_HEIGHT_M, False), None)
        if not track or track.state != "tracked":
            return None
        return track._replace(confidence=chance, named_by="looks")

    def _with_others(self, track: Track, own: int | None) -> Track:
        if track.state != "tracked" or len(self._indices) < 2:
            return track
        (x, y, w, h), others = track.box, []
        for id_, (left, top, width, height) in zip(self._indices, self._boxes.tolist(), strict=True):
            if id_ != own and x - 2 * width < left < x + w + width and y - 1.3 * height < top < y + 1.3 * h:
                seen = self._bank.targets[self._bank.rows[id_]].cameras.get(self._name)
                if seen and seen.box and seen.boxed_s == self._time_s:
                    others.append(seen.box)
                elif seen or self._camera.is_clear(self._bank.mean[self._bank.rows[id_], XY]):
                    others.append(Box(left, top, width, height).moved(*self._bias.sway_px))
        return track._replace(others=tuple(others)) if others else track

    def _track(self, named: Named, heard: _Guess | None) -> Track | None:
        if named.target is None:
            unseen = 1 - sum(named.chances.values())
            return heard and self._cut(named.tag, heard, False, unseen * chance_near(heard.covariance))
        bank, chance, index = self._bank, named.chances[named.target], self._indices[named.target]
        target = bank.targets[row := bank.rows[named.target]]
        own = target.cameras.get(self._name) or InCamera()
        xy = self._seen_m[row]
        is_seen = own.is_seen and target.existence > CONFIRMED
        if own.box and own.boxed_s == self._time_s:
            state: State = "tracked" if is_seen and chance > SURE else "coasting"
            return Track(
                self._time_s, self._name, named.tag, own.box, state, chance, (xy[0], xy[1]), own.source_id
            )
        if not (own.is_seen or self._camera.is_clear(xy)):
            return None
        box = np.array(shaped(Box(*self._boxes[index].tolist()), own.shape))
        best = _Guess(box, xy, bank.covariance[row, XY, XY] + CAMERA_M**2 * np.eye(2))
        confidence = chance
        if heard:
            best, confidence = self._checked(named, index, best, heard, own.is_seen)
        confidence *= 1 if own.is_seen else chance_near(bank.covariance[row])
        confidence *= 1 if target.existence > CONFIRMED else target.reality
        return self._cut(named.tag, best, is_seen and chance > 0.5 and confidence > SURE, confidence)

    def _checked(
        self, named: Named, index: int, seen: _Guess, heard: _Guess, is_seen: bool
    ) -> tuple[_Guess, float]:
        """The best guess between a target and the radio's track, and the chance that it is on the wearer."""
        chances = {self._indices[id_]: one for id_, one in named.chances.items() if id_ in self._indices}
        best, confidence = seen, (chance := chances.pop(index))
        squared = _squared_gap(self._camera, seen, heard)
        agreement = math.exp(-GAP_WORTH * (self._crowding[index] if is_seen else 1) * squared / 2)
        is_plain = is_seen and named.alone > 0.5 and not self._crowding[index]
        if not is_plain:
            if chance * agreement < 1 - (LEAST_DOUBT_IF_SHOWN if named.was_shown else LEAST_DOUBT):
                best = _likeliest(self._camera, seen, heard, chance * agreement)
            confidence *= _on(best.box, seen.box) * min(agreement / AGREED, 1)
        # Sharp radio leaves only near rivals, whose box may be the same.
        rivals = np.vstack([heard.box, self._boxes[list(chances)]])
        return best, confidence + _on(best.box, rivals) @ [1 - sum(named.chances.values()), *chances.values()]

    @cached_property
    def _boxes(self) -> np.ndarray:
        boxes = self._bank.boxes(self._name, self._rows, self._time_s)
        return np.where(np.isnan(boxes), 0, boxes)

    @cached_property
    def _crowding(self) -> np.ndarray:
        """From 0 to 1: how close each target is to others in the picture, and how usual that is there."""
        wide = self._boxes * [1, 1, NEIGHBOURS, 1] - self._boxes[:, 2:3] * [(NEIGHBOURS - 1) / 2, 0, 0, 0]
        are_real = [self._bank.targets[self._bank.rows[id_]].existence > CONFIRMED for id_ in self._indices]
        own = ((iou(wide[:, None], wide) * (1 - np.eye(len(wide)))) @ are_real).clip(0, 1)
        return np.maximum(np.sqrt(own), own.mean()) * own.mean()  # in a crowd, the hidden have no target

    def _cut(self, tag: str, guess: _Guess, is_tracked: bool, confidence: float) -> Track | None:
        whole = Box(*guess.box.tolist()).moved(*self._bias.sway_px)
        (x, y) = guess.xy_m.tolist()
        box = whole.clipped(self._camera.size_px)
        if box.w * box.h <= SLIVER * whole.w * whole.h:
            return None
        state: State = "tracked" if is_tracked else "coasting"
        return Track(self._time_s, self._name, tag, box, state, min(float(confidence), 1.0), (x, y))


def chance_near(covariance: np.ndarray) -> float:
    """That a box at the mean of this floor covariance overlaps the person by half."""
    (xx, xy), (yx, yy) = covariance[XY, XY].tolist()
    return -math.expm1(-(NEAR_MISS_M**2) / (2 * math.sqrt(max(xx * yy - xy * yx, 1e-30))))


def _on(box: np.ndarray, others: np.ndarray) -> Any:
    return np.minimum(iou(box, others) / ON_PERSON, 1)


def _squared_gap(camera: Camera, seen: _Guess, heard: _Guess) -> float:
    """In sigmas: on the floor, or across the picture, since readings draw a target's place off its box."""
    spread, (x, y) = seen.covariance + heard.covariance, heard.xy_m - camera.position_m[:2]
    across = np.array([-y, x]) / (math.hypot(x, y) + 1e-9)
    across_m = (pose_of(heard.box) - pose_of(seen.box))[0] * PERSON_WIDTH_M / heard.box[2]
    return max(
        float(squared_sigmas(heard.xy_m - seen.xy_m, spread)), across_m**2 / (across @ spread @ across)
    )


def _likeliest(camera: Camera, seen: _Guess, heard: _Guess, chance: float) -> _Guess:
    """The peak of the mixture of two boxes, each blurred by its doubt. `chance` is that `seen` is right."""
    boxes, xy, covariances = map(np.array, zip(seen, heard, strict=True))
    steps = NUDGE * np.eye(3, 2, -1) @ np.linalg.cholesky(covariances).mT
    moved, poses = pose_of(person_box(camera, xy[:, None] + steps)), pose_of(boxes)
    tolerance = (boxes[:, [2, 3, 3]] * TOLERANCE) ** 2
    variances = tolerance + np.nan_to_num(((moved[:, 1:] - moved[:, :1]) ** 2).sum(axis=1)) / NUDGE**2
    peaks = np.array([chance, 1 - chance]) * np.sqrt((tolerance / variances).prod(axis=1))

    def density(pose: np.ndarray) -> np.ndarray:
        return peaks * np.exp(-((pose[..., None, :] - poses) ** 2 / variances).sum(axis=-1) / 2) + 1e-30

    pose = poses[density(poses).sum(axis=1).argmax()]
    for _ in range(ROUNDS):
        pulls = density(pose)[:, None] / variances
        pose = (pulls * poses).sum(axis=0) / pulls.sum(axis=0)
    shares = density(pose) / density(pose).sum()
    return _Guess(box_at(pose, shares @ (boxes[:, 2] / boxes[:, 3])), shares @ xy, seen.covariance)
