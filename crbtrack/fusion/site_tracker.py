"""Tracking every tag in every camera of a site. The user owns the loop."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.fusion.admission import Admission
from crbtrack.fusion.bare_modes import PaperMode, RadioMode, VisionMode
from crbtrack.fusion.detections import detection_boxes
from crbtrack.fusion.inbox import Inbox
from crbtrack.fusion.mode import Mode, Shot
from crbtrack.fusion.registry import TrackerChoice, tracker_factory
from crbtrack.fusion.results import Location, Track
from crbtrack.geometry.boxes import Box, start_box
from crbtrack.geometry.ellipse import chi_square
from crbtrack.io.cleaning import Sieve
from crbtrack.radio.readings import Heard
from crbtrack.site import Site

MODES = ("fused", "paper", "vision", "radio")


class SiteTracker:
    """Give it readings with `hear` and frames with `update`, on one clock, in seconds."""

    def __init__(
        self,
        site: Site,
        mode: str = "fused",
        tracker: TrackerChoice = "eco",
        *,
        tracker_options: Mapping[str, Any] | None = None,
        level: float = 0.95,
        smooth: bool = False,
    ) -> None:
        if mode not in MODES:
            raise InputError(f"There is no mode {mode!r}. {suggest(mode, MODES)}")
        if smooth and mode != "fused":
            raise InputError(f"Smoothing is part of the fused mode; the {mode} mode uses only the past.")
        chi_square(level)
        if mode != "vision":
            _ = site.area  # its absence is an error now, rather than at the first reading
        self.site, self.mode, self.smooth, self.time_s = site, mode, smooth, -math.inf
        self._inbox, self.sieve = Inbox(), Sieve(site)
        self._starts: dict[str, dict[str, Box]] = {}
        self._admission, self._wanted = Admission(), set[str]()
        # The modes hold no reference to this object, so its threads end as soon as it is dropped.
        each = partial(_each, ThreadPoolExecutor(os.cpu_count(), "crbtrack-camera"))
        self._level = level
        self._mode: Mode
        if mode == "radio":
            self._mode = RadioMode(site, level)
            return
        make_tracker = tracker_factory(tracker, **(tracker_options or {}))
        if mode == "vision":
            self._mode = VisionMode(site, make_tracker, each)
        elif mode == "paper":
            self._mode = PaperMode(site, make_tracker, each, level)
        else:
            from crbtrack.fusion.fused_mode import FusedMode  # its pixel kernels are slow to import
            from crbtrack.fusion.smoother import Smoother

            self._smoother = Smoother(site) if smooth else None
            self._mode = FusedMode(site, make_tracker, each, level, self._smoother)

    def hear(self, readings: Heard) -> None:
        """Queue readings, a few or a recording's. Each is used by the first update at or after its time."""
        self._inbox.add(readings)

    def hear_values(self, tag: str, time_s: float, values: Mapping[str, float]) -> None:
        """Queue one tag's readings by anchor id. NaN is a missing reading; `sieve` counts bad ones."""
        self.hear(self.sieve.readings(tag, time_s, values))

    def reserve(self, tag: str) -> None:
        """Follow this tag however many others are heard."""
        self._wanted.add(self._inbox.spelt(tag))

    def start(self, tag: str, camera: str, box: Iterable[float]) -> None:
        """Say where the tag's wearer is in this camera's next frame."""
        tag = self._inbox.spelt(tag)
        self._starts.setdefault(camera, {})[tag] = start_box(box, self.site.camera(camera).size_px)

    def update(
        self, frames: Mapping[str, np.ndarray], time_s: float, detections: Mapping[str, Any] | None = None
    ) -> list[Track]:
        """Take in the frames, by camera id, that were made at this time. Cameras with none are left out."""
        if not (math.isfinite(time_s) and time_s >= self.time_s):
            raise InputError(
                f"Time must be finite and not go back: {time_s:g} s came after {self.time_s:g} s."
            )
        for camera in detections or ():
            self.site.camera(camera)
        found = {camera: detection_boxes(boxes) for camera, boxes in (detections or {}).items()}
        images = {
            c: self.site.camera(c).check_frame(frame, f"The frame of {c!r}") for c, frame in frames.items()
        }
        shots = [Shot(c, image, self._starts.pop(c, {}), found.get(c)) for c, image in images.items()]
        self.time_s = time_s = float(time_s)
        wanted = self._wanted.union(*(shot.starts for shot in shots))
        return self._mode.step(time_s, self._admission.admit(self._inbox.take(time_s), time_s, wanted), shots)

    def locations(self) -> list[Location]:
        """Where each tag that is being followed was at the last update, also where no camera sees."""
        return self._mode.locations()

    def smoothed(self) -> Iterator[tuple[list[Track], list[Location]]]:
        """With `smooth=True`: each update's results again, in order, given all the others."""
        if not (self.smooth and self._smoother):
            raise InputError("Make the SiteTracker with smooth=True to keep what smoothing needs.")
        return self._smoother.results(self._level)


def _each(threads: ThreadPoolExecutor, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    tasks = list(items)
    return threads.map(work, tasks) if len(tasks) > 1 else map(work, tasks)
