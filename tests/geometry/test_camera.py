import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.lens import Lens
from geometry.example_cameras import LENSES, between, camera_with, cameras, opencv_pixels

POINTS_M = np.random.default_rng(0).uniform([-15, -15, 0], [15, 15, 2], (3000, 3))
PIXELS = np.random.default_rng(1).uniform(0, [768, 576], (2000, 2))


@given(cameras)
def test_projection_is_opencvs(camera):
    points = camera.position_m + np.random.default_rng(0).normal(0, 5, (2000, 3))
    seen = points[camera.sees(points)]
    assert len(seen) > 20
    np.testing.assert_allclose(camera.project(seen), opencv_pixels(camera, seen), atol=1e-6)


@given(cameras, between(0, 1.1))
def test_back_projection_undoes_projection(camera, height_m):
    points = np.column_stack([POINTS_M[:, :2], np.full(len(POINTS_M), height_m)])
    seen = points[camera.sees(points)]
    found = camera.back_project(camera.project(seen), height_m)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found, seen[:, :2], atol=0.01)


@pytest.mark.parametrize("lens", LENSES)
def test_projection_undoes_back_projection(lens):
    camera = camera_with(lens, target_m=(2, 1, 0))
    floor = camera.back_project(PIXELS)
    hit = np.isfinite(floor[:, 0])
    assert hit.mean() > 0.6
    points = np.column_stack([floor[hit], np.zeros(hit.sum())])
    np.testing.assert_allclose(opencv_pixels(camera, points), PIXELS[hit], atol=0.01)


def test_a_pinhole_matches_the_closed_form():
    camera = Camera.looking_at((0, 0, 2), (10, 0, 2), (800, 600), 90)
    np.testing.assert_allclose(camera.project([4, -1, 0]), [400 + 400 / 4, 300 + 400 * 2 / 4])
    np.testing.assert_allclose(camera.position_m, [0, 0, 2], atol=1e-12)


@pytest.mark.parametrize("lens", LENSES)
def test_a_point_behind_the_camera_has_no_pixel(lens):
    camera = camera_with(lens)
    mirrored = 2 * camera.position_m - POINTS_M[camera.sees(POINTS_M)]
    assert np.isnan(camera.project(mirrored)).all()
    assert not camera.sees(mirrored).any()
    assert not camera.sees(camera.position_m)


def test_a_pixel_above_the_horizon_has_no_floor_point():
    camera = Camera.looking_at((0, 0, 2), (10, 0, 2), (800, 600), 90)
    assert np.isnan(camera.back_project([[400, 299], [10, 0], [400, 300]])).all()
    np.testing.assert_allclose(camera.back_project([400, 301]), [800, 0], atol=1e-6)
    np.testing.assert_allclose(camera.back_project([400, 200], height_m=3), [4, 0], atol=1e-6)


def test_the_lens_range_ends_where_the_polynomial_turns():
    assert Lens([-0.3, 0, 0, 0]).max_radius == pytest.approx((3 * 0.3) ** -0.5, rel=1e-3)


def test_the_lens_range_ends_before_a_rational_models_pole():
    lens = Lens([0, 0, 0, 0, 0, -0.25, 0, 0])
    assert 1.9 < lens.max_radius < 2


def opencv_false_sightings(camera, points_m, widest_radius):
    """Points that OpenCV puts in the frame, though behind the camera, or far to its side."""
    pixels, local = opencv_pixels(camera, points_m), points_m @ camera.R.T + camera.T_m
    in_frame = ((pixels >= 0) & (pixels <= camera.size_px)).all(axis=1)
    behind, aside = local[:, 2] < 0, np.hypot(*local[:, :2].T) > widest_radius * local[:, 2]
    np.testing.assert_array_equal(camera.sees(points_m), in_frame & ~aside)
    return (in_frame & behind).sum(), (in_frame & aside & ~behind).sum()


def test_points_that_the_polynomial_folds_into_the_frame_are_not_seen():
    behind, folded = opencv_false_sightings(camera_with("folding"), POINTS_M, widest_radius=1.18)
    assert behind > 50 and folded > 10


def test_pets_view_6_sees_none_of_the_people_that_opencv_wrongly_shows_it(real_data):
    folder = real_data / "video" / "pets09"
    camera = Camera(**json.loads((folder / "two-views.json").read_text())["cameras"]["view6"]["calibration"])
    feet_m = np.loadtxt(folder / "view1-people.txt", delimiter=",")[:, 7:10]
    assert opencv_false_sightings(camera, feet_m, widest_radius=1.18) == (18, 80)


@given(st.lists(st.integers(0, 3), max_size=3))
def test_leading_axes_are_kept(shape):
    camera = camera_with("tangential")
    pixels = camera.project(np.broadcast_to([6.0, 2, 0], (*shape, 3)))
    assert pixels.shape == camera.back_project(pixels).shape == (*shape, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"R": np.diag([1, 1, -1])}, "not a rotation"),
        ({"R": 2 * np.eye(3)}, "not a rotation"),
        ({"K": [[500, 0, 0], [0, 500, 0], [320, 240, 1]]}, "K must be"),
        ({"T_m": [0, np.nan, 1]}, "T_m must be"),
        ({"dist": [0.1, 0.2, 0.3]}, "dist of a pinhole"),
        ({"dist": [0] * 5, "lens_model": "fisheye"}, "dist of a fisheye"),
        ({"dist": [0] * 12 + [0.1, 0]}, "tilted"),
    ],
)
def test_a_bad_camera_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        replace(camera_with("none"), **change)


def test_frames_become_bgr_or_are_refused():
    camera = camera_with("none")
    for shape in [(576, 768), (576, 768, 1), (576, 768, 4)]:
        assert camera.check_frame(np.zeros(shape, np.uint8)).shape == (576, 768, 3)
    with pytest.raises(InputError, match="720 x 576 px, but the camera was calibrated at 768 x 576"):
        camera.check_frame(np.zeros((576, 720, 3), np.uint8))
    with pytest.raises(InputError, match="8-bit"):
        camera.check_frame(None)


@pytest.mark.parametrize("size_px", [(640, 360), (854, 480), (848, 480), (2688, 1520), (3840, 2160)])
def test_a_scaled_camera_finds_a_spot_where_opencv_resized_it_to(size_px):
    camera = replace(Camera.looking_at((0, 0, 3), (5, 4, 0), (1920, 1080), 80), dist=[-0.2, 0.05, 0, 0])
    point_m = (6, 1.5, 0)
    (u, v), (rows, columns) = camera.project(point_m), np.ogrid[:1080, :1920]
    spot = np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 200)
    moments = cv2.moments(cv2.resize(spot, size_px))
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert camera.at_size(size_px).project(point_m) == pytest.approx(centre, abs=0.02)
    assert camera.at_size((1920, 1080)) is camera


@pytest.mark.parametrize("size_px", [(640, 480), (704, 576), (1080, 1920), (1920, 1088), (0, 0)])
def test_a_picture_of_another_shape_is_refused(size_px):
    with pytest.raises(InputError, match=r"a\.mp4 is .* calibrated at 1920 x 1080"):
        Camera.looking_at((0, 0, 3), (5, 4, 0), (1920, 1080), 80).at_size(size_px, "a.mp4")
