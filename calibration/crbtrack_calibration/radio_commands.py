"""`crbtrack calibrate radio` and `calibrate walk`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crbtrack.cli.progress import with_progress
from crbtrack.errors import InputError, suggest
from crbtrack_calibration.camera_options import Out, option

if TYPE_CHECKING:
    import numpy as np

    from crbtrack_calibration.radio.fitting import RadioCalibration

SitePath = Annotated[Path, typer.Argument(metavar="SITE", help="The site file, with its area and anchors.")]
LARGEST_OFFSET_S = 120.0  # the search's cost grows with it
Fps = Annotated[list[str] | None, option("[CAMERA=]F", "The frame rate, if not the file's own.")]
VideoStart = Annotated[
    list[str] | None, option("[CAMERA=]TIME", "About when the video began, on the readings' clock.")
]
MaxOffset = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, max=LARGEST_OFFSET_S, help="How far the clocks may differ.")
]


def register(app: typer.Typer, calibrate: typer.Typer) -> None:
    calibrate.command()(radio)
    calibrate.command()(walk)


def radio(
    site: SitePath,
    walk: Annotated[
        list[tuple[Path, Path]] | None, option("READINGS TRUTH", "A walk; give it again for each.")
    ] = None,
    survey: Annotated[
        Path | None, option("FILE", "x_m,y_m,anchor,value: readings at measured points.")
    ] = None,
    out: Out = None,
) -> None:
    """Fit the radio to walks with known paths, a survey, or both."""
    from crbtrack.io.writing import check_outputs
    from crbtrack_calibration.radio.fitting import calibrate_radio, check_site
    from crbtrack_calibration.radio.samples import read_survey, read_walks
    from crbtrack_calibration.radio.storing import site_to_calibrate

    check_outputs([out or site], [survey, *(path for pair in walk or [] for path in pair)])
    check_site(place := site_to_calibrate(site))
    walks = [one for pair in dict.fromkeys(walk or []) for one in read_walks(*pair, place)]
    _finish(calibrate_radio(place, walks, read_survey(survey, place) if survey else None), site, out)


def walk(
    site: SitePath,
    readings: Annotated[Path, typer.Argument(metavar="READINGS", help="What was heard during the walk.")],
    video: Annotated[list[str], option("CAMERA=PATH", "A calibrated camera's video of it; once a camera.")],
    fps: Fps = None,
    video_start: VideoStart = None,
    tag: Annotated[str | None, option("ID", "The walker's tag; every tag, unless given.")] = None,
    max_offset_s: MaxOffset = 10.0,
    out: Out = None,
) -> None:
    """Fit the radio and the clock offset to a walk in view of a camera, with no survey."""
    from crbtrack.cli.pairs import parse_pairs
    from crbtrack.cli.videos import at_video_sizes, open_videos
    from crbtrack.io.readings_file import read_readings
    from crbtrack.io.times import show_span
    from crbtrack.io.writing import check_outputs
    from crbtrack.radio.readings import Readings
    from crbtrack_calibration.radio.fitting import check_site
    from crbtrack_calibration.radio.sightings import watch
    from crbtrack_calibration.radio.storing import site_to_calibrate
    from crbtrack_calibration.radio.walking import calibrate_by

    paths = parse_pairs("--video", video)
    check_outputs([out or site], [readings, *paths.values()])
    check_site(place := site_to_calibrate(site))
    heard = read_readings(readings, place)
    if not isinstance(heard, Readings) or not len(heard):
        raise InputError(
            f"{readings}: this needs raw readings, with the columns time_s, tag, anchor and value."
        )
    if tag is not None and heard.spelling(tag) not in heard.tags:
        raise InputError(f"{readings}: no tag {tag!r}. {suggest(tag, heard.tags)}")
    for option_name, texts in (("--fps", fps), ("--video-start", video_start)):
        parse_pairs(option_name, texts, paths)  # a mistyped option is no camera's failure

    def tracks_of(camera: str) -> "list[np.ndarray]":
        rate, start = (_own(texts, camera) for texts in (fps, video_start))
        clip = open_videos({camera: paths[camera]}, rate, start, {}, heard)[camera]
        scaled = at_video_sizes(place, {camera: clip})
        if heard.time_s[-1] < clip.start_s - max_offset_s or heard.time_s[0] > clip.end_s + max_offset_s:
            raise InputError(
                f"{clip.path} runs {show_span(clip.start_s, clip.end_s)}, and {readings} "
                f"{show_span(*heard.time_s[[0, -1]])}. Say about when it began with --video-start."
            )
        return watch(scaled, camera, with_progress(clip, "Watching", clip.frame_count))

    watchers = {camera: partial(tracks_of, camera) for camera in paths}
    calibration, clocks = calibrate_by(
        place, heard if tag is None else heard.only(tag), watchers, max_offset_s
    )
    for camera, clock in clocks.items():
        stored_s = calibration.site.clock_offsets_s[camera]
        in_step = f" It gets {stored_s:+.2f} s, which agrees with that and with the rest of the site."
        print(
            f"Camera {camera!r}: a wearer was found for {clock.seen_s:.0f} s, among {clock.tracks} track(s). "
            f"Its clock offset is {clock.offset_s:+.2f} s, give or take {max(clock.sigma_s, 0.01):.2f}."
            + in_step
            * (abs(stored_s - clock.offset_s) > 0.005)
        )
    _finish(calibration, site, out)


def _own(texts: list[str] | None, camera: str) -> list[str]:
    """Those of an option's [CAMERA=]VALUEs that are for this camera."""
    return [text for text in texts or [] if "=" not in text or text.startswith(f"{camera}=")]


def _finish(calibration: "RadioCalibration", site: Path, out: Path | None) -> None:
    from crbtrack_calibration.radio.report import describe
    from crbtrack_calibration.radio.storing import save_calibration

    written = save_calibration(calibration, site, out)
    print(*describe(calibration), f"Wrote {', '.join(map(str, written))}.", sep="\n")
