"""Which zones a cloud of weighted places is in."""

import numpy as np
import shapely

from crbtrack.geometry.floor import inside
from crbtrack.geometry.sheet import Sheet

LEAST_CHANCE = 1e-3


class Zoning:
    def __init__(self, sheet: Sheet) -> None:
        floors = {floor.id for floor in sheet.floors}
        zones = [zone for zone in sheet.building.zones if zone.floor is None or zone.floor in floors]
        zones.sort(key=lambda zone: zone.polygon.area)
        self.ids = [zone.id for zone in zones]
        self.shapes = [sheet.drawn(zone.polygon, sheet.storey_of(zone.floor)) for zone in zones]
        self._tree = shapely.STRtree(self.shapes)

    def chances(self, xy_m: np.ndarray, weights: np.ndarray) -> tuple[int | None, dict[str, float]]:
        """The likeliest zone's index, and each zone's chance, from places (n, 2) whose weights sum to 1.

        A place counts for the smallest zone that holds it, so that a bed can be chosen and not only its ward.
        """
        near = np.sort(self._tree.query(shapely.box(*xy_m.min(axis=0), *xy_m.max(axis=0)))).tolist()
        members = np.array([*(inside(self.shapes[index], xy_m) for index in near), np.ones(len(xy_m), bool)])
        best = int(np.bincount(members.argmax(axis=0), weights).argmax())
        chances = zip(near, (members[:-1] @ weights).clip(max=1).tolist(), strict=True)
        return [*near, None][best], {self.ids[index]: one for index, one in chances if one > LEAST_CHANCE}
