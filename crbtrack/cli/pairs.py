"""Options of the form NAME=VALUE."""

from collections.abc import Collection

from crbtrack.errors import InputError, suggest


def parse_pairs(option: str, texts: list[str] | None, names: Collection[str] | None = None) -> dict[str, str]:
    """With `names`, each NAME must be one of them, and a lone VALUE is for all of them."""
    pairs: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals and names is not None:
            pairs = dict.fromkeys(names, text) | pairs
        elif not (name and value) or "://" in name:
            raise InputError(f"{option} takes NAME=VALUE.")  # the text may hold a password
        elif names is not None and name not in names:
            raise InputError(f"{option}: there is no video for camera {name!r}. {suggest(name, names)}")
        elif name in pairs and names is None:
            raise InputError(f"{option} names {name!r} twice.")
        else:
            pairs[name] = value
    return pairs


def parse_number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} takes a number, not {text!r}.") from None
