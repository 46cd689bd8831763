"""One tag's belief: weights on the people in sight, and a cloud on the floor for everywhere else."""

import math
from functools import partial

import numpy as np
import shapely

from crbtrack.fusion.crowd import MOTION, XY, Crowd
from crbtrack.fusion.estimate import Estimate
from crbtrack.fusion.inbox import joined
from crbtrack.fusion.radio_filter import RadioFilter
from crbtrack.fusion.rivals import Rivals
from crbtrack.geometry.floor import inside
from crbtrack.radio.readings import Heard
from crbtrack.site import Site

LEAST = 1e-9  # no hypothesis is ruled out for good
DOUBT_PER_S = 0.001  # that a person in plain sight stops being the wearer unnoticed
UNSEEN_DOUBT_PER_S = 0.15  # the same while nobody can see them
SETTLED = 0.03  # with less doubt than this, radio is only a check, and is weighed in larger batches
HEAR_EVERY_S = ((0.4, 0.09), (SETTLED, 0.25), (-math.inf, 0.8))  # by the doubt about the likeliest person
SETTLED_CLAIM_EVERY_S, GONE_CLAIM_EVERY_S = 1.5, 0.8
PRECISE_M = 0.3  # radio that is this good alone, such as UWB, steadies a box, and is always heard at once
BATCH_SLACK = 1.4  # frames make a batch a little longer than that, and it is still weighed as one
WORTH_ABSORBING = 0.05  # of the cloud's weight: a smaller gift does not move its particles
CORRECTING_CHANCE = 0.9  # of being the wearer, from which readings also say where a person stands
CLAIM_PER_S = 2.0  # how fast the cloud passes to a person in sight who stands in it
FIRST_CLAIM = 3.0  # and how much passes at once, when either is new
CLAIM_REACH_M = 0.5  # how near the cloud must be to a person to pass to them
MISSED_PER_S = 0.8  # how fast an empty patch of floor in plain view is ruled out


class Belief:
    """`joint[i, j]` is the chance that the tag was on hypothesis i when this step began and is on j now.

    Hypothesis 0 is the cloud, and 1 + row is that row of the crowd. Smoothing needs the origins.
    """

    def __init__(self, site: Site, tag: str, time_s: float) -> None:
        self.tag, self.radio, self.joint = tag, RadioFilter(site, tag, time_s), np.ones((1, 1))
        self.heard_s = self.seen_s = time_s
        self.cloud: Estimate | None = None
        self._waiting: list[Heard] = []
        self._rivals = Rivals()
        self._is_precise = False  # radio adds to what the cameras know of the place
        self._last_weights: dict[int, float] = {}
        self._weighed_s, self._claimed_s = -math.inf, time_s
        self.gone = self._was_gone = False
        """The wearer left every view, and the tag is unheard since: looks alone cannot bring it back."""

    @property
    def weights(self) -> np.ndarray:
        return self.joint.sum(axis=0)

    def begin_step(self) -> None:
        self.joint = np.diag(self.weights)

    def fit_to(self, crowd: Crowd) -> None:
        """Give no weight to the people who have just been added."""
        added = 1 + len(crowd.people) - self.joint.shape[1]
        self.joint = np.hstack([self.joint, np.zeros((len(self.joint), added))])

    def settle_on(self, row: int) -> None:
        """The user has shown the wearer."""
        self._rivals, self._is_precise = Rivals(), True  # one box says little of their distance
        origins = self.joint[:, 1 + row] + 1e-6 * self.joint.sum(axis=1)
        self.joint[:] = 0
        self.joint[:, 1 + row], self.gone = origins / origins.sum(), False
        self.weigh(np.zeros(self.joint.shape[1]))

    def rule_out(self, row: int) -> None:
        """The user has shown this person to wear another tag."""
        self.weigh(np.where(np.arange(self.joint.shape[1]) == 1 + row, -np.inf, 0))

    def weigh(self, log_ratios: np.ndarray) -> None:
        weights = self.weights
        ratios = np.where(weights > 0, log_ratios, -np.inf)
        ratios = np.exp(ratios - ratios.max()) + 1e-200
        self.joint *= ratios / (weights @ ratios)
        self.joint[0, 0] = max(self.joint[0, 0], LEAST)

    def queue(self, rows: Heard) -> None:
        self._waiting.append(rows)
        self.heard_s = max(self.heard_s, float(rows.time_s[-1]))

    def hear(self, crowd: Crowd, time_s: float) -> None:
        """Weigh each rival by the queued readings, and let those move the likely wearer."""
        weights = self.weights
        doubt = 1.0 if self._is_precise else 1 - weights[1:].max(initial=0)
        every_s = next(seconds for least, seconds in HEAR_EVERY_S if doubt >= least)
        if not self._waiting or time_s - self._weighed_s < every_s:
            return
        hear = partial(self.radio.hear, joined(self.tag, self._waiting), together_s=BATCH_SLACK * every_s)
        self._waiting = []
        self._weighed_s, self.gone = time_s, False
        rivals = np.flatnonzero(weights[1:] > LEAST)
        ids = [crowd.people[row].id for row in rivals]
        grown = weights[1 + rivals] / [self._last_weights.get(id_, LEAST) for id_ in ids]
        evidence = np.full(len(weights), -np.inf)
        evidence[0] = 0
        evidence[1 + rivals] = self._rivals.weigh(hear, crowd, rivals, grown, time_s)
        self.weigh(evidence)
        self._last_weights = dict(zip(ids, self.weights[1 + rivals] + LEAST, strict=True))
        likely = np.flatnonzero(self.weights[1:] > CORRECTING_CHANCE)
        told_much = any(self._rivals.correct(crowd, row) for row in likely.tolist())
        self._is_precise = told_much or np.trace(self.radio.cloud.moments()[1]) < PRECISE_M**2

    def hand_over(self, handover: np.ndarray) -> None:
        """Let the tag pass between tracks that the cameras may have confused, and on to new ones."""
        passed = self.joint[:, 1:] @ handover
        if self.gone:
            passed[:] = 0
        self.joint = np.column_stack([self.joint.sum(axis=1) - passed.sum(axis=1), passed]).clip(0)

    def release(
        self,
        crowd: Crowd,
        hidden: np.ndarray,
        finished: np.ndarray,
        left: np.ndarray,
        time_s: float,
        elapsed_s: float,
    ) -> None:
        """Give the cloud all of finished tracks' weight, some of hidden ones', and a little of the rest."""
        doubt = -np.expm1(-elapsed_s * np.where(hidden, UNSEEN_DOUBT_PER_S, DOUBT_PER_S))
        doubt[finished] = 1
        weights = self.weights
        unseen, lost = weights[0], weights[1:] * doubt
        self.gone |= bool(weights[1:] @ left > 0.5)
        for row in np.flatnonzero((hidden | finished) & (lost > WORTH_ABSORBING * unseen)):
            unseen += lost[row]
            state, covariance = crowd.mean[row, MOTION], crowd.covariance[row, MOTION, MOTION]
            self.radio.cloud.advance(time_s)
            self.radio.cloud.absorb(state, covariance, min(lost[row] / unseen, 1 - 1e-6))
        self.joint[:, 0] += self.joint[:, 1:] @ doubt
        self.joint[:, 1:] *= 1 - doubt
        if finished.any():
            self.joint = self.joint[:, np.append(True, ~finished)]

    def claim(
        self, crowd: Crowd, seen: np.ndarray, new: np.ndarray, watched: shapely.Geometry, time_s: float
    ) -> None:
        """Pass a share of the cloud round each person to them, and doubt the rest of it that is in view."""
        elapsed_s, unseen = time_s - self._claimed_s, self.weights[0]
        if unseen < SETTLED and elapsed_s < SETTLED_CLAIM_EVERY_S and not new.any():
            return
        if self.gone and self._was_gone and elapsed_s < GONE_CLAIM_EVERY_S:
            return
        cloud, self._claimed_s, self._was_gone = self.radio.cloud, time_s, self.gone
        cloud.advance(time_s)
        rates = (CLAIM_PER_S * elapsed_s * seen + FIRST_CLAIM * new) * (not self.gone)
        rows = np.flatnonzero(rates)
        precision = np.linalg.inv(crowd.covariance[rows, XY, XY] + CLAIM_REACH_M**2 * np.eye(2))
        dx, dy = cloud.xy_m[:, 0] - crowd.mean[rows, :1], cloud.xy_m[:, 1] - crowd.mean[rows, 1:2]
        xx, xy, yy = precision[:, :1, 0], precision[:, :1, 1], precision[:, 1:, 1]
        squared = (xx * dx + 2 * xy * dy) * dx + yy * dy * dy
        pull = rates[rows, None] * np.exp(-np.minimum(squared, 60) / 2)
        stays = 1 / (1 + pull.sum(axis=0))
        self.joint[:, 1 + rows] += np.outer(self.joint[:, 0], pull @ (stays * cloud.weights))
        missed = 0.0 if watched.is_empty else MISSED_PER_S * elapsed_s * inside(watched, cloud.xy_m)
        evidence = np.zeros(self.joint.shape[1])
        evidence[0] = cloud.weigh(np.log(stays) - missed)
        self.weigh(evidence)
        self.cloud = self.radio.estimate(time_s)
