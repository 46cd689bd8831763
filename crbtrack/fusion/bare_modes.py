"""The paper's method, and its two controls: vision alone and radio alone."""

import numpy as np

from crbtrack.fusion.mode import CameraInput, ParallelMap
from crbtrack.fusion.results import Location, State, Track
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box, search_region, share_in_frame
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.perception.tracker import Tracker
from crbtrack.perception.tracker_registry import TrackerFactory, checked_search
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.fix_window import FixWindow
from crbtrack.radio.tags import TagRegistry
from crbtrack.site import Site

HANDOVER_IN_FRAME = 0.9  # a camera takes a tag over once nearly all of the person should be in its frame
ABSENT_LOOKS = 20  # first pictures kept of tags that have gone, in case they come back; each is a whole frame


class Follower:
    """A tracker on one tag in one camera, which always believes its best match."""

    def __init__(self, tracker: Tracker, image: np.ndarray, box: Box, time_s: float) -> None:
        self.tracker, self.box, self.score, self.seen_s = tracker, box, 1.0, time_s
        tracker.start(image, box)

    def follow(self, image: np.ndarray, region: SearchRegion | None, time_s: float) -> None:
        candidates, self.score = checked_search(self.tracker, image, region), 0.0
        if candidates:
            (self.box, self.score), self.seen_s = candidates[0], time_s
            self.tracker.learn(image, self.box)

    def track(self, time_s: float, camera_id: str, camera: Camera, tag: str) -> Track:
        x, y = camera.back_project(self.box.foot).tolist()
        state: State = "tracked" if self.seen_s == time_s else "coasting"
        return Track(time_s, camera_id, tag, self.box, state, self.score, (x, y))


class VisionMode:
    """The bare tracker, in each camera that was given a first box."""

    def __init__(
        self, site: Site, tags: TagRegistry, make_tracker: TrackerFactory, each: ParallelMap
    ) -> None:
        self._site, self._tags, self._make_tracker, self._each = site, tags, make_tracker, each
        self._followers: dict[str, dict[str, Follower]] = {camera: {} for camera in site.cameras}

    def step(self, time_s: float, inputs: list[CameraInput]) -> list[Track]:
        self._tags.take(time_s)
        for tag in self._tags.expire(time_s):
            for followers in self._followers.values():
                followers.pop(tag, None)
        tracks = [track for own in self._each(lambda one: self._look(one, time_s), inputs) for track in own]
        for track in tracks:
            if track.state == "tracked":
                self._tags.see(track.tag, time_s)
        return tracks

    def locations(self) -> list[Location]:
        return []

    def _look(self, given: CameraInput, time_s: float) -> list[Track]:
        followers, camera = self._followers[given.camera], self._site.cameras[given.camera]
        for tag, follower in followers.items():
            if tag not in given.first_boxes:
                follower.follow(given.image, None, time_s)
        for tag, box in given.first_boxes.items():
            followers[tag] = Follower(self._make_tracker(), given.image, box, time_s)
        return [follower.track(time_s, given.camera, camera, tag) for tag, follower in followers.items()]


class PaperMode:
    """The projected ellipse of each frame's fix replaces the tracker's search window, and nothing more.

    A camera with no first box of its own starts from the picture in which another was given one.
    """

    def __init__(
        self, site: Site, tags: TagRegistry, make_tracker: TrackerFactory, each: ParallelMap, level: float
    ) -> None:
        self._site = site
        self._tags = tags
        self._make_tracker = make_tracker
        self._each = each
        self._level = level
        self._windows: dict[str, FixWindow] = {}
        self._first_looks: dict[str, tuple[np.ndarray, Box]] = {}
        self._followers: dict[str, dict[str, Follower]] = {camera: {} for camera in site.cameras}
        self._lost_sight: set[tuple[str, str]] = set()
        self._locations: list[Location] = []

    def step(self, time_s: float, inputs: list[CameraInput]) -> list[Track]:
        for given in inputs:
            if given.first_boxes:
                image = given.image.copy()
                self._first_looks.update({tag: (image, box) for tag, box in given.first_boxes.items()})
            for tag in given.first_boxes:
                self._tags.see(tag, time_s)
        heard = self._tags.take(time_s)
        self._windows |= {tag: FixWindow(self._site, tag) for tag in self._tags if tag not in self._windows}
        for tag, rows in heard.items():
            self._windows[tag].hear(rows)
        # The tracker always claims to see its target, so only the radio can say that a tag has gone.
        for tag in self._tags.expire(time_s):
            self._forget(tag)
        self._locations = [window.location(time_s, self._level) for window in self._windows.values()]
        found = self._each(
            lambda given: [
                self._look(given, fix) for fix in self._locations if fix.tag not in self._site.assets
            ],
            inputs,
        )
        return [track for tracks in found for track in tracks if track]

    def locations(self) -> list[Location]:
        return self._locations

    def _forget(self, tag: str) -> None:
        del self._windows[tag]
        for camera, followers in self._followers.items():
            followers.pop(tag, None)
            self._lost_sight.discard((camera, tag))
        absent = [one for one in self._first_looks if one not in self._windows]
        for oldest in absent[:-ABSENT_LOOKS]:
            del self._first_looks[oldest]

    def _look(self, given: CameraInput, fix: Location) -> Track | None:
        camera, followers = self._site.cameras[given.camera], self._followers[given.camera]
        time_s, tag, view = fix.time_s, fix.tag, (given.camera, fix.tag)
        if tag in given.first_boxes:
            self._lost_sight.discard(view)
            followers[tag] = Follower(self._make_tracker(), given.image, given.first_boxes[tag], time_s)
        elif fix.region.is_empty:
            if tag not in followers or view in self._lost_sight:
                return None
            followers[tag].follow(given.image, None, time_s)
            return followers[tag].track(time_s, given.camera, camera, tag)._replace(state="coasting")
        else:
            box = person_box(camera, fix.xy_m)
            in_frame = share_in_frame(camera, box)
            is_new = tag not in followers or view in self._lost_sight
            region = search_region(camera, fix.region, fix.xy_m, Box(*box.tolist()).size if is_new else None)
            if region is None or (in_frame == 0 and (is_new or not _is_whole(camera, followers[tag].box))):
                self._lost_sight.add(view)
                return None
            if tag not in followers:
                if tag not in self._first_looks or in_frame < HANDOVER_IN_FRAME:
                    return _radio_track(given.camera, camera, fix)
                followers[tag] = Follower(self._make_tracker(), *self._first_looks[tag], -np.inf)
                followers[tag].box = Box(*box.tolist())
            self._lost_sight.discard(view)
            followers[tag].follow(given.image, region, time_s)
        return followers[tag].track(time_s, given.camera, camera, tag)


class RadioMode:
    """A box at the filtered radio position."""

    def __init__(self, site: Site, tags: TagRegistry, level: float) -> None:
        self._site, self._tags, self._level, self._monitor = site, tags, level, SiteMonitor(site)
        self._filters: dict[str, RadioFilter] = {}
        self._locations: list[Location] = []

    def step(self, time_s: float, inputs: list[CameraInput]) -> list[Track]:
        for tag, rows in self._tags.take(time_s).items():
            if tag not in self._filters:
                self._filters[tag] = RadioFilter(self._monitor, tag, rows)
            self._filters[tag].hear(rows)
        for tag in self._tags.expire(time_s):
            del self._filters[tag]
        self._locations = [radio.location(time_s, self._level) for radio in self._filters.values()]
        cameras = self._site.cameras
        tracks = (
            _radio_track(given.camera, cameras[given.camera], at)
            for given in inputs
            for at in self._locations
            if at.tag not in self._site.assets
        )
        return [track for track in tracks if track]

    def locations(self) -> list[Location]:
        return self._locations


def _radio_track(camera_id: str, camera: Camera, at: Location) -> Track | None:
    box = person_box(camera, at.xy_m)
    if share_in_frame(camera, box) == 0:
        return None
    return Track(at.time_s, camera_id, at.tag, Box(*box.tolist()), "coasting", 0.0, at.xy_m)


def _is_whole(camera: Camera, box: Box) -> bool:
    return bool(share_in_frame(camera, np.array(box)) >= HANDOVER_IN_FRAME)
