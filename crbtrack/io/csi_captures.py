"""Reading CSI from whichever kind of file holds it. The kind is told from the contents."""

import logging
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crbtrack.errors import InputError, file_path, import_extra, suggest
from crbtrack.io import csi_records as records
from crbtrack.io.csi import Csi, read_npz, seconds_from_counter
from crbtrack.io.csi_esp32 import read_esp32
from crbtrack.io.csi_picoscenes import decode_apart

MAX_CAPTURE_BYTES = 2**27  # decoding takes about ten times as much memory
NEXMON_CHIPS = {
    0x0001: "4339",
    0x0065: "43455c0",
    0x0003: "4358",
    0xDEAD: "4358",
    0x006A: "4366c0",
    0xE834: "4366c0",
}
USED_TONES = {64: (1, 28), 128: (2, 58), 256: (2, 122)}  # either side of the centre, in 802.11ac
SNIFF_BYTES = 2**16


class _Layout(NamedTuple):
    device: str
    start: int
    parse: records.Parser
    endian: str = "little"


def read_csi(path: str | Path, device: str | None = None) -> Csi:
    """An `.npz`, an ESP32's CSV, or a capture by an Intel 5300, Atheros, Nexmon or PicoScenes.

    Subcarriers come in order of frequency. `device` names a Nexmon chip whose packets do not say which it is.
    """
    if file_path(path).stat().st_size > MAX_CAPTURE_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_CAPTURE_BYTES >> 20} MiB. Cut it into clips.")
    data = Path(path).read_bytes()
    if data.startswith(b"PK\x03\x04") or Path(path).suffix.lower() == ".npz":
        return read_npz(path)
    try:
        layout = _layout(data[:SNIFF_BYTES])
        if layout is None and b"csi_data" in data[:SNIFF_BYTES].replace(b"\0", b"").lower():  # UTF-16 too
            return read_esp32(path)
        if layout is None:
            raise InputError(
                "it decodes to nothing: it is empty, cut short, or not CSI from an Intel 5300, Atheros, "
                "Nexmon (.pcap, not .pcapng), PicoScenes or ESP32."
            )
        return _read_capture(path, data, layout, device)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _layout(head: bytes) -> _Layout | None:
    if head[:4] in records.PCAP_ORDERS:
        return _Layout("nexmon", records.PCAP_HEADER_BYTES, records.nexmon_record)
    if head[4:8] == records.PICOSCENES_MAGIC:
        return _Layout("picoscenes", 0, records.picoscenes_record)
    layouts = [_Layout("intel", 0, records.intel_record)] + [
        _Layout("atheros", start, partial(records.atheros_record, order=order), endian)
        for start in (0, 1)  # newer loggers begin with a byte that gives the order
        for order, endian in (("<", "little"), (">", "big"))
    ]
    return next((layout for layout in layouts if records.split(head, layout.start, layout.parse)[0]), None)


def _read_capture(path: str | Path, data: bytes, layout: _Layout, device: str | None) -> Csi:
    csiread = import_extra("csiread", "csi")
    found, end = records.split(data, layout.start, layout.parse)
    if not found:
        raise InputError(f"it decodes to nothing: there is no whole {layout.device.title()} packet with CSI.")
    shape: Any = Counter(shape for shape, _ in found).most_common(1)[0][0]
    kept = [record for its_shape, record in found if its_shape == shape]
    with tempfile.TemporaryDirectory() as folder:
        checked = Path(folder) / "capture"
        checked.write_bytes((data[: layout.start] if layout.device == "nexmon" else b"") + b"".join(kept))
        if layout.device == "nexmon":
            csi, decoded = _nexmon(csiread, str(checked), shape[0], _nexmon_chip(shape[1], device)), len(kept)
        else:
            if layout.device == "intel":
                capture = csiread.Intel(str(checked), 3, shape[1], if_report=False, bufsize=len(kept))
                capture.read()
                values, time_s = capture.csi, seconds_from_counter(capture.timestamp_low)
            elif layout.device == "atheros":
                capture = csiread.Atheros(
                    str(checked), *shape[:2], tones=shape[2], if_report=False, bufsize=len(kept)
                )
                capture.read(layout.endian)
                values, time_s = capture.csi, seconds_from_counter(capture.timestamp)
            else:
                values, time_s = decode_apart(checked)
            antennas_last = values.reshape(*values.shape[:2], -1)
            csi, decoded = Csi(antennas_last.transpose(0, 2, 1), time_s), len(values)
    log = logging.getLogger(__name__)
    if end < len(data):
        log.warning(
            f"{path}: cut short or damaged at byte {end} of {len(data)}; using the packets before that."
        )
    if decoded < len(found):
        log.warning(
            f"{path}: left out {len(found) - decoded} of {len(found)} packets, "
            "which have another sender, channel, bandwidth or number of antennas."
        )
    return csi


def _nexmon_chip(code: int, device: str | None) -> str:
    stated, chips = NEXMON_CHIPS.get(code), sorted(set(NEXMON_CHIPS.values()))
    named = device.lower().removeprefix("bcm") if device else stated
    if named is None:
        raise InputError(
            f"its Nexmon chip code, {code:#06x}, is not known. Give the device: {', '.join(chips)}."
        )
    if named not in chips:
        raise InputError(f"there is no Nexmon chip {device!r}. {suggest(named, chips)}")
    if stated not in (None, named):
        raise InputError(f"its packets say that the chip is a {stated}, not a {named}.")
    return named


def _nexmon(csiread: Any, path: str, tones: int, chip: str) -> Csi:
    """Each antenna and stream of one WiFi frame comes in a packet of its own."""
    capture = csiread.Nexmon(path, chip, tones * 20 // 64, if_report=False)
    capture.read()
    offset, (inner, outer) = np.abs(np.arange(tones) - tones // 2), USED_TONES[tones]
    values = np.fft.fftshift(capture.csi, axes=1) * ((offset >= inner) & (offset <= outer))
    names, antennas = np.unique(8 * capture.core + capture.spatial, return_inverse=True)
    starts = np.flatnonzero(antennas[: len(antennas) - len(names) + 1] == 0)
    frames = starts[:, None] + np.arange(len(names))
    frames = np.take_along_axis(frames, np.argsort(antennas[frames], axis=1), axis=1)
    whole = (antennas[frames] == np.arange(len(names))) & (capture.seq[frames] == capture.seq[starts, None])
    frames = frames[whole.all(axis=1)]
    time_s = capture.sec + capture.usec / (1e9 if capture.nano else 1e6)
    return Csi(values[frames], time_s[frames[:, 0]])
