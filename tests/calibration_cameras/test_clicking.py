"""The page for clicking floor points, in a real browser."""

import html
import os
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from calibration_cameras.rendered_views import PINHOLE
from crbtrack.errors import InputError
from crbtrack_calibration.cameras.floor_points import read_floor_points

# The frame is shown at twice its size, so that each of its pixels covers two by two of the screen's.
USER = """<style>body { margin: 0 } #stage { flex: 0 0 1280px }</style><script>onload = () => {
  const clicks = [[201, 101, "1,5", "2"], [9, 9, "0", "0"], [1001, 801, "-3", "4.25"]];
  for (const [clientX, clientY, x, y] of clicks) {
    frame.dispatchEvent(new MouseEvent("click", { clientX, clientY }));
    document.activeElement.value = x;
    rows.lastChild.cells[2].firstChild.value = y;
  }
  dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", shiftKey: true }));
  rows.children[1].querySelector("button").click();
  document.body.innerHTML = `<pre>${csv.value}</pre>`;
}</script>"""


def test_clicks_become_a_table_that_knows_its_frames_size(cli, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    cv2.imwrite(str(tmp_path / "frame.png"), np.zeros((480, 640, 3), np.uint8))
    page = tmp_path / "page.html"
    assert cli("calibrate", "click", tmp_path / "frame.png", "--out", page).status == 0
    page.write_text(page.read_text(encoding="utf-8") + USER, encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={tmp_path / 'b'}",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    (tmp_path / "points.csv").write_text(html.unescape(re.search("<pre>(.*?)</pre>", shown, re.DOTALL)[1]))

    points = read_floor_points(tmp_path / "points.csv", PINHOLE)
    assert points.points_m.tolist() == [[1.5, 2, 0], [-3, 4.25, 0]]
    assert points.pixels.tolist() == [[100.25, 50.25], [500.5, 400.25]]
    assert read_floor_points(tmp_path / "points.csv", PINHOLE.resized((1280, 960))).size_px == (640, 480)
    with pytest.raises(InputError, match="the frame is 640 x 480 px, but the camera was calibrated at 1280"):
        read_floor_points(tmp_path / "points.csv", PINHOLE.resized((1280, 720)))
