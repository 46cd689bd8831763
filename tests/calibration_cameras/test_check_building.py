from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from shapely import box

from crbtrack.geometry.building import Building, Floor, Picture, Stairs, Wall, Zone
from crbtrack.geometry.camera import Camera
from crbtrack.io.site_editor import save_site
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site
from crbtrack_calibration.check.grid_overlay import GRID, WALL, draw_grid
from crbtrack_calibration.check.site_checks import check_site

FLOORS = (Floor("down", box(0, 0, 10, 8)), Floor("up", box(0, 0, 10, 8), 3.0, 12.0))
DOORED, CLOSED = (Wall(((6, 0), (6, y)), 4.0, floor="up") for y in (7, 7.8))
STAIRS = Stairs(("down", "up"), box(0, 6, 2, 8))
BUILDING = Building((DOORED,), floors=FLOORS, stairs=(STAIRS,), zones=(Zone("den", box(6, 0, 10, 8), "up"),))
PLACES_M = [(x, y, z) for z in (2.5, 5.5) for x, y in [(0, 0), (10, 0), (5, 7)]]
ANCHORS = tuple(Anchor(f"a{n}", place, "range", 0.1) for n, place in enumerate(PLACES_M))


def looking(eye_m, target_m):
    return Camera.looking_at(eye_m, target_m, (640, 480), 70)


CAMERA = looking((0.5, 3, 5.7), (6, 3, 3))
SITE = Site(anchors=ANCHORS, cameras={"hall": CAMERA}, building=BUILDING)


def built(**change):
    return replace(SITE, building=BUILDING._replace(**change))


def with_anchor(*position_m):
    return replace(SITE, anchors=(*ANCHORS, Anchor("odd", position_m, "range", 0.1)))


def with_camera(camera):
    return replace(SITE, cameras={"hall": camera})


def test_a_sound_building_is_summed_up_by_storey(cli, tmp_path, quick_pictures):
    save_site(SITE, tmp_path / "site.toml")
    done = cli("check", tmp_path / "site.toml")
    assert done.status == 0 and "Doubt" not in done.out and "To do" not in done.out
    assert "Floor 'up' at z = 3 m: 80.0 m2, anchors 3, walls 1, zones 1, cameras 1" in done.out
    assert "2.70 m above the floor" in done.out


@pytest.mark.parametrize(
    ("site", "words"),
    [
        (built(walls=(CLOSED,)), "walls close off 30 m2 around (8."),
        (built(walls=(DOORED, Wall(((6, 3), (6, 1)), floor="up"))), "on each other at (6.0, 2.0)"),
        (built(stairs=()), "floor 'up': no [[stairs]] lead there from 'down'"),
        (built(zones=(Zone("den", box(6.5, 0, 14.5, 8), "up"),)), "zone 'den': 50% of it is off its floor"),
        (
            built(floors=(replace(FLOORS[0], picture=Picture(Path("lost.png"), (0, 0, 1, 1))), FLOORS[1])),
            "lost.png: the picture cannot be read",
        ),
        (replace(SITE, anchors=ANCHORS[:3]), "floor 'up' has no anchors"),
        (with_anchor(6, 2, 5), "anchor 'odd': position_m is on a wall's line"),
        (with_anchor(3, 2, -1), "anchor 'odd': position_m is under floor 'down'"),
        (with_anchor(3, 2, 3), "anchor 'odd': position_m is in the slab of floor 'up'"),
        (with_camera(replace(looking((1, 3, 2.7), (6, 3, 0)), floor="up")), "0.30 m under the floor"),
        (with_camera(looking((5.2, 3, 5.7), (10, 3, 5))), "walls hide all the floor that it faces"),
        (
            Site(box(0, 0, 10, 8), ANCHORS[:3], building=Building((Wall(((6, 1), (6, 400)), 4.0),))),
            "a wall reaches to (6, 400), 392 m from the area",
        ),
    ],
)
def test_each_slip_is_the_first_finding(site, words):
    assert words in str(check_site(site)[0])


@pytest.mark.parametrize(
    "site",
    [
        built(walls=(CLOSED,), stairs=(STAIRS, Stairs(("down", "up"), box(8, 0, 10, 2)))),
        built(walls=(DOORED, Wall(tuple(box(0.1, 0.1, 9.9, 7.9).exterior.coords), 9.0, floor="down"))),
        built(walls=(DOORED, Wall(tuple(box(0, 0, 10, 8).exterior.coords), 9.0, floor="down"))),
        with_anchor(6, 2, 2.5),
    ],
    ids=["a room with its own stairs", "an outer wall traced inside", "anchors on it", "under a wall"],
)
def test_these_are_sound(site):
    assert check_site(site) == []


def test_a_repair_upstairs_is_in_the_buildings_coordinates():
    findings = check_site(with_camera(replace(CAMERA, R=CAMERA.R.T, T_m=CAMERA.position_m)))
    assert "upright at (0.50, 3.00, 5.70) m" in findings[-1].text


def test_the_grid_ends_at_the_foot_of_a_wall():
    axes, upstairs = Figure().subplots(), SITE.on_floor("up")
    draw_grid(axes, upstairs.camera("hall"), upstairs)
    grid, (foot, *_) = (
        [one.get_xydata() for one in axes.lines if one.get_color() == c] for c in (GRID, WALL)
    )
    grid_m, foot_m = (CAMERA.back_project(pixels, 3.0) for pixels in (np.vstack(grid), foot))
    assert np.nanmax(grid_m[grid_m[:, 1] < 7, 0]) == pytest.approx(6, abs=0.05)
    assert np.abs(foot_m[:, 0] - 6).max() < 1e-6
