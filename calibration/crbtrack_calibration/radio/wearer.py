"""Which of a camera's anonymous tracks wore each tag, and by how much the two clocks differ.

The radio's values are not known yet, so they are fitted to the chosen tracks, and the tracks chosen again.
A track's score is its log-likelihood ratio against a wearer who walks unseen.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from crbtrack.radio.anchors import model_of
from crbtrack.radio.averaging import mean_along, path_times_s
from crbtrack.radio.filtering.observations import channel_means
from crbtrack.radio.kinds import MOST_LOSS_DB
from crbtrack.radio.models import MeasurementModel
from crbtrack.radio.readings import Readings
from crbtrack.site import Site
from crbtrack_calibration.radio.free_walker import FreeWalker
from crbtrack_calibration.radio.partitions import loss_along
from crbtrack_calibration.radio.plain_fit import USUAL_EXPONENT, Lines, PlainFit, bare, wrapped
from crbtrack_calibration.radio.samples import SHARED_S, Samples, groups, new_share
from crbtrack_calibration.radio.track_paths import behind, best_paths, switch_costs

TICK_S = 0.25  # a walker moves about 0.3 m in this time
ROUNDS = 3
FEWEST_PER_ANCHOR = 8
FIRST_STRENGTH = 0.3  # of a tick's evidence, until the errors show how much of it successive ticks share
MISFITS, MISFIT_TICKS = 1.25 ** np.arange(-1, 8), 200  # the factors that are tried, and on how many ticks
RIVAL_S, FARTHEST_S, RIVAL_STEP_S = 3.0, 120.0, 1.0  # the offsets that the best one is compared with
PEAK_S = 10.0  # a nearer one is the same walk with a worse clock, so it is a rival only if it is better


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
    """The size of the errors along the tracks, over their size along whatever path suits the readings."""


class _Radio(NamedTuple):
    lines: Lines
    sigma: np.ndarray
    strength: float
    """The share of each tick's evidence that is new."""


class _Tag(NamedTuple):
    ticks: np.ndarray
    values: np.ndarray
    """Means (ticks, anchors), with NaN for those not heard."""


def _terms(site: Site, geometry: MeasurementModel, path_m: np.ndarray) -> np.ndarray:
    """(2, paths, anchors): the basis, and what the walls as they are stated take from a signal strength."""
    loss_db = np.minimum(loss_along(site, path_m, site.anchors), MOST_LOSS_DB)
    return np.array([mean_along(geometry, path_m), loss_db * [a.kind == "rss" for a in site.anchors]])


def _suffice(samples: Samples) -> bool:
    """With only a few readings from each anchor, the radio could be fitted to anyone."""
    return len(samples) >= FEWEST_PER_ANCHOR * len(np.unique(samples.anchor))


def _likeliest(scores: np.ndarray) -> float:
    """The least factor that is about as likely as any, from the log-likelihoods of MISFITS."""
    factors = np.linspace(MISFITS[0], MISFITS[-1], 200)
    curve = CubicSpline(MISFITS, scores)(factors)
    return float(factors[np.argmax(curve > curve.max() - 2)])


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
        self._costs = switch_costs(paths[:, :, -1], round(1 / TICK_S))
        geometry = model_of(
            [bare(anchor) for anchor in site.anchors], site.tag_height_m, site.sheet, is_open=True
        )
        self._terms = np.where(
            self._averages, _terms(site, geometry, self._path_m), _terms(site, geometry, self._path_m[:, -1:])
        )
        self._walker = FreeWalker(site.area, TICK_S)
        self._floor = _terms(site, geometry, self._walker.nodes_m[:, None])
        heard = readings.between(self._start_s - FARTHEST_S, times_s[-1] + FARTHEST_S)
        plain = Site(anchors=site.anchors, own_model=geometry)
        self._tags = {tag: self._ticked(plain, rows) for tag, rows in heard.by_tag()}

    def match(self) -> Match | None:
        """None if no tag's readings fit anyone in sight."""
        chosen = self._paired({tag: np.ones(len(self._tick), bool) for tag in self._tags}, 0)
        if not chosen:
            return None
        radio = self._first_guess(self._samples(chosen))
        for done in range(ROUNDS + 1):
            # A free walker would stray to make up for a poor guess, so at first the rival has no memory.
            rival_of = self._unseen if done >= ROUNDS - 1 else self._anywhere
            unseen = {name: rival_of(tag, radio) for name, tag in self._tags.items()}
            score, shift, paths = self._best_of(self._shifts, radio, unseen)
            chosen = self._paired(
                {tag: path[self._tick] == self._track for tag, path in paths.items()}, shift
            )
            if not chosen or not _suffice(samples := self._samples(chosen)):
                return None
            if done < ROUNDS:
                radio = self._fit(samples)
        apart = np.rint(np.arange(RIVAL_S, FARTHEST_S, RIVAL_STEP_S) / TICK_S).astype(int)
        rivals = shift + np.append(-apart, apart)
        is_near = np.abs(rivals - shift) * TICK_S < PEAK_S
        near, far = (self._best_of(rivals[rows], radio, unseen) for rows in (is_near, ~is_near))
        rival, rival_shift, _ = near if near[0] > max(score, far[0]) else far
        misfit = self._misfit(*max(chosen, key=lambda pair: len(pair[0])), radio)
        return Match(shift * TICK_S, paths, self._start_s, score - rival, rival_shift * TICK_S, misfit)

    def _best_of(
        self, shifts: np.ndarray, radio: _Radio, unseen: dict[str, np.ndarray]
    ) -> tuple[float, int, dict[str, np.ndarray]]:
        """The best shift's score, the shift, and each tag's path at it."""
        found = {
            name: best_paths(
                self._gains(tag, shifts, radio, unseen[name]), self._tick, self._track, self._costs
            )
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

    def _paired(self, chosen: dict[str, np.ndarray], shift: int) -> list[tuple[np.ndarray, _Tag]]:
        """For each tag that was heard at any of its chosen sightings: those, and what was heard then."""
        pairs = []
        for name, tag in self._tags.items():
            sightings, rows = self._rows(tag, shift)
            if (kept := chosen[name][sightings]).any():
                pairs.append((sightings[kept], _Tag(tag.ticks[rows[kept]], tag.values[rows[kept]])))
        return pairs

    def _samples(self, pairs: list[tuple[np.ndarray, _Tag]]) -> Samples:
        """Each stretch is one tag's readings for `SHARED_S`."""
        path_m = self._path_m[np.concatenate([sightings for sightings, _ in pairs])]
        values = np.vstack([tag.values for _, tag in pairs])
        wearer = np.repeat(np.arange(len(pairs)), [len(tag.ticks) for _, tag in pairs])
        stretch = groups(wearer, np.concatenate([tag.ticks for _, tag in pairs]) * TICK_S // SHARED_S)
        row, anchor = np.nonzero(np.isfinite(values))
        paths = np.where(self._averages[anchor, None, None], path_m[row], path_m[row, -1:])
        return replace(Samples.unfolded(paths, anchor, values[row, anchor]), stretch=stretch[row])

    def _fit(self, samples: Samples) -> _Radio:
        plain = PlainFit(self._site, samples)
        lines, sigma = plain.quick_fit()
        errors = plain.residuals(lines) / sigma[samples.anchor]
        return _Radio(lines, sigma, new_share(errors, groups(samples.stretch, samples.anchor)))

    def _first_guess(self, samples: Samples) -> _Radio:
        """From everyone in sight: one path loss for all anchors, no bias, and each one's own heading."""
        plain = PlainFit(self._site, samples)
        lines, rss = plain.quick_fit()[0], plain.kinds == "rss"
        lines.level[~self._angles], lines.gain[rss] = 0, USUAL_EXPONENT
        if (rows := rss[samples.anchor]).any():
            lines.level[rss] = np.median(plain.residuals(lines)[rows])
        return _Radio(lines, plain.sigmas(plain.residuals(lines)), FIRST_STRENGTH)

    def _anywhere(self, tag: _Tag, radio: _Radio) -> np.ndarray:
        """Each tick's log-likelihood if the wearer may be anywhere at all."""
        scores = self._on_floor(tag, radio)
        return logsumexp(scores, axis=1, b=1 / scores.shape[1])

    def _unseen(self, tag: _Tag, radio: _Radio) -> np.ndarray:
        """The same if they walk unseen."""
        return self._walker.predictive(tag.ticks, self._on_floor(tag, radio))

    def _on_floor(self, tag: _Tag, radio: _Radio) -> np.ndarray:
        return np.array([self._scores(row, self._floor, radio) for row in tag.values])

    def _gains(self, tag: _Tag, shifts: np.ndarray, radio: _Radio, unseen: np.ndarray) -> np.ndarray:
        """(shifts, sightings): the log of how much better each explains the readings than nobody in sight."""
        gains = np.zeros((len(shifts), len(self._tick)), np.float32)
        for gain, shift in zip(gains, shifts, strict=True):
            sightings, rows = self._rows(tag, shift)
            gain[sightings] = self._scores(tag.values[rows], self._terms[:, sightings], radio) - unseen[rows]
        return gains

    def _scores(self, values: np.ndarray, terms: np.ndarray, radio: _Radio) -> np.ndarray:
        errors = values - (radio.lines.level + radio.lines.gain * terms[0] - terms[1])
        errors[..., self._angles] = wrapped(errors[..., self._angles])
        return -3 * radio.strength * np.nansum(np.log1p((errors / radio.sigma) ** 2 / 5), -1)  # Student-t

    def _misfit(self, sightings: np.ndarray, heard: _Tag, radio: _Radio) -> float:
        """The likeliest sigma along these sightings, over a free walker's.

        That walker's path is summed over, not chosen, so a few readings a second cannot flatter it.
        """
        if self._averages.any():  # it could follow the errors of running means
            return 1.0
        sightings, heard = sightings[:MISFIT_TICKS], _Tag(*(column[:MISFIT_TICKS] for column in heard))
        tried = [_Radio(radio.lines, radio.sigma / factor, 1.0) for factor in MISFITS]
        seen = [self._scores(heard.values, self._terms[:, sightings], one).sum() for one in tried]
        free = [self._unseen(heard, one).sum() for one in tried]
        narrower = np.isfinite(heard.values).sum() * np.log(MISFITS)
        return _likeliest(free + narrower) / _likeliest(seen + narrower)
