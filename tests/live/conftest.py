import os
import subprocess
import sys

import pytest

from crbtrack.demo.hall import write_inputs
from crbtrack.io.site_file import load_site
from live.servers import program


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """A developer's proxy or passwords must play no part."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.endswith(("_USERNAME", "_PASSWORD")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def hall(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hall")
    write_inputs(folder, 2, office=False)
    return folder


@pytest.fixture(scope="session")
def site(hall):
    return load_site(hall / "site.toml")


@pytest.fixture(scope="session")
def h264(hall):
    """The middle camera's video, as a network camera would code it."""
    command = [program("ffmpeg"), "-i", hall / "middle.mp4", "-c:v", "libx264", "-preset", "ultrafast"]
    subprocess.run([*command, "-g", "5", hall / "h264.mp4"], check=True, capture_output=True)
    return hall / "h264.mp4"


@pytest.fixture
def stdin(monkeypatch, tmp_path):
    """Gives the text to the commands that run in this process, in an empty folder."""
    opened = []

    def give(text):
        (tmp_path / "stdin").write_text(text)
        opened.append((tmp_path / "stdin").open())
        monkeypatch.setattr(sys, "stdin", opened[-1])

    monkeypatch.chdir(tmp_path)
    yield give
    for file in opened:
        file.close()
