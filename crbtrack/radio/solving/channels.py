"""A model as a table with a row for each channel, and how well a place fits the readings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from crbtrack.radio import formulas
from crbtrack.radio.kinds import BUILT_IN, NEAREST_M, Aoa, Rss, Tdoa
from crbtrack.radio.mixed import Mixed
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.solving.laws import GAUSSIAN_LAW, cost_and_score, tabulate
from crbtrack.radio.solving.plane import Matrix, Vector, inner

LEVEL, DISTANCE, BEARING = range(3)
CHANNEL = np.dtype(
    [
        *((name, np.intp) for name in ("formula", "law", "clock")),  # from 1 up: a shared unknown offset
        *((name, float) for name in ("x", "y", "z", "has_height", "tag_height_m", "offset", "slope")),
        *((name, float) for name in ("period", "information")),
    ]
)

level_dbm, level_gain = inner(formulas.level_dbm), inner(formulas.level_gain)
range_m, range_gain = inner(formulas.range_m), inner(formulas.range_gain)
bearing_deg, bearing_gain = inner(formulas.bearing_deg), inner(formulas.bearing_gain)
wrapped = inner(formulas.wrapped)


class Fit(NamedTuple):
    cost: float
    """The negative log-likelihood."""
    downhill: Vector
    curvature: Matrix
    information: Matrix


class Channels:
    def __init__(self, model: MeasurementModel) -> None:
        parts = list(_parts(model, np.arange(model.size)))
        self.table, tables = np.zeros(model.size, CHANNEL), [tabulate(part) for part, _ in parts]
        self.laws, first = np.concatenate(tables), 0
        for (_, at), laws in zip(parts, tables, strict=True):
            self.table["law"][at] = first + np.arange(len(laws)) if len(laws) else GAUSSIAN_LAW
            first += len(laws)
        self.table["period"], self.table["information"] = _periods(model), model.noise.information
        known: list[Any] = [(part, at) for part, at in parts if type(part) in BUILT_IN]
        self.differences: list[Any] = [(part, at) for part, at in parts if type(part).whiten is Tdoa.whiten]
        for clock, at in enumerate((at for part, at in parts if _shares_an_offset(part)), 1):
            self.table["clock"][at] = clock
        for part, at in known:
            self._describe(part, at)
        sheets = {part.sheet for part, _ in known}
        obstacles = {part.obstacles for part, _ in known if isinstance(part, Rss)}
        self.is_built_in = len(known) == len(parts) and len(sheets) == 1 and len(obstacles) <= 1
        """Otherwise the table cannot say what the model predicts, and the model itself must be asked."""
        self.sheet, self.obstacles = next(iter(sheets), None), next(filter(None, obstacles), None)

    def _describe(self, part: Any, at: np.ndarray) -> None:
        rows = self.table[at]
        rows["x"], rows["y"], rows["tag_height_m"] = part.x_m, part.y_m, part.tag_height_m
        if part.z_m is not None:
            rows["z"], rows["has_height"] = part.z_m, 1
        if isinstance(part, Rss):
            rows["formula"], rows["offset"], rows["slope"] = LEVEL, part.at_1m_dbm, part.slope_db
        elif isinstance(part, Aoa):
            rows["formula"], rows["offset"] = BEARING, part.heading_deg
        else:
            rows["formula"], rows["offset"] = DISTANCE, part.bias_m
        self.table[at] = rows


def _parts(model: MeasurementModel, at: np.ndarray) -> Iterator[tuple[MeasurementModel, np.ndarray]]:
    if type(model) is Mixed:
        for part, own in model.parts:
            yield from _parts(part, at[own])
    else:
        yield model, at


def _shares_an_offset(model: MeasurementModel) -> bool:
    return isinstance(model, Tdoa) or abs(model.whiten(np.ones(model.size), np.ones(model.size))).max() < 1e-9


def _periods(model: MeasurementModel) -> np.ndarray:
    """The turn at which each channel's residual wraps round, in whatever unit it has, or 0 if it does not."""
    gaps = np.tile(np.geomspace(0.1, 1000, 24)[:, None], model.size)
    with np.errstate(all="ignore"):
        lost = gaps - model.residual(gaps, 0 * gaps)
        periods = lost[(lost > gaps / 2).argmax(axis=0), np.arange(model.size)]
        return np.where((periods > 0.1) & (abs(model.residual(periods, 0 * periods)) < 1e-6), periods, 0)


@inner
def linearise(
    channels: np.ndarray, heard: np.ndarray, readings: np.ndarray, at_m: Any, rows: np.ndarray
) -> None:
    """Fill the heard channels' rows (N, 3) with the residual and the Jacobian, over a point of the floor."""
    for index in heard:
        channel = channels[index]
        dx, dy = at_m[0] - channel.x, at_m[1] - channel.y
        rise = (channel.z - at_m[2] - channel.tag_height_m) * channel.has_height
        squared = max(dx * dx + dy * dy + rise * rise, NEAREST_M**2)
        reading, offset = readings[index], channel.offset
        if channel.formula == LEVEL:
            residual = reading - level_dbm(squared, offset, channel.slope)
            gain = level_gain(squared, channel.slope)
        elif channel.formula == DISTANCE:
            residual, gain = reading - range_m(squared, offset), range_gain(squared)
        else:
            residual, gain = wrapped(reading + offset - bearing_deg(dx, dy), 360.0), bearing_gain(squared)
            dx, dy = -dy, dx
        rows[index, 0], rows[index, 1], rows[index, 2] = residual, gain * dx, gain * dy


@inner
def whiten(
    channels: np.ndarray, heard: np.ndarray, weights: np.ndarray, clocks: int, rows: np.ndarray
) -> None:
    for clock in range(1, clocks + 1):
        z, x, y, precision = 0.0, 0.0, 0.0, 1e-300
        for index in heard:
            share = weights[index] * weights[index] * (channels[index].clock == clock)
            z, x, y = z + share * rows[index, 0], x + share * rows[index, 1], y + share * rows[index, 2]
            precision += share
        z, x, y = z / precision, x / precision, y / precision
        for index in heard:
            if channels[index].clock == clock:
                rows[index, 0], rows[index, 1] = rows[index, 0] - z, rows[index, 1] - x
                rows[index, 2] -= y
    for index in heard:
        for column in range(3):
            rows[index, column] *= weights[index]


@inner
def fit_of(channels: np.ndarray, heard: np.ndarray, laws: np.ndarray, rows: np.ndarray, flat: float) -> Fit:
    """From whitened rows. `flat` is added to the curvature, so that a step is never longer than the area."""
    cost = down_x = down_y = bend_xx = bend_xy = bend_yy = xx = xy = yy = 0.0
    for index in heard:
        channel, z, along_x, along_y = channels[index], rows[index, 0], rows[index, 1], rows[index, 2]
        if channel.law == GAUSSIAN_LAW:
            own, score, trust = z * z / 2, z, 1.0
        else:
            own, score = cost_and_score(laws, channel.law, z)
            # Reweighted least squares: a reading counts by how well it fits.
            trust = min(max(score * z / max(z * z, 1e-12), 1e-4), 4 * channel.information)
        cost, down_x, down_y = cost + own, down_x + score * along_x, down_y + score * along_y
        a, b, d, sure = along_x * along_x, along_x * along_y, along_y * along_y, channel.information
        bend_xx, bend_xy, bend_yy = bend_xx + trust * a, bend_xy + trust * b, bend_yy + trust * d
        xx, xy, yy = xx + sure * a, xy + sure * b, yy + sure * d
    return Fit(cost, (down_x, down_y), (bend_xx + flat, bend_xy, bend_yy + flat), (xx, xy, yy))
