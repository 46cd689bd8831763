"""What the tags of one run learn together about their site, and whether the site file can be right."""

import logging
import math
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from crbtrack.radio.filtering.anchor_health import AnchorHealth
from crbtrack.radio.filtering.effort import Effort
from crbtrack.radio.filtering.error_model import ErrorModel, error_model
from crbtrack.radio.filtering.learnt_errors import LearntErrors
from crbtrack.radio.filtering.mistakes import Mistakes, refuse_impossible
from crbtrack.radio.filtering.snapshots import Snapshot

if TYPE_CHECKING:
    from crbtrack.site import Site

SNAPSHOTS, FEWEST_SNAPSHOTS = 20, 3  # about a second apart, from any tags
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 60.0  # between trials of the usual mistakes
MOST_TAGS_NAMED = 5

logger = logging.getLogger(__name__)


class Source(NamedTuple):
    """The anchors, or a system's positions."""

    errors: ErrorModel
    health: AnchorHealth
    learnt: LearntErrors


class SiteMonitor:
    """`is_wrong` while a mistake in the site file explains the readings better than the file does."""

    def __init__(self, site: "Site", is_quiet: bool = False) -> None:
        refuse_impossible(site)
        self.site, self._is_quiet, self.is_wrong = site, is_quiet, False
        self.effort = Effort()
        self._sources: dict[bool, Source] = {}
        self._mistakes, self._snapshots = Mistakes(site), deque[Snapshot](maxlen=SNAPSHOTS)
        self._next_trial_s, self._pause_s, self._said = -math.inf, FIRST_PAUSE_S, set[str]()

    def source(self, tag: str, positions: bool) -> Source:
        if positions not in self._sources:
            known = error_model(self.site, positions)
            health = AnchorHealth(
                known.model.size, [] if self._is_quiet or positions else list(self.site.channels)
            )
            learnt = LearntErrors(self.site.area, known)
            self._sources[positions] = Source(known, health, learnt)
        source, height_m = self._sources[positions], self.site.assets.get(tag)
        return (
            source
            if height_m is None or positions
            else source._replace(errors=error_model(self.site, False, height_m))
        )

    def faulty_anchors(self) -> list[str]:
        return [id_ for source in list(self._sources.values()) for id_ in source.health.faulty]

    def note(self, time_s: float, snapshot: Snapshot, is_odd: bool) -> None:
        """A tag's latest readings. If its filter needs an excuse for them, the usual mistakes are tried."""
        self._snapshots.append(snapshot)
        if (
            (is_odd or self.is_wrong)
            and time_s >= self._next_trial_s
            and len(self._snapshots) >= FEWEST_SNAPSHOTS
        ):
            self._next_trial_s = time_s + self._pause_s
            self._pause_s = min(1.5 * self._pause_s, LONGEST_PAUSE_S)
            cause = self._mistakes.likely_cause(self._snapshots)
            self.is_wrong = cause is not None
            if cause:
                self._say("", f"The readings do not fit {self.site.name}, so there are no positions. {cause}")

    def say_lost(self, tag: str, is_outside: bool) -> None:
        if is_outside:
            self._say(
                tag, f"Tag {tag!r} is heard from outside the area, and has no position while it is there."
            )
        elif not self.is_wrong:
            self._say(
                tag,
                f"No place fits the readings of tag {tag!r}, so it has no position for now. "
                "Check the anchors' ids, positions and sigma, and the tag's height.",
            )

    def _say(self, about: str, message: str) -> None:
        if (
            not self._is_quiet
            and about not in self._said
            and (len(self._said) < MOST_TAGS_NAMED or not about)
        ):
            self._said.add(about)
            logger.warning("%s", message)
