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
PICOSCENES_KIND_BYTES = 32  # a CSI segment's version, device, format, channel, tones and antennas
WIFI_REPLIES = (b"\xc4", b"\xd4")  # CTS and ACK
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
    """A frame is named segments, then the WiFi packet itself."""
    length, magic, segments = struct.unpack_from("<I4s2xB", data, start)
    if magic != PICOSCENES_MAGIC:
        return None
    at, kind = start + 11, None
    for _ in range(segments):
        size, name_size = struct.unpack_from("<IB", data, at)
        if data[at + 5 : at + 5 + name_size].rstrip(b"\0") == b"CSI":
            kind = size, struct.unpack_from(f"{PICOSCENES_KIND_BYTES}s", data, at + 5 + name_size)
        at += size + 4
    if at > start + length + 4:
        return None
    packet = data[at : min(at + 16, start + length + 4)]
    # A reply does not name its sender, but replies to one station mostly come from one other.
    sender = (b"to", packet[4:10]) if packet[:1] in WIFI_REPLIES else packet[10:16]
    return Record(length + 4, kind and (kind, sender))
