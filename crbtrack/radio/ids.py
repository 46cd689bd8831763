"""When two ids name one device. Ids are text, but a MAC address has many spellings."""

import re
import unicodedata
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

REMEMBERED = 100_000  # the ids last used: phones make up new addresses all day
_MAC = re.compile(r"[0-9a-f]{2}(?:[-:._ ]?[0-9a-f]{2}){5}(?:(?:[-:._ ]?[0-9a-f]{2}){2})?", re.IGNORECASE)


@lru_cache(maxsize=2**14)
def id_key(name: str) -> str:
    """The same for every spelling of a 48- or 64-bit address. Other ids keep their case and their zeros."""
    name = unicodedata.normalize("NFC", str(name))
    return re.sub(r"[-:._ ]", "", name).lower() if _MAC.fullmatch(name) else name


class Spellings:
    """Gives each id as it was first spelt, so that results name a tag as the user did."""

    def __init__(self) -> None:
        self._first = OrderedDict[str, str]()

    def __call__(self, name: str) -> str:
        key = id_key(name)
        self._first[key] = first = self._first.pop(key, name)
        if len(self._first) > REMEMBERED:
            self._first.popitem(last=False)
        return first


class ById(Mapping[str, float]):
    """A value for each id, found by any spelling of it."""

    def __init__(self, pairs: Iterable[tuple[str, float]]) -> None:
        self._pairs = {id_key(name): (name, value) for name, value in pairs}

    def __getitem__(self, name: str) -> float:
        return self._pairs[id_key(name)][1]

    def __contains__(self, name: object) -> bool:
        return id_key(name) in self._pairs

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._pairs.values())

    def __len__(self) -> int:
        return len(self._pairs)
