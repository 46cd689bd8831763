"""Opening the videos that `--video`, `--fps` and `--video-start` describe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from crbtrack.cli.pairs import parse_number, parse_pairs
from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.io.video import Video
    from crbtrack.radio.readings import Heard
    from crbtrack.site import Site


def open_videos(
    paths: Mapping[str, str],
    fps: list[str] | None,
    video_start: list[str] | None,
    offsets_s: Mapping[str, float],
    readings: "Heard | None" = None,
) -> dict[str, "Video"]:
    """`offsets_s` are the cameras' calibrated clock offsets. Starts must be on the `readings`' clock."""
    from crbtrack.io.video import Video

    rates = {name: parse_number("--fps", text) for name, text in parse_pairs("--fps", fps, paths).items()}
    starts_s = _starts_s(parse_pairs("--video-start", video_start, paths), readings)
    return {
        name: Video(path, rates.get(name), starts_s.get(name, 0.0) + offsets_s.get(name, 0))
        for name, path in paths.items()
    }


def at_video_sizes(site: "Site", videos: Mapping[str, "Video"]) -> "Site":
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
