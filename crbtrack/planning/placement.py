"""Where to put the anchors, and what losing one costs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from crbtrack.errors import InputError
from crbtrack.planning.information import information_terms, mean_square_m2
from crbtrack.planning.layouts import (
    mounting_places,
    on_grid,
    typical_anchors,
    with_anchors_at,
    without_anchors,
)
from crbtrack.planning.links import Goal, Links, Spread, floor_points
from crbtrack.planning.search import Search
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

PLACES = 300  # spread over the floor and offered in every round, or 4 an anchor if that is more
FINER = 25  # times as many more, of which each round offers a few near each anchor
NEARBY, OFFERED_NEARBY = 40, 8
SEARCH_POINTS = 300  # of the floor, or 4 an anchor if that is more
CHECK_POINTS = 12_000  # a finer look, which finds the pockets that walls leave between those
POCKETS = 40  # the worst points of that look, which join the search's own each round
POCKET_OVER_MEDIAN = 25.0  # of the squared error: only such a pocket matters to the mean
ROUND_SHARES = (0.1, 0.15, 0.2, 0.15, 0.1, 0.1, 0.1, 0.05, 0.05)  # of the work
WORK = 6e8  # moves times places times points: a few seconds
MOST_MOVES = 4000
MOST_MOVES_EACH = 200
MOST_PLACES = 1000  # of those, in one round


def place_anchors(
    site: Site,
    count: int,
    goal: Goal = "mean",
    *,
    keep: bool = True,
    like: Sequence[Anchor] | None = None,
    readings: float | None = None,
    effort: float = 1.0,
    seed: int = 0,
) -> Site:
    """The site with `count` anchors, placed for the least mean or worst bound over its floor.

    With `keep`, the site's anchors stay and are counted. The search starts from `on_grid`'s layout, and
    returns it unless it finds a better one.
    """
    if goal not in ("mean", "worst"):
        raise InputError(f"The goal is 'mean' or 'worst', not {goal!r}.")
    like, base = like or typical_anchors(site), site if keep else without_anchors(site)
    grid, kept = on_grid(base, count, like, keep=True, goal=goal), len(base.anchors)
    if count == kept:
        return base
    spread_out = mounting_places(base, max(PLACES, 4 * count))
    finer = mounting_places(base, FINER * max(PLACES, 4 * count))
    points, checked = floor_points(site.area, max(SEARCH_POINTS, 4 * count)), _checked_points(site)
    placed = np.array([anchor.position_m[:2] for anchor in grid.anchors[kept:]])
    rng, layouts = np.random.default_rng(seed), [grid]
    for share in ROUND_SHARES:
        near = KDTree(finer).query(placed, k=[*range(1, min(NEARBY, len(finer)) + 1)])[1]
        near = rng.permuted(near, axis=1)[:, :OFFERED_NEARBY].ravel()
        offered = np.vstack([placed, finer[near], spread_out[rng.permutation(len(spread_out))[:MOST_PLACES]]])
        places, start = np.unique(offered, axis=0, return_inverse=True)
        search = _search(
            base, places, [like[n % len(like)] for n in range(len(placed))], points, goal, readings
        )
        moves = (
            effort
            * share
            * min(WORK / (len(places) * len(points)), MOST_MOVES, MOST_MOVES_EACH * len(placed))
        )
        placed = places[search.run(start.ravel()[: len(placed)], round(moves), rng)]
        layouts.append(with_anchors_at(base, placed, like))
        points = np.vstack([points, checked[_pockets(Links(layouts[-1], readings), checked, goal)]])
    reported = floor_points(site.area)
    as_reported = [Links(layout, readings).spread(reported).rank(goal) for layout in layouts]
    no_worse = [layout for layout, rank in zip(layouts, as_reported, strict=True) if rank <= as_reported[0]]
    summarise = np.mean if goal == "mean" else np.max
    return min(no_worse, key=lambda layout: float(summarise(_squares(Links(layout, readings), checked))))


def _search(
    base: Site,
    places: np.ndarray,
    new: list[Anchor],
    points_m: np.ndarray,
    goal: Goal,
    readings: float | None,
) -> Search:
    kept, varieties = len(base.anchors), list(dict.fromkeys(new))
    everywhere = Links(with_anchors_at(base, np.repeat(places, len(varieties), axis=0), varieties), readings)
    parts = [information_terms(everywhere, part).astype(np.float32) for part in everywhere.chunks(points_m)]
    terms = np.concatenate(parts, axis=-1)
    offered = [terms[:, kept + variety :: len(varieties)] for variety in range(len(varieties))]
    turns = [varieties.index(anchor) for anchor in new]
    return Search(terms[:, :kept].sum(axis=1, dtype=float), offered, turns, goal, everywhere.span_m)


def _checked_points(site: Site) -> np.ndarray:
    """The floor, finely, and its very edge, where the worst places mostly are."""
    cell_m = np.sqrt(site.area.area / CHECK_POINTS)
    edge = site.area.buffer(-cell_m / 10, join_style="mitre").segmentize(max(cell_m, site.area.length / 2000))
    return np.vstack([floor_points(site.area, CHECK_POINTS), shapely.get_coordinates(edge)])


def _squares(links: Links, points_m: np.ndarray) -> np.ndarray:
    sums = (information_terms(links, part).sum(axis=1) for part in links.chunks(points_m))
    return np.concatenate([mean_square_m2(terms, links.span_m) for terms in sums])


def _pockets(links: Links, points_m: np.ndarray, goal: Goal) -> list[int]:
    """The worst points, a few cells apart, so that one pocket does not take every turn."""
    squares, chosen = _squares(links, points_m), []
    apart_m = 2.5 * np.sqrt(links.site.area.area / len(points_m))
    floor_m2 = 0 if goal == "worst" else POCKET_OVER_MEDIAN * np.median(squares)
    while len(chosen) < POCKETS and squares.max() > floor_m2:
        chosen.append(int(squares.argmax()))
        squares[np.linalg.norm(points_m - points_m[chosen[-1]], axis=1) < apart_m] = 0
    return chosen


@dataclass(frozen=True)
class Loss:
    """The bound over the floor once this anchor has failed."""

    anchor: str
    bound: Spread


def anchor_losses(site: Site, readings: float | None = None) -> list[Loss]:
    """What losing each anchor alone costs, the dearest first."""
    links = Links(site, readings)
    parts = []
    for points in links.chunks(floor_points(site.area)):
        terms = information_terms(links, points)
        left = terms.sum(axis=1, keepdims=True) - terms
        left[0] = 1  # the plain bound, as everywhere else in the report
        parts.append(np.sqrt(mean_square_m2(left, links.span_m)))
    bounds = np.concatenate(parts, axis=1)
    bounds[bounds > 0.999 * links.span_m] = np.inf
    losses = [Loss(anchor.id, Spread.of(bound)) for anchor, bound in zip(site.anchors, bounds, strict=True)]
    return sorted(losses, key=lambda loss: loss.bound.rank("mean"), reverse=True)
