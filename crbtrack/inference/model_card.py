"""What a Hugging Face model's config.json and preprocessor_config.json say about running it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, ValidationError

from crbtrack.errors import InputError

if TYPE_CHECKING:  # it imports OpenCV
    from crbtrack.inference.pixels import Preprocessing

Side = Annotated[int, Field(ge=32, le=4096)]  # one cell of the coarsest grid, up to a 4K frame
Three = Field(min_length=3, max_length=3)


class Config(BaseModel):
    model_type: str = ""
    architecture: str = ""
    """What timm writes in place of `model_type`."""
    id2label: dict[int, str] = {}


class Processor(BaseModel):
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    do_normalize: bool | None = None
    image_mean: Annotated[list[float], Three] | float = [0.485, 0.456, 0.406]
    image_std: Annotated[list[PositiveFloat], Three] | PositiveFloat = [0.229, 0.224, 0.225]
    size: dict[str, Side | None] | Any = Field(default=None, union_mode="left_to_right")

    @property
    def fixed_px(self) -> tuple[int, int] | None:
        """The size that every image was brought to in training, if there was one."""
        size = self.size if isinstance(self.size, dict) else {}
        width, height = size.get("width"), size.get("height")
        return (width, height) if isinstance(width, int) and isinstance(height, int) else None

    def applied_to(self, usual: "Preprocessing") -> "Preprocessing":
        if self.do_normalize is None:
            return usual
        levels = np.full(3, 1 / self.rescale_factor if self.do_rescale else 1.0)
        mean, spread = (self.image_mean, self.image_std) if self.do_normalize else (0.0, 1.0)
        return replace(usual, mean=tuple(levels * mean), spread=tuple(levels * spread))


Card = TypeVar("Card", Config, Processor)


def read_card(kind: type[Card], path: Path) -> Card:
    """The defaults, where there is no such file."""
    try:
        return (
            kind.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
            if path.is_file()
            else kind()
        )
    except ValidationError as error:
        fault: Any = error.errors()[0]
        raise InputError(": ".join(map(str, [path.name, *fault["loc"][:1], fault["msg"]])) + ".") from None
