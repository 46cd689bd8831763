"""The paper's positioning: a least-squares fix from the latest readings alone, and its ellipse."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from crbtrack.geometry.ellipse import Ellipse
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.observations import channel_means, position_sigma_m
from crbtrack.radio.filtering.placing import placed
from crbtrack.radio.location import Location
from crbtrack.radio.readings import Heard, Positions
from crbtrack.radio.reweighing import Reweigher
from crbtrack.radio.solver import Fixes

if TYPE_CHECKING:
    from crbtrack.site import Site

FRESH_S = 1.0  # anchors are not in step, so one that was heard this recently still counts
FEWEST_FRESH = 3  # anchors that give a fix with no help from running means


class FixWindow:
    """Each anchor's mean over the readings last heard from it.

    A receiver's running mean counts for half of its window. It tells where the tag was that long before it
    came, so the ellipse grows by how far the tag may have walked since.
    """

    def __init__(self, site: "Site", tag: str) -> None:
        self.tag = tag
        self._site = site = replace(site, tag_height_m=site.assets[tag]) if tag in site.assets else site
        self._means, self._counts, self._windows_s = np.zeros((3, len(site.anchors)))
        self._heard_s = np.full(len(site.anchors), -np.inf)
        self._share = np.array([anchor.persistent_share or 0.0 for anchor in site.anchors])
        self._solver = Reweigher(site)
        self._reported: Positions | None = None

    def hear(self, rows: Heard) -> None:
        if isinstance(rows, Positions):
            self._reported = rows[-1:]
            return
        self._heard_s[rows.anchor] = rows.time_s
        self._windows_s[rows.anchor] = windows_s = rows.windows_s(self._site.windows_s)
        rows = rows[
            rows.time_s > np.where(windows_s > 0, self._heard_s[rows.anchor], rows.time_s[-1]) - FRESH_S
        ]
        means, counts = channel_means(self._site, rows)
        self._means[rows.anchor], self._counts[rows.anchor] = means[rows.anchor], counts[rows.anchor]

    def location(self, time_s: float, level: float = 0.95) -> Location:
        """On the sheet. The paper's ellipse is not cut at walls, but its zones mind them."""
        if self._reported and self._reported.time_s[0] > time_s - FRESH_S:
            xy, sigma = self._reported.xy_m[0], position_sigma_m(self._site, self._reported)[0]
            region = Ellipse(xy, covariance := sigma**2 * np.eye(2), level).polygon()
        elif (used := self._heard_s > time_s - np.maximum(self._windows_s / 2, FRESH_S)).any():
            fresh = used & (self._windows_s == 0)
            fix = self._fix(time_s, fresh if fresh.sum() >= FEWEST_FRESH else used)
            if not fix.found:
                return Location.unknown(time_s, self.tag)
            xy, covariance, sheet = fix.xy_m, fix.covariance, self._site.sheet
            region = replace(fix, area=sheet.areas[sheet.storeys(xy)]).region(level)
        else:
            return Location.unknown(time_s, self.tag)
        at = Location(time_s, self.tag, (float(xy[0]), float(xy[1])), region)
        if not self._site.building.zones:
            return at
        zoned = placed(
            self._site, Estimate(np.ones(1), xy[None], covariance[None]), self.tag, time_s, level, xy
        )
        return at._replace(zone=zoned.zone, zone_chances=zoned.zone_chances)

    def _fix(self, time_s: float, used: np.ndarray) -> Fixes:
        worth = self._counts / (1 + self._share * np.maximum(self._counts - 1, 0))
        fix = self._solver.solve(np.where(used, self._means, np.nan), worth)
        if not (averaged := used & (self._windows_s > 0)).any():
            return fix
        motion, age_s = self._site.motion, np.mean((time_s - self._heard_s + self._windows_s / 2)[averaged])
        transition, noise = motion.along_axis(float(age_s))
        walked = (noise[0, 0] + (transition[0, 1] * motion.speed_m_s) ** 2 / 2) * np.eye(2)
        return replace(
            fix, covariance=fix.covariance + walked, rival_covariance=fix.rival_covariance + walked
        )
