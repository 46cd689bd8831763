"""What is known of each camera and anchor: when it last gave anything, how much, and any fault."""

import math
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from crbtrack.radio.ids import id_key
from crbtrack.radio.location import Location
from crbtrack.radio.readings import Heard, Readings
from crbtrack.site import Site

RATE_CHECKS = 10  # a rate is the mean over this many checks
CAMERA_SILENT_S = 5.0
ANCHOR_QUIET_S = 30.0
# An anchor that hears nothing may only have no tag near it. It is blamed once it has missed a tag this near,
# which others heard, in so many checks.
NEAR_M, MISSED_CHECKS = 5.0, 15
DISAGREES = "it disagrees with the other anchors, and is left out"

Condition = Literal["ok", "idle", "silent", "faulty"]


class Device(NamedTuple):
    id: str
    condition: Condition
    total: int
    """Frames or readings."""
    rate_hz: float | None
    silence_s: float | None
    """None if it has never given any."""
    fault: str | None = None


class Activity:
    """Counts for several sources. Times are seconds since the run began."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids, self.totals, self.last_s = ids, np.zeros(len(ids), int), np.full(len(ids), -math.inf)
        self._history = deque[tuple[float, np.ndarray]](maxlen=RATE_CHECKS + 1)

    def check(self, run_s: float, conditions: Sequence[Condition], faults: Mapping[str, str]) -> list[Device]:
        self._history.append((run_s, self.totals.copy()))
        then_s, totals = self._history[0]
        rates = ((self.totals - totals) / (run_s - then_s)).tolist() if run_s > then_s else None
        return [
            Device(
                id_,
                "faulty" if id_ in faults and conditions[at] == "ok" else conditions[at],
                int(self.totals[at]),
                rates and round(rates[at], 2),
                round(silence_s, 1) if silence_s < math.inf else None,
                faults.get(id_) if conditions[at] == "ok" else None,
            )
            for at, (id_, silence_s) in enumerate(zip(self.ids, (run_s - self.last_s).tolist(), strict=True))
        ]


class CameraWatch:
    def __init__(self, cameras: Sequence[str]) -> None:
        self._activity, self._index = Activity(cameras), {id_: at for at, id_ in enumerate(cameras)}

    def note(self, run_s: float, cameras: Collection[str]) -> None:
        for camera in cameras:
            self._activity.totals[self._index[camera]] += 1
            self._activity.last_s[self._index[camera]] = run_s

    def check(self, run_s: float, faults: Mapping[str, str]) -> list[Device]:
        unseen: Condition = "silent" if run_s > CAMERA_SILENT_S else "idle"
        conditions: list[Condition] = [
            "ok" if run_s - last_s <= CAMERA_SILENT_S else unseen for last_s in self._activity.last_s
        ]
        return self._activity.check(run_s, conditions, faults)


class AnchorWatch:
    def __init__(self, site: Site) -> None:
        anchors = site.anchors
        self._activity, self._missed = Activity([one.id for one in anchors]), np.zeros(len(anchors), int)
        self._xy_m = np.reshape([one.position_m[:2] for one in anchors], (-1, 2))
        self._floors = [site.floors[site.sheet.storey_under(one.position_m)].id for one in anchors]
        differences = [one for one in anchors if one.kind == "tdoa"]
        named = [one.reference for one in differences if one.reference] or [one.id for one in differences]
        self._reference = site.channels.get(named[0]) if named else None  # it has no readings of its own
        self._waiting = deque[tuple[Heard, float]]()
        self.readings, self.heard_s = 0, -math.inf

    def queue(self, heard: Heard, clock_step_s: float = 0.0) -> None:
        """A few readings, or a recording's. `clock_step_s` takes their times to those of the results."""
        self._waiting.append((heard, clock_step_s))

    def check(
        self, run_s: float, time_s: float, locations: Sequence[Location], faulty: Collection[str]
    ) -> list[Device]:
        """`time_s` is the readings' time at `run_s`."""
        before = self._activity.totals.copy()
        tags = self._count(run_s, time_s)
        is_heard = self._activity.totals > before
        if self._reference is not None:
            is_heard[self._reference] = True
        self._missed[is_heard] = 0
        if tags and not is_heard.all():
            self._note_misses(~is_heard, [at for at in locations if id_key(at.tag) in tags])
        conditions: list[Condition] = [
            "silent" if missed >= MISSED_CHECKS else "ok" if run_s - last_s <= ANCHOR_QUIET_S else "idle"
            for missed, last_s in zip(self._missed, self._activity.last_s, strict=True)
        ]
        return self._activity.check(run_s, conditions, dict.fromkeys(faulty, DISAGREES))

    def _count(self, run_s: float, time_s: float) -> set[str]:
        """Take the readings that are due. Returns the tags that anchors heard."""
        tags, activity = set[str](), self._activity
        for _ in range(len(self._waiting)):
            heard, step_s = self._waiting.popleft()
            end = int(heard.time_s.searchsorted(time_s - step_s + 1e-4, "right"))
            if end < len(heard):
                self._waiting.append((heard[end:], step_s))
            if not end:
                continue
            times_s = np.minimum(heard.time_s[:end] + step_s - time_s, 0) + run_s
            self.readings, self.heard_s = self.readings + end, max(self.heard_s, float(times_s[-1]))
            if isinstance(heard, Readings):
                activity.totals += np.bincount(heard.anchor[:end], minlength=len(activity.ids))
                np.maximum.at(activity.last_s, heard.anchor[:end], times_s)
                tags.update(heard.tags[code] for code in np.bincount(heard.tag[:end]).nonzero()[0].tolist())
        return set(map(id_key, tags))

    def _note_misses(self, is_unheard: np.ndarray, heard: Sequence[Location]) -> None:
        for floor in set(self._floors):
            anchors = np.flatnonzero(is_unheard & [own == floor for own in self._floors])
            places = np.reshape([at.xy_m for at in heard if at.floor == floor], (-1, 2))
            squares = ((self._xy_m[anchors, None] - places) ** 2).sum(axis=-1)
            self._missed[anchors] += (squares < NEAR_M**2).any(axis=1)
