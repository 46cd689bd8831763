"""Tracking every tag in every camera of a site. The user owns the loop."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.fusion.bare_modes import PaperMode, RadioMode, VisionMode
from crbtrack.fusion.fused_mode import FusedMode
from crbtrack.fusion.mode import CameraInput, Mode
from crbtrack.fusion.recognition import Recognition
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.smoother import Smoother
from crbtrack.geometry.boxes import Box, start_box
from crbtrack.geometry.ellipse import chi_square
from crbtrack.io.cleaning import Sieve
from crbtrack.io.frames import NO_IMAGE
from crbtrack.perception.detections import detection_boxes, tracked_boxes
from crbtrack.perception.detectors import DetectorChoice
from crbtrack.perception.protocol import RemoteFrontEnd
from crbtrack.perception.tracker_registry import TrackerChoice, tracker_factory
from crbtrack.radio.location import on_plan
from crbtrack.radio.readings import Heard
from crbtrack.radio.tags import TagRegistry
from crbtrack.site import Site

if TYPE_CHECKING:
    from crbtrack.perception.steering import Steering
    from crbtrack.reid import Embedder, ModelChoice
    from crbtrack.reid.run_gallery import RunGallery

MODES = ("fused", "paper", "vision", "radio")
MOST_TAGS = 1000  # followed at once
BACKLOG_S = 60.0  # older readings say nothing of where a tag is now
ANY_SIZE_PX = (10**6, 10**6)


class SiteTracker:
    """Give it readings with `hear` and frames with `update`, on one clock, in seconds.

    With `tracker=None` it takes only your own tracks, and needs no OpenCV. With `live=True`, an update
    never waits for the `detector`, which then runs in a thread of its own. The cameras in `remote` have
    their front ends and their pixels on other computers, and their frames here give only a size.
    A `model` is anything that `crbtrack.reid.load_embedder` takes, and describes people in place of colour.
    The people in a `gallery` file are named from their looks. With `learn=True`, wearers are added to it.
    """

    def __init__(
        self,
        site: Site,
        mode: str = "fused",
        tracker: TrackerChoice | None = "eco",
        *,
        tracker_options: Mapping[str, Any] | None = None,
        detector: DetectorChoice | None = None,
        detector_options: Mapping[str, Any] | None = None,
        model: "ModelChoice" = None,
        gallery: str | Path | None = None,
        learn: bool = False,
        live: bool = False,
        level: float = 0.95,
        smooth: bool = False,
        remote: Mapping[str, RemoteFrontEnd] | None = None,
    ) -> None:
        if mode not in MODES:
            raise InputError(f"There is no mode {mode!r}. {suggest(mode, MODES)}")
        if smooth and mode != "fused":
            raise InputError(f"Smoothing is part of the fused mode; the {mode} mode uses only the past.")
        chi_square(level)
        if mode != "vision":
            _ = site.area  # its absence is an error now, rather than at the first reading
        if tracker is None and mode in ("paper", "vision"):
            raise InputError(
                f"The {mode} mode needs video and a tracker. Your own tracks go with the fused mode."
            )
        if detector is None and detector_options:
            raise InputError("Detector options need a detector.")
        if detector is not None and (mode != "fused" or tracker is None):
            raise InputError("A detector works on video in the fused mode.")
        has_looks = model is not None or gallery is not None
        if has_looks and (mode != "fused" or not (tracker or remote)):
            raise InputError("An appearance model or a gallery works on video in the fused mode.")
        if learn and gallery is None:
            raise InputError("learn=True needs a gallery.")
        if remote and mode != "fused":
            raise InputError("Remote front ends go with the fused mode.")
        self._remote = remote = remote or {}
        self._cameras, self._sized = dict(site.cameras), set[str]()  # each is scaled to its first frame
        self.site = replace(site, cameras=self._cameras)
        self._views = {id_: site.view(id_) for id_ in site.cameras}
        self._sheet = site.sheet if site.building.floors else None
        site = replace(site, cameras=self._views)  # the modes work on the sheet
        self.mode, self.smooth, self.time_s, self._level = mode, smooth, -math.inf, level
        self._tags, self.sieve = TagRegistry(MOST_TAGS, BACKLOG_S), Sieve(site)
        self._first_boxes: dict[str, dict[str, Box]] = {}
        self._takes_frames, self._smoother = tracker is not None, Smoother(site) if smooth else None
        # The modes hold no reference to this object, so its threads end as soon as it is dropped.
        each = partial(_each, ThreadPoolExecutor((os.cpu_count() or 1) + len(remote), "crbtrack-camera"))
        make = (
            None
            if tracker is None or mode == "radio"
            else tracker_factory(tracker, **(tracker_options or {}))
        )
        self._gallery: RunGallery | None
        embedder, self._gallery = _looks(model, gallery, learn) if has_looks else (None, None)
        self._mode: Mode
        if mode == "fused":
            steering = None if detector is None else _steering(detector, detector_options or {}, live)
            recognition = Recognition(self._gallery) if self._gallery else None
            self._mode = FusedMode(
                site, self._tags, make, each, level, self._smoother, steering, remote, embedder, recognition
            )
        elif not make:
            self._mode = RadioMode(site, self._tags, level)
        elif mode == "vision":
            self._mode = VisionMode(site, self._tags, make, each)
        else:
            self._mode = PaperMode(site, self._tags, make, each, level)

    def hear(self, readings: Heard) -> None:
        """Queue readings, a few or a recording's. Each is used by the first update at or after its time."""
        self._tags.queue(readings.on_sheet(self._sheet) if self._sheet else readings)

    def hear_values(self, tag: str, time_s: float, values: Mapping[str, float]) -> None:
        """Queue one tag's readings by anchor id. NaN is a missing reading; `sieve` counts bad ones."""
        self.hear(self.sieve.readings(tag, time_s, values))

    def reserve(self, tag: str) -> None:
        """Follow this tag however many others are heard."""
        self._tags.reserve(tag)

    def start(self, tag: str, camera: str, box: Iterable[float]) -> None:
        """Say where the tag's wearer is in this camera's next frame."""
        if tag in self.site.assets:
            raise InputError(f"Tag {tag!r} is an [[asset]] in {self.site.name}, so it has no wearer to show.")
        size_px = self.site.camera(camera).size_px
        own = start_box(box, size_px if camera in self._sized else ANY_SIZE_PX)
        self._first_boxes.setdefault(camera, {})[self._tags.spelt(tag)] = own

    def update(
        self,
        frames: Mapping[str, np.ndarray],
        time_s: float,
        detections: Mapping[str, Any] | None = None,
        *,
        tracks: Mapping[str, Any] | None = None,
    ) -> list[Track]:
        """Take in the frames, by camera id, that were made at this time. Cameras with none are left out.

        A camera on which you run your own tracker gives its `tracks` in place of a frame.
        """
        if not (math.isfinite(time_s) and time_s >= self.time_s):
            raise InputError(
                f"Time must be finite and not go back: {time_s:g} s came after {self.time_s:g} s."
            )
        for camera in [*(detections or ()), *(tracks or ())]:
            self.site.camera(camera)
        if tracks and (self.mode in ("paper", "vision") or frames.keys() & tracks.keys()):
            raise InputError("Your own tracks take the place of a camera's frames, in the fused mode.")
        if not self._takes_frames and frames.keys() - self._remote.keys():
            raise InputError("With tracker=None, give your own tracks and no frames.")
        found = {camera: detection_boxes(boxes) for camera, boxes in (detections or {}).items()}
        own = {camera: tracked_boxes(boxes) for camera, boxes in (tracks or {}).items()}
        images = {c: self.check_frame(c, frame) for c, frame in frames.items()} | dict.fromkeys(own, NO_IMAGE)
        inputs = [
            CameraInput(c, image, self._take_first_boxes(c), found.get(c), own.get(c))
            for c, image in images.items()
        ]
        self.time_s = float(time_s)
        return self._tracks_on_plan(self._mode.step(self.time_s, inputs))

    def check_frame(self, camera: str, frame: np.ndarray) -> np.ndarray:
        """The frame as 8-bit BGR. A camera's first frame may be a sub-stream's, and sets its size."""
        name, lens = f"The frame of {camera!r}", self.site.camera(camera)
        if camera not in self._sized and getattr(frame, "ndim", 0) in (2, 3):
            self._cameras[camera] = lens = lens.at_size(frame.shape[1::-1], name)
            self._views[camera] = self._views[camera].at_size(lens.size_px)
        image = frame if camera in self._remote else lens.check_frame(frame, name)
        self._sized.add(camera)
        return image

    def locations(self) -> list[Location]:
        """Where each tag that is being followed was at the last update, also where no camera sees."""
        return self._on_plan(self._mode.locations())

    def faulty_anchors(self) -> list[str]:
        """Those that disagree with the others, and are left out for now."""
        mode = self._mode.engine if isinstance(self._mode, FusedMode) else self._mode
        return mode.monitor.faulty_anchors() if hasattr(mode, "monitor") else []

    def camera_faults(self) -> dict[str, str]:
        """By camera: why its last frame could not be used, or its remote front end cannot be reached."""
        return self._mode.camera_faults() if isinstance(self._mode, FusedMode) else {}

    def save_gallery(self) -> None:
        """With `learn=True`, call this at the end. It is also saved every five minutes of the run."""
        if self._gallery:
            self._gallery.save()

    def smoothed(self) -> Iterator[tuple[list[Track], list[Location]]]:
        """With `smooth=True`: each update's results again, in order, given all the others."""
        if not self._smoother:
            raise InputError("Make the SiteTracker with smooth=True to keep what smoothing needs.")
        results = self._smoother.results(self._level)
        return ((self._tracks_on_plan(tracks), self._on_plan(places)) for tracks, places in results)

    def _on_plan(self, locations: list[Location]) -> list[Location]:
        return [on_plan(at, self._sheet) for at in locations] if self._sheet else locations

    def _tracks_on_plan(self, tracks: list[Track]) -> list[Track]:
        if not (self._sheet and tracks):
            return tracks
        places = self._sheet.plan(np.array([track.xy_m for track in tracks])).tolist()
        return [track._replace(xy_m=(x, y)) for track, (x, y) in zip(tracks, places, strict=True)]

    def _take_first_boxes(self, camera: str) -> dict[str, Box]:
        size_px = self._cameras[camera].size_px
        return {tag: start_box(box, size_px) for tag, box in self._first_boxes.pop(camera, {}).items()}


def _steering(detector: DetectorChoice, options: Mapping[str, Any], is_live: bool) -> "Steering":
    from crbtrack.perception.steering import Steering  # which imports OpenCV

    return Steering.of(detector, options, is_live)


def _looks(
    model: "ModelChoice", gallery: str | Path | None, learn: bool
) -> tuple["Embedder", "RunGallery | None"]:
    from crbtrack.perception.describing import crop_embedder  # both import OpenCV
    from crbtrack.reid.run_gallery import RunGallery

    embedder = crop_embedder(model)
    return embedder, None if gallery is None else RunGallery(gallery, embedder, learn)


def _each(threads: ThreadPoolExecutor, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    tasks = list(items)
    return threads.map(work, tasks) if len(tasks) > 1 else map(work, tasks)
