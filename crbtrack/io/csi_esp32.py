"""The CSV lines that an ESP32 prints, from ESP32-CSI-Tool or Espressif's esp-csi, perhaps with a header."""

import csv
import logging
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.csi import Csi, seconds_from_counter

TONES = 64  # the legacy training field, which comes first and is in every packet
FALSE_TONES = 2  # the chip overwrites the first four bytes
NUMBERS = re.compile(r"\[([-\d ,]*)\]")
# Without a header, each tool is known by its number of cells: (sender, time, whether seconds).
LAYOUTS = {26: (2, 23, True), 25: (2, 18, False), 15: (2, 9, False)}


def read_esp32(path: str | Path) -> Csi:
    """Other lines, such as the chip's log, are passed over."""
    packets, broken = [], []
    header: list[str] = []
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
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
    sender, count = Counter(packet[0] for packet in packets).most_common(1)[0]
    if count < len(packets):
        log.warning(f"{path}: left out {len(packets) - count} packets from senders other than {sender!r}.")
    _, in_seconds, times, pairs = map(np.array, zip(*(p for p in packets if p[0] == sender), strict=True))
    values = pairs[:, 1::2] + 1j * pairs[:, ::2]
    values[:, :FALSE_TONES] = 0
    level = np.abs(values).mean(axis=0)
    if level[28:37].mean() < level[-5:].mean():  # the guard band is in the middle: these are in FFT order
        values = np.fft.fftshift(values, axes=1)
    return Csi(values[:, None], times if in_seconds.all() else seconds_from_counter(times))


def _cells(line: str) -> list[str]:
    delimiter = max(",;\t", key=line.count)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _packet(line: str, header: list[str]) -> tuple[str, bool, float, np.ndarray]:
    numbers, cells = NUMBERS.findall(line)[0], _cells(NUMBERS.sub("", line))
    if header:
        in_seconds = "real_timestamp" in header
        sender, time = (
            header.index("mac"),
            header.index("real_timestamp" if in_seconds else "local_timestamp"),
        )
    else:
        sender, time, in_seconds = LAYOUTS[len(cells)]
    pairs = np.array(numbers.replace(",", " ").split(), np.int16)
    stamp = float(cells[time].replace(",", "."))
    if len(pairs) < 2 * TONES or len(pairs) % 2 or len(cells) < len(header) or not math.isfinite(stamp):
        raise ValueError
    return cells[sender].upper(), in_seconds, stamp, pairs[: 2 * TONES]
