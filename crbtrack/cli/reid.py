"""`crbtrack reid`."""

import typer

from crbtrack.cli import reid_train

group = typer.Typer(no_args_is_help=True, help="Tell who is who across cameras and routers.")
reid_train.register(group)


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="reid")
