"""A model's predictions as the filter wants them: (channels, particles), in single precision."""

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.geometry.crossing import storey_of
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.formulas import level_dbm, range_m
from crbtrack.radio.kinds import NEAREST_M, Range, Rss
from crbtrack.radio.models import MeasurementModel


def by_channel(model: MeasurementModel, sheet: Sheet, xy_m: np.ndarray) -> np.ndarray:
    """The usual kinds need only distances, which are ten times quicker to find in this layout."""
    if not (type(model) is Rss or type(model) is Range) or model.z_m is None or model.obstacles:
        return np.ascontiguousarray(model.predict(xy_m).T, np.float32)
    x, y = np.ascontiguousarray(xy_m.T)
    squared = _squared_m2(
        model.x_m, model.y_m, model.z_m - model.tag_height_m, x, y, sheet.frame, sheet.shifts_m, sheet.z_m
    )
    if isinstance(model, Rss):
        return level_dbm(squared, *np.array([model.at_1m_dbm, model.slope_db], np.float32)[..., None])
    return range_m(squared, model.bias_m.astype(np.float32)[:, None])


@kernel
def _squared_m2(
    anchor_x: np.ndarray,
    anchor_y: np.ndarray,
    anchor_z: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    frame: tuple[int, float, float, int],
    shifts_m: np.ndarray,
    floors_z_m: np.ndarray,
) -> np.ndarray:
    squared, near = np.empty((len(anchor_x), len(x)), np.float32), np.empty((3, len(x)), np.float32)
    x0, y0 = anchor_x[0], anchor_y[0]  # single precision is exact enough only near the origin
    for n in range(len(x)):
        storey = storey_of(frame, y[n] if frame[0] else x[n])
        near[0, n], near[1, n] = x[n] - shifts_m[storey, 0] - x0, y[n] - shifts_m[storey, 1] - y0
        near[2, n] = floors_z_m[storey]
    xs, ys, zs, least = near[0], near[1], near[2], np.float32(NEAREST_M**2)
    for row in range(len(squared)):
        ax = np.float32(anchor_x[row] - x0)
        ay = np.float32(anchor_y[row] - y0)
        az = np.float32(anchor_z[row])
        own = squared[row]
        for n in range(len(own)):
            dx, dy, dz = xs[n] - ax, ys[n] - ay, zs[n] - az
            own[n] = max(dx * dx + dy * dy + dz * dz, least)
    return squared
