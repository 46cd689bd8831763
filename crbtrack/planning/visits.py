"""One run of the real association on simulated people, who come into view, walk about and leave."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.floor import confine
from crbtrack.geometry.person import person_box
from crbtrack.planning.traffic import Air, Ground
from crbtrack.planning.views import USUAL_CROWD_PER_M2, seen_by
from crbtrack.simulation.walks import Walk
from crbtrack.site import Site
from crbtrack.target import HEIGHT_SIGMA_M, PERSON_HEIGHT_M

USUAL_PEOPLE = (6, 20)  # the fewest and the most, where their number is not given
MOST_IN_VIEW = 100_000
USUAL_COMPANY = 0.2  # assumed: in filmed scenes, from none to most people walk with someone
BESIDE_M = 0.7  # between the middles of two who walk together


@dataclass(frozen=True)
class Crowd:
    """Who is in view of all cameras together. Each stays for `stay_s`, and then another comes in."""

    people: int | None = None
    """At any one time. By default, as suits the floor in view."""
    wearers: int | None = None
    """Of those people. By default, half."""
    company: float = USUAL_COMPANY
    """The share of wearers who also have someone with no tag at their side throughout."""
    stay_s: float = 30.0
    fps: float = 5.0
    arrivals: int = 36
    """About this many wearers are timed."""

    def __post_init__(self) -> None:
        limits = {
            "people": (self.people, 1, MOST_IN_VIEW),
            "wearers": (self.wearers, 1, self.people or MOST_IN_VIEW),
            "company": (self.company, 0, 1),
            "stay-s": (self.stay_s, 2, 600),
            "fps": (self.fps, 1, 60),
            "arrivals": (self.arrivals, 1, 10_000),
        }
        for option, (value, least, most) in limits.items():
            if value is not None and not least <= value <= most:
                raise InputError(f"--{option} is from {least} to {most:,}, not {value:g}.")

    def counts(self, watched_m2: float) -> tuple[int, int]:
        """The people and the wearers."""
        usual = int(np.clip(round(USUAL_CROWD_PER_M2 * watched_m2), *USUAL_PEOPLE))
        people = self.people or max(usual, self.wearers or 0)
        return people, self.wearers or math.ceil(people / 2)


@dataclass
class Visit:
    """One person's stay. Arrays have an entry for each of its frames, which begin with the run's `first`."""

    id: int
    first: int
    walk: Walk
    is_wearer: bool
    boxes: dict[str, np.ndarray]
    """By camera. NaN where it does not see them."""
    is_seen: np.ndarray
    is_named: np.ndarray = field(init=False)
    """Their tag is `tracked` on their own box."""
    is_misnamed: np.ndarray = field(init=False)
    """It is `tracked` on somebody else's."""

    def __post_init__(self) -> None:
        self.is_named, self.is_misnamed = np.zeros((2, len(self.is_seen)), bool)


def run(
    site: Site, ground: Ground, air: Air, crowd: Crowd, duration_s: float, rng: np.random.Generator
) -> list[Visit]:
    """The wearers' visits, with what the tracker made of them. It gets faultless, anonymous tracks."""
    from crbtrack.fusion.site_tracker import SiteTracker  # numba is slow to import

    tracker, frames = SiteTracker(site, tracker=None), round(duration_s * crowd.fps)
    visits = list(_visits(site, ground, crowd, frames, rng))
    wearers = {str(visit.id): visit for visit in visits if visit.is_wearer}
    for tag, visit in wearers.items():
        tracker.hear(air.readings(tag, visit.walk))
    shown: list[dict[str, list]] = [{camera: [] for camera in site.cameras} for _ in range(frames)]
    for visit in visits:
        for camera, boxes in visit.boxes.items():
            for row in np.flatnonzero(np.isfinite(boxes[:, 0])).tolist():
                shown[visit.first + row][camera].append([visit.id, *boxes[row]])
    for frame, tracks in enumerate(shown):
        for track in tracker.update({}, frame / crowd.fps, tracks=tracks):
            visit = wearers[track.tag]
            if track.state == "tracked" and 0 <= (row := frame - visit.first) < len(visit.is_seen):
                (visit.is_named if track.track_id == visit.id else visit.is_misnamed)[row] = True
    return list(wearers.values())


def _visits(
    site: Site, ground: Ground, crowd: Crowd, frames: int, rng: np.random.Generator
) -> Iterator[Visit]:
    """Those of the first frame are part of the way through their stay. The others come in at the edge."""
    assert crowd.people and crowd.wearers
    ids, stay = count(1), round(crowd.stay_s * crowd.fps)
    for place in range(crowd.people):
        is_wearer = place < crowd.wearers
        starts = [0, *range(int(rng.integers(1, stay + 1)), frames, stay)]
        for first, end in zip(starts, [*starts[1:], frames], strict=True):
            before = max(first - 1, 0)  # they come in between two frames, and are heard on the way
            walk = ground.walk((end - before) / crowd.fps, rng, before / crowd.fps, from_edge=first > 0)
            rows = np.arange(first, end)
            yield _visit(site, next(ids), rows, crowd.fps, walk, is_wearer, rng)
            angle = rng.uniform(0, math.tau)
            if is_wearer and rng.random() < crowd.company:
                beside_m = walk.xy_m + BESIDE_M * np.array([math.cos(angle), math.sin(angle)])
                beside = replace(walk, xy_m=confine(site.area, beside_m))
                yield _visit(site, next(ids), rows, crowd.fps, beside, False, rng)


def _visit(
    site: Site,
    id_: int,
    frames: np.ndarray,
    fps: float,
    walk: Walk,
    is_wearer: bool,
    rng: np.random.Generator,
) -> Visit:
    xy_m = walk.at(np.clip(frames / fps, *walk.span_s))
    height_m = rng.normal(PERSON_HEIGHT_M, HEIGHT_SIGMA_M)
    boxes, is_seen = {}, np.zeros(len(frames), bool)
    for name in site.cameras:
        camera = site.view(name)
        whole = person_box(camera, xy_m, height_m)
        low = np.maximum(whole[:, :2], 0)
        sides = np.minimum(whole[:, :2] + whole[:, 2:], camera.size_px) - low
        is_shown = seen_by(site, name, xy_m) & (sides >= 1).all(axis=1)
        boxes[name] = np.where(is_shown[:, None], np.hstack([low, sides]), np.nan)
        is_seen |= is_shown
    return Visit(id_, int(frames[0]), walk, is_wearer, boxes, is_seen)
