"""Moving a tag's probability from its particles to the targets among them."""

import math
from typing import NamedTuple

import numpy as np

from crbtrack.compiling import helper, kernel
from crbtrack.fusion.association import TagAssociation
from crbtrack.fusion.places import Places
from crbtrack.fusion.track_bank import XY, TrackBank
from crbtrack.geometry.crossing import free_shares
from crbtrack.radio.filtering.modes import PARKED
from crbtrack.target import STROLLING_M_S

CLAIM_EVERY_S, SETTLED_CLAIM_EVERY_S = 0.12, 1.0
SETTLED = 0.03  # of the weight, on the particles
CLAIM_PER_S, CLAIM_REACH_M = 5.0, 0.3  # two bodies cannot be this close, so particles pass to the target
FARTHEST_SIGMAS = 6.0  # a further particle would give less than the least weight that a target is kept for
BIRTH_NEAR_M = 8.0  # to a tag's likeliest place, for a birth to be worth a claim out of turn
OWNER_CHANCE = 0.33  # of being the wearer, from which someone who stops keeps a tag that was being carried
PARKED_BIRTH = 0.02  # someone who is newly found may have been standing there all along
MISSED_PER_S = 0.8  # how fast a wearer is ruled out of an empty patch of floor in plain view
X, Y, XX, XY_, YY, REALITY, BIRTH_M2, STANDS = range(8)


class Claimants(NamedTuple):
    """The targets that are in sight in one round."""

    ids: list[int]
    columns: dict[int, int]
    table: np.ndarray
    births_m: list[list[float]]

    @classmethod
    def of(cls, bank: TrackBank, places: Places, births_m2: np.ndarray) -> "Claimants":
        """`births_m2` is, for each new target, the floor that one stranger has."""
        rows = [row for row, target in enumerate(bank.targets) if target.is_seen]
        ids = [bank.targets[row].id for row in rows]
        state = places.state[rows]
        table = np.empty((len(rows), 8))
        table[:, :XX] = state[:, XY]
        table[:, XX:REALITY] = places.covariance[rows].reshape(-1, 4)[:, [0, 1, 3]]
        table[:, REALITY], table[:, BIRTH_M2] = [bank.targets[row].reality for row in rows], births_m2[rows]
        table[:, STANDS] = np.hypot(state[:, 2], state[:, 3]) <= STROLLING_M_S
        return cls(
            ids, {id_: n for n, id_ in enumerate(ids)}, table, places.state[births_m2 > 0, XY].tolist()
        )


def is_due(tag: TagAssociation, bank: TrackBank, claimants: Claimants) -> bool:
    """Among many tags, each pauses between claims. One comes early if readings move the particles anyway."""
    pause_s = tag.pause_s
    elapsed_s = bank.time_s - tag.claimed_s + (pause_s / 2 if tag.waiting and tag.is_unwatched else 0)
    if tag.unseen < SETTLED or tag.has_left:
        return elapsed_s >= SETTLED_CLAIM_EVERY_S
    if elapsed_s >= max(CLAIM_EVERY_S, pause_s) or (claimants.births_m and not pause_s):
        return True
    near_m = tag.likeliest_m(bank).tolist() if claimants.births_m else ()
    return any(math.dist(birth_m, near_m) < BIRTH_NEAR_M for birth_m in claimants.births_m)


def claim(
    tag: TagAssociation, time_s: float, claimants: Claimants, watched: np.ndarray, is_heard: bool
) -> None:
    """It also doubts the rest that is in view, which `watched` masks.

    A tag that is no longer heard may have left, so nobody in view becomes likelier to wear it.
    """
    particles, elapsed_s = tag.radio.particles, min(time_s - tag.claimed_s, SETTLED_CLAIM_EVERY_S)
    shares = particles.weights / particles.weights.sum()
    tag.claimed_s, tag.in_view = time_s, float(shares @ watched)
    if not is_heard:
        return
    table, owns = claimants.table[: 0 if tag.has_left else None], np.zeros(len(claimants.ids))
    for id_, weight in zip(tag.targets, tag.weights.tolist(), strict=True):
        if tag.was_carried and id_ in claimants.columns:
            owns[claimants.columns[id_]] = min(weight / OWNER_CHANCE, 1)
    reach_m2 = CLAIM_REACH_M**2 + particles.blur_m() ** 2 @ shares
    near, flows, ratios = _flows(
        table,
        owns,
        particles.state,
        particles.mode,
        particles.weights,
        watched,
        particles.sheet.walls,
        reach_m2,
        elapsed_s,
    )
    particles.reweigh(ratios)
    tag.take_from_particles(
        [claimants.ids[n] for n in near.tolist()], flows.sum(axis=1, dtype=float), particles.errors @ flows.T
    )


@kernel
def _flows(
    table: np.ndarray,
    owns: np.ndarray,
    state: np.ndarray,
    mode: np.ndarray,
    weights: np.ndarray,
    watched: np.ndarray,
    walls: np.ndarray,
    reach_m2: float,
    elapsed_s: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The targets that gain, the weight (those, n) from each particle to each, and the particles' ratios."""
    count, found = len(mode), 0
    x, y, near, kernels = state[0], state[1], np.empty(len(table), np.intp), np.empty((len(table), count))
    steps, close, pull = np.empty((4, count)), np.empty(count, np.intp), np.zeros(count)
    for row in range(len(table)):
        one, own, within = table[row], kernels[found], 0
        xx, xy, yy = one[XX] + reach_m2, one[XY_], one[YY] + reach_m2
        at_x, at_y, scale = one[X], one[Y], 1 / (xx * yy - xy * xy)
        for n in range(count):
            dx, dy = x[n] - at_x, y[n] - at_y
            own[n] = ((yy * dx - 2 * xy * dy) * dx + xx * dy * dy) * scale
            within += own[n] < FARTHEST_SIGMAS**2
        if not within:
            continue
        within = 0
        for n in range(count):
            if own[n] < FARTHEST_SIGMAS**2:
                steps[0, within] = at_x
                steps[1, within] = at_y
                steps[2, within] = x[n]
                steps[3, within] = y[n]
                close[within], within = n, within + 1
            own[n] = math.exp(-own[n] / 2) if own[n] < FARTHEST_SIGMAS**2 else 0.0
        free = free_shares(walls, steps[0][:within], steps[1][:within], steps[2][:within], steps[3][:within])
        total = 0.0
        for k in range(within):
            n = close[k]
            own[n] *= free[k] == 1
            pull[n] += own[n] * _pull(one, owns[row], mode[n], elapsed_s)
            total += own[n]
        near[found], found = row, found + (total > 0)
    flows = np.empty((found, count), np.float32)
    ratios = np.empty(count)
    missed = math.exp(-MISSED_PER_S * elapsed_s)
    for k in range(found):
        one = table[near[k]]
        birth = one[BIRTH_M2] / (
            2 * math.pi * math.sqrt((one[XX] + reach_m2) * (one[YY] + reach_m2) - one[XY_] ** 2)
        )
        for n in range(count):
            rate = _pull(one, owns[near[k]], mode[n], elapsed_s) / (1 + pull[n]) + birth * (
                PARKED_BIRTH if mode[n] == PARKED else 1.0
            )
            flows[k, n] = kernels[k, n] * rate * weights[n]
    for n in range(count):
        ratios[n] = (missed if watched[n] and mode[n] != PARKED else 1.0) / (1 + pull[n])
    return near[:found], flows, ratios


@helper
def _pull(target: np.ndarray, owns: float, mode: int, elapsed_s: float) -> float:
    return (owns * target[STANDS] if mode == PARKED else 1.0) * target[REALITY] * CLAIM_PER_S * elapsed_s
