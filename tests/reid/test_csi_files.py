import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat

from crbtrack.errors import InputError
from crbtrack.io.csi import Csi, seconds_from_counter, write_npz
from crbtrack.io.csi_captures import read_csi

ESP32_CELLS = "CSI_DATA,AP,{mac}" + ",0" * 20 + ",{time},128"


@pytest.fixture
def captures(real_data):
    pytest.importorskip("csiread")
    return real_data / "csi" / "captures"


def test_resampling_follows_the_packets_times_and_keeps_nulls_at_zero():
    time_s = np.array([0.9, 0.0, 0.1, 1.0])
    values = np.column_stack([1 + time_s / 2, 1 - time_s / 2, 0 * time_s, 900 + 0 * time_s])
    values = np.hstack([values, np.ones((4, 12))]) * [[1], [5], [2j], [1]]
    even = Csi(values[:, None], time_s).resampled(5)[:, 0]
    np.testing.assert_allclose(even[:, 0], 1 + np.linspace(0, 1, 5) / 2, rtol=1e-5)
    assert not even[:, 2:4].any()


def test_a_chips_counter_may_wrap():
    assert np.diff(seconds_from_counter(np.array([2**32 - 1000, 1000]))) == pytest.approx(0.002)


def test_npz_round_trip_and_refusals(tmp_path):
    path, csi = tmp_path / "a.npz", Csi(np.full((3, 2, 4), 1 + 2j), np.arange(3))
    write_npz(path, csi)
    np.testing.assert_array_equal(read_csi(path).values, csi.values)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        read_csi(path)
    for arrays, cause in [
        ({"csi": np.zeros((3, 1, 4)), "time_s": np.arange(3)}, "decodes to nothing"),
        ({"csi": np.ones((3, 4)), "time_s": np.arange(3)}, "shape"),
        ({"csi": np.ones((3, 1, 4))}, "no array named time_s"),
        ({"csi": np.array([{}]), "time_s": np.arange(1)}, "plain arrays"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=f"a.npz.*{cause}"):
            read_csi(path)


def test_esp32_lines_among_log_lines_and_other_senders(tmp_path, caplog):
    tones = np.fft.ifftshift((abs(np.arange(-32, 32)) <= 26) * (np.arange(64) + 1))
    numbers = " ".join(f"-1 {tone}" if tone else "0 0" for tone in tones)
    lines = [f"{ESP32_CELLS.format(mac=mac, time=time)},[{numbers} ]" for time, mac in enumerate("AABA")]
    (tmp_path / "a.csv").write_text("\n".join(["I (12) boot", *lines, lines[0][:-40]]))
    csi = read_csi(tmp_path / "a.csv")
    assert csi.time_s.tolist() == [0, 1, 3]
    np.testing.assert_array_equal(csi.values[0, 0, 6:32], np.arange(7, 33) - 1j)
    assert "from line 6" in caplog.text
    assert "1 packets from senders other than 'A'" in caplog.text


def test_espressifs_own_format(tmp_path):
    rows = [f'CSI_DATA,1,aa,{time},128,0,"[{",".join(["3", "4"] * 64)}]"' for time in (1000, 11000)]
    (tmp_path / "a.csv").write_text("\n".join(["type,id,mac,local_timestamp,len,first_word,data", *rows]))
    csi = read_csi(tmp_path / "a.csv")
    assert (csi.duration_s, csi.values[1, 0, 10]) == (pytest.approx(0.01), 4 + 3j)


def test_nexmon_needs_the_chip_only_if_the_packets_do_not_name_it(tmp_path):
    pytest.importorskip("csiread")
    packet = bytes(6) + b"NEXMON" + bytes(46) + b"\x99\x99" + struct.pack("<hh", 3, 4) * 64
    records = [struct.pack("<4I", second, 0, len(packet), len(packet)) + packet for second in (5, 6)]
    (tmp_path / "a.pcap").write_bytes(b"\xd4\xc3\xb2\xa1" + bytes(20) + b"".join(records))
    with pytest.raises(InputError, match="Give the device"):
        read_csi(tmp_path / "a.pcap")
    csi = read_csi(tmp_path / "a.pcap", "BCM43455c0")
    assert (csi.time_s.tolist(), csi.live.sum(), csi.values[0, 0, 10]) == ([5, 6], 56, 3 + 4j)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("atheros/ath_csi_1.dat", (401, 6, 56)),
        ("intel5300/sample_0x1_ap.dat", (540, 6, 30)),
        ("nexmon/example_43455c0.pcap", (566, 1, 256)),
        ("picoscenes/rx_by_qca9300.csi", (1000, 3, 56)),
        ("esp32/example_data.csv", (60, 1, 64)),
    ],
)
def test_real_captures_whole_and_cut_short(captures, name, shape, tmp_path, caplog):
    whole, data = read_csi(captures / name), (captures / name).read_bytes()
    assert (whole.values.shape, caplog.text) == (shape, "")
    (tmp_path / "cut").write_bytes(data[: len(data) // 2 + 7])
    half = read_csi(tmp_path / "cut")
    np.testing.assert_array_equal(half.values, whole.values[: len(half)])
    assert len(half) == pytest.approx(len(whole) / 2, abs=3)
    assert "cut short" in caplog.text
    (tmp_path / "cut").write_bytes(data[:100])
    with pytest.raises(InputError, match="decodes to nothing"):
        read_csi(tmp_path / "cut")


@pytest.mark.parametrize(("chip", "tones"), [("43455c0", 100), ("4358", 230), ("4366c0", 50)])
def test_nexmon_agrees_with_csikit(captures, chip, tones):
    csi = read_csi(captures / f"nexmon/example_{chip}.pcap")
    expected = np.fft.fftshift(loadmat(captures / f"nexmon/example_{chip}.mat")["csi_buff"], axes=1)
    used = np.r_[6:127, 130:251]
    np.testing.assert_array_equal(csi.values.reshape(-1, 256)[:4, used], expected[:4, used])
    assert (csi.live.sum(axis=1) > tones).all()
    with pytest.raises(InputError, match=f"say that the chip is a {chip}"):
        read_csi(captures / f"nexmon/example_{chip}.pcap", "4339")


def test_intel_agrees_with_csikit(captures, caplog):
    csi = read_csi(captures / "intel5300/log.all_csi.6.7.6.dat")
    expected = loadmat(captures / "intel5300/log.all_csi.6.7.6.mat", simplify_cells=True)["csi"][0]["csi"]
    np.testing.assert_array_equal(csi.values[0], np.squeeze(expected))
    assert "left out 19 of 29" in caplog.text


@pytest.mark.parametrize(
    "name",
    [
        "atheros/ath_csi_1.dat",
        "intel5300/sample_0x1_ap.dat",
        "nexmon/example_4358.pcap",
        "esp32/example_csi.csv",
    ],
)
@settings(max_examples=30)
@given(changes=st.dictionaries(st.integers(0, 110), st.integers(0, 255), min_size=1, max_size=3))
def test_damage_gives_sound_csi_or_a_message(real_data, tmp_path_factory, name, changes):
    pytest.importorskip("csiread")
    data = bytearray((real_data / "csi/captures" / name).read_bytes()[:6000])
    for place, value in changes.items():
        data[place] = value
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        assert np.isfinite(read_csi(path).resampled(4)).all()
