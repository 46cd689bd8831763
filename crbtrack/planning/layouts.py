"""Sites that do not exist yet: other noise, more anchors, or a regular grid of them."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count as count_from

import numpy as np
import shapely

from crbtrack.errors import InputError
from crbtrack.planning.links import Goal, Links, Spread, floor_points
from crbtrack.planning.mounting import mounted_at, mounting_places, mounts_of, off_the_edge
from crbtrack.radio.anchors import Anchor, Kind
from crbtrack.site import Site

MAX_ANCHORS = 512
MOUNT_HEIGHT_M = 2.5  # a usual ceiling
GRID_MARGINS = (0.0, 0.25, 0.5)  # in cells: ranges do best from the edge, signal strength from within
GRID_TRIAL_POINTS = 500  # enough to compare means
MEDIAN_KEYS = (
    "sigma",
    "rss_at_1m_dbm",
    "path_loss_exponent",
    "range_m",
    "rate_hz",
    "persistent_share",
    "correlation_m",
)


def typical_anchors(site: Site) -> list[Anchor]:
    """What new anchors are like, in turn: the median of each kind that the site has, in its proportions.

    Their z is the height above their own floor.
    """
    if site.own_model is not None:
        raise InputError(f"{site.name}: a model of your own cannot be moved to other anchors.")
    if not site.anchors:
        if site.default_anchor is None or site.default_anchor.kind is None:
            raise InputError(
                f"{site.name}: this needs the radio: a [radio] table with its kind, or --preset."
            )
        return [replace(site.default_anchor, position_m=(0.0, 0.0, MOUNT_HEIGHT_M))]
    sizes = Counter(anchor.kind for anchor in site.anchors)
    medians = {kind: _median(site, [a for a in site.anchors if a.kind == kind]) for kind in sizes}
    turns = [((turn + 0.5) / size, kind) for kind, size in sizes.items() for turn in range(size)]
    return [medians[kind] for _, kind in sorted(turns, key=lambda turn: turn[0])]


def _median(site: Site, anchors: list[Anchor]) -> Anchor:
    known = {key: [value for a in anchors if (value := getattr(a, key)) is not None] for key in MEDIAN_KEYS}
    medians: dict = {
        key: statistics.median_low(v) if 2 * len(v) >= len(anchors) else None for key, v in known.items()
    }
    height_m = float(np.median(mounts_of(site, anchors)[1]))
    return replace(
        anchors[0], position_m=(0.0, 0.0, height_m), bias_m=0.0, heading_deg=0.0, reference=None, **medians
    )


def main_kind(anchors: Sequence[Anchor]) -> Kind | None:
    """The kind that a swept sigma belongs to, unless another is named: the commonest."""
    return Counter(anchor.kind for anchor in anchors).most_common(1)[0][0]


def with_sigma(site: Site, sigma: float, kind: Kind | None = None) -> Site:
    """The site with this sigma on every anchor of one kind."""
    if not 0 < sigma < 1e6:
        raise InputError(f"sigma is above 0 and below a million, not {sigma:g}.")
    if site.own_model is not None:
        raise InputError(f"{site.name}: set sigma in your own model.")
    kind = kind or main_kind(site.anchors or typical_anchors(site))
    if site.anchors and all(anchor.kind != kind for anchor in site.anchors):
        raise InputError(f"{site.name}: no anchor is of kind {kind!r}.")

    def changed(anchor: Anchor) -> Anchor:
        return replace(anchor, sigma=sigma) if anchor.kind == kind else anchor

    default = site.default_anchor and changed(site.default_anchor)
    return replace(site, anchors=tuple(map(changed, site.anchors)), default_anchor=default)


def without_anchors(site: Site) -> Site:
    return replace(site, anchors=(), radio_map=None)


def room_for(site: Site) -> int:
    """How many anchors the site can hold, its own included."""
    mounting = site.building.mounting
    only_points = mounting.points_m and not replace(mounting, points_m=()).restricted
    return min(len(site.anchors) + len(mounting_places(site, 1)), MAX_ANCHORS) if only_points else MAX_ANCHORS


def with_anchors_at(site: Site, places_m: np.ndarray, like: Sequence[Anchor]) -> Site:
    """The site with an anchor added at each place (n, 2) of its sheet, modelled on `like` in turn."""
    taken, mounted_m = set(site.channels), site.building.mounting.height_m
    names = (name for number in count_from(1) if (name := f"a{number:02}") not in taken)
    models = [like[turn % len(like)] for turn in range(len(places_m))]
    heights_m = [model.position_m[2] if mounted_m is None else mounted_m for model in models]
    points_m = mounted_at(site, places_m, heights_m).tolist()
    new = [
        replace(model, id=next(names), position_m=(x, y, z))
        for model, (x, y, z) in zip(models, points_m, strict=True)
    ]
    return replace(site, anchors=(*site.anchors, *new), radio_map=None)


def on_grid(
    site: Site, count: int, like: Sequence[Anchor] | None = None, keep: bool = False, goal: Goal = "mean"
) -> Site:
    """The site with `count` anchors in even rows: whichever spacing and margin give the least bound.

    With `keep`, the site's anchors stay and are counted. Each new one moves to the nearest allowed place.
    In a building, the new ones go to the floors that have less than their share by area.
    """
    like, base = like or typical_anchors(site), site if keep else without_anchors(site)
    check_count(base, count)
    new = count - len(base.anchors)
    if not new:
        return base
    allowed = mounting_places(base, 8 * new + 200) if site.building.mounting.restricted else None
    if allowed is not None and len(allowed) < new:
        raise InputError(
            f"{site.name}: [mounting] has {len(allowed)} free places, too few for {new} anchors."
        )
    areas = site.sheet.areas
    has = np.bincount(site.sheet.storeys(mounts_of(base, base.anchors)[0]), minlength=len(areas))
    shares = _shared(new, np.maximum(count * shapely.area(areas) / site.area.area - has, 0).tolist())
    floors = [(area, share) for area, share in zip(areas, shares, strict=True) if share]
    row_counts = {tuple(_row_count(*floor, more) for floor in floors) for more in (-1, 0, 1)}
    grids = [
        np.vstack([_rows(*floor, each, margin) for floor, each in zip(floors, rows, strict=True)])
        for rows in sorted(row_counts)
        for margin in GRID_MARGINS
    ]
    trials = [Links(with_anchors_at(base, _snapped(grid, allowed), like)) for grid in grids]
    if goal == "worst":
        return min(trials, key=lambda links: links.spread().rank(goal)).site
    points = floor_points(site.area, GRID_TRIAL_POINTS)
    return min(trials, key=lambda links: Spread.of(links.bound_m(points)).rank(goal)).site


def check_count(kept: Site, count: int) -> None:
    if not 1 <= count <= MAX_ANCHORS:
        raise InputError(f"The planner lays out 1 to {MAX_ANCHORS} anchors, not {count:,}.")
    if count < len(kept.anchors):
        raise InputError(
            f"{kept.name}: its {len(kept.anchors)} anchors are kept and counted, so {count} is too few. "
            "Ask for more, or move them all (--replace)."
        )


def _shared(count: int, sizes: Sequence[float]) -> list[int]:
    """Whole numbers in about these proportions, which add up to the count."""
    ends = np.cumsum([0, *sizes])
    return np.diff(np.round(count * ends / ends[-1]).astype(int)).tolist()


def _row_count(area: shapely.Geometry, count: int, more: int) -> int:
    """This many more than give square cells."""
    _, bottom, _, top = area.bounds
    return min(max(round((top - bottom) / math.sqrt(area.area / count)) + more, 2), count)


def _rows(area: shapely.Geometry, count: int, rows: int, margin: float) -> np.ndarray:
    """`count` places, shared by length among the stretches of floor that even rows cross."""
    inner = off_the_edge(area)
    left, bottom, right, top = inner.bounds
    heights = bottom + (top - bottom) * np.clip(_even(rows, margin), 1e-6, 1 - 1e-6)
    cut = inner.intersection(shapely.multilinestrings([[(left, y), (right, y)] for y in heights]))
    stretches = sorted(shapely.bounds(shapely.get_parts(cut)).tolist(), key=lambda box: box[1::-1])
    shares = _shared(count, [x1 - x0 + 1e-9 for x0, _, x1, _ in stretches])
    places = [
        (x0 + along * (x1 - x0), y)
        for (x0, y, x1, _), share in zip(stretches, shares, strict=True)
        for along in _even(share, margin)
    ]
    return np.round(places, 3)


def _even(count: int, margin: float) -> np.ndarray:
    return (np.arange(count) + margin) / (count - 1 + 2 * margin) if count > 1 else np.full(count, 0.5)


def _snapped(places: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
    if allowed is None:
        return places
    distances, chosen = np.linalg.norm(places[:, None] - allowed, axis=-1), []
    for row in distances:
        chosen.append(row.argmin())
        distances[:, chosen[-1]] = np.inf
    return allowed[chosen]
