"""Moving a tag's probability to everyone in sight at first, and back to its radio-only particles."""

import numpy as np

from crbtrack.fusion.association import TagAssociation
from crbtrack.fusion.places import Places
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
    if not (rows and (elapsed_s >= RELEASE_EVERY_S or any(map(over.item, rows)))):
        return
    rates = np.array([_doubt_per_s(bank.targets[row]) for row in rows])
    doubt, weights = np.where(over[rows], 1, -np.expm1(-elapsed_s * rates)), tag.weights
    tag.released_s, tag.has_left = bank.time_s, tag.has_left or weights @ left[rows] > 0.5
    if weights @ doubt > WORTH_RELEASING * tag.unseen:
        tag.radio.particles.predict(bank.time_s)
        tag.radio.particles.add(_samples(tag, bank, places, rows, weights * doubt))
    tag.give_to_particles(doubt)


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
