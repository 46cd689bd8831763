"""The part of a tag's belief that radio alone can keep."""

import zlib
from collections.abc import Callable

import numpy as np

from crbtrack.fusion.cloud import Cloud
from crbtrack.fusion.radio_evidence import RadioEvidence
from crbtrack.fusion.results import Location
from crbtrack.radio.readings import Heard
from crbtrack.site import Site

TOGETHER_S = 0.1  # a walker moves about 0.1 m in this time, so readings within it share a position


class RadioFilter:
    def __init__(self, site: Site, tag: str, time_s: float) -> None:
        self.tag, self._evidence = tag, RadioEvidence(site)
        self.cloud = Cloud(site.area, time_s, np.random.default_rng(zlib.crc32(tag.encode())))

    def hear(self, rows: Heard, rivals_at: Callable[[float], np.ndarray] | None = None) -> np.ndarray:
        """Take in this tag's readings, each at its own time.

        `rivals_at(time_s)` gives other places (k, 2) where the tag may be, such as people whom cameras see.
        Returns the log of how much better each explains the readings than the cloud did.
        """
        ratios, first = np.zeros(1 if rivals_at else 0), 0
        while first < len(rows):
            end = int(np.searchsorted(rows.time_s, rows.time_s[first] + TOGETHER_S, side="right"))
            group, first = rows[first:end], end
            time_s = float(group.time_s.mean())
            self.cloud.advance(time_s)
            count = len(self.cloud.weights)
            points = np.vstack([self.cloud.xy_m, rivals_at(time_s)]) if rivals_at else self.cloud.xy_m
            scores = self._evidence.of(group)(points)
            ratios = ratios + scores[count:] - self.cloud.weigh(scores[:count])
        return ratios

    def location(self, time_s: float, level: float = 0.95) -> Location:
        self.cloud.advance(time_s)
        x, y = self.cloud.moments()[0].tolist()
        return Location(time_s, self.tag, (x, y), self.cloud.region(level))
