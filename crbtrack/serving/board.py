"""Where a run posts its latest results. Posting keeps references, and never waits for a reader."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from crbtrack.fusion.results import Location, Track
from crbtrack.io.frames import Frame
from crbtrack.running.events import Event
from crbtrack.running.live import LiveRun
from crbtrack.running.steps import Step
from crbtrack.serving.health import AnchorWatch, CameraWatch, Device
from crbtrack.site import Site

STALE_S = 5.0  # results that are overdue by this much; a camera's stated latency may take 3 s of it
CHECK_EVERY_S = 1.0
FRAME_SHOWN_S = 2.0  # a walker has left an older frame's box
MOST_EVENTS, MOST_REMEMBERED = 5000, 2000
REMEMBERED_S = 3600.0  # how long a tag that has gone can still be looked up

Source = Literal["live", "recording", "simulation"]


class View(NamedTuple):
    """A camera's latest frame, and the tags in it."""

    run_s: float
    frame: Frame
    tracks: list[Track]


class Posted(NamedTuple):
    """It is replaced whole and never changed, so another thread may read it with no lock."""

    updates: int = 0
    time_s: float | None = None
    run_s: float = 0.0
    """Since the run began, by a clock that is never set."""
    made_s: float = math.nan
    """On `time.monotonic`: when these results were new."""
    locations: Sequence[Location] = ()
    views: Mapping[str, View] = {}
    cameras: Sequence[Device] = ()
    anchors: Sequence[Device] = ()
    last_known: Mapping[str, tuple[float, Location]] = {}
    """By tag: its latest place, and the `run_s` of that."""
    readings: int = 0
    radio_silence_s: float = 0.0

    def fresh_views(self) -> dict[str, View]:
        return {id_: view for id_, view in self.views.items() if self.run_s - view.run_s <= FRAME_SHOWN_S}


class Board:
    """One thread posts, and any may read. `every_s` is the usual time between a live run's results."""

    def __init__(self, site: Site, cameras: Sequence[str], source: Source, every_s: float = 0.0) -> None:
        self.site, self.cameras, self.source, self.every_s = site, cameras, source, every_s
        self.anchor_watch, self._camera_watch = AnchorWatch(site), CameraWatch(cameras)
        self.faulty_anchors: Callable[[], Iterable[str]] = list
        self.camera_faults: Callable[[], Mapping[str, str]] = dict
        self.live_run: LiveRun | None = None
        self.posted, self.has_ended = Posted(), False
        self.events, self.event_counts = deque[Event](maxlen=MOST_EVENTS), Counter(enter=0, leave=0)
        self._checked_s, self._began_s = -math.inf, math.nan

    def post(self, step: Step) -> None:
        old, now_s = self.posted, time.monotonic()
        if old.time_s is None:
            self._began_s, run_s = now_s, 0.0
        elif self.source == "live":
            run_s = now_s - self._began_s
        else:
            run_s = old.run_s + max(step.time_s - old.time_s, 0.0)
        views = {camera: View(run_s, frame, []) for camera, frame in step.frames.items()}
        for track in step.of_tags():
            views[track.camera].tracks.append(track)
        self._camera_watch.note(run_s, views)
        new = old._replace(
            updates=old.updates + 1,
            time_s=step.time_s,
            run_s=run_s,
            made_s=now_s - (max(time.time() - step.time_s, 0.0) if self.source == "live" else 0.0),
            locations=step.locations,
            views={**old.views, **views},
        )
        self.posted = self._checked(new) if run_s - self._checked_s >= CHECK_EVERY_S - 1e-3 else new

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.cause != "end":  # nobody has left
                self.events.append(event)
                self.event_counts[event.event] += 1

    def end(self) -> None:
        if self.posted.run_s > self._checked_s:
            self.posted = self._checked(self.posted)
        self.has_ended = True

    def status(self) -> tuple[Literal["starting", "running", "stale", "ended"], float | None]:
        """The run's state, and the age of its results."""
        posted = self.posted
        age_s = time.monotonic() - posted.made_s if posted.updates else None
        if self.has_ended or age_s is None:
            return "ended" if self.has_ended else "starting", age_s
        return "stale" if age_s > self.every_s + STALE_S else "running", age_s

    def _checked(self, posted: Posted) -> Posted:
        run_s, watch = posted.run_s, self.anchor_watch
        self._checked_s = run_s
        placed = [at for at in posted.locations if not math.isnan(at.xy_m[0])]
        known = {at.tag: (run_s, at) for at in placed}
        for tag, last in posted.last_known.items():  # the latest come first
            if len(known) < len(placed) + MOST_REMEMBERED and run_s - last[0] < REMEMBERED_S:
                known.setdefault(tag, last)
        return posted._replace(
            anchors=watch.check(run_s, posted.time_s or 0.0, placed, set(self.faulty_anchors())),
            cameras=self._camera_watch.check(run_s, self.camera_faults()),
            last_known=known,
            readings=watch.readings,
            radio_silence_s=run_s - max(watch.heard_s, 0.0),
        )
