"""Opening the videos that `--video`, `--fps` and `--video-start` describe."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from crbtrack.cli.pairs import parse_number, parse_pairs
from crbtrack.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from crbtrack.cli.cluster import Actors
    from crbtrack.cluster.files import RemoteVideo
    from crbtrack.io.footage_file import Footage
    from crbtrack.io.video import Video
    from crbtrack.radio.readings import Heard
    from crbtrack.running.recording import Videos
    from crbtrack.site import Site

MOST_FPS = 10_000
HEARD_ON_S = 300.0  # past the last box: readings may go on for days


def open_videos(
    paths: Mapping[str, str],
    fps: list[str] | None,
    video_start: list[str] | None,
    offsets_s: Mapping[str, float],
    readings: "Heard | None" = None,
) -> dict[str, "Video"]:
    """`offsets_s` are the cameras' calibrated clock offsets. Starts must be on the `readings`' clock."""
    return _opened(paths, camera_clocks(paths, fps, video_start, offsets_s, readings))


def open_cameras(
    site: "Site",
    paths: Mapping[str, str],
    track_paths: Mapping[str, str],
    fps: list[str] | None,
    video_start: list[str] | None,
    readings: "Heard",
    actors: "Actors | None" = None,
) -> tuple["Site", "Videos", dict[str, "np.ndarray"]]:
    """The site at its videos' sizes, each camera's frames, and the user's own tracks.

    A file of tracks does not say when its video ended, so its frames go on until the last box of any such
    file, and a little further while tags are heard.
    """
    from crbtrack.io.track_file import BlankVideo, read_own_tracks

    clocks = camera_clocks({**paths, **track_paths}, fps, video_start, site.clock_offsets_s, readings)
    videos = actors.videos(paths, clocks) if actors else _opened(paths, clocks)
    site = at_video_sizes(site, videos)
    tracks = {name: read_own_tracks(path, site.camera(name).size_px) for name, path in track_paths.items()}
    blanks = {}
    for name in (name for name in tracks if name not in videos):
        rate, start_s = clocks[name]
        if not 0 < (rate or 0) < MOST_FPS:
            raise InputError(
                f"{track_paths[name]}: a file of tracks has no times. Give its frame rate with --fps."
            )
        count = int(tracks[name][:, 0].max(initial=0))
        blanks[name] = BlankVideo(
            Path(track_paths[name]), site.camera(name).size_px, rate or 0, start_s, count
        )
    if blanks and len(readings):
        ends_s = [one.start_s + (one.frame_count - 1) / one.fps for one in blanks.values() if one.frame_count]
        last_s = max(ends_s, default=math.inf)
        end_s = max([*ends_s, min(readings.time_s[-1], last_s + HEARD_ON_S)])
        blanks = {name: one.until(end_s) for name, one in blanks.items()}
    return site, {**videos, **blanks}, tracks


def footage_of(
    site: "Site",
    cameras: list[str],
    videos: "Videos",
    recording: Path | None,
    mode: str,
) -> "Footage":
    """What the run's folder is to remember, for `clips`."""
    from crbtrack.io.footage_file import Footage, Source, video_digest
    from crbtrack.io.track_file import BlankVideo

    sources = {name: Source(site.camera(name).size_px) for name in cameras}
    for name, video in videos.items():
        sources[name] = sources[name]._replace(fps=video.fps, start_s=video.start_s)
        if not isinstance(video, BlankVideo):
            digest = video.digest if hasattr(video, "digest") else video_digest(video.path)
            sources[name] = sources[name]._replace(path=video.path, digest=digest)
    return Footage(sources, recording, knows_others=mode == "fused")


def camera_clocks(
    cameras: Mapping[str, str],
    fps: list[str] | None,
    video_start: list[str] | None,
    offsets_s: Mapping[str, float],
    readings: "Heard | None",
) -> dict[str, tuple[float | None, float]]:
    """Each camera's frame rate, if one is given, and the time of its first frame."""
    rates = {name: parse_number("--fps", text) for name, text in parse_pairs("--fps", fps, cameras).items()}
    starts_s = _starts_s(parse_pairs("--video-start", video_start, cameras), readings)
    return {name: (rates.get(name), starts_s.get(name, 0.0) + offsets_s.get(name, 0)) for name in cameras}


def _opened(paths: Mapping[str, str], clocks: Mapping[str, tuple[float | None, float]]) -> dict[str, "Video"]:
    if not paths:
        return {}
    from crbtrack.io.video import Video

    return {name: Video(path, *clocks[name]) for name, path in paths.items()}


def at_video_sizes(site: "Site", videos: Mapping[str, "Video | RemoteVideo"]) -> "Site":
    """The site with each camera in its video's pixels. It is for one run, and is never to be saved."""
    scaled = {name: site.camera(name).at_size(each.size_px, str(each.path)) for name, each in videos.items()}
    return replace(site, cameras={**site.cameras, **scaled})


def _starts_s(texts: Mapping[str, str], readings: "Heard | None") -> dict[str, float]:
    """A time with no zone is never set against one with a zone: they could be hours apart, unnoticed."""
    from crbtrack.io.times import UNIX_FROM_S, lacks_zone, parse_time, show_time

    try:
        starts_s = {name: parse_time(text) for name, text in texts.items()}
    except InputError as error:
        raise InputError(f"--video-start is {error}") from None
    dated = [(texts[name], start_s) for name, start_s in starts_s.items() if start_s >= UNIX_FROM_S]
    if not dated:
        return starts_s
    other, local = repr(dated[0][0]), lacks_zone(dated[0][0])
    if readings and readings.time_s[-1] >= UNIX_FROM_S:
        other, local = "the readings' clock", readings.local_time
    for text, start_s in dated:
        if lacks_zone(text) and not local:
            raise InputError(
                f"--video-start {text!r} has no time zone, but {other} is absolute. "
                f"Add the zone; in this computer's, it is {show_time(start_s)}"
            )
        if local and not lacks_zone(text):
            raise InputError(
                f"--video-start {text!r} is absolute, but {other} has no time zone. "
                f"Give what that clock showed, with no zone; this computer's showed {show_time(start_s)[:23]}"
            )
    return starts_s
