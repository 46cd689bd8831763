"""A floor region's image, against people placed in it one by one."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.geometry import person
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.floor import random_points
from geometry.example_cameras import LENSES, between, camera_with, cameras, opencv_pixels

TOLERANCE_PX = 1.5
REGIONS = {
    "in view": shapely.Point(7, 2).buffer(1),
    "partly behind": shapely.box(-4, -1, 5, 1),
    "all round the camera": shapely.Point(0, 0).buffer(6),
    "out to the horizon": shapely.Polygon([(5, 0), (5000, -500), (5000, 2500)]),
    "past the lens range": shapely.box(3, -30, 5, 30),
}
discs = st.builds(
    lambda x, y, radius: shapely.Point(x, y).buffer(radius, quad_segs=4),
    between(-9, 9),
    between(-9, 9),
    between(0.05, 8),
)


def sampled_pixels(camera, floor, heights_m, count=1500):
    rng = np.random.default_rng(0)
    points = np.column_stack([random_points(floor, count, rng), rng.uniform(*heights_m, count)])
    return camera.project(points[camera.sees(points)])


def rays_that_hit(camera, pixels, floor, heights_m):
    """Whether each pixel's ray passes over the floor region between two heights, below the camera."""
    normalised = camera.normalised_from_pixels(pixels)
    rays = np.column_stack([normalised, np.ones(len(pixels))]) @ camera.R
    down = rays[:, 2] < 0
    ends = [camera.back_project(pixels[down], height_m) for height_m in heights_m]
    hit = np.zeros(len(pixels), bool)
    hit[down] = shapely.intersects(shapely.linestrings(np.stack(ends, axis=1)), floor)
    return hit


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("region", REGIONS)
def test_the_outline_is_the_pixels_whose_rays_meet_a_person(lens, region):
    camera, floor = camera_with(lens, target_m=(8, 2, 0.5)), REGIONS[region]
    pixels = np.random.default_rng(0).uniform(0, camera.size_px, (1500, 2))
    hit = rays_that_hit(camera, pixels, floor.buffer(person.PERSON_WIDTH_M / 2), (0, person.TALLEST_M))
    outline = person.person_outline(camera, floor)
    assert hit.any()
    assert shapely.contains_xy(outline.buffer(TOLERANCE_PX), *pixels[hit].T).all()
    assert not shapely.contains_xy(outline.buffer(-TOLERANCE_PX), *pixels[~hit].T).any()


@given(cameras, discs)
def test_the_outline_holds_every_visible_part_of_a_person(camera, floor):
    outline = person.person_outline(camera, floor).buffer(TOLERANCE_PX)
    assert shapely.contains_xy(outline, *sampled_pixels(camera, floor, (0, person.TALLEST_M)).T).all()


@given(cameras, discs)
def test_the_search_region_holds_every_visible_waist(camera, floor):
    waists = sampled_pixels(camera, floor, person.CENTRE_HEIGHTS_M)
    region = person.search_region(camera, floor, floor.centroid.coords[0])
    if region is None:
        assert not len(sampled_pixels(camera, floor, (0, person.PERSON_HEIGHT_M)))
    else:
        assert (region.distance_px(waists) < TOLERANCE_PX).all()
        assert region.distance_px(region.likeliest_px) < 1e-6
        assert (region.centres_px >= 0).all() and (region.centres_px <= camera.size_px).all()


def test_the_search_region_is_no_larger_than_the_waists_need():
    camera, floor = camera_with("barrel"), REGIONS["in view"]
    waists = shapely.multipoints(sampled_pixels(camera, floor, person.CENTRE_HEIGHTS_M, 20_000)).convex_hull
    region = person.search_region(camera, floor, (7, 2))
    assert shapely.Polygon(region.centres_px).area == pytest.approx(waists.area, rel=0.08)


@pytest.mark.parametrize("centre_m", [(-6, -2), (4.2, -4.6)], ids=["behind", "folded into the frame"])
def test_a_region_out_of_view_has_no_image(centre_m):
    camera, floor = camera_with("folding"), shapely.Point(centre_m).buffer(0.3)
    assert person.person_outline(camera, floor).is_empty
    assert person.search_region(camera, floor, centre_m) is None


@pytest.mark.parametrize("floor", [shapely.Polygon(), shapely.Point(6, 2), shapely.box(6, 2, 6.001, 2.001)])
def test_a_region_with_no_area_does_not_crash(floor):
    region = person.search_region(camera_with("none"), floor, (6, 2))
    assert (region is None) == floor.is_empty


def test_two_separate_regions_stay_separate():
    floor = shapely.union(shapely.Point(7, 0).buffer(0.3), shapely.Point(6, 4).buffer(0.3))
    assert len(person.person_outline(camera_with("barrel"), floor).geoms) == 2


@given(cameras, between(0, 1.1))
def test_the_floor_in_view_is_where_points_are_seen(camera, height_m):
    floor = shapely.box(-12, -12, 12, 12).difference(shapely.box(2, 2, 4, 5))
    xy = random_points(floor, 1500, np.random.default_rng(0))
    seen = camera.sees(np.column_stack([xy, np.full(len(xy), height_m)]))
    view = person.floor_in_view(camera, floor, height_m)
    assert (shapely.contains_xy(view, *xy.T) != seen).mean() < 0.01
    assert floor.buffer(1e-6).contains(view) or view.is_empty


def test_a_camera_sees_no_area_of_the_plane_that_it_is_in():
    assert person.floor_in_view(camera_with("none"), shapely.box(-9, -9, 9, 9), height_m=3).is_empty


@pytest.mark.parametrize("place_m", [(0, 0, 1.6), (0, 0, 6), (5.9, 2, 8)], ids=["eye", "high", "overhead"])
def test_a_persons_box_bounds_their_projected_ellipsoid(place_m):
    camera = Camera.looking_at(place_m, (6, 2, 0.9), (768, 576), 70)
    sphere = np.random.default_rng(0).normal(size=(20_000, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    pixels = camera.project(sphere * [0.3, 0.3, 0.9] + [6.5, 2.5, 0.9])
    expected = [*pixels.min(axis=0), *np.ptp(pixels, axis=0)]
    np.testing.assert_allclose(person.person_box(camera, (6.5, 2.5), 1.8, 0.6), expected, atol=3)


@pytest.mark.parametrize("lens", LENSES)
def test_the_box_of_a_body_with_no_width_joins_its_head_and_feet_as_opencv_draws_them(lens):
    camera, rng = camera_with(lens), np.random.default_rng(0)
    xy, heights_m = rng.uniform((5, 0.5), (9, 4), (50, 2)), rng.uniform(1, 2, 50)
    feet, heads = (opencv_pixels(camera, np.column_stack([xy, z])) for z in (0 * heights_m, heights_m))
    expected = np.hstack([np.minimum(feet, heads), np.abs(feet - heads)])
    np.testing.assert_allclose(person.person_box(camera, xy, heights_m, 0), expected, atol=1e-6)
    assert np.isnan(person.person_box(camera, (-6, -2))).all()


def test_a_person_that_the_lens_would_fold_into_the_frame_has_no_share_of_it():
    xy = np.random.default_rng(0).uniform(-20, 20, (4000, 2))
    for lens in ("folding", "barrel"):
        camera = camera_with(lens)
        shares = person.share_in_frame(camera, person.person_box(camera, xy))
        local = camera.camera_from_world(np.column_stack([xy, np.full(len(xy), 0.86)]))
        far_aside = np.abs(local[:, 0]) > 1.5 * local[:, 2] + 1
        assert shares.max() == pytest.approx(1) and not shares[far_aside].any()
