import pytest
from matplotlib.figure import Figure


@pytest.fixture
def quick_pictures(monkeypatch):
    """Figures are built but not rasterised, which takes most of a command's time."""
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())
