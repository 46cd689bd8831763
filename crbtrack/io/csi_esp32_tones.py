"""Which of an ESP32's numbers are which subcarrier. That depends on the chip and on the kind of packet."""

import numpy as np

LEGACY_NUMBERS = 128  # the older chips begin every packet with its legacy training field
STBC_NUMBERS = (228, 468)  # the C5's two training fields, one for each stream
FALSE_TONES = 2  # a chip may overwrite the first four bytes
WIDE_NUMBERS = 106  # the C5's legacy field: 53 subcarriers in 8 bits, or 26 in 12 bits


def first_field(numbers: np.ndarray, wifi6: bool) -> np.ndarray:
    """One training field of a packet. The WiFi 6 chips (C5, C6) give only one, across the whole band."""
    if len(numbers) % 2 or len(numbers) < (2 if wifi6 else LEGACY_NUMBERS):
        raise ValueError
    if not wifi6:
        return numbers[:LEGACY_NUMBERS]
    return numbers[: len(numbers) // 2] if len(numbers) in STBC_NUMBERS else numbers


def subcarriers(fields: np.ndarray, false_start: bool) -> np.ndarray:
    """Complex (packets, subcarriers) in order of frequency, from each packet's imaginary and real parts."""
    false_tones = FALSE_TONES * false_start
    if _has_12_bits(fields):
        words = fields[:, 1:-2:2] << 8 | fields[:, :-2:2] & 0xFF
        fields, false_tones = words << 4 >> 4, false_tones // 2  # the shifts carry the sign
    values = fields[:, 1::2] + 1j * fields[:, ::2]
    values[:, :false_tones] = 0
    return np.fft.fftshift(values, axes=1) if _begins_at_centre(np.abs(values).mean(axis=0)) else values


def _has_12_bits(fields: np.ndarray) -> bool:
    """Then every second byte holds just four bits, which real parts would not as the phase turns."""
    low, high = fields[:, :-2:2], fields[:, 1:-2:2]
    return fields.shape[1] == WIDE_NUMBERS and high.min() >= -8 and high.max() < 16 and np.abs(low).max() > 32


def _begins_at_centre(level: np.ndarray) -> bool:
    """The order varies with the secondary channel, which not every row gives, so the nulls must show it."""
    middle = len(level) // 2
    if len(level) % 2:  # no guard bands, so the only null is at the centre frequency
        return bool(level[0] == 0 < level[middle])
    has_guard_bands = len(level) % 64 == 0
    return has_guard_bands and bool(level[middle - 4 : middle + 5].mean() < level[-5:].mean())
