"""Compiling loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Loop = TypeVar("Loop", bound=Callable[..., Any])


class _QuickCache(FunctionCache):
    """numba's own first imports all that it could compile with, and SciPy. Compiled code needs none of it."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(Exception):  # whatever is amiss, numba's own way then deals with it
            return self._load_overload(sig, target_context)
        return super().load_overload(sig, target_context)


def compiled(**options: Any) -> Callable[[Loop], Loop]:
    """A decorator. The loop is free of the GIL, so that cameras run side by side, and is kept on disk."""

    options = {"nogil": True, "fastmath": True} | options

    def decorate(loop: Any) -> Any:
        dispatcher = numba.njit(loop, **options)
        with suppress(
            RuntimeError
        ):  # if neither the install nor the home folder is writable, each run compiles
            dispatcher._cache = _QuickCache(loop)
        return dispatcher

    return decorate


# NumPy's error model leaves out the checks on division.
kernel = compiled(error_model="numpy", no_cfunc_wrapper=True)
# For a loop that only other loops call, and never Python. It compiles sooner.
helper = compiled(error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True)
# For loops that must treat NaN, infinity and division by zero as NumPy does.
exact = compiled(fastmath=False, error_model="numpy", no_cfunc_wrapper=True)


def in_loops(function: Loop) -> Loop:
    """A decorator. Compiled loops may call the function, and for other callers it stays plain Python."""
    register_jitable(error_model="numpy")(function)
    return function
