"""Adds the calibration commands to `crbtrack`, through the `crbtrack.commands` entry point."""

import typer

from crbtrack_calibration import auto_commands, camera_commands, page_commands, radio_commands


def register(app: typer.Typer) -> None:
    calibrate = typer.Typer(help="Trace a site, and fit its cameras and radio.", no_args_is_help=True)
    app.add_typer(calibrate, name="calibrate")
    page_commands.register(calibrate)
    camera_commands.register(app, calibrate)
    auto_commands.register(calibrate)
    radio_commands.register(app, calibrate)
