"""Metropolis moves between places that the readings cannot tell apart.

Resampling would sooner or later keep one of them by chance, and the region would miss the others.
"""

import math

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.geometry.crossing import enclosed
from crbtrack.radio.filtering import draws
from crbtrack.radio.filtering.likelihood import Likelihood, rows_of
from crbtrack.radio.filtering.particle_loops import are_free
from crbtrack.radio.filtering.particles import ParticleSet
from crbtrack.radio.filtering.variances import NEVER_S
from crbtrack.radio.losses import doubt_db2

FLATNESS = 0.15  # the anchors' spread across their line, against that along it
LONGEST_SLIDE_M = 1.0  # in one move
READINGS_REMEMBERED = 10.0  # the two sides must look alike to this many independent readings


def mirror(
    particles: ParticleSet, likelihood: Likelihood, used: np.ndarray, rng: np.random.Generator
) -> None:
    """To the other side of a line of anchors, or round a single one. `used` are the channels relied on."""
    known = likelihood.known
    if len(known.places_m) != known.model.size or not len(used):
        return
    centre_x, centre_y, across, along, angle = _line_through(known.places_m, used)
    if across > FLATNESS**2 * along + 1e-6:
        return
    here = particles.xy_m
    # Round a single anchor any line will do, and each particle has its own.
    angles = np.full(len(here), angle) if along > 1e-6 else rng.uniform(0, math.pi, len(here))
    cos, sin = np.cos(2 * angles), np.sin(2 * angles)

    def flipped(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.array([cos * x + sin * y, sin * x - cos * y])

    centres = known.sheet.place((centre_x, centre_y), known.sheet.storeys(here))
    there = flipped(*(here - centres).T).T + centres
    change, channels = _change(likelihood, used, here, there)
    cost = (
        READINGS_REMEMBERED
        * ((change / known.model.sigma[channels])[:, np.isin(channels, used)] ** 2).sum(axis=1)
        / 2
    )
    within = enclosed(known.sheet.edges, *np.ascontiguousarray(there.T))
    # With one line for all, a sure jump would only swap the two sides.
    moving = (rng.random(len(cost)) < np.exp(-cost) / (1 + (along > 1e-6))) & within
    np.copyto(particles.state, np.vstack([there.T, flipped(*particles.state[2:])]), where=moving)
    for point in particles.errors[likelihood.states.trail].reshape(-1, 2, len(cost)):
        np.copyto(point, flipped(*point), where=moving)


def slide(
    particles: ParticleSet, likelihood: Likelihood, sigma: np.ndarray, rng: np.random.Generator
) -> None:
    """Trade shadowing for a step aside: what lasts of the errors cannot be told from an error of place."""
    known, states, state, count = likelihood.known, likelihood.states, particles.state, len(particles.mode)
    slots = states.channels
    persistent = likelihood.variances.persistent[slots]
    if known.losses:
        loss_db = likelihood.learnt.loss_factor * particles.mean_loss_db(slots)
        persistent = persistent + doubt_db2(loss_db, known.is_rss[slots]) / sigma[slots] ** 2
    scale = np.sqrt(persistent) * known.deviation[slots]
    if known.radio_map:
        scale = scale * known.radio_map.spread[known.radio_map.cells(particles.middle_m), slots]
    sharpness = (known.slope[slots] / (sigma[slots] * scale)) ** 2
    there = _proposed(state, particles.errors, states.first, sharpness, draws.normal(rng, 2, count))
    change, channels = _change(likelihood, slots, particles.xy_m, there.T)
    weights = ((likelihood.variances.heard_s[channels] > NEVER_S) / sigma[channels]).astype(np.float32)
    change = known.open_model.among(slots)[0].whiten(change, weights).T
    change = np.ascontiguousarray(change[rows_of(slots, channels)], np.float32)
    free = are_free(known.sheet.edges, known.sheet.walls, state, there)
    _accept(
        state, there, particles.errors, states.first, change, 1 / scale, free, draws.exponential(rng, count)
    )


def _change(
    likelihood: Likelihood, wanted: np.ndarray, here: np.ndarray, there: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In the prediction (n, channels), and those channels, which include the wanted ones."""
    known = likelihood.known
    model, channels = known.open_model.among(wanted)
    both = likelihood.predicted(model, channels, np.concatenate([there.T, here.T], axis=1).T)[0].T
    return model.residual(both[: len(there)], both[len(there) :]), channels


@kernel
def _line_through(places_m: np.ndarray, used: np.ndarray) -> tuple[float, float, float, float, float]:
    """The places' centre, their summed squares across and along their main axis, and its angle."""
    x = y = xx = xy = yy = 0.0
    for channel in used:
        x, y = x + places_m[channel, 0] / len(used), y + places_m[channel, 1] / len(used)
    for channel in used:
        dx, dy = places_m[channel, 0] - x, places_m[channel, 1] - y
        xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    half = math.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    return x, y, (xx + yy) / 2 - half, (xx + yy) / 2 + half, math.atan2(2 * xy, xx - yy) / 2


@kernel
def _proposed(
    state: np.ndarray, errors: np.ndarray, first: int, sharpness: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Steps about as long as what has been learnt of the shadowing allows."""
    count = state.shape[1]
    precision, there = np.zeros(count, np.float32), np.empty((2, count))
    for slot in range(len(sharpness)):
        variance, own = errors[first + 3 * slot + 1], np.float32(sharpness[slot])
        for n in range(count):
            precision[n] += own * (np.float32(1) - variance[n])
    for axis in range(2):
        for n in range(count):
            there[axis, n] = state[axis, n] + normals[axis, n] / math.sqrt(
                precision[n] + 1 / LONGEST_SLIDE_M**2
            )
    return there


@kernel
def _accept(
    state: np.ndarray,
    there: np.ndarray,
    errors: np.ndarray,
    first: int,
    change: np.ndarray,
    per_unit: np.ndarray,
    free: np.ndarray,
    allowed: np.ndarray,
) -> None:
    count = state.shape[1]
    cost, taken = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for slot in range(len(change)):
        shadow = errors[first + 3 * slot]
        variance = errors[first + 3 * slot + 1]
        own = change[slot]
        unit = np.float32(per_unit[slot])
        for n in range(count):
            step = own[n] * unit
            own[n] = step * (np.float32(1) - variance[n])  # what the shadowing takes up
            cost[n] += step * (own[n] * np.float32(0.5) - shadow[n])
    for n in range(count):
        if free[n] and cost[n] < allowed[n]:
            state[0, n], state[1, n], taken[n] = there[0, n], there[1, n], 1
    for slot in range(len(change)):
        shadow, own = errors[first + 3 * slot], change[slot]
        for n in range(count):
            shadow[n] -= own[n] * taken[n]
