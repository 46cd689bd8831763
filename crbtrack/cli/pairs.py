"""Options of the form NAME=VALUE."""

import re
from collections.abc import Collection

from crbtrack.errors import InputError, suggest


def parse_pairs(option: str, texts: list[str] | None, names: Collection[str] | None = None) -> dict[str, str]:
    """With `names`, each NAME must be one of them, and a lone VALUE is for all of them."""
    shared: dict[str, str] = {}
    named: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals and names is not None:
            if set(shared.values()) - {text}:
                raise InputError(
                    f"{option} is given twice for all cameras. Name them, as in {option} CAMERA=..."
                )
            shared = dict.fromkeys(names, text)
        elif not (name and value) or "://" in name:
            raise InputError(f"{option} takes NAME=VALUE, not {text!r}.")
        elif names is not None and name not in names:
            raise InputError(f"{option}: there is no video for camera {name!r}. {suggest(name, names)}")
        elif name in named:
            raise InputError(f"{option} names {name!r} twice.")
        else:
            named[name] = value
    return shared | named


def parse_number(option: str, text: str) -> float:
    """A decimal comma is read too, but not in 1,234, which could be a thousand."""
    try:
        return float(text if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) else text.replace(",", "."))
    except ValueError:
        raise InputError(f"{option} takes a number, not {text!r}.") from None
