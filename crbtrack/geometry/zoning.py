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
        self._sheet, self._tree = sheet, shapely.STRtree(self.shapes)

    def chances(
        self, xy_m: np.ndarray, weights: np.ndarray, storey: int
    ) -> tuple[int | None, dict[str, float]]:
        """The index of this storey's likeliest zone, and each zone's chance, from weighted places (n, 2).

        A place votes for the smallest zone that holds it, so that a bed can win and not only its ward.
        """
        storeys = self._sheet.storeys(xy_m)
        clouds = [xy_m[storeys == one] for one in np.unique(storeys)]
        boxes = [shapely.box(*cloud.min(axis=0), *cloud.max(axis=0)) for cloud in clouds]
        near = np.unique(self._tree.query(boxes)[1]).tolist()
        members = np.array([*(inside(self.shapes[index], xy_m) for index in near), np.ones(len(xy_m), bool)])
        best = int(np.bincount(members.argmax(axis=0), weights * (storeys == storey)).argmax())
        chances = zip(near, (members[:-1] @ weights).clip(max=1).tolist(), strict=True)
        return [*near, None][best], {self.ids[index]: one for index, one in chances if one > LEAST_CHANCE}
