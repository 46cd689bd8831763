"""Ellipses, floor polygons, boxes and search regions, against Monte Carlo, SciPy and shapely."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box, iou, start_box
from crbtrack.geometry.ellipse import Ellipse, chi_square
from crbtrack.geometry.floor import confine, grid_points, inside, random_points
from crbtrack.geometry.search_region import SearchRegion
from geometry.example_cameras import between

L_WITH_HOLE = shapely.Polygon(
    [(0, 0), (10, 0), (10, 4), (4, 4), (4, 9), (0, 9)], [[(1, 1), (3, 1), (3, 3), (1, 3)]]
)
AREAS = [
    shapely.box(0, 0, 10, 6),
    L_WITH_HOLE,
    shapely.union(shapely.box(0, 0, 2, 2), shapely.box(5, 5, 9, 7)),
]
XY_M = np.random.default_rng(0).uniform(-5, 15, (300, 2))
boxes = st.builds(Box, between(-50, 50), between(-50, 50), between(1, 80), between(1, 80))
roots = st.builds(
    lambda a, b, c: np.array([[a, 0], [b, c]]), between(0.1, 4), between(-4, 4), between(0.1, 4)
)


@given(between(0.01, 0.99))
def test_the_quantile_is_scipys(level):
    assert chi_square(level) == pytest.approx(chi2.ppf(level, 2))


@pytest.mark.parametrize("level", [0, 1, 95, np.nan])
def test_an_impossible_level_is_refused(level):
    with pytest.raises(InputError, match="between 0 and 1"):
        chi_square(level)


@given(roots, st.sampled_from([0.5, 0.9, 0.95, 0.99]))
def test_an_ellipse_and_its_polygon_hold_their_level(root, level):
    count = 10_000
    points = [3, -2] + np.random.default_rng(0).normal(size=(count, 2)) @ root.T
    ellipse = Ellipse(np.array([3.0, -2]), root @ root.T, level)
    expected = pytest.approx(level, abs=4 * np.sqrt(level * (1 - level) / count))
    assert ellipse.contains(points).mean() == expected
    assert shapely.contains_xy(ellipse.polygon(), *points.T).mean() == expected
    area_m2 = np.pi * chi2.ppf(level, 2) * np.linalg.det(root)
    assert ellipse.area_m2 == pytest.approx(area_m2) and ellipse.polygon().area == pytest.approx(area_m2)


def test_a_flat_ellipse_has_no_area():
    along = np.array([np.cos(0.7), np.sin(0.7)])
    ellipse = Ellipse(np.zeros(2), np.outer(along, along) - 1e-17 * np.eye(2) * 20)
    assert ellipse.area_m2 == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("area", AREAS)
def test_inside_and_confine_agree_with_shapely(area):
    points = shapely.points(XY_M)
    np.testing.assert_array_equal(inside(area, XY_M), shapely.intersects(area, points))
    nearest = shapely.get_coordinates(shapely.shortest_line(area, points))[::2]
    np.testing.assert_allclose(confine(area, XY_M), nearest, atol=1e-9)


def test_confining_leaves_a_missing_point_missing_and_its_input_alone():
    given_m = np.array([[np.nan, np.nan], [-1.0, 2]])
    np.testing.assert_array_equal(confine(L_WITH_HOLE, given_m), [[np.nan, np.nan], [0, 2]])
    assert given_m[1, 0] == -1


@pytest.mark.parametrize("area", AREAS)
def test_grid_and_random_points_cover_the_area_evenly(area):
    grid, drawn = grid_points(area, 0.1), random_points(area, 5000, np.random.default_rng(0))
    assert len(grid) * 0.1**2 == pytest.approx(area.area, rel=0.01) and len(drawn) == 5000
    for points in (grid, drawn):
        assert shapely.intersects_xy(area, *points.T).all()
        np.testing.assert_allclose(points.mean(axis=0), area.centroid.coords[0], atol=0.15)


def rectangle(box):
    return shapely.box(box.x, box.y, box.x + box.w, box.y + box.h)


@given(boxes, boxes)
def test_iou_is_shapelys(first, second):
    a, b = rectangle(first), rectangle(second)
    assert iou(first, second) == pytest.approx(a.intersection(b).area / a.union(b).area, abs=1e-9)


@given(boxes)
def test_clipping_is_shapelys(box):
    expected = rectangle(box).intersection(shapely.box(0, 0, 40, 30)).area
    assert np.prod(box.clipped((40, 30)).size) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "values",
    [(1, 2, 3), "abcd", None, (0, 0, 2, 50), (0, np.nan, 20, 20), (700, 0, 20, 20), (0, 0, 5000, 20)],
)
def test_a_bad_start_box_is_refused(values):
    with pytest.raises(InputError, match="box"):
        start_box(values, (640, 480))


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10)), min_size=1, max_size=8), st.booleans())
def test_distance_to_a_search_region_is_shapelys(corners, clockwise):
    hull = shapely.multipoints(corners).convex_hull
    outline = shapely.get_coordinates(hull)[:: 1 if clockwise else -1]
    found = SearchRegion(outline, corners[0]).distance_px(XY_M)
    np.testing.assert_allclose(found, shapely.distance(hull, shapely.points(XY_M)), atol=1e-9)
