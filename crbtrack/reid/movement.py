"""Whether two visits can be one person's: travel takes time, and nobody is in two places."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from crbtrack.reid.sighting import Visit
from crbtrack.target import PERSON_HEIGHT_M

IMPOSSIBLE = -math.inf
HEADING_S = 1.5  # a walker keeps their course for about this long
STRAY_M_PER_S = 0.6  # how fast they stray from it, along each axis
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
    """The least time between two sensors, either way, where walls matter or places are not known."""

    @property
    def horizon_s(self) -> float:
        """Visits further apart than this say nothing about each other."""
        return max(HORIZON_S, 2 * math.sqrt(self.area_m2) / self.top_speed_m_per_s, *self.travel_s.values())

    def log_ratio(self, visits: Sequence[Visit], others: Sequence[Visit]) -> float:
        """ln p(where | one person) / p(where | two), judged by the visits nearest in time."""
        if not visits or not others:
            return 0.0
        first, second = (np.array([(v.start_s, v.end_s) for v in side]).T for side in (visits, others))
        gaps_s = np.maximum(np.maximum(first[0, :, None] - second[1], second[0] - first[1, :, None]), 0)
        rows, columns = (indices.tolist() for indices in np.nonzero(gaps_s < self.horizon_s))
        nearest_s, ratios = math.inf, []
        for gap, row, column in sorted(zip(gaps_s[rows, columns].tolist(), rows, columns, strict=True)):
            if (ratio := self.between(visits[row], others[column])) == IMPOSSIBLE:
                return IMPOSSIBLE
            if ratio and gap <= nearest_s:
                nearest_s = gap
                ratios.append(ratio)
        return math.fsum(ratios) / max(len(ratios), 1)

    def between(self, first: Visit, second: Visit) -> float:
        """The log ratio for one pair of visits."""
        gap, sensors = gap_s(first, second), (first.sensor, second.sensor)
        one_camera = first.sensor == second.sensor and first.on_camera and second.on_camera
        least_s = self.travel_s.get(sensors, self.travel_s.get((second.sensor, first.sensor)))
        if (one_camera and gap <= 0) or (least_s and gap < least_s):
            return IMPOSSIBLE
        if first.floor and second.floor and first.floor != second.floor:
            return 0.0 if gap > 0 else IMPOSSIBLE
        if first.start_s > second.start_s:
            first, second = second, first
        gap, radius_m = max(gap, 0.0), math.hypot(first.radius_m, second.radius_m)
        distance_m = floor_distance_m(first, second)
        if distance_m is not None and distance_m > self.top_speed_m_per_s * gap + MARGIN_RADII * radius_m:
            return IMPOSSIBLE
        if gap and first.xy_m is not None and second.xy_m is not None:
            distance_m = float(np.linalg.norm(_miss(first.time_s, first.xy_m, second.time_s, second.xy_m)))
        boxes_tell_more = one_camera and (gap < HEADING_S or distance_m is None)
        if boxes_tell_more and first.boxes is not None and second.boxes is not None:
            x, y, w, h = _miss(first.time_s, first.boxes, second.time_s, second.boxes)
            m_per_px = 2 * PERSON_HEIGHT_M / float(first.boxes[-1, 3] + second.boxes[0, 3])
            distance_m, radius_m = math.hypot(x + w / 2, y + h / 2, h / 2) * m_per_px, BOX_RADIUS_M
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


def _miss(first_s: np.ndarray, first: np.ndarray, second_s: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far apart the end of one path and the start of a later one are, if each keeps its course."""
    onward_s = min(second_s[0] - first_s[-1], 2 * HEADING_S) / 2
    back = int(np.searchsorted(first_s, first_s[-1] - HEADING_S))
    ahead = int(np.searchsorted(second_s, second_s[0] + HEADING_S, "right")) - 1
    leaving = (first[-1] - first[back]) / max(first_s[-1] - first_s[back], HEADING_S / 2)
    arriving = (second[ahead] - second[0]) / max(second_s[ahead] - second_s[0], HEADING_S / 2)
    return np.asarray(second[0] - first[-1] - onward_s * (leaving + arriving))
