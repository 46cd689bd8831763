"""`crbtrack clips`."""

import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crbtrack.cli.live_options import repeated
from crbtrack.cli.pairs import parse_pairs
from crbtrack.cli.progress import with_progress
from crbtrack.cli.spans import check_span, parse_span
from crbtrack.errors import InputError, file_path, suggest

if TYPE_CHECKING:
    from crbtrack.io.footage_file import Footage

logger = logging.getLogger(__name__)


def register(app: typer.Typer) -> None:
    app.command()(clips)


def clips(
    run: Annotated[Path, typer.Argument(help="The folder that `track` wrote.")],
    tag: Annotated[str, typer.Option(metavar="ID", help="Whose footage.")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="From here: seconds, or a date and time.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to here.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The MP4, if not RUN/clip-TAG.mp4.")
    ] = None,
    blur: Annotated[bool, typer.Option(help="Blur everything but the wearer.")] = True,
    video: Annotated[
        list[str] | None, repeated("CAMERA=PATH", "A video that has moved since the run.")
    ] = None,
    recording: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A live run's recording that has moved.")
    ] = None,
) -> None:
    """Make one video of a tag's wearer from all cameras, with everyone else blurred."""
    from crbtrack.clips.sightings import Results
    from crbtrack.clips.writing import Clip, shown_time
    from crbtrack.io.own_files import own_files
    from crbtrack.io.times import show_span
    from crbtrack.io.writing import file_stem

    out, span_s = file_path(out or run / f"clip-{file_stem(tag)}.mp4"), parse_span(start, end)
    if out.suffix != ".mp4":
        raise InputError(f"--out {out}: a clip is a file whose name ends in .mp4.")
    results = Results(run)
    if results.span_s:
        check_span(start, end, run, *results.span_s)
    if not (runs := results.of(tag, *span_s)):
        whole = f" Its tracks run {show_span(*results.span_s)}." if results.span_s else ""
        raise InputError(f"{run}: no camera saw tag {tag!r}{' in that time' if start or end else ''}.{whole}")
    videos = moved_videos(video, recording, [one.footage for one in runs])
    clip = Clip(runs, videos, recording and file_path(recording))
    if blur and not all(one.footage.knows_others for one in runs):
        logger.warning(
            "This run does not say who passed the wearer, so the wearer is blurred too. "
            "Track again in the fused mode, or give --no-blur."
        )
    with own_files(out.parent, "clips", [out.name], clip.inputs) as earlier:
        earlier.clear()  # other clips stay
        spans, length_s = clip.write(
            out, blur, partial(with_progress, description="Cutting", total=clip.frame_count)
        )
    for span in spans:
        minutes, seconds = divmod(span.clip_s, 60)
        camera = span.camera if span.camera.isprintable() else repr(span.camera)
        times = f"{shown_time(span.first_s)} to {shown_time(span.last_s)}"
        print(f"{minutes:3.0f}:{seconds:04.1f}  {times}  {camera}")
    print(f"Wrote {out}, {length_s:.1f} s long.")


def moved_videos(
    video: list[str] | None, recording: Path | None, runs: Iterable["Footage"]
) -> dict[str, Path]:
    """What `--video` gives, checked against the runs' own footage."""
    videos = {camera: file_path(path) for camera, path in parse_pairs("--video", video).items()}
    for footage in runs:
        if videos and (recording or footage.recording):
            raise InputError("--video is for a run on video files. Give a live run's with --recording.")
        for camera in videos.keys() - footage.cameras.keys() if footage.cameras else ():
            raise InputError(f"--video: the run has no camera {camera!r}. {suggest(camera, footage.cameras)}")
    return videos
