"""Several measurement models as one."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.noise import GAUSSIAN, Noise


class Mixed(MeasurementModel):
    """The parts' channels one after another, unless `channels` gives the places of each part's."""

    def __init__(
        self, parts: Sequence[MeasurementModel], channels: Sequence[ArrayLike] | None = None
    ) -> None:
        if not parts:
            raise InputError("A mix needs at least one model.")
        ends = np.cumsum([part.size for part in parts])
        places = np.split(np.arange(ends[-1]), ends[:-1]) if channels is None else map(np.asarray, channels)
        self.parts = list(zip(parts, places, strict=True))
        self._order = np.argsort(np.concatenate([place for _, place in self.parts]))
        noise = GAUSSIAN if all(part.noise == GAUSSIAN for part in parts) else _MixedNoise(self)
        super().__init__(int(ends[-1]), self.gather(lambda part, _: part.sigma), noise)

    def gather(self, work: Callable[[MeasurementModel, np.ndarray], Any]) -> np.ndarray:
        """Call `work(part, its channels)` for each part, and put the results in channel order."""
        return np.concatenate([work(part, place) for part, place in self.parts], axis=-1)[..., self._order]

    def predict(self, xy_m: ArrayLike) -> np.ndarray:
        return self.gather(lambda part, _: part.predict(xy_m))

    def linearise(self, xy_m: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        def stacked(part: MeasurementModel, _: np.ndarray) -> np.ndarray:
            predicted, jacobian = part.linearise(xy_m)
            return np.concatenate([predicted[None], jacobian])

        both = self.gather(stacked)
        return both[0], both[1:]

    def among(self, channels: np.ndarray) -> tuple[MeasurementModel, np.ndarray]:
        parts, places, owned = [], [], []
        in_parts, first = self._order[channels], 0
        for part, own in self.parts:
            place = np.flatnonzero((first <= in_parts) & (in_parts < first + part.size))
            if len(place):
                fewer, kept = part.among(in_parts[place] - first)
                parts.append(fewer)
                places.append(place)
                owned.append(own[kept])
            first += part.size
        if type(self) is not Mixed or not parts:
            return super().among(channels)
        if len(parts) == 1:
            return parts[0], owned[0]
        if all(np.array_equal(channels[place], own) for place, own in zip(places, owned, strict=True)):
            return Mixed(parts, places), channels
        return Mixed(parts), np.concatenate(owned)

    def residual(self, readings: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self.gather(lambda part, at: part.residual(readings[..., at], predicted[..., at]))

    def whiten(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.gather(lambda part, at: part.whiten(rows[..., at], weights[..., at]))

    def errors(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self.gather(lambda part, _: part.errors(rng, shape))


class _MixedNoise(Noise):
    """Each channel follows its own part's law."""

    def __init__(self, model: Mixed) -> None:
        self._model = model

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return self._model.gather(lambda part, at: part.noise.log_density(z[..., at]))

    def score(self, z: np.ndarray) -> np.ndarray:
        return self._model.gather(lambda part, at: part.noise.score(z[..., at]))

    @cached_property
    def information(self) -> np.ndarray:
        return self._model.gather(lambda part, _: np.broadcast_to(part.noise.information, part.size))

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self._model.gather(lambda part, _: part.noise.sample(rng, (*shape[:-1], part.size)))
