"""Following everyone in sight across all cameras, with no names and no radio."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.fusion.crowd import XY, Crowd
from crbtrack.fusion.mode import PATIENCE_S, ParallelMap, Shot
from crbtrack.fusion.registry import TrackerFactory
from crbtrack.fusion.sight.messages import Newcomer, Report, Sighting
from crbtrack.fusion.sight.pose import pose_of
from crbtrack.fusion.view import Brief, View
from crbtrack.geometry.boxes import Box, iou
from crbtrack.geometry.person import share_in_frame
from crbtrack.site import Site

SEEN_FIT, SEEN_SHOWING = 0.05, 0.12  # the least of each at which a camera has seen someone
HIDDEN_S = 3.0  # after this long unseen, a walker could be anywhere, and radio knows better
STATUE_S, STATUE_M = 20.0, 0.7  # what stays this still, and wears no tag, is left to the background
MOST_PEOPLE = 120  # followed at once, tagged or not
OUT_OF_FRAME, LEAVING = 0.15, 0.6  # of a box in any frame: an unseen track ends, and its person walked out
SPEED_KNOWN_S = 0.5  # a younger track's speed says nothing of its stride
NOVELTY_PER_S = 4.0  # of contact with another track, after which a person's look is new evidence again
# Log odds that a track is a person: when found by movement, by a detector, at most, and when given up.
MOVED, DETECTED, CERTAIN, DISMISSED = 0.5, 2.0, 6.0, -1.0
STANDING_PER_S = 12.0  # what a perfect fit adds to them
SWAP_PER_S, SWAP_REACH_M = 0.3, 1.5  # how two tracks change places while their boxes coincide
SUCCESSOR_SHARE = 0.7  # the chance that a newcomer just where someone was lost is that person
SUCCESSOR_SIGMA, SUCCESSOR_REACH = 0.07, 2.0  # "just where": in heights, and then in sigmas
SAME_SQUARED_SIGMAS = 6.0  # a newcomer this near someone whom another camera sees is that person
SAME_OVERLAP, BODY_M, TWINS_S = 0.4, 0.45, 0.6  # boxes and places this close, for this long, are one person
SHOWN_SIGMA, FOUND_SIGMA = 0.012, 0.05  # of the user's box and of a newcomer's, in heights


class Glance(NamedTuple):
    """What one round of frames changed."""

    handover: np.ndarray
    """(before, after): the chance that each track's person is now under each track, newcomers included."""
    described: list[tuple[int, str, np.ndarray]]
    """The row, camera and descriptor of each person who was seen clearly."""


class People:
    """Each round: `advance`, perhaps `show`, `look`, then `crowd.keep` all but the `finished`."""

    def __init__(self, site: Site, make_tracker: TrackerFactory, each: ParallelMap = map) -> None:
        self._site, self._make_tracker, self._each = site, make_tracker, each
        self.crowd, self.time_s, self.elapsed_s = Crowd(site.cameras), -math.inf, 0.0
        self._looked_s = -math.inf
        self.views: dict[str, View] = {}

    def view(self, camera: str) -> View:
        if camera not in self.views:
            self.views[camera] = View(camera, self._site.camera(camera), self._site.area, self._make_tracker)
        return self.views[camera]

    def advance(self, time_s: float) -> None:
        self.crowd.advance(min(time_s - self.time_s, PATIENCE_S))
        self.time_s = time_s
        for name, view in self.views.items():
            if not view.is_working(time_s):
                for person in self.crowd.people:
                    person.seen_by.discard(name)

    def show(self, camera: str, box: Box, taken: Collection[int] = (), row: int | None = None) -> int:
        """The row of the person in the user's box: one who is followed and not `taken`, or a new one.

        `row` is given if they have just been shown in another camera.
        """
        crowd = self.crowd
        overlaps = np.nan_to_num(iou(crowd.boxes(camera, crowd.mean), box))
        overlaps[list(taken)] = 0
        if row is None and overlaps.max(initial=0) > SAME_OVERLAP:
            row = int(overlaps.argmax())
            crowd.loosen(row)
        elif row is None:
            row = crowd.add(self.view(camera).watcher.places.nearest(np.array(box))[0], self.time_s, CERTAIN)
        crowd.place(row, camera, np.array(box), SHOWN_SIGMA)
        person = crowd.people[row]
        person.standing, person.seen_s = CERTAIN, self.time_s
        person.seen_by.add(camera)
        # One frame's width is partly the stride's, so it goes halfway.
        state = crowd.mean[[row]]
        stride = crowd.strides(camera, state)[0] if person.born_s < self.time_s - SPEED_KNOWN_S else 1
        person.widths[camera] = math.sqrt(box.w / (stride * crowd.boxes(camera, state)[0, 2]))
        return row

    def look(
        self,
        shots: list[Shot],
        wanted: Collection[int] = (),
        shown: Mapping[str, Mapping[int, Box]] | None = None,
        combs: Mapping[str, shapely.Geometry] | None = None,
    ) -> Glance:
        """`wanted` and `shown` hold people's ids; `combs` say where cameras should seek people who stand."""
        crowd, time_s, count = self.crowd, self.time_s, len(self.crowd.people)
        self.elapsed_s, self._looked_s = min(time_s - self._looked_s, PATIENCE_S), time_s
        views = [self.view(shot.camera) for shot in shots]
        briefs = [view.brief(crowd, time_s, wanted, (shown or {}).get(view.name, {})) for view in views]

        def watch(index: int) -> Report:
            shot, expected = shots[index], briefs[index].expected
            comb = (combs or {}).get(shot.camera)
            return views[index].watcher.look(shot.image, time_s, expected, shot.detections, comb)

        reports = list(self._each(watch, range(len(shots))))
        overlap, described = np.zeros((count, count)), []
        for view, brief, report in zip(views, briefs, reports, strict=True):
            view.report_fault()
            described += self._take(view, brief, report.sightings)
            pairs = np.ix_(brief.rows, brief.rows)
            overlap[pairs] = np.maximum(overlap[pairs], iou(brief.boxes[:, None], brief.boxes))
        handover = self._swaps(overlap) @ self._merges(overlap, wanted)
        for view, report in zip(views, reports, strict=True):
            for newcomer in report.newcomers:
                if (shares := self._welcome(view.name, newcomer)) is not None:
                    handover = np.column_stack([handover * (1 - shares), handover @ shares])
        return Glance(handover, described)

    def finished(self, wanted: Collection[int] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the tracks to give up, and of those among them who walked out of every view."""
        crowd = self.crowd
        over, left = np.zeros((2, len(crowd.people)), bool)
        for row, (person, xy) in enumerate(zip(crowd.people, crowd.mean[:, XY].tolist(), strict=True)):
            if person.id in wanted or math.dist(xy, person.rest_m) > STATUE_M:
                person.rest_m, person.moved_s = xy, self.time_s
            lapsed = self.time_s - person.seen_s > HIDDEN_S or self.time_s - person.moved_s > STATUE_S
            over[row] = lapsed or person.standing < DISMISSED
            if over[row] or not person.seen_by:
                views, state = self.views.values(), crowd.mean[[row]]
                framed = max(share_in_frame(view.camera, crowd.boxes(view.name, state))[0] for view in views)
                over[row] |= framed < OUT_OF_FRAME
                left[row] = over[row] and framed < LEAVING
        return over, left

    def _take(self, view: View, brief: Brief, sightings: list[Sighting]) -> list[tuple[int, str, np.ndarray]]:
        for person in self.crowd.people:
            person.seen_by.discard(view.name)
        if sightings:
            view.correct(self.crowd, brief, sightings)
        described = []
        for row, sighting in zip(brief.rows.tolist(), sightings, strict=True):
            person = self.crowd.people[row]
            support = STANDING_PER_S * view.gap_s * sighting.clear**2 * sighting.fit
            person.standing = min(person.standing + support, CERTAIN)
            if sighting.fit > SEEN_FIT and sighting.showing > SEEN_SHOWING:
                person.seen_by.add(view.name)
                person.seen_s = self.time_s
            if sighting.descriptor is not None:
                described.append((row, view.name, sighting.descriptor))
        return described

    def _swaps(self, overlap: np.ndarray) -> np.ndarray:
        crowd = self.crowd
        gaps = crowd.mean[:, None, XY] - crowd.mean[:, XY]
        spread = crowd.covariance[:, 0, 0] + crowd.covariance[:, 1, 1]
        near = np.exp(-0.5 * (gaps**2).sum(axis=-1) / (SWAP_REACH_M**2 + spread[:, None] + spread))
        contact_s = self.elapsed_s * overlap * near
        np.fill_diagonal(contact_s, 0)
        for person, seconds in zip(crowd.people, contact_s.sum(axis=1).tolist(), strict=True):
            unseen_s = 0.0 if person.seen_by else self.elapsed_s
            person.novelty = min(person.novelty + NOVELTY_PER_S * seconds + unseen_s, 1)
        swaps = SWAP_PER_S * contact_s
        swaps /= np.maximum(2 * swaps.sum(axis=1, keepdims=True), 1)
        return swaps + np.diag(1 - swaps.sum(axis=1))

    def _merges(self, overlap: np.ndarray, wanted: Collection[int]) -> np.ndarray:
        """Two tracks that stay closer than bodies can are one person. A tag's, or else the older, is kept."""
        crowd, merges = self.crowd, np.eye(len(overlap))
        gaps = np.linalg.norm(crowd.mean[:, None, XY] - crowd.mean[:, XY], axis=-1)
        twins = np.triu((gaps < BODY_M) & (overlap > SAME_OVERLAP), 1)
        for person, crowded in zip(crowd.people, twins.any(axis=0), strict=True):
            person.crowded_s = max(person.crowded_s + (1 if crowded else -1) * self.elapsed_s, 0)
        for older, younger in np.argwhere(twins):
            kept, dropped = (younger, older) if crowd.people[younger].id in wanted else (older, younger)
            if crowd.people[younger].crowded_s > TWINS_S and crowd.people[dropped].id not in wanted:
                crowd.people[dropped].standing = -math.inf
                merges[dropped] = merges[kept]
        return merges

    def _welcome(self, camera: str, newcomer: Newcomer) -> np.ndarray | None:
        """Start a track, and return the chance that it continues each earlier one; None if it needs none."""
        crowd, box = self.crowd, np.array(newcomer.box)
        boxes, jacobians = crowd.linearise(camera, crowd.mean)
        missed = np.array([camera not in person.seen_by for person in crowd.people], bool)
        missed &= np.isfinite(jacobians).all(axis=(1, 2))
        spread = jacobians[missed] @ crowd.covariance[missed] @ jacobians[missed].mT
        gaps = pose_of(box) - pose_of(boxes[missed])
        squared = np.full(len(missed), np.inf)
        spread += np.eye(3) * (SUCCESSOR_SIGMA * box[3]) ** 2
        squared[missed] = np.vecdot(gaps, np.linalg.solve(spread, gaps[..., None])[..., 0])
        if squared.min(initial=np.inf) < SAME_SQUARED_SIGMAS and crowd.people[squared.argmin()].seen_by:
            crowd.place(int(squared.argmin()), camera, box, FOUND_SIGMA)
            return None
        if len(crowd.people) >= MOST_PEOPLE:
            return None
        row = crowd.add(newcomer.xy_m, self.time_s, DETECTED if newcomer.sure else MOVED)
        crowd.place(row, camera, box, FOUND_SIGMA)
        crowd.people[row].seen_by.add(camera)
        return SUCCESSOR_SHARE * np.exp(-squared / (2 * SUCCESSOR_REACH**2))
