"""One tag's association posterior: a weight on each target in sight, and particles for everywhere else."""

import math
from collections.abc import Sequence

import numpy as np

from crbtrack.fusion.association_likelihood import NO_ERROR, Candidates, fit_targets
from crbtrack.fusion.registration import Places
from crbtrack.fusion.track_bank import XY, Target, TrackBank
from crbtrack.geometry.floor import confine
from crbtrack.geometry.gaussians import as_measurement
from crbtrack.radio.filtering.estimate import Estimate
from crbtrack.radio.filtering.filter import RadioFilter
from crbtrack.radio.filtering.likelihood import Evidence, Fit
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.filtering.particles import BRISK, PARKED, STILL, USUAL, Samples
from crbtrack.radio.readings import Heard, joined
from crbtrack.target import HIDDEN_S

PARTICLES = 300
LEAST = 1e-7  # of a weight: a lesser target is dropped, and the particles keep this much
DOUBT_PER_S, HIDDEN_DOUBT_PER_S = (
    0.002,
    0.15,
)  # that a target stops being the wearer unnoticed: in sight, and not
NAMED_DOUBT_PER_S = 2e-4  # the same under a user's own id, whose swaps its front end reports
RELEASED, WORTH_RELEASING = 100, 0.05  # particles made for such weight, if it is this share of theirs
RELEASE_EVERY_S = 0.8  # as often as a settled tag is heard
RELEASED_MODES = np.repeat([USUAL, BRISK, STILL, PARKED], [45, 30, 15, 10])
HEAR_EVERY_S = ((0.4, 0.09), (0.03, 0.25), (-math.inf, 0.8))  # by the doubt about the likeliest target
BATCH_SLACK = 1.4  # frames make a batch a little longer than that, and it is still weighed as one
PRECISE_M = 0.3  # radio that is this good alone, such as UWB, steadies a box, and is always heard at once
WEARER_CHANCE = 0.9  # from which readings also say where a target stands, and teach the site's errors
LEAST_TOLD, MUCH_TOLD = 0.999, 0.6
CLAIM_PER_S, CLAIM_REACH_M = 5.0, 0.3  # how fast particles pass to a target in sight, and from how far
KEEPER, SLOW = 3.0, 0.6
MISSED_PER_S = 0.8  # how fast a wearer is ruled out of an empty patch of floor in plain view
PARKED_BIRTH = 0.02  # someone who is newly found may have been standing there all along
UNSEEN_IN_VIEW = 0.15  # of the people in view, on no target


class TagAssociation:
    """`joint[i, j]` is the chance that the tag was on hypothesis i at `begin_step`, and is on j now.

    Hypothesis 0 is the particles, and 1 + k is `targets[k]`. Only smoothing needs the origins.
    """

    def __init__(self, monitor: SiteMonitor, tag: str, first: Heard | float) -> None:
        """`first` is the first readings or, if the user has shown the wearer before any, that time."""
        self.tag, self._monitor = tag, monitor
        self.radio, self._is_heard = RadioFilter(monitor, tag, first, PARTICLES), not isinstance(first, float)
        self.targets: list[int] = []
        self.joint = np.ones((1, 1))
        self._columns = np.zeros((self.radio.likelihood.size + len(NO_ERROR), 0), np.float32)
        self._waiting: list[Heard] = []
        self._heard_s, self._released_s = -math.inf, self.radio.particles.time_s
        self._is_precise = self.has_left = False
        """The wearer left every view, and the tag is unheard since: looks alone cannot bring it back."""
        self.estimate: Estimate | None = None
        """Of the particles, when it was last needed."""
        self.claimed_s, self.is_new, self.in_view = self.radio.particles.time_s, True, 1.0

    @property
    def weights(self) -> np.ndarray:
        return self.joint[:, 1:].sum(axis=0)

    @property
    def unseen(self) -> float:
        return float(self.joint[:, 0].sum())

    def begin_step(self) -> None:
        self.joint = np.diag(self.joint.sum(axis=0))

    def reweigh(self, ratios: np.ndarray, particles_ratio: float) -> None:
        """The targets' half of Bayes' rule, when the radio filter has done the particles'."""
        self.joint *= np.append(particles_ratio, ratios)

    def weigh(self, ratios: np.ndarray) -> None:
        """By evidence that concerns only the targets."""
        self.joint[:, 1:] *= ratios
        self._normalise()

    def settle_on(self, target: int) -> None:
        """The user has shown the wearer."""
        (column,) = self._columns_of([target])
        origins = self.joint[:, 1 + column] + 1e-6 * self.joint.sum(axis=1)
        self.joint *= LEAST
        self.joint[:, 1 + column], self._columns[-len(NO_ERROR) :, column] = origins / origins.sum(), NO_ERROR
        self._is_precise, self.has_left, self.is_new = (
            True,
            False,
            False,
        )  # one box says little of their distance
        self._normalise()

    def queue(self, rows: Heard) -> None:
        if not self._is_heard:
            self.radio, self._is_heard = RadioFilter(self._monitor, self.tag, rows, PARTICLES), True
            self._columns = self._blank(len(self.targets))
            self._normalise()
        self._waiting.append(rows)

    def hear(self, bank: TrackBank, places: Places) -> None:
        """Weigh each hypothesis by the queued readings, if they are due."""
        doubt = 1.0 if self._is_precise else 1 - self.weights.max(initial=0)
        every_s = next(seconds for least, seconds in HEAR_EVERY_S if doubt >= least)
        if not self._waiting or bank.time_s - self._heard_s < every_s:
            return
        rows = [bank.rows[id_] for id_ in self.targets]
        facing = np.reshape([bank.targets[row].facing for row in rows], (-1, 2))
        self._candidates = Candidates(
            bank.time_s,
            places.state[rows],
            np.linalg.cholesky(places.covariance[rows]),
            facing,
            places.lead_s[rows],
        )
        self.radio.hear(joined(self.tag, self._waiting), self, BATCH_SLACK * every_s)
        self._waiting, self._heard_s, self.has_left = [], bank.time_s, False
        self._normalise()
        self._is_precise = self.radio.likelihood.known.precision_m < PRECISE_M
        if self.weights.max(initial=0) > WEARER_CHANCE:
            self._correct(bank, places, int(self.weights.argmax()))

    def fit(self, evidence: Evidence) -> tuple[Fit, np.ndarray, np.ndarray]:
        likelihood, candidates = self.radio.likelihood, self._candidates
        errors, misplaced = self._columns[: likelihood.size], self._columns[likelihood.size :]
        self._last_fit = fit_targets(likelihood, evidence, candidates, errors, misplaced)
        fit = self._last_fit[2]
        if self.weights[best := self.weights.argmax()] > WEARER_CHANCE:
            state, facing = candidates.state[best], candidates.facing[best]
            likelihood.learnt.learn(evidence, state, facing, fit.residuals[:, best], likelihood.gap_s)
        return fit, errors, np.hypot(*candidates.state[:, 2:].T)

    def hand_over(self, confusions: Sequence[tuple[int, int, float]]) -> None:
        """Let the tag pass between targets that a camera may have confused, and on to their successors."""
        own = {id_: column for column, id_ in enumerate(self.targets)}
        moves = [(own[old], new, chance) for old, new, chance in confusions if old in own]
        if not moves or self.has_left:
            return
        sources, news, chances = zip(*moves, strict=True)
        columns = self._columns_of(news)
        flow = np.zeros((len(self.targets),) * 2)
        np.add.at(flow, (list(sources), columns), chances)
        flow /= np.maximum(flow.sum(axis=1, keepdims=True), 1)
        weights, passed = self.weights, self.joint[:, 1:] @ flow
        carried = self._columns * weights @ flow
        carried[-len(NO_ERROR) :] = np.outer(NO_ERROR, weights @ flow)
        self.joint[:, 1:] *= 1 - flow.sum(axis=1)
        self._gain(np.arange(len(self.targets)), passed, carried)

    def meet(self, targets: Sequence[int], watched: np.ndarray, people_per_m2: float) -> None:
        """A new tag is as likely to be on any one person as on another. `watched` is a mask of the particles."""
        particles, area_m2, self.is_new = self.radio.particles, self.radio.particles.area.area, False
        worn = particles.mode != PARKED
        share = particles.weights[worn].sum()
        people = np.where(watched, UNSEEN_IN_VIEW, 1) * people_per_m2 * area_m2
        total = len(targets) + particles.weights[worn] @ people[worn] / share
        particles.reweigh(np.where(worn, people / total, 1))
        columns = self._columns_of(targets)
        self.joint[0, 0], self.joint[0, 1 + columns] = particles.weights.sum(), share / total
        self._normalise()

    def release(self, bank: TrackBank, places: Places, over: np.ndarray, left: np.ndarray) -> None:
        """Give the particles all of the weight of targets that are `over`, and a little of the rest's."""
        rows, elapsed_s = (
            [bank.rows[id_] for id_ in self.targets],
            min(bank.time_s - self._released_s, HIDDEN_S),
        )
        if not (rows and (over[rows].any() or elapsed_s >= RELEASE_EVERY_S)):
            return
        weights, self._released_s = self.weights, bank.time_s
        rates = [_doubt_per_s(bank.targets[row]) for row in rows]
        doubt = np.where(over[rows], 1, -np.expm1(-elapsed_s * np.array(rates)))
        lost, particles = weights * doubt, self.radio.particles
        self.has_left |= bool(weights @ left[rows] > 0.5)
        if lost.sum() > WORTH_RELEASING * self.unseen:
            particles.predict(bank.time_s)
            particles.add(self._samples(bank, places, rows, lost))
        self.joint[:, 0] += self.joint[:, 1:] @ doubt
        self.joint[:, 1:] *= 1 - doubt
        self._normalise(~over[rows])

    def claim(
        self, bank: TrackBank, places: Places, births: np.ndarray, watched: np.ndarray, is_heard: bool
    ) -> None:
        """Move probability from the particles to the targets among them, and doubt the rest that is in view.

        `births` has, for each target, the floor that one newcomer stands for. `watched` masks the particles.
        """
        particles, elapsed_s, self.claimed_s = self.radio.particles, bank.time_s - self.claimed_s, bank.time_s
        worn, stays = particles.mode != PARKED, np.ones(len(particles.mode))
        seen = np.array([target.is_seen for target in bank.targets], bool)
        low, high = (
            particles.xy_m.min(axis=0) - 2 * CLAIM_REACH_M,
            particles.xy_m.max(axis=0) + 2 * CLAIM_REACH_M,
        )
        rows = np.flatnonzero(seen & ((places.state[:, :2] > low) & (places.state[:, :2] < high)).all(axis=1))
        if len(rows) and is_heard and not self.has_left:
            reach = CLAIM_REACH_M**2 + particles.blur_m() ** 2 @ particles.weights / particles.weights.sum()
            spread = places.covariance[rows] + reach * np.eye(2)
            density = _densities(particles.state[:2], places.state[rows, :2], spread)
            own = dict(zip(self.targets, self.weights.tolist(), strict=True))
            stays_by = np.array([min(KEEPER * own.get(bank.targets[row].id, 0), 1) for row in rows]) * (
                np.hypot(*places.state[rows, 2:].T) < SLOW
            )
            pull = (
                density
                * np.where(worn, 1, stays_by[:, None])
                * (CLAIM_PER_S * math.tau * np.sqrt(np.linalg.det(spread))[:, None] * min(elapsed_s, 1))
            )
            stays = 1 / (1 + pull.sum(axis=0))
            flows = (
                pull * stays + density * births[rows, None] * np.where(worn, 1, PARKED_BIRTH)
            ) * particles.weights
            gained = flows.sum(axis=1)
            rows, flows, gained = rows[kept := gained > LEAST / 10], flows[kept], gained[kept]
            carried = np.vstack([particles.errors @ flows.T, np.outer(NO_ERROR, gained)])
            columns = self._columns_of([bank.targets[row].id for row in rows])
            self._gain(columns, np.outer(self.joint[:, 0] / self.unseen, gained), carried)
        particles.reweigh(stays * np.exp(-MISSED_PER_S * min(elapsed_s, 2) * is_heard * (watched & worn)))
        self.in_view = particles.weights @ watched / particles.weights.sum()
        self.joint[:, 0] *= particles.weights.sum() / self.unseen
        self._normalise()

    def _correct(self, bank: TrackBank, places: Places, column: int) -> None:
        """This target is the wearer, so what the last readings said of their place holds for everyone."""
        (mean, axes, fit), row = self._last_fit, bank.rows[self.targets[column]]
        root, shift, spread = self._candidates.root[column], fit.shift[:, column], fit.spread[column]
        reach = root @ axes[column]
        innovation, noise = as_measurement(
            reach @ reach.T, reach @ shift, reach @ spread @ reach.T, LEAST_TOLD
        )
        place, covariance = bank.mean[row, XY].copy(), bank.covariance[row, XY, XY].copy()
        noise += places.covariance[row] - covariance
        self._is_precise |= bool(np.trace(covariance @ np.linalg.inv(noise)) > MUCH_TOLD)
        bank.update(
            np.array([row]), np.eye(2, bank.size)[None], (innovation + root @ mean[column])[None], noise[None]
        )
        # What the bank has taken up is no longer an error of its own.
        whiten = np.linalg.inv(
            np.linalg.cholesky(places.covariance[row] - covariance + bank.covariance[row, XY, XY])
        )
        misplaced, change = self._columns[-len(NO_ERROR) :, column], whiten @ root
        left = change @ misplaced[2:].reshape(2, 2) @ change.T
        misplaced[:2] = change @ misplaced[:2] - whiten @ (bank.mean[row, XY] - place)
        misplaced[2:] = (left / max(left[0, 0], left[1, 1], 1)).ravel()

    def _samples(self, bank: TrackBank, places: Places, rows: list[int], weights: np.ndarray) -> Samples:
        rng, area = self.radio.rng, self.radio.particles.area
        columns = rng.choice(len(rows), RELEASED, p=weights / weights.sum())
        covariance = bank.covariance[rows, :4, :4]
        covariance[:, :2, :2] = places.covariance[rows]
        draws = np.linalg.cholesky(covariance)[columns] @ rng.standard_normal((RELEASED, 4, 1))
        state = places.state[rows][columns] + draws[..., 0]
        state[:, :2] = confine(area, state[:, :2])
        # A tag that is put down beside someone who stays is still with them.
        walks = np.hypot(*places.state[rows, 2:].T)[columns] > 0.4
        modes = np.where(walks | (RELEASED_MODES != PARKED), RELEASED_MODES, STILL)
        errors = self._columns[: self.radio.likelihood.size, columns]
        return Samples(state.T, modes, errors, np.full(RELEASED, weights.sum() / RELEASED))

    def _blank(self, count: int) -> np.ndarray:
        return np.vstack([self.radio.likelihood.prior(count), np.outer(NO_ERROR, np.ones(count))]).astype(
            np.float32
        )

    def _columns_of(self, targets: Sequence[int]) -> np.ndarray:
        """Those that are not yet hypotheses are added, with no weight."""
        if new := [id_ for id_ in dict.fromkeys(targets) if id_ not in self.targets]:
            self.targets = self.targets + new
            self.joint = np.hstack([self.joint, np.zeros((len(self.joint), len(new)))])
            self._columns = np.hstack([self._columns, self._blank(len(new))])
        return np.array([self.targets.index(id_) for id_ in targets], int)

    def _gain(self, columns: np.ndarray, joint: np.ndarray, carried: np.ndarray) -> None:
        """Add weight to these hypotheses. `carried` is the errors that it brings, times that weight."""
        before = self.weights[columns] + 1e-200
        self._columns[:, columns] = (self._columns[:, columns] * before + carried) / (
            before + joint.sum(axis=0)
        )
        self.joint[:, 1 + columns] += joint

    def _normalise(self, kept: np.ndarray | bool = True) -> None:
        self.joint /= self.joint.sum()
        self.joint[0, 0] += max(LEAST - self.unseen, 0)
        if not (kept := kept & (self.weights > LEAST / 10)).all():
            self.targets = [id_ for id_, stays in zip(self.targets, kept, strict=True) if stays]
            self.joint, self._columns = self.joint[:, np.append(True, kept)], self._columns[:, kept]
        particles = self.radio.particles
        particles.weights *= self.unseen / particles.weights.sum()


def _doubt_per_s(target: Target) -> float:
    if not target.is_seen:
        return HIDDEN_DOUBT_PER_S
    return (
        NAMED_DOUBT_PER_S
        if any(own.source_id is not None for own in target.cameras.values())
        else DOUBT_PER_S
    )


def _densities(points: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Of each Gaussian (k) at each of the points (2, n)."""
    dx, dy = points[0] - means[:, :1], points[1] - means[:, 1:]
    xx, xy, yy = covariances[:, 0, :1], covariances[:, 0, 1:], covariances[:, 1, 1:]
    determinant = xx * yy - xy * xy
    squared = ((yy * dx - 2 * xy * dy) * dx + xx * dy * dy) / determinant
    return np.exp(-np.minimum(squared, 80) / 2) / (math.tau * np.sqrt(determinant))
