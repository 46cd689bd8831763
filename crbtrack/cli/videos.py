"""Opening the videos that `--video`, `--fps` and `--video-start` describe."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from crbtrack.cli.pairs import parse_number, parse_pairs

if TYPE_CHECKING:
    from crbtrack.io.video import Video


def open_videos(
    paths: Mapping[str, str],
    fps: list[str] | None,
    video_start: list[str] | None,
    offsets_s: Mapping[str, float],
) -> dict[str, "Video"]:
    """`offsets_s` are the cameras' calibrated clock offsets."""
    from crbtrack.io.video import Video

    rates = {name: parse_number("--fps", text) for name, text in parse_pairs("--fps", fps, paths).items()}
    began = parse_pairs("--video-start", video_start, paths)
    starts_s = {name: parse_number("--video-start", began.get(name, "0")) for name in paths}
    return {
        name: Video(path, rates.get(name), starts_s[name] + offsets_s.get(name, 0))
        for name, path in paths.items()
    }
