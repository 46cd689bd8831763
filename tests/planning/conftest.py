from importlib import import_module
from pathlib import Path

import pytest

from crbtrack.io.site_file import load_site


@pytest.fixture(scope="session")
def project():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def l_floor(project):
    return load_site(project / "examples" / "sites" / "l_floor.toml")


@pytest.fixture
def short_walks(monkeypatch):
    """For a test of what is done with the filter's error, rather than of its size."""
    located = import_module("crbtrack.planning.located")
    monkeypatch.setattr(located, "WALK_S", 5.0)
    monkeypatch.setattr(located, "SETTLING_S", 2.0)
    yield
    located._located.cache_clear()
