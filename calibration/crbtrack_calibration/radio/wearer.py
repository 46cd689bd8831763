"""Which of a camera's anonymous tracks wore each tag, and by how much the two clocks differ.

The radio's values are not known yet, so they are fitted to the chosen tracks, and the tracks chosen again.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from crbtrack.geometry.floor import grid_points
from crbtrack.radio.anchors import model_of
from crbtrack.radio.averaging import mean_along, path_times_s
from crbtrack.radio.filtering.observations import channel_means
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.readings import Readings
from crbtrack.site import Site
from crbtrack_calibration.radio.partitions import loss_along
from crbtrack_calibration.radio.plain_fit import USUAL_EXPONENT, Lines, PlainFit, bare, wrapped
from crbtrack_calibration.radio.samples import Samples
from crbtrack_calibration.radio.track_paths import behind, best_paths

TICK_S = 0.25  # a walker moves about 0.3 m in this time
ROUNDS = 3
FLOOR_NODES = 400
WINDOW_TICKS, MOST_WINDOWS = 4, 200  # of readings that are taken to share a place
STRENGTH = 0.3  # of a tick's evidence: successive ticks share much of their error
RIVAL_S, FARTHEST_S, RIVAL_STEP_S = 3.0, 120.0, 1.0  # the offsets that the best one is compared with


class Match(NamedTuple):
    offset_s: float
    """To a tick: the readings' time less the video's."""
    tracks: dict[str, np.ndarray]
    """For each tag and tick of the video, the index of its wearer's track, or UNSEEN."""
    start_s: float
    """Of tick 0, on the video's clock."""
    lead: float
    """In log-likelihood, over the best offset that is well apart from it, which is `rival_s`."""
    rival_s: float
    misfit: float
    """About 1 if the tracks explain the readings as well as any path over the floor could."""


class _Tag(NamedTuple):
    ticks: np.ndarray
    values: np.ndarray
    """Means (ticks, anchors), with NaN for those not heard."""


def _terms(site: Site, geometry: MeasurementModel, path_m: np.ndarray) -> np.ndarray:
    """(2, paths, anchors): the basis, and what the walls as they are stated take from a signal strength."""
    loss_db = np.minimum(loss_along(site, path_m, site.anchors), MOST_LOSS_DB)
    return np.array([mean_along(geometry, path_m), loss_db * [a.kind == "rss" for a in site.anchors]])


class Matcher:
    def __init__(
        self, site: Site, readings: Readings, tracks: Sequence[np.ndarray], most_offset_s: float
    ) -> None:
        self._site = site
        self._angles = np.array([anchor.kind == "aoa" for anchor in site.anchors])
        self._start_s = min(track[0, 0] for track in tracks)
        count = int((max(track[-1, 0] for track in tracks) - self._start_s) / TICK_S) + 1
        self._shifts = np.arange(-(reach := math.ceil(most_offset_s / TICK_S)), reach + 1)
        times_s = self._start_s + TICK_S * np.arange(count)
        # One window stands for all the anchors that average.
        windows_s = readings.windows_s(site.windows_s)
        self._averages = np.bincount(readings.anchor, np.sign(windows_s) - 0.5, len(site.anchors)) > 0
        window_s = float(np.median(windows_s[windows_s > 0])) if self._averages.any() else 0.0
        paths = np.stack([behind(track, path_times_s(times_s, window_s)) for track in tracks], axis=1)
        self._tick, self._track = np.nonzero(np.isfinite(paths[..., 0, 0]))
        self._path_m = paths[self._tick, self._track]
        geometry = model_of(
            [bare(anchor) for anchor in site.anchors], site.tag_height_m, site.sheet, is_open=True
        )
        self._terms = np.where(
            self._averages, _terms(site, geometry, self._path_m), _terms(site, geometry, self._path_m[:, -1:])
        )
        self._nodes_m = grid_points(site.area, math.sqrt(site.area.area / FLOOR_NODES))
        self._floor = _terms(site, geometry, self._nodes_m[:, None])
        heard = readings.between(self._start_s - FARTHEST_S, times_s[-1] + FARTHEST_S)
        plain = Site(anchors=site.anchors, own_model=geometry)
        self._tags = {tag: self._ticked(plain, rows) for tag, rows in heard.by_tag()}

    def match(self) -> Match | None:
        """None if no tag's readings fit anyone in sight."""
        path_m, values = self._paired({tag: np.ones(len(self._tick), bool) for tag in self._tags}, 0)
        if not len(values):
            return None
        lines, sigma = self._first_guess(self._samples(path_m, values))
        for _ in range(ROUNDS):
            _, shift, paths = self._best_of(self._shifts, lines, sigma)
            path_m, values = self._paired(
                {tag: path[self._tick] == self._track for tag, path in paths.items()}, shift
            )
            if not len(values):
                return None
            lines, sigma = self._fit(path_m, values)
        score, shift, paths = self._best_of(self._shifts, lines, sigma)
        apart = np.rint(np.arange(RIVAL_S, FARTHEST_S, RIVAL_STEP_S) / TICK_S).astype(int)
        rival, rival_shift, _ = self._best_of(shift + np.append(-apart, apart), lines, sigma)
        return Match(
            shift * TICK_S,
            paths,
            self._start_s,
            score - rival,
            rival_shift * TICK_S,
            self._misfit(path_m, values),
        )

    def _best_of(
        self, shifts: np.ndarray, lines: Lines, sigma: np.ndarray
    ) -> tuple[float, int, dict[str, np.ndarray]]:
        """The best shift's score, the shift, and each tag's path at it."""
        found = {
            name: best_paths(self._gains(tag, shifts, lines, sigma), self._tick, self._track)
            for name, tag in self._tags.items()
        }
        scores = np.sum([score for score, _ in found.values()], axis=0)
        best = scores.argmax()
        return float(scores[best]), int(shifts[best]), {name: path[best] for name, (_, path) in found.items()}

    def _ticked(self, plain: Site, rows: Readings) -> _Tag:
        ticks, firsts = np.unique(
            np.rint((rows.time_s - self._start_s) / TICK_S).astype(int), return_index=True
        )
        parts = (
            channel_means(plain, rows[a:b]) for a, b in zip(firsts, [*firsts[1:], len(rows)], strict=True)
        )
        return _Tag(ticks, np.array([np.where(counts > 0, means, np.nan) for means, counts in parts]))

    def _rows(self, tag: _Tag, shift: int) -> tuple[np.ndarray, np.ndarray]:
        """The sightings at whose tick the tag was heard, and its row for each."""
        rows = np.minimum(tag.ticks.searchsorted(self._tick + shift), len(tag.ticks) - 1)
        sightings = np.flatnonzero(tag.ticks[rows] == self._tick + shift)
        return sightings, rows[sightings]

    def _paired(self, chosen: dict[str, np.ndarray], shift: int) -> tuple[np.ndarray, np.ndarray]:
        """The paths of each tag's chosen sightings, and what was heard then."""
        xy, values = [self._path_m[:0]], [np.zeros((0, len(self._angles)))]
        for name, tag in self._tags.items():
            sightings, rows = self._rows(tag, shift)
            xy.append(self._path_m[sightings[kept := chosen[name][sightings]]])
            values.append(tag.values[rows[kept]])
        return np.vstack(xy), np.vstack(values)

    def _fit(self, path_m: np.ndarray, values: np.ndarray) -> tuple[Lines, np.ndarray]:
        return PlainFit(self._site, self._samples(path_m, values)).quick_fit()

    def _first_guess(self, samples: Samples) -> tuple[Lines, np.ndarray]:
        """From everyone in sight: one path loss for all anchors, no bias, and each one's own heading."""
        plain = PlainFit(self._site, samples)
        lines, rss = plain.quick_fit()[0], plain.kinds == "rss"
        lines.level[~self._angles], lines.gain[rss] = 0, USUAL_EXPONENT
        if (rows := rss[samples.anchor]).any():
            lines.level[rss] = np.median(plain.residuals(lines)[rows])
        return lines, plain.sigmas(plain.residuals(lines))

    def _gains(self, tag: _Tag, shifts: np.ndarray, lines: Lines, sigma: np.ndarray) -> np.ndarray:
        """(shifts, sightings): the log of how much better each explains the readings than the floor."""
        anywhere = np.array(
            [
                logsumexp(self._scores(row, self._floor, lines, sigma), b=1 / len(self._nodes_m))
                for row in tag.values
            ]
        )
        gains = np.zeros((len(shifts), len(self._tick)), np.float32)
        for gain, shift in zip(gains, shifts, strict=True):
            sightings, rows = self._rows(tag, shift)
            gain[sightings] = (
                self._scores(tag.values[rows], self._terms[:, sightings], lines, sigma) - anywhere[rows]
            )
        return gains

    def _scores(self, values: np.ndarray, terms: np.ndarray, lines: Lines, sigma: np.ndarray) -> np.ndarray:
        errors = values - (lines.level + lines.gain * terms[0] - terms[1])
        errors[..., self._angles] = wrapped(errors[..., self._angles])
        return -3 * STRENGTH * np.nansum(np.log1p((errors / sigma) ** 2 / 5), axis=-1)  # Student-t

    def _misfit(self, path_m: np.ndarray, values: np.ndarray) -> float:
        """The errors along this path, over those along the one that the readings alone would choose."""
        step = len(values) // (MOST_WINDOWS * WINDOW_TICKS) + 1
        kept = np.arange(len(values)) // WINDOW_TICKS % step == 0
        path_m, values = path_m[kept], values[kept]
        lines, sigma = self._fit(path_m, values)
        heard, first = np.isfinite(values).any(axis=0), sigma
        for _ in range(ROUNDS):
            scores = np.array([self._scores(row, self._floor, lines, sigma) for row in values])
            nodes = np.add.reduceat(scores, np.arange(0, len(values), WINDOW_TICKS)).argmax(axis=1)
            lines, sigma = self._fit(self._nodes_m[nodes, None].repeat(WINDOW_TICKS, axis=0), values)
        return float(np.mean(first[heard] / sigma[heard]))

    def _samples(self, path_m: np.ndarray, values: np.ndarray) -> Samples:
        row, anchor = np.nonzero(np.isfinite(values))
        paths = np.where(self._averages[anchor, None, None], path_m[row], path_m[row, -1:])
        return Samples.unfolded(paths, anchor, values[row, anchor])
