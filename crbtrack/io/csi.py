"""WiFi channel state information (CSI): the container that every reader fills, and its `.npz` file."""

import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.atomic import atomic_path

USUAL_QUANTILE = 0.85  # a 20 MHz frame fills only a fifth of an 80 MHz capture
NULL_SHARE = 0.05  # a subcarrier this far under the usual amplitude (26 dB) carries no signal
STUCK_GAIN = 8.0  # one this far over it (18 dB) holds a chip's leftover bytes or its DC spike
MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Csi:
    """Packets in order of time. Those that are empty or not finite are dropped."""

    values: np.ndarray
    """Complex, (packets, antennas, subcarriers). Each transmit-receive pair counts as an antenna."""
    time_s: np.ndarray

    def __post_init__(self) -> None:
        values, time_s = np.asarray(self.values), np.asarray(self.time_s)
        if values.ndim != 3 or values.dtype.kind not in "cfiu":
            raise InputError(
                f"csi must be numbers of shape (packets, antennas, subcarriers), "
                f"not {values.dtype} of shape {values.shape}."
            )
        if time_s.shape != values.shape[:1] or time_s.dtype.kind not in "fiu":
            raise InputError(f"time_s must hold one number for each of the {len(values)} packets.")
        good = np.isfinite(time_s) & np.isfinite(values).all(axis=(1, 2)) & values.any(axis=(1, 2))
        if not good.any():
            raise InputError("it decodes to nothing: no packet holds any CSI.")
        order = np.flatnonzero(good)[np.argsort(time_s[good], kind="stable")]
        object.__setattr__(self, "values", values[order].astype(np.complex64, copy=False))
        object.__setattr__(self, "time_s", time_s[order].astype(float))

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    @cached_property
    def live(self) -> np.ndarray:
        """Which (antennas, subcarriers) carry signal, unlike guard bands, DC and absent antennas."""
        level = np.median(np.abs(self.values), axis=0)
        usual = np.quantile(level[level > 0], USUAL_QUANTILE) if level.any() else 0.0
        return (level > NULL_SHARE * usual) & (level < STUCK_GAIN * usual)

    def amplitude(self) -> np.ndarray:
        """|CSI| with each packet's mean at 1, which undoes the receiver's gain; 0 on null subcarriers."""
        amplitude = np.abs(self.values) * self.live
        mean = amplitude.sum(axis=(1, 2), keepdims=True) / max(int(self.live.sum()), 1)
        return amplitude / np.maximum(mean, np.finfo(np.float32).tiny)

    def resampled(self, packets: int, rate_hz: float | None = None) -> np.ndarray:
        """`amplitude()` at even times, float32 (packets, antennas, subcarriers).

        The times span the capture or, given `rate_hz`, run from its start and hold the last packet past its
        end. Phase is left out, as it jumps from one packet to the next.
        """
        span_s = self.duration_s if rate_hz is None else (packets - 1) / rate_hz
        wanted_s = np.linspace(0, span_s, packets)
        position = np.interp(wanted_s, self.time_s - self.time_s[0], np.arange(len(self)))
        before = position.astype(int)
        share = (position - before).astype(np.float32)[:, None, None]
        amplitude = self.amplitude()
        return (1 - share) * amplitude[before] + share * amplitude[np.minimum(before + 1, len(self) - 1)]

    def between(self, start_s: float, end_s: float) -> "Csi":
        """The packets from `start_s` up to, but not including, `end_s`."""
        inside = slice(*np.searchsorted(self.time_s, [start_s, end_s]))
        return Csi(self.values[inside], self.time_s[inside])


def seconds_from_counter(time_us: np.ndarray) -> np.ndarray:
    """Seconds from a chip's microsecond counter, which starts again every 72 minutes."""
    return np.unwrap(np.asarray(time_us, float), period=2**32) / 1e6


def read_arrays(
    path: str | Path, names: list[str], max_bytes: int = MAX_UNPACKED_BYTES, file: BinaryIO | None = None
) -> dict[str, np.ndarray]:
    """These arrays of an `.npz` file, which may be open already as `file`. Nothing in it is unpickled."""
    try:
        with zipfile.ZipFile(file or path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise InputError(f"{path}: it unpacks to over {max_bytes >> 20} MiB, the limit.")
            if missing := [name for name in names if f"{name}.npy" not in archive.namelist()]:
                raise InputError(f"{path}: it has no array named {', '.join(missing)}.")
            return {name: np.lib.format.read_array(archive.open(f"{name}.npy")) for name in names}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, RuntimeError) as error:
        raise InputError(f"{path}: not an .npz file of plain arrays, or one cut short ({error}).") from None


def read_npz(path: str | Path) -> Csi:
    arrays = read_arrays(path, ["csi", "time_s"])
    try:
        return Csi(arrays["csi"], arrays["time_s"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_npz(path: str | Path, csi: Csi) -> None:
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, csi=csi.values, time_s=csi.time_s)
