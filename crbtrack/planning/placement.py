"""Where to put the anchors, and what losing one costs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from crbtrack.errors import InputError
from crbtrack.geometry.floor import random_points
from crbtrack.planning.information import information_terms, mean_square_m2
from crbtrack.planning.layouts import (
    on_grid,
    typical_anchors,
    with_anchors_at,
    without_anchors,
)
from crbtrack.planning.links import Goal, Links, Spread, edge_points, floor_points
from crbtrack.planning.mounting import mounting_places, mounts_of
from crbtrack.planning.search import Search
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

PLACES = 300  # spread over the floor and offered in every round, or 4 an anchor if that is more
FINER = 25  # times as many more, of which each round offers a few near each anchor
NEARBY, OFFERED_NEARBY = 40, 8
SEARCH_POINTS = 300  # of the floor, or 4 an anchor if that is more
CHECK_POINTS = 20_000  # a finer look, new each round, which finds the pockets that walls leave between those
POCKETS = 30  # the worst points of that look, which join the search's own
POCKET_OVER_MEDIAN = 25.0  # of the squared error: only such a pocket matters to the mean
ROUND_SHARES = (0.1, 0.15, 0.2, 0.25, 0.3)  # of the work
MENDING_ROUNDS = {"mean": 2, "worst": 9}  # with no shaking, which would open new pockets
MAX_PLACED = 128  # about a minute
MENDED = 1.01  # a pocket no worse than this, against the points already known, is left
FINALISTS = 3
WORK = 2.4e8  # moves times places times points: about two seconds
MOST_MOVES = 3000
MOST_MOVES_EACH = 200
MOST_PLACES = 1000  # of those spread over the floor, in one round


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
    if count - len(base.anchors) > MAX_PLACED:
        raise InputError(
            f"At most {MAX_PLACED} anchors are placed at once. Plan the floor in parts, or use a grid."
        )
    grid, kept = on_grid(base, count, like, keep=True, goal=goal), len(base.anchors)
    if count == kept:
        return base
    spread_out = mounting_places(base, max(PLACES, 4 * count))
    finer = mounting_places(base, FINER * max(PLACES, 4 * count))
    points = floor_points(site.area, max(SEARCH_POINTS, 4 * count))
    placed = mounts_of(site, grid.anchors[kept:])[0]
    new = [like[turn % len(like)] for turn in range(len(placed))]
    rng, scored, summarise = np.random.default_rng(seed), {}, np.mean if goal == "mean" else np.max
    for share in ROUND_SHARES + (0.0,) * MENDING_ROUNDS[goal]:
        near = KDTree(finer).query(placed, k=[*range(1, min(NEARBY, len(finer)) + 1)])[1]
        near = rng.permuted(near, axis=1)[:, :OFFERED_NEARBY].ravel()
        offered = np.vstack([placed, finer[near], rng.permutation(spread_out)[:MOST_PLACES]])
        places, start = np.unique(offered, axis=0, return_inverse=True)
        moves = (
            effort * share * min(WORK / (len(places) * len(points)), MOST_MOVES, MOST_MOVES_EACH * len(new))
        )
        search = _search(base, places, new, points, goal, readings)
        placed = places[search.run(start.ravel()[: len(new)], round(moves), rng)]
        links, checked = Links(with_anchors_at(base, placed, like), readings), _checked_points(site, rng)
        squares, known = _squares(links, checked), _squares(links, points)
        scored[links.site] = float(summarise(squares))
        bad_m2 = known.max() if goal == "worst" else POCKET_OVER_MEDIAN * np.median(squares)
        if not share and squares.max() < MENDED * bad_m2:
            break
        points = np.vstack([points, _pockets(checked[squares > bad_m2], squares[squares > bad_m2], site)])
    checked = np.vstack([_checked_points(site, rng), _checked_points(site, rng), points])
    finalists = [
        Links(layout, readings) for layout in (grid, *sorted(scored, key=scored.__getitem__)[:FINALISTS])
    ]
    to_beat = finalists[0].spread().rank(goal)
    no_worse = [links for links in finalists if links.spread().rank(goal) <= to_beat]
    return min(no_worse, key=lambda links: float(summarise(_squares(links, checked)))).site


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
    of_kept = terms[:, :kept].sum(axis=1, dtype=float)
    return Search(of_kept, offered, turns, goal, everywhere.span_m, base.sheet.storeys(places))


def _checked_points(site: Site, rng: np.random.Generator) -> np.ndarray:
    return np.vstack(
        [random_points(site.area, CHECK_POINTS, rng), edge_points(site.area, CHECK_POINTS // 20)]
    )


def _squares(links: Links, points_m: np.ndarray) -> np.ndarray:
    sums = (information_terms(links, part).sum(axis=1) for part in links.chunks(points_m))
    return np.concatenate([mean_square_m2(terms, links.span_m) for terms in sums])


def _pockets(points_m: np.ndarray, squares: np.ndarray, site: Site) -> np.ndarray:
    """The worst of the points, a few cells apart, so that one pocket does not take every turn."""
    apart_m = 3 * np.sqrt(site.area.area / CHECK_POINTS)
    chosen: list[np.ndarray] = []
    points_m = points_m[np.argsort(-squares)]
    while len(points_m) and len(chosen) < POCKETS:
        chosen.append(points_m[0])
        points_m = points_m[np.linalg.norm(points_m - points_m[0], axis=1) > apart_m]
    return np.reshape(chosen, (-1, 2))


@dataclass(frozen=True)
class Loss:
    """The bound over the floor once this anchor has failed."""

    anchor: str
    bound: Spread


def anchor_losses(site: Site, readings: float | None = None) -> list[Loss]:
    """What losing each anchor alone costs, the dearest first."""
    links = Links(site, readings)
    floor, parts = floor_points(site.area), []
    for points in links.chunks(np.vstack([floor, edge_points(site.area)])):
        terms = information_terms(links, points)
        left = terms.sum(axis=1, keepdims=True) - terms
        left[0] = 1  # the plain bound, as everywhere else in the report
        parts.append(np.sqrt(mean_square_m2(left, links.span_m)))
    bounds = np.concatenate(parts, axis=1)
    bounds[bounds > 0.999 * links.span_m] = np.inf
    losses = [
        Loss(anchor.id, Spread.of(bound[: len(floor)], bound.max()))
        for anchor, bound in zip(site.anchors, bounds, strict=True)
    ]
    costs = (np.minimum(bounds[:, : len(floor)], links.span_m) ** 2).mean(axis=1)
    return [losses[index] for index in np.argsort(-costs, kind="stable")]
