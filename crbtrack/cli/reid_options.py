"""Options that the `crbtrack reid` commands share."""

from typing import Annotated

import typer

Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="An appearance model: a folder from `reid train`, an ONNX file, a Hugging Face OWNER/NAME, or "
        "your own as module:attribute.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="P", help="The probability needed to name a person.  [default: 0.8]"),
]
NewPrior = Annotated[
    float | None,
    typer.Option(metavar="P", help="The share of sightings expected to be of new people.  [default: 0.5]"),
]


def given(**options: float | None) -> dict:
    """The options that were set, so that the library keeps the defaults."""
    return {name: value for name, value in options.items() if value is not None}
