"""Poses of cameras that are not on the ground floor."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from calibration_cameras.two_storeys import ROOM, building, camera_over
from crbtrack.io.site_file import load_site
from crbtrack.io.writing import write_table

pytestmark = pytest.mark.usefixtures("quick_pictures")


def extrinsics(cli, site, typed_z, *more, camera=None):
    pixels = (camera or camera_over(0)).project(np.column_stack([ROOM, np.zeros(len(ROOM))]))
    rows = [(*place, typed_z, *pixel) for place, pixel in zip(ROOM, pixels, strict=True)]
    write_table(site.with_name("points.csv"), ["x_m", "y_m", "z_m", "u_px", "v_px"], rows)
    return cli("calibrate", "extrinsics", site, site.with_name("points.csv"), "--camera", "hall", *more)


def imported(cli, site, camera, *more):
    site.with_name("pose.json").write_text(json.dumps({"R": camera.R.tolist(), "T": camera.T_m.tolist()}))
    return cli(
        "calibrate", "import", site, site.with_name("pose.json"), "--camera", "hall", "--units", "m", *more
    )


def assert_over(site, z_m, done):
    assert done.status == 0 and "2.80 m above the floor" in done.out and "Floor: 'other'" in done.out
    assert "Mistake" not in done.out and "Doubt" not in done.out
    assert load_site(site).camera("hall").position_m == pytest.approx((0.3, 0.2, z_m + 2.8), abs=1e-3)


@pytest.mark.parametrize(
    ("z_m", "stored", "typed_z", "more"),
    [(120, None, 120, []), (-4, "other", None, []), (3.2, "ground", 0, ["--floor", "other"])],
)
def test_floor_points_give_a_pose_on_their_storey(cli, tmp_path, z_m, stored, typed_z, more):
    site = building(tmp_path, z_m, stored)
    assert_over(site, z_m, extrinsics(cli, site, typed_z, *more))
    assert load_site(site).camera("hall").floor == (stored and "other")


def test_a_camera_that_looks_down_past_a_storey_is_given_its_floor(cli, tmp_path):
    site = building(tmp_path, 2.0)
    assert extrinsics(cli, site, 0).status == 0 and load_site(site).camera("hall").floor == "ground"


@pytest.mark.parametrize(("stored", "typed_z"), [(None, None), ("other", 0), ("ground", 3.2)])
def test_points_whose_storey_is_in_doubt_are_refused(cli, tmp_path, stored, typed_z):
    site = building(tmp_path, camera_floor=stored)
    before, done = site.read_text(), extrinsics(cli, site, typed_z)
    assert done.status == 2 and "--floor ID" in done.err and site.read_text() == before


def test_an_imported_pose_counts_from_the_buildings_zero_or_from_a_named_floor(cli, tmp_path):
    site = building(tmp_path, 120, "other")
    assert "--from-floor ID" in imported(cli, site, camera_over(0)).err
    assert_over(site, 120, imported(cli, site, camera_over(0), "--from-floor", "other"))
    assert_over(site, 120, imported(cli, site, camera_over(120)))
    assert load_site(site).camera("hall").floor == "other"


def test_the_pose_suggested_for_an_inverted_one_is_in_the_buildings_coordinates(cli, tmp_path):
    true = camera_over(3.2)
    done = imported(cli, building(tmp_path, 3.2, "other"), replace(true, T_m=true.position_m))
    suggested = re.search(r"and T_m = (\[.*?\])", " ".join((done.out + done.err).split()))
    assert suggested and json.loads(suggested[1]) == pytest.approx(true.T_m, abs=1e-3)
