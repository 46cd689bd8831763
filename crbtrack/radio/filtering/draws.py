"""Random numbers by the thousand. They are stretches of one long table, since drawing them is slow."""

import math
from functools import cache

import numpy as np

TABLE = 2**19


def normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return stretch(_table("standard_normal"), rng, math.prod(shape)).reshape(shape)


def uniform(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return stretch(_table("random"), rng, math.prod(shape)).reshape(shape)


def exponential(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return stretch(_table("standard_exponential"), rng, math.prod(shape)).reshape(shape)


@cache
def _table(law: str) -> np.ndarray:
    table = getattr(np.random.default_rng(0), law)(TABLE)
    table.flags.writeable = False
    return table


def stretch(table: np.ndarray, rng: np.random.Generator, size: int) -> np.ndarray:
    first = int(rng.random() * (len(table) - size))
    return table[first : first + size]
