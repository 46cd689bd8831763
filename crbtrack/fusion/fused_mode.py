"""The fused mode: cameras follow everyone anonymously, and each tag's evidence says who wears it."""

import logging
import math
from collections.abc import Mapping

import numpy as np
import shapely

from crbtrack.fusion.attention import Attention
from crbtrack.fusion.belief import LEAST, Belief
from crbtrack.fusion.looks import Looks, blend
from crbtrack.fusion.mode import PATIENCE_S, ParallelMap, Shot
from crbtrack.fusion.people import People
from crbtrack.fusion.registry import TrackerFactory
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.smoother import Smoother
from crbtrack.fusion.verdict import SURE, Outlook, Verdict
from crbtrack.fusion.view import DESCRIBE_EVERY_S, DESCRIBE_KNOWN_EVERY_S
from crbtrack.geometry.boxes import Box
from crbtrack.radio.readings import Heard
from crbtrack.site import Site

LOOK_EVERY_S = 0.06  # a walker hardly leaves their course in this time, so frames between are foreseen
LIKELY = 0.6  # the chance of being the wearer from which a person gets a tracker of their own
LOOK_S = 1.5  # a person's look is one piece of evidence, taken in over about this long
STEADY_LOOK_PER_S = 0.12  # and a little more of it, as their pose and background change
LEARN_LOOK_CHANCE = 0.95  # of being the wearer, from which a person's look is learnt as the tag's
NEW_LOOK_SHARE = 0.4  # of a person's own look that each new description replaces

logger = logging.getLogger(__name__)


class FusedMode:
    def __init__(
        self,
        site: Site,
        make_tracker: TrackerFactory,
        each: ParallelMap,
        level: float,
        smoother: Smoother | None,
    ) -> None:
        self._site, self._level, self._people = site, level, People(site, make_tracker, each)
        self.crowd = self._people.crowd
        self._attention: dict[str, Attention] = {}
        self._watched: dict[frozenset[str], shapely.Geometry] = {}
        self._beliefs: dict[str, Belief] = {}
        self._looks: dict[str, Looks] = {}
        self._wearers: dict[str, int] = {}  # rows of the crowd, as it stood when the step began
        self._smoother = smoother
        self._used_s: dict[str, float] = {}  # by camera: its last frame that was looked at
        self._detected_s: dict[str, float] = {}  # and the last with detections, which may come seldom
        self._verdict = Verdict(site, 0.0, self.crowd, [])

    def step(self, time_s: float, heard: Mapping[str, Heard], shots: list[Shot]) -> list[Track]:
        for belief in self._beliefs.values():
            belief.begin_step()
        if time_s - self._people.time_s > PATIENCE_S:
            self._lose_everyone()
        self._people.advance(time_s)
        for tag, rows in heard.items():
            self._belief(tag, float(rows.time_s[0])).queue(rows)
        due = [shot for shot in shots if self._is_due(shot, time_s)]
        if due or not shots:
            self._weigh(due, time_s)
        self._decide(time_s, [shot.camera for shot in shots])
        return [track for shot in shots for track in self._verdict.tracks(shot.camera)]

    def locations(self) -> list[Location]:
        return self._verdict.locations(self._level)

    def _lose_everyone(self) -> None:
        """After a long gap between frames, whoever stands where someone stood is a stranger."""
        everyone = np.ones(len(self.crowd.people), bool)
        for belief in self._beliefs.values():
            belief.release(self.crowd, everyone, everyone, ~everyone, self._people.time_s, 0.0)
        self.crowd.keep(~everyone)
        self._wearers = {}

    def _is_due(self, shot: Shot, time_s: float) -> bool:
        last_s = self._used_s if shot.detections is None else self._detected_s
        return bool(shot.starts) or time_s - last_s.get(shot.camera, -math.inf) >= LOOK_EVERY_S

    def _weigh(self, shots: list[Shot], time_s: float) -> None:
        people, crowd, beliefs = self._people, self.crowd, self._beliefs.values()
        self._used_s.update({shot.camera: time_s for shot in shots})
        self._detected_s.update({shot.camera: time_s for shot in shots if shot.detections is not None})
        for belief in beliefs:
            belief.hear(crowd, time_s)
        rows_shown: dict[str, int] = {}
        shown = {shot.camera: self._show(shot, time_s, rows_shown) for shot in shots}
        wanted = {crowd.people[row].id for row in self._wearers.values()}
        busy = self._busy(shots, time_s)
        combs = {shot.camera: self._attention[shot.camera].comb(beliefs, time_s) for shot in busy}
        glance = people.look(busy, wanted, shown, combs)
        for belief in beliefs:
            belief.hand_over(glance.handover)
        self._compare_looks(glance.described, time_s)
        finished, left = people.finished(wanted)
        hidden = np.array([not person.seen_by for person in crowd.people], bool)
        for belief in beliefs:
            belief.release(crowd, hidden, finished, left, time_s, people.elapsed_s)
        crowd.keep(~finished)
        new, watched = np.array([p.born_s == time_s for p in crowd.people], bool), self._watched_floor(time_s)
        for tag, belief in list(self._beliefs.items()):
            belief.claim(crowd, ~hidden[~finished], new, watched, time_s)
            if time_s - max(belief.heard_s, belief.seen_s) > PATIENCE_S:
                del self._beliefs[tag], self._looks[tag]

    def _belief(self, tag: str, time_s: float) -> Belief:
        if tag not in self._beliefs:
            belief, self._looks[tag] = Belief(self._site, tag, time_s), Looks()
            belief.fit_to(self.crowd)
            everyone = np.ones(len(self.crowd.people), bool)
            belief.claim(self.crowd, everyone, everyone, shapely.Polygon(), time_s)
            self._beliefs[tag] = belief
        return self._beliefs[tag]

    def _show(self, shot: Shot, time_s: float, rows_shown: dict[str, int]) -> dict[int, Box]:
        """Take in the user's first boxes, and return them by person."""
        rows: dict[int, Box] = {}
        for tag, box in shot.starts.items():
            if not self._people.view(shot.camera).watcher.places.could_hold(box):
                logger.warning(
                    "The first box of tag %r is not used: in camera %r, nobody who stands in the area could "
                    "have it. Check the box, which goes round a whole body, and the calibration.",
                    tag,
                    shot.camera,
                )
                continue
            belief = self._belief(tag, time_s)
            row = self._people.show(shot.camera, box, rows, rows_shown.get(tag))
            rows_shown[tag] = row
            for other in self._beliefs.values():
                other.fit_to(self.crowd)
                if other is not belief:
                    other.rule_out(row)
            belief.settle_on(row)
            belief.seen_s, self._wearers[tag], self._looks[tag], rows[row] = time_s, row, Looks(), box
        return {self.crowd.people[row].id: box for row, box in rows.items()}

    def _busy(self, shots: list[Shot], time_s: float) -> list[Shot]:
        busy = []
        for shot in shots:
            view = self._people.view(shot.camera)
            if shot.camera not in self._attention:
                self._attention[shot.camera] = Attention(view)
            attention = self._attention[shot.camera]
            if attention.is_needed(self._beliefs.values(), self.crowd, time_s, bool(shot.starts)):
                busy.append(shot)
            else:
                view.watcher.rest(shot.image, time_s)
        return busy

    def _watched_floor(self, time_s: float) -> shapely.Geometry:
        views = self._people.views
        working = frozenset(name for name, view in views.items() if view.is_working(time_s))
        if working not in self._watched:
            self._watched = {working: shapely.union_all([views[name].floor for name in working])}
        return self._watched[working]

    def _compare_looks(self, described: list[tuple[int, str, np.ndarray]], time_s: float) -> None:
        for row, camera, descriptor in described:
            person = self.crowd.people[row]
            look = person.looks[camera] = blend(person.looks.get(camera), descriptor, NEW_LOOK_SHARE)
            last_s = person.described_s.get(camera, time_s - DESCRIBE_EVERY_S)
            since_s = min(time_s - last_s, DESCRIBE_KNOWN_EVERY_S)
            person.described_s[camera] = time_s
            fresh = person.novelty * DESCRIBE_EVERY_S / LOOK_S
            person.novelty -= fresh
            for tag, belief in self._beliefs.items():
                if (weight := belief.weights[1 + row]) > LEAST:
                    evidence = np.zeros(belief.joint.shape[1])
                    evidence[1 + row] = self._looks[tag].log_ratio(camera, look)
                    belief.weigh(evidence * (fresh + STEADY_LOOK_PER_S * since_s))
                if self._wearers.get(tag) == row and weight > LEARN_LOOK_CHANCE:
                    self._looks[tag].learn(camera, descriptor, since_s)

    def _decide(self, time_s: float, cameras: list[str]) -> None:
        outlooks = [Outlook(tag, b.weights, b.cloud) for tag, b in self._beliefs.items()]
        if self._smoother:
            joints = {tag: belief.joint for tag, belief in self._beliefs.items()}
            self._smoother.keep(time_s, cameras, self.crowd, outlooks, joints)
        self._verdict, self._wearers = Verdict(self._site, time_s, self.crowd, outlooks), {}
        for belief, row, chances in zip(
            self._beliefs.values(), self._verdict.rows, self._verdict.chances, strict=True
        ):
            if row is not None and chances[row] > LIKELY:
                self._wearers[belief.tag] = row
                if self.crowd.people[row].seen_by and chances[row] > SURE:
                    belief.seen_s = time_s
