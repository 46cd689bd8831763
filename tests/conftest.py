"""Fixtures that every test folder shares."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from calibration_cameras.browser import Browser
from crbtrack.cli.main import main

for library in ("OPENBLAS", "OMP"):  # tests run side by side
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def real_data():
    """The folder of public recordings, which is not part of the project."""
    folder = Path(os.environ.get("CRBTRACK_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public recordings: set CRBTRACK_DATA to their folder")
    return folder


@pytest.fixture
def cli(capsys, caplog):
    """Run a `crbtrack` command in this process. Logged warnings count as standard error."""

    def run(*arguments):
        capsys.readouterr()
        caplog.clear()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return Outcome(stop.value.code or 0, out, "".join(f"{line}\n" for line in caplog.messages) + err)

    return run


@pytest.fixture
def keep():
    """Stops a server, client or command when the test ends."""
    kept = []
    yield lambda thing: kept.append(thing) or thing
    for thing in reversed(kept):
        thing.stop()


@pytest.fixture(scope="session")
def demo_inputs(tmp_path_factory):
    """The first seconds of the demo's inputs. Copy the folder before changing anything in it."""
    from crbtrack.demo.hall import write_inputs

    folder = tmp_path_factory.mktemp("demo-inputs")
    write_inputs(folder, 5)
    return folder


@pytest.fixture(scope="module")  # or one file's unsaved page would ask its question in the next
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium")) or os.name != "posix":
        pytest.skip("needs chromium on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()
