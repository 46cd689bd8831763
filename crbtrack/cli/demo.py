"""`crbtrack demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli import live_options as shared
from crbtrack.cli.progress import with_progress

EXPLANATION = """\
auc: mean overlap with the true box. success: overlap above 0.5. recall: the box is on the wearer.
tracked: it claims to see the wearer. wrong: the share of those claims that are off the wearer.
The modes radio and vision are the controls: each sensor alone.
The scores are measured on a staged scene, with simulated video and simulated radio."""


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write everything, if not in crbtrack-demo.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(min=1, max=20, help="Only this much of the scene.")] = None,
    inputs_only: Annotated[bool, typer.Option("--inputs-only", help="Write the inputs, and stop.")] = False,
    tracker: Annotated[str, typer.Option(metavar="NAME", help="The tracker in every mode.")] = "eco",
    seed: Annotated[int, typer.Option(min=0, help="For the radio's and the cameras' noise.")] = 0,
    serve: Annotated[
        bool, typer.Option("--serve", help="Instead, show a simulated office on the live page.")
    ] = False,
    listen: shared.Listen = None,
) -> None:
    """Track a person past a look-alike in two simulated rooms, with and without the radio's help."""
    if serve:
        shared.refuse_options(
            "does not go with --serve, which writes nothing.", out=out, inputs_only=inputs_only
        )
        return _serve(context, seconds, tracker, seed)
    shared.refuse_options("needs --serve.", listen=listen)
    from crbtrack.demo.hall import FPS, FULL_LENGTH_S, INPUT_NAMES, POSES, write_inputs
    from crbtrack.io.own_files import own_files
    from crbtrack.simulation.footage import STARTS, labels_name, video_name

    out, seconds = out or Path("crbtrack-demo"), seconds or FULL_LENGTH_S
    print(
        f"Simulating {seconds:g} s: two rooms, three cameras, RSS readings, a tag's wearer and a look-alike.",
        flush=True,
    )
    if inputs_only:
        with own_files(out, "simulated", INPUT_NAMES):
            write_inputs(out, seconds, seed)
    else:
        from crbtrack.demo.comparison import PICTURE, compare_modes, comparison_video
        from crbtrack.evaluation.report import score_table
        from crbtrack.perception.tracker_registry import tracker_factory

        tracker_factory(tracker)  # an unknown name is refused before anything is written
        video = comparison_video(out).path
        with own_files(out, "simulated", [*INPUT_NAMES, PICTURE, video.name]):
            write_inputs(out, seconds, seed)
            print(
                f"Tracking with {tracker} in four modes. A first run also compiles for a while.", flush=True
            )
            scores, events = compare_modes(out, tracker, with_progress)
        shown = ("auc", "success", "recall", "tracked", "wrong")
        table = score_table({mode: {k: s.summary()[k] for k in shown} for mode, s in scores.items()}, "mode")
        print(f"\n{table}\n\n{EXPLANATION}")
        print("\nThe fused mode's zone events. No camera is in the office:")
        for event in events:
            print(f"{event.time_s:6.1f} s  {event.tag}  {event.event}  {event.zone}")
        print(f"\nWatch {video}, or look at {out / PICTURE}.")

    videos = " ".join(f"--video {camera}={video_name(camera)}" for camera in POSES)
    labels = " ".join(f"--labels {camera}={labels_name(camera)}" for camera in POSES)
    print(
        f"The files in {out} are a template for your own. To run and score the fused mode on them:\n\n"
        f"  cd {shlex.quote(str(out))}\n"
        f"  crbtrack track site.toml readings.csv {videos} --fps {FPS} --starts {STARTS} "
        f"--tracker {shlex.quote(tracker)} --out run --render\n"
        f"  crbtrack evaluate run {labels} --starts {STARTS} --truth truth.csv --out run"
    )


def _serve(context: typer.Context, seconds: float | None, tracker: str, seed: int) -> None:
    from crbtrack.cli.page import Page
    from crbtrack.demo import office
    from crbtrack.fusion.site_tracker import SiteTracker
    from crbtrack.running.events import ZoneEvents
    from crbtrack.running.recording import track_moments

    site, page = office.office_site(), Page()
    engine, zones = SiteTracker(site, tracker=tracker), ZoneEvents(site)
    page.open(context, site, "simulation", list(site.cameras))
    print(
        f"Tracking {len(office.TAGS)} tags in a simulated office, in which the anchor {office.UNPLUGGED} is "
        f"unplugged after {office.UNPLUGGED_S[0]:g} s. A first run compiles for a while. Ctrl-C ends it.",
        flush=True,
    )
    moments = page.hearing(office.office_moments(site, seconds or office.FULL_LENGTH_S, seed))
    for step in page.show_steps(track_moments(engine, list(site.cameras), moments), engine):
        page.show_events(zones.update(step.time_s, step.locations))
    page.hold()
