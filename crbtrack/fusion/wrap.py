"""One tag in one camera, read like an OpenCV tracker."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.geometry.boxes import start_box
from crbtrack.geometry.unplaced import UnplacedCamera
from crbtrack.io.readings_file import read_readings
from crbtrack.io.site_file import load_site
from crbtrack.perception.detectors import DetectorChoice
from crbtrack.perception.tracker_registry import TrackerChoice, takes_option
from crbtrack.radio.ids import id_key
from crbtrack.radio.readings import Heard
from crbtrack.site import Site

if TYPE_CHECKING:
    from crbtrack.reid import ModelChoice

NO_BOX = (0, 0, 0, 0)
JUST_BEFORE_S = 1e-3  # of a first frame with no time: less than any camera's frame interval


class AssistedTracker:
    """Made by `wrap`. After each update, `track` has the state and confidence, or is None out of view."""

    def __init__(self, tracker: SiteTracker, camera: str, tag: str) -> None:
        self._tracker, self.camera, self.tag = tracker, camera, tag
        self._first: tuple[np.ndarray, Iterable[float]] | None = None
        self.track: Track | None = None
        tracker.reserve(tag)

    @property
    def location(self) -> Location | None:
        """The floor position and its region, also while the camera cannot see the person."""
        return next((at for at in self._tracker.locations() if id_key(at.tag) == id_key(self.tag)), None)

    def init(self, frame: np.ndarray, box: Iterable[float], time_s: float | None = None) -> None:
        """Show the wearer. With no time, the frame is taken to come just before the next update's."""
        image = self._tracker.check_frame(self.camera, frame)
        self._first = image.copy(), start_box(box, self._tracker.site.camera(self.camera).size_px)
        if time_s is not None:
            self._start(time_s)

    def update(
        self,
        frame: np.ndarray,
        time_s: float,
        readings: Mapping[str, float] | Heard | None = None,
        detections: Any = None,
    ) -> tuple[bool, tuple[int, int, int, int]]:
        """`ok` is True only if the wearer is seen. Otherwise the box is a best guess, or zeros out of view.

        `readings` are new ones: values by anchor id, taken to be at `time_s`, or a table of them.
        """
        if self._first:
            self._start(max(time_s - JUST_BEFORE_S, self._tracker.time_s))
        elif self._tracker.mode in ("paper", "vision") and self._tracker.time_s == -np.inf:
            raise InputError(f"The {self._tracker.mode} mode needs a first box: call init(frame, box) first.")
        if isinstance(readings, Mapping):
            self._tracker.hear_values(self.tag, time_s, readings)
        elif readings is not None:
            self._tracker.hear(readings)
        self._look(frame, time_s, None if detections is None else {self.camera: detections})
        return (self.track.state == "tracked", self.track.box.rounded()) if self.track else (False, NO_BOX)

    def _start(self, time_s: float) -> None:
        assert self._first
        (frame, box), self._first = self._first, None
        self._tracker.start(self.tag, self.camera, box)
        self._look(frame, time_s)

    def _look(self, frame: np.ndarray, time_s: float, detections: Mapping[str, Any] | None = None) -> None:
        tracks = self._tracker.update({self.camera: frame}, time_s, detections)
        self.track = next((track for track in tracks if id_key(track.tag) == id_key(self.tag)), None)


def wrap(
    tracker: TrackerChoice,
    site: Site | str | Path | None = None,
    readings: Heard | str | Path | None = None,
    *,
    camera: str | None = None,
    tag: str | None = None,
    mode: str | None = None,
    level: float = 0.95,
    detector: DetectorChoice | None = None,
    detector_options: Mapping[str, Any] | None = None,
    model: "ModelChoice" = None,
    live: bool = False,
    **tracker_options: Any,
) -> AssistedTracker:
    """Give a tracker, named or made by your own function, the help of a radio tag.

    `readings` is a recording; leave it out to pass readings to `update`. `camera` and `tag` may be left
    out where there is only one. With `live=True`, an update never waits for the `detector`.
    The mode is `fused`, or with no site `vision`, which is the bare tracker.
    `model` is an appearance model, unless the tracker has an option of that name, as DaSiamRPN has.
    """
    if model is not None and takes_option(tracker, "model"):
        tracker_options["model"], model = model, None
    mode = mode or ("vision" if site is None else "fused")
    if site is None:
        if mode != "vision" or readings is not None:
            raise InputError(
                "Radio needs a site. With none, there is only the vision mode, with no readings."
            )
        site = Site(cameras={camera or "camera": UnplacedCamera.unsized()})
    place, recorded = site_and_readings(site, readings)
    camera = only_camera(place, camera)
    site_tracker = SiteTracker(
        place,
        mode,
        tracker,
        tracker_options=tracker_options,
        detector=detector,
        detector_options=detector_options,
        model=model,
        live=live,
        level=level,
    )
    if recorded is not None:
        tag = recorded.spelling(tag) if tag else _only("tag", recorded.tags)
        if tag not in recorded.tags:
            raise InputError(f"The readings have no tag {tag!r}. {suggest(tag, recorded.tags)}")
        site_tracker.hear(recorded if mode == "fused" else recorded.only(tag))  # other tags rule people out
    return AssistedTracker(site_tracker, camera, tag or "tag")


def site_and_readings(
    site: Site | str | Path, readings: Heard | str | Path | None
) -> tuple[Site, Heard | None]:
    place = site if isinstance(site, Site) else load_site(site)
    return place, read_readings(readings, place) if isinstance(readings, str | Path) else readings


def only_camera(site: Site, camera: str | None) -> str:
    """The one that is named, or else the site's only one."""
    camera = camera or _only("camera", [*site.cameras, *site.unfinished_cameras])
    site.camera(camera)
    return camera


def _only(kind: str, names: Iterable[str]) -> str:
    choices = list(names)
    if len(choices) != 1:
        raise InputError(f"Say which {kind} with {kind}=. {suggest('', choices)}")
    return choices[0]
