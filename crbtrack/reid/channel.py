"""How a body shapes a WiFi channel: a descriptor of CSI that needs no training.

It describes the body and the room together, so it holds for one router and for a short while. It is not gait.
"""

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.io.csi import Csi
from crbtrack.reid.embedding import unit

CELLS = 128  # antennas times subcarriers; neighbouring subcarriers are averaged to fit
QUIETEST = 0.01  # of the mean amplitude: about a receiver's rounding, and keeps the logarithm finite
SPREAD_WEIGHT = 0.05  # puts the log spread on the scale of the amplitude, for use before any learning
SIZE = 3 * CELLS

# log10(1 - similarity), and its log likelihood ratio, rounded towards 0 from Wi-PER81's first recordings.
UNLEARNT = ([-3.15, -2.85, -2.55, -2.25, -1.95, -1.35, -0.9], [6.0, 4.5, 2.5, 0.8, -0.5, -2.4, -3.5])


def describe_csi(csi: Csi) -> np.ndarray:
    """A unit vector of `SIZE`: each subcarrier's mean amplitude, its spread, and the bend of its phase.

    Nothing depends on the packets' spacing, the receiver's gain, or its phase and timing offsets.
    """
    amplitude = csi.amplitude()
    spread = SPREAD_WEIGHT * np.log1p(amplitude.std(axis=0) / QUIETEST)
    channel = amplitude * np.exp(1j * np.angle(csi.values))
    steps = channel[..., 1:] * channel[..., :-1].conj()  # between neighbours, the phase offset cancels
    slope = np.angle(steps.sum(axis=-1, keepdims=True))  # the timing offset
    step = (steps * np.exp(-1j * slope)).mean(axis=0)
    bend = np.pad(step.imag / np.sqrt(np.abs(step) + QUIETEST**2), ((0, 0), (0, 1)))
    parts = np.array([amplitude.mean(axis=0), spread, bend]).reshape(3, -1)
    cells = np.arange(parts.shape[1]) * min(CELLS, parts.shape[1]) // parts.shape[1]
    live = np.maximum(np.bincount(cells, csi.live.ravel(), CELLS), 1)
    return unit(np.concatenate([np.bincount(cells, part, CELLS) / live for part in parts]))


def same_channel_log_ratio(similarity: ArrayLike) -> np.ndarray:
    """ln p(similarity | one person) / p(similarity | two), at one router, until a gallery teaches better."""
    return np.asarray(np.interp(np.log10(np.maximum(1 - np.asarray(similarity, float), 1e-9)), *UNLEARNT))
