"""What the loss in walls and slabs does to a reading's errors. `Obstacles.loss_db` gives the loss."""

import math

import numpy as np

# A wall's loss varies with the angle and with what is in the wall. Each adds its own error, so the
# variance grows with the loss: 1.4 dB of doubt behind a wall of 4 dB.
DOUBT_DB = 0.5
MOST_DECADES = 30.0


def noise_factor(loss_db: np.ndarray, is_level: np.ndarray) -> np.ndarray:
    """Multiplies a reading's variance: timing and bearing get noisier as the signal weakens, a level not."""
    return np.exp(math.log(10) * np.minimum(loss_db / 10, MOST_DECADES) * ~is_level)


def doubt_db2(loss_db: np.ndarray, is_level: np.ndarray) -> np.ndarray:
    """Adds to the lasting variance of a level, which is only as sure as the loss is."""
    return DOUBT_DB * loss_db * is_level
