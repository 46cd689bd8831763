"""A reading's `window_s`, from its source to everything that uses it."""

import csv
import json
import math
from dataclasses import replace

import numpy as np
import pytest

from crbtrack.errors import InputError
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.messages import Lines, json_reports
from crbtrack.io.readings_file import read_readings, write_readings
from crbtrack.io.site_editor import save_site
from crbtrack.io.site_file import load_site
from crbtrack.radio.readings import Readings
from crbtrack.running.live import Moment
from crbtrack.running.live_recording import Replay, recorded
from crbtrack.running.locating import locate
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import Walk, random_walk, truth_of
from crbtrack_calibration.radio import samples
from crbtrack_calibration.radio.fitting import calibrate_radio
from crbtrack_calibration.radio.walking import calibrate_walk
from espresense import messages
from radio_sites import RSS, UWB, room


def from_espresense(site, walk, duration_s):
    intake = Intake(site)
    for time_s, topic, payload in messages(site, walk.at, duration_s, shadow_db=1.0):
        intake.offer(*json_reports(payload, topic), time_s)
    return intake.take(math.inf)


def test_messages_give_their_windows_or_leave_them_to_the_site():
    site, node = room(RSS | {"window_s": 4.0}), "espresense/devices/t/a0 "
    intake, lines = Intake(site), Lines(site.channels.__contains__)
    for line in [
        node + '{"rssi": -61.25, "rxAdj": 0, "rssiVar": 2.1}',
        node + '{"rssi": -61, "raw": 1.4, "distance": 1.2}',
        node + '{"rssi": -61}',
        '{"tag": "t", "anchor": "a0", "value": -61, "window_s": 2.5}',
        '{"tag": "t", "values": {"a0": -61}, "window_s": 0}',
        '{"tag": "t", "values": {"a0": -61}, "window_s": null}',
        '{"tag": "t", "values": {"a0": -61}, "window_s": 15000}',
        '{"tag": "t", "values": {"a0": -61}, "window_s": -1}',
        "anchor,value,window_s",
        "a0,-61,7",
    ]:
        for report in lines.reports(line):
            intake.offer(report, 0.0)
    assert intake.take(0.0).windows_s(site.windows_s).tolist() == [15, 0, 4, 2.5, 0, 4, 7]
    assert "2 with an impossible window_s" in intake.summary()


def test_files_keep_windows_and_refuse_impossible_ones(tmp_path):
    save_site(room(RSS | {"window_s": 4.0}), tmp_path / "site.toml")
    site, path = load_site(tmp_path / "site.toml"), tmp_path / "readings.csv"
    columns = {"anchor": [0, 1, 2], "value": [-60.0] * 3, "window_s": [15, np.nan, 0]}
    write_readings(path, Readings.of([0, 1, 2], "t", **columns), site)
    assert read_readings(path, site).windows_s(site.windows_s).tolist() == [15, 4, 0]
    path.write_text("time_s,a0,a1,Window (s)\n1,-60,,3\n0,-61,-62,5\n")
    assert read_readings(path, site).window_s.tolist() == [5, 5, 3]
    path.write_text("time_s,anchor,value,window_s\n0,a0,-60,15\n1,a0,-60,15000\n")
    with pytest.raises(InputError, match=r"line 3.*0 to 120 seconds, not 15000"):
        read_readings(path, site)


def test_a_recording_keeps_windows_that_come_late_also_for_smoothing(cli, tmp_path):
    save_site(site := room(RSS), tmp_path / "site.toml")
    heard = from_espresense(site, random_walk(site.area, 20), 20)
    heard.window_s[0] = np.nan
    moments = [Moment(heard.time_s[0], {}, replace(heard[:1], window_s=None)), Moment(20.0, {}, heard[1:])]
    list(recorded(moments, folder := tmp_path / "recording", site))
    first, second = Replay(folder, site).moments()
    assert first.heard.window_s is None and set(second.heard.window_s) == {15}
    assert json.loads((folder / "recording.json").read_text())["format_version"] == 1
    assert cli("locate", tmp_path / "site.toml", folder, "--smooth", "--out", tmp_path / "at.csv").status == 0
    found = [float(row["x_m"]) for row in csv.DictReader((tmp_path / "at.csv").read_text().splitlines())]
    assert found == pytest.approx([at.xy_m[0] for at in locate(site, heard, smooth=True)], abs=0.01)


def test_a_simulated_anchor_with_a_window_gives_running_means():
    site = room(UWB | {"sigma": 0.01})
    anchors = (replace(site.anchors[0], position_m=(0, 0, 1), window_s=6.0), *site.anchors[1:])
    walks = {"tag": Walk(np.array([0, 14]), np.array([[1, 0], [15, 0]]))}
    plain, readings = (
        simulate_readings(s, walks, 10, in_step=True) for s in (site, replace(site, anchors=anchors))
    )
    own = readings[readings.anchor == 0]
    errors = own.value - (1 + own.time_s - np.minimum(own.time_s, 6) / 2)
    assert np.abs(errors).max() < 0.03 and errors[own.time_s > 6].std() < 0.003
    assert (readings.value == plain.value)[readings.anchor != 0].all()


def test_the_papers_method_prefers_fresh_readings_and_widens_for_old_ones():
    site, place = room(UWB), (7.0, 4.0)
    columns = {"anchor": np.arange(6), "value": site.model.predict(place)}
    mixed, averaged = (
        next(locate(site, Readings.of(np.zeros(6), "t", **columns, window_s=windows_s), method="paper"))
        for windows_s in ([15, 15, 0, 0, 0, 0], [2.0] * 6)
    )
    # In a second a walker goes about 0.9 m along each axis, and a 95% circle has 6 pi times its square.
    assert mixed.region.area < 0.3 and averaged.region.area == pytest.approx(6 * np.pi * 0.9**2, rel=0.15)


def test_calibration_fits_running_means_to_the_path_before_them():
    site = room(RSS)
    walk, other = (random_walk(site.area, 150, seed) for seed in range(2))
    heard, times = from_espresense(site, walk, 150), np.arange(0, 150, 0.125)
    by_truth = calibrate_radio(site, [samples.Walk(heard, truth_of({"tag": walk}))])
    tracks = [np.column_stack([times, one.at(times)]) for one in (other, walk)]
    by_camera, clocks = calibrate_walk(site, replace(heard, time_s=heard.time_s + 0.8), {"hall": tracks})
    assert clocks["hall"].offset_s == pytest.approx(0.8, abs=0.25)
    for calibration in (by_truth, by_camera):
        assert calibration.site.model.predict((5, 5)) == pytest.approx(site.model.predict((5, 5)), abs=1.5)
        assert calibration.site.model.sigma.max() < 1.2 and 1.17 <= calibration.site.region_scale < 1.6
        assert calibration.site.motion == site.motion


def test_a_mean_over_a_gap_in_the_truth_is_not_calibrated_on():
    times = np.array([0, 10, 20, 60, 70, 80.0])
    truth = truth_of({"t": Walk(times, np.column_stack([times / 10, times / 20]))})
    heard = Readings.of([10, 16, 70, 76], "t", anchor=[0] * 4, value=[-60.0] * 4)
    kept = samples.gather(room(RSS | {"window_s": 15.0}), [samples.Walk(heard, truth)], None)
    assert kept.time_s.tolist() == [16, 76]
