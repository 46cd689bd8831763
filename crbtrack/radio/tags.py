"""The registry of live tags: their readings that wait, which of them are followed, and for how long."""

import logging
import math
import operator
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from crbtrack.errors import InputError
from crbtrack.radio.ids import Spellings
from crbtrack.radio.readings import Heard, joined
from crbtrack.target import FIRST_PATIENCE_S, LONGEST_PATIENCE_S, PATIENCE_GAPS, PATIENCE_S

RATE_SECONDS = 6  # a tag's rate is judged by the last so many whole seconds in which it was heard
BURST_S = 2.0  # readings that span less than this may be one burst, and show no rate
QUICK_S = 0.25  # a tag whose gaps have lately all been shorter is overdue after twice this
MOST_ABSENT = 10_000  # tags whose rate is remembered after they have gone

logger = logging.getLogger(__name__)


class Presence:
    """When one tag was last heard or seen, and how long a silence is usual for it."""

    def __init__(self) -> None:
        self.last_s, self.patience_s, self.overdue_s = -math.inf, PATIENCE_S, -math.inf
        """The last is the time from which its silence is unusual."""
        self._gap_s, self._heard_s, self._longest_s = 0.0, math.inf, 1.0
        self._seconds: deque[float] = deque(maxlen=RATE_SECONDS)

    def hear(self, times_s: np.ndarray) -> None:
        times, seconds = times_s.tolist(), self._seconds
        self.last_s = max(self.last_s, times[-1])
        if not seconds or times[-1] >= seconds[-1] + 1:
            new = sorted(set(map(math.floor, times)))[-RATE_SECONDS:]
            seconds.extend([second for second in new if not seconds or second > seconds[-1]])
            gaps_s = [later - one for one, later in pairwise(seconds) if later - one < LONGEST_PATIENCE_S]
            self._gap_s = max(gaps_s) if sum(gaps_s) >= BURST_S else FIRST_PATIENCE_S / PATIENCE_GAPS
            self.patience_s = min(max(PATIENCE_S, PATIENCE_GAPS * self._gap_s), LONGEST_PATIENCE_S)
        # Whole seconds cannot show that a tag which is heard many times a second has stopped.
        first_s, self._heard_s = min(self._heard_s, times[0]), times[-1]
        longest_s = max(map(operator.sub, times, [first_s, *times]))
        self._longest_s = max(self._longest_s * math.exp((first_s - times[-1]) / RATE_SECONDS), longest_s)
        is_quick = self._gap_s == 1 and self._longest_s < QUICK_S
        self.overdue_s = self._heard_s + (2 * QUICK_S if is_quick else self._gap_s + 1)

    def has_lapsed(self, time_s: float) -> bool:
        return time_s - self.last_s > self.patience_s


class TagRegistry:
    """First come, first served, up to `most` tags at once. Readings older than `backlog_s` are skipped."""

    def __init__(self, most: float = math.inf, backlog_s: float = math.inf) -> None:
        self._most, self._backlog_s, self._is_warned = most, backlog_s, False
        self.spelt, self._reserved = Spellings(), set[str]()
        self._batches: list[Heard] = []
        self._live: dict[str, Presence] = {}
        self._absent = OrderedDict[str, Presence]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._live)

    def __getitem__(self, tag: str) -> Presence:
        return self._live[tag]

    def queue(self, rows: Heard) -> None:
        if self._batches and type(rows) is not type(self._batches[0]):
            raise InputError("Give raw readings or a system's positions, not both.")
        if len(rows):
            self._batches.append(replace(rows, tags=tuple(map(self.spelt, rows.tags))))

    def reserve(self, tag: str) -> None:
        """This tag always has a place."""
        self._reserved.add(self.spelt(tag))

    def see(self, tag: str, time_s: float) -> None:
        """A camera sees the tag's wearer, or the user has shown them."""
        self._live[tag] = presence = self._presence(tag)
        presence.last_s = max(presence.last_s, time_s)

    def take(self, time_s: float) -> dict[str, Heard]:
        """The queued readings up to this time, of each tag that has a place, in time order."""
        due: dict[str, list[Heard]] = {}
        batches, self._batches = self._batches, []
        for batch in batches:
            first, end = batch.time_s.searchsorted((time_s - self._backlog_s, time_s), side="right").tolist()
            for tag, rows in batch[first:end].by_tag() if first < end else ():
                due.setdefault(tag, []).append(rows)
            if end < len(batch):
                self._batches.append(batch[end:] if end else batch)
        taken = {}
        for tag, parts in due.items():
            if self._admit(tag, time_s):
                taken[tag] = rows = joined(tag, parts)
                self._live[tag].hear(rows.time_s)
        return taken

    def expire(self, time_s: float, least_s: float = 0.0) -> list[str]:
        """Let go of the tags that have lapsed, and been away for `least_s`. Returns them."""
        lapsed = [
            tag
            for tag, one in self._live.items()
            if one.has_lapsed(time_s) and time_s - one.last_s >= least_s
        ]
        for tag in lapsed:
            self._absent[tag] = self._live.pop(tag)
            if len(self._absent) > MOST_ABSENT:
                self._absent.popitem(last=False)
        return lapsed

    def _presence(self, tag: str) -> Presence:
        return self._live.get(tag) or self._absent.pop(tag, None) or Presence()

    def _admit(self, tag: str, time_s: float) -> bool:
        has_place = tag in self._live or tag in self._reserved or len(self._live) < self._most
        if has_place or sum(not one.has_lapsed(time_s) for one in self._live.values()) < self._most:
            self._live[tag] = self._presence(tag)
        elif not self._is_warned:
            self._is_warned = True
            logger.warning(
                "At most %d tags are followed at once: %r and any others wait for one to fall silent.",
                self._most,
                tag,
            )
        return tag in self._live
