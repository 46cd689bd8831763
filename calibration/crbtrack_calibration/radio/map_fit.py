"""The radio map: the plain model's errors, smoothed from coarse to fine.

A scale of detail is kept only as far as it helps on samples that it did not see. Every table here has a
layer for each fold, which leaves that fold out, and a last layer that uses everything.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt

from crbtrack.radio.radio_map import Grid, RadioMap
from crbtrack.site import Site
from crbtrack_calibration.radio.noise_fit import UNSEEN_LAW, NoiseFit, fit_law, fit_persistence, unobstructed
from crbtrack_calibration.radio.plain_fit import SIGMA_PER_ABSOLUTE, PlainFit
from crbtrack_calibration.radio.samples import Samples

SCALES_M = (8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625)
MOST_CELLS, MOST_VALUES, FINEST_CELL_M = 25_000, 1_000_000, 0.04
DOUBTS = 2.0 ** np.arange(-2, 9)  # the weight of data that it takes to be half believed
CLIP_SIGMAS = 3.0
REACH_SCALES = 1.5  # how far past its data a detail is carried
LEAST_SCALE_GAIN, LEAST_MAP_GAIN = 0.002, 0.03  # shares of the held-out error
WELL_KNOWN_QUANTILE = 0.25  # the held-out errors already hold the ignorance of places known this well
SPREADS = (0.1, 5.0)


def fit_maps(
    plain: PlainFit, errors: np.ndarray, noise: NoiseFit
) -> tuple[list[RadioMap], np.ndarray] | None:
    """A map for each layer, and each sample's held-out error; None if no map helps.

    `errors` (layers, samples) are the plain model's, before the noise law's shift.
    """
    samples = replace(plain.samples, weight=plain.samples.weight / plain.noisier**2)
    layers, errors = _Layers(plain.site, samples), errors / noise.size[samples.anchor]
    offset, known, left = _fit_offset(layers, errors)
    held = layers.held_out(left)
    needed = max(LEAST_MAP_GAIN, samples.weight[layers.tested].sum() ** -0.5)  # a few samples gain by luck
    if layers.mean(np.abs(held)) > (1 - needed) * layers.mean(np.abs(layers.held_out(errors))):
        return None
    typical = np.quantile(layers.held_out(layers.at_samples(known))[layers.tested], WELL_KNOWN_QUANTILE)
    known = np.minimum(known / max(typical, 0.2), 1)
    spread = np.sqrt(known * _fit_spread(layers, held / plain.noisier) ** 2 + 1 - known)
    rows = unobstructed(plain, layers.tested)
    z = (held / plain.noisier / layers.held_out(layers.at_samples(spread)))[rows]
    law, tested = fit_law(z, may_lean=True), samples[rows]
    share, correlation_m = fit_persistence(tested, z)
    if noise.unseen.any():  # a survey's means: single readings scatter more, and in a way that it cannot show
        seen = spread**2
        spread, law = np.sqrt(seen + (noise.unseen / noise.size) ** 2), UNSEEN_LAW
        share = float(np.mean(seen / spread**2))
    offset = (offset + law.shift * spread) * noise.size - noise.shift
    spread = spread * law.scale * noise.size / noise.scale
    maps = [
        RadioMap(layers.grid, tables[0], tables[1], tables[2], law.noise, share, correlation_m)
        for tables in np.stack([offset, spread, 1 - known], axis=1, dtype=np.float32)
    ]
    return maps, held * noise.size[samples.anchor]


def cell_size_m(area_m2: float, anchors: int) -> float:
    return max(math.sqrt(area_m2 / min(MOST_CELLS, MOST_VALUES / anchors)), FINEST_CELL_M)


class _Layers:
    def __init__(self, site: Site, samples: Samples) -> None:
        area, anchors = site.area, len(site.anchors)
        margin_m = math.inf if site.sheet.obstacles else 3 * SCALES_M[0]  # walls delay ranges everywhere
        low = np.maximum(area.bounds[:2], samples.xy_m.min(axis=0) - margin_m)
        size = np.minimum(area.bounds[2:], samples.xy_m.max(axis=0) + margin_m) - low
        cell_m = cell_size_m(size.prod(), anchors)
        columns, rows = np.ceil(size / cell_m).astype(int).tolist()
        self.grid = Grid((float(low[0]), float(low[1])), cell_m, (rows, columns))
        self.samples, self.tested, self.held_out = samples, samples.fold >= 0, samples.held_out
        self.shape = (samples.layers, rows * columns, anchors)
        cells = self.grid.cells(samples.xy_m)
        self._slots = cells * anchors + samples.anchor
        self.weights = samples.weight * (samples.fold != np.arange(samples.layers)[:, None])
        empty = [
            np.bincount(cells, weight, rows * columns).reshape(rows, columns) == 0 for weight in self.weights
        ]
        self._away_m = cell_m * np.reshape(
            [distance_transform_edt(one) for one in empty], (samples.layers, -1, 1)
        )

    def scales_m(self) -> Iterator[float]:
        return (scale_m for scale_m in SCALES_M if scale_m >= self.grid.cell_m * 0.8)

    def smoothed(self, values: np.ndarray, scale_m: float) -> np.ndarray:
        """Sums of the samples' values (layers, samples) under a Gaussian of height 1, as a table."""
        steps = [np.arange(size) * self.grid.cell_m / scale_m for size in self.grid.shape]
        along_y, along_x = (_gaussian(step[:, None] - step) for step in steps)
        sums = np.array(
            [np.bincount(self._slots, row, self.shape[1] * self.shape[2]) for row in values], np.float32
        )
        by_rows = along_y @ sums.reshape(len(values), len(along_y), -1)
        return (along_x @ by_rows.reshape(-1, len(along_x), self.shape[2])).reshape(self.shape)

    def nearness(self, scale_m: float) -> np.ndarray:
        """1 on the data, and fading beyond: any number of readings says little about elsewhere."""
        return _gaussian(self._away_m / scale_m / REACH_SCALES)

    def at_samples(self, table: np.ndarray) -> np.ndarray:
        return table.reshape(len(table), -1)[:, self._slots]

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=-1, weights=self.samples.weight * self.tested)

    def trials(self, values: np.ndarray, weights: np.ndarray, scale_m: float) -> tuple[np.ndarray, ...]:
        """Tables of the local sums and of their weights, and the held-out local means for each doubt."""
        sums = self.smoothed(weights * values, scale_m) * self.nearness(scale_m)
        mass = self.smoothed(weights, scale_m)
        means = self.held_out(self.at_samples(sums)) / (
            self.held_out(self.at_samples(mass)) + DOUBTS[:, None]
        )
        return sums, mass, means


def _fit_offset(layers: _Layers, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets, how well each is known (0 to 1), and the errors that are left."""
    offset, known = np.zeros((2, *layers.shape), np.float32)
    explained = 1e-9
    for scale_m in layers.scales_m():
        held = layers.held_out(errors)
        before = layers.mean(np.abs(held))
        robust = layers.weights / np.maximum(np.abs(errors) / (CLIP_SIGMAS * before), 1)
        sums, mass, means = layers.trials(errors, robust, scale_m)
        after = layers.mean(np.abs(held - means))
        if after.min() < (1 - LEAST_SCALE_GAIN) * before:
            doubt, gain = float(DOUBTS[after.argmin()]), float(before**2 - after.min() ** 2)
            offset += (detail := sums / (mass + doubt))
            known += gain * layers.nearness(scale_m) ** 2 * mass / (mass + doubt)
            errors, explained = errors - layers.at_samples(detail), explained + gain
    return offset, known / explained, errors


def _fit_spread(layers: _Layers, held: np.ndarray) -> np.ndarray:
    """The size of the held-out errors, place by place."""
    size, anchor = SIGMA_PER_ABSOLUTE * np.abs(held), layers.samples.anchor
    weight = layers.samples.weight * layers.tested
    sums, weights = (np.bincount(anchor, values, layers.shape[2]) for values in (weight * size, weight))
    spread = np.broadcast_to(((sums + 10) / (weights + 10)).astype(np.float32), layers.shape)
    for scale_m in layers.scales_m():
        ratios = size / layers.at_samples(spread)
        clipped = np.minimum(ratios, 2 * CLIP_SIGMAS)
        sums, mass, means = layers.trials(clipped - 1, layers.weights * layers.tested, scale_m)
        ratio = layers.held_out(clipped)
        costs = layers.mean(np.log1p(means) + ratio / (1 + means))  # a Laplace law's
        if costs.min() < layers.mean(ratio) - LEAST_SCALE_GAIN:
            spread = np.clip(spread * (1 + sums / (mass + float(DOUBTS[costs.argmin()]))), *SPREADS)
    return spread


def _gaussian(distances: np.ndarray) -> np.ndarray:
    # Cut off, since products of tiny numbers are very slow.
    return (np.exp(-0.5 * distances**2) * (np.abs(distances) < 5)).astype(np.float32)
