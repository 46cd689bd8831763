"""From a clip to what the network reads: windows of evenly spaced frames and CSI tokens."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crbtrack.errors import InputError
from crbtrack.io.clips import Clip
from crbtrack.io.csi import Csi
from crbtrack.opencv import cv2
from crbtrack.reid.embedding import CSI, VIDEO
from crbtrack.reid.network.settings import Architecture

DOPPLER_S = 0.32  # shorter than a step, so that the legs' swing shows
QUIETEST_POWER = 1e-6  # far under a receiver's noise; keeps the logarithm finite
MAX_WINDOWS = 16  # spread evenly over a long clip, to bound its cost
MAX_PICTURES = 64  # likewise, for a ResNet

Window = dict[str, np.ndarray]
"""By modality: RGB frames (steps, height, width, 3) or CSI tokens (steps, features)."""


def csi_features(architecture: Architecture) -> int:
    if architecture.csi_tokens == "amplitude":
        return architecture.csi_shape[0] * architecture.csi_shape[1]
    return _doppler_packets(architecture) // 2 + 1


def windows_of(clip: Clip, architecture: Architecture) -> list[Window]:
    """The modalities that both the clip and the network have. A short clip gives one short window."""
    streams = {}
    if VIDEO in architecture.modalities and len(clip.frames):
        streams[VIDEO] = (_pictures if architecture.resnet_blocks else _frame_windows)(clip, architecture)
    if CSI in architecture.modalities and clip.csi is not None:
        streams[CSI] = _csi_windows(clip.csi, architecture)
    if architecture.resnet_blocks:  # nothing joins the modalities, so they are not paired
        return [{name: window} for name, cut in streams.items() for window in cut]
    count = max(map(len, streams.values()), default=0)
    return [{name: cut[i * len(cut) // count] for name, cut in streams.items()} for i in range(count)]


def _window_times(time_s: np.ndarray, rate_hz: float, steps: int) -> np.ndarray:
    """Even times (windows, steps or fewer) that cover these."""
    available = round((time_s[-1] - time_s[0]) * rate_hz) + 1
    count = min(max(round(available / steps), 1), MAX_WINDOWS)
    starts = np.linspace(0, max(available - steps, 0), count).round()
    return time_s[0] + (starts[:, None] + np.arange(min(steps, available))) / rate_hz


def _frame_windows(clip: Clip, architecture: Architecture) -> list[np.ndarray]:
    numbers = np.arange(len(clip.frames))
    if clip.frame_times_s is not None and np.ptp(clip.frame_times_s) > 0:  # some containers stamp all 0
        time_s = np.asarray(clip.frame_times_s, float)
    elif clip.csi is not None and clip.csi.duration_s > 0:  # recorded together, so over the same span
        time_s = numbers * clip.csi.duration_s / len(numbers)
    else:
        time_s = numbers / architecture.frame_rate_hz
    wanted_s = _window_times(time_s, architecture.frame_rate_hz, architecture.frames)
    return [
        np.array([_crop(clip.frames[number], architecture.crop_px) for number in row])
        for row in np.interp(wanted_s, time_s, numbers).round().astype(int)
    ]


def _pictures(clip: Clip, architecture: Architecture) -> list[np.ndarray]:
    """Windows of one frame. A video's neighbouring frames are nearly the same, so most are skipped."""
    count = min(len(clip.frames), MAX_PICTURES)
    if clip.frame_times_s is not None and (span_s := np.ptp(clip.frame_times_s)) > 0:
        count = min(count, 1 + round(span_s * architecture.frame_rate_hz))
    numbers = (2 * np.arange(count) + 1) * len(clip.frames) // (2 * count)
    return [_crop(clip.frames[number], architecture.crop_px)[None] for number in numbers.tolist()]


def _crop(frame: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if len(frame) > size_px[1] else cv2.INTER_LINEAR
    return cv2.cvtColor(cv2.resize(frame, size_px, interpolation=method), cv2.COLOR_BGR2RGB)


def _csi_windows(csi: Csi, architecture: Architecture) -> list[np.ndarray]:
    if architecture.csi_tokens == "amplitude" and csi.values.shape[1:] != architecture.csi_shape:
        found, wanted = (" x ".join(map(str, s)) for s in (csi.values.shape[1:], architecture.csi_shape))
        raise InputError(f"The CSI has {found} antennas and subcarriers, but this network reads {wanted}.")
    rate_hz, group = architecture.packet_rate_hz, architecture.packets_per_token
    windows = []
    for time_s in _window_times(csi.time_s, rate_hz, architecture.csi_steps * group):
        first, last = np.searchsorted(csi.time_s, time_s[[0, -1]], side="right")
        inside = slice(max(first - 1, 0), last + 1)
        steps = -(-len(time_s) // group)
        amplitude = Csi(csi.values[inside], csi.time_s[inside]).resampled(steps * group, rate_hz)
        amplitude = amplitude.reshape(steps * group, -1)
        if architecture.csi_tokens == "amplitude":
            windows.append(amplitude.reshape(steps, group, -1).mean(axis=1))
        else:
            windows.append(_doppler(amplitude, _doppler_packets(architecture), group))
    return windows


def _doppler_packets(architecture: Architecture) -> int:
    return 2 * max(round(DOPPLER_S * architecture.packet_rate_hz / 2), 1)


def _doppler(amplitude: np.ndarray, packets: int, hop: int) -> np.ndarray:
    """Log power (steps, frequencies) of the amplitude's change, over all subcarriers.

    A path that shortens by a wavelength a second beats at 1 Hz, so this shows how fast each limb moves.
    The first column holds the step's overall level, and the others are relative to it.
    """
    change = np.pad(amplitude - amplitude.mean(axis=0), ((packets // 2, packets // 2 - 1), (0, 0)), "reflect")
    pieces = sliding_window_view(change, packets, axis=0)[hop // 2 :: hop]
    pieces = (pieces - pieces.mean(axis=-1, keepdims=True)) * np.hanning(packets + 2)[1:-1].astype(np.float32)
    power = np.log(np.mean(np.abs(np.fft.rfft(pieces)[..., 1:]) ** 2, axis=1) + QUIETEST_POWER)
    level = power.mean(axis=1, keepdims=True)
    return np.hstack([level - level.mean(), power - level]).astype(np.float32)
