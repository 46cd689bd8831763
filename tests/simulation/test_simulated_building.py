"""Walks, readings and video among walls and storeys."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import shapely

from crbtrack import Camera, Site, load_site
from crbtrack.geometry.building import Building, Floor, Stairs, Wall
from crbtrack.io.site_editor import save_site
from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.figures import Walker
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import Walk, random_walk

PLAN, STAIRS = shapely.box(0, 0, 12, 8), shapely.box(0, 0, 2, 3)
WALLS = (
    Wall(((6, 0), (6, 5)), 6.0, floor="ground"),  # with a door of 0.7 m
    Wall(((6, 5.7), (6, 8)), 6.0, floor="ground"),
    Wall(((0, 4), (9, 5), (9, 2)), 6.0, floor="first"),
)
FLOORS = (Floor("ground", PLAN), Floor("first", PLAN, 3.0, 12.0))
LEVEL = Anchor("a", (2, 2, 1), "rss", 1.0, -50.0, 2.0)
HOUSE = Site(
    anchors=(LEVEL,), building=Building(WALLS, floors=FLOORS, stairs=(Stairs(("ground", "first"), STAIRS),))
)


def standing(x, y, storey=None, seconds=1.0):
    return Walk([0, seconds], [(x, y)] * 2, storey)


def divided(*anchors, cameras=None, **wall):
    return Site(PLAN, anchors, cameras or {}, building=Building((Wall(((6, 0), (6, 8)), **wall),)))


@pytest.mark.parametrize("speed_m_s", [1.25, 4.0])
def test_walkers_use_doors_and_stairs_and_linger(speed_m_s):
    walk = random_walk(HOUSE, 1200, 3, speed_m_s)
    steps, storey = shapely.linestrings(np.stack([walk.xy_m[:-1], walk.xy_m[1:]], axis=1)), walk.storey[1:]
    for wall in WALLS:
        assert not shapely.intersects(
            shapely.LineString(wall.line_m), steps[storey == (wall.floor == "first")]
        ).any()
    assert shapely.covers(PLAN, steps).all() and shapely.length(steps).max() < 1.21 * speed_m_s * 0.05
    climbs = steps[np.diff(walk.storey) != 0]
    assert len(climbs) > 4 and shapely.covers(STAIRS, climbs).all()
    is_beyond_door = (walk.xy_m[:, 0] > 6) & (walk.storey == 0)
    visits = np.count_nonzero(np.diff(is_beyond_door)) / 2
    assert visits > 2 and 0.05 * is_beyond_door.sum() * speed_m_s / visits > 20  # thrice the way across


def test_a_room_with_no_door_is_never_left():
    sides = [set(random_walk(divided(), 60, seed).xy_m[:, 0] > 6) for seed in range(6)]
    assert {len(side) for side in sides} == {1} and set.union(*sides) == {True, False}


def test_a_level_loses_what_is_in_the_way_and_is_that_much_less_sure():
    walks = {"near": standing(4, 2, 0), "beyond": standing(10, 2, 0), "above": standing(2, 2, 1)}
    site = replace(HOUSE, anchors=tuple(replace(LEVEL, id=str(n), sigma=0.01) for n in range(400)))
    readings = simulate_readings(site, walks, 1, in_step=True)
    for tag, distance_m, loss_db in (("near", 2, 0), ("beyond", 8, 6), ("above", 3, 12)):
        first, second = readings.only(tag).value.reshape(2, -1)
        assert first.mean() == pytest.approx(-50 - 20 * np.log10(distance_m) - loss_db, abs=0.5)
        assert first.var() == pytest.approx(loss_db / 2, rel=0.2, abs=0.001)
        assert first == pytest.approx(second, abs=0.1)  # the doubt belongs to the place


def test_ranges_and_differences_get_noisier_behind_a_wall():
    places = {"near": (9, 4, 1), "far": (1, 4, 1), "reference": (2, 2, 1), "timed": (10, 6, 1)}
    kinds = ("range", "range", "tdoa", "tdoa")
    anchors = [Anchor(id_, at, kind, 0.1) for (id_, at), kind in zip(places.items(), kinds, strict=True)]
    readings = simulate_readings(divided(*anchors, loss_db=20), {"t": standing(8, 4, seconds=400)})
    spreads = [readings.value[readings.anchor == channel].std() for channel in range(4)]
    assert spreads == pytest.approx([0.1, 1.0, 0.0, np.hypot(0.1, 1.0)], rel=0.06)


@pytest.mark.parametrize(
    ("wall", "last_m"),
    [({"blocks": True}, 6), ({"loss_db": 6}, 2 + 12 * 10 ** (-6 / 20)), ({"loss_db": 0}, 12)],
)
@pytest.mark.parametrize("window_s", [0, 1])
def test_hearing_ends_at_a_wall_that_blocks_or_where_the_range_is_spent(wall, last_m, window_s):
    site, walk = (
        divided(replace(LEVEL, range_m=12.0, window_s=window_s), **wall),
        Walk([0, 10], [(2, 2), (12, 2)]),
    )
    readings = simulate_readings(site, {"t": walk}, 20, shadowing=Shadowing(1, 2.0))
    assert 2 + readings.time_s.max() == pytest.approx(last_m, abs=0.06)


def seen(site, walk):
    """The share of the pixels that the walker changes, and whether they have a label."""
    image, labels = Scene(site, {"w": Walker(walk)}).render("c", 0.5)
    return float((image != Scene(site, {}).render("c", 0.5)[0]).any(axis=-1).mean()), "w" in labels


def test_a_wall_hides_people_unless_it_is_glass_or_the_camera_hangs_on_it():
    inside, hung = ({"c": Camera.looking_at((x, 4, 2.5), (9, 4, 1), (160, 120), 70)} for x in (2, 5.9))
    share, _ = seen(Site(PLAN, cameras=inside), standing(9, 4))
    assert share > 0.005
    assert seen(divided(cameras=inside), standing(9, 4)) == (0, False)
    assert seen(divided(cameras=inside, transparent=True), standing(9, 4)) == (
        pytest.approx(share, rel=0.1),
        True,
    )
    for cameras, x_m in ((inside, 5), (hung, 9)):
        share, is_labelled = seen(divided(cameras=cameras), standing(x_m, 4))
        assert share > 0.02 and is_labelled


def test_a_building_is_simulated_in_plan_coordinates_with_floors(cli, tmp_path):
    camera = Camera.looking_at((1, 1, 5.5), (5, 2, 4), (160, 120), 70)
    save_site(replace(HOUSE, cameras={"c": camera}), site := tmp_path / "site.toml")
    assert seen(load_site(site), standing(5, 2, 0)) == (0, False)
    rows = [f"{time_s},{tag},5,2,{tag}" for tag in ("ground", "first") for time_s in (0, 0.2)]
    (walk := tmp_path / "walk.csv").write_text("\n".join(["time_s,tag,x_m,y_m,floor", *rows]))
    assert cli("simulate", site, "--walk", walk, "--out", tmp_path, "--video", "--bystanders", 0).status == 0
    [start] = csv.DictReader((tmp_path / "starts.csv").read_text().splitlines())
    x, y, w, h = (float(start[key]) for key in "xywh")
    assert start["tag"] == "first" and camera.project((5, 2, 3.86)) == pytest.approx(
        (x + w / 2, y + h / 2), abs=4
    )

    assert cli("simulate", site, "--out", tmp_path, "--tags", 8, "--seconds", 2).status == 0
    truth = list(csv.DictReader((tmp_path / "truth.csv").read_text().splitlines()))
    assert {row["floor"] for row in truth} == {"ground", "first"}
    assert all(PLAN.covers(shapely.Point(float(row["x_m"]), float(row["y_m"]))) for row in truth)
