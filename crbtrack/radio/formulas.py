"""What the built-in models predict. The models call these on arrays, and the solver compiles them.

A gain times the offset from the anchor to the tag is the gradient. For a bearing, turn the offset left first.
"""

from typing import Any

import numpy as np


def level_dbm(squared_m2: Any, at_1m_dbm: Any, slope_db: Any) -> Any:
    """`slope_db` is the change for each factor of e in distance."""
    return np.log(squared_m2) * (slope_db / 2) + at_1m_dbm


def level_gain(squared_m2: Any, slope_db: Any) -> Any:
    return slope_db / squared_m2


def range_m(squared_m2: Any, bias_m: Any) -> Any:
    return np.sqrt(squared_m2) + bias_m


def range_gain(squared_m2: Any) -> Any:
    return 1 / np.sqrt(squared_m2)


def bearing_deg(dx_m: Any, dy_m: Any) -> Any:
    return np.degrees(np.arctan2(dy_m, dx_m))


def bearing_gain(squared_m2: Any) -> Any:
    return 180 / np.pi / squared_m2


def wrapped(angle: Any, turn: Any) -> Any:
    """To within half a turn of 0."""
    return angle - turn * np.floor(angle / turn + np.float32(0.5))
