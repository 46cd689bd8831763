"""From each moment's zone probabilities to `enter` and `leave` events that do not flicker.

Each possible change has a CUSUM detector (Page, 1954), which sums over time how much likelier the change is
than staying as things are. A tag on a boundary would set off any fixed detector sooner or later, so the time
that it has lately spent in doubt there raises what a change takes.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import shapely

from crbtrack.radio.location import Location
from crbtrack.site import Site

ODDS = 2.0  # a change gains evidence while it is this many times as likely as staying
EVIDENCE_S = 1.5  # what it needs, in seconds of certainty: more than one stray fix gives
DOUBT_S = 7.0  # so much doubt multiplies those odds by e; a walk through a door gives about 1 s
MEMORY_S = 300.0  # doubt fades over this time, which is longer than a still tag's errors last
LEAST_DOUBT = 1e-3  # of a step's length: less is forgotten, so that zones long left cost no time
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
    lost_s: float = math.inf
    """Since when it has had no position."""
    inside: list[str] = field(default_factory=list)
    evidence_s: dict[str, float] = field(default_factory=dict)
    doubt_s: dict[str, float] = field(default_factory=dict)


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
            step_s = max(time_s - self._time_s, 0.0) if tag in self._tags else 0.0  # a clock may be set back
            one = self._tags.setdefault(tag, _Tag())
            one.lost_s = math.inf
            if due := self._weigh(one, at.zone_chances, step_s):
                events += self._change(tag, due, time_s)
        self._time_s = time_s
        return events

    def finish(self) -> list[Event]:
        """A `leave` for every stay that is still open."""
        return [event for tag in list(self._tags) for event in self._drop(tag, self._time_s, "end")]

    def _drop(self, tag: str, time_s: float, cause: Cause) -> list[Event]:
        inside = self._inner_first(self._tags.pop(tag).inside)
        return [Event(time_s, tag, zone, "leave", cause) for zone in inside]

    def _weigh(self, one: _Tag, chances: Mapping[str, float], step_s: float) -> list[str]:
        """Add this moment's evidence. Returns the zones to enter or to leave, the surest first."""
        kept, evidence_s, doubts_s = math.exp(-step_s / MEMORY_S), dict[str, float](), dict[str, float]()
        for zone in {*one.inside, *one.evidence_s, *one.doubt_s, *chances}:
            change, stay = self._change_and_stay(zone, one.inside, chances)
            # A change that stays well ahead is in no doubt, so it comes through in the end.
            doubt = min(change, stay) if change < ODDS * stay else 0.0
            doubt_s = kept * one.doubt_s.get(zone, 0.0) + (1 - kept) * MEMORY_S * doubt
            gain = change - ODDS * math.exp(doubt_s / DOUBT_S) * stay
            if (sum_s := one.evidence_s.get(zone, 0.0) + gain * step_s) > 0:
                evidence_s[zone] = sum_s
            if doubt_s > LEAST_DOUBT * min(step_s, 1.0):
                doubts_s[zone] = doubt_s
        one.evidence_s, one.doubt_s = evidence_s, doubts_s
        return [
            zone for sum_s, zone in sorted((-s, zone) for zone, s in evidence_s.items() if s >= EVIDENCE_S)
        ]

    def _change_and_stay(
        self, zone: str, inside: list[str], chances: Mapping[str, float]
    ) -> tuple[float, float]:
        """A zone competes with those that the tag would have to leave for it, or else with being in none."""
        own, overlaps = chances.get(zone, 0.0), self._overlaps[zone]
        if rivals := [chances.get(other, 0.0) for other in inside if other not in overlaps]:
            return own, max(rivals)
        nowhere, counted = 1 - own, set(overlaps)
        for other in sorted(chances, key=chances.__getitem__, reverse=True):
            if other not in counted:
                nowhere = max(nowhere - chances[other], 0.0)
                counted |= self._overlaps[other]
        return (nowhere, own) if zone in inside else (own, nowhere)

    def _change(self, tag: str, due: list[str], time_s: float) -> list[Event]:
        one, entered = self._tags[tag], list[str]()
        for zone in due:
            if zone not in one.inside and self._overlaps[zone].issuperset(entered):
                entered.append(zone)
        left = [zone for zone in one.inside if zone in due or not self._overlaps[zone].issuperset(entered)]
        for zone in left:  # the way back is over the same boundary
            one.doubt_s[zone] = max(one.doubt_s.get(other, 0.0) for other in (zone, *entered))
        one.inside, one.evidence_s = [zone for zone in one.inside if zone not in left] + entered, {}
        return [Event(time_s, tag, zone, "leave") for zone in self._inner_first(left)] + [
            Event(time_s, tag, zone, "enter") for zone in self._inner_first(entered)[::-1]
        ]

    def _inner_first(self, zones: list[str]) -> list[str]:
        return sorted(zones, key=self._area_m2.__getitem__)
