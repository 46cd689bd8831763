"""The `calibrate` commands that make a web page, or take what was saved from one."""

from pathlib import Path
from typing import Annotated

import typer

from crbtrack.errors import InputError
from crbtrack_calibration.camera_options import option

Page = Annotated[Path, option("FILE.html", "Where to write the page.")]


def register(calibrate: typer.Typer) -> None:
    calibrate.command()(trace)
    calibrate.command()(merge)
    calibrate.command()(click)


def trace(
    out: Page,
    pictures: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PICTURE...", help="The plan of each storey that has none yet, lowest first."),
    ] = None,
    site: Annotated[
        Path, option("SITE", "The site to open, or where it will be; site.toml unless given.")
    ] = Path("site.toml"),
) -> None:
    """Make a web page on which to trace a site from its floor plan."""
    from crbtrack_calibration.tracing.pages import write_trace_page

    if given := [path for path in pictures or () if path.suffix.lower() == ".toml"]:
        raise InputError(f"{given[0]} is not a picture. Give a site file as --site {given[0]}.")
    write_trace_page(site, pictures or [], out)
    print(f"Open {out} in a browser. Trace the plan, save, and run `crbtrack calibrate merge {site} FILE`.")


def merge(
    site: Annotated[Path, typer.Argument(metavar="SITE", help="The site file. It need not exist yet.")],
    saved: Annotated[Path, typer.Argument(metavar="FILE", help="What the tracing page saved.")],
) -> None:
    """Put what was traced into the site file, and keep all else that it holds."""
    from crbtrack_calibration.tracing.merging import merge_tracing

    print(*merge_tracing(site, saved), sep="\n")


def click(
    frame: Annotated[Path, typer.Argument(metavar="FRAME", help="An image, or a video for its first frame.")],
    out: Page,
    site: Annotated[Path | None, option("SITE", "Show this site's plan, to click places on it.")] = None,
) -> None:
    """Make a web page on which to click floor points."""
    from crbtrack_calibration.cameras.clicking import write_click_page
    from crbtrack_calibration.cameras.views import first_frame

    write_click_page(first_frame(frame), out, site)
    print(
        f"Open {out} in a browser. Click the points, save points.csv, and give it to `calibrate extrinsics`."
    )
