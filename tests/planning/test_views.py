from dataclasses import replace

import numpy as np
import pytest

from crbtrack import planning
from crbtrack.geometry.building import Building, Wall
from crbtrack.geometry.camera import Camera
from crbtrack.radio.models import FunctionModel


def overhead(x, y, height_m, half_width_m):
    """Looks straight down, and sees a square of people's middles."""
    fov_deg = 2 * np.degrees(np.arctan(half_width_m / (height_m - 0.86)))
    return Camera.looking_at((x, y, height_m), (x, y, 0), (1000, 1000), fov_deg)


def test_coverage_and_blind_areas():
    site = replace(planning.room(20, 10), cameras={"a": overhead(5, 5, 9, 5), "b": overhead(9, 5, 9, 5)})
    seen = planning.coverage(site)
    assert (seen.seen_share, seen.seen_twice_share) == pytest.approx((0.7, 0.3), abs=0.01)
    assert [area.bounds for area in seen.blind_areas] == [pytest.approx((14, 0, 20, 10), abs=0.2)]
    for transparent, share in ((False, 0.6), (True, 0.7)):
        walled = replace(site, building=Building((Wall(((12, -9), (12, 19)), 3.0, transparent=transparent),)))
        assert planning.coverage(walled).seen_share == pytest.approx(share, abs=0.01)


def test_region_and_neighbours_from_far_overhead():
    site = replace(
        planning.room(60, 60),
        cameras={"up": overhead(30, 30, 5000, 30)},
        own_model=FunctionModel(lambda xy: xy, 2, sigma=0.5),
    )
    radius_m, person_m, px_a_metre = 0.5 * np.sqrt(5.991), 0.62, 1000 / 60
    found = planning.view(site, "up", "kcf", crowd_per_m2=0.1)
    assert found.region_width_px == pytest.approx((2 * radius_m + person_m) * px_a_metre, rel=0.01)
    grown_m2 = np.pi * radius_m**2 + 4 * radius_m * person_m + person_m**2
    assert found.region_over_window == pytest.approx(grown_m2 / (2 * person_m) ** 2, rel=0.02)
    assert found.neighbour_chance == pytest.approx(1 - np.exp(-0.1 * np.pi * radius_m**2), rel=0.04)


def test_a_camera_that_sees_no_floor():
    away = Camera.looking_at((-1, -1, 3), (-9, -9, 3), (640, 480), 60)
    site = replace(planning.on_grid(planning.room(10, 10, "uwb"), 4), cameras={"away": away})
    assert planning.view(site, "away").floor_share == planning.coverage(site).seen_share == 0
    assert planning.naming(site) is None
    plan = planning.make_plan(site, planning.Question(trials=planning.Trials(9), simulate="none"))
    assert "No camera sees any" in planning.plan_text(plan)


@pytest.mark.parametrize("camera", [(10, 10, 9, 8), (12, 12, 9, 8)])
def test_a_blind_ring_or_l_is_named_by_a_point_in_it(camera):
    site = replace(planning.room(20, 20), cameras={"up": overhead(*camera)})
    seen = planning.coverage(site)
    [area], [(x, y)] = seen.blind_areas, seen.blind_points_m
    assert area.area == pytest.approx(20**2 - 16**2, rel=0.1) and not area.contains(area.centroid)
    margin_m = 1 - 0.32  # half the ring's width, less a cell
    assert max(abs(x - camera[0]), abs(y - camera[1])) > 8 + margin_m
    assert margin_m < min(x, y) <= max(x, y) < 20 - margin_m
