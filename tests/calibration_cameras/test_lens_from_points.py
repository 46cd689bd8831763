"""`calibrate extrinsics` with no lens, a guessed one, or a wrong one. OpenCV projects the true pixels."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from calibration_cameras.rendered_views import site_with
from crbtrack import Camera, InputError, load_site
from crbtrack.io.writing import write_table
from crbtrack_calibration.cameras import pictures
from crbtrack_calibration.cameras.camera_fit import fit_camera
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.intrinsics import Intrinsics

SIZE_PX = (1920, 1080)
MATRIX = np.array([[1010, 0, 975], [0, 1010, 528], [0, 0, 1.0]])
WIDE = Intrinsics(SIZE_PX, MATRIX, np.array([-0.28, 0.08, 0.0005, -0.0003, -0.005]))
FISHEYE = Intrinsics(SIZE_PX, MATRIX * [[0.75, 1, 1], [1, 0.75, 1], [1, 1, 1]], np.zeros(4), "fisheye")
GUESS = Intrinsics.of(Camera.looking_at((0, 0, 1), (1, 0, 0), SIZE_PX, 70))
SPREAD_PX = np.array([(u, v) for v in (260, 600, 980) for u in (150, 700, 1250, 1780)], float)


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch, quick_pictures):
    monkeypatch.setattr(pictures, "pose_picture", lambda *_: pictures.Figure())


def hung(lens=WIDE, tilt_deg=40):
    pose = Camera.mounted((1, 0.5, 3), heading_deg=40, tilt_deg=tilt_deg, fov_deg=90, size_px=SIZE_PX)
    return lens.posed(pose.R, pose.T_m)


def seen(camera, points_m):
    project = cv2.fisheye.projectPoints if camera.lens_model == "fisheye" else cv2.projectPoints
    turn = cv2.Rodrigues(camera.R)[0]
    return project(points_m[None], turn, camera.T_m, camera.K, camera.dist)[0].reshape(-1, 2)


def measured(camera, seed=0, click_px=1.0, tape_m=0.0):
    rng = np.random.default_rng(seed)
    places_m = np.column_stack([camera.back_project(SPREAD_PX), np.zeros(12)])
    pixels = rng.normal(seen(camera, places_m), click_px)
    typed_m = rng.normal(places_m, tape_m) * [1, 1, 0]
    return FloorPoints("points", [f"row {n}" for n in range(12)], typed_m, pixels, 2.2, size_px=SIZE_PX)


def head_errors_px(fitted, camera):
    heads_m = np.column_stack([camera.back_project(SPREAD_PX), np.full(12, 1.75)])
    heads_m = heads_m[camera.sees(heads_m)]
    return np.linalg.norm(fitted.project(heads_m) - seen(camera, heads_m), axis=1)


def extrinsics(cli, site, points, *more):
    path = site.with_name("points.csv")
    rows = np.hstack([points.points_m, points.pixels]).tolist()
    write_table(path, ["x_m", "y_m", "z_m", "u_px", "v_px"], rows)
    return cli("calibrate", "extrinsics", site, path, "--camera", "hall", *more)


def miss_m(site):
    return np.linalg.norm(load_site(site).camera("hall").position_m - (1, 0.5, 3))


@pytest.mark.parametrize("lens", [WIDE, FISHEYE], ids=["wide", "fisheye"])
def test_twelve_points_give_the_lens_and_put_heads_within_8_px(cli, tmp_path, lens):
    site = tmp_path / "site.toml"
    site.write_text('[[camera]]\nid = "hall"\nsize_px = [1920, 1080]\n')
    done = extrinsics(cli, site, measured(hung(lens)))
    assert f"Lens, from the points: {lens.lens_model}" in done.out and "Outliers: none" in done.out
    camera = load_site(site).camera("hall")
    assert head_errors_px(camera, hung(lens)).max() < 8 and camera.rough_lens


def test_a_new_site_needs_only_the_frames_size(cli, tmp_path):
    site, points = tmp_path / "site.toml", measured(hung())
    done = extrinsics(cli, site, points)
    assert done.status == 2 and "--size WxH" in done.err and not site.exists()
    cv2.imwrite(str(tmp_path / "frame.png"), np.zeros((1080, 1920), np.uint8))
    assert extrinsics(cli, site, points, "--frame", tmp_path / "frame.png").status == 0 and miss_m(site) < 0.1


def test_typos_are_found_with_no_lens():
    points = measured(hung(), tape_m=0.015)
    points.points_m[[5, 10], [0, 1]] += [1, -0.6]
    fit = fit_camera(points)
    assert np.flatnonzero(~fit.kept).tolist() == [5, 10]
    assert np.linalg.norm(fit.camera.position_m - (1, 0.5, 3)) < 0.15


def test_the_stated_errors_are_those_of_repeated_fits():
    ratios = []
    for seed in range(12):
        camera = hung(tilt_deg=30 + 2 * seed)
        fit = fit_camera(measured(camera, seed, click_px=2, tape_m=0.015))
        head_m = np.array([[*camera.back_project((700, 600)), 1.75]])
        head_px = np.linalg.norm(fit.camera.project(head_m) - seen(camera, head_m))
        place_m = np.linalg.norm(fit.camera.position_m - camera.position_m)
        ratios.append([place_m / fit.position_sigma_m, head_px / fit.head_sigma_px(head_m[:, :2])[0]])
    assert np.sqrt(np.mean(np.square(ratios), axis=0)) == pytest.approx([1, 1], abs=0.5)


def test_a_guessed_lens_is_replaced_and_no_point_is_blamed(cli, tmp_path):
    site = site_with(tmp_path / "site.toml", GUESS)
    done = extrinsics(cli, site, measured(hung()))
    assert "Outliers: none" in done.out and "is replaced" in done.out and miss_m(site) < 0.1
    assert "# An earlier lens: pinhole, K = [[1371" in site.read_text()


def test_a_guess_that_the_points_cannot_check_counts_in_the_error():
    true = hung(GUESS, tilt_deg=90)
    fit = fit_camera(measured(true), replace(GUESS, K=GUESS.K @ np.diag([1.3, 1.3, 1])))
    assert fit.camera.position_m[2] == pytest.approx(3 * 1.3, abs=0.05) and fit.position_sigma_m > 0.9 / 2


def test_a_measured_lens_that_does_not_fit_is_replaced_only_when_asked(cli, tmp_path):
    site = site_with(tmp_path / "site.toml", replace(WIDE, K=MATRIX @ np.diag([1.2, 1.2, 1])))
    before, done = site.read_text(), extrinsics(cli, site, measured(hung()))
    assert done.status == 2 and "--fit-lens" in done.err and site.read_text() == before
    assert extrinsics(cli, site, measured(hung()), "--fit-lens").status == 0 and miss_m(site) < 0.1


def test_keep_lens_takes_even_a_guess_as_exact(cli, tmp_path):
    site = site_with(tmp_path / "site.toml", GUESS)
    done = extrinsics(cli, site, measured(hung(GUESS)), "--keep-lens")
    assert "taking the lens as exact" in done.out and not load_site(site).camera("hall").rough_lens


def test_rough_keys_give_way_to_the_fit(cli, tmp_path):
    site = tmp_path / "site.toml"
    site.write_text(
        '[[camera]]\nid = "hall"\nsize_px = [960, 540]\nfov_deg = 100\nposition_m = [1, 0, 2.5]\n'
        "heading_deg = 45\ntilt_deg = 30\nclock_offset_s = 0.5\n"
    )
    assert extrinsics(cli, site, measured(hung()), "--size", "1920x1080").status == 0
    assert "_deg" not in site.read_text() and load_site(site).clock_offsets_s == {"hall": 0.5}
    assert load_site(site).camera("hall").K[0, 0] == pytest.approx(1010 / 2, rel=0.02)


def test_a_camera_that_looks_straight_down_needs_its_height(cli, tmp_path):
    site, points = tmp_path / "site.toml", measured(hung(tilt_deg=90))
    done = extrinsics(cli, site, points, "--size", "1920x1080")
    assert done.status == 2 and "straight down" in done.err and "--height-m" in done.err
    assert extrinsics(cli, site, points, "--size", "1920x1080", "--height-m", 3).status == 0
    assert load_site(site).camera("hall").K[0, 0] == pytest.approx(1010, rel=0.02)


def test_a_mistyped_height_does_not_bend_the_lens():
    with pytest.raises(InputError, match=r"about (2\.9|3\.0)\d m above the floor, but --height-m is 2\.3"):
        fit_camera(replace(measured(hung()), camera_height_m=2.3))


def test_pixels_of_a_smaller_frame_are_refused():
    with pytest.raises(InputError, match="a frame of another size"):
        fit_camera(replace(measured(hung()), size_px=(3840, 2160)))


def test_five_points_give_no_lens():
    points = measured(hung())
    rows = [0, 3, 5, 8, 11]
    with pytest.raises(InputError, match="only 5 points, and finding the lens takes 6"):
        fit_camera(replace(points, points_m=points.points_m[rows], pixels=points.pixels[rows]))
