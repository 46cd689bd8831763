import re
from dataclasses import replace

import numpy as np
import pytest

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.readings_file import write_readings
from crbtrack.io.site_editor import save_site
from crbtrack.io.site_file import load_site
from crbtrack.io.video_writer import VideoWriter
from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.figures import Walker
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import random_walk, walk_through
from crbtrack_calibration.radio.walking import calibrate_walk, find_wearers
from radio_sites import RSS, UWB, room

WRONG = RSS | {"rss_at_1m_dbm": -65.0, "path_loss_exponent": 1.6}


def crowd(site, offset_s):
    """Three people's tracks, which change hands every 15 s, and the readings of the first."""
    walks, times = [random_walk(site.area, 60, seed) for seed in range(3)], np.arange(0, 60, 0.125)
    jitter = np.random.default_rng(0).normal(0, 0.05, (len(times), 2))
    tracks = [
        part for walk in walks for part in np.split(np.column_stack([times, walk.at(times) + jitter]), 4)
    ]
    readings = simulate_readings(site, {"tag": walks[0]}, 5, in_step=True)
    return replace(readings, time_s=readings.time_s + offset_s), {"hall": tracks[::-1]}


@pytest.mark.parametrize(
    ("true", "listed", "offset_s"), [(RSS, WRONG, 0.8), (UWB | {"bias_m": 0.6}, UWB, -3.1)]
)
def test_the_wearer_and_the_clock_are_found_in_a_crowd(true, listed, offset_s):
    calibration, clocks = calibrate_walk(room(listed), *crowd(room(true), offset_s))
    assert calibration.site.clock_offsets_s["hall"] == pytest.approx(offset_s, abs=0.15)
    assert clocks["hall"].seen_s > 50 and clocks["hall"].sigma_s < 0.15
    fitted, expected = calibration.site.model.predict((5, 5)), room(true).model.predict((5, 5))
    assert fitted == pytest.approx(expected, abs=true["sigma"] / 2)


def test_clocks_too_far_apart_are_refused_with_a_hint():
    with pytest.raises(InputError, match=r"about \+2[456] s apart"):
        calibrate_walk(room(WRONG), *crowd(room(RSS), 25.0))


def test_a_wearer_who_is_never_in_view_is_refused():
    readings, tracks = crowd(room(RSS), 0.0)
    with pytest.raises(InputError, match="Nobody"):
        calibrate_walk(room(WRONG), readings, {"hall": tracks["hall"][:8]})


def badge(site, walk):
    """Every 2 s, with shadowing, and 5 dB weaker behind the wearer than in front."""
    readings = simulate_readings(site, {"tag": walk}, 0.5, loss=0.2, shadowing=Shadowing(12, 3.0))
    way_m = np.array([a.position_m[:2] for a in site.anchors])[readings.anchor] - walk.at(readings.time_s)
    facing = np.cos(np.arctan2(way_m[:, 1], way_m[:, 0]) - walk.motion(readings.time_s)[2])
    return replace(readings, time_s=readings.time_s + 0.8, value=readings.value + 2.5 * facing)


def test_a_lone_walk_with_a_slow_badge_is_told_from_a_strangers():
    places = [(x, y, 2.5) for x in (0, 5, 11, 16) for y in (0, 5, 10)]
    anchors = tuple(Anchor(f"a{n}", place, **RSS | {"sigma": 4.0}) for n, place in enumerate(places))
    site, times = replace(room(RSS), anchors=anchors), np.arange(0, 170, 0.125)
    wearer, stranger = (random_walk(site.area, 170, seed) for seed in range(2))
    readings = badge(site, wearer)
    clock, _ = find_wearers(site, readings, "hall", [np.column_stack([times, wearer.at(times)])])
    assert abs(clock.offset_s - 0.8) < 2 * clock.sigma_s < 0.9  # the body alone is worth -1 s
    with pytest.raises(InputError, match="Nobody"):
        find_wearers(site, readings, "hall", [np.column_stack([times, stranger.at(times)])])


def test_a_companion_is_not_taken_for_the_wearer():
    readings, tracks = crowd(room(UWB), 0.0)
    beside = np.vstack(tracks["hall"][:7:-1])
    heading = random_walk(room(UWB).area, 60, 0).motion(beside[:, 0])[2]
    beside[:, 1:] += 1.5 * np.column_stack([-np.sin(heading), np.cos(heading)])
    with pytest.raises(InputError, match="Nobody"):
        find_wearers(room(UWB), readings, "hall", [beside])


def test_cameras_are_put_out_of_step_only_if_the_walk_shows_it(caplog):
    readings, tracks = crowd(room(RSS), 0.8)
    whole = tracks["hall"][8:]
    cameras = {"whole": whole, "half": whole[:2], "late": [one - (2, 0, 0) for one in whole], "blind": []}
    calibration, clocks = calibrate_walk(room(RSS), readings, cameras)
    offsets_s = calibration.site.clock_offsets_s
    assert clocks["half"].offset_s != offsets_s["half"] == offsets_s["whole"]
    assert offsets_s == pytest.approx({"whole": 0.8, "half": 0.8, "late": 2.8}, abs=0.15)
    assert "'blind' is left out, and keeps its clock offset: It saw nobody" in caplog.text


def test_the_command_on_a_rendered_sub_stream_beside_cameras_that_fail(cli, tmp_path):
    camera = Camera.looking_at((4.0, -4.0, 4.0), (4.0, 3.0, 0.5), (320, 240), 65.0)
    true = room(UWB | {"bias_m": 0.5}, 8, 6, cameras={"hall": camera})
    walk = walk_through([(1, 1), (7, 2), (6, 5), (1.5, 5), (4, 1), (7, 4)])
    with VideoWriter(tmp_path / "hall", 6) as writer:
        for *_, image, _ in Scene(true, {"tag": Walker(walk)}).film("hall", 6, walk.span_s[1]):
            writer.write(image)
    readings = simulate_readings(true, {"tag": walk}, in_step=True)
    write_readings(tmp_path / "r.csv", replace(readings, time_s=readings.time_s + 0.8), true)
    main_stream = Camera.looking_at((4.0, -4.0, 4.0), (4.0, 3.0, 0.5), (640, 480), 65.0)
    cameras = dict.fromkeys(["hall", "broken", "late"], main_stream)
    save_site(room(UWB, 8, 6, cameras=cameras), site := tmp_path / "site.toml")
    site.write_text(before := site.read_text() + '\n[[camera]]\nid = "bare"\n')
    (broken := tmp_path / "broken.mp4").write_text("no video")
    command = ["calibrate", "walk", site, tmp_path / "r.csv", "--video-start", "late=500"]
    command += [f"--video=broken={broken}", f"--video=late={writer.path}", f"--video=bare={writer.path}"]
    refused = cli(*command)
    assert refused.status == 2 and site.read_text() == before
    outcome = cli(*command, "--video", f"hall={writer.path}")
    assert outcome.status == 0, outcome.err
    for reason in ("'broken'.*broken.mp4", "'late'.*--video-start", "'bare'.*lacks"):
        assert re.search(reason, refused.err) and re.search(reason, outcome.err)
    assert np.allclose(load_site(site).camera("hall").K, main_stream.K)
    assert load_site(site).clock_offsets_s["hall"] == pytest.approx(0.8, abs=0.15)
    assert [anchor.bias_m for anchor in load_site(site).anchors] == pytest.approx([0.5] * 6, abs=0.25)
