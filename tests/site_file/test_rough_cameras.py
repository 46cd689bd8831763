"""Cameras given by their place, heading, tilt and field of view."""

import numpy as np
import pytest

from crbtrack import Camera, load_site
from crbtrack.errors import InputError
from crbtrack.io.site_editor import save_site

ROUGH = {"size_px": [800, 600], "fov_deg": 90, "position_m": [1, 2, 3], "heading_deg": 90, "tilt_deg": 45}


def camera_with(tmp_path, **changes):
    keys = [f"{key} = {value!r}" for key, value in (ROUGH | changes).items() if value is not None]
    (tmp_path / "site.toml").write_text("\n".join(["[[camera]]", "id = 'hall'", *keys]))
    return load_site(tmp_path / "site.toml").camera("hall")


@pytest.mark.parametrize(
    ("changes", "point_m", "pixel"),
    [
        ({}, (1, 5, 0), (400, 300)),
        ({}, (1 + 18**0.5, 5, 0), (800, 300)),
        ({}, (1, 9, 3), (400, -100)),
        ({"heading_deg": 180}, (-2, 2, 0), (400, 300)),
        ({"tilt_deg": 90, "heading_deg": 0}, (2.5, 2, 0), (400, 100)),  # the picture's top is the heading
        ({"tilt_deg": 0, "roll_deg": 90}, (1, 8, 0), (600, 300)),  # its right side is down
        ({"tilt_deg": 90, "lens": "fisheye", "fov_deg": 180}, (4, 2, 0), (600, 300)),
    ],
)
def test_the_angles_mean_what_the_manual_says(tmp_path, changes, point_m, pixel):
    assert camera_with(tmp_path, **changes).project(point_m) == pytest.approx(pixel)


def test_python_gives_the_same_camera_and_a_saved_one_stays_rough(tmp_path):
    stored = camera_with(tmp_path, roll_deg=5)
    save_site(load_site(tmp_path / "site.toml"), tmp_path / "copy.toml")
    for camera in (Camera.mounted(**ROUGH, roll_deg=5), load_site(tmp_path / "copy.toml").camera("hall")):
        np.testing.assert_allclose(camera.project((2, 6, 1)), stored.project((2, 6, 1)))
        assert camera.rough_lens


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tilt_deg": None, "size_px": None}, "lacks size_px and tilt_deg"),
        ({"fov_deg": None}, "lacks fov_deg"),
        ({"fov_deg": 180}, "fisheye"),
        ({"fov_deg": 1.57}, "3 to 170 degrees"),
        ({"tilt_deg": 120}, "90 is straight down"),
        ({"K": np.eye(3).tolist()}, "the lens in one way only"),
        ({"T_m": [0, 0, 3]}, "the pose in one way only"),
    ],
)
def test_a_missing_or_contradictory_key_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"site\.toml.*hall.*{message}"):
        camera_with(tmp_path, **changes)


def test_check_says_which_way_tilt_counts(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("crbtrack_calibration.check.report.save_figure", lambda *_: None)
    camera_with(tmp_path, tilt_deg=-45)
    done = cli("check", tmp_path / "site.toml")
    assert done.status == 2 and "sees none" in done.err and "tilt_deg counts down from level" in done.out
