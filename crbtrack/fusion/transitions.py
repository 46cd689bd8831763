"""Moving a tag's probability to everyone in sight at first, and back to its radio-only particles."""

import math
from collections.abc import Mapping

import numpy as np

from crbtrack.fusion.association import TagAssociation
from crbtrack.fusion.places import Places
from crbtrack.fusion.track_bank import MOTION, XY, TrackBank
from crbtrack.geometry.crossing import enclosed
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


def release(
    tag: TagAssociation, bank: TrackBank, places: Places, over: Mapping[int, bool], is_heard: bool
) -> None:
    """Give the particles all of the weight of targets that are `over`, and a little of the rest's.

    Those are by id, each with whether its person walked out of view.
    """
    elapsed_s = min(bank.time_s - tag.released_s, HIDDEN_S)
    if not (tag.targets and (elapsed_s >= RELEASE_EVERY_S or not over.keys().isdisjoint(tag.targets))):
        return
    rows, weights = np.array([bank.rows[id_] for id_ in tag.targets]), tag.weights
    doubt = np.array([1.0 if id_ in over else _doubt(bank, id_, elapsed_s, is_heard) for id_ in tag.targets])
    left = sum(weight for id_, weight in zip(tag.targets, weights.tolist(), strict=True) if over.get(id_))
    tag.released_s, tag.has_left = bank.time_s, tag.has_left or left > 0.5
    if weights @ doubt > WORTH_RELEASING * tag.unseen:
        tag.radio.particles.predict(bank.time_s)
        tag.radio.particles.add(_samples(tag, bank, places, rows, weights * doubt))
    tag.give_to_particles(doubt)


def _samples(
    tag: TagAssociation, bank: TrackBank, places: Places, rows: np.ndarray, weights: np.ndarray
) -> Samples:
    rng, count = tag.radio.rng, len(RELEASED_MODES)
    sums = weights.cumsum()
    columns = (sums / sums[-1]).searchsorted(rng.random(count), side="right")
    covariance = bank.covariance[rows, MOTION, MOTION]
    covariance[:, XY, XY] = places.covariance[rows]
    draws = np.linalg.cholesky(covariance)[columns] @ rng.standard_normal((count, 4, 1))
    parents = places.state.take(rows[columns], axis=0)
    state, middles = parents + draws[..., 0], parents[:, XY]
    sheet = tag.radio.particles.sheet
    np.copyto(state[:, XY], middles, where=sheet.stops(middles, state[:, XY])[:, None])
    if not enclosed(sheet.edges, *state[:, XY].T.copy()).all():
        state[:, XY] = confine(sheet.area, state[:, XY])
    # A tag that is put down beside someone who stays is still with them.
    walks = np.hypot(parents[:, 2], parents[:, 3]) > STROLLING_M_S
    modes = np.where(walks | (RELEASED_MODES != PARKED), RELEASED_MODES, STILL)
    return Samples(state.T, modes, tag.errors.take(columns, axis=1), np.full(count, sums[-1] / count))


def _doubt(bank: TrackBank, id_: int, elapsed_s: float, is_heard: bool) -> float:
    cameras, per_s = bank.targets[bank.rows[id_]].cameras.values(), HIDDEN_DOUBT_PER_S
    if seeing := [own for own in cameras if own.is_seen]:
        if any(own.source_id is not None for own in cameras):
            per_s = NAMED_DOUBT_PER_S
        # A wearer who walks out of the frame and out of range can leave their target on the scenery.
        elif is_heard or not all(own.is_cut for own in seeing):
            per_s = DOUBT_PER_S
    return -math.expm1(-elapsed_s * per_s)
