"""`crbtrack demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.progress import with_progress

EXPLANATION = """\
auc: mean overlap with the true box. success: overlap above 0.5. recall: the box is on the wearer.
tracked: it claims to see the wearer. wrong: the share of those claims that are off the wearer.
The modes radio and vision are the controls: each sensor alone.
The scores are measured on a staged scene, with simulated video and simulated radio."""


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write everything.")] = Path(
        "crbtrack-demo"
    ),
    seconds: Annotated[float, typer.Option(min=1, max=20, help="Only this much of the scene.")] = 20.0,
    inputs_only: Annotated[bool, typer.Option("--inputs-only", help="Write the inputs, and stop.")] = False,
    tracker: Annotated[str, typer.Option(metavar="NAME", help="The tracker in every mode.")] = "eco",
    seed: Annotated[int, typer.Option(min=0, help="For the radio's and the cameras' noise.")] = 0,
) -> None:
    """Track a person past a look-alike in two simulated rooms, with and without the radio's help."""
    from crbtrack.demo.hall import FPS, INPUT_NAMES, POSES, write_inputs
    from crbtrack.io.own_files import own_files
    from crbtrack.simulation.footage import STARTS, labels_name, video_name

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
