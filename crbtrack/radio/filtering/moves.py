"""Metropolis moves between places that the readings cannot tell apart.

Resampling would sooner or later keep one of them by chance, and the region would miss the others.
"""

import numpy as np

from crbtrack.geometry.floor import inside
from crbtrack.radio.filtering.likelihood import Likelihood
from crbtrack.radio.filtering.particles import ParticleSet

FLATNESS = 0.15  # the anchors' spread across their line, against that along it
LONGEST_SLIDE_M = 1.0  # in one move
READINGS_REMEMBERED = 10.0  # the two sides must look alike to this many independent readings


def mirror(
    particles: ParticleSet,
    likelihood: Likelihood,
    used: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """To the other side of a line of anchors, or round a single one. `used` is a mask of those heard."""
    known = likelihood.known
    if len(known.places_m) != len(used) or not used.any():
        return
    centre = known.places_m[used].mean(axis=0)
    offsets = known.places_m[used] - centre
    spreads, axes = np.linalg.eigh(offsets.T @ offsets)
    if spreads[0] > FLATNESS**2 * spreads[1] + 1e-6:
        return
    normal = axes[:, 0] if spreads[1] > 1e-6 else rng.standard_normal(2)
    flip = np.eye(2) - 2 * np.outer(normal, normal) / (normal @ normal)
    centres = centre + known.sheet.shifts_m[known.sheet.storeys(particles.xy_m)]
    here, there = particles.xy_m, (particles.xy_m - centres) @ flip + centres
    differences = (
        known.model.residual(likelihood.predicted(there), likelihood.predicted(here)) / known.model.sigma
    )
    cost = READINGS_REMEMBERED * (differences[:, used] ** 2).sum(axis=1) / 2
    moving = np.flatnonzero((rng.random(len(cost)) < np.exp(-cost) / 2) & inside(particles.area, there))
    particles.state[:2, moving], particles.state[2:, moving] = (
        there[moving].T,
        flip @ particles.state[2:, moving],
    )
    trail = particles.errors[likelihood.trail].reshape(-1, 2, len(cost))
    trail[..., moving] = flip @ trail[..., moving]


def slide(
    particles: ParticleSet,
    likelihood: Likelihood,
    sigma: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Trade shadowing for a step aside: what lasts of the errors cannot be told from an error of place."""
    known, errors, here = likelihood.known, particles.errors, particles.xy_m
    learnt, scale = 1 - errors[likelihood.shadow_variance], np.sqrt(likelihood.persistent) * known.deviation
    if known.radio_map:
        scale = scale * known.radio_map.spread[known.radio_map.cells(particles.middle_m)]
    reach_m = 1 / np.sqrt((known.slope / (sigma * scale)) ** 2 @ learnt + 1 / LONGEST_SLIDE_M**2)
    there = here + reach_m[:, None] * rng.standard_normal(here.shape)
    change = known.model.residual(likelihood.predicted(there), likelihood.predicted(here))
    change = (known.model.whiten(change, np.isfinite(likelihood.white_noise.heard_s) / sigma) / scale).T
    cost = (change * (change * learnt / 2 - errors[likelihood.shadow])).sum(axis=0)
    taken = (
        (cost < rng.exponential(size=len(cost)))
        & inside(particles.area, there)
        & ~known.sheet.stops(here, there)
    )
    particles.state[:2] = np.where(taken, there.T, here.T)
    errors[likelihood.shadow] -= change * learnt * taken
