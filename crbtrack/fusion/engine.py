"""The engine: cameras follow everyone anonymously, and each tag's evidence says who wears it."""

import logging
import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import shapely

from crbtrack.fusion import claims, transitions
from crbtrack.fusion.appearance import Appearance
from crbtrack.fusion.association import TagAssociation
from crbtrack.fusion.camera_bias import CameraBias
from crbtrack.fusion.companions import Companions
from crbtrack.fusion.coverage import Coverage
from crbtrack.fusion.extraction import Extraction, Posterior, Recognised, joint_chances
from crbtrack.fusion.mode import ParallelMap
from crbtrack.fusion.places import Places
from crbtrack.fusion.recognition import Recognition
from crbtrack.fusion.registration import Registration
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.scheduling import Scheduler
from crbtrack.fusion.smoother import Round, Smoother
from crbtrack.fusion.track_bank import HEIGHT, XY
from crbtrack.fusion.track_manager import TrackManager
from crbtrack.geometry.boxes import Box, iou
from crbtrack.geometry.gaussians import Gaussian
from crbtrack.perception.protocol import LIKELY, FrontEnd, Report, Request
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.tags import TagRegistry
from crbtrack.site import Site
from crbtrack.target import HIDDEN_S, PATIENCE_S

IN_STEP_S = 0.015  # the bank is not moved on for less than this: the measurement is brought to it instead
TICK_S, IDLE_TICK_S = 0.03, 0.1  # between rounds of association: when there are new reports, and when not
SEEN = 0.95  # the chance of being the wearer from which someone in sight proves that the tag is present
SAME_BOX = 0.8  # first boxes that overlap by more are one person, with two tags
PROPOSE_EVERY_S = 0.6  # about as long as the errors of a sharp radio track last
PLACED = 0.7  # with less chance of being on any target, a tag's own region is worth a detector's search
CROWD = 3  # targets that may be confused at once; the cameras can be left to sort out fewer
SHAPING = 0.02  # particles with less of the weight than this add nothing to a region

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
        has_model: bool = False,
        recognition: Recognition | None = None,
    ) -> None:
        self._site = site
        self._front_ends = front_ends
        self._registry = tags
        self._each = each
        self._smoother = smoother
        self._has_model, self._recognition = has_model, recognition
        self._manager, self.monitor = TrackManager(site.cameras), SiteMonitor(site)
        self._radio_monitor = SiteMonitor(site, is_quiet=True)  # of what no camera has had a say in
        self.bank = self._manager.bank
        self._coverage = Coverage(site.area)
        self._registration = Registration()
        self._scheduler = Scheduler(self._coverage, never_sleeps=recognition is not None)
        self._appearance = Appearance(has_model)
        self._companions = Companions()
        self._tags: dict[str, TagAssociation] = {}
        self._wearer_chances: dict[int, float] = {}
        self._reported_s: dict[str, float] = {}
        self._faults: set[tuple[str, str]] = set()
        self.camera_faults: dict[str, str | None] = {}
        self._radio: dict[str, Gaussian] = {}
        self._time_s = self._tick_s = self._admitted_s = -math.inf
        self._has_news, self._extraction = False, Extraction(site, self.bank, self._registration, [], [])

    def step(
        self,
        time_s: float,
        cameras: Collection[str],
        due: Collection[str],
        first_boxes: Mapping[str, Mapping[str, Box]],
    ) -> list[Track]:
        """`cameras` have a frame now, and the `due` ones are asked. First boxes are by camera and tag."""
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
        if is_fresh := is_tick or time_s - self._admitted_s >= TICK_S:
            self._admit(time_s)
        shown = self._show(first_boxes)
        near = self._rows_near([camera for camera in due if self._scheduler.is_awake(camera, time_s)])
        requests = {camera: self._request(camera, near.get(camera), shown.get(camera)) for camera in due}
        answers = self._each(lambda camera: self._front_ends[camera].observe(requests[camera]), due)
        for camera, reports in zip(due, answers, strict=True):
            for report in reports:
                self.receive(camera, report)
        if is_tick:
            self._associate(time_s)
        if is_fresh:
            self._radio = {
                name: now for name, tag in self._tags.items() if (now := tag.radio_track.at(time_s))
            }
        if self._smoother:
            self._smoother.keep(time_s, list(cameras), self.bank, self._registration, self._radio)
        return self._extraction.tracks(time_s, self._rows_near(cameras), self._radio)

    def receive(self, camera: str, report: Report) -> None:
        """Take in a report, however late, unless its targets could have gone anywhere since."""
        gap_s = report.time_s - self._reported_s.get(camera, -math.inf)
        if gap_s < 0 or self._time_s - report.time_s > HIDDEN_S:
            return
        self._reported_s[camera], self._has_news = report.time_s, True
        self._coverage.note_report(camera, self._time_s, gap_s, not report.fault)
        self.camera_faults[camera] = report.fault
        if report.fault and (camera, report.fault) not in self._faults:
            self._faults.add((camera, report.fault))  # each kind once: a flickering camera would fill the log
            logger.warning("Camera %r %s. It sees nobody while that lasts.", camera, report.fault)
        self._registration[camera].sway_px = report.sway_px
        self._manager.take(camera, report)
        for target, measurement in report.measurements.items():
            # A box is from the user's own tracker, whose embeddings cannot be compared with the model's.
            if measurement.embedding is not None and not (self._has_model and measurement.box):
                self._appearance.note(target, camera, measurement.embedding)
                if self._recognition:
                    self._recognition.note(target, camera, measurement.embedding)

    def locations(self, level: float) -> list[Location]:
        return self._extraction.locations(self._time_s, level)

    def _add(self, camera: str) -> None:
        if camera not in self._registration:
            self._coverage.add(camera, self._site.camera(camera))
            floor = self._coverage.floors[camera]
            middle = shapely.get_coordinates((self._site.area if floor.is_empty else floor).centroid)[0]
            self._registration[camera] = CameraBias(camera, middle)
            self._scheduler.planned_s = -math.inf

    def _lose_everyone(self) -> None:
        """After a long gap between frames, whoever stands where someone stood is a stranger."""
        everyone, places = dict.fromkeys(self.bank.rows, False), self._places()
        for tag in self._tags.values():
            transitions.release(tag, self.bank, places, everyone, self._is_heard(tag.tag))
        self.bank.keep(np.zeros(len(everyone), bool))

    def _admit(self, time_s: float) -> None:
        self._admitted_s = time_s
        heard = self._registry.take(time_s)
        self.monitor.effort.share_among(len(self._tags.keys() | heard.keys()))
        for name, rows in heard.items():
            if name not in self._tags:
                self._tags[name] = TagAssociation(self.monitor, self._radio_monitor, name, rows)
                self._scheduler.planned_s = -math.inf
            self._tags[name].queue(rows)
        self._scheduler.plan(time_s, self._worn(), self.bank)

    def _show(self, first_boxes: Mapping[str, Mapping[str, Box]]) -> dict[str, dict[int, Box]]:
        """Take in the user's first boxes, and return them by camera and target."""
        shown, targets = dict[str, dict[int, Box]](), dict[str, int]()
        for camera, name, box in (
            (camera, *pair) for camera, own in first_boxes.items() for pair in own.items()
        ):
            box = box.moved(*np.negative(self._registration[camera].sway_px))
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
                self._tags[name] = TagAssociation(self.monitor, self._radio_monitor, name, self._time_s)
            self._tags[name].settle_on(target)
            for other in (other for other, id_ in targets.items() if id_ == target and other != name):
                self._companions.join(name, other)
            self._registry.see(name, self._time_s)
            self._scheduler.wake(camera, self._time_s)
            self._wearer_chances[target] = 1.0
            shown[camera][target], targets[name] = box, target
        return shown

    def _request(self, camera: str, rows: np.ndarray | None, first_boxes: dict[int, Box] | None) -> Request:
        """A camera that is asleep has no `rows`."""
        time_s = self._time_s
        if rows is None:
            return Request(time_s, is_idle=True)
        predicted = self._manager.predict(
            camera,
            time_s,
            rows,
            self._wearer_chances,
            first_boxes,
            lambda target: (self._recognition or self._appearance).is_due(target, camera, time_s),
        )
        return Request(
            time_s,
            predicted,
            self._scheduler.detector_region(camera, time_s, self._tags),
            self._scheduler.unplaced(camera),
        )

    def _associate(self, time_s: float) -> None:
        """One round: follow the changes of who is who, weigh the evidence, and extract the states."""
        bank, coverage, elapsed_s = self.bank, self._coverage, min(time_s - self._tick_s, HIDDEN_S)
        self._tick_s, self._has_news = time_s, False
        for camera in coverage.stopped(time_s):
            self._manager.blind(camera)
        wearers = {id_ for id_, chance in self._wearer_chances.items() if chance > LIKELY}
        changes, over, left = self._manager.review(elapsed_s, wearers)
        confusions = [
            (old, new, chance * (1 if new in changes.births else bank.targets[bank.rows[new]].reality))
            for old, new, chance in changes.confusions
            if new in bank.rows
        ]
        coverage.count_strangers(len(over) - sum(1 - tag.unseen for tag in self._tags.values()), elapsed_s)
        births = np.array([changes.births.get(id_, 0) for id_ in bank.rows]) * ~over
        places = self._places()
        claimants = claims.Claimants.of(bank, places, births / coverage.strangers_per_m2)
        successors: dict[int, list[tuple[int, float]]] = {}
        for old, new, chance in confusions:
            successors.setdefault(old, []).append((new, chance))
        for tag in self._worn():
            particles = tag.radio.particles
            tag.hand_over(successors)
            if tag.is_new:
                transitions.meet(
                    tag, list(bank.rows), coverage.watched(particles.xy_m), coverage.strangers_per_m2
                )
            elif claims.is_due(tag, bank, claimants):
                particles.predict(time_s)
                claims.claim(
                    tag, time_s, claimants, coverage.watched(particles.xy_m), self._is_heard(tag.tag)
                )
        self._appearance.weigh(time_s, self._tags, confusions, bank.rows, self._is_heard)
        if self._recognition:
            self._recognition.confuse(confusions)
        ended = {bank.targets[row].id: left.item(row) for row in over.nonzero()[0].tolist()}
        for tag in self._tags.values():
            tag.hear(bank, places)
            transitions.release(tag, bank, places, ended, self._is_heard(tag.tag))
        bank.keep(~over)
        self._registration.learn(self._site, bank, self._worn())
        self._extract(time_s, elapsed_s, set(successors) if len(successors) > CROWD else set())

    def _extract(self, time_s: float, elapsed_s: float, confused: set[int]) -> None:
        for name in self._registry.expire(time_s):
            del self._tags[name]
        tags = list(self._tags.values())
        posteriors = [
            Posterior(
                tag.tag,
                tag.targets,
                tag.chances,
                tag.estimate,
                tag.in_view,
                tag.was_shown or tag.radio.integrity.fits,
                tag.height_m,
                tag.was_shown,
            )
            for tag in tags
        ]
        sharing = self._companions.sharing(posteriors, set(filter(self._is_heard, self._tags)), elapsed_s)
        chances, self._wearer_chances = joint_chances(posteriors, sharing), {}
        for tag, own in zip(tags, chances, strict=True):
            if 1 - sum(own.values()) > SHAPING or self._smoother:
                tag.renew_estimate(time_s)
            else:
                tag.estimate = None
            for target, chance in own.items():
                self._wearer_chances[target] = self._wearer_chances.get(target, 0) + chance
                if chance > SEEN and self.bank.targets[row := self.bank.rows[target]].is_seen:
                    self._registry.see(tag.tag, time_s)
                    tag.note_height(self.bank.mean[row, HEIGHT], elapsed_s)
        posteriors = [
            one if one.estimate is tag.estimate else one._replace(estimate=tag.estimate)
            for one, tag in zip(posteriors, tags, strict=True)
        ]
        self._seek(zip(tags, chances, strict=True), confused)
        recognised: list[Recognised] = []
        if self._recognition:
            by_tag = dict(zip(self._tags, chances, strict=True))
            recognised = self._recognition.recognised(time_s, self.bank.rows, by_tag, self._is_heard)
        self._extraction = Extraction(
            self._site, self.bank, self._registration, posteriors, chances, self._extraction, recognised
        )
        if self._smoother:
            self._smoother.note(Round(time_s, posteriors, [tag.joint for tag in tags], sharing, recognised))
            for tag in tags:
                tag.begin_step()

    def _seek(self, tags: Iterable[tuple[TagAssociation, dict[int, float]]], confused: set[int]) -> None:
        """Have detectors search for the tags that may be on no target, and try one where sharp radio says."""
        time_s, unplaced = self._time_s, []
        # A guess may hide someone real, so none is made among people whom the user has shown.
        may_guess = not any(tag.was_shown for tag in self._tags.values())
        for tag, chances in tags:
            if tag.tag in self._site.assets:
                continue
            tag.review_radio_track(self.bank, chances, confused)
            if sum(chances.values()) > PLACED or not self._is_heard(tag.tag):
                continue
            sharp = tag.radio_track.at(time_s)
            if place := sharp or (tag.estimate and tag.estimate.likeliest):
                unplaced.append(Gaussian(place.mean[XY], place.covariance[XY, XY]))
            is_due = may_guess and tag.unseen > PLACED and time_s - tag.proposed_s > PROPOSE_EVERY_S
            if sharp and is_due and (camera := self._coverage.camera_on(sharp.mean[XY])):
                tag.proposed_s = time_s
                if target := self._manager.propose(camera, sharp, tag.height_m):
                    self._wearer_chances[target] = 1.0
        self._scheduler.note_unplaced(unplaced)

    def _places(self) -> Places:
        return Places(self.bank, self._registration, self._site)

    def _is_heard(self, tag: str) -> bool:
        return self._time_s < self._registry[tag].overdue_s

    def _worn(self) -> list[TagAssociation]:
        return [tag for name, tag in self._tags.items() if name not in self._site.assets]

    def _rows_near(self, cameras: Collection[str]) -> dict[str, np.ndarray]:
        """For each camera, the rows of the bank that it has seen, or that are near its view."""
        coverage, bank = self._coverage, self.bank
        if not (bank.targets and cameras):
            return dict.fromkeys(cameras, np.zeros(0, int))
        near, rows = coverage.near[coverage.grid.cells(bank.mean[:, XY])].T, {}
        for camera in cameras:
            own = near[coverage.columns[camera]]
            for target in self._manager.known(camera):
                own[bank.rows[target]] = True
            rows[camera] = own.nonzero()[0]
        return rows
