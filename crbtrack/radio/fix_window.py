"""The paper's positioning: a least-squares fix from the latest readings alone, and its ellipse."""

import math
from typing import TYPE_CHECKING

import numpy as np
import shapely

from crbtrack.geometry.ellipse import Ellipse
from crbtrack.radio.filtering.estimate import Location
from crbtrack.radio.filtering.observations import channel_means, position_sigma_m
from crbtrack.radio.readings import Heard, Positions

if TYPE_CHECKING:
    from crbtrack.site import Site

FRESH_S = 1.0  # anchors are not in step, so one that was heard this recently still counts


class FixWindow:
    """Each anchor's mean over the readings last heard from it."""

    def __init__(self, site: "Site", tag: str) -> None:
        self._site, self.tag = site, tag
        self._means, self._counts = np.zeros((2, len(site.anchors)))
        self._heard_s = np.full(len(site.anchors), -np.inf)
        self._share = np.array([anchor.persistent_share or 0.0 for anchor in site.anchors])
        self._reported: Positions | None = None

    def hear(self, rows: Heard) -> None:
        rows = rows.between(rows.time_s[-1] - FRESH_S, math.inf)
        if isinstance(rows, Positions):
            self._reported = rows[-1:]
            return
        means, counts = channel_means(self._site, rows)
        self._means[rows.anchor], self._counts[rows.anchor] = means[rows.anchor], counts[rows.anchor]
        self._heard_s[rows.anchor] = rows.time_s

    def location(self, time_s: float, level: float = 0.95) -> Location:
        xy, region = np.full(2, np.nan), shapely.Polygon()
        if self._reported and self._reported.time_s[0] > time_s - FRESH_S:
            xy, sigma = self._reported.xy_m[0], position_sigma_m(self._site, self._reported)[0]
            region = Ellipse(xy, sigma**2 * np.eye(2), level).polygon()
        elif (fresh := self._heard_s > time_s - FRESH_S).any():
            worth = self._counts / (1 + self._share * np.maximum(self._counts - 1, 0))
            fix = self._site.least_squares.solve(np.where(fresh, self._means, np.nan), worth)
            xy, region = fix.xy_m, fix.region(level)
        return Location(time_s, self.tag, (float(xy[0]), float(xy[1])), region)
