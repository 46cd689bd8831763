"""A simulated WiFi channel: a room's echoes, and those of the body that walks through it.

Walls, floor and ceiling are mirrors (the image method), and each part of the body scatters as a point.
Left out: furniture, other people, and the shadow that the body casts on the other paths.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.constants import speed_of_light

from crbtrack.io.csi import Csi
from crbtrack.simulation.gait import JOINTS, SIDES, Body
from crbtrack.simulation.walks import Walk

CROSS_SECTION_M2 = 0.8  # a whole adult's, of the order that radars see
ADULT_HEIGHT_M = 1.75
GAIN_JITTER_DB = 1.0  # the receiver's automatic gain differs from packet to packet
TIMING_JITTER_S = 12e-9  # half a sample at 40 MHz
SENDING_JITTER = 0.3  # of the packet interval, spent waiting for a clear channel

# A part lies midway between two joints, and has this share of the cross-section: about its share of the skin.
_LIMB_PARTS = (
    ("shoulder", "hip", 0.18),
    ("shoulder", "elbow", 0.04),
    ("elbow", "hand", 0.05),
    ("hip", "knee", 0.095),
    ("knee", "ankle", 0.06),
    ("ankle", "toe", 0.03),
)
_PARTS = (("head", "head", 0.09), *((f"{s}_{a}", f"{s}_{b}", x) for s in SIDES for a, b, x in _LIMB_PARTS))
_ENDS = np.array([[JOINTS.index(a), JOINTS.index(b)] for a, b, _ in _PARTS])
_SHARES = np.array([share for *_, share in _PARTS])


@dataclass(frozen=True)
class Radio:
    """One transmitting antenna, and a row of receiving ones half a wavelength apart."""

    antennas: int = 4
    subcarriers: int = 16
    carrier_hz: float = 2.437e9
    bandwidth_hz: float = 40e6
    rate_hz: float = 100.0
    snr_db: float = 40.0
    """Each of 16 subcarriers stands for the mean of 7 real ones, at about 31 dB each."""
    loss: float = 0.02
    """The share of packets that never arrive."""

    @property
    def offsets_hz(self) -> np.ndarray:
        return self.bandwidth_hz * ((np.arange(self.subcarriers) + 0.5) / self.subcarriers - 0.5)


@dataclass(frozen=True, eq=False)
class Room:
    """A box with one corner at the origin, and a pair of routers in it."""

    size_m: np.ndarray
    transmitter_m: np.ndarray
    receiver_m: np.ndarray
    reflection: float = 0.5
    """The share of a wave's amplitude that a surface gives back."""

    def images(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points (n, 3) and their mirror images (n, images, 3), with each image's gain.

        A path meets one surface, or the two walls of a corner.
        """
        sides = np.array(list(itertools.product((0, -1, 1), repeat=3)))
        sides = sides[(sides[:, 2] == 0) | ~sides[:, :2].any(axis=1)]
        mirrored = np.where(sides == 0, points_m[:, None], (1 + sides) * self.size_m - points_m[:, None])
        return mirrored, (-self.reflection) ** np.count_nonzero(sides, axis=1)


def channel(room: Room, radio: Radio, points_m: np.ndarray, cross_sections_m2: np.ndarray) -> np.ndarray:
    """The noiseless channel (times, antennas, subcarriers), with scatterers at (times, scatterers, 3)."""
    spacing_m = speed_of_light / radio.carrier_hz / 2
    antennas_m = room.receiver_m + np.outer(np.arange(radio.antennas), [0, spacing_m, 0])
    still = _field(room, radio, room.transmitter_m[None], antennas_m[None])[0, 0]
    outward = _field(room, radio, room.transmitter_m[None], points_m)
    back = _field(room, radio, antennas_m, points_m)
    outward *= np.sqrt(cross_sections_m2 / (4 * np.pi)).astype(np.float32)[:, None]  # the radar equation
    return still + (outward * back).sum(axis=2)


def simulate_csi(
    room: Room, radio: Radio, body: Body, walk: Walk, seed: int | np.random.Generator = 0
) -> Csi:
    """What the receiver reports during the walk, with noise, lost packets, and its own gain and phase."""
    rng = np.random.default_rng(seed)
    start_s, end_s = walk.span_s
    slots = np.arange(int((end_s - start_s) * radio.rate_hz))
    slots = slots[rng.random(len(slots)) >= radio.loss]
    time_s = start_s + (slots + rng.uniform(0, SENDING_JITTER, len(slots))) / radio.rate_hz
    joints = body.joints(walk, time_s)
    size_m2 = CROSS_SECTION_M2 * body.girth * (body.height_m / ADULT_HEIGHT_M) ** 2
    values = channel(room, radio, (joints[:, _ENDS[:, 0]] + joints[:, _ENDS[:, 1]]) / 2, size_m2 * _SHARES)
    values /= np.sqrt(np.mean(np.abs(values) ** 2))
    noise = rng.standard_normal((*values.shape, 2), np.float32).view(np.complex64)[..., 0]
    values += noise * np.float32(10 ** (-radio.snr_db / 20) / np.sqrt(2))
    each = (len(time_s), 1, 1)
    turns = rng.random(each) + rng.normal(0, TIMING_JITTER_S, each) * radio.offsets_hz
    return Csi(values * _phasor(turns) * 10 ** (rng.normal(0, GAIN_JITTER_DB, each) / 20), time_s)


def _field(room: Room, radio: Radio, sources_m: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """The wave (times, sources, points, subcarriers) from each source at points (times, points, 3).

    The carrier's phase is exact. The slow turn across subcarriers is shared by all the sources and by all
    the points, which lie within a metre of each other, far less than the bandwidth resolves.
    """
    images_m, gains = room.images(sources_m)
    images_m, points_m = images_m.astype(np.float32), points_m.astype(np.float32)
    ranges_m = np.sqrt(
        sum((points_m[:, None, :, None, axis] - images_m[:, None, :, axis]) ** 2 for axis in range(3))
    )
    carrier = _phasor(ranges_m * (radio.carrier_hz / speed_of_light)) * (gains.astype(np.float32) / ranges_m)
    across = _phasor(ranges_m.mean(axis=(1, 2))[..., None] * radio.offsets_hz / speed_of_light)
    return carrier @ across[:, None]


def _phasor(turns: np.ndarray) -> np.ndarray:
    """exp(-2 pi j turns) in single precision, several times quicker than `np.exp`."""
    angle = (-2 * np.pi * turns).astype(np.float32)
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1).view(np.complex64)[..., 0]
