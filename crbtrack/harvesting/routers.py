"""The stretches of a router's CSI in which one wearer was by it, and nobody else whom the run knows of."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np

from crbtrack.clips.sightings import Sighting
from crbtrack.errors import InputError
from crbtrack.harvesting.rows import Row
from crbtrack.io.cleaning import UNKNOWN, Sieve
from crbtrack.io.clips import ClipRow, thinned
from crbtrack.io.csi import Csi
from crbtrack.reid.link_files import placed
from crbtrack.reid.sighting import ROUTER_RADIUS_M
from crbtrack.site import Site

CLIP_S = 3.0  # a few strides; a longer capture is cut into parts about this long
SEEN_SHARE = 0.75  # of a clip's time, that its wearer must be by the router for
FEWEST_PACKETS = 8


@dataclass(eq=False)
class Window:
    capture: ClipRow
    start_s: float
    end_s: float
    near: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By tag, the first and last times at which it was surely by the router."""
    is_crowded: bool = False

    @property
    def wearer(self) -> str | None:
        if self.is_crowded or len(self.near) != 1:
            return None
        ((tag, (first_s, last_s)),) = self.near.items()
        return tag if last_s - first_s >= SEEN_SHARE * (self.end_s - self.start_s) else None


class Routers:
    def __init__(self, captures: Iterable[ClipRow], site: Site | None) -> None:
        self._windows = defaultdict[str, list[Window]](list)
        self._elsewhere: dict[str, set[str]] = {}
        for capture in (placed(row, site) for row in captures if row.csi):
            if capture.xy_m is None:
                raise InputError(
                    f"{capture.place}: say where router {capture.sensor!r} is, with x_m and y_m, or with "
                    "--site and an anchor of that id."
                )
            self._windows[capture.sensor] += _windows(replace(capture, video=None))
        for router, windows in self._windows.items():
            windows.sort(key=lambda window: window.start_s)
            self._elsewhere[router] = _cameras_on_other_floors(router, site)

    def noting(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            for window in self._at(row.at):
                if math.dist(row.xy_m, window.capture.xy_m or ()) <= ROUTER_RADIUS_M:
                    time_s = row.at.time_s
                    first_s, last_s = window.near.get(row.tag, (math.inf, -math.inf))
                    window.near[row.tag] = (
                        (min(first_s, time_s), max(last_s, time_s)) if row.is_sure else (first_s, last_s)
                    )
            yield row

    def noting_others(self, others: Iterable[tuple[str, Sighting]]) -> Iterator[tuple[str, Sighting]]:
        """Call it once the rows have been noted."""
        for tag, other in others:
            for window in self._at(other):
                window.is_crowded |= tag in window.near
            yield tag, other

    def clips(self, most: int) -> Iterator[tuple[Window, Csi]]:
        """Up to `most` for each wearer and router."""
        for windows in self._windows.values():
            own = defaultdict[str | None, list[Window]](list)
            for window in windows:
                own[window.wearer].append(window)
            kept = {one for tag, theirs in own.items() if tag is not None for one in thinned(theirs, most)}
            for capture, parts in groupby(filter(kept.__contains__, windows), lambda one: one.capture):
                csi = _on_the_clock(capture)
                yield from ((one, csi.between(one.start_s, one.end_s)) for one in parts)

    def _at(self, at: Sighting) -> Iterator[Window]:
        for router, windows in self._windows.items():
            after = bisect_right(windows, at.time_s, key=lambda window: window.start_s)
            if after and at.time_s <= windows[after - 1].end_s and at.camera not in self._elsewhere[router]:
                yield windows[after - 1]


def _on_the_clock(capture: ClipRow) -> Csi:
    csi = capture.load().csi
    assert csi is not None and capture.time_s is not None
    return Csi(csi.values, csi.time_s - csi.time_s[0] + capture.time_s)


def _windows(capture: ClipRow) -> Sequence[Window]:
    csi = _on_the_clock(capture)
    count = min(max(round(csi.duration_s / CLIP_S), 1), len(csi))
    edges_s = np.linspace(csi.time_s[0], np.nextafter(csi.time_s[-1], np.inf), count + 1)
    packets = np.diff(csi.time_s.searchsorted(edges_s))
    spans_s = zip(pairwise(edges_s.tolist()), packets, strict=True)
    return [Window(capture, *span_s) for span_s, count in spans_s if count >= FEWEST_PACKETS]


def _cameras_on_other_floors(router: str, site: Site | None) -> set[str]:
    if not site or len(site.floors) < 2:
        return set()
    if (channel := Sieve(site).channel(router)) == UNKNOWN:
        raise InputError(f"{site.name}: router {router!r} needs an [[anchor]], to say which floor it is on.")
    floor = site.floors[site.sheet.storey_under(np.array(site.anchors[channel].position_m))]
    return {camera for camera in site.cameras if site.view(camera).floor != floor.id}
