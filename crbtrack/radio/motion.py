"""The one motion model: a velocity that wanders and forgets itself (an Ornstein-Uhlenbeck process)."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from crbtrack.target import AGILE_SPEED_M_S, HEADING_MEMORY_S, WALKING_SPEED_M_S


class Motion(NamedTuple):
    speed_m_s: float
    """The root-mean-square speed, with stops."""
    heading_memory_s: float
    """The time over which the velocity's correlation falls to 1 / e."""

    def along_axis(self, elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The transition matrix and the process noise of (position, velocity). A negative time looks back."""
        memory_s, steps = self.heading_memory_s, abs(elapsed_s) / self.heading_memory_s
        lost = -math.expm1(-steps)
        reach_s = math.copysign(memory_s * lost, elapsed_s)
        drift = memory_s**2 * max(2 * (steps - lost) - lost**2, 0.75 * lost**3 / (2 - lost))
        noise = np.array([[drift, reach_s * lost], [reach_s * lost, lost * (2 - lost)]])
        return np.array([[1, reach_s], [0, 1 - lost]]), self.speed_m_s**2 / 2 * noise

    def on_floor(self, elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The same for (x, y, x speed, y speed). The arrays are shared, and must not be changed."""
        return _on_floor(self, round(elapsed_s, 6))


@lru_cache(maxsize=1024)  # frames come at a few fixed intervals
def _on_floor(motion: Motion, elapsed_s: float) -> tuple[np.ndarray, np.ndarray]:
    both = np.zeros((2, 4, 4))
    both[:, ::2, ::2] = both[:, 1::2, 1::2] = motion.along_axis(elapsed_s)
    return both[0], both[1]


WALKING = Motion(WALKING_SPEED_M_S, HEADING_MEMORY_S)
STEADY = Motion(WALKING_SPEED_M_S, heading_memory_s=30.0)  # someone who is on their way somewhere
STANDING = Motion(speed_m_s=0.05, heading_memory_s=0.5)  # they still sway and shift their feet
AGILE = Motion(AGILE_SPEED_M_S, HEADING_MEMORY_S)
