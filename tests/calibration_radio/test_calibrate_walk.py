from dataclasses import replace

import numpy as np
import pytest

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.io.readings_file import write_readings
from crbtrack.io.site_editor import save_site
from crbtrack.io.site_file import load_site
from crbtrack.io.video_writer import VideoWriter
from crbtrack.simulation.figures import Walker
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import random_walk, walk_through
from crbtrack_calibration.radio.walking import calibrate_walk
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


def test_the_command_on_a_rendered_sub_stream(cli, tmp_path):
    camera = Camera.looking_at((4.0, -4.0, 4.0), (4.0, 3.0, 0.5), (320, 240), 65.0)
    true = room(UWB | {"bias_m": 0.5}, 8, 6, cameras={"hall": camera})
    walk = walk_through([(1, 1), (7, 2), (6, 5), (1.5, 5), (4, 1), (7, 4)])
    with VideoWriter(tmp_path / "hall", 6) as writer:
        for *_, image, _ in Scene(true, {"tag": Walker(walk)}).film("hall", 6, walk.span_s[1]):
            writer.write(image)
    readings = simulate_readings(true, {"tag": walk}, in_step=True)
    write_readings(tmp_path / "r.csv", replace(readings, time_s=readings.time_s + 0.8), true)
    main_stream = Camera.looking_at((4.0, -4.0, 4.0), (4.0, 3.0, 0.5), (640, 480), 65.0)
    save_site(room(UWB, 8, 6, cameras={"hall": main_stream}), site := tmp_path / "site.toml")
    outcome = cli("calibrate", "walk", site, tmp_path / "r.csv", "--video", f"hall={writer.path}")
    assert outcome.status == 0, outcome.err
    assert np.allclose(load_site(site).camera("hall").K, main_stream.K)
    assert load_site(site).clock_offsets_s["hall"] == pytest.approx(0.8, abs=0.15)
    assert [anchor.bias_m for anchor in load_site(site).anchors] == pytest.approx([0.5] * 6, abs=0.25)
