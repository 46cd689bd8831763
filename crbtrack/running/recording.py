"""Running a tracker over recorded videos, one frame at a time."""

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.fusion.mode import PATIENCE_S
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.io.spool import Spool
from crbtrack.io.starts_file import Start
from crbtrack.io.times import show_span
from crbtrack.io.video import Frame, Video
from crbtrack.radio.readings import Heard
from crbtrack.running.live import Moment
from crbtrack.running.steps import Step

NO_IMAGE = np.zeros((0, 0, 3), np.uint8)

Watch = Callable[[Iterable[Step]], Iterable[Step]]

logger = logging.getLogger(__name__)


def track_recording(
    tracker: SiteTracker,
    videos: Mapping[str, Video],
    readings: Heard,
    starts: Sequence[Start] = (),
    detections: Mapping[str, np.ndarray] | None = None,
    *,
    images: bool = True,
    watch: Watch = iter,
) -> Iterator[Step]:
    """Check the inputs at once, then yield a step for each frame time. `detections` are MOT rows by camera.

    A smoothing tracker yields after its pass over everything; `images=False` spares it a second decoding.
    `watch` is given the tracking pass, to show its progress.
    """
    steps = track_moments(tracker, list(videos), _moments(tracker, videos), starts, detections)
    _check(tracker, videos, readings, starts)
    tracker.hear(readings)
    steps = iter(watch(steps))
    return (
        smoothed(tracker, steps, _moments(tracker, videos) if images else None) if tracker.smooth else steps
    )


def track_moments(
    tracker: SiteTracker,
    cameras: Sequence[str],
    moments: Iterable[Moment],
    starts: Sequence[Start] = (),
    detections: Mapping[str, np.ndarray] | None = None,
) -> Iterator[Step]:
    """The loop that videos, live runs and their replays share. It checks the first boxes at once."""
    if tracker.mode in ("paper", "vision") and not any(start.camera in cameras for start in starts):
        raise InputError(f"The {tracker.mode} mode needs a first box: give --starts, or use the fused mode.")
    for camera in dict.fromkeys(start.camera for start in starts if start.camera not in cameras):
        logger.warning("A first box is not used: camera %r has no --video in this run.", camera)
    by_frame = {camera: rows[np.argsort(rows[:, 0])] for camera, rows in (detections or {}).items()}
    return _online(tracker, moments, [start for start in starts if start.camera in cameras], by_frame)


def smoothed(tracker: SiteTracker, online: Iterable[Step], again: Iterable[Moment] | None) -> Iterator[Step]:
    """`again` is a second reading of the same moments, for steps that are to have their images."""
    stamps = Spool[Moment]()
    for step in online:
        stamps.append(
            Moment(step.time_s, {name: f._replace(image=NO_IMAGE) for name, f in step.frames.items()})
        )
    for moment, results in zip(again or stamps, tracker.smoothed(), strict=True):
        yield _step(moment, *results)


def in_step(videos: Mapping[str, Video]) -> Iterator[tuple[float, dict[str, Frame]]]:
    """Every camera's frames in time order; those made at one time come together."""
    streams = [_decoded_ahead(camera, video) for camera, video in videos.items()]
    merged = heapq.merge(*streams, key=lambda item: item[1].time_s)
    for time_s, together in groupby(merged, key=lambda item: item[1].time_s):
        yield time_s, dict(together)


def _decoded_ahead(camera: str, video: Video) -> Iterator[tuple[str, Frame]]:
    frames = iter(video)
    with ThreadPoolExecutor(1, "crbtrack-decode") as thread:
        coming = thread.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = thread.submit(next, frames, None)
            yield camera, frame


def _moments(tracker: SiteTracker, videos: Mapping[str, Video]) -> Iterator[Moment]:
    for time_s, frames in in_step(videos):
        for camera, frame in frames.items():
            if (size_px := frame.image.shape[1::-1]) != videos[camera].size_px:
                place = f"{videos[camera].path}, frame {frame.number},"
                tracker.site.camera(camera).at_size(size_px, place)
                raise InputError(f"{place} is {size_px[0]} x {size_px[1]} px, unlike the first frame.")
        yield Moment(time_s, frames)


def _online(
    tracker: SiteTracker,
    moments: Iterable[Moment],
    starts: Sequence[Start],
    detections: dict[str, np.ndarray],
) -> Iterator[Step]:
    waiting: dict[tuple[str, int], list[Start]] = {}
    for start in starts:
        waiting.setdefault((start.camera, start.frame), []).append(start)
    for moment in moments:
        time_s, frames, heard, _ = moment
        if heard:
            tracker.hear(heard)
        found = {}
        for camera, frame in frames.items():
            for start in waiting.pop((camera, frame.number), []):
                tracker.start(start.tag, camera, start.box)
            if (rows := detections.get(camera)) is not None:
                first, end = np.searchsorted(rows[:, 0], (frame.number, frame.number + 1))
                found[camera] = rows[first:end, 2:6]
        tracks = tracker.update({camera: frame.image for camera, frame in frames.items()}, time_s, found)
        yield _step(moment, tracks, tracker.locations())
    for camera, number in waiting:
        logger.warning("A first box was not used: camera %r has no frame %d in this run.", camera, number)


def _step(moment: Moment, tracks: list[Track], locations: list[Location]) -> Step:
    """The tracker's clock is steady; its results are on the computer's."""
    time_s = moment.shown_s
    tracks = [track._replace(time_s=time_s) for track in tracks]
    return Step(time_s, moment.frames, tracks, [at._replace(time_s=time_s) for at in locations])


def _check(
    tracker: SiteTracker, videos: Mapping[str, Video], readings: Heard, starts: Sequence[Start]
) -> None:
    for camera, video in videos.items():
        tracker.site.camera(camera).at_size(video.size_px, str(video.path))
    if tracker.mode == "vision":
        return
    if not len(readings):
        raise InputError("There are no readings to track with.")
    for tag in dict.fromkeys(start.tag for start in starts if start.camera in videos):
        if readings.spelling(tag) not in readings.tags:
            logger.warning("Tag %r has a first box but no readings. %s", tag, suggest(tag, readings.tags))
    times_s = readings.time_s
    for camera, video in videos.items():
        after = int(times_s.searchsorted(video.start_s - PATIENCE_S))  # a short clip may fall between two
        too_early = times_s[-1] < video.start_s
        if too_early or times_s[after] > video.end_s:
            gap = "" if too_early or not after else f", with none {show_span(*times_s[[after - 1, after]])}"
            raise InputError(
                f"{video.path} runs {show_span(video.start_s, video.end_s)}, and the readings "
                f"{show_span(times_s[0], times_s[-1])}{gap}. "
                f"Say when the video began, on the readings' clock, with --video-start {camera}=TIME."
            )
