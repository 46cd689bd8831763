"""What each anchor makes of a tag at each point: whether it hears it, and how well. From that, the bound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from crbtrack.errors import InputError
from crbtrack.geometry.floor import grid_points, inside
from crbtrack.geometry.obstacles import BLOCKED_DB
from crbtrack.planning.arrivals import with_any_reference
from crbtrack.radio.fisher import cramer_rao_bound
from crbtrack.radio.losses import MOST_DECADES, doubt_db2, noise_factor
from crbtrack.site import Site

Goal = Literal["mean", "worst"]

FIX_WINDOW_S = 1.0  # `locate --method paper` averages this long
FLOOR_POINTS = 4000  # for figures over the floor
EDGE_POINTS = 400
CHUNK_LINKS = 16_384  # points times anchors worked on at once: small enough for the processor's cache
MAX_READINGS = 10_000
MAX_WALL_SEGMENTS = 2000
FREE_SPACE_EXPONENT = 2.0  # turns a wall's loss into range, for kinds that state no exponent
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
        self.span_m = math.hypot(*np.ptp(np.reshape(site.area.bounds, (2, 2)), axis=0))
        self.rate_hz = self.each("rate_hz", math.nan)
        self.readings = np.nan_to_num(self.rate_hz * FIX_WINDOW_S, nan=1.0)
        if readings is not None:
            self.readings[:] = readings
        share, variance = self.each("persistent_share", 0.0), self.each("planning_scale", 1.0) ** 2
        self._lasting, self._fleeting = share * variance, (1 - share) * variance
        self._range_m = self.each("range_m", math.inf)
        self._is_level = np.array([anchor.kind == "rss" for anchor in site.anchors])
        self._exponent = self.each("path_loss_exponent", FREE_SPACE_EXPONENT)
        self._places_m = np.reshape([anchor.position_m for anchor in site.anchors], (-1, 3)).astype(float)

    def each(self, key: str, default: float) -> np.ndarray:
        """One of the anchors' keys, for each channel."""
        values = [getattr(anchor, key) for anchor in self.site.anchors] or [None] * self.model.size
        return np.array([default if value is None else value for value in values], float)

    def quality(self, points_m: np.ndarray) -> Quality:
        """For points (n, 2); each part broadcasts to (n, anchors)."""
        heard, lasting, fleeting = np.ones(self.model.size, bool), self._lasting, self._fleeting
        reach_m, sheet = self._range_m, self.site.sheet
        if sheet.obstacles:
            loss_db = sheet.obstacles.loss_db(sheet.world(points_m, self.site.tag_height_m), self._places_m)
            heard, weakened = loss_db < BLOCKED_DB, noise_factor(loss_db, self._is_level)
            lasting = lasting * weakened + doubt_db2(loss_db, self._is_level) / self.model.sigma**2
            fleeting = fleeting * weakened
            reach_m = reach_m * np.exp(
                -math.log(10) / self._exponent * np.minimum(loss_db / 10, MOST_DECADES)
            )
        if np.isfinite(self._range_m).any():
            ways = sheet.world(points_m, self.site.tag_height_m)[:, None] - self._places_m
            heard = heard & (np.vecdot(ways, ways) <= reach_m**2)
        return Quality(heard, lasting, fleeting)

    def counts(self, points_m: np.ndarray) -> np.ndarray:
        """How many independent, unobstructed readings each anchor's part in a fix is worth."""
        heard, lasting, fleeting = self.quality(points_m)
        # Under one reading a fix, an anchor takes part in only that share of the fixes.
        return heard * np.minimum(self.readings, 1) / (lasting + fleeting / np.maximum(self.readings, 1))

    def covariance(self, points_m: np.ndarray) -> np.ndarray:
        """The Cramer-Rao bound (n, 2, 2)."""
        return cramer_rao_bound(self.model, points_m, self.counts(points_m))

    def bound_m(self, points_m: np.ndarray) -> np.ndarray:
        """The least RMSE at each point; infinite where, as for the solver, it passes the floor's span."""
        traces = [np.trace(self.covariance(part), axis1=1, axis2=2) for part in self.chunks(points_m)]
        bounds = np.sqrt(np.concatenate(traces))
        return np.where(bounds < self.span_m, bounds, np.inf)

    def spread(self, at_m: ArrayLike | None = None) -> Spread:
        """Over these points, or over the whole floor."""
        on_edge_m = self.bound_m(edge_points(self.site.area)).max() if at_m is None else 0.0
        return Spread.of(self.bound_m(self.points(at_m)), on_edge_m)

    def chunks(self, points_m: np.ndarray) -> Iterator[np.ndarray]:
        size = max(CHUNK_LINKS // self.model.size, 64)
        return (points_m[start : start + size] for start in range(0, len(points_m), size))

    def points(self, at_m: ArrayLike | None) -> np.ndarray:
        """The given point or points, which must be on the floor, or else the whole floor's."""
        if at_m is None:
            return floor_points(self.site.area)
        points = np.asarray(at_m, float).reshape(-1, 2)
        if len(outside := points[~inside(self.site.area, points)]):
            raise InputError(f"{self.site.name}: ({outside[0, 0]:g}, {outside[0, 1]:g}) is outside the area.")
        return points
