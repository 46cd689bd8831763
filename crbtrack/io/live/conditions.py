"""A source's `where`: which entries are readings at all."""

import math
from collections.abc import Callable
from typing import Any

from crbtrack.errors import InputError, suggest
from crbtrack.io.live.paths import MISSING

TESTS = ("is", "not", "min", "max")

Condition = Callable[[Any], bool]


def condition(wanted: Any) -> Condition:
    """From a value, a list of values, or a table of `is`, `not`, `min` and `max`."""
    tests = wanted if isinstance(wanted, dict) else {"is": wanted}
    for name in tests.keys() - TESTS:
        raise InputError(
            f"unknown key {name[:60]!r}. {suggest(name, TESTS)} A path with dots in it goes in quotes"
        )
    parts = [_test(name, operand) for name, operand in tests.items()]
    return parts[0] if len(parts) == 1 else lambda value: all(part(value) for part in parts)


def _test(name: str, operand: Any) -> Condition:
    if name in ("is", "not"):
        among = _among(operand if isinstance(operand, list) else [operand])
        return among if name == "is" else lambda value: not among(value)
    if type(operand) not in (int, float) or operand != operand:
        raise InputError(f"{name} takes a number, with no quotes")
    if name == "min":
        return lambda value: _number(value) >= operand
    return lambda value: _number(value) <= operand


def _among(choices: list[Any]) -> Condition:
    if not all(isinstance(choice, str | int | float) for choice in choices):
        raise InputError("it takes text, a number, true or false, or a list of those")
    # Apart, since Python takes true for 1.
    texts, flags = ([choice for choice in choices if type(choice) is kind] for kind in (str, bool))
    numbers = [choice for choice in choices if type(choice) in (int, float)]

    def among(value: Any) -> bool:
        if type(value) is bool:
            return value in flags
        text = "" if value is None or value is MISSING else value
        return text in texts or bool(numbers and _number(text) in numbers)

    return among


def _number(value: Any) -> float:
    """NaN, which passes no comparison, if it is none."""
    try:
        return float(value) if type(value) is str else math.nan
    except ValueError:
        return math.nan
