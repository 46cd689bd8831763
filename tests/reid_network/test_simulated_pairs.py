import subprocess
import sys

import numpy as np
import pytest
from scipy.constants import speed_of_light

from crbtrack.io.clips import read_clips
from crbtrack.simulation.csi import Radio, Room, channel
from crbtrack.simulation.pairs import FPS, simulate_pairs

SIZE_M, TRANSMITTER_M, RECEIVER_M = np.array([[12.0, 8, 3], [1, 4, 1], [1, 4.2, 1]])


def strongest_hz(signals, rate_hz, low_hz, high_hz):
    signals = (signals - signals.mean(axis=0)).reshape(len(signals), -1)
    power = (np.abs(np.fft.rfft(signals * np.hanning(len(signals))[:, None], 2048, axis=0)) ** 2).sum(axis=1)
    frequencies = np.fft.rfftfreq(2048, 1 / rate_hz)
    return frequencies[np.argmax(power * ((frequencies > low_hz) & (frequencies < high_hz)))]


def test_the_channel_is_the_sum_of_its_paths():
    radio, room = Radio(antennas=1), Room(SIZE_M, TRANSMITTER_M, np.array([11.0, 2, 2]), reflection=0.4)
    point_m, wavenumbers = np.array([5.0, 5, 1.2]), 2 * np.pi * (2.437e9 + radio.offsets_hz) / speed_of_light

    def wave(source, target):
        x, y, z = source
        xs, ys = [(x, 1), (-x, -0.4), (24 - x, -0.4)], [(y, 1), (-y, -0.4), (16 - y, -0.4)]
        images = [((a, b, z), g * h) for a, g in xs for b, h in ys] + [((x, y, c), -0.4) for c in (-z, 6 - z)]
        ranges = [(np.linalg.norm(target - image), gain) for image, gain in images]
        return sum(gain / range_m * np.exp(-1j * wavenumbers * range_m) for range_m, gain in ranges)

    echo = np.sqrt(2 / (4 * np.pi)) * wave(room.transmitter_m, point_m) * wave(room.receiver_m, point_m)
    found = channel(room, radio, point_m[None, None], np.array([2.0]))[0, 0]
    assert np.abs(echo).mean() > 1e-2
    np.testing.assert_allclose(found, wave(room.transmitter_m, room.receiver_m) + echo, atol=1e-4)


def test_a_receding_scatterer_beats_at_its_doppler_frequency():
    radio, speed_m_s = Radio(), 1.2
    points_m = np.array([5, 4.1, 1]) + np.outer(np.arange(300) / 100, [speed_m_s, 0, 0])
    values = channel(Room(SIZE_M, TRANSMITTER_M, RECEIVER_M, 0.0), radio, points_m[:, None], np.ones(1))
    expected_hz = 2 * speed_m_s * radio.carrier_hz / speed_of_light
    assert strongest_hz(np.abs(values), 100, 1, 50) == pytest.approx(expected_hz, rel=0.01)


def test_the_video_moves_at_the_walkers_cadence(pairs):
    for _, _, clip, gait in pairs:
        motion = np.abs(np.diff(np.array(clip.frames, float), axis=0)).mean(axis=-1)
        assert strongest_hz(motion, FPS, 1.3, 2.7) == pytest.approx(gait.cadence_hz, rel=0.03)


def test_a_person_keeps_their_body_but_not_their_looks_or_room(pairs):
    first, second, other = pairs[:3]
    assert first.person == second.person != other.person
    assert first.gait.body.height_m == second.gait.body.height_m != other.gait.body.height_m
    assert first.gait.cadence_hz != second.gait.cadence_hz
    assert len({pair.sensor for pair in pairs}) == len(pairs)
    profiles = [pair.clip.csi.amplitude().mean(axis=0).ravel() for pair in (first, second)]
    assert np.corrcoef(profiles)[0, 1] < 0.7
    assert np.abs(np.mean(first.clip.frames, axis=0) - np.mean(second.clip.frames, axis=0)).mean() > 10


def test_the_seed_fixes_the_people(pairs):
    again, other = (next(simulate_pairs(1, 1, seed)) for seed in (5, 6))
    np.testing.assert_array_equal(again.clip.frames, pairs[0].clip.frames)
    np.testing.assert_array_equal(again.clip.csi.values, pairs[0].clip.csi.values)
    assert other.person != again.person and other.gait.body != again.gait.body


def test_the_command_writes_a_clips_file_and_never_over_one(cli, tmp_path):
    arguments = ("reid", "simulate-pairs", "--out", tmp_path, "--people", 1, "--clips", 2)
    assert cli(*arguments, "--subcarriers", 234).status == 0
    rows = read_clips(tmp_path / "clips.csv")
    clip = rows[1].load()
    assert len(rows) == 2 and len(clip.frames) == 50 and clip.csi.values.shape[1:] == (4, 234)
    assert clip.frame_times_s[-1] == pytest.approx(4.9)
    refused = cli(*arguments)
    assert refused.status == 2 and "exists already" in refused.err
    assert cli("reid", "simulate-pairs", "--out", tmp_path / "big", "--people", 10**6).status == 2


def test_without_torch_training_gives_the_install_command(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from crbtrack.cli.main import main; main()"
    command = [sys.executable, "-c", script, "reid", "train", "clips.csv", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and 'pip install ".[network]"' in result.stderr
