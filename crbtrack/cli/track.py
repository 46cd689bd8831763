"""`crbtrack track`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.pairs import parse_pairs
from crbtrack.cli.progress import with_progress
from crbtrack.cli.videos import open_videos


def register(app: typer.Typer) -> None:
    app.command()(track)


def _repeated(metavar: str, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help_text, show_default=False)


def track(
    site: Annotated[Path, typer.Argument(help="The site file.")],
    readings: Annotated[str, typer.Argument(help="The table of readings.")],
    video: Annotated[list[str], _repeated("CAMERA=PATH", "A video or a folder of images; once a camera.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the tracks and positions.")],
    fps: Annotated[
        list[str] | None, _repeated("[CAMERA=]F", "The frame rate, if not the file's own.")
    ] = None,
    video_start: Annotated[
        list[str] | None, _repeated("[CAMERA=]TIME", "When the video began: seconds, Unix time or ISO 8601.")
    ] = None,
    starts: Annotated[Path | None, typer.Option(metavar="FILE", help="First boxes.")] = None,
    detections: Annotated[
        list[str] | None, _repeated("[CAMERA=]FILE", "Your own detector's boxes, as a MOT file.")
    ] = None,
    tracker: Annotated[str, typer.Option(metavar="NAME", help="eco, csrt, kcf, mil, nano, ...")] = "eco",
    tracker_option: Annotated[list[str] | None, _repeated("KEY=VALUE", "Passed to the tracker.")] = None,
    mode: Annotated[str, typer.Option(metavar="NAME", help="fused, paper, vision or radio.")] = "fused",
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Use the whole recording, not only the past.")
    ] = False,
    render: Annotated[bool, typer.Option("--render", help="Also write a video of the result.")] = False,
) -> None:
    """Follow each tag's wearer through the videos."""
    from crbtrack.fusion.site_tracker import SiteTracker
    from crbtrack.io.readings_file import read_readings
    from crbtrack.io.site_file import load_site
    from crbtrack.io.starts_file import read_starts
    from crbtrack.io.tables import read_mot
    from crbtrack.io.writing import check_outputs
    from crbtrack.running.outputs import TrackFiles
    from crbtrack.running.recording import track_recording

    place, paths = load_site(site), parse_pairs("--video", video)
    heard, boxes = read_readings(readings, place), parse_pairs("--detections", detections, paths)
    videos = open_videos(paths, fps, video_start, place.clock_offsets_s, heard)
    options = parse_pairs("--tracker-option", tracker_option)
    steps = track_recording(
        SiteTracker(place, mode, tracker, tracker_options=options, smooth=smooth),
        videos,
        heard,
        read_starts(starts, place) if starts else (),
        {camera: read_mot(path) for camera, path in boxes.items()},
        images=render,
    )
    inputs = [site, readings, starts, *paths.values(), *boxes.values()]
    check_outputs([out / "tracks.mp4", out / "tracks.webm"] if render else [], inputs)
    with ExitStack() as stack:
        sinks = [stack.enter_context(TrackFiles(out, videos, inputs)).add]
        if render:
            from crbtrack.running.render import Renderer

            rate = max(video.fps for video in videos.values())
            sinks.append(stack.enter_context(Renderer(place, list(videos), out / "tracks", rate)).add)
        for step in with_progress(steps, "Tracking", max(video.frame_count for video in videos.values())):
            for sink in sinks:
                sink(step)
    print(f"Wrote {out / 'tracks.csv'}")
