"""A tag that is weaker or stronger than the site's values say, or a phone whose ranges are all too long.

Each second's readings are tried with each offset at every part of the floor, so the answer does not depend
on where the filter believes the tag to be. A tag has no offset until the readings clearly show one.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from crbtrack.geometry.floor import grid_points
from crbtrack.radio.anchors import moments
from crbtrack.radio.readings import Readings
from crbtrack.site import Site

# Anything smaller cannot be told from shadowing, and does little harm.
SIZES = {"rss": np.arange(3.0, 21.0), "range": np.arange(0.75, 5.1, 0.25)}
NO_OFFSET = 0.9  # the share of tags that are like the site's
NODES, FEWEST_ANCHORS = 800, 4
WINDOW_S, STRIDE_M = 1.0, 0.4  # readings that are taken together, and how far from their middle a walker is
STRENGTH, MOST_EVIDENCE = 0.4, 6.0  # of a window's log-likelihood: the next shares its errors, or an outlier
BENEFIT_OF_DOUBT = 0.1  # for each window: one spot's shadowing must not add up to an offset as a tag lingers
MEMORY_S = 60.0  # a tag goes into a pocket


class _Floor:
    """One kind's predictions over the floor, as the terms of their squared errors."""

    def __init__(self, site: Site, kind: str) -> None:
        self.alike = np.array([anchor.kind == kind for anchor in site.anchors])
        spacing_m, model = math.sqrt(site.area.area / NODES), site.model
        nodes = grid_points(site.area, spacing_m)
        (predicted, jacobian), scale = model.linearise(nodes), model.sigma
        mean, deviation = np.array([moments(anchor.noise) for anchor in site.anchors]).T
        if radio_map := site.radio_map:
            cells = radio_map.cells(nodes)
            predicted, scale = predicted + radio_map.offset[cells], scale * radio_map.spread[cells]
            mean, deviation = np.array(moments(radio_map.noise))
        predicted = predicted + mean * scale
        blur = (jacobian**2).sum(axis=0) * (spacing_m**2 / 12 + STRIDE_M**2)
        self._precision = 1 / ((deviation * scale) ** 2 + blur)
        self._weighted = self._precision * predicted
        self._squares = self._weighted * predicted - np.log(self._precision)
        self.offsets = np.concatenate([[0], SIZES[kind], -SIZES[kind]])

    def log_likelihoods(self, values: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """Of each offset, wherever the tag is. `values` is 0 where `heard` is."""
        pull = self._precision @ values - self._weighted @ heard
        squares = self._precision @ values**2 - 2 * self._weighted @ values + self._squares @ heard
        offsets = self.offsets[:, None]
        scores = offsets * pull - (offsets**2 * (self._precision @ heard) + squares) / 2
        return np.log(np.exp(np.maximum(scores - scores.max(), -50)).sum(axis=1))


@lru_cache(maxsize=4)
def _floors(site: Site) -> list[_Floor]:
    kinds: list[str | None] = [] if site.own_model else [anchor.kind for anchor in site.anchors]
    return [_Floor(site, kind) for kind in SIZES if kinds.count(kind) >= FEWEST_ANCHORS]


class TagOffset:
    """One tag's. `offset` has what it adds to each anchor's readings."""

    def __init__(self, site: Site) -> None:
        self._site, self.offset = site, np.zeros(len(site.anchors))
        self._waiting: list[Readings] = []
        self._evidence: dict[_Floor, np.ndarray] = {}

    def corrected(self, rows: Readings) -> Readings:
        return replace(rows, value=rows.value - self.offset[rows.anchor]) if self.offset.any() else rows

    def learn(self, rows: Readings) -> bool:
        """From readings in time order. True when an offset has just been found, or given up."""
        self._waiting.append(rows)
        if rows.time_s[-1] - self._waiting[0].time_s[0] < WINDOW_S - 0.15:
            return False
        window = [part for part in self._waiting if part.time_s[-1] >= rows.time_s[-1] - 2 * WINDOW_S]
        (medians, heard), self._waiting, changed = _medians(window, len(self.offset)), [], False
        for floor in _floors(self._site):
            if (used := heard & floor.alike).sum() < FEWEST_ANCHORS:
                continue
            scores = floor.log_likelihoods(medians * used, used.astype(float))
            scores = np.maximum(STRENGTH * (scores - scores.max()), -MOST_EVIDENCE)
            scores[0] += BENEFIT_OF_DOUBT
            self._evidence[floor] = scores = scores + self._evidence.get(floor, 0) * (1 - WINDOW_S / MEMORY_S)
            chances = np.exp(scores - scores.max())
            found = (1 - NO_OFFSET) * chances[1:].mean() > NO_OFFSET * chances[0]
            changed |= found != self.offset[floor.alike].any()
            self.offset[floor.alike] = np.average(floor.offsets[1:], weights=chances[1:]) if found else 0
        return changed


def _medians(window: list[Readings], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's, and whether it was heard."""
    anchor, value = (np.concatenate([getattr(part, name) for part in window]) for name in ("anchor", "value"))
    value, counts = np.append(value[np.lexsort((value, anchor))], 0), np.bincount(anchor, minlength=size)
    first = counts.cumsum() - counts
    return (value[first + (counts - 1) // 2] + value[first + counts // 2]) / 2, counts > 0
