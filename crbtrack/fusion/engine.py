"""The engine: cameras follow everyone anonymously, and each tag's evidence says who wears it."""

import logging
import math
from collections.abc import Collection, Mapping

import numpy as np
import shapely

from crbtrack.fusion.appearance import Appearance
from crbtrack.fusion.association import TagAssociation
from crbtrack.fusion.companions import Companions
from crbtrack.fusion.coverage import Coverage
from crbtrack.fusion.extraction import LEAST_PART, Extraction, Posterior, joint_chances
from crbtrack.fusion.mode import ParallelMap
from crbtrack.fusion.registration import CameraRegistration, Places, Registration, independent_fix
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.scheduling import Scheduler
from crbtrack.fusion.smoother import Round, Smoother
from crbtrack.fusion.track_bank import XY
from crbtrack.fusion.track_manager import TrackManager
from crbtrack.geometry.boxes import Box, iou
from crbtrack.perception.protocol import FrontEnd, Report, Request
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.tags import TagRegistry
from crbtrack.site import Site
from crbtrack.target import HIDDEN_S, PATIENCE_S

IN_STEP_S = 0.015  # the bank is not moved on for less than this: the measurement is brought to it instead
TICK_S, IDLE_TICK_S = 0.03, 0.1  # between rounds of association: when there are new reports, and when not
STOPPED_FRAMES, LONGEST_FRAME_S = 2.5, 1.0  # a camera that has missed this many reports sees nobody
CLAIM_EVERY_S, SETTLED, SETTLED_CLAIM_EVERY_S = (
    0.12,
    0.03,
    1.0,
)  # seldom, if the particles have this little weight
FIRST_STRANGERS_PER_M2, FEWEST_STRANGERS, SMALLEST_VIEW_M2, COUNT_MEMORY_S = 0.02, 0.5, 30.0, 30.0
LIKELY, SEEN = 0.6, 0.95  # chances of being the wearer: worth a front end's effort, and proof of presence
SETTLED_FIXES = 4  # times as seldom, once every camera has proved sound
SAME_BOX = 0.8  # first boxes that overlap by more are one person, with two tags
FIX_EVERY_S, FIXES_PER_S = 1.0, 10.0  # for registration: of each tag, and of all

logger = logging.getLogger(__name__)


class Engine:
    """It reads nothing of a front end but its reports. Cameras may be added to `front_ends` at any time."""

    def __init__(
        self,
        site: Site,
        front_ends: Mapping[str, FrontEnd],
        tags: TagRegistry,
        each: ParallelMap = map,
        smoother: Smoother | None = None,
    ) -> None:
        self._site, self._front_ends, self._registry, self._each, self._smoother = (
            site,
            front_ends,
            tags,
            each,
            smoother,
        )
        self._manager, self._monitor = TrackManager(site.cameras), SiteMonitor(site)
        self.bank, self._coverage, self._registration = (
            self._manager.bank,
            Coverage(site.area),
            Registration(),
        )
        self._scheduler, self._appearance, self._companions = (
            Scheduler(self._coverage),
            Appearance(),
            Companions(),
        )
        self._tags: dict[str, TagAssociation] = {}
        self._wearers: set[int] = set()
        self._reported_s: dict[str, float] = {}
        self._working_until_s: dict[str, float] = {}
        self._faults: set[tuple[str, str]] = set()
        self._fixed_s: dict[str, float] = {}
        self._time_s = self._tick_s = -math.inf
        self._strangers_per_m2, self._counted_s = FIRST_STRANGERS_PER_M2, 1.0
        self._has_news, self._extraction = False, Extraction(site, self.bank, self._registration, [], [])

    def step(
        self,
        time_s: float,
        cameras: Collection[str],
        due: Collection[str],
        first_boxes: Mapping[str, Mapping[str, Box]],
    ) -> list[Track]:
        """`cameras` have a frame at this time, and the `due` ones are asked. First boxes are by camera and tag."""
        for camera in cameras:
            self._add(camera)
        if time_s - self._tick_s > PATIENCE_S:
            self._lose_everyone()
        self._time_s, is_forced = time_s, any(first_boxes.values())
        is_tick = is_forced or time_s - self._tick_s >= IDLE_TICK_S
        awake = [camera for camera in due if self._scheduler.is_awake(camera, time_s)]
        is_tick |= bool(awake or self._has_news) and time_s - self._tick_s >= TICK_S
        if is_tick or (awake and time_s - self.bank.time_s > IN_STEP_S):
            self.bank.predict(time_s)
        if is_tick:
            self._admit(time_s)
        shown = self._show(first_boxes)
        requests = {camera: self._request(camera, shown.get(camera)) for camera in due}
        answers = self._each(lambda camera: self._front_ends[camera].observe(requests[camera]), due)
        for camera, reports in zip(due, answers, strict=True):
            for report in reports:
                self.receive(camera, report)
        if is_tick:
            self._associate(time_s)
        if self._smoother:
            self._smoother.keep(time_s, list(cameras), self.bank, self._registration)
        return [
            track
            for camera in cameras
            for track in self._extraction.tracks(camera, time_s, self._rows_near(camera))
        ]

    def receive(self, camera: str, report: Report) -> None:
        """Take in a report, however late, unless its targets could have gone anywhere since."""
        gap_s = report.time_s - self._reported_s.get(camera, -math.inf)
        if gap_s < 0 or self._time_s - report.time_s > HIDDEN_S:
            return
        self._reported_s[camera], self._has_news = report.time_s, True
        self._working_until_s[camera] = self._time_s + STOPPED_FRAMES * min(
            max(gap_s, IDLE_TICK_S), LONGEST_FRAME_S
        )
        if report.fault:
            del self._working_until_s[camera]
            if (
                camera,
                report.fault,
            ) not in self._faults:  # each kind once: a flickering camera would fill the log
                self._faults.add((camera, report.fault))
                logger.warning("Camera %r %s. It sees nobody while that lasts.", camera, report.fault)
        self._manager.take(camera, report)
        for target, measurement in report.measurements.items():
            if measurement.embedding is not None:
                self._appearance.note(target, camera, measurement.embedding)

    def locations(self, level: float) -> list[Location]:
        return self._extraction.locations(self._time_s, level)

    def _add(self, camera: str) -> None:
        if camera not in self._registration:
            self._coverage.add(camera, self._site.camera(camera))
            floor = self._coverage.floors[camera]
            middle = shapely.get_coordinates((self._site.area if floor.is_empty else floor).centroid)[0]
            self._registration[camera], self._scheduler.planned_s = (
                CameraRegistration(camera, middle),
                -math.inf,
            )

    def _lose_everyone(self) -> None:
        """After a long gap between frames, whoever stands where someone stood is a stranger."""
        everyone = np.ones(len(self.bank.targets), bool)
        for tag in self._tags.values():
            tag.release(self.bank, self._registration.places(self.bank), everyone, ~everyone)
        self.bank.keep(~everyone)

    def _admit(self, time_s: float) -> None:
        for name, rows in self._registry.take(time_s).items():
            if name not in self._tags:
                self._tags[name] = TagAssociation(self._monitor, name, rows)
                self._scheduler.planned_s = -math.inf
            self._tags[name].queue(rows)
        self._scheduler.plan(time_s, self._worn(), self.bank)

    def _show(self, first_boxes: Mapping[str, Mapping[str, Box]]) -> dict[str, dict[int, Box]]:
        """Take in the user's first boxes, and return them by camera and target."""
        shown, targets = dict[str, dict[int, Box]](), dict[str, int]()
        for camera, name, box in (
            (camera, *pair) for camera, own in first_boxes.items() for pair in own.items()
        ):
            own = shown.setdefault(camera, {})
            same = next((id_ for id_, other in own.items() if iou(box, other) > SAME_BOX), None)
            target = self._manager.show(camera, box, self._site.area, own, targets.get(name, same))
            if target is None:
                logger.warning(
                    "The first box of tag %r is not used: in camera %r, nobody who stands in the area could "
                    "have it. Check the box, which goes round a whole body, and the calibration.",
                    name,
                    camera,
                )
                continue
            if name not in self._tags:
                self._tags[name] = TagAssociation(self._monitor, name, self._time_s)
            self._tags[name].settle_on(target)
            for other in (other for other, id_ in targets.items() if id_ == target and other != name):
                self._companions.join(name, other)
            self._registry.see(name, self._time_s)
            self._scheduler.wake(camera, self._time_s)
            self._wearers.add(target)
            shown[camera][target], targets[name] = box, target
        return shown

    def _request(self, camera: str, first_boxes: dict[int, Box] | None) -> Request:
        time_s = self._time_s
        if not self._scheduler.is_awake(camera, time_s):
            return Request(time_s, is_idle=True)
        predicted = self._manager.predict(camera, time_s, self._rows_near(camera), self._wearers, first_boxes)
        predicted = [
            one._replace(wants_embedding=self._appearance.is_due(one.target, camera, time_s))
            for one in predicted
        ]
        return Request(time_s, predicted, self._scheduler.detector_region(camera, time_s, self._tags))

    def _associate(self, time_s: float) -> None:
        """One round: follow what the cameras did to who is who, weigh the readings, and extract the states."""
        bank, elapsed_s, self._tick_s, self._has_news = (
            self.bank,
            min(time_s - self._tick_s, HIDDEN_S),
            time_s,
            False,
        )
        for camera in [name for name, until_s in self._working_until_s.items() if until_s < time_s]:
            del self._working_until_s[camera]
            self._manager.blind(camera)
        changes, over, left = self._manager.review(elapsed_s, self._wearers)
        confusions = [one for one in changes.confusions if one[1] in bank.rows]
        places, births = self._registration.places(bank), np.zeros(len(over))
        births[[bank.rows[id_] for id_ in changes.births]] = list(changes.births.values())
        self._count_strangers(elapsed_s)
        births *= ~over / self._strangers_per_m2
        for tag in self._worn():
            if tag.is_new:
                tag.meet(
                    [one.id for one, ends in zip(bank.targets, over, strict=True) if not ends],
                    self._watched(tag),
                    self._strangers_per_m2,
                )
            else:
                tag.hand_over(confusions)
                self._claim(tag, places, births, over)
        self._appearance.weigh(time_s, self._tags, confusions, bank.rows)
        for tag in self._tags.values():
            tag.hear(bank, places)
            tag.release(bank, places, over, left)
        bank.keep(~over)
        self._register(time_s)
        self._extract(time_s, elapsed_s)

    def _claim(self, tag: TagAssociation, places: Places, births: np.ndarray, over: np.ndarray) -> None:
        is_settled = tag.unseen < SETTLED or tag.has_left
        is_due = self._time_s - tag.claimed_s >= (SETTLED_CLAIM_EVERY_S if is_settled else CLAIM_EVERY_S)
        if is_due or (births.any() and not is_settled):
            tag.radio.particles.predict(self._time_s)
            # A tag that has fallen silent may have left, so nobody in view becomes likelier to wear it.
            tag.claim(self.bank, places, births, self._watched(tag), self._is_heard(tag.tag))

    def _register(self, time_s: float) -> None:
        every_s = max(FIX_EVERY_S, len(self._tags) / FIXES_PER_S) * (
            SETTLED_FIXES if self._registration.is_settled else 1
        )
        for tag in self._worn() if self.bank.targets else ():
            if time_s - self._fixed_s.get(tag.tag, -math.inf) >= every_s and (
                fix := independent_fix(self._site, tag.radio, every_s)
            ):
                self._fixed_s[tag.tag] = time_s
                self._registration.learn(self.bank, *fix)

    def _extract(self, time_s: float, elapsed_s: float) -> None:
        for name in self._registry.expire(time_s):
            del self._tags[name]
            self._fixed_s.pop(name, None)
        tags = list(self._tags.values())
        posteriors = [Posterior(tag.tag, tag.targets, tag.joint.sum(axis=0), None) for tag in tags]
        sharing = self._companions.sharing(posteriors, set(filter(self._is_heard, self._tags)), elapsed_s)
        chances, self._wearers = joint_chances(posteriors, sharing), set()
        for tag, own in zip(tags, chances, strict=True):
            is_needed = 1 - sum(own.values()) > 20 * LEAST_PART or self._smoother
            tag.estimate = tag.radio.estimate(time_s) if is_needed else None
            for target in (id_ for id_, chance in own.items() if chance > LIKELY):
                self._wearers.add(target)
                if own[target] > SEEN and self.bank.targets[self.bank.rows[target]].is_seen:
                    self._registry.see(tag.tag, time_s)
        posteriors = [
            one._replace(estimate=tag.estimate, in_view=tag.in_view)
            for one, tag in zip(posteriors, tags, strict=True)
        ]
        self._extraction = Extraction(self._site, self.bank, self._registration, posteriors, chances)
        if self._smoother:
            self._smoother.note(Round(time_s, posteriors, [tag.joint for tag in tags], sharing))
            for tag in tags:
                tag.begin_step()

    def _is_heard(self, tag: str) -> bool:
        return self._time_s < self._registry[tag].overdue_s

    def _worn(self) -> list[TagAssociation]:
        return [tag for name, tag in self._tags.items() if name not in self._site.assets]

    def _rows_near(self, camera: str) -> np.ndarray:
        """The rows of the bank that this camera has seen, or that are near its view."""
        coverage, bank = self._coverage, self.bank
        if not bank.targets:
            return np.zeros(0, int)
        near = coverage.near[coverage.grid.cells(bank.mean[:, XY]), coverage.columns[camera]]
        return np.flatnonzero(near | [camera in target.cameras for target in bank.targets])

    def _watched(self, tag: TagAssociation) -> np.ndarray:
        """A mask of the tag's particles that a working camera sees."""
        return self._coverage.watched_by(self._working_until_s)[
            self._coverage.grid.cells(tag.radio.particles.xy_m)
        ]

    def _count_strangers(self, elapsed_s: float) -> None:
        """The people with no tag who are in view show how many there are elsewhere."""
        cells = np.count_nonzero(self._coverage.watched_by(self._working_until_s))
        if watched_m2 := cells * self._coverage.grid.cell_m**2:
            strangers = len(self.bank.targets) - sum(tag.weights.sum() for tag in self._tags.values())
            self._counted_s = min(self._counted_s + elapsed_s, COUNT_MEMORY_S)
            change = (
                max(strangers, FEWEST_STRANGERS) / max(watched_m2, SMALLEST_VIEW_M2) - self._strangers_per_m2
            )
            self._strangers_per_m2 += change * elapsed_s / self._counted_s
