"""The paper's method, and its two controls: vision alone and radio alone."""

import numpy as np

from crbtrack.fusion.followers import WHOLE_IN_FRAME, BareFollower, PaperFollower
from crbtrack.fusion.mode import CameraInput, ParallelMap
from crbtrack.fusion.results import Location, Track
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box, search_region, share_in_frame
from crbtrack.perception.tracker_registry import TrackerFactory
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.fix_window import FixWindow
from crbtrack.radio.location import on_sheet
from crbtrack.radio.tags import TagRegistry
from crbtrack.site import Site

ABSENT_LOOKS = 20  # first pictures kept of tags that have gone, in case they come back; each is a whole frame


class VisionMode:
    """The bare tracker, in each camera that was given a first box."""

    def __init__(
        self, site: Site, tags: TagRegistry, make_tracker: TrackerFactory, each: ParallelMap
    ) -> None:
        self._site, self._tags, self._make_tracker, self._each = site, tags, make_tracker, each
        self._followers: dict[str, dict[str, BareFollower]] = {camera: {} for camera in site.cameras}

    def step(self, time_s: float, inputs: list[CameraInput]) -> list[Track]:
        self._tags.take(time_s)
        for tag in self._tags.expire(time_s):
            for followers in self._followers.values():
                followers.pop(tag, None)
        tracks = [track for own in self._each(lambda one: self._look(one, time_s), inputs) for track in own]
        for track in tracks:
            if self._followers[track.camera][track.tag].answered_s == time_s:
                self._tags.see(track.tag, time_s)
        return tracks

    def locations(self) -> list[Location]:
        return []

    def _look(self, given: CameraInput, time_s: float) -> list[Track]:
        followers, camera = self._followers[given.camera], self._site.cameras[given.camera]
        for tag, follower in followers.items():
            if tag not in given.first_boxes:
                follower.follow(given.image, time_s)
        for tag, box in given.first_boxes.items():
            followers[tag] = BareFollower(self._make_tracker(), camera, given.image, box, time_s)
        return [follower.track(time_s, given.camera, tag) for tag, follower in followers.items()]


class PaperMode:
    """The projected ellipse of each frame's fix replaces the tracker's search window.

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
        self._followers: dict[str, dict[str, PaperFollower]] = {camera: {} for camera in site.cameras}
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
        # A tracker may hold on to the background for ever, so only the radio can say that a tag has gone.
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
        tag, view, region = fix.tag, (given.camera, fix.tag), None
        if tag in given.first_boxes:
            self._lost_sight.discard(view)
            followers[tag] = self._new_follower(camera, given.image, given.first_boxes[tag])
            followers[tag].place(fix)
            return followers[tag].track(fix.time_s, *view)
        is_new = tag not in followers or view in self._lost_sight
        if fix.region.is_empty:
            if is_new:
                return None
        else:
            in_frame = share_in_frame(camera, person_box(camera, fix.xy_m)) * camera.is_clear(fix.xy_m)
            region = search_region(camera, fix.region, fix.xy_m)
            if region is None or (in_frame == 0 and (is_new or followers[tag].in_frame < WHOLE_IN_FRAME)):
                self._lost_sight.add(view)
                return None
            if tag not in followers:
                if tag not in self._first_looks or in_frame < WHOLE_IN_FRAME:
                    return _radio_track(given.camera, camera, fix)
                followers[tag] = self._new_follower(camera, *self._first_looks[tag])
            self._lost_sight.discard(view)
        follower = followers[tag]
        if follower.follow(given.image, fix, region) and follower.in_frame > 0:
            return follower.track(fix.time_s, *view)
        return None

    def _new_follower(self, camera: Camera, image: np.ndarray, box: Box) -> PaperFollower:
        return PaperFollower(self._make_tracker(), camera, image, box, self._level)


class RadioMode:
    """A box at the filtered radio position."""

    def __init__(self, site: Site, tags: TagRegistry, level: float) -> None:
        self._site, self._tags, self._level, self.monitor = site, tags, level, SiteMonitor(site)
        self._filters: dict[str, RadioFilter] = {}
        self._locations: list[Location] = []

    def step(self, time_s: float, inputs: list[CameraInput]) -> list[Track]:
        heard = self._tags.take(time_s)
        self.monitor.effort.share_among(len(self._filters.keys() | heard.keys()))
        for tag, rows in heard.items():
            if tag not in self._filters:
                self._filters[tag] = RadioFilter(self.monitor, tag, rows)
            self._filters[tag].hear(rows)
        for tag in self._tags.expire(time_s):
            del self._filters[tag]
        self._locations = [radio.location(time_s, self._level) for radio in self._filters.values()]
        cameras = self._site.cameras
        tracks = (
            _radio_track(
                given.camera, cameras[given.camera], at._replace(xy_m=on_sheet(at, self._site.sheet))
            )
            for given in inputs
            for at in self._locations
            if at.tag not in self._site.assets
        )
        return [track for track in tracks if track]

    def locations(self) -> list[Location]:
        return self._locations


def _radio_track(camera_id: str, camera: Camera, at: Location) -> Track | None:
    box = person_box(camera, at.xy_m)
    if share_in_frame(camera, box) == 0 or not camera.is_clear(at.xy_m):
        return None
    return Track(at.time_s, camera_id, at.tag, Box(*box.tolist()), "coasting", 0.0, at.xy_m)
