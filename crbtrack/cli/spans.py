"""The options `--from` and `--to`."""

import math

from crbtrack.errors import InputError


def parse_span(start: str | None, end: str | None) -> tuple[float, float]:
    from_s, to_s = _time_s("--from", start, -math.inf), _time_s("--to", end, math.inf)
    if from_s >= to_s:
        raise InputError(f"--to {end} is not after --from {start}.")
    return from_s, to_s


def check_span(start: str | None, end: str | None, source: object, first_s: float, last_s: float) -> None:
    """Refuse plain seconds for a source whose times are dates, and the reverse."""
    from crbtrack.io.times import UNIX_FROM_S, show_span

    for option, text in (("--from", start), ("--to", end)):
        if (_time_s(option, text, first_s) >= UNIX_FROM_S) != (first_s >= UNIX_FROM_S):
            form = "a date and a time" if first_s >= UNIX_FROM_S else "seconds"
            raise InputError(
                f"{option} is {text!r}, but {source} runs {show_span(first_s, last_s)}. Give {form}."
            )


def _time_s(option: str, text: str | None, default_s: float) -> float:
    from crbtrack.io.times import parse_time

    try:
        return default_s if text is None else parse_time(text)
    except InputError as error:
        raise InputError(f"{option} is {error}") from None
