"""Newer ESP32s and PicoScenes devices. The files are laid out as esp-csi, ESP-IDF and csiread describe."""

import struct

import numpy as np
import pytest

from crbtrack.io.csi_captures import read_csi

OWN_HEADER = (
    "type,seq,mac,rssi,rate,noise_floor,fft_gain,agc_gain,channel,local_timestamp,sig_len,rx_state,len,"
    "first_word,data"
)
LOGGERS_HEADER = (
    "type,id,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,fec_coding,sgi,"
    "noise_floor,ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,rx_state,len,first_word,data"
)
AX200, USRP = 0x2000, 0x1234


def band(size, inner, outer):
    """In order of frequency, with nulls at the centre and in the guard bands."""
    index = np.arange(size) - size // 2
    return np.round((60 + index / 4) * np.exp(0.2j * index)) * ((abs(index) >= inner) & (abs(index) <= outer))


def pairs(values):
    return np.column_stack([values.imag, values.real]).ravel().astype(int).tolist()


def row(numbers, step, first_word=0):
    cells = f"CSI_DATA,{step},1a:00:00:00:00:00,-23,11,-96,32,4,11,{10_000 * step},47,0"
    return f'{cells},{len(numbers)},{first_word},"[{",".join(map(str, numbers))}]"'


def read_lines(folder, lines, encoding="utf-8"):
    (folder / "a.csv").write_text("\n".join(lines), encoding)
    return read_csi(folder / "a.csv")


@pytest.mark.parametrize("order", [np.asarray, np.fft.ifftshift])
@pytest.mark.parametrize(
    "tones", [(53, 1, 26), (57, 1, 28), (117, 2, 58), (245, 2, 122), (64, 1, 28), (128, 2, 58), (256, 2, 122)]
)
def test_a_wifi_6_chips_whole_band_comes_in_order_of_frequency(tmp_path, tones, order):
    csi = read_lines(tmp_path, [OWN_HEADER, *(row(pairs(order(band(*tones))), step) for step in range(3))])
    np.testing.assert_array_equal(csi.values[:, 0], [band(*tones)] * 3)


@pytest.mark.parametrize(
    ("header", "padding", "encoding"),
    [
        ("", "", "utf-8"),
        (LOGGERS_HEADER, "", "utf-8"),
        (LOGGERS_HEADER, "," * 10, "cp1252"),
        (OWN_HEADER, "", "utf-16"),
    ],
    ids=["no header", "the logger's header", "saved by a spreadsheet", "saved by PowerShell"],
)
def test_a_wifi_6_chips_rows_however_they_were_saved(tmp_path, header, padding, encoding, caplog):
    rows = [row(pairs(band(128, 2, 58)), step) + padding for step in range(3)]
    csi = read_lines(tmp_path, [header, *rows], encoding)
    assert (csi.time_s.tolist(), csi.live.sum(), caplog.text) == ([0, 0.01, 0.02], 114, "")


@pytest.mark.parametrize("mark", ",. ")
def test_microseconds_that_a_spreadsheet_has_grouped(tmp_path, mark):
    rows = [row(pairs(band(57, 1, 28)), step).replace("0000,47", f'0{mark}000",47') for step in (1, 2)]
    csi = read_lines(tmp_path, [OWN_HEADER, *(line.replace(",4,11,", ',4,11,"', 1) for line in rows)])
    assert csi.time_s.tolist() == [0.01, 0.02]


def test_a_serial_log_with_noise_lost_numbers_and_other_kinds_of_packet(tmp_path, caplog):
    numbers = pairs(band(57, 1, 28))
    lost = row(numbers, 3).replace(f",{numbers[4]},{numbers[5]},", ",", 1)
    lines = [
        row(numbers, 0),
        row(numbers + [9] * 114, 1),
        row(pairs(band(53, 1, 26)), 2),
        lost,
        row(numbers, 4),
    ]
    csi = read_lines(tmp_path, ["\x81\xfe\x00\x9d boot", *lines], "latin-1")
    assert csi.time_s.tolist() == [0, 0.01, 0.04]  # the second is an STBC packet's two fields
    np.testing.assert_array_equal(csi.values[:, 0], [band(57, 1, 28)] * 3)
    assert "from line 5" in caplog.text and "1 packets with another number of subcarriers" in caplog.text


def test_a_first_word_that_the_chip_calls_invalid_is_left_out(tmp_path):
    csi = read_lines(tmp_path, [row([83, -80, 4, 0, *pairs(band(57, 1, 28))[4:]], 0, first_word=1)])
    np.testing.assert_array_equal(csi.values[0, 0], [0, 0, *band(57, 1, 28)[2:]])


@pytest.mark.parametrize("mask", [0x0FFF, 0xFFFF])
def test_a_c5s_legacy_field_in_12_bits(tmp_path, mask):
    values = 7 * band(26, 0, 13)
    words = struct.pack("<53H", *(number & mask for number in pairs(values)), 0)
    csi = read_lines(tmp_path, [row(np.frombuffer(words, np.int8).tolist(), 0)])
    np.testing.assert_array_equal(csi.values[0, 0], values)


def segment(name, version, body):
    rest = bytes([len(name) + 1]) + name + b"\0" + struct.pack("<H", version) + body
    return struct.pack("<I", len(rest)) + rest


def frame(device, time, sender, level):
    """A PicoScenes frame of 52 (USRP) or 56 subcarriers, with one stream and one antenna."""
    if device == USRP:
        indices = np.r_[-26:0, 1:27].astype("<i2").tobytes()
        matrix = b"BBv1\3" + struct.pack("<3I", 52, 1, 1) + b"CD@C" + np.full(52, level, "<c16").tobytes()
        tones, stamp, payload, extra = 52, time, indices + matrix, []
    else:
        tones, stamp, payload = 56, 0, struct.pack("<hh", level, 0) * 56
        extra = [segment(b"MVMExtra", 1, struct.pack("<H88xI180x", 272, time))]
    head = struct.pack("<HBbHQQI", device, 67, tones == 56, 20, 2412 * 10**6, 20 * 10**6, 312_500)
    segments = [
        segment(b"RxSBasic", 3, struct.pack("<HQ22x", device, stamp)),
        *extra,
        segment(b"CSI", 4, head + struct.pack("<HBBBHBhI", tones, 1, 1, 0, 1, 0, 0, len(payload)) + payload),
    ]
    packet = b"\x88" + bytes(9) + sender * 6 + bytes(24)
    rest = struct.pack("<IHB", 0x20150315, 1, len(segments)) + b"".join(segments) + packet
    return struct.pack("<I", len(rest)) + rest


@pytest.mark.parametrize(
    ("device", "start", "millisecond"), [(AX200, 2**32 - 1500, 1000), (USRP, 1_617_379_763 * 10**9, 10**6)]
)
def test_picoscenes_gives_one_senders_frames_in_seconds(tmp_path, caplog, device, start, millisecond):
    pytest.importorskip("csiread")
    times = [start + step * millisecond for step in range(4)]
    frames = [
        frame(device, time % 2**32 if device == AX200 else time, bytes([sender]), 10 * sender)
        for time, sender in zip(times, [2, 1, 1, 1], strict=True)
    ]
    (tmp_path / "a.csi").write_bytes(b"".join(frames))
    csi = read_csi(tmp_path / "a.csi")
    assert csi.values.shape == (3, 1, 52) and (csi.values == 10).all() and "left out 1 of 4" in caplog.text
    assert np.diff(csi.time_s) == pytest.approx([0.001, 0.001], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "shape", "live", "duration_s"),
    [
        ("esp32c5_len106.csv", (5, 1, 53), 53, 0.04),
        ("esp32c6_long_header.csv", (5, 1, 128), 114, 0.04),
        ("esp32c6_own_header.csv", (5, 1, 128), 114, 0.04),
        ("picoscenes_ax200_3frames.csi", (3, 2, 52), 104, 0.008641),
        (
            "picoscenes_usrp_4frames.csi",
            (2, 1, 52),
            52,
            0.026074,
        ),  # its other two are another station's replies
    ],
)
def test_real_files(real_data, name, shape, live, duration_s):
    if name.endswith(".csi"):
        pytest.importorskip("csiread")
    csi = read_csi(real_data / "awkward" / name)
    assert (csi.values.shape, csi.live.sum()) == (shape, live)
    assert csi.duration_s == pytest.approx(duration_s, abs=1e-6)
