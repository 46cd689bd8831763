"""The part of a tag's belief that radio alone can keep."""

import math
import zlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crbtrack.fusion.cloud import FEWEST, FORGOTTEN_S, Cloud
from crbtrack.fusion.estimate import Estimate, location_of
from crbtrack.fusion.floor_search import search_floor
from crbtrack.fusion.radio_evidence import Evidence, RadioEvidence
from crbtrack.fusion.results import Location
from crbtrack.fusion.tag_offset import TagOffset
from crbtrack.geometry.floor import confine, random_points
from crbtrack.radio.readings import Heard, Readings
from crbtrack.site import Site

TOGETHER_S = 0.1  # a walker moves about 0.1 m in this time, so readings within it share a position
LATELY_S = 1.0  # time for every anchor to be heard, yet for a walker to go only a step or two
LOST_SURPRISE = 9.0  # log-likelihood short of the typical, lately, at which the whole floor is searched
OUTLIER_SURPRISE = 1.0  # more for each reading, which allows for a fifth of them being outliers
LONGEST_PAUSE_S = 4.0  # between searches that find nothing better, as when the site's values are wrong
FIRST_SURPRISE = 4.5  # at the start: too few of the first particles fitted to be trusted
MISLED_SHARE = (
    0.3  # the chance that the cloud is in the wrong place, when the tag turns out to have an offset
)
JUMP_LOG_ODDS = -4.0  # against the cloud having lost its tag


class _Heard(NamedTuple):
    time_s: float
    evidence: Evidence
    foreseen: float
    """The log of its likelihood under the cloud."""

    @property
    def surprise(self) -> float:
        return self.evidence.typical - OUTLIER_SURPRISE * self.evidence.worth - self.foreseen


class RadioFilter:
    def __init__(self, site: Site, tag: str, time_s: float, particles: int = FEWEST) -> None:
        self.tag, self._site, self._evidence = tag, site, RadioEvidence(site)
        self._rng = np.random.default_rng(zlib.crc32(tag.encode()))
        self.cloud = Cloud(site, time_s, self._rng, particles)
        self._offset = TagOffset(site)
        self._lately: deque[_Heard] = deque()
        self._began_s, self._next_search_s, self._pause_s = -math.inf, -math.inf, LATELY_S

    def hear(
        self,
        rows: Heard,
        rivals_at: Callable[[float], np.ndarray] | None = None,
        together_s: float = TOGETHER_S,
    ) -> np.ndarray:
        """Take in this tag's readings, each at its own time.

        `rivals_at(time_s)` gives other places (k, 2) where the tag may be, such as people whom cameras see.
        Returns the log of how much better each explains the readings than the cloud did.
        """
        ratios, first, cloud = np.zeros(1 if rivals_at else 0), 0, self.cloud
        while first < len(rows):
            end = int(np.searchsorted(rows.time_s, rows.time_s[first] + together_s, side="right"))
            group, first = rows[first:end], end
            time_s = float(group.time_s.mean())
            cloud.advance(time_s)
            if isinstance(group, Readings):
                if self._offset.learn(group) and not cloud.seen:
                    cloud.move_to(random_points(cloud.area, len(cloud.weights), self._rng), MISLED_SHARE)
                group = self._offset.corrected(group)
            count = len(cloud.weights)
            evidence = self._evidence.of(group, cloud.weights @ cloud.xy_m, cloud.speed_m_s)
            scores = evidence.log_likelihood(
                np.vstack([cloud.xy_m, rivals_at(time_s)]) if rivals_at else cloud.xy_m
            )
            foreseen = cloud.weigh(scores[:count])
            ratios = ratios + scores[count:] - foreseen
            # When a rival explains the readings, the cloud is not lost: it is meant to be elsewhere.
            self._recover(_Heard(time_s, evidence, scores[count:].max(initial=foreseen)))
        return ratios / max(self._site.region_scale, 1.0) ** 2

    def estimate(self, time_s: float) -> Estimate | None:
        """None at the very first, while one range or bearing is all there is."""
        self.cloud.advance(time_s)
        if time_s < self._began_s + LATELY_S and self._evidence.is_one_curve():
            return None
        mean, covariance = self.cloud.moments(4)
        heard = self._lately and not self.cloud.seen
        information = self._evidence.most_information(mean[:2]) if heard else None
        return Estimate(mean, covariance, information)

    def location(self, time_s: float, level: float = 0.95) -> Location:
        return location_of(self._site, self.tag, time_s, self.estimate(time_s), level)

    def _recover(self, latest: _Heard) -> None:
        """If the cloud has explained the last second's readings badly, look for a place that does better."""
        time_s, lately = latest.time_s, self._lately
        if not lately or time_s - lately[-1].time_s > FORGOTTEN_S:
            self._began_s = time_s
        lately.append(latest)
        while lately[0].time_s <= time_s - LATELY_S:
            lately.popleft()
        if starting := time_s < self._began_s + LATELY_S and not self.cloud.seen:
            if latest.evidence.typical - latest.foreseen < FIRST_SURPRISE:
                return
        elif time_s < self._next_search_s or sum(heard.surprise for heard in lately) < LOST_SURPRISE:
            return
        xy, log_mean = search_floor(
            self._site.area,
            lambda xy: np.sum([one.evidence.log_likelihood(xy) for one in lately], 0),
            self._rng,
        )
        log_odds = log_mean - sum(heard.foreseen for heard in lately) + JUMP_LOG_ODDS
        share = 1.0 if starting else (1 + math.tanh(log_odds / 2)) / 2
        self._pause_s = LATELY_S if share > 0.01 else min(2 * self._pause_s, LONGEST_PAUSE_S)
        self._next_search_s = time_s + self._pause_s
        if share > 0.01:
            age_s = time_s - np.mean([heard.time_s for heard in lately])
            moved = xy + self._rng.normal(0, age_s * self.cloud.speed_m_s, xy.shape)
            self.cloud.move_to(confine(self._site.area, moved), share)
