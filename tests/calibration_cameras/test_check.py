from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from crbtrack.geometry.camera import Camera
from crbtrack.io.floor_plot import draw_site
from crbtrack.io.site_editor import save_site
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site
from crbtrack_calibration.check.grid_overlay import GRID, draw_grid
from crbtrack_calibration.check.site_checks import check_site

CAMERA = Camera.looking_at((1, 0.5, 3), (6, 4, 0), (640, 480), 70)
FAR_CAMERA = Camera.looking_at((9, 7, 3), (5, 4, 0), (640, 480), 70)
CORNERS_M = [(0, 0), (10, 0), (10, 8), (0, 8)]
ANCHORS = tuple(Anchor(f"${index}^$", (*xy, 2.5), "range", 0.1) for index, xy in enumerate(CORNERS_M))
SITE = Site(shapely.Polygon(CORNERS_M, [[(4, 3), (6, 3), (6, 5), (4, 5)]]), ANCHORS, {"hall": CAMERA})
mounts = st.sampled_from([(0.2, 0.2), (9.8, 0.5), (5, 7.9), (5, 0.1), (-2, 4), (9, 7), (5, 4)])
sound_cameras = st.builds(
    lambda xy, height, fov: Camera.looking_at((*xy, height), (5, 4, 0), (640, 480), fov),
    mounts,
    st.integers(2, 8),
    st.integers(40, 110),
)


def with_camera(**change):
    return replace(SITE, cameras={"hall": replace(CAMERA, **change)})


def with_anchor(**change):
    return replace(SITE, anchors=(replace(ANCHORS[0], **change), *ANCHORS[1:]))


def test_a_sound_site_passes_and_gets_its_pictures(cli, tmp_path):
    save_site(SITE, tmp_path / "site.toml")
    cv2.imwrite(str(tmp_path / "frame.png"), np.full((480, 640, 3), (0, 0, 255), np.uint8))
    done = cli("check", tmp_path / "site.toml", "--video", f"hall={tmp_path / 'frame.png'}")
    assert done.status == 0 and "No mistakes" in done.out and "Doubt" not in done.out
    assert cv2.imread(str(tmp_path / "site-plan.png")).std() > 10
    assert (cv2.imread(str(tmp_path / "site-hall-grid.png")) == (0, 0, 255)).all(axis=-1).mean() > 0.3


def test_a_sub_stream_passes_the_check(cli, tmp_path, quick_pictures):
    save_site(SITE, site := tmp_path / "site.toml")
    cv2.imwrite(str(frame := tmp_path / "frame.png"), np.zeros((240, 320), np.uint8))
    done = cli("check", site, "--video", f"hall={frame}")
    assert done.status == 0 and "scaled to the video's 320 x 240 px" in done.out


def test_a_video_of_another_shape_fails_the_check(cli, tmp_path, quick_pictures):
    save_site(SITE, site := tmp_path / "site.toml")
    cv2.imwrite(str(frame := tmp_path / "frame.png"), np.zeros((720, 1280), np.uint8))
    done = cli("check", site, "--video", f"hall={frame}", "--out", tmp_path / "pictures")
    assert done.status == 2 and "its video is 1280 x 720 px, but it was calibrated at 640 x 480" in done.err
    assert len(list((tmp_path / "pictures").iterdir())) == 2
    assert "Did you mean 'hall'" in cli("check", site, "--video", f"hal={frame}").err


def test_a_site_just_begun_is_told_what_it_lacks(cli, tmp_path, quick_pictures):
    (tmp_path / "site.toml").write_text('[[camera]]\nid = "door"\n')
    done = cli("check", tmp_path / "site.toml")
    assert done.status == 0 and done.out.count("To do:") == 3


@given(sound_cameras)
def test_a_sound_camera_raises_nothing(camera):
    assert check_site(replace(SITE, cameras={"hall": camera})) == []


@pytest.mark.parametrize(
    ("site", "words"),
    [
        (with_camera(T_m=CAMERA.T_m * 1000), "Mistake: camera 'hall': it is 3000 m from the floor"),
        (with_camera(T_m=CAMERA.T_m * 100), "millimetres or centimetres"),
        (with_camera(T_m=CAMERA.T_m / 1000), "only 0.00 m above"),
        (with_camera(T_m=-CAMERA.R @ [1, 0.5, -3]), "3.00 m under the floor"),
        (with_camera(T_m=-CAMERA.R @ [30, 30, 3]), "sees none of the area"),
        (with_camera(R=CAMERA.R.T, T_m=CAMERA.position_m), "R and T_m go from the camera to the world"),
        (with_camera(R=FAR_CAMERA.R, T_m=FAR_CAMERA.position_m), "T_m is the camera's position"),
        (with_camera(R=CAMERA.R * [1, -1, -1]), "under the floor"),
        (with_camera(K=[[4, 0, 320], [0, 4, 240], [0, 0, 1]]), "K is in pixels"),
        (with_camera(size_px=(1920, 1080)), "calibrated at another size"),
        (with_camera(dist=[-0.6, 0, 0, 0]), "lens model ends short"),
        (replace(SITE, polygon=shapely.box(0, 0, 10_000, 8000)), "Mistake: [area] is 10000 m across"),
        (replace(SITE, tag_height_m=100), "Mistake: [tag] height_m is 100"),
        (with_anchor(position_m=(0, 0, 2500)), "Mistake: anchor '$0^$': position_m is over 100 m high"),
        (with_anchor(position_m=(4000, 0, 2.5)), "very far from the area"),
        (with_anchor(position_m=(40, 0, 2.5)), "well outside the area"),
        (with_anchor(position_m=(10, 0, 2.5)), "share a position_m"),
        (with_anchor(kind="rss", rss_at_1m_dbm=50), "minus sign"),
        (replace(SITE, anchors=ANCHORS[:2]), "not in line"),
    ],
)
def test_the_usual_mistakes_are_flagged(site, words):
    assert words in "\n".join(map(str, check_site(site)))


def test_an_inverted_pose_is_a_mistake_and_comes_with_its_repair():
    findings = check_site(with_camera(R=CAMERA.R.T, T_m=CAMERA.position_m))
    assert findings[-1].level == "mistake" and "upright at (1.00, 0.50, 3.00) m" in findings[-1].text


def test_the_grid_lies_on_round_floor_coordinates():
    axes = Figure().subplots()
    draw_grid(axes, CAMERA, SITE)
    lines = [CAMERA.back_project(line.get_xydata()) for line in axes.lines if line.get_color() == GRID]
    floor_m = np.vstack(lines)[np.isfinite(np.vstack(lines)[:, 0])]
    assert axes.get_title().startswith("A 0.5 m") and len(floor_m) > 1000
    assert np.abs(2 * floor_m - np.round(2 * floor_m)).min(axis=1).max() < 1e-3


def test_the_plan_shades_the_floor_in_view_and_leaves_holes_grey():
    canvas = FigureCanvasAgg(Figure())
    draw_site(axes := canvas.figure.subplots(), SITE)
    canvas.draw()
    image = np.asarray(canvas.buffer_rgba())[::-1, :, :3]
    seen, unseen, hole = (
        image[y, x] for x, y in axes.transData.transform([(8, 6), (1, 6), (5, 4)]).astype(int)
    )
    assert seen[2] > seen[0] and unseen.tolist() == [255] * 3 and hole.tolist() == [204] * 3
