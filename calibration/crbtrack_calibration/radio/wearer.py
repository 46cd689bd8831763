"""Which of a camera's anonymous tracks wore each tag, and by how much the two clocks differ.

The radio's values are not known yet, so they are fitted to the chosen tracks, and the tracks chosen again.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from crbtrack.fusion.radio_evidence import channel_means
from crbtrack.geometry.floor import grid_points
from crbtrack.radio.anchors import model_of
from crbtrack.radio.readings import Readings
from crbtrack.site import Site
from crbtrack_calibration.radio.plain_fit import USUAL_EXPONENT, Lines, PlainFit, bare, wrapped
from crbtrack_calibration.radio.samples import Samples

TICK_S = 0.25  # a walker moves about 0.3 m in this time
HIDDEN_S = 0.6  # a track is not interpolated across a longer gap
ROUNDS = 4
FLOOR_NODES = 400
STRENGTH = 0.3  # of a tick's evidence: successive ticks share much of their error
SWITCH_COST = 6.0  # in log-likelihood, for a tag to pass from one track to another
UNSEEN = -1


class Match(NamedTuple):
    offset_s: float
    """To a tick: the readings' time less the video's."""
    tracks: dict[str, np.ndarray]
    """For each tag and tick of the video, the index of its wearer's track, or UNSEEN."""
    start_s: float
    """Of tick 0, on the video's clock."""
    scores: np.ndarray
    """The log-likelihood at each offset tried, a tick apart, against the wearers being out of sight."""


class _Tag(NamedTuple):
    ticks: np.ndarray
    values: np.ndarray
    """Means (ticks, anchors), with NaN for those not heard."""


class Matcher:
    def __init__(
        self, site: Site, readings: Readings, tracks: Sequence[np.ndarray], most_offset_s: float
    ) -> None:
        self._site = site
        self._angles = np.array([anchor.kind == "aoa" for anchor in site.anchors])
        self._start_s = min(track[0, 0] for track in tracks)
        self._count = int((max(track[-1, 0] for track in tracks) - self._start_s) / TICK_S) + 1
        self._shifts = np.arange(-(reach := math.ceil(most_offset_s / TICK_S)), reach + 1)
        times_s = self._start_s + TICK_S * np.arange(self._count)
        places = np.stack([along(track, times_s) for track in tracks], axis=1)
        self._tick, self._track = np.nonzero(np.isfinite(places[..., 0]))
        self._xy_m, self._tracks = places[self._tick, self._track], len(tracks)
        geometry = model_of([bare(anchor) for anchor in site.anchors], site.tag_height_m)
        self._basis = geometry.predict(self._xy_m)
        self._floor = geometry.predict(grid_points(site.area, math.sqrt(site.area.area / FLOOR_NODES)))
        heard = readings.between(self._start_s - most_offset_s, times_s[-1] + most_offset_s)
        plain = Site(anchors=site.anchors, own_model=geometry)
        self._tags = {tag: self._ticked(plain, rows) for tag, rows in heard.by_tag()}

    def match(self) -> Match | None:
        """None if no tag's readings fit anyone in sight."""
        samples = self._samples({tag: np.ones(len(self._tick), bool) for tag in self._tags}, 0)
        if not len(samples):
            return None
        lines, sigma = self._first_guess(samples)
        for _ in range(ROUNDS):
            gains = {tag: self._gains(one, lines, sigma) for tag, one in self._tags.items()}
            found = {tag: self._best_paths(gain) for tag, gain in gains.items()}
            scores = np.sum([score for score, _ in found.values()], axis=0)
            best = int(scores.argmax())
            paths = {tag: path[best] for tag, (_, path) in found.items()}
            chosen = {tag: path[self._tick] == self._track for tag, path in paths.items()}
            if not len(samples := self._samples(chosen, self._shifts[best])):
                return None
            plain, everything = PlainFit(self._site, samples), np.ones(len(samples), bool)
            lines = plain.fit(everything, np.ones(plain.size, bool), alike=5.0)
            sigma = plain.sigmas(plain.residuals(lines), everything)
        return Match(float(self._shifts[best] * TICK_S), paths, self._start_s, scores)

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

    def _samples(self, chosen: dict[str, np.ndarray], shift: int) -> Samples:
        xy, values = [np.zeros((0, 2))], [np.zeros((0, len(self._angles)))]
        for name, tag in self._tags.items():
            sightings, rows = self._rows(tag, shift)
            xy.append(self._xy_m[sightings[kept := chosen[name][sightings]]])
            values.append(tag.values[rows[kept]])
        row, anchor = np.nonzero(np.isfinite(table := np.vstack(values)))
        return Samples.unfolded(np.vstack(xy)[row], anchor, table[row, anchor])

    def _first_guess(self, samples: Samples) -> tuple[Lines, np.ndarray]:
        """From everyone in sight alike: one path loss for all anchors, no bias, and each one's own heading."""
        plain, everything = PlainFit(self._site, samples), np.ones(len(samples), bool)
        lines, rss = plain.fit(everything, np.ones(plain.size, bool)), plain.kinds == "rss"
        lines.level[~self._angles], lines.gain[rss] = 0, USUAL_EXPONENT
        if (rows := rss[samples.anchor]).any():
            lines.level[rss] = np.median(plain.residuals(lines)[rows])
        return lines, plain.sigmas(plain.residuals(lines), everything)

    def _gains(self, tag: _Tag, lines: Lines, sigma: np.ndarray) -> np.ndarray:
        """(shifts, sightings): the log of how much better each explains the readings than the whole floor."""

        def scores(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
            errors = values - (lines.level + lines.gain * basis)
            errors[..., self._angles] = wrapped(errors[..., self._angles])
            return -3 * STRENGTH * np.nansum(np.log1p((errors / sigma) ** 2 / 5), axis=-1)  # Student-t

        anywhere = np.array(
            [logsumexp(scores(row, self._floor), b=1 / len(self._floor)) for row in tag.values]
        )
        gains = np.zeros((len(self._shifts), len(self._tick)), np.float32)
        for gain, shift in zip(gains, self._shifts, strict=True):
            sightings, rows = self._rows(tag, shift)
            gain[sightings] = scores(tag.values[rows], self._basis[sightings]) - anywhere[rows]
        return gains

    def _best_paths(self, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Viterbi's, for each shift: its score, and the track at each tick. The last state is UNSEEN."""
        shifts, ticks = np.arange(len(gains)), np.unique(self._tick[gains.any(axis=0)])
        score, history = np.zeros((len(gains), self._tracks + 1), np.float32), []
        for first, end in zip(*self._tick.searchsorted([ticks, ticks + 1]), strict=True):
            switched = score.max(axis=1, keepdims=True) - SWITCH_COST
            history.append((score.argmax(axis=1), score < switched))
            score = np.maximum(score, switched)
            score[:, self._track[first:end]] += gains[:, first:end]
        paths, state = np.full((len(gains), self._count), self._tracks), score.argmax(axis=1)
        for tick, (leader, switches) in zip(ticks[::-1], history[::-1], strict=True):
            paths[:, tick] = state
            state = np.where(switches[shifts, state], leader, state)
        return score.max(axis=1), np.where(paths == self._tracks, UNSEEN, paths)


def along(track: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """A track's places (n, 2) at these times; NaN where it was not in sight."""
    xy = np.column_stack([np.interp(time_s, track[:, 0], axis, np.nan, np.nan) for axis in track.T[1:]])
    xy[np.diff(track[:, 0])[track[1:-1, 0].searchsorted(time_s)] > HIDDEN_S] = np.nan
    return xy
