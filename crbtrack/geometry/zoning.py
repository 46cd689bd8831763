"""Which zones a cloud of weighted places is in."""

import numpy as np
import shapely

from crbtrack.compiling import kernel
from crbtrack.geometry.building import Zone
from crbtrack.geometry.crossing import bounds_of, enclosed, meets
from crbtrack.geometry.floor import edges_of
from crbtrack.geometry.sheet import Sheet

LEAST_CHANCE = 1e-3


class Zoning:
    """The zones on the sheet, smallest first."""

    def __init__(self, sheet: Sheet) -> None:
        floors = {floor.id for floor in sheet.floors}
        zones = [zone for zone in sheet.building.zones if zone.floor is None or zone.floor in floors]
        self.zones = zones = sorted(zones, key=lambda zone: zone.polygon.area)
        self._choices = [*zones, None]
        shapes = [sheet.drawn(zone.polygon, sheet.storey_of(zone.floor)) for zone in zones]
        edges = [edges_of(shape) for shape in shapes]
        self._edges, self._ends = np.vstack([np.zeros((0, 4)), *edges]), np.cumsum([0, *map(len, edges)])
        self._bounds = shapely.bounds(shapes).reshape(-1, 4)

    def chances(
        self,
        points_m: np.ndarray,
        weights: np.ndarray,
        voting: np.ndarray,
        firsts: np.ndarray,
        totals: np.ndarray,
    ) -> tuple[list[Zone | None], list[dict[str, float]]]:
        """Each owner's likeliest zone, and each zone's chance, from clouds (2, k, n) with weights (k, n).

        Owner n has the clouds from `firsts[n]` to `firsts[n + 1]`, which weigh `totals[n]`.
        A place of the `voting` clouds is for the smallest zone that holds it, so a bed can beat its ward.
        """
        count = len(firsts) - 1
        named: list[dict[str, float]] = [{} for _ in range(count)]
        if not self.zones:
            return [None] * count, named
        chances, votes = np.zeros((2, count, len(self.zones) + 1))
        _tally(self._edges, self._ends, self._bounds, points_m, weights, voting, firsts, chances, votes)
        chances /= totals[:, None]
        likely = (chances > LEAST_CHANCE).nonzero()
        for owner, zone, chance in zip(*(part.tolist() for part in (*likely, chances[likely])), strict=True):
            named[owner][self.zones[zone].id] = min(chance, 1.0)
        return [self._choices[best] for best in votes.argmax(axis=1).tolist()], named


@kernel
def _tally(
    edges: np.ndarray,
    ends: np.ndarray,
    bounds: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    voting: np.ndarray,
    firsts: np.ndarray,
    chances: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Add to each owner's `chances` and `votes`, whose last column is for no zone."""
    owner = 0
    for cloud in range(len(weights)):
        owner += cloud == firsts[owner + 1]
        x, y, own, left = points[0, cloud], points[1, cloud], weights[cloud], weights[cloud].copy()
        reach = bounds_of(x, y, x, y)
        for zone in range(len(bounds)):
            if meets(reach, bounds[zone, 0], bounds[zone, 1], bounds[zone, 2], bounds[zone, 3]):
                within, chance, vote = enclosed(edges[ends[zone] : ends[zone + 1]], x, y), 0.0, 0.0
                for n in range(len(x)):
                    chance += own[n] * within[n]
                    vote += left[n] * within[n]
                    left[n] *= not within[n]
                chances[owner, zone] += chance
                votes[owner, zone] += vote * voting[cloud]
        vote = 0.0
        for n in range(len(x)):
            vote += left[n]
        votes[owner, -1] += vote * voting[cloud]
