import time

import pytest

from crbtrack import load_site
from crbtrack.demo.hall import write_inputs

SITE = """
[area]
polygon_m = [[0, 0], [10, 0], [10, 8], [0, 8]]
[radio]
kind = "rss"
rss_at_1m_dbm = -50.0
path_loss_exponent = 3.0
sigma = 3.0
[[anchor]]
id = "a1"
position_m = [0, 0, 2.5]
[[anchor]]
id = "B8:27:EB:45:21:B4"
position_m = [10, 0, 2.5]
[[anchor]]
id = "000000000101"
position_m = [10, 8, 2.5]
[[anchor]]
id = "CD37"
kind = "range"
sigma = 0.1
position_m = [0, 8, 2.5]
[[anchor]]
id = "1495"
kind = "range"
sigma = 0.1
position_m = [5, 8, 2.5]
"""


@pytest.fixture
def saved(tmp_path):
    """Save some text exactly, and give its path."""

    def save(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return tmp_path / name

    return save


@pytest.fixture
def site(saved):
    return load_site(saved(SITE, "site.toml"))


@pytest.fixture(scope="session")
def hall(tmp_path_factory):
    """One second of the demo's inputs. Leave them as they are."""
    folder = tmp_path_factory.mktemp("hall")
    write_inputs(folder, seconds=1.0, office=False)
    return folder


@pytest.fixture
def in_berlin(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change its time zone")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()
