"""`crbtrack locate`."""

from pathlib import Path
from typing import Annotated

import typer

from crbtrack.cli.progress import with_progress


def register(app: typer.Typer) -> None:
    app.command()(locate)


def locate(
    site: Annotated[Path, typer.Argument(help="The site file.")],
    readings: Annotated[str, typer.Argument(help="The table of readings, or of a system's positions.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the positions.")],
    every: Annotated[float, typer.Option(metavar="SECONDS", help="The time between positions.")] = 1.0,
    method: Annotated[str, typer.Option(metavar="NAME", help="filter or paper.")] = "filter",
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Use the whole recording, not only the past.")
    ] = False,
) -> None:
    """Find each tag on the floor from radio alone, with a 95% region."""
    from crbtrack.io.readings_file import read_readings
    from crbtrack.io.site_file import load_site
    from crbtrack.io.writing import check_outputs, write_table
    from crbtrack.running import locating
    from crbtrack.running.outputs import POSITION_COLUMNS, position_row

    check_outputs([out], [site, readings])
    place = load_site(site)
    heard = read_readings(readings, place)
    locations = locating.locate(place, heard, every, method, smooth=smooth)
    write_table(out, POSITION_COLUMNS, map(position_row, with_progress(locations, "Locating")))
    print(f"Wrote {out}")
