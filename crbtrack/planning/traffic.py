"""Simulated people for the real filter and association: where they walk, and what is heard of them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import shapely

from crbtrack.errors import InputError, suggest
from crbtrack.planning.posterior import USUAL_CORRELATION_M, USUAL_RATE_HZ
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.readings import Readings
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.reception import Receivers
from crbtrack.simulation.routes import SQUEEZE_M, building_routes
from crbtrack.simulation.walks import Walk, random_walk
from crbtrack.site import Site

Tags = Literal["ideal", "beacon", "badge"]

USUAL_SHADOWING = 0.4  # of signal strength's variance indoors, as the filter and calibration first take it
BODY_DB = 5.0  # assumed: a badge is this much weaker behind its wearer than in front
STRENGTH_DB = 3.0  # assumed: the standard deviation between badges of one make
MOST_BODY_SHARE = 0.5  # of the variance
FASTEST_M_S = 10.0
FASTEST_HZ = 50.0  # the filter takes more readings than this together anyway


@dataclass(frozen=True)
class Hearing:
    """What the site file does not say of the radio. `loss` is the share of readings that go missing.

    `tags` concerns signal strength. An `ideal` tag errs only as the site file says. A `beacon` also meets the
    usual shadowing, if the file states none. A `badge` is a beacon of uncertain strength, worn on the chest.
    """

    tags: Tags = "beacon"
    loss: float = 0.0

    def __post_init__(self) -> None:
        if self.tags not in get_args(Tags):
            raise InputError(f"There are no {self.tags!r} tags. {suggest(self.tags, get_args(Tags))}")
        if not 0 <= self.loss < 1:
            raise InputError(f"The loss is a share from 0 to below 1, such as 0.2, not {self.loss:g}.")

    def adds_shadowing(self, anchor: Anchor) -> bool:
        return anchor.kind == "rss" and anchor.persistent_share is None and self.tags != "ideal"


def as_planned(site: Site) -> Site:
    """The site that a simulated run is given. Its walkers go everywhere, so it expects no routes."""
    if site.radio_map:  # `planning_scale` stands in for what a map knows
        return replace(site, radio_map=replace(site.radio_map, routes=None))
    anchors = [replace(a, sigma=a.sigma and a.sigma * a.planning_scale) for a in site.anchors]
    return replace(site, anchors=tuple(anchors))


@contextmanager
def quietly() -> Iterator[None]:
    """Warnings about simulated tags and cameras would be taken for warnings about the site."""
    logger = logging.getLogger("crbtrack")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


class Ground:
    """The parts of a region of the sheet in which there is room to walk. People keep to their part."""

    def __init__(self, site: Site, region: shapely.Geometry) -> None:
        self._speed_m_s = min(site.motion.speed_m_s, FASTEST_M_S)
        if site.building.walls:
            region = region & building_routes(site.sheet).floor
        # Slivers go, and so does the detail of a view's curved edge, which would only slow the routing.
        slack_m = min(SQUEEZE_M, site.area.area / site.area.length) / 2
        inner = region.buffer(-slack_m, join_style="mitre").simplify(slack_m / 2)
        parts = shapely.get_parts(inner)
        self.parts = parts[shapely.area(parts) > slack_m**2]

    def walk(
        self, duration_s: float, rng: np.random.Generator, start_s: float = 0.0, from_edge: bool = False
    ) -> Walk:
        """On the sheet."""
        areas_m2 = shapely.area(self.parts)
        part = self.parts[rng.choice(len(areas_m2), p=areas_m2 / areas_m2.sum())]
        return random_walk(part, duration_s, rng, self._speed_m_s, start_s=start_s, from_edge=from_edge)


class Air:
    """One building's radio: all who walk in it meet the same shadowing, and the same radio map."""

    def __init__(self, site: Site, hearing: Hearing, rng: np.random.Generator) -> None:
        self._hearing = hearing
        self._rng = rng
        self._receivers = Receivers(site)
        anchors, size = site.anchors, site.model.size
        self._rates_hz = np.array([a.rate_hz or USUAL_RATE_HZ for a in anchors] or [USUAL_RATE_HZ] * size)
        self._places_m = np.reshape([anchor.position_m[:2] for anchor in anchors], (-1, 2))
        self._is_worn = np.array([a.kind == "rss" and hearing.tags == "badge" for a in anchors], bool)
        # Sigma is a reading's whole error, of which the body's shadow is a part. A cosine's variance is 1/2.
        body_shares = np.zeros(size)
        if self._is_worn.any():
            body_shares = self._is_worn * np.minimum(BODY_DB**2 / 8 / site.model.sigma**2, MOST_BODY_SHARE)
        self._body_db = site.model.sigma * np.sqrt(2 * body_shares)
        true = [self._true(site, a, share) for a, share in zip(anchors, body_shares.tolist(), strict=False)]
        self._site = replace(site, anchors=tuple(true))
        self._shadowing = Shadowing.of_site(self._site, int(rng.integers(2**31)))

    def readings(self, tag: str, walk: Walk) -> Readings:
        """Of a walk on the sheet."""
        site, rng = self._site, self._rng
        rate_hz = min(float(self._rates_hz.max()), FASTEST_HZ)
        on_plan = Walk(walk.time_s, site.sheet.plan(walk.xy_m), site.sheet.storeys(walk.xy_m))
        rows = simulate_readings(site, {tag: on_plan}, rate_hz, shadowing=self._shadowing, seed=rng)
        rows = rows[rng.random(len(rows)) < (1 - self._hearing.loss) * self._rates_hz[rows.anchor] / rate_hz]
        times_s = rows.time_s.clip(*walk.span_s)
        xy_m, own, values = walk.at(times_s), (np.arange(len(rows)), rows.anchor), rows.value
        if radio_map := site.radio_map:
            cells, predicted = radio_map.cells(xy_m), site.model.predict(xy_m)[own]
            errors = radio_map.spread[cells, rows.anchor] * (values - predicted)
            values = predicted + radio_map.offset[cells, rows.anchor] + errors
        if self._is_worn.any():
            x, y = (self._places_m[rows.anchor] - on_plan.at(times_s)).T
            facing = np.cos(np.arctan2(y, x) - on_plan.motion(times_s)[2])
            worn_db = self._body_db[rows.anchor] * facing + rng.normal(0, STRENGTH_DB)
            values = values + self._is_worn[rows.anchor] * worn_db
        rows = replace(rows, value=values)
        if self._receivers.are_obstructed or not any(anchor.range_m for anchor in site.anchors):
            return rows
        return rows[self._receivers.at(xy_m).heard[own]]  # on an open floor, the simulator knows no range

    def _true(self, site: Site, anchor: Anchor, body_share: float) -> Anchor:
        """With the errors that it really makes, less the body's."""
        anchor = replace(anchor, sigma=anchor.sigma and anchor.sigma * (1 - body_share) ** 0.5)
        if left := site.radio_map:
            lasting = left.persistent_share, left.correlation_m
            return replace(anchor, noise=left.noise, persistent_share=lasting[0], correlation_m=lasting[1])
        if self._hearing.adds_shadowing(anchor):
            correlation_m = anchor.correlation_m or USUAL_CORRELATION_M
            return replace(anchor, persistent_share=USUAL_SHADOWING, correlation_m=correlation_m)
        return anchor
