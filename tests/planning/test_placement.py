from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from crbtrack import planning
from crbtrack.errors import InputError
from crbtrack.geometry.building import Building, Mounting, Wall
from crbtrack.geometry.floor import random_points
from crbtrack.planning.layouts import with_anchors_at
from crbtrack.planning.links import Links, edge_points, floor_points
from crbtrack.radio.fisher import fisher_information


def places(site):
    return np.array([anchor.position_m for anchor in site.anchors])


def mounted(site, **keys):
    return replace(site, building=site.building._replace(mounting=Mounting(**keys)))


def test_placement_lowers_the_worst_bound_by_a_quarter_among_walls(l_floor):
    unseen = floor_points(l_floor.area, 17_000)
    grid, placed = (
        planning.on_grid(l_floor, 16, goal="worst"),
        planning.place_anchors(l_floor, 16, "worst", effort=0.3),
    )
    assert Links(placed).spread(unseen).worst_m < 0.75 * Links(grid).spread(unseen).worst_m
    assert shapely.contains_xy(l_floor.area, *places(placed)[:, :2].T).all()


@pytest.mark.parametrize(
    ("radio", "count", "goal"), [("uwb", 4, "worst"), ("tdoa", 5, "mean"), ("aoa", 3, "mean")]
)
def test_even_a_search_cut_short_is_never_worse_than_the_grid(radio, count, goal):
    room = planning.room(10, 10, radio)
    layouts = planning.place_anchors(room, count, goal, effort=0), planning.on_grid(room, count, goal=goal)
    placed, grid = (Links(layout).spread() for layout in layouts)
    assert placed.rank(goal) <= grid.rank(goal)


@pytest.mark.parametrize(("radio", "goal"), [("paper", "mean"), ("paper", "worst"), ("aoa", "worst")])
def test_the_search_is_within_2_percent_of_exhaustive(radio, goal):
    room = replace(planning.room(12, 8, radio), building=Building((Wall(((6, 0), (6, 5)), 5.0),)))
    spots, points = (
        random_points(room.area, 14, np.random.default_rng(3)).round(3),
        np.vstack([floor_points(room.area, 1500), edge_points(room.area)]),
    )
    links = Links(with_anchors_at(room, spots, [room.default_anchor]))
    each = np.array(
        [fisher_information(links.model, points, links.counts(points) * one) for one in np.eye(14)]
    )

    def cost(chosen):
        xx, xy, _, yy = each[list(chosen)].sum(axis=0).reshape(-1, 4).T
        return np.sqrt((np.mean if goal == "mean" else np.max)((xx + yy) / (xx * yy - xy**2)))

    placed = planning.place_anchors(mounted(room, points_m=tuple(map(tuple, spots))), 4, goal, effort=0.5)
    chosen = [spots.tolist().index(place) for place in places(placed)[:, :2].tolist()]
    assert cost(chosen) <= 1.02 * min(map(cost, combinations(range(14), 4)))


def test_existing_anchors_stay_and_new_ones_go_only_where_allowed():
    site = planning.on_grid(planning.room(20, 12, "ble"), 3)
    site = mounted(site, height_m=3.2, lines_m=(((1, 6), (9, 6)),), areas_m=(((15, 1), (19, 1), (19, 4)),))
    allowed = shapely.LineString([(1, 6), (9, 6)]) | shapely.Polygon([(15, 1), (19, 1), (19, 4)])
    placed = planning.place_anchors(site, 7, effort=0.05)
    assert placed.anchors[:3] == site.anchors
    assert len(placed.channels) == len(np.unique(places(placed), axis=0)) == 7
    assert shapely.distance(allowed, shapely.points(places(placed)[3:, :2])).max() < 1e-3
    assert (places(placed)[3:, 2] == 3.2).all()
    with pytest.raises(InputError, match="kept and counted"):
        planning.place_anchors(site, 2)
    with pytest.raises(InputError, match="2 free places"):
        planning.place_anchors(mounted(site, points_m=((1, 1), (2, 2))), 6)


def test_anchors_on_walls_are_beside_them(l_floor):
    walls = shapely.union_all([shapely.LineString(wall.line_m) for wall in l_floor.building.walls])
    gaps = shapely.distance(
        walls, shapely.points(places(planning.on_grid(mounted(l_floor, on_walls=True), 20)))
    )
    assert gaps.min() > 0.05 and gaps.max() < 0.15


@given(st.integers(1, 40), st.integers(0, 1000))
def test_a_grid_fits_any_floor(count, seed):
    rng = np.random.default_rng(seed)
    angles, radii = np.linspace(0, 2 * np.pi, 9, endpoint=False), rng.uniform(3, 20, (9, 1))
    floor = shapely.Polygon(radii * np.column_stack([np.cos(angles), np.sin(angles)])) - shapely.box(
        -1, -1, 1, 1
    )
    grid = planning.on_grid(replace(planning.room(1, 1, "uwb"), polygon=floor), count)
    assert len(np.unique(places(grid), axis=0)) == count
    assert shapely.contains_xy(floor, *places(grid)[:, :2].T).all()


def test_a_mix_keeps_its_proportions_and_each_loss_is_the_bound_without_that_anchor(l_floor):
    like = [planning.PRESETS[name].anchor for name in ("ble", "tdoa", "ble", "tdoa", "aoa")]
    site = planning.on_grid(planning.on_grid(l_floor, 5, like), 10)
    assert sorted(anchor.kind for anchor in site.anchors) == ["aoa"] * 2 + ["rss"] * 4 + ["tdoa"] * 4
    for loss in planning.anchor_losses(site):
        rest = replace(site, anchors=tuple(anchor for anchor in site.anchors if anchor.id != loss.anchor))
        assert vars(loss.bound) == pytest.approx(vars(Links(rest).spread()), rel=0.01)
