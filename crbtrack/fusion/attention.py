"""Which cameras need to work, and where they should seek a wearer who may be standing still."""

import math
from collections.abc import Collection

import numpy as np
import shapely

from crbtrack.fusion.belief import Belief
from crbtrack.fusion.crowd import XY, Crowd
from crbtrack.fusion.view import View
from crbtrack.geometry.floor import inside

APPROACH_M = 2.0  # a camera wakes when a tag is this near its view, so that it sees the wearer come in
WAKING_CHANCE, LINGER_S = 0.02, 1.0  # that a tag is so near, and how long the camera then stays awake
FIRST_COMB_S, LONGEST_COMB_GAP_S = 0.6, 30.0  # the detector is slow, so each failure doubles the wait
COMB_CHANCE = 0.7  # that the wearer is in view and yet is nobody whom the camera follows
COMB_LEVEL, COMB_MARGIN_M = 0.95, 0.5  # of the region that is searched, and a body's width round it


class Attention:
    def __init__(self, view: View) -> None:
        self._view, self._near = view, view.floor.buffer(APPROACH_M)
        self._awake_until_s, self._is_first = -math.inf, True
        self._combs: dict[str, tuple[float, float]] = {}  # by tag: when the next is due, and the wait

    def is_needed(self, beliefs: Collection[Belief], crowd: Crowd, time_s: float, shown: bool) -> bool:
        if time_s > self._awake_until_s - LINGER_S / 2 and (shown or self._may_see(beliefs, crowd)):
            self._awake_until_s = time_s + LINGER_S
        return time_s <= self._awake_until_s

    def comb(self, beliefs: Collection[Belief], time_s: float) -> shapely.Geometry | None:
        """At first, all that it sees, since whoever is there is in its background. Later, round lost tags."""
        if self._is_first:
            self._is_first = False
            return None if self._near.is_empty else self._near
        lost = {
            belief.tag: belief
            for belief in beliefs
            if not belief.gone
            and belief.weights[0] > COMB_CHANCE
            and belief.weights[0] * _share(belief, self._view.floor) > COMB_CHANCE
        }
        self._combs = {tag: self._combs.get(tag, (time_s + FIRST_COMB_S, FIRST_COMB_S)) for tag in lost}
        for tag, (due_s, wait_s) in self._combs.items():
            if time_s >= due_s:
                wait_s = min(2 * wait_s, LONGEST_COMB_GAP_S)
                self._combs[tag] = time_s + wait_s, wait_s
                region = lost[tag].radio.cloud.region(COMB_LEVEL)
                return None if region.is_empty else region.buffer(COMB_MARGIN_M)
        return None

    def _may_see(self, beliefs: Collection[Belief], crowd: Crowd) -> bool:
        if self._near.is_empty:
            return False
        near = inside(self._near, crowd.mean[:, XY])
        return any(
            (weights := belief.weights)[1:] @ near > WAKING_CHANCE
            or (weights[0] > WAKING_CHANCE and weights[0] * _share(belief, self._near) > WAKING_CHANCE)
            for belief in beliefs
        )


def _share(belief: Belief, floor: shapely.Geometry) -> float:
    cloud = belief.radio.cloud
    return 0.0 if floor.is_empty else float(np.dot(cloud.weights, inside(floor, cloud.xy_m)))
