"""A detector's options, which may come as text from the command line."""

import re
from collections.abc import Collection
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from crbtrack.errors import InputError, suggest
from crbtrack.inference.model_card import Side


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    min_score: float | None = Field(None, gt=0, lt=1, description="a number between 0 and 1")
    person: str | None = Field(None, min_length=1, description="a class's name or number")
    size: tuple[Side, Side] | None = Field(None, description="pixels from 32 to 4096, as 640 or 640x384")
    threads: int | None = Field(None, ge=1, le=1024, description="a whole number from 1")
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, cuda or mps")
    precision: Literal["auto", "float32", "bfloat16"] = Field("auto", description="auto, float32 or bfloat16")
    layout: str | None = Field(None, description="the name of a layout")

    @field_validator("size", mode="before")
    @classmethod
    def _width_and_height(cls, size: Any) -> Any:
        if not isinstance(size, str | int):
            return size
        sides = re.split("[x×,]", str(size).lower())
        return sides * 2 if len(sides) == 1 else sides


def parse_options(given: dict[str, Any], allowed: Collection[str], kind: str) -> Options:
    for name in given:
        if name not in allowed:
            hint = (
                f"Its options are {', '.join(allowed)}."
                if name in Options.model_fields
                else suggest(name, allowed)
            )
            raise InputError(f"{kind} has no detector option {name!r}. {hint}")
    try:
        return Options(**given)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        wanted = Options.model_fields[name].description
        raise InputError(f"The detector option {name} takes {wanted}, not {given[name]!r}.") from None
