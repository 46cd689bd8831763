"""Compiling loops with numba."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Loop], Loop]:
    """A decorator. The loop is free of the GIL, so that cameras run side by side, and is kept on disk."""

    def decorate(loop: Any) -> Any:
        try:
            return numba.njit(loop, cache=True, nogil=True, fastmath=True, **options)
        except RuntimeError:  # neither the install nor the home folder is writable, so each run compiles
            return numba.njit(loop, nogil=True, fastmath=True, **options)

    return decorate
