"""`crbtrack reid`."""

import json
import logging
import math
from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli import reid_harvest, reid_link, reid_train
from crbtrack.cli.progress import with_progress
from crbtrack.cli.reid_options import Json, Model, NewPrior, Threshold, given
from crbtrack.errors import InputError

group = typer.Typer(no_args_is_help=True, help="Tell who is who across cameras and routers.")
group.command()(reid_link.link)
group.command()(reid_harvest.harvest)

GalleryFile = Annotated[Path, typer.Argument(metavar="GALLERY", help="The gallery's file.")]
ClipsFile = Annotated[Path, typer.Argument(metavar="CLIPS", help="A table of person,sensor,video,csi.")]


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="reid")


@group.command()
def enroll(
    path: GalleryFile,
    clips: ClipsFile,
    model: Model = None,
    max_entries: Annotated[
        int | None, typer.Option(min=1, help="The most vectors to hold.  [default: 100000]")
    ] = None,
) -> None:
    """Add named people's clips to a gallery, creating it if need be."""
    from crbtrack.io.atomic import check_writable
    from crbtrack.io.clips import read_clips
    from crbtrack.reid.gallery import Gallery
    from crbtrack.reid.loading import load_embedder
    from crbtrack.reid.resolver import Resolver
    from crbtrack.reid.sighting import Sighting
    from crbtrack.reid.storage import edit_gallery, load_gallery

    check_writable(path)
    rows, before = read_clips(clips), load_gallery(path) if path.exists() else Gallery()
    # The slow part comes before the lock, so that nobody waits for it.
    resolver = Resolver(before, load_embedder(model))
    gathered = [resolver.gather(Sighting.of_row(row)) for row in with_progress(rows, "Enrolling", len(rows))]
    with edit_gallery(path) as gallery:
        if gone := [row.person for row in rows if row.person in before and row.person not in gallery]:
            raise InputError(
                f"{path}: {gone[0]!r} was forgotten while these clips were being read, so nobody was "
                f"enrolled. Take their rows out of {clips}, or run this again to enrol them anew."
            )
        gallery.max_entries = max_entries or gallery.max_entries
        resolver = Resolver(gallery, resolver.embedder)
        for row, evidence in zip(rows, gathered, strict=True):
            resolver.enroll_evidence(row.person, evidence)
    print(
        f"Enrolled {len(rows)} clips. {path} holds {len(gallery.people)} people and {len(gallery)} vectors."
    )


@group.command()
def query(
    path: GalleryFile,
    clips: ClipsFile,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the first 20 clips' matches.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, max=20, help="How many matches to give for each clip.")] = 5,
    model: Model = None,
    threshold: Threshold = None,
    new_prior: NewPrior = None,
    as_json: Json = False,
) -> None:
    """Say who each clip is of: a known person, a new one, or unknown. The gallery is left as it is."""
    from crbtrack.io.clips import read_clips
    from crbtrack.reid.loading import load_embedder
    from crbtrack.reid.resolver import MOST_CONFLICT, Resolver
    from crbtrack.reid.sighting import Sighting
    from crbtrack.reid.storage import load_gallery

    rows = read_clips(clips, labelled=False)
    resolver = Resolver(
        load_gallery(path), load_embedder(model), **given(threshold=threshold, new_prior=new_prior)
    )
    answers = [
        (row, resolver.query(Sighting.of_row(row), top=top))
        for row in with_progress(rows, "Matching", len(rows))
    ]
    if picture:
        from crbtrack.reid.pictures import draw_matches

        draw_matches(picture, answers)
    if resolver.matcher.freshest < 0.25:
        logging.getLogger(__name__).warning(
            "The gallery has nothing recent to compare these clips with: CSI fades within an hour and looks "
            "within two days. Enrol again, or check that time_s is on one clock in both tables."
        )
    lines = [
        {
            "clip": str(row.video or row.csi),
            "status": answer.status,
            "person": answer.person,
            "probability": answer.probability,
            "new_probability": answer.new_probability,
            "conflict": answer.conflict,
            "matches": [
                match._asdict() | {"similarity": None if math.isnan(match.similarity) else match.similarity}
                for match in answer.matches
            ],
        }
        for row, answer in answers
    ]
    if as_json:
        print(json.dumps(lines))
        return
    for line, (_, answer) in zip(lines, answers, strict=True):
        matches = ", ".join(f"{match.person!r} {match.probability:.2f}" for match in answer.matches)
        who = f"{answer.status} {answer.person!r}" if answer.person else answer.status
        who += ", as its tag, video or CSI disagree" if answer.conflict > MOST_CONFLICT else ""
        print(f"{line['clip']!r}: {who}, p = {answer.probability:.2f}  ({matches})")


@group.command()
def people(path: GalleryFile, as_json: Json = False) -> None:
    """List who is in a gallery, and how much is stored about each."""
    from crbtrack.reid.storage import load_gallery

    gallery = load_gallery(path)
    lines = [
        {"person": person.name, "tag": person.tag, "vectors": count, "visits": len(person.visits)}
        for person, count in zip(gallery.people, gallery.vector_counts(), strict=True)
    ]
    text = (", ".join(f"{key} {value!r}" for key, value in line.items() if value != "") for line in lines)
    print(json.dumps(lines) if as_json else "\n".join(text))


@group.command()
def forget(path: GalleryFile, names: Annotated[list[str], typer.Argument(metavar="PERSON...")]) -> None:
    """Remove all that a gallery holds about these people."""
    from crbtrack.io.locking import locked
    from crbtrack.reid.storage import load_gallery, save_gallery

    path.parent.stat()  # or the lock would make a mistyped folder
    with locked(path):
        gallery = load_gallery(path)
        for name in dict.fromkeys(names):
            gallery.forget(name)
        save_gallery(gallery, path)
    print(f"{path} now holds {len(gallery.people)} people. The clips' own files are left as they are.")


@group.command()
def evaluate(
    gallery: Annotated[Path, typer.Option(metavar="CLIPS", help="The clips to search among.")],
    queries: Annotated[Path, typer.Option("--query", metavar="CLIPS", help="The clips to search for.")],
    model: Model = None,
    picture: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the CMC and ROC curves.")] = None,
    as_json: Json = False,
) -> None:
    """Score retrieval on labelled clips: mAP, mINP, CMC and ROC, within and across modalities."""
    from crbtrack.io.clips import read_clips
    from crbtrack.reid import evaluation
    from crbtrack.reid.loading import load_embedder

    known, asked = read_clips(gallery), read_clips(queries)
    evaluation.check_size(len(known), len(asked))
    results = evaluation.evaluate(
        with_progress(known, "Gallery", len(known)),
        with_progress(asked, "Queries", len(asked)),
        load_embedder(model),
    )
    if picture:
        from crbtrack.reid.pictures import draw_curves

        draw_curves(picture, results)
    summaries = {name: result.summary() for name, result in results.items()}
    headline = next(iter(summaries))
    if as_json:
        curves = {name: summaries[name] | {"cmc": results[name].cmc[:50].tolist()} for name in results}
        print(json.dumps({**summaries[headline], "modality": headline, "modalities": curves}))
        return
    print(f"{'query->gallery':<14}", *(f"{key:>7}" for key in summaries[headline]), sep="  ")
    for name, summary in summaries.items():
        cells = {
            k: "-" if v is None else f"{v:.3f}" if isinstance(v, float) else str(v)
            for k, v in summary.items()
        }
        print(f"{name:<14}", *(cell.rjust(max(len(key), 7)) for key, cell in cells.items()), sep="  ")


reid_train.register(group)
