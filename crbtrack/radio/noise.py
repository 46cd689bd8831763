"""Noise laws, each of the standardised error z = v / sigma, so that I_v = information / sigma^2."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crbtrack.errors import InputError

LOG_SQRT_TAU = 0.5 * math.log(math.tau)
SCORE_STEP = 1e-5  # of the central difference
# Fine near zero and reaching thousands of sigmas, for heavy tails.
_NODES = np.sinh(np.linspace(-9, 9, 36_001))


class Noise(ABC):
    """A law needs only its log density: the score, the information and samples follow numerically."""

    @abstractmethod
    def log_density(self, z: np.ndarray) -> np.ndarray: ...

    def score(self, z: np.ndarray) -> np.ndarray:
        """-d log p / dz."""
        return (self.log_density(z - SCORE_STEP) - self.log_density(z + SCORE_STEP)) / (2 * SCORE_STEP)

    @cached_property
    def information(self) -> float | np.ndarray:
        """The paper's I_v = E[(p'/p)^2] (Theorem 1) at sigma = 1."""
        density = np.exp(self.log_density(_NODES))
        return float(np.trapezoid(self.score(_NODES) ** 2 * density, _NODES) / np.trapezoid(density, _NODES))

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        middles = (_NODES[1:] + _NODES[:-1]) / 2
        cumulative = np.cumsum([0, *(np.exp(self.log_density(middles)) * np.diff(_NODES))])
        return np.interp(rng.random(shape) * cumulative[-1], cumulative, _NODES)


@dataclass(frozen=True)
class Gaussian(Noise):
    information = 1.0

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return -0.5 * z * z - LOG_SQRT_TAU

    def score(self, z: np.ndarray) -> np.ndarray:
        return z

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape)


@dataclass(frozen=True)
class StudentT(Noise):
    """Heavy tails. sigma is the scale: the standard deviation is sigma sqrt(dof / (dof - 2))."""

    dof: float = 4.0

    def __post_init__(self) -> None:
        if not self.dof >= 1:
            raise InputError(f"Student-t noise needs dof of 1 or more, not {self.dof:g}.")

    def log_density(self, z: np.ndarray) -> np.ndarray:
        half = (self.dof + 1) / 2
        peak = math.lgamma(half) - math.lgamma(self.dof / 2) - 0.5 * math.log(self.dof * math.pi)
        return peak - half * np.log1p(z * z / self.dof)

    def score(self, z: np.ndarray) -> np.ndarray:
        return (self.dof + 1) * z / (self.dof + z * z)


@dataclass(frozen=True)
class LosMixture(Noise):
    """N(0, 1) in line of sight; a share of readings is blocked, with a bias and a spread in sigmas."""

    blocked_share: float = 0.1
    blocked_bias: float = 5.0
    blocked_spread: float = 5.0

    def __post_init__(self) -> None:
        if not (0 < self.blocked_share < 1 and self.blocked_spread > 0):
            raise InputError("A line-of-sight mixture needs a share between 0 and 1, and a spread above 0.")

    def log_density(self, z: np.ndarray) -> np.ndarray:
        clear = math.log1p(-self.blocked_share) - 0.5 * z * z
        blocked = math.log(self.blocked_share / self.blocked_spread)
        return (
            np.logaddexp(clear, blocked - 0.5 * ((z - self.blocked_bias) / self.blocked_spread) ** 2)
            - LOG_SQRT_TAU
        )


@dataclass(frozen=True)
class Density(Noise):
    """Any smooth density of z, such as `scipy.stats.logistic.pdf`. It need not integrate to 1."""

    density: Callable[[np.ndarray], np.ndarray]

    def __post_init__(self) -> None:
        with np.errstate(all="ignore"):
            values = np.asarray(self.density(_NODES))
        if values.shape != _NODES.shape or not (values.min() >= 0 and 0 < values.max() < np.inf):
            raise InputError(
                "A density takes an array of errors, and gives a finite value of 0 or more for each."
            )

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(self.density(z), 1e-300))


GAUSSIAN = Gaussian()
