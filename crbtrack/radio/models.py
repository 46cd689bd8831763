"""Measurement models, r = h(p) + v (the paper's Eq. 1): a prediction, its Jacobian and a noise law.

Positions are floor coordinates (..., 2). A model has N channels, one an anchor, on the last axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.radio.noise import GAUSSIAN, Noise

DIFFERENCE_STEP_M = 1e-4


class MeasurementModel(ABC):
    """Subclass this, or use `FunctionModel`: the bound, solver, filter, planner and simulator follow."""

    def __init__(self, size: int, sigma: ArrayLike, noise: Noise = GAUSSIAN) -> None:
        self.size, self.sigma, self.noise = size, per_channel(sigma, size, "sigma"), noise
        if not (self.sigma > 0).all():
            raise InputError("sigma must be above 0.")

    @abstractmethod
    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        """h(p): (..., N)."""

    def linearise(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """h(p), and the paper's H(p) as (2, ..., N): its derivatives along x and along y."""
        xy = np.asarray(xy_m, float)
        steps = DIFFERENCE_STEP_M * np.eye(2)
        changes = [self.residual(self.predict(xy + step), self.predict(xy - step)) for step in steps]
        return self.predict(xy), np.stack(changes) / (2 * DIFFERENCE_STEP_M)

    def among(self, channels: np.ndarray) -> tuple["MeasurementModel", np.ndarray]:
        """A model that costs only as much as these channels, and which of this one's channels it has.

        Those are `channels` themselves, unless it cannot do without others.
        """
        return self, np.arange(self.size)

    def residual(self, readings: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return readings - predicted

    def whiten(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Make residuals or derivatives (..., N) independent and of unit scale.

        A weight is sqrt(readings averaged) / sigma, and 0 for a channel that was not heard.
        """
        return rows * weights

    def errors(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Draws of v: (*shape, N)."""
        return self.sigma * self.noise.sample(rng, (*shape, self.size))

    def sample(self, xy_m: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        """Noisy readings (..., N) of tags at (..., 2)."""
        predicted = self.predict(xy_m)
        return self.residual(
            predicted, -self.errors(rng, predicted.shape[:-1])
        )  # the sum, wrapped if an angle


class FunctionModel(MeasurementModel):
    """The user's own h(p), from (..., 2) to (..., N). Its Jacobian is taken by central differences."""

    def __init__(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        size: int,
        sigma: ArrayLike,
        noise: Noise = GAUSSIAN,
    ) -> None:
        super().__init__(size, sigma, noise)
        self.function = function

    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        xy = np.asarray(xy_m, float)
        values = np.asarray(self.function(xy), float)
        if values.shape != (*xy.shape[:-1], self.size):
            raise InputError(f"The model's function gave shape {values.shape} for positions {xy.shape}.")
        return values


def per_channel(values: ArrayLike, size: int, name: str) -> np.ndarray:
    array = np.asarray(values, float)
    if array.shape not in ((), (size,)) or not np.isfinite(array).all():
        raise InputError(f"{name} is one finite number, or one for each of the {size} anchors.")
    return np.broadcast_to(array, size).copy()
