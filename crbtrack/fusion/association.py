"""One tag's association posterior: a weight on each target in sight, and particles for everywhere else."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.fusion.association_likelihood import NO_ERROR, Candidates, correct_bank, fit_targets
from crbtrack.fusion.places import Places
from crbtrack.fusion.radio_track import RadioTrack
from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.likelihood import Evidence, Fit
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.readings import Heard, joined
from crbtrack.target import PERSON_HEIGHT_M, STROLLING_M_S

PARTICLES = 300
LEAST = 1e-7  # of a weight: a lesser target is dropped, and the particles keep this much
HEAR_EVERY_S = ((0.4, 0.09), (0.03, 0.25), (-math.inf, 0.8))  # by the doubt about the likeliest target
BATCH_SLACK = 1.4  # frames make a batch a little longer than that, and it is still weighed as one
PRECISE_M = 0.3  # radio that is this good alone, such as UWB, steadies a box, and is always heard at once
HEIGHT_MEMORY_S = 2.0  # so that a moment on the wrong person does not change a wearer's height
SETTLED = 0.97  # the chance from which a wearer in plain view needs no radio track beside them
# With so few particles in view, a tag among many pauses so much longer: from one reading to the next at 1 Hz.
UNWATCHED, UNWATCHED_PAUSES = 0.1, 1.6
WEARER_CHANCE = 0.9  # from which readings also say where a target stands, and teach the site's errors


class TagAssociation:
    """`joint[i, j]` is the chance that the tag was on hypothesis i at `begin_step`, and is on j now.

    Hypothesis 0 is the particles, and 1 + k is `targets[k]`. Only smoothing needs the origins.
    """

    def __init__(
        self, monitor: SiteMonitor, radio_monitor: SiteMonitor, tag: str, first: Heard | float
    ) -> None:
        """`first` is the first readings or, if the user has shown the wearer before any, that time."""
        self.tag, self._monitor = tag, monitor
        self.radio, self._is_heard = RadioFilter(monitor, tag, first, PARTICLES), not isinstance(first, float)
        self.targets: list[int] = []
        self.joint = np.ones((1, 1))
        self._columns = np.zeros((len(NO_ERROR) + self.radio.likelihood.states.first, 0), np.float32)
        self.waiting: list[Heard] = []
        self._heard_s, self._is_precise = -math.inf, False
        self.released_s = self.claimed_s = self.proposed_s = self.radio.particles.time_s
        self.is_new, self.was_shown = True, False
        self.was_carried = False
        """It seemed to go with someone. One that has only ever been beside them may be lying on a desk."""
        self.has_left = False
        """The wearer left every view, and the tag is unheard since: looks alone cannot bring it back."""
        self.estimate: Estimate | None = None
        """Of the particles, when it was last needed."""
        self._estimated: tuple[np.ndarray | None, float] = None, -math.inf
        self.radio_track = RadioTrack(radio_monitor, tag, monitor.effort)
        self.height_m = PERSON_HEIGHT_M
        """Of the wearer, as cameras have lately seen them."""
        self.in_view = 1.0
        """The share of the particles' weight that a camera watches."""

    @property
    def errors(self) -> np.ndarray:
        """The radio likelihood's, with a column for each target."""
        return self._columns[len(NO_ERROR) :]

    @property
    def chances(self) -> np.ndarray:
        """Of each hypothesis."""
        return self.joint[0].copy() if len(self.joint) == 1 else self.joint.sum(axis=0)

    @property
    def weights(self) -> np.ndarray:
        return self.chances[1:]

    @property
    def unseen(self) -> float:
        return self.joint.item(0) if len(self.joint) == 1 else float(self.joint[:, 0].sum())

    def likeliest_m(self, bank: TrackBank) -> np.ndarray:
        """Roughly, and by this tag's evidence alone."""
        if self.unseen < 0.5:
            return bank.mean[bank.rows[self.targets[self.weights.argmax()]], XY]
        return self._unseen_m

    @property
    def _unseen_m(self) -> np.ndarray:
        return self.estimate.likeliest.mean[XY] if self.estimate else self.radio.particles.middle_m

    @property
    def is_unwatched(self) -> bool:
        return self.in_view < UNWATCHED

    @property
    def pause_s(self) -> float:
        return self._monitor.effort.pause_s * (UNWATCHED_PAUSES if self.is_unwatched else 1)

    def renew_estimate(self, time_s: float) -> None:
        """Within `pause_s` of the last, only if the particles have moved since."""
        state, last_s = self._estimated
        if not self.estimate or time_s - last_s >= self.pause_s or state is not self.radio.particles.state:
            self.estimate = self.radio.estimate(time_s)
            self._estimated = self.radio.particles.state, time_s

    def note_height(self, height_m: float, elapsed_s: float) -> None:
        self.height_m += (height_m - self.height_m) * min(elapsed_s / HEIGHT_MEMORY_S, 1)

    def begin_step(self) -> None:
        self.joint = np.diag(self.joint.sum(axis=0))

    def reweigh(self, ratios: np.ndarray, particles_ratio: float) -> None:
        """The targets' half of Bayes' rule, when the radio filter has done the particles'."""
        self.joint *= np.concatenate(((particles_ratio,), ratios))

    def weigh(self, ratios: np.ndarray) -> None:
        """By evidence that concerns only the targets."""
        self.joint[:, 1:] *= ratios
        self._normalise()

    def settle_on(self, target: int) -> None:
        """The user has shown the wearer."""
        is_new, (column,) = target not in self.targets, self._columns_of([target])
        if is_new:
            self._columns[:, [column]] = self._blank(1)
        origins = self.joint[:, 1 + column] + 1e-6 * self.joint.sum(axis=1)
        self.joint *= LEAST
        self.joint[:, 1 + column], self._columns[: len(NO_ERROR), column] = origins / origins.sum(), NO_ERROR
        self._is_precise = True  # one box says little of their distance
        self.has_left, self.is_new, self.was_shown = False, False, True
        self.was_carried = True
        self._normalise()

    def queue(self, rows: Heard) -> None:
        if not self._is_heard:
            self.radio, self._is_heard = RadioFilter(self._monitor, self.tag, rows, PARTICLES), True
            self._columns = self._blank(len(self.targets))
            self._normalise()
        self.waiting.append(rows)
        self.radio_track.hear(rows)

    def hear(self, bank: TrackBank, places: Places) -> None:
        """Weigh each hypothesis by the queued readings, if they are due."""
        if not self.waiting:
            return
        doubt = 1.0 if self._is_precise else 1 - max(self.weights.tolist(), default=0)
        every_s = next(seconds for least, seconds in HEAR_EVERY_S if doubt >= least)
        if bank.time_s - self._heard_s < every_s:
            return
        if self.targets:
            rows = np.array([bank.rows[id_] for id_ in self.targets])
            self._candidates = Candidates.of(bank.time_s, places, rows)
            if not self.was_carried:
                self.was_carried = self.weights @ (self._candidates.pace_m_s > STROLLING_M_S) > 0.5
        self.radio.hear(joined(self.tag, self.waiting), self, BATCH_SLACK * every_s)
        self.waiting, self._heard_s, self.has_left = [], bank.time_s, False
        if not self.targets:  # the filter may have gained slots
            self._columns = np.zeros((len(NO_ERROR) + len(self.radio.particles.errors), 0), np.float32)
        self._normalise()
        self._is_precise = self.radio.likelihood.known.precision_m < PRECISE_M
        if max(self.weights.tolist(), default=0) > WEARER_CHANCE:
            self._correct(bank, places, int(self.weights.argmax()))

    def review_radio_track(
        self, bank: TrackBank, chances: Mapping[int, float], confused: Collection[int]
    ) -> None:
        """It is needed unless the wearer is known, in sight and clear of others."""
        if not self._is_heard:  # which kind of readings it gives is not yet known
            return
        best = max(chances, key=chances.__getitem__, default=None)
        row, is_needed = None, self.estimate is not None
        if best is not None and chances[best] > 0.5:
            row = bank.rows[best]
            is_needed = chances[best] <= SETTLED or best in confused or not bank.targets[row].is_seen
        if self.radio_track.is_due(self.radio, bank.time_s, is_needed):
            xy_m = self._unseen_m if row is None else bank.mean[row, XY]
            self.radio_track.review(self.radio, xy_m, bank.time_s)

    def fit(self, evidence: Evidence) -> tuple[Fit, np.ndarray, np.ndarray]:
        likelihood, candidates = self.radio.likelihood, self._candidates
        self._columns = likelihood.states.opened(self._columns, evidence.slots, len(NO_ERROR))
        errors, misplaced = self.errors, self._columns[: len(NO_ERROR)]
        self._last_fit = fit_targets(likelihood, evidence, candidates, errors, misplaced)
        fit = self._last_fit.fit
        weights = self.weights
        if weights[best := weights.argmax()] > WEARER_CHANCE:
            state, facing = candidates.state[best], candidates.facing[best]
            likelihood.learnt.learn(evidence, state, facing, fit.residuals[:, best], likelihood.gap_s)
        return fit, errors, candidates.pace_m_s

    def hand_over(self, confusions: Mapping[int, list[tuple[int, float]]]) -> None:
        """Let the tag pass between targets that a camera may have confused, and on to their successors."""
        if self.has_left or confusions.keys().isdisjoint(self.targets):
            return
        moves = [
            (column, *move) for column, id_ in enumerate(self.targets) for move in confusions.get(id_, ())
        ]
        columns = self._columns_of([new for _, new, _ in moves]).tolist()
        flow = np.zeros((len(self.targets),) * 2)
        for (source, _, chance), column in zip(moves, columns, strict=True):
            flow[source, column] += chance
        leaving = flow.sum(axis=1)
        flow /= np.maximum(leaving, 1)[:, None]
        passed, carried = self.joint[:, 1:] @ flow, self.errors * self.weights @ flow
        self.joint[:, 1:] *= np.maximum(1 - leaving, 0)
        _gain(self.joint, self._columns, np.arange(len(flow)), passed, carried.astype(np.float32))

    def take_from_particles(
        self, targets: list[int], weights: np.ndarray, errors: np.ndarray | None = None
    ) -> None:
        """Give targets these weights, when the particles' own have been changed to match.

        `errors` are those that each weight brings with it, times that weight.
        """
        kept, origins = (weights > LEAST / 10).nonzero()[0], self.joint[:, 0] / self.unseen
        if len(kept):
            gains = weights[kept]
            errors = self._blank(len(kept))[len(NO_ERROR) :] * gains if errors is None else errors[:, kept]
            columns = self._columns_of([targets[index] for index in kept.tolist()])
            carried = np.ascontiguousarray(errors, np.float32)
            _gain(self.joint, self._columns, columns, origins[:, None] * gains, carried)
        self.joint[:, 0] = origins * self.radio.particles.weights.sum()
        self._normalise()

    def give_to_particles(self, shares: np.ndarray) -> None:
        """A share of each target's weight. One that gives all is no longer a hypothesis."""
        self.joint[:, 0] += self.joint[:, 1:] @ shares
        self.joint[:, 1:] *= 1 - shares
        self._normalise()

    def _correct(self, bank: TrackBank, places: Places, column: int) -> None:
        row, misplaced = bank.rows[self.targets[column]], self._columns[: len(NO_ERROR), column]
        self._is_precise |= correct_bank(bank, row, places.covariance[row], self._last_fit, column, misplaced)

    def _blank(self, count: int) -> np.ndarray:
        return np.vstack(
            [np.outer(NO_ERROR, np.ones(count)), self.radio.likelihood.states.prior(count)]
        ).astype(np.float32)

    def _columns_of(self, targets: Sequence[int]) -> np.ndarray:
        """Those that are not yet hypotheses are added, with no weight, and so with errors of no account."""
        if new := [id_ for id_ in dict.fromkeys(targets) if id_ not in self.targets]:
            self.targets = self.targets + new
            self.joint, self._columns = _widened(self.joint, len(new)), _widened(self._columns, len(new))
        return np.array([self.targets.index(id_) for id_ in targets], int)

    def _normalise(self) -> None:
        kept = _normalise(self.joint, self.radio.particles.weights)
        if len(kept) <= len(self.targets):
            columns = kept[1:] - 1
            self.targets = [self.targets[column] for column in columns.tolist()]
            self.joint, self._columns = self.joint.take(kept, axis=1), self._columns.take(columns, axis=1)


def _widened(table: np.ndarray, more: int) -> np.ndarray:
    return np.concatenate([table, np.zeros((len(table), more), table.dtype)], axis=1)


@kernel
def _gain(
    joint: np.ndarray, errors: np.ndarray, columns: np.ndarray, gains: np.ndarray, carried: np.ndarray
) -> None:
    """Add weight (origins, k) to these targets. `carried` is the radio's errors that it brings, times it."""
    for k in range(len(columns)):
        column, before, gain = columns[k], 1e-200, 0.0
        for origin in range(len(joint)):
            before, gain = before + joint[origin, 1 + column], gain + gains[origin, k]
            joint[origin, 1 + column] += gains[origin, k]
        for row in range(len(errors)):
            brought = NO_ERROR[row] * gain if row < len(NO_ERROR) else carried[row - len(NO_ERROR), k]
            errors[row, column] = (errors[row, column] * before + brought) / (before + gain)


@kernel
def _normalise(joint: np.ndarray, particles: np.ndarray) -> np.ndarray:
    """Scale the weights to 1, and the particles' own to their share. Returns the hypotheses worth keeping."""
    sums, kept, count, total = np.zeros(joint.shape[1]), np.empty(joint.shape[1], np.intp), 0, 0.0
    for origin in range(len(joint)):
        for column in range(len(sums)):
            sums[column] += joint[origin, column]
            total += joint[origin, column]
    for column in range(len(sums)):
        for origin in range(len(joint)):
            joint[origin, column] /= total
        kept[count] = column
        count += column == 0 or sums[column] / total > LEAST / 10
    unseen, own = max(sums[0] / total, LEAST), 0.0
    joint[0, 0] += unseen - sums[0] / total
    for n in range(len(particles)):
        own += particles[n]
    for n in range(len(particles)):
        particles[n] *= unseen / own
    return kept[:count]
