"""The CSV lines that an ESP32 prints, from ESP32-CSI-Tool or Espressif's esp-csi, perhaps with a header."""

import csv
import logging
import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.csi import Csi, seconds_from_counter
from crbtrack.io.csi_esp32_tones import first_field, subcarriers
from crbtrack.io.text import read_text

NUMBERS = re.compile(r"\[([-\d ,]*)\]")
THOUSANDS_MARK = re.compile(r"[,.'\s](?=\d{3}(?!\d))")  # microseconds are whole, so it is no decimal point
# Each tool's columns, known by the place of its list of numbers. Only the WiFi 6 chips print fft_gain there.
LAYOUTS = {
    25: {"mac": 2, "real_timestamp": 23},
    24: {"mac": 2, "local_timestamp": 18},
    14: {"mac": 2, "fft_gain": 6, "local_timestamp": 9, "len": 12, "first_word": 13},
}


class _Packet(NamedTuple):
    sender: str
    time: float
    in_seconds: bool
    numbers: np.ndarray
    false_start: bool


def read_esp32(path: str | Path) -> Csi:
    """Other lines, such as the chip's log, are passed over."""
    packets, broken = [], []
    header: list[str] = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        if "timestamp" in line.lower() and len(line) < csv.field_size_limit():
            header = [name.lower().replace(" ", "_") for name in _cells(line)]
        elif "csi_data" in line.lower():
            try:
                packets.append(_packet(line, header))
            except (ValueError, LookupError, OverflowError, csv.Error):
                broken.append(number)
    if not packets:
        cause = f"line {broken[0]} is cut short or damaged" if broken else "it has no CSI_DATA lines"
        raise InputError(f"it decodes to nothing: {cause}.")
    log = logging.getLogger(__name__)
    if broken:
        log.warning(
            f"{path}: left out {len(broken)} lines that are cut short or damaged, from line {broken[0]}."
        )
    sender, size = Counter((packet.sender, len(packet.numbers)) for packet in packets).most_common(1)[0][0]
    own = [packet for packet in packets if packet.sender == sender]
    kept = [packet for packet in own if len(packet.numbers) == size]
    if len(own) < len(packets):
        log.warning(f"{path}: left out {len(packets) - len(own)} packets from senders other than {sender!r}.")
    if len(kept) < len(own):
        log.warning(f"{path}: left out {len(own) - len(kept)} packets with another number of subcarriers.")
    _, times, in_seconds, fields, false_starts = map(np.array, zip(*kept, strict=True))
    values = subcarriers(fields, bool(false_starts.any()))
    return Csi(values[:, None], times if in_seconds.all() else seconds_from_counter(times))


def _text(path: str | Path) -> str:
    """A log straight from the serial port is ASCII, with noise that is text in no encoding."""
    data = Path(path).read_bytes()
    return data.decode("utf-8-sig", "replace") if b"csi_data" in data.lower() else read_text(path)


def _cells(line: str) -> list[str]:
    delimiter = max(",;\t", key=line.count)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _packet(line: str, header: list[str]) -> _Packet:
    listed, cells = NUMBERS.findall(line)[0], _cells(NUMBERS.sub("[]", line))
    row = {name: cells[place] for name, place in _columns(cells.index("[]"), header).items()}
    numbers = np.array(listed.replace(",", " ").split(), np.int16)
    in_seconds, wifi6 = "real_timestamp" in row, "fft_gain" in row and "sig_mode" not in row
    stamp = row["real_timestamp"] if in_seconds else THOUSANDS_MARK.sub("", row["local_timestamp"])
    time = float(stamp.replace(",", "."))
    if not math.isfinite(time) or (wifi6 and float(row["len"]) != len(numbers)):
        raise ValueError
    false_start = not wifi6 or float(row["first_word"]) != 0
    return _Packet(row["mac"].upper(), time, in_seconds, first_field(numbers, wifi6), false_start)


def _columns(list_place: int, header: list[str]) -> dict[str, int]:
    """Espressif's logger writes the older chips' header over a WiFi 6 chip's shorter rows."""
    if not header or (list_place == min(LAYOUTS) and header[list_place : list_place + 1] == ["noise_floor"]):
        return LAYOUTS[list_place]
    return {name: place for place, name in enumerate(header) if name}
