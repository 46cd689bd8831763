import os
import shutil

import pytest
from matplotlib.figure import Figure

from calibration_cameras.browser import Browser


@pytest.fixture
def quick_pictures(monkeypatch):
    """Figures are built but not rasterised, which takes most of a command's time."""
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium")) or os.name != "posix":
        pytest.skip("needs chromium on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()
