"""Which tags are followed. A Bluetooth receiver reports every phone that passes."""

import math
from collections import OrderedDict
from collections.abc import Iterable

from crbtrack.errors import InputError
from crbtrack.radio.ids import id_key

TAGS_AT_ONCE = 50
FEW_PLACES = 200  # passers-by could fill so few in seconds, so half of them are kept for regular tags
MAX_TAGS_IN_A_RUN = 100_000  # each keeps its name and its MOT id to the end
SILENT_S = 15.0  # after this, a tag has to compete for its place again
REGULAR = 5  # messages that a newcomer must send when places are short, which one-off ids never do
MOST_NEWCOMERS = 10_000


class Roster:
    """`wanted` are ids, or beginnings of ids followed by `*`. With none, any tag is wanted."""

    def __init__(self, wanted: Iterable[str] = (), at_once: int = TAGS_AT_ONCE) -> None:
        if at_once < 1:
            raise InputError(f"The most tags at once is at least 1, not {at_once}.")
        wanted = list(wanted)
        self.at_once, self._all = at_once, not wanted
        self.open_places = at_once if at_once > FEW_PLACES else math.ceil(at_once / 2)
        """So many are given at a tag's first message."""
        self._beginnings = tuple(name[:-1] for name in wanted if name.endswith("*"))
        self._named = {id_key(name): name for name in wanted if not name.endswith("*")}
        self._crowded_s = -math.inf
        self._spelt: dict[str, str] = {}
        self._heard_s = OrderedDict[str, float]()
        self._newcomers = OrderedDict[str, int]()

    def wants(self, tag: str) -> bool:
        return self._all or id_key(tag) in self._named or tag.startswith(self._beginnings)

    def admit(self, tag: str, time_s: float) -> str | None:
        """A wanted tag as it was first spelt, or None if there is no place for it. A named one always has."""
        key, heard_s = id_key(tag), self._heard_s
        if key in self._named:
            return self._named[key]
        if key not in heard_s:
            while heard_s and next(iter(heard_s.values())) < time_s - SILENT_S:
                heard_s.popitem(last=False)
            if not self._has_place(key, time_s):
                return None
        heard_s[key] = time_s
        heard_s.move_to_end(key)
        return self._spelt.setdefault(key, tag)

    def _has_place(self, key: str, time_s: float) -> bool:
        if len(self._spelt) >= MAX_TAGS_IN_A_RUN and key not in self._spelt:
            return False
        if len(self._heard_s) < self.open_places and time_s - self._crowded_s > SILENT_S:
            return True
        self._crowded_s = time_s  # while a flood lasts, it does not get back the places that it let go
        messages = self._newcomers[key] = self._newcomers.pop(key, 0) + 1
        if len(self._newcomers) > MOST_NEWCOMERS:
            self._newcomers.popitem(last=False)
        return messages >= REGULAR and len(self._heard_s) < self.at_once
