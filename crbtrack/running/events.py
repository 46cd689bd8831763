"""From each moment's zone probabilities to `enter` and `leave` events that do not flicker."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import shapely

from crbtrack.radio.location import Location
from crbtrack.site import Site

SURE = 0.7  # only a probability above this counts towards a change
EVIDENCE_S = 0.5  # the integral of that excess which makes one
GONE_S = 30.0  # with no position, after which a tag leaves its zones
SHARED_AREA = 0.05  # of the smaller zone: two that share less are neighbours that were traced roughly

Cause = Literal["moved", "silent", "end"]


class Event(NamedTuple):
    time_s: float
    tag: str
    zone: str
    event: Literal["enter", "leave"]
    cause: Cause = "moved"
    """A tag also leaves when it has fallen `silent`, and at the `end` of the run."""


@dataclass
class _Tag:
    time_s: float
    lost_s: float = math.inf
    """Since when it has had no position."""
    inside: list[str] = field(default_factory=list)
    evidence_s: dict[str, float] = field(default_factory=dict)


class ZoneEvents:
    """Give `update` every tag's location at each moment, at any rate, and call `finish` after the last."""

    def __init__(self, site: Site) -> None:
        zones = site.building.zones
        self._area_m2 = {zone.id: zone.polygon.area for zone in zones}
        self._overlaps: dict[str, set[str]] = {zone.id: set() for zone in zones}
        polygons = [zone.polygon for zone in zones]
        for a, b in shapely.STRtree(polygons).query(polygons, "intersects").T if zones else ():
            least_m2 = SHARED_AREA * min(polygons[a].area, polygons[b].area)
            if zones[a].floor == zones[b].floor and polygons[a].intersection(polygons[b]).area > least_m2:
                self._overlaps[zones[a].id].add(zones[b].id)
        self._tags: dict[str, _Tag] = {}
        self._time_s = -math.inf

    def update(self, time_s: float, locations: Iterable[Location]) -> list[Event]:
        """This moment's events. A tag that is not among the locations has no position."""
        gone = sorted(
            (one.lost_s + GONE_S, tag) for tag, one in self._tags.items() if one.lost_s <= time_s - GONE_S
        )
        events = [event for gone_s, tag in gone for event in self._drop(tag, gone_s, "silent")]
        placed = {at.tag: at for at in locations if self._overlaps and not math.isnan(at.xy_m[0])}
        for tag in self._tags.keys() - placed.keys():
            self._tags[tag].lost_s = min(self._tags[tag].lost_s, time_s)
        for tag, at in placed.items():
            events += self._weigh(tag, time_s, at.zone_chances)
        self._time_s = time_s
        return events

    def finish(self) -> list[Event]:
        """A `leave` for every stay that is still open."""
        return [event for tag in list(self._tags) for event in self._drop(tag, self._time_s, "end")]

    def _drop(self, tag: str, time_s: float, cause: Cause) -> list[Event]:
        inside = sorted(self._tags.pop(tag).inside, key=self._area_m2.__getitem__)
        return [Event(time_s, tag, zone, "leave", cause) for zone in inside]

    def _weigh(self, tag: str, time_s: float, chances: Mapping[str, float]) -> Iterator[Event]:
        one = self._tags.setdefault(tag, _Tag(time_s))
        step_s = max(time_s - one.time_s, 0.0) if one.lost_s == math.inf else 0.0
        one.time_s, one.lost_s, due = time_s, math.inf, []
        for zone in dict.fromkeys([*one.inside, *one.evidence_s, *chances]):
            chance = chances.get(zone, 0.0)
            changed = 1 - chance if zone in one.inside else chance
            evidence_s = one.evidence_s.pop(zone, 0.0) + (changed - SURE) * step_s
            if evidence_s >= EVIDENCE_S:
                due.append(zone)
            elif evidence_s > 0:
                one.evidence_s[zone] = evidence_s
        entered = [zone for zone in due if zone not in one.inside]
        for zone in sorted(one.inside, key=self._area_m2.__getitem__):
            if zone in due or any(zone not in self._overlaps[new] for new in entered):
                one.inside.remove(zone)
                one.evidence_s.pop(zone, None)
                yield Event(time_s, tag, zone, "leave")
        for zone in sorted(entered, key=self._area_m2.__getitem__, reverse=True):
            if self._overlaps[zone].issuperset(one.inside):
                one.inside.append(zone)
                yield Event(time_s, tag, zone, "enter")
