"""The site file's `[[source]]` tables."""

import math
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, Strict

from crbtrack.errors import InputError

MAX_SOURCES = 32
LENGTHS = ("range", "tdoa")
UNITS = {  # its size in crbtrack's own unit, and the kinds of anchor that it suits
    "dBm": (1.0, ("rss",)),
    "m": (1.0, LENGTHS),
    "cm": (0.01, LENGTHS),
    "mm": (0.001, LENGTHS),
    "ft": (0.3048, LENGTHS),
    "deg": (1.0, ("aoa",)),
    "rad": (math.degrees(1), ("aoa",)),
}
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
POSITION_KEYS = ("x", "y", "z", "floor", "floors", "sigma", "flip_y", "rotation_deg", "origin_m")
READING_KEYS = ("anchor", "value", "window_s")

Number = Annotated[float, Strict(), Field(ge=-1e8, le=1e8)]


class SourceKeys(BaseModel):
    """Empty text is a key that is not set, so that a preset's can be taken away."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    preset: str = ""
    topic: str | list[str] = ""
    each: str = ""
    where: dict[str, Any] = {}
    tag: str | list[str] = ""
    anchor: str | list[str] = ""
    value: str = ""
    window_s: Any = ""
    x: str = ""
    y: str = ""
    z: str = ""
    floor: str = ""
    floors: dict[str, str] = {}
    sigma: str = ""
    unit: str = ""
    flip_y: Annotated[bool, Strict()] = False
    rotation_deg: Number = 0.0
    origin_m: tuple[Number, Number] = (0.0, 0.0)
    time: str = ""
    time_unit: str = "s"


def check_source(keys: SourceKeys) -> None:
    """Whether its keys, with its preset's, go together."""
    position, reading = (
        [key for key in group if getattr(keys, key) not in (SourceKeys.model_fields[key].default, [])]
        for group in (POSITION_KEYS, READING_KEYS)
    )
    if position and reading:
        raise InputError(
            f"{reading[0]} is for readings and {position[0]} is for positions, and a source gives one kind. "
            'To take away a key of a preset, set it to ""'
        )
    if not (position or reading):
        raise InputError("it needs a preset, or tag with anchor and value, or tag with x and y")
    for key in ("tag", "x", "y") if position else ("tag", "anchor", "value"):
        if not getattr(keys, key):
            raise InputError(f"{key} is missing")
    # The unit has no default, since millimetres that are taken for metres look like any other number.
    units = [name for name, (_, kinds) in UNITS.items() if reading or kinds == LENGTHS]
    for key, choices in (("unit", units), ("time_unit", list(PER_SECOND))):
        if (word := getattr(keys, key)) not in choices:
            fault = f"cannot be {word[:60]!r}" if word else "is missing"
            raise InputError(f"{key} {fault}. Choose from: {', '.join(choices)}")
