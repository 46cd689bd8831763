"""Compiling loops with numba."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Loop], Loop]:
    """A decorator. The loop is free of the GIL, so that cameras run side by side, and is kept on disk."""

    options = {"nogil": True, "fastmath": True} | options

    def decorate(loop: Any) -> Any:
        try:
            return numba.njit(loop, cache=True, **options)
        except RuntimeError:  # neither the install nor the home folder is writable, so each run compiles
            return numba.njit(loop, **options)

    return decorate


# NumPy's error model leaves out the checks on division.
kernel = compiled(error_model="numpy", no_cfunc_wrapper=True)
# For loops that must treat NaN, infinity and division by zero as NumPy does.
exact = compiled(fastmath=False, error_model="numpy", no_cfunc_wrapper=True)


def in_loops(function: Loop) -> Loop:
    """A decorator. Compiled loops may call the function, and for other callers it stays plain Python."""
    register_jitable(error_model="numpy")(function)
    return function
