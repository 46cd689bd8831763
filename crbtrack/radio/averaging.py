"""Readings that a receiver has averaged: each belongs to the path before it, not to one place."""

import numpy as np

from crbtrack.radio.models import MeasurementModel

PATH_POINTS = 13  # about a walker's two steps apart in ESPresense's window; odd, so that one is the middle


def path_times_s(time_s: np.ndarray, window_s: np.ndarray | float) -> np.ndarray:
    """Times (n, points) through each window, up to the reading's own. One point if none has a window."""
    shares = np.linspace(1, 0, PATH_POINTS) if np.any(window_s) else np.zeros(1)
    return time_s[:, None] - np.reshape(window_s, (-1, 1)) * shares


def mean_along(model: MeasurementModel, path_m: np.ndarray) -> np.ndarray:
    """The mean prediction (n, channels) along each path (n, points, 2). Angles may wrap on the way."""
    last, points = model.predict(path_m[:, -1]), path_m.shape[1]
    changes = (model.residual(model.predict(path_m[:, point]), last) for point in range(points - 1))
    return last + sum(changes) / points
