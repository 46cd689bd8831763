from contextlib import ExitStack

import pytest

from building import house
from crbtrack.serving import access, server
from crbtrack.serving.board import Board
from serving.visitor import Visitor


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in (access.TOKEN, access.NAMES, access.CERT):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return house.site(tmp_path_factory.mktemp("house"))


@pytest.fixture
def serve(site):
    """Starts a server on loopback. Returns its board, and a visitor."""
    with ExitStack() as stack:

        def start(site=site, source="recording", port=0, **environment):
            board = Board(site, list(site.cameras), source)
            given = {f"CRBTRACK_SERVE_{key.upper()}": value for key, value in environment.items()}
            address = stack.enter_context(server.serving(board, access.Access.of(str(port), given)))
            return board, Visitor(address)

        start.stop = stack.close
        yield start
