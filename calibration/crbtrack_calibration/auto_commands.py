"""`crbtrack calibrate auto`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crbtrack.cli.pairs import parse_pairs
from crbtrack.cli.progress import with_progress
from crbtrack.errors import InputError
from crbtrack_calibration.camera_options import Out, counts, option
from crbtrack_calibration.radio_commands import Fps, MaxOffset, SitePath, VideoStart

if TYPE_CHECKING:
    from crbtrack_calibration.auto.watching import Recording


def register(calibrate: typer.Typer) -> None:
    calibrate.command()(auto)


def auto(
    site: SitePath,
    readings: Annotated[Path, typer.Argument(metavar="READINGS", help="What was heard meanwhile.")],
    video: Annotated[
        list[str] | None, option("CAMERA=PATH", "A video of people walking, some with tags; once a camera.")
    ] = None,
    fps: Fps = None,
    video_start: VideoStart = None,
    detections: Annotated[
        list[str] | None, option("[CAMERA=]FILE", "Your own detector's boxes, as a MOT file.")
    ] = None,
    detector: Annotated[
        str | None, option("MODEL", "A person detector: an ONNX file, or a Hugging Face name or folder.")
    ] = None,
    detector_option: Annotated[list[str] | None, option("KEY=VALUE", "Passed to the detector.")] = None,
    tracks: Annotated[
        list[str] | None,
        option("CAMERA=FILE", "Your own tracker's boxes, as a MOT file. No video is needed."),
    ] = None,
    size: Annotated[list[str] | None, option("[CAMERA=]WxH", "The frame's size, for --tracks alone.")] = None,
    max_offset_s: MaxOffset = 10.0,
    out: Out = None,
) -> None:
    """Find a camera's lens, pose and clock from an ordinary recording, or repair a bumped one."""
    from crbtrack.cli.videos import camera_clocks
    from crbtrack.io.readings_file import read_readings
    from crbtrack.io.site_file import load_site
    from crbtrack.io.writing import check_outputs
    from crbtrack.perception.detectors import load_detector
    from crbtrack_calibration.auto.steps import calibrate_auto
    from crbtrack_calibration.cameras.storing import CameraEntry

    videos, track_files = parse_pairs("--video", video), parse_pairs("--tracks", tracks)
    if not (cameras := {**videos, **track_files}):
        raise InputError("Give --video CAMERA=PATH, or --tracks CAMERA=FILE.")
    box_files = parse_pairs("--detections", detections, videos) | track_files
    sizes = {camera: counts("--size", text) for camera, text in parse_pairs("--size", size, cameras).items()}
    check_outputs([out or site], [readings, *videos.values(), *box_files.values()])
    heard = read_readings(readings, load_site(site))
    offsets_s = {camera: CameraEntry(site, camera).keys.clock_offset_s for camera in cameras}
    clocks = camera_clocks(cameras, fps, video_start, offsets_s, heard)
    model = load_detector(detector, **parse_pairs("--detector-option", detector_option)) if detector else None
    recordings = {
        camera: partial(
            _open,
            videos.get(camera),
            box_files.get(camera),
            sizes.get(camera) or CameraEntry(site, camera).keys.size_px,
            *clocks[camera],
        )
        for camera in cameras
    }
    for line in calibrate_auto(site, heard, recordings, model, max_offset_s, out):
        print(line, flush=True)


def _open(
    video: str | None,
    box_file: str | None,
    size_px: tuple[int, int] | None,
    fps: float | None,
    start_s: float,
) -> "Recording":
    from crbtrack.io.tables import read_mot
    from crbtrack.io.track_file import BlankVideo, check_boxes
    from crbtrack.io.video import Video
    from crbtrack_calibration.auto.watching import Recording

    boxes = read_mot(box_file) if box_file else None
    if video:
        clip = Video(video, fps, start_s)
        recording = Recording(
            with_progress(clip, "Watching", clip.frame_count), clip.size_px, boxes, clip.first_image
        )
    elif size_px and fps and fps > 0 and boxes is not None:
        blank = BlankVideo(Path(str(box_file)), size_px, fps, start_s, int(boxes[:, 0].max(initial=0)))
        recording = Recording(blank.frames(), size_px, boxes)
    else:
        raise InputError("a file of tracks has no times and no frame size. Give --fps, and --size WxH.")
    if boxes is not None:
        check_boxes(boxes, recording.size_px, str(box_file))
    return recording
