"""The `crbtrack` command: gathers the subcommands and turns users' errors into exit status 2."""

import atexit
import gc
import io
import logging
import os
import sys
from importlib.metadata import entry_points, version
from typing import Annotated, Any

import typer

from crbtrack.cli import clips, demo, dwell, evaluate, locate, plan, reid, simulate, track
from crbtrack.cli.console import spell_out_missing_characters
from crbtrack.errors import InputError, SetupError
from crbtrack.screening import screen_error, screened

# Plain help spares the import of rich; tracebacks without locals cannot show a password.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"crbtrack {version('crbtrack')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Wireless-assisted visual tracking: a radio tag says who, the camera says where."""


for module in (demo, track, locate, dwell, clips, plan, simulate, evaluate, reid):
    module.register(app)
for plugin in entry_points(group="crbtrack.commands"):
    plugin.load()(app)


def main(arguments: list[str] | None = None) -> None:
    # Matrices and images here are small: a library's threads would only spin against the cameras' threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    atexit.register(gc.freeze)  # spares a last sweep of numba's objects
    bytes(2**24)  # once it has freed a block this large, glibc reuses frames' memory instead of unmapping it
    gc.set_threshold(50_000)  # at the usual 700, the collector keeps sweeping what imports and numba make
    spell_out_missing_characters()
    logging.basicConfig(format="crbtrack: %(message)s")
    try:
        sys.exit(app(arguments, prog_name="crbtrack", standalone_mode=False) or 0)
    except typer.TyperException as error:  # a usage error, which quotes what it did not expect
        usage: Any = error
        usage.show(shown := io.StringIO())
        print(screened(shown.getvalue()), end="", file=sys.stderr)
        sys.exit(usage.exit_code)
    except (InputError, SetupError) as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except Exception as error:
        screen_error(error)
        raise


def _refuse(message: str) -> None:
    print(f"crbtrack: {screened(message)}", file=sys.stderr)
    sys.exit(2)
