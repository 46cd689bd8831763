from pathlib import Path

import pytest

from crbtrack.io.site_file import load_site


@pytest.fixture(scope="session")
def project():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def l_floor(project):
    return load_site(project / "examples" / "sites" / "l_floor.toml")
