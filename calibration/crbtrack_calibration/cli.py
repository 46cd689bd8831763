"""Adds the calibration commands to `crbtrack`, through the `crbtrack.commands` entry point."""

import typer


def register(app: typer.Typer) -> None:
    calibrate = typer.Typer(help="Fit a site's cameras and radio.", no_args_is_help=True)
    app.add_typer(calibrate, name="calibrate")
