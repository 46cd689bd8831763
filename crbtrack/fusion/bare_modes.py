"""The paper's method, and its two controls: vision alone and radio alone."""

from collections.abc import Mapping

import numpy as np

from crbtrack.fusion.mode import PATIENCE_S, ParallelMap, Shot
from crbtrack.fusion.protocol import Tracker
from crbtrack.fusion.radio_filter import RadioFilter
from crbtrack.fusion.registry import TrackerFactory, checked_search
from crbtrack.fusion.results import Location, State, Track
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box, search_region, share_in_frame
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.radio.fix_window import FixWindow
from crbtrack.radio.readings import Heard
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

    def __init__(self, site: Site, make_tracker: TrackerFactory, each: ParallelMap) -> None:
        self._site, self._make_tracker, self._each = site, make_tracker, each
        self._followers: dict[str, dict[str, Follower]] = {camera: {} for camera in site.cameras}
        self._heard_s: dict[str, float] = {}

    def step(self, time_s: float, heard: Mapping[str, Heard], shots: list[Shot]) -> list[Track]:
        recent = {tag: last_s for tag, last_s in self._heard_s.items() if time_s - last_s <= PATIENCE_S}
        self._heard_s = recent | dict.fromkeys(heard, time_s)
        return [
            track for tracks in self._each(lambda shot: self._look(shot, time_s), shots) for track in tracks
        ]

    def locations(self) -> list[Location]:
        return []

    def _look(self, shot: Shot, time_s: float) -> list[Track]:
        followers, camera = self._followers[shot.camera], self._site.cameras[shot.camera]
        for tag, follower in list(followers.items()):
            if time_s - max(follower.seen_s, self._heard_s.get(tag, -np.inf)) > PATIENCE_S:
                del followers[tag]
            elif tag not in shot.starts:
                follower.follow(shot.image, None, time_s)
        for tag, box in shot.starts.items():
            followers[tag] = Follower(self._make_tracker(), shot.image, box, time_s)
        return [follower.track(time_s, shot.camera, camera, tag) for tag, follower in followers.items()]


class PaperMode:
    """The projected ellipse of each frame's fix replaces the tracker's search window, and nothing more.

    A camera with no first box of its own starts from the picture in which another was given one.
    """

    def __init__(self, site: Site, make_tracker: TrackerFactory, each: ParallelMap, level: float) -> None:
        self._site, self._make_tracker, self._each, self._level = site, make_tracker, each, level
        self._windows: dict[str, FixWindow] = {}
        self._heard_s: dict[str, float] = {}
        self._first_looks: dict[str, tuple[np.ndarray, Box]] = {}
        self._followers: dict[str, dict[str, Follower]] = {camera: {} for camera in site.cameras}
        self._lost_sight: set[tuple[str, str]] = set()
        self._locations: list[Location] = []

    def step(self, time_s: float, heard: Mapping[str, Heard], shots: list[Shot]) -> list[Track]:
        for shot in shots:
            if shot.starts:
                image = shot.image.copy()
                self._first_looks.update({tag: (image, box) for tag, box in shot.starts.items()})
        for tag in [*heard, *(tag for shot in shots for tag in shot.starts)]:
            self._heard_s[tag] = time_s
            if tag not in self._windows:
                self._windows[tag] = FixWindow(self._site, tag)
        for tag, rows in heard.items():
            self._windows[tag].hear(rows)
        # The tracker always claims to see its target, so only the radio can say that a tag has gone.
        for tag in [tag for tag in self._windows if time_s - self._heard_s[tag] > PATIENCE_S]:
            self._forget(tag)
        self._locations = [window.location(time_s, self._level) for window in self._windows.values()]
        found = self._each(lambda shot: [self._look(shot, fix) for fix in self._locations], shots)
        return [track for tracks in found for track in tracks if track]

    def locations(self) -> list[Location]:
        return self._locations

    def _forget(self, tag: str) -> None:
        del self._windows[tag], self._heard_s[tag]
        for camera, followers in self._followers.items():
            followers.pop(tag, None)
            self._lost_sight.discard((camera, tag))
        absent = [one for one in self._first_looks if one not in self._windows]
        for oldest in absent[:-ABSENT_LOOKS]:
            del self._first_looks[oldest]

    def _look(self, shot: Shot, fix: Location) -> Track | None:
        camera, followers = self._site.cameras[shot.camera], self._followers[shot.camera]
        time_s, tag, view = fix.time_s, fix.tag, (shot.camera, fix.tag)
        if tag in shot.starts:
            self._lost_sight.discard(view)
            followers[tag] = Follower(self._make_tracker(), shot.image, shot.starts[tag], time_s)
        elif fix.region.is_empty:
            if tag not in followers or view in self._lost_sight:
                return None
            followers[tag].follow(shot.image, None, time_s)
            return followers[tag].track(time_s, shot.camera, camera, tag)._replace(state="coasting")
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
                    return _radio_track(shot.camera, camera, fix)
                followers[tag] = Follower(self._make_tracker(), *self._first_looks[tag], -np.inf)
                followers[tag].box = Box(*box.tolist())
            self._lost_sight.discard(view)
            followers[tag].follow(shot.image, region, time_s)
        return followers[tag].track(time_s, shot.camera, camera, tag)


class RadioMode:
    """A box at the filtered radio position."""

    def __init__(self, site: Site, level: float) -> None:
        self._site, self._level = site, level
        self._filters: dict[str, RadioFilter] = {}
        self._heard_s: dict[str, float] = {}
        self._locations: list[Location] = []

    def step(self, time_s: float, heard: Mapping[str, Heard], shots: list[Shot]) -> list[Track]:
        for tag, rows in heard.items():
            if tag not in self._filters:
                self._filters[tag] = RadioFilter(self._site, tag, float(rows.time_s[0]))
            self._filters[tag].hear(rows)
            self._heard_s[tag] = float(rows.time_s[-1])
        for tag in [tag for tag in self._filters if time_s - self._heard_s[tag] > PATIENCE_S]:
            del self._filters[tag], self._heard_s[tag]
        self._locations = [radio.location(time_s, self._level) for radio in self._filters.values()]
        cameras = self._site.cameras
        tracks = (
            _radio_track(shot.camera, cameras[shot.camera], at) for shot in shots for at in self._locations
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
