"""Moving a tag's probability between the targets and its radio-only particles."""

import math

import numpy as np

from crbtrack.fusion.association import TagAssociation
from crbtrack.fusion.registration import Places
from crbtrack.fusion.track_bank import MOTION, XY, Target, TrackBank
from crbtrack.geometry.floor import confine
from crbtrack.radio.filtering.modes import BRISK, PARKED, STILL, USUAL
from crbtrack.radio.filtering.particles import Samples
from crbtrack.target import HIDDEN_S, STROLLING_M_S

UNSEEN_IN_VIEW = 0.15  # of the people in view, on no target
# That a target stops being the wearer unnoticed: under a user's own id, otherwise in sight, and hidden.
NAMED_DOUBT_PER_S, DOUBT_PER_S, HIDDEN_DOUBT_PER_S = 2e-4, 0.002, 0.15
RELEASE_EVERY_S = 0.8  # as often as a settled tag is heard
WORTH_RELEASING = 0.05  # of the particles' weight: a smaller gift makes no new ones
RELEASED_MODES = np.repeat([USUAL, BRISK, STILL, PARKED], [45, 30, 15, 10])  # a particle each
CLAIM_EVERY_S, SETTLED_CLAIM_EVERY_S = 0.12, 1.0
SETTLED = 0.03  # of the weight, on the particles
CLAIM_PER_S, CLAIM_REACH_M = 5.0, 0.3  # two bodies cannot be this close, so particles pass to the target
LEAST_KERNEL = 1e-4  # of its peak: further particles are not worth a search for walls
OWNER_CHANCE = 0.33  # of being the wearer, from which someone who stands still keeps a tag that lies by them
PARKED_BIRTH = 0.02  # someone who is newly found may have been standing there all along
MISSED_PER_S = 0.8  # how fast a wearer is ruled out of an empty patch of floor in plain view


def meet(tag: TagAssociation, targets: list[int], watched: np.ndarray, strangers_per_m2: float) -> None:
    """A new tag is as likely to be on any one person as on another. `watched` masks the particles."""
    particles = tag.radio.particles
    worn = particles.mode != PARKED
    share = particles.weights[worn].sum()
    people = np.where(watched, UNSEEN_IN_VIEW, 1) * strangers_per_m2 * particles.area.area
    total = len(targets) + particles.weights[worn] @ people[worn] / share
    particles.reweigh(np.where(worn, people / total, 1))
    tag.take_from_particles(targets, np.full(len(targets), share / total))
    tag.is_new = False


def release(tag: TagAssociation, bank: TrackBank, places: Places, over: np.ndarray, left: np.ndarray) -> None:
    """Give the particles all of the weight of targets that are `over`, and a little of the rest's."""
    rows, elapsed_s = [bank.rows[id_] for id_ in tag.targets], min(bank.time_s - tag.released_s, HIDDEN_S)
    if not (rows and (over[rows].any() or elapsed_s >= RELEASE_EVERY_S)):
        return
    rates = np.array([_doubt_per_s(bank.targets[row]) for row in rows])
    doubt, weights = np.where(over[rows], 1, -np.expm1(-elapsed_s * rates)), tag.weights
    tag.released_s, tag.has_left = bank.time_s, tag.has_left or weights @ left[rows] > 0.5
    if weights @ doubt > WORTH_RELEASING * tag.unseen:
        tag.radio.particles.predict(bank.time_s)
        tag.radio.particles.add(_samples(tag, bank, places, rows, weights * doubt))
    tag.give_to_particles(doubt)


def is_claim_due(tag: TagAssociation, time_s: float, has_births: bool) -> bool:
    if tag.unseen < SETTLED or tag.has_left:
        return time_s - tag.claimed_s >= SETTLED_CLAIM_EVERY_S
    return has_births or time_s - tag.claimed_s >= CLAIM_EVERY_S


def claim(
    tag: TagAssociation,
    bank: TrackBank,
    places: Places,
    births_m2: np.ndarray,
    watched: np.ndarray,
    is_heard: bool,
) -> None:
    """Move probability from the particles to the targets among them, and doubt the rest that is in view.

    `births_m2` is, for each new target, the floor that one stranger has. `watched` masks the particles.
    A tag that is no longer heard may have left, so nobody in view becomes likelier to wear it.
    """
    particles, elapsed_s = tag.radio.particles, min(bank.time_s - tag.claimed_s, SETTLED_CLAIM_EVERY_S)
    tag.claimed_s, tag.in_view = bank.time_s, particles.weights @ watched / particles.weights.sum()
    if not is_heard:
        return
    reach = CLAIM_REACH_M**2 + particles.blur_m() ** 2 @ particles.weights / particles.weights.sum()
    spread, xy = places.covariance + reach * np.eye(2), places.state[:, XY]
    gaps = np.maximum(particles.xy_m.min(axis=0) - xy, xy - particles.xy_m.max(axis=0))
    near = (gaps < 3 * np.sqrt(spread[:, [0, 1], [0, 1]])).all(axis=1) & (not tag.has_left)
    rows = [row for row in np.flatnonzero(near).tolist() if bank.targets[row].is_seen]
    ids, own = [bank.targets[row].id for row in rows], dict(zip(tag.targets, tag.weights, strict=True))
    kernel, worn = _kernel(particles.state[XY], xy[rows], spread[rows]), particles.mode != PARKED
    if (sheet := particles.sheet).building.walls:
        pairs = np.nonzero(kernel > LEAST_KERNEL)
        clear = np.zeros(kernel.shape, bool)
        clear[pairs] = ~sheet.stops(xy[rows][pairs[0]], particles.xy_m[pairs[1]])
        kernel *= clear
    owns = np.array([min(own.get(id_, 0) / OWNER_CHANCE, 1) for id_ in ids]) * ~_walks(places, rows)
    real = np.array([bank.targets[row].reality for row in rows])
    pull = kernel * np.where(worn, 1, owns[:, None]) * real[:, None] * (CLAIM_PER_S * elapsed_s)
    stays = 1 / (1 + pull.sum(axis=0))
    births = births_m2[rows] / (math.tau * np.sqrt(np.linalg.det(spread[rows])))
    flows = (pull * stays + kernel * births[:, None] * np.where(worn, 1, PARKED_BIRTH)) * particles.weights
    particles.reweigh(stays * np.exp(-MISSED_PER_S * elapsed_s * (watched & worn)))
    tag.take_from_particles(ids, flows.sum(axis=1), particles.errors @ flows.T)


def _samples(
    tag: TagAssociation, bank: TrackBank, places: Places, rows: list[int], weights: np.ndarray
) -> Samples:
    rng, count = tag.radio.rng, len(RELEASED_MODES)
    columns = rng.choice(len(rows), count, p=weights / weights.sum())
    covariance = bank.covariance[rows, MOTION, MOTION]
    covariance[:, XY, XY] = places.covariance[rows]
    draws = np.linalg.cholesky(covariance)[columns] @ rng.standard_normal((count, 4, 1))
    state = places.state[rows][columns] + draws[..., 0]
    middles = places.state[rows, XY][columns]
    state[:, XY] -= (state[:, XY] - middles) * tag.radio.particles.sheet.stops(middles, state[:, XY])[:, None]
    state[:, XY] = confine(tag.radio.particles.area, state[:, XY])
    # A tag that is put down beside someone who stays is still with them.
    modes = np.where(_walks(places, rows)[columns] | (RELEASED_MODES != PARKED), RELEASED_MODES, STILL)
    return Samples(state.T, modes, tag.errors[:, columns], np.full(count, weights.sum() / count))


def _walks(places: Places, rows: list[int]) -> np.ndarray:
    return np.hypot(*places.state[rows, 2:].T) > STROLLING_M_S


def _doubt_per_s(target: Target) -> float:
    if not target.is_seen:
        return HIDDEN_DOUBT_PER_S
    is_named = any(own.source_id is not None for own in target.cameras.values())
    return NAMED_DOUBT_PER_S if is_named else DOUBT_PER_S


def _kernel(points: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Each Gaussian (k), with a peak of 1, at each of the points (2, n)."""
    dx, dy = points[0] - means[:, :1], points[1] - means[:, 1:]
    xx, xy, yy = covariances[:, 0, :1], covariances[:, 0, 1:], covariances[:, 1, 1:]
    return np.exp(-np.minimum(((yy * dx - 2 * xy * dy) * dx + xx * dy * dy) / (xx * yy - xy * xy), 80) / 2)
