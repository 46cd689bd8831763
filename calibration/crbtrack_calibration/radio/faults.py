"""Anchors that are dead, mislabelled or not where the site file says."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import shapely

from crbtrack.geometry.floor import grid_points
from crbtrack.radio.anchors import Anchor, model_of
from crbtrack_calibration.radio.plain_fit import Lines, PlainFit, bare, wrapped
from crbtrack_calibration.radio.samples import groups

PATCHES_ACROSS, FEWEST_PATCHES, MOST_PATCHES = 24, 12, 200
PLACES, MARGIN_M = 500, 2.0  # tried for each anchor, over the floor and this far round it
# The error that is left elsewhere, over that at the listed place. Real walls alone give about 0.7.
SURELY_MOVED, LIKELY_MOVED, SWAPPED_RATIO = 0.55, 0.7, 0.85
WORSE_THAN_USUAL, LIKE_THE_USUAL, UNRELATED = 1.45, 1.25, 5.0  # times the error of the site's usual anchor
CLEAR_SHARE = 0.1  # of an anchor's patches, at least, are taken to be in its line of sight
LEAST_MOVE_M = 0.3
NEIGHBOURS = 64  # anchors that are tried as the other half of a swap


class Fault(NamedTuple):
    channel: int
    cause: str
    """dead, stuck, swapped, misplaced or unrelated."""
    message: str
    better_m: tuple[float, float] | None = None


class _Patches(NamedTuple):
    """One anchor's readings, averaged over patches of floor to be rid of fading."""

    anchor: Anchor
    xy_m: np.ndarray
    value: np.ndarray
    height_m: float
    exponent: float
    """The site's usual one."""

    def errors(self, places_m: np.ndarray) -> np.ndarray:
        """The mean error that is left with the anchor at each of these places (k, 2)."""
        alone = replace(bare(self.anchor), kind="range" if self.anchor.kind == "tdoa" else self.anchor.kind)
        shifts = places_m - self.anchor.position_m[:2]  # moving the anchor is moving the tag the other way
        basis = model_of([alone], self.height_m).predict(self.xy_m - shifts[:, None])[..., 0]
        if self.anchor.kind == "rss":
            basis -= basis.mean(axis=1, keepdims=True)
            gain = basis @ self.value / np.maximum(np.vecdot(basis, basis), 1e-9)
            basis *= np.clip(gain, 0.6 * self.exponent, 1.6 * self.exponent)[:, None]
        left = self.value - basis
        if self.anchor.kind == "aoa":
            left = wrapped(
                left - np.angle(np.exp(1j * np.radians(left)).sum(axis=1, keepdims=True), deg=True)
            )
        if self.anchor.kind == "range":  # walls only lengthen a range, so short ones count for more
            left -= np.quantile(left, CLEAR_SHARE, axis=1, keepdims=True)
            return (left * (CLEAR_SHARE - (left < 0))).mean(axis=1) + 1e-6
        return np.abs(left - left.mean(axis=1, keepdims=True)).mean(axis=1) + 1e-6


def find_faults(plain: PlainFit, lines: Lines, reference: Anchor | None) -> list[Fault]:
    site, samples, residuals = plain.site, plain.samples, plain.residuals(lines)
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
        else:
            left = np.clip(residuals[rows], -limit[channel], limit[channel])
            xy, left = _averaged(
                samples.xy_m[rows], left, np.ptp(samples.xy_m, axis=0).max() / PATCHES_ACROSS
            )
            if len(xy) >= FEWEST_PATCHES:
                alone = replace(bare(anchor), kind="range" if anchor.kind == "tdoa" else anchor.kind)
                value = left + lines.gain[channel] * model_of([alone], site.tag_height_m).predict(xy)[:, 0]
                patches[channel] = _Patches(anchor, xy, value, site.tag_height_m, exponent)
    return sorted(faults + _out_of_place(patches, site.area), key=lambda fault: fault.channel)


def _averaged(xy_m: np.ndarray, values: np.ndarray, patch_m: float) -> tuple[np.ndarray, np.ndarray]:
    patch = groups(*(xy_m // patch_m).T)
    sums = np.column_stack([np.bincount(patch, column) for column in (*xy_m.T, values)])
    means = (sums / np.bincount(patch)[:, None])[:: int(patch.max()) // MOST_PATCHES + 1]
    return means[:, :2], means[:, 2]


def _out_of_place(patches: dict[int, _Patches], area: shapely.Geometry) -> list[Fault]:
    listed = {channel: np.array(one.anchor.position_m[:2]) for channel, one in patches.items()}
    own = {channel: one.errors(listed[channel][None])[0] for channel, one in patches.items()}
    faults = _swapped(patches, listed, own)
    own |= {fault.channel: patches[fault.channel].errors(np.array([fault.better_m]))[0] for fault in faults}
    usual = {
        kind: np.quantile([own[c] for c, one in patches.items() if one.anchor.kind == kind], 0.4)
        for kind in {one.anchor.kind for one in patches.values()}
    }
    bounds = area.envelope.buffer(MARGIN_M, join_style="mitre")
    spacing_m = float(np.sqrt(bounds.area / PLACES))
    for channel in patches.keys() - {fault.channel for fault in faults}:
        one = patches[channel]
        if own[channel] < WORSE_THAN_USUAL * usual[one.anchor.kind]:
            continue
        places = grid_points(bounds, spacing_m)
        for step_m in (spacing_m / 3, spacing_m / 12):
            places = places[one.errors(places).argmin()] + step_m * (np.indices((9, 9)).reshape(2, -1).T - 4)
        errors = one.errors(places)
        (x, y), away_m = places[errors.argmin()], np.hypot(*(places[errors.argmin()] - listed[channel]))
        ratio = LIKELY_MOVED if errors.min() < LIKE_THE_USUAL * usual[one.anchor.kind] else SURELY_MOVED
        if errors.min() < ratio * own[channel] and away_m > LEAST_MOVE_M:
            message = (
                f"fits far better near ({x:.1f}, {y:.1f}), {away_m:.1f} m from its position_m. "
                "Measure it again; if it is right, a thick wall stands in its way."
            )
            faults.append(Fault(channel, "misplaced", message, (float(x), float(y))))
        elif (times := own[channel] / usual[one.anchor.kind]) > UNRELATED:
            message = (
                f"fits {times:.0f} times worse than most, wherever it is put. Check its id, height and unit."
            )
            faults.append(Fault(channel, "unrelated", message))
    return faults


def _swapped(
    patches: dict[int, _Patches], listed: dict[int, np.ndarray], own: dict[int, float]
) -> list[Fault]:
    suspects = sorted(patches, key=lambda channel: -own[channel])[:NEIGHBOURS]
    places = np.array([listed[channel] for channel in suspects])
    ratios = [patches[channel].errors(places) / own[channel] for channel in suspects]
    pairs = sorted((max(ratios[i][j], ratios[j][i]), i, j) for i, j in combinations(range(len(suspects)), 2))
    faults: dict[int, Fault] = {}
    for ratio, i, j in pairs:
        pair = suspects[i], suspects[j]
        if ratio < SWAPPED_RATIO and faults.keys().isdisjoint(pair):
            for one, other in (pair, pair[::-1]):
                message = f"and {patches[other].anchor.id!r} seem to be swapped: each fits the other's place."
                faults[one] = Fault(one, "swapped", f"{message} Exchange their ids.", tuple(listed[other]))
    return list(faults.values())
