import json

import numpy as np
import pytest
import shapely

from crbtrack import Camera, Site, Video, load_site, read_readings
from crbtrack.io.readings_file import read_truth
from crbtrack.io.site_editor import save_site
from crbtrack.radio.anchors import Anchor


@pytest.fixture
def site(tmp_path):
    places = [(0, 0, 2.5), (10, 0, 2.5), (10, 8, 2.5), (0, 8, 2.5)]
    anchors = tuple(Anchor(f"a{n}", place, "range", 0.1) for n, place in enumerate(places))
    camera = Camera.looking_at((5, -6, 4), (5, 4, 1), (320, 180), 85)
    save_site(Site(shapely.box(0, 0, 10, 8), anchors, {"../door": camera}), tmp_path / "site.toml")
    return tmp_path / "site.toml"


def test_simulated_readings_locate_the_simulated_walk(cli, site, tmp_path):
    assert (
        cli(
            "simulate", site, "--out", tmp_path, "--tags", 2, "--seconds", 10, "--in-step", "--rate", 1
        ).status
        == 0
    )
    readings = read_readings(tmp_path / "readings.csv", load_site(site))
    assert (sorted(readings.tags), len(readings)) == (["tag1", "tag2"], 2 * 4 * 11)
    cli(
        "locate",
        site,
        tmp_path / "readings.csv",
        "--every",
        1,
        "--method",
        "paper",
        "--out",
        tmp_path / "p.csv",
    )
    [scores] = json.loads(
        cli("evaluate", tmp_path / "p.csv", "--truth", tmp_path / "truth.csv", "--json").out
    )
    assert 0.05 < scores["rmse_m"] < 0.2


def test_a_given_walk_is_followed_filmed_and_left_as_it_is(cli, site, tmp_path):
    text = "time_s,tag,x_m,y_m\n50,007,2,4\n52,007,4,4\n"
    (tmp_path / "truth.csv").write_text(text)
    outcome = cli(
        "simulate", site, "--walk", tmp_path / "truth.csv", "--out", tmp_path, "--video", "--bystanders", 0
    )
    assert "--video-start 50" in outcome.out
    assert (tmp_path / "truth.csv").read_text() == text
    [video], [labels] = tmp_path.glob("*door.mp4"), tmp_path.glob("*door-labels.txt")
    assert sum(1 for _ in Video(video)) == 20
    x, y, w, h = np.loadtxt(labels, delimiter=",")[10, 2:6]
    assert load_site(site).camera("../door").project((3, 4, 0.86)) == pytest.approx(
        (x + w / 2, y + h / 2), abs=3
    )
    assert (tmp_path / "starts.csv").read_text().splitlines()[1].startswith("007,../door,1,")


def test_its_own_files_are_replaced_and_a_users_never(cli, site, tmp_path):
    for seconds in (2, 3):
        assert cli("simulate", site, "--out", tmp_path, "--seconds", seconds).status == 0
    (tmp_path / "readings.csv").write_text("measured")
    outcome = cli("simulate", site, "--out", tmp_path, "--seconds", 4)
    assert outcome.status == 2 and "readings.csv" in outcome.err
    assert (tmp_path / "readings.csv").read_text() == "measured"
    assert read_truth(tmp_path / "truth.csv").time_s[-1] == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--loss", 20], "share"),
        (["--rate", "nan"], "rate"),
        (["--seconds", 1e9], "at most"),
        (["--seconds", 9000, "--rate", 1000], "limit"),
        (["--speed", 0], "speed"),
        (["--outage", "5"], "two rising times"),
        (["--shadowing-db", 3], "rss"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(cli, site, tmp_path, arguments, cause):
    outcome = cli("simulate", site, "--out", tmp_path / "out", *arguments)
    assert outcome.status == 2 and cause in outcome.err
    assert not (tmp_path / "out").exists()
