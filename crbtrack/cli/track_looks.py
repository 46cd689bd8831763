"""`track --model`, `--gallery` and `--learn`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crbtrack.cli.live_options import refuse_options

if TYPE_CHECKING:
    from crbtrack.reid import Embedder

Gallery = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Name its people from their looks, if they wear no tag.")
]
Learn = Annotated[bool, typer.Option("--learn", help="Add the wearers' looks to the --gallery.")]


def embedder_here(given: Mapping[str, Any], has_video: bool) -> "Embedder | None":
    """Loaded once however many engines are made. With `--ray`, only a gallery needs it on this computer."""
    chosen = {"model": given["model"] is not None, "gallery": given["gallery"]}
    if not given["gallery"]:
        refuse_options("needs --gallery.", learn=given["learn"])
    if given["mode"] != "fused":
        refuse_options(f"goes with the fused mode, not the {given['mode']} mode.", **chosen)
    if not has_video:
        refuse_options("needs pictures: a camera with --video, and without --tracks.", **chosen)
    if not (given["gallery"] or (chosen["model"] and given["ray"] is None)):
        return None
    from crbtrack.perception.describing import crop_embedder

    return crop_embedder(given["model"])
