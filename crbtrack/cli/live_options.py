"""The options that `track` and `locate` share for live runs."""

from pathlib import Path
from typing import Annotated

import typer

from crbtrack.errors import InputError

MAY_BE_ADDRESSES = ("readings", "video", "publish")


def repeated(metavar: str, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help_text, show_default=False)


READINGS_HELP = "A file of readings, mqtt[s]://HOST[/TOPIC], - for standard input, or a recording."
Readings = Annotated[str, typer.Argument(help=READINGS_HELP)]
Publish = Annotated[
    list[str] | None, repeated("TARGET", "Send results to mqtt[s]://HOST/PREFIX, a JSON lines file, or -.")
]
Tags = Annotated[list[str] | None, repeated("ID", "Follow only these tags. A final * stands for any ending.")]
MaxTags = Annotated[
    int, typer.Option(metavar="N", max=2000, help="Live: the most tags at once, besides named ones.")
]
Record = Annotated[Path | None, typer.Option(metavar="DIR", help="Live: keep the inputs, to replay them.")]
RotateMinutes = Annotated[
    float | None,
    typer.Option(metavar="M", help="Live: begin new files this often. 60 by default; 0 is never."),
]
KeepDays = Annotated[
    float | None, typer.Option(metavar="N", help="Live: delete results and recordings that are older.")
]
Seconds = Annotated[float | None, typer.Option(metavar="S", help="Live: stop after this long.")]
Serve = Annotated[
    bool, typer.Option("--serve", help="Show the run on a web page. A recording plays at its own pace.")
]
Listen = Annotated[
    str | None, typer.Option(metavar="[HOST:]PORT", help="Where to serve it, if not at 127.0.0.1:8765.")
]
CaFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Trust this authority for TLS (PEM).")]
ClientCert = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A certificate and its key, for the broker (PEM).")
]


def check_arguments(context: typer.Context) -> None:
    """Refuse options that do not go together, and an address where it would name a file."""
    from crbtrack.io.live.addresses import is_address

    for name, value in context.params.items():
        texts = map(str, value if isinstance(value, list | tuple) else [value])
        if name not in (*MAY_BE_ADDRESSES, "tag", "tracker_option", "listen", "ray") and any(
            map(is_address, texts)
        ):
            shown = "SITE" if name == "site" else f"--{name.replace('_', '-')}"
            raise InputError(f"{shown} cannot be an address. Results are sent on with --publish.")
    given = context.params
    if not (given["out"] or given["publish"] or given.get("events") or given["serve"]):
        raise InputError("Say where the results go, with --out or --publish, or watch them with --serve.")
    if not given["serve"]:
        refuse_options("needs --serve.", listen=given["listen"])
    if not given["out"]:
        refuse_options("needs --out.", render=given.get("render"))
    if given["readings"] != "-" and not is_address(given["readings"] or ""):
        live_only = {
            name: given.get(name) for name in ("record", "seconds", "latency", "rotate_minutes", "keep_days")
        }
        refuse_options("is for live readings, from mqtt://HOST/TOPIC or standard input.", **live_only)
    if given["seconds"] is not None and not given["seconds"] > 0:
        raise InputError(f"--seconds is above 0, not {given['seconds']:g}.")


def refuse_options(why: str, **given: object) -> None:
    for name, value in given.items():
        if value or type(value) is float:
            raise InputError(f"--{name.replace('_', '-')} {why}")
