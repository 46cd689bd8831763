"""`calibrate auto`, on simulated walks. The truth is the camera that filmed them."""

import re
from dataclasses import replace

import numpy as np
import pytest
import shapely

import crbtrack
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box
from crbtrack.io.readings_file import write_readings
from crbtrack.simulation.footage import write_footage
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.scene import crowd_scene
from crbtrack.simulation.walks import random_walk, walk_through

FPS, SECONDS = 5, 25
LENS = {"fov_deg": 70, "size_px": (480, 360)}
TRUE = Camera.mounted((5, -2.5, 3), heading_deg=85, tilt_deg=22, roll_deg=2, **LENS)
OUTLINE = "polygon_m = [[0, 0], [10, 0], [10, 8], [0, 8]]\n"
FEET_M = np.array([(3, 2, 0), (7, 2, 0), (5, 4, 0), (2, 6, 0), (8, 6, 0)], float)
ONE_FLOOR = f"[area]\n{OUTLINE}"
TWO_FLOORS = f'[[floor]]\nid = "ground"\nz_m = 0\n{OUTLINE}[[floor]]\nid = "first"\nz_m = 3.2\n{OUTLINE}'
TRACKS = "--fps", FPS, "--size", "480x360"


def write_site(folder, floors=ONE_FLOOR, levels_m=(0,), camera=None):
    text = f'# ours\n{floors}[radio]\nkind = "range"\nsigma = 0.2\n'
    for n, place in enumerate([x, y, z + 2.5] for z in levels_m for x in (0, 10) for y in (0, 8)):
        text += f'[[anchor]]\nid = "a{n}"\nposition_m = {place}\n'
    if camera:
        text += f'[[camera]]\nid = "hall"\nsize_px = [480, 360]\nK = {camera.K.tolist()}\n'
        text += f"R = {camera.R.tolist()}\nT_m = {camera.T_m.tolist()}\n"
    (folder / "site.toml").write_text(text)
    return folder / "site.toml"


def walks(seed, count):
    return {f"p{n}": random_walk(shapely.box(0, 0, 10, 8), SECONDS, 10 * seed + n) for n in range(count)}


def write_boxes(path, people):
    rng, rows = np.random.default_rng(0), []
    times_s = np.arange(SECONDS * FPS) / FPS
    for id_, (walk, height_m) in enumerate(zip(people.values(), (1.62, 1.8, 1.74), strict=True)):
        boxes = person_box(TRUE, walk.at(times_s), height_m)
        boxes += rng.normal(0, 0.015, boxes.shape) * boxes[:, 3:]
        inside = (boxes[:, :2] > 0).all(axis=1) & (boxes[:, :2] + boxes[:, 2:] < TRUE.size_px).all(axis=1)
        rows += [(frame + 1, id_, *boxes[frame]) for frame in np.flatnonzero(inside)]
    np.savetxt(path, rows, delimiter=",", fmt="%.1f")
    return path


def write_heard(site_path, wearers, late_s=0.0):
    site = crbtrack.load_site(site_path)
    heard = simulate_readings(site, wearers, 4, in_step=True)
    write_readings(
        path := site_path.with_name("readings.csv"), replace(heard, time_s=heard.time_s + late_s), site
    )
    return path


def misplacement_m(camera, z_m=0.0):
    """How far from the truth it puts waists that the true camera saw."""
    pixels = TRUE.project(FEET_M + np.array([0, 0, 0.9]))
    return np.hypot(*(camera.back_project(pixels, z_m + 0.9) - FEET_M[:, :2]).T).mean()


@pytest.fixture(scope="module")
def people():
    return walks(1, 3)


@pytest.fixture
def boxes(tmp_path, people):
    return write_boxes(tmp_path / "boxes.txt", people)


def test_it_finds_a_camera_its_storey_and_its_clock_with_a_stranger_in_view(cli, tmp_path, people, boxes):
    site = write_site(tmp_path, TWO_FLOORS, (0, 3.2))
    wearers = {tag: replace(people[tag], storey=1) for tag in ("p0", "p1")}
    wearers["below"] = replace(walks(2, 1)["p0"], storey=0)
    heard = write_heard(site, wearers, late_s=3.4)
    done = cli("calibrate", "auto", site, heard, "--tracks", f"hall={boxes}", *TRACKS)
    assert done.status == 0, done.err
    found = crbtrack.load_site(site)
    assert found.view("hall").floor == "first"
    assert found.clock_offsets_s["hall"] == pytest.approx(3.4, abs=0.1)
    assert found.camera("hall").K[0, 0] == pytest.approx(TRUE.K[0, 0], rel=0.1)
    stated_m = float(re.search(r"misplace people by about ([\d.]+) m", done.out)[1])
    assert misplacement_m(found.camera("hall"), 3.2) < 3 * stated_m < 0.6
    assert site.read_text().startswith("# ours")
    assert (tmp_path / "site-hall-auto.png").exists()


def test_a_bumped_camera_is_repaired_and_a_sound_one_is_left_as_it_is(cli, tmp_path, people, boxes):
    before = Camera.mounted((5, -2.5, 3), heading_deg=97, tilt_deg=17, **LENS)
    site = write_site(tmp_path, camera=before)
    command = "calibrate", "auto", site, write_heard(site, {"p0": people["p0"]}), "--tracks", f"hall={boxes}"
    done = cli(*command, "--fps", FPS, "--max-offset-s", 0)
    repaired = crbtrack.load_site(site).camera("hall")
    assert misplacement_m(repaired) < 0.2 < 2 < misplacement_m(before)
    assert (repaired.K == before.K).all()
    assert float(re.search(r"turned by ([\d.]+) degrees", done.out)[1]) == pytest.approx(13, abs=1.5)
    assert f"# Before calibrate auto: T_m = {before.T_m.tolist()}" in site.read_text()

    text = write_site(tmp_path, camera=TRUE).read_text()
    assert "are kept" in cli(*command, "--fps", FPS, "--max-offset-s", 0).out
    assert site.read_text() == text


def test_a_camera_that_saw_only_strangers_is_refused_and_the_others_are_stored(cli, tmp_path, people, boxes):
    site = write_site(tmp_path)
    strangers = write_boxes(tmp_path / "strangers.txt", walks(3, 3))
    positions = tmp_path / "positions.csv"
    rng, times_s = np.random.default_rng(0), np.arange(0, SECONDS, 0.5)
    places = zip(times_s, rng.normal(people["p2"].at(times_s), 0.2), strict=True)
    positions.write_text(
        "time_s,tag,x_m,y_m,sigma_m\n" + "".join(f"{t},a,{x},{y},0.2\n" for t, (x, y) in places)
    )
    cameras = "--tracks", f"yard={strangers}", "--tracks", f"hall={boxes}", "--max-offset-s", 2
    done = cli("calibrate", "auto", site, positions, *cameras, *TRACKS, "--out", tmp_path / "new.toml")
    assert done.status == 2
    assert "Camera 'yard': no tag moves like anyone in view" in done.err
    assert not crbtrack.load_site(site).cameras
    found = crbtrack.load_site(tmp_path / "new.toml")
    assert list(found.cameras) == ["hall"]
    assert misplacement_m(found.camera("hall")) < 0.4


def test_a_lucky_match_is_refused_if_the_tags_would_also_cross_the_view_alone(cli, tmp_path, boxes):
    site = write_site(tmp_path)
    heard = write_heard(site, walks(124, 2))  # by chance, one goes like a stranger for some seconds
    done = cli("calibrate", "auto", site, heard, "--tracks", f"hall={boxes}", *TRACKS, "--max-offset-s", 2)
    assert done.status == 2 and "no tag moves like anyone in view" in done.err


def test_time_spent_standing_does_not_count_as_a_walk(cli, tmp_path):
    idle = {
        f"p{x}": walk_through([(x, 3), (x + 1.5, 3), (x + 1.5, 3.1)], pauses_s=[0, SECONDS, 0])
        for x in (2, 4, 6)
    }
    site, tracks = write_site(tmp_path), write_boxes(tmp_path / "idle.txt", idle)
    done = cli("calibrate", "auto", site, write_heard(site, idle), "--tracks", f"hall={tracks}", *TRACKS)
    assert done.status == 2 and "people were seen walking for" in done.err


def test_a_camera_is_not_left_blind_behind_its_wall(cli, tmp_path, people, boxes):
    def calibrate(wall_y_m):
        larger = ONE_FLOOR.replace("[0, 0], [10, 0]", "[0, -4], [10, -4]")
        site = write_site(
            tmp_path, f"{larger}[[wall]]\nline_m = [[0, {wall_y_m}], [10, {wall_y_m}]]\nloss_db = 0\n"
        )
        heard = write_heard(site, {"p0": people["p0"]})
        return site, cli(
            "calibrate", "auto", site, heard, "--tracks", f"hall={boxes}", *TRACKS, "--max-offset-s", 0
        )

    site, done = calibrate(-1.9)  # the plan is a little off, and has the true camera behind the wall
    assert done.status == 0, done.err
    view = crbtrack.load_site(site).view("hall")
    assert view.is_clear(FEET_M[:, :2]).all()
    assert misplacement_m(view) < 0.3
    assert "mark it as `transparent`" in calibrate(1.0)[1].err


def test_video_alone_is_enough_where_people_walk_apart(cli, tmp_path, people):
    filmed = crbtrack.load_site(write_site(tmp_path, camera=TRUE))
    wearer = {"p0": people["p0"]}
    write_footage(crowd_scene(filmed, wearer, 1, np.random.default_rng(0)), tmp_path, [], FPS, SECONDS)
    site = write_site(tmp_path)
    video = "--video", f"hall={tmp_path / 'hall.mp4'}", "--max-offset-s", 0
    done = cli("calibrate", "auto", site, write_heard(site, wearer), *video)
    assert done.status == 0, done.err
    assert misplacement_m(crbtrack.load_site(site).camera("hall")) < 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fps", FPS], "--size WxH"),
        (["--fps", FPS, "--size", "160x120"], "the camera's frame is 160 x 120"),
        (["--fps", 200, "--size", "480x360"], "people were seen walking for 0 s"),
        ([*TRACKS, "--video-start", 900], "The readings run from 0"),
    ],
)
def test_a_recording_that_cannot_serve_is_refused_with_the_cause(
    cli, tmp_path, people, boxes, options, cause
):
    site = write_site(tmp_path)
    text = site.read_text()
    done = cli("calibrate", "auto", site, write_heard(site, people), "--tracks", f"hall={boxes}", *options)
    assert (done.status, site.read_text()) == (2, text)
    assert cause in done.err
