import json
import re
from contextlib import suppress
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration_cameras.rendered_views import PINHOLE, site_with
from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.site_file import load_site
from crbtrack_calibration.cameras.importing import Answers, import_camera
from crbtrack_calibration.cameras.storing import CameraEntry

POSE = Camera.looking_at((1, 2, 3), (5, 4, 0), (640, 480), 60)
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [300, 301, 320, 240]
  distortion_model: equidistant
  distortion_coeffs: [1e-3, 0.02, 0, 0]
  resolution: [640, 480]
"""
ROS = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 320, 0, 501, 240, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 0.05, 0, 0, 0]}
projection_matrix: {rows: 3, cols: 4, data: [450, 0, 321, 0, 0, 470, 241, 0, 0, 0, 1, 0]}
"""


def read(*paths, camera="c", **answers):
    return import_camera(paths, CameraEntry(paths[0].with_name("absent.toml"), camera), Answers(**answers))


def stored(path, **nodes):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in nodes.items():
        storage.write(name, value)
    storage.release()
    return path


def test_pets_view_1_agrees_with_the_scene_file_to_a_tenth_of_a_pixel(cli, real_data, tmp_path):
    scene = json.loads((real_data / "video/pets09/one-view.json").read_text())
    expected = Camera(**scene["cameras"]["view1"]["calibration"])
    cli("calibrate", "import", tmp_path / "s.toml", real_data / "cameras/tsai/View_001.xml", "--camera", "v")
    points = np.random.default_rng(0).uniform((-25, -25, 0), (40, 40, 2), (20_000, 3))
    points = points[expected.sees(points)]
    gaps_px = load_site(tmp_path / "s.toml").camera("v").project(points) - expected.project(points)
    assert np.linalg.norm(gaps_px, axis=1).max() < 0.1


@pytest.mark.parametrize("view", [1, 5, 6])
def test_a_tsai_lens_follows_tsais_own_equations(real_data, view):
    path = real_data / f"cameras/tsai/View_00{view}.xml"
    given = {key: float(text) for part in ElementTree.parse(path).getroot() for key, text in part.items()}
    pixels = np.random.default_rng(0).uniform(0, (given["width"], given["height"]), (500, 2))
    sensor_mm = (pixels - (given["cx"], given["cy"])) * (given["dpx"] / given["sx"], given["dpy"])
    rays = sensor_mm * (1 + given["kappa1"] * (sensor_mm**2).sum(axis=1, keepdims=True)) / given["focal"]
    np.testing.assert_allclose(read(path).camera.pixels_from_normalised(rays), pixels, atol=0.01)


def test_pets_view_6_is_stretched_to_its_video(real_data):
    scene = json.loads((real_data / "video/pets09/two-views.json").read_text())
    camera = read(real_data / "cameras/tsai/View_006.xml", resize_px=(768, 576)).camera
    np.testing.assert_allclose(camera.K, scene["cameras"]["view6"]["calibration"]["K"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "answers", "size_px", "lens_model", "fx", "k1"),
    [
        ("kalibr/euroc_mav_imucam_chain.yaml", {"select": "cam1"}, (752, 480), "pinhole", 457.587, -0.28368),
        ("kalibr/tum_vi_imucam_chain.yaml", {"camera": "cam0"}, (512, 512), "fisheye", 190.978, 0.00348),
        ("kalibr/viper_camchain.yaml", {}, (752, 480), "fisheye", 461.487, -0.00165),
        ("opencv/left_intrinsics.yml", {}, (640, 480), "pinhole", 535.916, -0.26637),
        (
            "opencv/intrinsics.yml",
            {"select": "2", "size_px": (640, 480)},
            (640, 480),
            "pinhole",
            534.803,
            -0.16916,
        ),
        ("ros/nicla_ost.txt", {}, (320, 240), "pinhole", 416.651, 0.17681),
        ("ros/nicla_ost.yaml", {}, (320, 240), "pinhole", 416.651, 0.17681),
        ("ros/test_calibration.yaml", {}, (640, 480), "pinhole", 1168.68, -1.04482),
    ],
)
def test_real_lens_files(real_data, name, answers, size_px, lens_model, fx, k1):
    imported = read(real_data / "cameras" / name, **answers)
    lens = imported.intrinsics
    assert (lens.size_px, lens.lens_model, imported.camera) == (size_px, lens_model, None)
    assert (lens.K[0, 0], lens.dist[0]) == (pytest.approx(fx, abs=1e-3), pytest.approx(k1, abs=1e-5))


@pytest.mark.parametrize("lenses", ["intrinsic_original", "intrinsic_zero"])
def test_all_seven_wildtrack_cameras_see_the_middle_of_their_square(real_data, lenses):
    folder = real_data / "cameras/wildtrack"
    pairs = list(
        zip(sorted((folder / lenses).iterdir()), sorted((folder / "extrinsic").iterdir()), strict=True)
    )
    cameras = [read(*pair, size_px=(1920, 1080), units="cm").camera for pair in pairs]
    assert len(cameras) == 7 and all(1.5 < camera.position_m[2] < 3.5 for camera in cameras)
    assert sum(camera.sees([3, 9, 0]) for camera in cameras) >= 6


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_what_opencv_writes_is_read_once_size_and_units_are_given(cli, tmp_path, quick_pictures, suffix):
    lens = stored(tmp_path / f"lens{suffix}", camera_matrix=PINHOLE.K, dist_coeffs=PINHOLE.dist[None])
    pose = stored(tmp_path / f"pose{suffix}", rvec=cv2.Rodrigues(POSE.R)[0], tvec=100 * POSE.T_m[None])
    command = ("calibrate", "import", tmp_path / "s.toml", lens, pose, "--camera", "hall")
    asked = cli(*command)
    assert asked.status == 2 and "--size" in asked.err and "3 m with --units cm" in asked.err
    assert "height of 300 m" in cli(*command, "--size", "640x480", "--units", "m").err
    assert "another size" in cli(*command, "--size", "320x240", "--units", "cm").err
    assert not (tmp_path / "s.toml").exists()
    assert cli(*command, "--size", "640x480", "--units", "cm").status == 0
    camera = load_site(tmp_path / "s.toml").camera("hall")
    np.testing.assert_allclose(camera.position_m, [1, 2, 3], atol=1e-6)
    np.testing.assert_allclose(camera.dist, PINHOLE.dist)


def test_a_pose_alone_joins_the_sites_lens(cli, tmp_path):
    site, pose = (
        site_with(tmp_path / "s.toml", PINHOLE),
        stored(tmp_path / "p.yml", R=POSE.R, T=POSE.T_m[None]),
    )
    cli("calibrate", "import", site, pose, "--camera", "hall", "--units", "m")
    np.testing.assert_allclose(load_site(site).camera("hall").position_m, [1, 2, 3], atol=1e-6)
    assert cv2.imread(str(tmp_path / "s-hall-import.png")).std() > 10


def test_a_stereo_pairs_r_and_t_are_not_a_pose(tmp_path):
    pair = {"M1": PINHOLE.K, "D1": PINHOLE.dist[None], "M2": PINHOLE.K, "D2": np.zeros((1, 5))}
    path = stored(tmp_path / "stereo.yml", **pair, R=np.eye(3), T=np.ones((3, 1)))
    imported = read(path, select="2", size_px=(640, 480))
    assert imported.camera is None and not imported.intrinsics.dist.any()


def test_four_unlabelled_coefficients_are_asked_about(tmp_path):
    path = stored(
        tmp_path / "lens.yml", K=PINHOLE.K, D=np.full((4, 1), 0.01), image_width=640, image_height=480
    )
    with pytest.raises(InputError, match="--lens fisheye"):
        read(path)
    assert read(path, lens_model="fisheye").intrinsics.lens_model == "fisheye"


def test_ros_gives_k_for_the_raw_image_and_p_for_the_rectified(cli, tmp_path, quick_pictures):
    (path := tmp_path / "camera.yaml").write_text(ROS, encoding="utf-8-sig", newline="\r\n")
    for options, fx, coefficients in [
        ((), 500, 5),
        (("--rectified",), 450, 0),
        (("--resize", "320x240"), 250, 5),
    ]:
        assert (
            cli("calibrate", "import", tmp_path / "s.toml", path, "--camera", "../$c$", *options).status == 0
        )
        lens = CameraEntry(tmp_path / "s.toml", "../$c$").intrinsics()
        assert (lens.K[0, 0], len(lens.dist)) == (fx, coefficients)
    assert len(list(tmp_path.glob("*.png"))) == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", (), "no camera's lens or pose"),
        ("<a><b></a>", (), "not valid XML"),
        ("a: [1, 2", (), "line 1"),
        (KALIBR.replace("pinhole", "omni"), (), "'omni' is not supported"),
        (KALIBR.replace("equidistant", "fov"), (), "'fov' is not supported"),
        (KALIBR.replace("301, ", ""), (), "intrinsics must have 4"),
        (KALIBR + KALIBR.replace("cam0", "cam1"), (), "--select cam0 or --select cam1"),
        (KALIBR, ("--size", "1280x960"), "--resize 1280x960"),
        (KALIBR, ("--lens", "pinhole"), "describes a fisheye"),
        (ROS.replace("501", "oops"), (), "camera_matrix holds something that is not a number"),
        (ROS.replace("500, 0, 320, 0, 501", "0, 0, 0, 0, 0"), (), "K must be"),
        (ROS.replace("distortion_coefficients", "distorsion"), (), "distortion_coefficients is missing"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(cli, tmp_path, text, options, message):
    (tmp_path / "bad.yaml").write_text(text)
    done = cli("calibrate", "import", tmp_path / "s.toml", tmp_path / "bad.yaml", "--camera", "c", *options)
    assert done.status == 2 and "bad.yaml: " in done.err and message in done.err


@given(
    st.sampled_from([KALIBR, ROS]),
    st.integers(0, 300),
    st.integers(0, 9),
    st.text("-:[]{}&*!#, .e0\n", max_size=3),
)
def test_a_damaged_file_gives_a_usable_lens_or_a_clear_error(tmp_path_factory, text, start, length, filler):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(text[:start] + filler + text[start + length :])
    with suppress(InputError):
        assert np.isfinite(read(path).intrinsics.posed().project([0.1, 0.1, 1])).all()


def camera_info(second=0, **changes):
    """One message, as `ros2 topic echo` prints it."""
    keys = {
        "height": 480,
        "width": 640,
        "distortion_model": "plumb_bob",
        "d": "\n- 0.1\n- -0.05\n- 0.0\n- 0.0\n- 0.0",
        "k": [800.0, 0.0, 320.0, 0.0, 800.0, 240.0, 0.0, 0.0, 1.0],
        "r": [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        "p": [750.0, 0.0, 320.0, -40.0, 0.0, 750.0, 240.0, 0.0, 0.0, 0.0, 1.0, 0.0],
        "binning_x": 0,
        "binning_y": 0,
        "roi": "\n  x_offset: 0\n  y_offset: 0\n  height: 0\n  width: 0\n  do_rectify: false",
    }
    lines = "".join(f"{key}: {value}\n" for key, value in (keys | changes).items())
    return f"header:\n  stamp:\n    sec: {second}\n    nanosec: 0\n  frame_id: cámara\n{lines}---\n"


def assert_is_the_800_px_lens(imported):
    lens = imported.intrinsics
    assert (lens.size_px, lens.lens_model, imported.camera) == ((640, 480), "pinhole", None)
    np.testing.assert_allclose(lens.K, [[800, 0, 320], [0, 800, 240], [0, 0, 1]])
    np.testing.assert_allclose(lens.dist[:2], [0.1, -0.05], atol=1e-7)


@pytest.mark.parametrize("name", ["opencv_with_comment.json", "ros2_topic_echo_camera_info.yaml"])
def test_real_files_with_comments_or_from_a_topic(real_data, name):
    assert_is_the_800_px_lens(read(real_data / "awkward" / name))


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("packing", [0, cv2.FILE_STORAGE_BASE64])
def test_opencvs_comments_base64_and_appended_parts(tmp_path, suffix, packing):
    path = tmp_path / f"lens{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE | packing)
    storage.write("source", "rtsp://door // east /* wing")
    storage.writeComment('flags: +fix_principal_point\n"K": none')
    storage.write("image_size", np.array([[640, 480]], np.int32))
    storage.writeComment("in pixels", True)
    storage.write("camera_matrix", np.array([[800.0, 0, 320], [0, 800, 240], [0, 0, 1]]))
    storage.release()
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_APPEND | packing)
    storage.write("distortion_coefficients", np.array([[0.1, -0.05, 0, 0, 0]], np.float32))
    storage.release()
    assert_is_the_800_px_lens(read(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        camera_info(),
        camera_info().removesuffix("---\n"),
        "".join(map(camera_info, range(300))) + camera_info(300)[:200],
        re.sub(r"(?m)^[dkrp]:", lambda key: key[0].upper(), camera_info()),
    ],
    ids=["once", "no dashes", "until Ctrl-C", "ROS 1"],
)
def test_a_topics_messages_give_a_lens_and_no_pose(tmp_path, text, encoding):
    (path := tmp_path / "info.yaml").write_text(text, encoding=encoding, newline="\r\n")
    assert_is_the_800_px_lens(read(path))
    rectified = read(path, rectified=True).intrinsics
    assert (rectified.K[0, 0], len(rectified.dist)) == (750, 0)


def test_a_messages_roi_and_binning_give_the_published_images_lens(tmp_path):
    roi = "{x_offset: 100, y_offset: 40, height: 400, width: 480}"
    (path := tmp_path / "info.yaml").write_text(camera_info(binning_x=2, binning_y=2, roi=roi), "utf-8")
    lens = read(path).intrinsics
    assert lens.size_px == (240, 200)
    # The image's pixel 0 is the mean of the sensor's pixels 100 and 101.
    np.testing.assert_allclose(lens.K[:2], [[400, 0, (320 - 100.5) / 2], [0, 400, (240 - 40.5) / 2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (camera_info(k=[0.0] * 9), "has not been calibrated"),
        (camera_info() + camera_info(1, width=800), "width more than once"),
        ('{"K": "$base64$MWQgICAgICAgICAgICAgICAgICAgICAgAAAA"}', "K holds something that is not a number"),
    ],
    ids=["uncalibrated", "two cameras", "cut Base64"],
)
def test_messages_and_base64_that_give_no_one_lens_are_refused(tmp_path, text, message):
    (path := tmp_path / "info.yaml").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read(path)
