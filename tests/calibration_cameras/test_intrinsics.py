import re
import tomllib

import cv2
import numpy as np
import pytest

from calibration_cameras.rendered_views import FISHEYE, PINHOLE, hand_held, printed, save_images, site_with
from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.site_file import load_site
from crbtrack_calibration.cameras.boards import Charuco, Chessboard, Corners
from crbtrack_calibration.cameras.lens_fit import fit_lens
from crbtrack_calibration.cameras.printing import board_page
from crbtrack_calibration.cameras.storing import CameraEntry
from crbtrack_calibration.cameras.views import View, Views, find_views

CHESSBOARD = ("--camera", "hall", "--chessboard", "9x6", "--square-m", 0.025)
POSE = Camera.looking_at((0, 0, 3), (5, 4, 0), (640, 480), 60)


@pytest.fixture(scope="module")
def sheet():
    return printed(board_page(Chessboard(9, 6, 0.025)))


@pytest.fixture(scope="module")
def images(sheet, tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("views"), hand_held(PINHOLE, sheet))


@pytest.fixture(scope="module")
def views(images):
    return find_views([(path.name, cv2.imread(str(path))) for path in images], Chessboard(9, 6, 0.025))


def assert_recovered(site, truth, within_px):
    """Over the middle of the frame, where the board was."""
    found = CameraEntry(site, "hall").intrinsics()
    pixels = np.random.default_rng(0).uniform((140, 110), (500, 370), (200, 2))
    rays = truth.posed().normalised_from_pixels(pixels)
    assert found.lens_model == truth.lens_model
    np.testing.assert_allclose(np.diag(found.K), np.diag(truth.K), rtol=0.005)
    np.testing.assert_allclose(found.posed().pixels_from_normalised(rays), pixels, atol=within_px)


def test_opencvs_sample_images_give_its_own_focal_length(cli, real_data, tmp_path):
    folder, site = real_data / "cameras" / "opencv", tmp_path / "site.toml"
    done = cli("calibrate", "intrinsics", site, *sorted(folder.glob("left*.jpg")), *CHESSBOARD)
    storage = cv2.FileStorage(str(folder / "left_intrinsics.yml"), cv2.FILE_STORAGE_READ)
    expected = np.diag(storage.getNode("camera_matrix").mat())
    np.testing.assert_allclose(np.diag(CameraEntry(site, "hall").intrinsics().K), expected, rtol=0.01)
    assert float(re.search(r"([\d.]+) px RMS over 702 corners in 13 views", done.out)[1]) < 0.45


def test_a_printed_chessboard_gives_the_lens_a_report_and_a_picture(cli, images, tmp_path):
    blank = save_images(tmp_path / "blank", [np.full((480, 640, 3), 90, np.uint8)])
    done = cli("calibrate", "intrinsics", tmp_path / "new.toml", *images, *blank, *CHESSBOARD)
    assert_recovered(tmp_path / "new.toml", PINHOLE, within_px=1.5)
    for words in ("Residuals:", "Outliers: none", "Uncertainty", f"No board was found in {blank[0]}"):
        assert words in done.out
    assert cv2.imread(str(tmp_path / "new-hall-intrinsics.png")).std() > 10


def test_a_charuco_video_gives_the_lens(cli, tmp_path, quick_pictures):
    writer = cv2.VideoWriter(str(tmp_path / "board.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 7, (640, 480))
    for image in hand_held(PINHOLE, printed(board_page(Charuco(7, 5, 0.035))), distance_m=0.33):
        for _ in range(4):
            writer.write(image)
    writer.release()
    arguments = (tmp_path / "board.avi", "--camera", "hall", "--charuco", "7x5", "--square-m", 0.035)
    done = cli("calibrate", "intrinsics", tmp_path / "site.toml", *arguments)
    assert "in 8 views" in done.out and "8 more views were too like" in done.out
    assert_recovered(tmp_path / "site.toml", PINHOLE, within_px=2)


@pytest.mark.parametrize("legacy", [False, True])
def test_opencvs_own_charuco_boards_are_found_in_either_layout(legacy):
    board = Charuco(5, 4, 0.04, 0.03, "dict_4x4_50")
    image = board.layout(legacy).generateImage((540, 440), marginSize=20)
    points_m, pixels = board.find(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR))
    np.testing.assert_allclose(pixels, points_m[:, :2] * [2500, -2500] + [19.5, 419.5], atol=0.6)


def test_a_fisheye_is_fitted_and_stored_as_one(cli, sheet, tmp_path, quick_pictures):
    save_images(tmp_path / "views", hand_held(FISHEYE, sheet, distance_m=0.18, tilt_deg=25))
    done = cli(
        "calibrate", "intrinsics", tmp_path / "s.toml", tmp_path / "views", *CHESSBOARD, "--lens", "fisheye"
    )
    assert done.status == 0, done.err
    assert_recovered(tmp_path / "s.toml", FISHEYE, within_px=1)
    as_pinhole = cli("calibrate", "intrinsics", tmp_path / "s.toml", tmp_path / "views", *CHESSBOARD)
    assert as_pinhole.status == 2 and "--lens fisheye" in as_pinhole.err


def shaken(view, sigma_px, rng):
    points_m, pixels = view.corners
    return View(view.name, Corners(points_m, pixels + rng.normal(0, sigma_px, pixels.shape)))


def test_a_spoilt_view_is_named_and_left_out(views):
    spoilt = [shaken(views.found[0], 2, np.random.default_rng(0)), *views.found[1:]]
    fit = fit_lens(Views(views.size_px, spoilt))
    assert list(fit.outliers) == ["0.png"] and fit.rms_px < 0.2


def test_the_stated_uncertainty_is_the_scatter_of_repeated_fits(views):
    rng = np.random.default_rng(0)
    fits = [
        fit_lens(Views(views.size_px, [shaken(view, 0.3, rng) for view in views.found])) for _ in range(20)
    ]
    scatter = np.std([fit.intrinsics.K[[0, 1, 0, 1], [0, 1, 2, 2]] for fit in fits], axis=0)
    ratios = np.mean([fit.sigmas_px for fit in fits], axis=0) / scatter
    assert (ratios > 0.7).all() and (ratios < 2).all()


def test_boards_that_all_face_one_way_are_refused(sheet):
    frames = [(str(index), image) for index, image in enumerate(hand_held(PINHOLE, sheet, 5, tilt_deg=0))]
    with pytest.raises(InputError, match="tilted by 20 to 45 degrees"):
        fit_lens(find_views(frames, Chessboard(9, 6, 0.025)))


@pytest.mark.parametrize(
    ("chosen", "change", "message"),
    [
        ([0], (), "only 1 distinct pose"),
        ([0, 0, 0, 0], (), "3 more only repeat a pose"),
        ([0], ("--chessboard", "10x7"), "there is one of 9x6"),
        ([0], ("--square-m", 25), "25 mm is 0.025"),
        ([0], ("--chessboard", "nine"), "two whole numbers"),
        ([0], ("--lens", "zoom"), "pinhole or fisheye"),
    ],
)
def test_degenerate_input_is_refused_and_writes_nothing(cli, images, tmp_path, chosen, change, message):
    done = cli(
        "calibrate", "intrinsics", tmp_path / "s.toml", *(images[i] for i in chosen), *CHESSBOARD, *change
    )
    assert done.status == 2 and message in done.err
    assert not list(tmp_path.iterdir())


def test_images_of_two_sizes_are_refused(cli, images, tmp_path):
    small = save_images(tmp_path / "small", [np.zeros((240, 320, 3), np.uint8)])
    done = cli("calibrate", "intrinsics", tmp_path / "s.toml", images[0], *small, *CHESSBOARD)
    assert done.status == 2 and "is 320 x 240 px, but" in done.err


def test_another_lens_retires_the_pose_without_losing_it(cli, images, tmp_path, quick_pictures):
    site = site_with(tmp_path / "site.toml", FISHEYE, R=POSE.R, T_m=POSE.T_m)
    before, out = site.read_text(), tmp_path / "elsewhere" / "site.toml"
    done = cli("calibrate", "intrinsics", site, *images, *CHESSBOARD, "--out", out)
    assert "stale" in done.out and site.read_text() == before
    assert "R and T_m" in load_site(out).unfinished_cameras["hall"]
    assert (
        f"# Fitted with an earlier lens: T_m = {tomllib.loads(before)['camera'][0]['T_m']}" in out.read_text()
    )
    assert "# Measured on Monday." in out.read_text() and "# walls" in out.read_text()


@pytest.mark.parametrize(("lens", "keep_pose"), [(PINHOLE, False), (FISHEYE, True)])
def test_the_pose_stays_with_the_same_lens_or_on_request(tmp_path, lens, keep_pose):
    site = site_with(tmp_path / "site.toml", PINHOLE, R=POSE.R, T_m=POSE.T_m)
    CameraEntry(site, "hall").save_intrinsics(lens, keep_pose)
    camera = load_site(site).camera("hall")
    assert camera.lens_model == lens.lens_model
    np.testing.assert_allclose(camera.position_m, [0, 0, 3], atol=1e-6)


def test_the_pdf_is_of_the_papers_true_size(cli, tmp_path):
    done = cli("calibrate", "board", "--chessboard", "9x6", "--square-m", 0.025, "--out", tmp_path / "a.pdf")
    box = re.search(rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+)", (tmp_path / "a.pdf").read_bytes())
    assert [float(points) / 72 * 25.4 for points in box.groups()] == pytest.approx([297, 210])
    assert "(A4)" in done.out
    assert (
        "(A2)"
        in cli("calibrate", "board", "--markers", 2, "--marker-m", 0.3, "--out", tmp_path / "b.pdf").out
    )
    assert b"/Count 2" in (tmp_path / "b.pdf").read_bytes()
