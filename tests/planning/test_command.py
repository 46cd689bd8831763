import csv
import json
import re
import subprocess
import sys

import pytest

from crbtrack import planning
from crbtrack.io.site_file import load_site

SQUARE = """# my own note
[area]
polygon_m = [[-6, -6], [6, -6], [6, 6], [-6, 6]]
[radio]
kind = "range"
sigma = 0.2
""" + "".join(
    f"[[anchor]]\nid = {json.dumps(name)}  # on the {x, y} pillar\nposition_m = [{x}, {y}, 1]\n"
    for name, x, y in [("=1+1", 5, 0), ("<script>$x^$", 0, 5), ("007", -5, 0), ("\x1b[2J", 0, -5)]
)
QUICK = ("--trials", 300, "--simulate", "none")


@pytest.fixture
def square(tmp_path):
    (tmp_path / "site.toml").write_text(SQUARE, encoding="utf-8")
    return tmp_path / "site.toml"


def rows_of(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out, parse_constant=pytest.fail)


def test_json_at_a_point_with_the_sites_own_anchors(cli, square):
    square.write_text(SQUARE.replace("sigma = 0.2", ""), encoding="utf-8")
    rows = rows_of(cli("plan", square, "--sigma", "0.1,0.3", "--at", "0,0", "--json"))
    assert [(row["anchors"], row["sigma"]) for row in rows] == [(4, 0.1), (4, 0.3)]
    for row in rows:
        assert row["bound_rmse_m"] == pytest.approx(row["sigma"])
        assert row["bound_mse_m2"] == pytest.approx(row["sigma"] ** 2)
        assert row["achieved_rmse_m"] == pytest.approx(row["sigma"], rel=0.05)


def test_a_room_needs_no_site_file(cli):
    rows = rows_of(cli("plan", "--room", "20x12", "--preset", "ble", "--json", *QUICK))
    assert [row["anchors"] for row in rows] == [4, 8, 16, 32]
    assert sorted(rows, key=lambda row: -row["achieved_rmse_m"]) == rows


def test_a_site_with_a_radio_but_no_anchors_yet(cli, square):
    square.write_text(SQUARE[: SQUARE.index("sigma")], encoding="utf-8")
    rows = rows_of(cli("plan", square, "--anchors", "1,8", "--sigma", "0.1", "--json", *QUICK))
    assert rows[0]["bound_rmse_m"] is rows[0]["achieved_rmse_m"] is None
    assert rows[1]["bound_rmse_m"] == pytest.approx(0.2 / 8**0.5, rel=0.15)


def test_a_target_is_answered_or_declared_out_of_reach(cli, square, short_walks):
    options = ("--target", 0.1, "--at", "0,0", "--rate-hz", 1, "--most-anchors", 18)
    (row,) = rows_of(cli("plan", square, *options, "--json", *QUICK))
    assert row["fewest_anchors_bound"] in (16, 17, 18)
    assert row["largest_sigma_bound"] == pytest.approx(0.1, rel=0.01)
    assert row["fewest_anchors_filter"] is None  # a walker gets further than that between two readings


@pytest.mark.filterwarnings("ignore:Glyph 27")
def test_the_files_of_a_placement(cli, square, tmp_path):
    out = tmp_path / "plan"
    options = ("--anchors", 6, "--sigma", "0.4,0.2", "--place", "mean", "--camera", "-6,-6,3:0,0", *QUICK)
    rows = rows_of(cli("plan", square, *options, "--json", "--out", out))
    assert square.read_text(encoding="utf-8") == SQUARE
    assert rows[0]["bound_rmse_m"] <= rows[0]["grid_bound_rmse_m"]
    assert json.loads((out / "plan.json").read_text(encoding="utf-8"))["sweep"] == rows

    text, site = (
        (out / "site-6-anchors.toml").read_text(encoding="utf-8"),
        load_site(out / "site-6-anchors.toml"),
    )
    assert "# my own note" in text and text.count("pillar") == 4
    assert site.anchors[:4] == load_site(square).anchors and list(site.cameras) == ["camera1"]
    assert planning.accuracy(site).bound.rmse_m == pytest.approx(rows[1]["bound_rmse_m"])  # at its own sigma

    with (out / "losses.csv").open(encoding="utf-8") as file:
        assert "'=1+1" in [row["lost_anchor"] for row in csv.DictReader(file)]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert re.findall("<h2>(.*?)</h2>", page)[:3] == [
        "Recommendation",
        "Assumptions",
        "Maps: 6 anchors at σ = 0.2 m",
    ]
    assert page.count(">RMSE (m)<") == page.count(">MSE (m²)<") > 0
    assert "\x1b" not in cli("plan", square, *QUICK).out
    links = re.findall(r'(?:src|href)="(.{5})', page)
    assert len(links) == 4 and set(links) == {"data:"}  # the icon, the map, a curve and the cameras

    again = cli("plan", out / "site-6-anchors.toml", "--anchors", 6, "--out", out, *QUICK)
    assert again.status == 2 and (out / "site-6-anchors.toml").read_text(encoding="utf-8") == text


def test_written_layouts_load_as_they_were_planned(square, l_floor, tmp_path):
    square.write_text(
        SQUARE.replace("sigma = 0.2", 'sigma = 0.2\nnoise = "student-t"\nbias_m = 2'), encoding="utf-8"
    )
    like = [planning.PRESETS[name].anchor for name in ("ble", "aoa")]
    for site, source in ((load_site(square), square), (l_floor, None)):
        for keep in (True, False):
            planned = planning.on_grid(site, 7, like, keep)
            planning.write_layout(planned, tmp_path / "new.toml", source)
            loaded = load_site(tmp_path / "new.toml")
            assert (loaded.anchors, loaded.building) == (planned.anchors, planned.building)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--sigma 3,,5", "--sigma takes numbers"),
        ("--sigma 3,-1", "above 0"),
        ("--sigma nan", "--sigma takes numbers"),
        ("--anchors 2.5", "whole numbers"),
        ("--anchors 4,100000", "1 to 512"),
        ("--at 1", "X,Y"),
        ("--at 50,0", "outside the area"),
        ("--spacing-m 0.00001", "limit is"),
        ("--trials 1000000000", "Trials"),
        ("--target 1 --share 90", "such as 0.9"),
        ("--preset bluetooth", "Choose from"),
        ("--sigma 1 --sigma-of aoa", "no anchor is of kind"),
        ("--tracker cstr", "csrt"),
        ("--camera 1,2", "--camera takes"),
        ("--place mean", "--replace"),
        ("--room 20x12", "one of the two"),
        ("--people 3 --wearers 4", "--wearers is from 1 to 3"),
        ("--people 3 --crowd 0.1", "not both"),
        ("--stay-s nan", "--stay-s is from"),
        ("--loss 20", "such as 0.2"),
    ],
)
def test_bad_options(cli, square, options, cause):
    outcome = cli("plan", square, *options.split())
    assert outcome.status == 2 and cause in outcome.err


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("[[wall]]\nline_m = [[0, 0], [1, 1]]", "[[wall]] 1: give its loss_db"),
        ("[[wall]]\nblocks = true", "[[wall]] 1: give line_m"),
        ("[[wall]]\noutline = true\nlos_db = 3", "loss_db"),
        ("[mounting]\nareas_m = [[[0, 0], [1, 1]]]", "[mounting]: areas_m"),
    ],
)
def test_bad_walls_and_mountings(cli, square, table, cause):
    square.write_text(SQUARE + table, encoding="utf-8")
    outcome = cli("plan", square)
    assert outcome.status == 2 and cause in outcome.err and "site.toml" in outcome.err


def test_planning_runs_without_opencv():
    code = (
        "import sys; sys.modules['cv2'] = None; from crbtrack.cli.main import main;"
        "main('plan --room 9x9 --preset uwb --anchors 3 --rate-hz 0.5 --trials 9 --people 1 --arrivals 1"
        " --stay-s 4 --fps 1'.split())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert done.returncode == 0 and b"Naming a wearer" in done.stdout
