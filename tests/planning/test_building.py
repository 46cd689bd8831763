"""Planning for several storeys."""

import csv
import json
import math
from dataclasses import replace

import numpy as np
import pytest
import shapely

from crbtrack import Camera, Site, load_site, planning
from crbtrack.geometry.building import Building, Floor, Mounting
from crbtrack.io.site_editor import save_site
from crbtrack.radio.anchors import Anchor

FLOORS = (Floor("ground", shapely.box(0, 0, 20, 10)), Floor("$first$", shapely.box(0, 0, 10, 10), 3.0, 20.0))
CROSS = [(1, 5), (9, 5), (5, 1), (5, 9)]
ANCHORS = tuple(Anchor(f"g{n}", (x, y, 1.0), "range", 0.01) for n, (x, y) in enumerate(CROSS))
HOUSE = Site(anchors=ANCHORS, building=Building(floors=FLOORS))
QUICK = ("--trials", 500, "--simulate", "none")


@pytest.fixture
def house(tmp_path):
    save_site(HOUSE, tmp_path / "site.toml")
    return tmp_path / "site.toml"


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_anchors_below_count_through_the_slab(cli, house):
    # Upstairs, 20 dB make sigma ten times as large, and 4 m of each 5 m path are along the plan.
    for floor, expected_m in (("ground", 0.01), ("$first$", 0.1 * 5 / 4)):
        [row] = json.loads(cli("plan", house, "--at", "5,5", "--floor", floor, "--json", *QUICK).out)
        assert row["bound_rmse_m"] == pytest.approx(expected_m)
        assert row["achieved_rmse_m"] == pytest.approx(expected_m, rel=0.15)
    bounds = planning.bound_map(HOUSE, 2.0, floor="$first$")
    assert (bounds.x_m[2], bounds.y_m[2], bounds.rmse_m[2, 2]) == pytest.approx((5, 5, 0.125))


def test_a_fix_on_the_wrong_floor_is_counted_but_errs_only_on_the_plan():
    midway = tuple(replace(anchor, position_m=(*anchor.position_m[:2], 2.5)) for anchor in ANCHORS)
    floors = (FLOORS[0], replace(FLOORS[1], loss_db=0.0))
    site = Site(anchors=midway, building=Building(floors=floors))  # the two floors are mirror images
    found = [planning.accuracy(site, at_m=(5, 5, floor.id), trials=planning.Trials(500)) for floor in floors]
    assert sum(row.achieved.right_floor_share for row in found) == pytest.approx(1, abs=0.1)
    assert [row.achieved.rmse_m for row in found] == pytest.approx(
        [0.01 * math.hypot(4, 1.5) / 4] * 2, rel=0.15
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--at", "5,5"], "--floor: Say which floor"),
        (["--at", "5,5", "--floor", "grund"], "ground"),
        (["--at", "15,5", "--floor", "$first$"], "outside floor"),
        (["--floor", "ground"], "goes with --at"),
    ],
)
def test_a_point_needs_its_floor(cli, house, arguments, cause):
    outcome = cli("plan", house, *arguments)
    assert outcome.status == 2 and cause in outcome.err


def test_new_anchors_hang_over_their_own_floor_and_stay_on_it():
    def heights(site):
        assert all(
            FLOORS[a.position_m[2] >= 4].polygon.covers(shapely.Point(a.position_m)) for a in site.anchors
        )
        return sorted(anchor.position_m[2] for anchor in site.anchors)

    assert heights(grid := planning.on_grid(HOUSE, 9)) == [1.0] * 6 + [4.0] * 3
    assert heights(planning.on_grid(grid, 3)) == [1.0, 1.0, 4.0]
    assert heights(planning.on_grid(HOUSE, 6, keep=True)) == [1.0] * 4 + [4.0] * 2
    tall = replace(HOUSE, building=HOUSE.building._replace(mounting=Mounting(3.5, ((2, 2), (18, 2)))))
    assert heights(planning.on_grid(tall, 3)) == [2.9, 3.5, 6.5]  # the first is under a ceiling
    open_slab = Building(floors=(FLOORS[0], replace(FLOORS[1], loss_db=0.0)))
    placed = planning.place_anchors(replace(HOUSE, building=open_slab), 9, keep=False, effort=0.02)
    assert heights(placed) == heights(grid) and placed.anchors != grid.anchors


def test_a_camera_upstairs_sees_its_own_floor_alone():
    camera = Camera.looking_at((5, 5, 30), (5, 5, 0), (600, 600), 90)
    site = replace(HOUSE, cameras={"c": camera})
    seen = planning.coverage(site)
    assert seen.seen_share == pytest.approx(1 / 3, abs=0.01) == planning.view(site, "c").floor_share
    assert seen.blind_floors == ["ground"] and seen.blind_areas[0].bounds == pytest.approx(
        (0, 0, 20, 10), abs=0.1
    )
    [blind] = planning.coverage(replace(site, cameras={"c": replace(camera, floor="ground")})).blind_areas
    assert blind.bounds == pytest.approx((0, 0, 10, 10), abs=0.1)


def test_the_files_have_each_floor_on_the_plan(cli, house, tmp_path):
    arguments = ["--anchors", 9, "--camera", "0,0,5.5:5,5", *QUICK, "--spacing-m", 1]
    out = tmp_path / "plan"
    assert cli("plan", house, *arguments, "--out", out).status == 0
    cells = [(float(row["x_m"]), row["floor"]) for row in rows_of(out / "map.csv")]
    assert len(cells) == 300 and max(x for x, floor in cells if floor == "$first$") == 9.5
    ground, first = (float(row["bound_rmse_m"]) for row in rows_of(out / "floors.csv"))
    [whole] = rows_of(out / "sweep.csv")
    assert float(whole["bound_rmse_m"]) == pytest.approx(np.sqrt((2 * ground**2 + first**2) / 3), rel=0.03)
    assert (out / "report.html").read_text().count('alt="Floor &quot;$first$&quot;') == 2
    site = load_site(out / "site-9-anchors.toml")
    assert site.camera("camera1").project((5, 5, 4)) == pytest.approx((960, 540), abs=1)
