"""Splitting a raw CSI capture into records, checking each: csiread overruns its buffers on a damaged one."""

import struct
from collections.abc import Callable, Hashable
from typing import NamedTuple

PCAP_ORDERS = {
    b"\xd4\xc3\xb2\xa1": "<",
    b"\x4d\x3c\xb2\xa1": "<",
    b"\xa1\xb2\xc3\xd4": ">",
    b"\xa1\xb2\x3c\x4d": ">",
}
PCAP_HEADER_BYTES = 24
PICOSCENES_MAGIC = b"\x15\x03\x15\x20"
NEXMON_HEADER_BYTES = 60  # Ethernet, IP, UDP and its own
INTEL_CSI, INTEL_PAYLOAD = 0xBB, 0xC1
CSIREAD_BUFFER_BYTES = 4096


class Record(NamedTuple):
    size: int
    shape: Hashable | None
    """What its packet must share with others to be stacked with them; None if it holds no CSI."""


Parser = Callable[[bytes, int], Record | None]
"""The record at an offset, or None if it is damaged. It may raise `struct.error` at the end of the data."""


def split(data: bytes, start: int, parse: Parser) -> tuple[list[tuple[Hashable, bytes]], int]:
    """The whole records that hold CSI, each with its shape, and the offset at which good records end."""
    records = []
    while start < len(data):
        try:
            record = parse(data, start)
        except struct.error:
            break
        if record is None or start + record.size > len(data):
            break
        if record.shape is not None:
            records.append((record.shape, data[start : start + record.size]))
        start += record.size
    return records, start


def intel_record(data: bytes, start: int) -> Record | None:
    length, code = struct.unpack_from(">HB", data, start)
    if code != INTEL_CSI:
        return Record(length + 2, None) if length and code >= INTEL_PAYLOAD - 1 else None
    receivers, streams, order, csi_bytes = struct.unpack_from("<8xBB5xBH", data, start + 3)
    fits = csi_bytes == 60 * receivers * streams + 12 and length == csi_bytes + 21
    ordered = all((order >> 2 * antenna) & 3 < 3 for antenna in range(receivers))
    return (
        Record(length + 2, (receivers, streams))
        if fits and ordered and 0 < receivers <= 3 >= streams > 0
        else None
    )


def atheros_record(data: bytes, start: int, order: str) -> Record | None:
    length, csi_bytes, tones, receivers, streams, payload = struct.unpack_from(
        f"{order}H8xH6xBBB4xH", data, start
    )
    if length != 25 + csi_bytes + payload:
        return None
    if not csi_bytes or payload > CSIREAD_BUFFER_BYTES:
        return Record(length + 2, None)
    fits = (
        tones in (56, 114) and 20 * tones * receivers * streams <= 8 * csi_bytes <= 8 * CSIREAD_BUFFER_BYTES
    )
    return (
        Record(length + 2, (receivers, streams, tones))
        if fits and 0 < receivers <= 3 >= streams > 0
        else None
    )


def nexmon_record(data: bytes, start: int) -> Record | None:
    (length,) = struct.unpack_from(f"{PCAP_ORDERS[data[:4]]}8xI", data, start)
    tones = (length - NEXMON_HEADER_BYTES) // 256 * 64  # some packets carry a few bytes more
    if data[start + 22 : start + 28] != b"NEXMON" or tones not in (64, 128, 256):
        return Record(16 + length, None)
    sender, chip = struct.unpack_from("<4x6s6xH", data, start + 16 + 42)
    return Record(16 + length, (tones, chip, sender))


def picoscenes_record(data: bytes, start: int) -> Record | None:
    length, magic = struct.unpack_from("<I4s", data, start)
    return Record(length + 4, ()) if magic == PICOSCENES_MAGIC else None
