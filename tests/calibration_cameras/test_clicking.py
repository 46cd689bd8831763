"""The page for clicking floor points, in a real browser."""

import cv2
import numpy as np
import pytest

from calibration_cameras.browser import SHIFT
from calibration_cameras.rendered_views import PINHOLE
from calibration_cameras.two_storeys import ROOM, UPSTAIRS, building
from crbtrack.errors import InputError
from crbtrack.io.site_file import load_site
from crbtrack_calibration.cameras.floor_points import read_floor_points


def open_page(cli, browser, folder, *more):
    cv2.imwrite(str(folder / "frame.png"), np.zeros((480, 640, 3), np.uint8))
    assert cli("calibrate", "click", folder / "frame.png", "--out", folder / "page.html", *more).status == 0
    browser.open(folder / "page.html")


def test_clicks_become_a_table_that_knows_its_frames_size(cli, browser, tmp_path):
    open_page(cli, browser, tmp_path)
    # The frame is shown at twice its size, so that each of its pixels covers two by two of the screen's.
    browser.value("document.body.style.margin = 0; stage.style.flex = '0 0 1280px'")
    for u, v, x, y in [(201, 101, "1,5", "2"), (9, 9, "0", "0"), (1001, 401, "-3", "4.25")]:
        browser.value("scrollTo(0, 0)")
        browser.click((u, v))
        browser.type(x, then="Tab")
        browser.type(y, then="Tab")
    browser.press("ArrowRight", SHIFT)
    browser.click("#rows :nth-child(2) button")
    (tmp_path / "points.csv").write_text(browser.download("points.csv"))

    points = read_floor_points(tmp_path / "points.csv", PINHOLE)
    assert points.points_m.tolist() == [[1.5, 2, 0], [-3, 4.25, 0]]
    assert read_floor_points(tmp_path / "points.csv").size_px == (640, 480)
    assert points.pixels.tolist() == [[100.25, 50.25], [500.5, 200.25]]
    assert read_floor_points(tmp_path / "points.csv", PINHOLE.resized((1280, 960))).size_px == (640, 480)
    with pytest.raises(InputError, match="the frame is 640 x 480 px, but the camera was calibrated at 1280"):
        read_floor_points(tmp_path / "points.csv", PINHOLE.resized((1280, 720)))


def test_clicks_on_the_plan_and_in_the_frame_calibrate_a_camera_upstairs(
    cli, browser, tmp_path, quick_pictures
):
    site = building(tmp_path)
    open_page(cli, browser, tmp_path, "--site", site)
    browser.value("storey.focus()")
    browser.press("ArrowDown")
    for number, (x, y) in enumerate(ROOM):
        box, pixel = browser.box("#frame"), UPSTAIRS.project((x, y, 3.2))
        clicks = [(box["x"], box["y"]) + pixel * box["width"] / 640, browser.on_plan(x, y)]
        for at in clicks[:: (-1) ** number]:
            browser.click(at)
    (tmp_path / "points.csv").write_text(browser.download("points.csv"))

    assert read_floor_points(tmp_path / "points.csv", PINHOLE).sigma_m.min() >= 0.05
    assert cli("calibrate", "extrinsics", site, tmp_path / "points.csv", "--camera", "hall").status == 0
    assert load_site(site).camera("hall").position_m == pytest.approx(UPSTAIRS.position_m, abs=0.1)
