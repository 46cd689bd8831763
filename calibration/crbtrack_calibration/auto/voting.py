"""Where a camera may stand and face, by a Hough transform: each tag votes with each person who moves alike.

Places on the floor are complex numbers here, so that a turn is a product.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from crbtrack_calibration.auto.bodies import Bodies, walking
from crbtrack_calibration.auto.tag_paths import TagPaths
from crbtrack_calibration.auto.tracklets import Sightings
from crbtrack_calibration.auto.unknowns import HEADING, OFFSET, Guess, X, Y

HEADINGS_DEG = np.arange(0, 360, 12.0)
MOST_VOTERS = 250
FINEST_M, SPREAD_SHARE = 0.4, 0.15  # of a cell: in metres, and in how widely people are spread
MOST_CELLS = 40_000
SPEED_SIGMA_M_S = 0.45


class Proposal(NamedTuple):
    votes: float
    guess: Guess
    centre: complex
    """Where it puts the middle of the people."""
    cell_m: float


def proposals(
    guess: Guess, seen: Sightings, bodies: Bodies, paths: TagPaths, offsets_s: np.ndarray
) -> list[Proposal]:
    """The best place for each heading and clock offset. `guess` has the tilt, roll and height."""
    times_s, places, velocities = _voters(seen, bodies)
    if not len(times_s):
        return []
    eye = complex(*guess.values[[X, Y]])
    arm, places = eye - places.mean(), places - places.mean()
    headings_deg = guess.values[[HEADING]] if guess.holds(HEADING) else HEADINGS_DEG
    turns = np.exp(1j * np.radians(headings_deg - guess.values[HEADING]))[:, None]
    found = []
    for offset_s in offsets_s:
        path, velocity = paths.places(times_s + offset_s)
        tag, voter = np.nonzero(np.isfinite(path[..., 0]))
        if not len(tag):
            continue
        path, velocity = path[tag, voter], velocity[tag, voter] @ [1, 1j]
        centres = path[:, :2] @ [1, 1j] - turns * places[voter]
        sigma_m = np.sqrt(np.median(path[:, 2]))
        coarsest_m = np.sqrt(np.ptp(centres.real) * np.ptp(centres.imag) / MOST_CELLS)
        cell_m = max(FINEST_M, SPREAD_SHARE * places.std(), sigma_m / 2, coarsest_m)
        speed_m2_s2 = SPEED_SIGMA_M_S**2 * (1 + sigma_m)
        weights = np.exp(-(np.abs(velocity - turns * velocities[voter]) ** 2) / (2 * speed_m2_s2))
        if guess.holds(X):
            best = eye - turns[:, 0] * arm
            votes = (weights * np.exp(-((np.abs(centres - best[:, None]) / cell_m) ** 2) / 2)).sum(axis=1)
        else:
            best, votes = _peaks(centres, weights, cell_m)
        for heading, turn, centre, count in zip(headings_deg, turns[:, 0], best, votes, strict=True):
            place = centre + turn * arm
            placed = guess.at([X, Y, HEADING, OFFSET], [place.real, place.imag, heading, offset_s])
            found.append(Proposal(count / cell_m, placed, centre, cell_m))
    return found


def _voters(seen: Sightings, bodies: Bodies) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The time, place and velocity of some of the sightings, evenly through the recording."""
    rows = np.flatnonzero(bodies.chance.reshape(-1, 2).sum(axis=1) > 0.5)
    rows = rows[:: len(rows) // MOST_VOTERS + 1]
    places, velocities = (each[rows] @ [1, 1j] for each in walking(seen, bodies))
    return seen.time_s[rows], places, velocities


def _peaks(points: np.ndarray, weights: np.ndarray, cell_m: float) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the place where the weighted points are densest, and their weight there."""
    kept = weights > 0.05
    row, points = np.nonzero(kept)[0], points[kept]
    if not len(row):
        return np.zeros(len(weights), complex), np.zeros(len(weights))
    corner = complex(points.real.min(), points.imag.min())
    x, y = np.rint((points - corner).view(float).reshape(-1, 2).T / cell_m).astype(int)
    shape = len(weights), x.max() + 1, y.max() + 1
    grid = np.bincount(np.ravel_multi_index((row, x, y), shape), weights[kept], np.prod(shape)).reshape(shape)
    grid = gaussian_filter(grid, 1.0, mode="constant", truncate=2, axes=(1, 2)).reshape(len(weights), -1)
    x, y = np.unravel_index(grid.argmax(axis=1), shape[1:])
    return corner + cell_m * (x + 1j * y), 2 * np.pi * grid.max(axis=1)
