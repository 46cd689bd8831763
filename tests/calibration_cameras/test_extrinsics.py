import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from calibration_cameras.rendered_views import FISHEYE, PINHOLE, photograph, printed, site_with
from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.site_file import load_site
from crbtrack.io.writing import write_table
from crbtrack_calibration.cameras.boards import Charuco, Chessboard
from crbtrack_calibration.cameras.floor_points import FloorPoints
from crbtrack_calibration.cameras.pose_fit import fit_pose
from crbtrack_calibration.cameras.printing import board_page, marker_pages

POSE = Camera.looking_at((0.3, 0.2, 3), (3.5, 3, 0), (640, 480), 60)
CAMERA = PINHOLE.posed(POSE.R, POSE.T_m)
PLACES_M = np.array(
    [[2, 2, 0], [3.5, 1.2, 0], [1.5, 3.5, 0], [8, 3, 0], [3, 7.5, 0], [7, 7, 0], [4, 4, 0], [5, 3, 0.75]]
)
PIXELS = CAMERA.project(PLACES_M) + np.random.default_rng(0).normal(0, 0.5, (8, 2))


@pytest.fixture
def site(tmp_path):
    return site_with(tmp_path / "site.toml", PINHOLE)


def from_table(cli, site, places_m, pixels, *more):
    path = site.with_name("points.csv")
    write_table(path, ["x_m", "y_m", "z_m", "u_px", "v_px"], np.hstack([places_m, pixels]).tolist())
    return cli("calibrate", "extrinsics", site, path, "--camera", "hall", *more)


def from_frame(cli, site, frame, *more):
    cv2.imwrite(str(site.with_name("frame.png")), frame)
    return cli("calibrate", "extrinsics", site, site.with_name("frame.png"), "--camera", "hall", *more)


def miss_m(site):
    return np.linalg.norm(load_site(site).camera("hall").position_m - CAMERA.position_m)


def points(places_m, pixels):
    return FloorPoints("points", [f"point {index}" for index in range(len(pixels))], places_m, pixels, 0.8)


def test_a_mistyped_point_is_named_with_its_true_place_and_does_no_harm(cli, site):
    typed = PLACES_M.copy()
    typed[1, 0] = 5.3
    done = from_table(cli, site, typed, PIXELS)
    assert "Outlier: line 3 is left out. It says (5.3, 1.2) m, but its pixel is at (3.5" in done.out
    assert "7 of 8 points" in done.out and "Uncertainty" in done.out
    assert miss_m(site) < 0.05 and "# Measured on Monday." in site.read_text()
    assert cv2.imread(str(site.with_name("site-hall-extrinsics.png"))).std() > 10


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize(
    "slip", [lambda x: x + 1, lambda x: -x, lambda x: 1000 * x], ids=["1 m", "sign", "mm"]
)
def test_any_one_typo_among_six_points_is_found(index, slip):
    typed = PLACES_M[:6].copy()
    typed[index, index % 2] = slip(typed[index, index % 2])
    fit = fit_pose(points(typed, PIXELS[:6]), PINHOLE)
    assert np.flatnonzero(~fit.kept).tolist() == [index]
    np.testing.assert_allclose(fit.camera.position_m, CAMERA.position_m, atol=0.06)


def test_a_pixel_off_the_frame_and_a_second_typo_are_both_found():
    typed, pixels = PLACES_M.copy(), PIXELS.copy()
    typed[4, 1], pixels[0, 0] = 5.7, 3200
    assert np.flatnonzero(~fit_pose(points(typed, pixels), PINHOLE).kept).tolist() == [0, 4]


@pytest.mark.parametrize("lens", [PINHOLE, FISHEYE], ids=["pinhole", "fisheye"])
def test_four_exact_points_give_the_exact_pose_even_in_map_coordinates(lens):
    pixels, far_m = lens.posed(POSE.R, POSE.T_m).project(PLACES_M[1:5]), [500_000, 4_000_000, 0]
    fit = fit_pose(points(PLACES_M[1:5] + far_m, pixels), lens)
    np.testing.assert_allclose(fit.camera.position_m - far_m, POSE.position_m, atol=1e-4)


def test_the_stated_uncertainty_is_the_scatter_of_repeated_fits():
    rng, spot_m, errors_m, sigmas_m = np.random.default_rng(0), np.array([[6.0, 5]]), [], []
    for _ in range(50):
        noisy = points(
            PLACES_M + rng.normal(0, 0.015, (8, 3)), CAMERA.project(PLACES_M) + rng.normal(0, 0.8, (8, 2))
        )
        fit = fit_pose(noisy, PINHOLE)
        errors_m.append(np.linalg.norm(fit.camera.back_project(CAMERA.project([6, 5, 0])) - spot_m))
        sigmas_m.append(fit.floor_sigma_m(spot_m))
    assert 0.7 < np.mean(sigmas_m) / np.sqrt(np.mean(np.square(errors_m))) < 1.6


IN_LINE_M = np.linspace((2, 2, 0), (7, 6, 0), 6)
NEARLY_IN_LINE_M = IN_LINE_M + np.random.default_rng(0).normal(0, 0.02, (6, 3)) * [1, 1, 0]
HUDDLE_M = 4 + 0.02 * PLACES_M[:6] - [0, 0, 4]


@pytest.mark.parametrize(
    ("places_m", "pixels", "message"),
    [
        (PLACES_M[:0], PIXELS[:0], "points.csv"),
        (PLACES_M[:3], PIXELS[:3], "needs at least 4"),
        (IN_LINE_M, CAMERA.project(IN_LINE_M), "along one line"),
        (NEARLY_IN_LINE_M, CAMERA.project(NEARLY_IN_LINE_M), "along one line"),
        (HUDDLE_M, CAMERA.project(HUDDLE_M), "so close together"),
        (PLACES_M[:7, [1, 0, 2]], PIXELS[:7], "x and y are swapped"),
        (PLACES_M * 1000, PIXELS, "millimetres"),
        (PLACES_M, PIXELS * 3, "outside the frame"),
        (PLACES_M, PIXELS[::-1], "no pose fits"),
        (PLACES_M[:4] + np.eye(4, 3, -3) * -3, PIXELS[:4], "too few to tell which"),
    ],
)
def test_degenerate_points_are_refused_and_change_nothing(cli, site, places_m, pixels, message):
    before = site.read_text()
    done = from_table(cli, site, places_m, pixels)
    assert done.status == 2 and message in done.err and "points.csv" in done.err
    assert site.read_text() == before


def test_a_typo_that_two_points_could_explain_is_not_guessed():
    """Three points in line leave the camera free to turn about it; the two others disagree on how far."""
    places_m = np.array([[2, 2, 0], [4, 3, 0], [6, 4, 0], [3, 6, 0], [5, 2, 0.0]])
    seen_m = places_m.copy()
    seen_m[4] = places_m[0] + Rotation.from_rotvec([0.3, 0.15, 0]).apply(places_m[4] - places_m[0])
    with pytest.raises(InputError, match="point 3 or point 4 may be wrong"):
        fit_pose(points(places_m, CAMERA.project(seen_m)), PINHOLE)


@pytest.mark.parametrize("clicked", ["on the sub-stream", "at full size"])
def test_points_with_a_sub_streams_frame_give_the_pose_and_leave_the_lens(cli, site, quick_pictures, clicked):
    cv2.imwrite(str(frame := site.with_name("small.png")), np.zeros((240, 320, 3), np.uint8))
    pixels = PIXELS if clicked == "at full size" else (PIXELS + 0.5) / 2 - 0.5
    assert from_table(cli, site, PLACES_M, pixels, "--frame", frame).status == 0 and miss_m(site) < 0.05
    stored = load_site(site).camera("hall")
    assert stored.size_px == (640, 480) and np.allclose(stored.K, PINHOLE.K)


def test_markers_on_the_floor_give_the_pose(cli, site, quick_pictures):
    centres_m, frame = [(2, 2), (3.6, 1.5), (1.7, 3.5), (4.8, 3), (3.2, 4.6), (3, 2.8)], None
    for page, centre_m in zip(marker_pages(6, 0.5), centres_m, strict=True):
        frame = photograph(PINHOLE, CAMERA, printed(page, 8), np.subtract(centre_m, 0.25), onto=frame)
    rows = [(id_, *centre_m) for id_, centre_m in enumerate([*centres_m, (9, 1)])]
    write_table(site.with_name("markers.csv"), ["marker", "x_m", "y_m"], rows)
    done = from_frame(cli, site, frame, "--markers", site.with_name("markers.csv"))
    assert "not found in the frame: 6." in done.out and miss_m(site) < 0.03
    done = from_frame(cli, site, cv2.resize(frame, (960, 720)), "--markers", site.with_name("markers.csv"))
    assert done.status == 0 and miss_m(site) < 0.03
    site.unlink()  # with no lens and no size, the markers and their frame give both
    assert from_frame(cli, site, frame, "--markers", site.with_name("markers.csv")).status == 0
    assert load_site(site).camera("hall").K[0, 0] == pytest.approx(PINHOLE.K[0, 0], rel=0.05)


def test_a_charuco_board_on_the_floor_gives_the_pose(cli, site, quick_pictures):
    frame = photograph(PINHOLE, CAMERA, printed(board_page(Charuco(5, 4, 0.35)), 8), (1.5, 2.6), -40)
    board = ("--charuco", "5x4", "--square-m", 0.35, "--board-at", "1.5,2.6", "--board-heading-deg", -40)
    assert from_frame(cli, site, frame, *board).status == 0 and miss_m(site) < 0.04
    assert from_frame(cli, site, cv2.resize(frame, (960, 720)), *board).status == 0 and miss_m(site) < 0.04
    done = from_frame(cli, site, frame[:400], *board)
    assert done.status == 2 and "640 x 400 px, but the camera was calibrated at 640 x 480" in done.err


@pytest.mark.parametrize("counts", [(5, 4), (4, 4)])
def test_a_chessboard_on_the_floor_needs_the_cameras_rough_place(cli, site, quick_pictures, counts):
    frame = photograph(PINHOLE, CAMERA, printed(board_page(Chessboard(*counts, 0.25)), 10), (2, 2))
    board = ("--chessboard", "{}x{}".format(*counts), "--square-m", 0.25, "--board-at", "2,2")
    done = from_frame(cli, site, frame, *board)
    assert done.status == 2 and "--camera-near" in done.err
    assert from_frame(cli, site, frame, *board, "--camera-near", "0,0").status == 0 and miss_m(site) < 0.04
