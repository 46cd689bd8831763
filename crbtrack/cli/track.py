"""`crbtrack track`."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from crbtrack.cli import cluster, track_looks
from crbtrack.cli import live_options as shared
from crbtrack.cli.live_options import refuse_options, repeated
from crbtrack.cli.pairs import parse_pairs
from crbtrack.cli.progress import with_progress
from crbtrack.cli.reid_options import Model
from crbtrack.cli.track_inputs import ask_for_box, chosen_mode, first_boxes, site_and_sources
from crbtrack.cli.videos import footage_of, open_cameras
from crbtrack.errors import InputError

if TYPE_CHECKING:
    from crbtrack.cli.live import Connections
    from crbtrack.io.footage_file import Footage
    from crbtrack.io.video import Video
    from crbtrack.perception.detectors import Detector
    from crbtrack.running.steps import Step
    from crbtrack.site import Site

LIVE_RENDER_FPS = 15.0  # a live camera's rate is not known beforehand
ANYONE = "person"  # the name of a first box, where there are no readings to name it

logger = logging.getLogger(__name__)


def register(app: typer.Typer) -> None:
    app.command()(track)


def track(
    context: typer.Context,
    site: Annotated[Path | None, typer.Argument(help="The site file. The vision mode needs none.")] = None,
    readings: Annotated[str | None, typer.Argument(help=shared.READINGS_HELP)] = None,
    video: Annotated[
        list[str] | None,
        repeated("[CAMERA=]SOURCE", "A video, a folder of images, a webcam's number or a stream's address."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write the tracks and positions.")
    ] = None,
    fps: Annotated[list[str] | None, repeated("[CAMERA=]F", "The frame rate, if not the file's own.")] = None,
    video_start: Annotated[
        list[str] | None, repeated("[CAMERA=]TIME", "When the video began: seconds, Unix time or ISO 8601.")
    ] = None,
    starts: Annotated[Path | None, typer.Option(metavar="FILE", help="First boxes.")] = None,
    box: Annotated[
        list[str] | None, repeated("[TAG=]X,Y,W,H[,FRAME]", "A first box, in the first camera's pixels.")
    ] = None,
    detections: Annotated[
        list[str] | None, repeated("[CAMERA=]FILE", "Your own detector's boxes, as a MOT file.")
    ] = None,
    detector: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="A person detector: an ONNX file, or a Hugging Face name or folder."
        ),
    ] = None,
    detector_option: Annotated[list[str] | None, repeated("KEY=VALUE", "Passed to the detector.")] = None,
    model: Model = None,
    gallery: track_looks.Gallery = None,
    learn: track_looks.Learn = False,
    tracks: Annotated[
        list[str] | None,
        repeated("CAMERA=FILE", "Your own tracker's boxes, as a MOT file. No video is needed."),
    ] = None,
    tracker: Annotated[str, typer.Option(metavar="NAME", help="eco, csrt, kcf, mil, nano, ...")] = "eco",
    tracker_option: Annotated[list[str] | None, repeated("KEY=VALUE", "Passed to the tracker.")] = None,
    mode: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="fused (the default, given a site), paper, vision or radio."),
    ] = None,
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Use the whole recording, not only the past.")
    ] = False,
    render: Annotated[bool, typer.Option("--render", help="Also write a video of the result.")] = False,
    tag: shared.Tags = None,
    publish: shared.Publish = None,
    record: shared.Record = None,
    rotate_minutes: shared.RotateMinutes = None,
    keep_days: shared.KeepDays = None,
    seconds: shared.Seconds = None,
    latency: Annotated[
        list[str] | None, repeated("[CAMERA=]S", "Live: how long a picture takes to get here.")
    ] = None,
    max_tags: shared.MaxTags = 50,
    serve: shared.Serve = False,
    listen: shared.Listen = None,
    ray: cluster.Address = None,
    ray_node: cluster.Node = None,
    ray_cpus: cluster.Cpus = None,
    ray_gpus: cluster.Gpus = None,
    ca_file: shared.CaFile = None,
    client_cert: shared.ClientCert = None,
) -> None:
    """Follow each tag's wearer through videos or live cameras.

    With only a video: crbtrack track --video FILE --box X,Y,W,H --out DIR --render
    """
    from crbtrack.cli import live_cameras
    from crbtrack.cli.live import Connections
    from crbtrack.fusion.site_tracker import SiteTracker
    from crbtrack.io.live.addresses import Tls
    from crbtrack.io.live.roster import Roster
    from crbtrack.io.tables import read_mot
    from crbtrack.radio.readings import Readings
    from crbtrack.running.live_recording import Replay
    from crbtrack.running.recording import smoothed, track_moments, track_recording

    shared.check_arguments(context)
    if site and not (readings or video or tracks) and site.suffix.lower() != ".toml":  # track VIDEO --box ...
        site, video = None, [str(site)]
    if site is None:
        refuse_options("needs a site, whose floor plan it shows. Use --render.", serve=serve)
    mode = context.params["mode"] = chosen_mode(mode, site, readings)
    place, sources = site_and_sources(site, video)
    tls = Tls(ca_file, client_cert)
    roster, secure = Roster(tag or (), max_tags), any(map(live_cameras.uses_tls, sources.values()))
    with Connections(place, readings or "", publish or [], roster, tls, secure) as links:
        links.keep(rotate_minutes, keep_days)
        replay = (
            Replay(readings, place, roster)
            if readings and not links.live and Path(readings).is_dir()
            else None
        )
        track_files = parse_pairs("--tracks", tracks)
        cameras = replay.cameras if replay else list({**sources, **track_files})
        if not cameras:
            raise InputError(
                f"{readings} has no video. Use locate."
                if replay
                else "Give --video CAMERA=SOURCE, or --tracks CAMERA=FILE."
            )
        links.page.open(context, place, "live" if links.live else "recording", cameras)
        box_files = parse_pairs("--detections", detections, cameras)
        boxes = {camera: read_mot(path) for camera, path in box_files.items()}
        has_video = bool(set(cameras) - set(track_files))
        embedder = track_looks.embedder_here(context.params, has_video)
        actors = links.enter_context(
            cluster.actors_for(context.params, sources, links.live, embedder.name if embedder else None)
        )
        tags: Sequence[str] = []
        if links.live:
            recorded_only = {
                "fps": fps,
                "video_start": video_start,
                "detections": detections,
                "tracks": tracks,
                "smooth": smooth,
            }
            refuse_options("is for recordings, and these readings are live.", **recorded_only)
        elif replay:
            refuse_options(
                "is not for a replay.", video=video, tracks=tracks, fps=fps, video_start=video_start
            )
            place = replace(place, cameras={**place.cameras, **replay.scaled_cameras()})
        else:
            live_cameras.refuse_live(sources)
            heard = links.table(readings) if readings else Readings.of([], [], anchor=[], value=[])
            tags = heard.tags if readings else [ANYONE]
            _check_own_tracks(track_files, sources, box_files, mode, render)
            place, videos, own = open_cameras(place, sources, track_files, fps, video_start, heard, actors)
            if not (site or box or starts):
                ask_for_box(cast("Video", videos[cameras[0]]))
        options = parse_pairs("--tracker-option", tracker_option)
        steering = parse_pairs("--detector-option", detector_option)
        finder, steering = (None, {}) if actors else _detector(detector, steering)
        feeds = live_cameras.open_cameras(place, sources, latency, tls, actors) if links.live else {}
        new_engine = partial(
            SiteTracker,
            mode=mode,
            tracker=tracker if has_video and not actors else None,
            tracker_options=options,
            detector=finder,
            detector_options=steering,
            model=embedder,
            gallery=gallery,
            learn=learn,
            live=links.live,
            smooth=smooth,
            remote=actors.front_ends if actors else None,
        )
        engine = new_engine(place)  # before connecting, as it checks the options and is slow to import
        inputs: list[str | Path | None] = [site, readings, starts, detector, model, gallery]
        inputs += [*sources.values(), *box_files.values(), *track_files.values()]
        out = links.keeper.new_folder(out) if out and links.keeper else out
        links.open_publishers(inputs)
        if links.live:
            moments = links.run_live(seconds, record, feeds)
            scaled = {name: feed.camera for name, feed in feeds.items()}
            if any(camera is not place.camera(name) for name, camera in scaled.items()):
                engine = new_engine(place := replace(place, cameras={**place.cameras, **scaled}))
        for name in tag or ():
            engine.reserve(name)
        firsts = first_boxes(
            starts, box or [], place, cameras[0], [one for one in tag or tags if "*" not in one]
        )
        firsts = [start for start in firsts if roster.wants(start.tag)]
        rate = LIVE_RENDER_FPS
        if links.live:
            steps = track_moments(engine, cameras, moments, firsts)
        elif replay:
            shown = links.page.hearing(replay.moments())
            steps = track_moments(engine, cameras, replay.moments() if smooth else shown, firsts, boxes)
            steps = with_progress(steps, "Tracking")
            steps = smoothed(engine, steps, shown if render or serve else None) if smooth else steps
            inputs += replay.files
        else:
            total = max(each.frame_count for each in videos.values())
            watch = partial(with_progress, description="Tracking", total=total)
            images = (render or serve) and not actors
            steps = track_recording(
                engine, videos, heard, firsts, boxes, own_tracks=own, images=images, watch=watch
            )
            rate = max(each.fps for each in videos.values())
        steps = links.page.show_steps(steps, engine)
        recording = replay.folder if replay else links.recording
        footage = footage_of(place, cameras, {} if links.live or replay else videos, recording, mode)
        extra = ("track_id",) * bool(track_files) + ("named_by",) * bool(gallery)
        _write(steps, links, place, footage, out, rate if render else None, inputs, extra)
        engine.save_gallery()
    links.say_written(out and out / "tracks.csv")
    links.page.hold()


def _detector(choice: str | None, options: dict[str, str]) -> tuple["Detector | None", dict[str, str]]:
    """The model, loaded once however many engines are made, and the options that are not its own."""
    from crbtrack.perception.detectors import load_detector

    if choice is None:
        return None, options
    rest = {key: options.pop(key) for key in options.keys() & {"rate_hz"}}
    return load_detector(choice, **options), rest


def _check_own_tracks(
    tracks: dict[str, str], videos: dict[str, str], detections: dict[str, str], mode: str, render: bool
) -> None:
    for camera in tracks:
        if mode in ("paper", "vision"):
            raise InputError(f"--tracks goes with the fused mode; the {mode} mode needs video.")
        if camera in detections:
            raise InputError(f"Give camera {camera!r} either --tracks or --detections.")
        if render and camera not in videos:
            raise InputError(f"--render needs pictures: give --video {camera}=PATH beside its --tracks.")


def _write(
    steps: Iterable["Step"],
    links: "Connections",
    site: "Site",
    footage: "Footage",
    out: Path | None,
    render_fps: float | None,
    inputs: list[str | Path | None],
    extra: Sequence[str],
) -> None:
    from crbtrack.running.events import Event, ZoneEvents
    from crbtrack.running.live_outputs import step_sink
    from crbtrack.running.live_results import StepMessages, event_messages
    from crbtrack.running.outputs import position_header

    def report(step: "Step | None", events: list[Event]) -> None:
        if events:
            links.publish(event_messages(events))
            links.page.show_events(events)
        if out:
            write(step, events)

    messages, zones = StepMessages(extra, position_header(site)), ZoneEvents(site)
    with ExitStack() as stack:
        if out:
            write = stack.enter_context(
                step_sink(out, site, footage, inputs, extra, render_fps, links.keeper)
            )
        try:
            for step in steps:
                if links.publishes:
                    links.publish(messages(step))
                report(step, zones.update(step.time_s, step.locations))
            report(None, zones.finish())
        except KeyboardInterrupt:
            if out:
                logger.warning("Stopped. The results so far are in %s.", out / "*.partial.*")
            raise
