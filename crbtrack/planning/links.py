"""What each anchor makes of a tag at each point: whether it hears it, and how well. From that, the bound.

Points are on the site's sheet, which is the plan if there is one floor.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.geometry.floor import grid_points, inside
from crbtrack.planning.arrivals import with_any_reference
from crbtrack.radio.fisher import cramer_rao_bound
from crbtrack.simulation.reception import Receivers
from crbtrack.site import Site

Goal = Literal["mean", "worst"]
At = ArrayLike | tuple[float, float, str]
"""A point or points on the plan. In a building, one point and the id of its floor."""

FIX_WINDOW_S = 1.0  # `locate --method paper` averages this long
FLOOR_POINTS = 4000  # for figures over the floor
EDGE_POINTS = 400
CHUNK_LINKS = 16_384  # points times anchors worked on at once: small enough for the processor's cache
MAX_READINGS = 10_000
MAX_WALL_SEGMENTS = 2000
SIDE_OF_WALL_M = 0.01  # an anchor on the outline is this far inside it


class Quality(NamedTuple):
    """For each point and anchor. Variances are of one reading, in units of the anchor's sigma squared."""

    heard: np.ndarray
    lasting: np.ndarray
    """The variance that belongs to the place, and that averaging leaves."""
    fleeting: np.ndarray


@dataclass(frozen=True)
class Spread:
    """A bound over the floor. `rmse_m` is over the covered part; the others are infinite past its end."""

    rmse_m: float
    p95_m: float
    worst_m: float
    covered_share: float

    @classmethod
    def of(cls, bounds_m: np.ndarray, on_edge_m: float = 0.0) -> "Spread":
        """`on_edge_m` is the worst along the floor's edge, which has no area to count in the rest."""
        covered = np.isfinite(bounds_m)
        rmse_m = math.sqrt((bounds_m[covered] ** 2).mean()) if covered.any() else math.inf
        return cls(
            rmse_m, met_over(bounds_m, 0.95), float(max(bounds_m.max(), on_edge_m)), float(covered.mean())
        )

    def rank(self, goal: Goal) -> tuple[float, float, float]:
        """Lower is better: coverage comes first."""
        return -self.covered_share, self.worst_m if goal == "worst" else 0.0, self.rmse_m


def met_over(errors_m: np.ndarray, share: float) -> float:
    """The least error that this share of the points meets."""
    return float(np.quantile(errors_m, share, method="inverted_cdf"))


def floor_points(area: shapely.Geometry, about: int = FLOOR_POINTS) -> np.ndarray:
    """About this many points (n, 2), evenly over the floor."""
    sparsest = shapely.envelope(area).area / 4e6  # bounds the work for a sliver that lies diagonally
    points = grid_points(area, math.sqrt(max(area.area / about, sparsest)))
    return points if len(points) else shapely.get_coordinates(area.representative_point())


def edge_points(area: shapely.Geometry, about: int = EDGE_POINTS) -> np.ndarray:
    """Just inside the outline and its corners, where the worst places mostly are."""
    inner = area.buffer(-min(2 * SIDE_OF_WALL_M, area.area / area.length / 4), join_style="mitre")
    return shapely.get_coordinates(inner.segmentize(area.length / about))


class Links:
    """`readings` is how many of each anchor's go into a fix: by default a second's worth, or else one."""

    def __init__(self, site: Site, readings: float | None = None) -> None:
        if readings is not None and not 0 < readings <= MAX_READINGS:
            raise InputError(f"Readings per fix are above 0 and at most {MAX_READINGS:,}, not {readings:g}.")
        if (segments := site.building.segments) > MAX_WALL_SEGMENTS:
            raise InputError(
                f"{site.name}: {segments:,} wall segments, and the limit is {MAX_WALL_SEGMENTS:,}."
            )
        self.site, self.model = site, with_any_reference(site.model)
        bare = replace(site, building=site.building._replace(walls=())) if segments else site
        self.slopes = with_any_reference(bare.model)
        """The model for its Jacobian alone, which is quicker: a wall's loss is a step, and has no slope."""
        self.span_m = math.hypot(*np.ptp(np.reshape(shapely.total_bounds(site.sheet.plans), (2, 2)), axis=0))
        self.rate_hz = self.each("rate_hz", math.nan)
        self.readings = np.nan_to_num(self.rate_hz * FIX_WINDOW_S, nan=1.0)
        if readings is not None:
            self.readings[:] = readings
        share, variance = self.each("persistent_share", 0.0), self.each("planning_scale", 1.0) ** 2
        self._lasting, self._fleeting = share * variance, (1 - share) * variance
        self._receivers = Receivers(site)

    def each(self, key: str, default: float) -> np.ndarray:
        """One of the anchors' keys, for each channel."""
        values = [getattr(anchor, key) for anchor in self.site.anchors] or [None] * self.model.size
        return np.array([default if value is None else value for value in values], float)

    def quality(self, points_m: np.ndarray) -> Quality:
        """For points (n, 2); each part broadcasts to (n, anchors)."""
        heard, factor, doubt_db2 = self._receivers.at(points_m)
        lasting = self._lasting * factor + doubt_db2 / self.model.sigma**2
        return Quality(heard, lasting, self._fleeting * factor)

    def counts(self, points_m: np.ndarray) -> np.ndarray:
        """How many independent, unobstructed readings each anchor's part in a fix is worth."""
        heard, lasting, fleeting = self.quality(points_m)
        # Under one reading a fix, an anchor takes part in only that share of the fixes.
        return heard * np.minimum(self.readings, 1) / (lasting + fleeting / np.maximum(self.readings, 1))

    def covariance(self, points_m: np.ndarray) -> np.ndarray:
        """The Cramer-Rao bound (n, 2, 2)."""
        return cramer_rao_bound(self.slopes, points_m, self.counts(points_m))

    def bound_m(self, points_m: np.ndarray) -> np.ndarray:
        """The least RMSE at each point; infinite where, as for the solver, it passes the floor's span."""
        traces = [np.trace(self.covariance(part), axis1=1, axis2=2) for part in self.chunks(points_m)]
        bounds = np.sqrt(np.concatenate(traces))
        return np.where(bounds < self.span_m, bounds, np.inf)

    def spread(self, at_m: At | None = None) -> Spread:
        """Over these points, or over the whole floor."""
        on_edge_m = self.bound_m(edge_points(self.site.area)).max() if at_m is None else 0.0
        return Spread.of(self.bound_m(self.points(at_m)), on_edge_m)

    def chunks(self, points_m: np.ndarray) -> Iterator[np.ndarray]:
        size = max(CHUNK_LINKS // self.model.size, 64)
        return (points_m[start : start + size] for start in range(0, len(points_m), size))

    def points(self, at_m: At | None) -> np.ndarray:
        """The given point or points, which must be on the floor, or else the whole floor's."""
        site, floor = self.site, None
        if at_m is None:
            return floor_points(site.area)
        if isinstance(at_m, tuple) and isinstance(at_m[-1], str):
            at_m, floor = at_m[:2], at_m[-1]
        points, storey = np.asarray(at_m, float).reshape(-1, 2), site.sheet.storey_of(floor)
        if len(outside := points[~inside(site.sheet.plans[storey], points)]):
            where = "the area" if floor is None else f"floor {floor!r}"
            raise InputError(f"{site.name}: ({outside[0, 0]:.10g}, {outside[0, 1]:.10g}) is outside {where}.")
        return site.sheet.place(points, storey)
