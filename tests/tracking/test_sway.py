"""A camera that sways, drifts or stands still. The movement is simulated, by warping rendered frames."""

import numpy as np
import pytest

import crbtrack
from crbtrack.opencv import cv2
from crbtrack.perception.background.picture import Picture
from crbtrack.perception.background.pixels import UNKNOWN
from tracking.stage import FPS, GREEN, SIZE_PX, readings_of, scene_of, walker

SCENE = scene_of({"ann": walker((3, 3), (12, 4)), "bob": walker((11, 2), (2, 5), clothes=GREEN)})
GRAIN = cv2.resize(np.random.default_rng(0).normal(0, 40, (68, 120)), SIZE_PX)[..., None]
STEP, NOBODY = 3, np.zeros((0, 4))


@pytest.fixture(scope="module")
def film():
    shots = SCENE.film("front", FPS, 4)
    return [((shot.image + GRAIN).clip(0, 255).astype(np.uint8), shot.labels["ann"].box) for shot in shots]


def moved(image, shift_px, degrees=0.0):
    warp = cv2.getRotationMatrix2D((240, 135), degrees, 1)
    warp[:, 2] += shift_px
    return cv2.warpAffine(image, warp, SIZE_PX, borderMode=cv2.BORDER_REFLECT)


def swing(number, size_px):
    return size_px * np.sin(np.array([1.1, 0.7]) * number)


def pictures(images):
    picture = None
    for number, image in enumerate(images):
        picture = picture or Picture(image, STEP, 0.0)
        picture.take(image, number / FPS, NOBODY)
        yield picture
        if not picture.fault:
            picture.background.learn(NOBODY, picture.elapsed_s)


def path_m(film, size_px, degrees):
    tracker, path = crbtrack.SiteTracker(SCENE.site), []
    tracker.hear(readings_of(SCENE, ["ann"]))
    tracker.start("ann", "front", film[0][1])
    for number, (image, _) in enumerate(film):
        swayed = moved(image, swing(number, size_px), degrees * np.sin(number))
        (track,) = tracker.update({"front": swayed}, number / FPS)
        path.append(track.xy_m)
    return np.array(path)


@pytest.mark.parametrize(("size_px", "degrees"), [(3, 0.0), (8, 0.5)])
def test_sway_does_not_move_a_wearer_on_the_floor(film, size_px, degrees, caplog):
    apart_m = np.linalg.norm(path_m(film, size_px, degrees) - path_m(film, 0, 0.0), axis=1)
    assert apart_m.mean() < 0.1
    assert "background" not in caplog.text


def test_a_mount_that_creeps_far_is_reported(film, caplog):
    tracker = crbtrack.SiteTracker(SCENE.site)
    tracker.hear(readings_of(SCENE, ["ann"]))
    for number, (image, _) in enumerate(film):
        tracker.update({"front": moved(image, (1.3 * number, 0))}, number / FPS)
        assert number > 10 or "has been turned" not in caplog.text
    assert "has been turned" in caplog.text


def test_the_shift_is_measured_while_the_light_changes(film):
    images = (
        cv2.convertScaleAbs(moved(image, swing(n, 6)), alpha=1 - n / 60) for n, (image, _) in enumerate(film)
    )
    for number, picture in enumerate(pictures(images)):
        assert picture.sway_px == pytest.approx(swing(number, 6), abs=0.35)


def test_a_drift_too_slow_to_see_is_not_learnt(film):
    *_, picture = pictures(moved(film[0][0], (0.02 * n, -0.01 * n)) for n in range(101))
    assert picture.sway_px == pytest.approx((2, -1), abs=0.1)


def test_the_shift_outlasts_a_new_scene(film):
    first, other = film[0][0], 255 - film[0][0]
    *_, picture = pictures([first, moved(first, (6, 0))] + [other] * 8 + [moved(other, (0, 3))])
    assert not picture.fault and picture.sway_px == pytest.approx((6, 3), abs=0.1)


def test_cells_that_leave_the_frame_are_unknown_until_they_are_back(film):
    images = (moved(film[0][0], (across_px, 0)) for across_px in (0, 9, 0))
    _, away, back = (picture.background.match.copy() for picture in pictures(images))
    assert (away[:, -3:] == UNKNOWN).all() and away[:, :-3].min() > 0.9 and back.min() > 0.9


@pytest.mark.parametrize("plain", [False, True])
def test_something_large_that_passes_a_fixed_camera_is_not_sway(film, plain):
    images = [np.full_like(image, 120) if plain else image.copy() for image, _ in film]
    for number, image in enumerate(images):
        image[:, 100 + number : 240 + number] = film[0][0][::-1, :140]
    assert not any(picture.sway_px.any() for picture in pictures(images))
