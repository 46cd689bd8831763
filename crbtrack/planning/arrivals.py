"""TDoA as the planner sees it: any anchor that hears the tag may be the reference."""

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.radio.kinds import Tdoa, less_weighted_mean
from crbtrack.radio.mixed import Mixed
from crbtrack.radio.models import MeasurementModel


class Arrivals(MeasurementModel):
    """Independent arrival times that share an unknown offset. Where all hear, it equals `Tdoa`."""

    def __init__(self, differences: Tdoa) -> None:
        super().__init__(differences.size, differences.sigma, differences.noise)
        self._differences = differences

    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        return self._differences.predict(xy_m)

    def linearise(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        return self._differences.linearise(xy_m)

    def whiten(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return less_weighted_mean(rows, weights)


def with_any_reference(model: MeasurementModel) -> MeasurementModel:
    if isinstance(model, Mixed):
        return Mixed([with_any_reference(part) for part, _ in model.parts], [at for _, at in model.parts])
    return Arrivals(model) if isinstance(model, Tdoa) else model
