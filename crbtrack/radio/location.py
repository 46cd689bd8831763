"""A tag's place as users get it: a position, a region, a storey and zones."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.sheet import Sheet


class Location(NamedTuple):
    """One tag on the floor. With no estimate, the position is NaN and the region is empty."""

    time_s: float
    tag: str
    xy_m: tuple[float, float]
    region: shapely.Geometry
    """Holds the tag 95% of the time."""
    floor: str | None = None
    """The id of the storey that the position and the region are on, if the site has `[[floor]]`s."""
    zone: str | None = None
    """The likeliest zone, or None if it is likelier to be in none. Of nested zones, the smallest."""
    zone_chances: Mapping[str, float] = {}
    """The probability of each zone that the tag may be in."""
    floor_probability: float = math.nan

    @property
    def zone_probability(self) -> float:
        return math.nan if self.zone is None else self.zone_chances[self.zone]

    @classmethod
    def unknown(cls, time_s: float, tag: str) -> "Location":
        return cls(time_s, tag, (math.nan, math.nan), shapely.Polygon())


def on_plan(at: Location, sheet: Sheet) -> Location:
    """From the sheet, unless it has a floor, and so is on the plan already."""
    if at.floor or math.isnan(at.xy_m[0]) or not sheet.building.floors:
        return at
    storey = int(sheet.storeys(xy := np.array(at.xy_m)))
    x, y = sheet.plan(xy).tolist()
    return at._replace(
        xy_m=(x, y), region=sheet.drawn(at.region, storey, back=True), floor=sheet.floors[storey].id
    )


def on_sheet(at: Location, sheet: Sheet) -> tuple[float, float]:
    x, y = sheet.place(at.xy_m, sheet.storey_of(at.floor) if at.floor else 0).tolist()
    return x, y
