"""Anchors that are dead, mislabelled or not where the site file says."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.floor import grid_points
from crbtrack.geometry.sheet import Sheet
from crbtrack.radio.anchors import Anchor
from crbtrack_calibration.radio.anchor_patches import AnchorPatches
from crbtrack_calibration.radio.plain_fit import Lines, PlainFit
from crbtrack_calibration.radio.samples import groups

PATCHES_ACROSS, FEWEST_PATCHES, MOST_PATCHES = 24, 12, 200
PLACES, MARGIN_M = 500, 2.0  # tried for each anchor, over each floor and this far round it
# The error that is left elsewhere, over that at the listed place. Real walls alone give about 0.7.
SURELY_MOVED, LIKELY_MOVED, SWAPPED_RATIO = 0.55, 0.7, 0.85
WORSE_THAN_USUAL, LIKE_THE_USUAL, UNRELATED = 1.45, 1.25, 5.0  # times the error of the site's usual anchor
LEAST_MOVE_M = 0.3
NEIGHBOURS = 64  # anchors that are tried as the other half of a swap


class Fault(NamedTuple):
    channel: int
    cause: str
    """dead, stuck, swapped, misplaced or unrelated."""
    message: str
    better_m: tuple[float, float] | None = None
    """On the plan."""
    better_storey: int = 0


def find_faults(plain: PlainFit, lines: Lines, reference: Anchor | None) -> list[Fault]:
    site, samples, residuals = plain.site, plain.samples, plain.residuals(lines)
    patch_m = np.ptp(site.sheet.plan(samples.xy_m), axis=0).max() / PATCHES_ACROSS
    # Walls lengthen a range, and on stairs the tag's height is unknown.
    stairs = shapely.union_all(
        [
            site.sheet.drawn(one.polygon, storey)
            for one in site.building.stairs
            for storey in range(len(site.floors))
            if site.floors[storey].id in one.floors
        ]
    )
    telling = (plain.noisier == 1) & ~shapely.intersects_xy(stairs, samples.xy_m)
    faults, patches = [], {}
    limit = 5 * plain.sigmas(residuals)
    exponent = float(np.median(lines.gain[plain.kinds == "rss"])) if "rss" in plain.kinds else 1.0
    for channel, anchor in enumerate(site.anchors):
        rows = samples.anchor == channel
        if anchor is reference:
            continue
        if not rows.any():
            advice = "Check its power and its id, or walk nearer to it."
            faults.append(Fault(channel, "dead", f"was never heard. {advice}"))
        elif rows.sum() >= 30 and np.ptp(samples.value[rows]) == 0:
            value = samples.value[rows][0]
            faults.append(Fault(channel, "stuck", f"always reads {value:g}, so it is ignored. Restart it."))
        elif (rows := rows & telling).any():
            left = np.clip(residuals[rows], -limit[channel], limit[channel])
            xy, left = _averaged(samples.xy_m[rows], left, patch_m)
            if len(xy) >= FEWEST_PATCHES:
                one = AnchorPatches(anchor, xy, left, site, exponent)
                (basis,), (loss_db,) = one.terms(*_listed(site.sheet, [anchor]))
                patches[channel] = one._replace(value=left + lines.gain[channel] * basis - loss_db)
    return sorted(faults + _out_of_place(patches, site.sheet), key=lambda fault: fault.channel)


def _averaged(xy_m: np.ndarray, values: np.ndarray, patch_m: float) -> tuple[np.ndarray, np.ndarray]:
    patch = groups(*(xy_m // patch_m).T)
    sums = np.column_stack([np.bincount(patch, column) for column in (*xy_m.T, values)])
    means = (sums / np.bincount(patch)[:, None])[:: int(patch.max()) // MOST_PATCHES + 1]
    return means[:, :2], means[:, 2]


def _listed(sheet: Sheet, anchors: list[Anchor]) -> tuple[np.ndarray, list[int]]:
    places_m = np.reshape([anchor.position_m for anchor in anchors], (-1, 3))
    return places_m[:, :2], [sheet.storey_under(place_m) for place_m in places_m]


def _out_of_place(patches: dict[int, AnchorPatches], sheet: Sheet) -> list[Fault]:
    own = {channel: one.errors(*_listed(sheet, [one.anchor]))[0] for channel, one in patches.items()}
    faults = _swapped(patches, sheet, own)
    own |= {f.channel: patches[f.channel].errors(np.array([f.better_m]), f.better_storey)[0] for f in faults}
    usual = {
        kind: np.quantile([own[c] for c, one in patches.items() if one.anchor.kind == kind], 0.4)
        for kind in {one.anchor.kind for one in patches.values()}
    }
    for channel in patches.keys() - {fault.channel for fault in faults}:
        one = patches[channel]
        if own[channel] < WORSE_THAN_USUAL * usual[one.anchor.kind]:
            continue
        error, x, y, storey = min(_best_place(one, storey) for storey in range(len(sheet.floors)))
        (listed_m,), (own_storey,) = _listed(sheet, [one.anchor])
        away_m = np.linalg.norm([*(listed_m - (x, y)), sheet.z_m[storey] - sheet.z_m[own_storey]])
        ratio = LIKELY_MOVED if error < LIKE_THE_USUAL * usual[one.anchor.kind] else SURELY_MOVED
        if error < ratio * own[channel] and away_m > LEAST_MOVE_M:
            floor = f" on floor {sheet.floors[storey].id!r}" * (len(sheet.floors) > 1)
            message = (
                f"fits far better near ({x:.1f}, {y:.1f}){floor}, {away_m:.1f} m from its position_m. "
                "Measure it again; if it is right, a thick wall stands in its way."
            )
            faults.append(Fault(channel, "misplaced", message, (x, y), storey))
        elif (times := own[channel] / usual[one.anchor.kind]) > UNRELATED:
            message = (
                f"fits {times:.0f} times worse than most, wherever it is put. Check its id, height and unit."
            )
            faults.append(Fault(channel, "unrelated", message))
    return faults


def _best_place(one: AnchorPatches, storey: int) -> tuple[float, float, float, int]:
    """The least error on this storey, and where."""
    bounds = one.site.sheet.plans[storey].envelope.buffer(MARGIN_M, join_style="mitre")
    places = grid_points(bounds, spacing_m := float(np.sqrt(bounds.area / PLACES)))
    for step_m in (spacing_m / 3, spacing_m / 12):
        best = places[one.errors(places, storey).argmin()]
        places = best + step_m * (np.indices((9, 9)).reshape(2, -1).T - 4)
    errors = one.errors(places, storey)
    x, y = places[errors.argmin()].tolist()
    return errors.min(), x, y, storey


def _swapped(patches: dict[int, AnchorPatches], sheet: Sheet, own: dict[int, float]) -> list[Fault]:
    suspects = sorted(patches, key=lambda channel: -own[channel])[:NEIGHBOURS]
    places, storeys = _listed(sheet, [patches[channel].anchor for channel in suspects])
    ratios = [patches[channel].errors(places, storeys) / own[channel] for channel in suspects]
    pairs = sorted((max(ratios[i][j], ratios[j][i]), i, j) for i, j in combinations(range(len(suspects)), 2))
    faults: dict[int, Fault] = {}
    for ratio, i, j in pairs:
        pair = suspects[i], suspects[j]
        if ratio < SWAPPED_RATIO and faults.keys().isdisjoint(pair):
            for one, other in ((suspects[i], j), (suspects[j], i)):
                message = (
                    f"and {patches[suspects[other]].anchor.id!r} seem to be swapped: each fits the other's "
                    "place. Exchange their ids."
                )
                faults[one] = Fault(one, "swapped", message, tuple(places[other]), storeys[other])
    return list(faults.values())
