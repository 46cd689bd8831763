"""Running a tracker over recorded videos, one frame at a time."""

import heapq
import logging
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from crbtrack.errors import InputError, suggest
from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.io.frames import NO_IMAGE, Frame
from crbtrack.io.spool import Spool
from crbtrack.io.starts_file import Start
from crbtrack.io.times import show_span
from crbtrack.radio.readings import Heard
from crbtrack.running.live import Moment
from crbtrack.running.steps import Rounds, Step
from crbtrack.target import PATIENCE_S

if TYPE_CHECKING:  # a user's own tracks need no OpenCV
    from crbtrack.cluster.files import RemoteVideo
    from crbtrack.io.track_file import BlankVideo
    from crbtrack.io.video import Video

Videos = Mapping[str, "Video | BlankVideo | RemoteVideo"]
Watch = Callable[[Iterable[Step]], Iterable[Step]]

logger = logging.getLogger(__name__)


def track_recording(
    tracker: SiteTracker,
    videos: Videos,
    readings: Heard,
    starts: Sequence[Start] = (),
    detections: Mapping[str, np.ndarray] | None = None,
    *,
    own_tracks: Mapping[str, np.ndarray] | None = None,
    images: bool = True,
    watch: Watch = iter,
) -> Iterator[Step]:
    """Check the inputs at once, then yield a step for each frame time.

    `detections` and `own_tracks` are MOT rows by camera.
    A smoothing tracker yields after its pass over everything; `images=False` spares it a second decoding.
    `watch` is given the tracking pass, to show its progress.
    """
    steps = track_moments(tracker, list(videos), _moments(tracker, videos), starts, detections, own_tracks)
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
    own_tracks: Mapping[str, np.ndarray] | None = None,
) -> Iterator[Step]:
    """The loop that videos, live runs and their replays share. It checks the first boxes at once."""
    if tracker.mode in ("paper", "vision") and not any(start.camera in cameras for start in starts):
        raise InputError(
            f"The {tracker.mode} mode needs a first box: give --box X,Y,W,H or --starts. "
            "The fused mode needs none, but a site and readings."
        )
    for camera in dict.fromkeys(start.camera for start in starts if start.camera not in cameras):
        logger.warning("A first box is not used: camera %r has no --video in this run.", camera)
    detections, own_tracks = (
        {camera: rows[np.argsort(rows[:, 0], kind="stable")] for camera, rows in (boxes or {}).items()}
        for boxes in (detections, own_tracks)
    )
    return _online(
        tracker, moments, [start for start in starts if start.camera in cameras], detections, own_tracks
    )


def smoothed(tracker: SiteTracker, online: Iterable[Step], again: Iterable[Moment] | None) -> Iterator[Step]:
    """`again` is a second reading of the same moments, for steps that are to have their images."""
    stamps = Spool[Moment]()
    for step in online:
        stamps.append(
            Moment(step.time_s, {name: f._replace(image=NO_IMAGE) for name, f in step.frames.items()})
        )
    for moment, results in zip(again or stamps, tracker.smoothed(), strict=True):
        yield _step(moment, *results)


def in_step(videos: Videos) -> Iterator[tuple[float, dict[str, Frame]]]:
    """Every camera's frames in time order; those made at one time come together."""
    streams = [_decoded_ahead(camera, video) for camera, video in videos.items()]
    merged = heapq.merge(*streams, key=lambda item: item[1].time_s)
    for time_s, together in groupby(merged, key=lambda item: item[1].time_s):
        yield time_s, dict(together)


def _decoded_ahead(camera: str, video: "Video | BlankVideo | RemoteVideo") -> Iterator[tuple[str, Frame]]:
    if hasattr(video, "frames"):  # there is nothing to decode here
        yield from ((camera, frame) for frame in video.frames())
        return
    frames = iter(video)
    with ThreadPoolExecutor(1, "crbtrack-decode") as thread:
        coming = thread.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = thread.submit(next, frames, None)
            yield camera, frame


def _moments(tracker: SiteTracker, videos: Videos) -> Iterator[Moment]:
    for time_s, frames in in_step(videos):
        for camera, frame in frames.items():
            if len(frame.image) and (size_px := frame.image.shape[1::-1]) != videos[camera].size_px:
                place = f"{videos[camera].path}, frame {frame.number},"
                tracker.site.camera(camera).at_size(size_px, place)
                raise InputError(f"{place} is {size_px[0]} x {size_px[1]} px, unlike the first frame.")
        yield Moment(time_s, frames)


def _online(
    tracker: SiteTracker,
    moments: Iterable[Moment],
    starts: Sequence[Start],
    detections: Mapping[str, np.ndarray],
    own_tracks: Mapping[str, np.ndarray],
) -> Iterator[Step]:
    rounds, locations, boxed_s = Rounds(), list[Location](), -np.inf
    unread = {camera for camera, rows in own_tracks.items() if len(rows)} or None
    waiting: dict[tuple[str, int], list[Start]] = {}
    for start in starts:
        waiting.setdefault((start.camera, start.frame), []).append(start)
    for moment in moments:
        time_s, frames, heard, _ = moment
        if heard:
            tracker.hear(heard)
        for camera, frame in frames.items():
            for start in waiting.pop((camera, frame.number), []):
                tracker.start(start.tag, camera, start.box)
            if unread and camera in unread and frame.number >= own_tracks[camera][-1, 0]:
                unread, boxed_s = unread - {camera}, time_s
        # Past the last box of all, the cameras may have stopped: that nobody is seen then means nothing.
        is_over = unread == set() and time_s > boxed_s
        images = {camera: frame.image for camera, frame in frames.items() if camera not in own_tracks}
        own = {} if is_over else _boxes(own_tracks, frames, slice(1, 6))
        tracks = tracker.update(images, time_s, _boxes(detections, frames, slice(2, 7)), tracks=own)
        locations = tracker.locations() if rounds.is_new(frames) else locations
        yield _step(moment, tracks, locations)
    for camera, number in waiting:
        logger.warning("A first box was not used: camera %r has no frame %d in this run.", camera, number)


def _boxes(
    rows: Mapping[str, np.ndarray], frames: Mapping[str, Frame], columns: slice
) -> dict[str, np.ndarray]:
    """These frames' own, from MOT rows that are sorted by frame."""
    return {
        camera: rows[camera][
            slice(*(bisect_left(rows[camera][:, 0], frame.number + n) for n in (0, 1))), columns
        ]
        for camera, frame in frames.items()
        if camera in rows
    }


def _step(moment: Moment, tracks: list[Track], locations: list[Location]) -> Step:
    """The tracker's clock is steady; its results are on the computer's."""
    if not moment.clock_step_s:
        return Step(moment.time_s, moment.frames, tracks, locations)
    time_s = moment.shown_s
    tracks = [track._replace(time_s=time_s) for track in tracks]
    return Step(time_s, moment.frames, tracks, [at._replace(time_s=time_s) for at in locations])


def _check(tracker: SiteTracker, videos: Videos, readings: Heard, starts: Sequence[Start]) -> None:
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
