"""What time and place say about two visits being one person's: travel takes time, and nobody is in two places."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from crbtrack.geometry.person import PERSON_HEIGHT_M
from crbtrack.reid.sighting import Visit

IMPOSSIBLE = -math.inf
STRAY_M_PER_S = 0.7  # how fast a walker leaves their last place, along each axis
BOX_RADIUS_M = 0.15  # the jitter of a box's centre, at the person's distance
MARGIN_RADII = 3.0  # positions this many radii apart, after any travel, are of two people
SURPRISE = 0.1  # the share of people who are not where they were expected, but could have got there
HORIZON_S = 60.0  # after this long, a person may be anywhere on a site that can be run across in it


@dataclass(frozen=True)
class Movement:
    area_m2: float = 200.0
    """The floor that people use. The larger it is, the more it means to be in the same place."""
    top_speed_m_per_s: float = 4.0
    travel_s: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """The least time between two sensors, either way, where walls or stairs matter or places are not known."""

    @property
    def horizon_s(self) -> float:
        """Visits further apart than this say nothing about each other."""
        return max(HORIZON_S, 2 * math.sqrt(self.area_m2) / self.top_speed_m_per_s, *self.travel_s.values())

    def log_ratio(self, visits: Iterable[Visit], others: Iterable[Visit]) -> float:
        """ln p(where | one person) / p(where | two), judged by the visits nearest in time."""
        horizon_s, others = self.horizon_s, list(others)
        pairs = [
            (max(gap, 0.0), ratio)
            for first in visits
            for second in others
            if (gap := gap_s(first, second)) < horizon_s and (ratio := self.between(first, second))
        ]
        if not pairs or any(ratio == IMPOSSIBLE for _, ratio in pairs):
            return IMPOSSIBLE if pairs else 0.0
        nearest_s = min(pairs)[0]
        return float(np.mean([ratio for gap, ratio in pairs if gap == nearest_s]))

    def between(self, first: Visit, second: Visit) -> float:
        """The log ratio for one pair of visits."""
        gap, sensors = gap_s(first, second), (first.sensor, second.sensor)
        one_camera = first.sensor == second.sensor and first.on_camera and second.on_camera
        least_s = self.travel_s.get(sensors, self.travel_s.get((second.sensor, first.sensor)))
        if (one_camera and gap <= 0) or (least_s and gap < least_s):
            return IMPOSSIBLE
        if first.start_s > second.start_s:
            first, second = second, first
        gap, radius_m = max(gap, 0.0), math.hypot(first.radius_m, second.radius_m)
        distance_m = floor_distance_m(first, second)
        if distance_m is not None and distance_m > self.top_speed_m_per_s * gap + MARGIN_RADII * radius_m:
            return IMPOSSIBLE
        if (
            one_camera
            and first.boxes is not None
            and second.boxes is not None
            and (gap < 1 or distance_m is None)
        ):
            distance_m, radius_m = _box_distance_m(first.boxes[-1], second.boxes[0]), BOX_RADIUS_M
        if distance_m is None:
            return 0.0
        variance = radius_m**2 + (STRAY_M_PER_S * gap) ** 2
        # Once the spread is as wide as the site, the walls even it out and the place says nothing.
        sharpness = max(1 - 2 * math.pi * variance / self.area_m2, 0.0) * (1 - SURPRISE)
        density = math.exp(-(distance_m**2) / (2 * variance)) / (2 * math.pi * variance)
        return math.log(1 - sharpness + sharpness * density * self.area_m2)


def gap_s(first: Visit, second: Visit) -> float:
    """The time between two visits; 0 or less if they overlap."""
    return max(first.start_s - second.end_s, second.start_s - first.end_s)


def floor_distance_m(first: Visit, second: Visit) -> float | None:
    """The median distance while two visits overlap, or else from the end of one to the start of the other."""
    if first.xy_m is None or second.xy_m is None:
        return None
    start_s, end_s = max(first.start_s, second.start_s), min(first.end_s, second.end_s)
    if start_s >= end_s:
        before, after = (
            (first.xy_m, second.xy_m) if first.end_s <= second.start_s else (second.xy_m, first.xy_m)
        )
        return math.dist(before[-1], after[0])
    times_s = np.linspace(start_s, end_s, 9)
    x, y = (
        np.interp(times_s, first.time_s, first.xy_m[:, axis])
        - np.interp(times_s, second.time_s, second.xy_m[:, axis])
        for axis in (0, 1)
    )
    return float(np.sort(np.hypot(x, y))[len(times_s) // 2])


def _box_distance_m(first: np.ndarray, second: np.ndarray) -> float:
    """Between two boxes' centres and sizes, with a person's height as the ruler."""
    shift = (first[:2] + first[2:] / 2) - (second[:2] + second[2:] / 2)
    return math.hypot(*shift, (first[3] - second[3]) / 2) * 2 * PERSON_HEIGHT_M / float(first[3] + second[3])
