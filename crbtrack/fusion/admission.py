"""Which readings reach a mode, so that a flood of tags or a long backlog costs a bounded amount."""

import logging
import math
from collections.abc import Collection, Mapping

from crbtrack.fusion.mode import PATIENCE_S
from crbtrack.radio.readings import Heard

MOST_TAGS = 200  # followed at once
BACKLOG_S = 60.0  # older readings say nothing of where a tag is now

logger = logging.getLogger(__name__)


class Admission:
    """First come, first served. A tag's place is free once it has been silent for a while."""

    def __init__(self) -> None:
        self._heard_s: dict[str, float] = {}
        self._warned = False

    def admit(self, heard: Mapping[str, Heard], time_s: float, wanted: Collection[str]) -> dict[str, Heard]:
        """The recent readings of the tags that have a place. `wanted` tags always have."""
        since_s, admitted = time_s - PATIENCE_S, {}
        self._heard_s = {tag: last_s for tag, last_s in self._heard_s.items() if last_s >= since_s}
        for tag, rows in heard.items():
            if rows.time_s[-1] < since_s:
                continue
            if tag in self._heard_s or tag in wanted or len(self._heard_s) < MOST_TAGS:
                self._heard_s[tag] = max(float(rows.time_s[-1]), self._heard_s.get(tag, -math.inf))
                is_long = rows.time_s[0] <= time_s - BACKLOG_S
                admitted[tag] = rows.between(time_s - BACKLOG_S, time_s) if is_long else rows
            elif not self._warned:
                self._warned = True
                logger.warning(
                    "At most %d tags are followed at once: %r and any others wait for one to fall silent.",
                    MOST_TAGS,
                    tag,
                )
        return admitted
