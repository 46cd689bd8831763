"""`crbtrack evaluate`."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.pairs import parse_pairs
from crbtrack.errors import InputError


def register(app: typer.Typer) -> None:
    app.command()(evaluate)


def evaluate(
    runs: Annotated[
        list[Path], typer.Argument(help="Folders that `track` wrote, or tables of tracks or of positions.")
    ],
    labels: Annotated[
        list[str] | None,
        typer.Option(metavar="CAMERA=FILE", help="True boxes, as a MOT file; once a camera."),
    ] = None,
    starts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The run's first boxes: they show each wearer, and begin the scoring."
        ),
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="TAG=ID[,ID]", help="The label id of a tag's wearer.")
    ] = None,
    tags: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same, as a table with the columns id and tag.")
    ] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="True floor positions.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the plots here.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a list with an object for each run.")
    ] = False,
) -> None:
    """Score runs side by side: boxes against labels, and positions against the truth."""
    from crbtrack.evaluation.positioning import score_positions
    from crbtrack.evaluation.report import plot_positions, plot_tracks, score_table
    from crbtrack.evaluation.track_rows import read_tracks
    from crbtrack.evaluation.tracking import score_tracks
    from crbtrack.evaluation.wearers import read_first_boxes, read_wearers
    from crbtrack.io.readings_file import read_truth_and_floors
    from crbtrack.io.tables import read_mot
    from crbtrack.io.unlisted_files import check_picture

    if not labels and not truth:
        raise InputError("Give something to score against: --labels CAMERA=FILE, --truth FILE, or both.")
    for name, wanted in (("tracking.png", labels), ("positioning.png", truth)):
        if out and wanted:
            check_picture(out / name)
    tables: list[dict[str, dict[str, float]]] = []
    if labels:
        boxes = score_tracks(
            {str(run): read_tracks(run / "tracks.csv" if run.is_dir() else run) for run in runs},
            {camera: read_mot(path) for camera, path in parse_pairs("--labels", labels).items()},
            (read_wearers(tags) if tags else {}) | _parse_ids(parse_pairs("--tag", tag)),
            read_first_boxes(starts) if starts else (),
        )
        tables.append({name: score.summary() for name, score in boxes.items()})
    if truth:
        walks, floors = read_truth_and_floors(truth)
        places = {
            str(run): score_positions(run / "positions.csv" if run.is_dir() else run, walks, floors)
            for run in runs
        }
        tables.append({name: score.summary() for name, score in places.items()})
    if out and labels:
        plot_tracks(boxes, out / "tracking.png")
    if out and truth:
        plot_positions(places, out / "positioning.png")
    if as_json:
        scores = [
            {"run": run}
            | {k: None if math.isnan(v) else v for table in tables for k, v in table[run].items()}
            for run in tables[0]
        ]
        print(json.dumps(scores, indent=2))
    else:
        print("\n\n".join(map(score_table, tables)))


def _parse_ids(texts: dict[str, str]) -> dict[str, set[int]]:
    try:
        return {tag: set(map(int, text.split(","))) for tag, text in texts.items()}
    except ValueError:
        raise InputError(
            "--tag takes TAG=ID, where ID is a whole number from the labels' second column."
        ) from None
