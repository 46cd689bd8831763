"""Which zones a cloud of weighted places is in."""

import numpy as np
import shapely

from crbtrack.compiling import kernel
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
        shapes = [sheet.drawn(zone.polygon, sheet.storey_of(zone.floor)) for zone in zones]
        edges = [edges_of(shape) for shape in shapes]
        self._edges, self._ends = np.vstack([np.zeros((0, 4)), *edges]), np.cumsum([0, *map(len, edges)])
        self._bounds = shapely.bounds(shapes).reshape(-1, 4)

    def chances(
        self, points_m: np.ndarray, weights: np.ndarray, voting: np.ndarray
    ) -> tuple[int | None, dict[str, float]]:
        """The likeliest zone's index, and each zone's chance, from clouds (2, k, n) with weights (k, n).

        A place of the `voting` clouds is for the smallest zone that holds it, so a bed can beat its ward.
        """
        best, chances = _tally(self._edges, self._ends, self._bounds, points_m, weights, voting)
        likely = (chances > LEAST_CHANCE).nonzero()[0].tolist()
        return None if best == len(self.zones) else best, {self.zones[n].id: chances.item(n) for n in likely}


@kernel
def _tally(
    edges: np.ndarray,
    ends: np.ndarray,
    bounds: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    voting: np.ndarray,
) -> tuple[int, np.ndarray]:
    chances, votes = np.zeros(len(bounds)), np.zeros(len(bounds) + 1)
    for cloud in range(len(weights)):
        x, y, own, left = points[0, cloud], points[1, cloud], weights[cloud], weights[cloud].copy()
        reach = bounds_of(x, y, x, y)
        for zone in range(len(bounds)):
            if meets(reach, bounds[zone, 0], bounds[zone, 1], bounds[zone, 2], bounds[zone, 3]):
                within = enclosed(edges[ends[zone] : ends[zone + 1]], x, y)
                for n in range(len(x)):
                    if within[n]:
                        chances[zone] = min(chances[zone] + own[n], 1.0)
                        votes[zone] += left[n] * voting[cloud]
                        left[n] = 0
        for n in range(len(x)):
            votes[-1] += left[n] * voting[cloud]
    best = 0
    for zone in range(len(votes)):
        best = zone if votes[zone] > votes[best] else best
    return best, chances
