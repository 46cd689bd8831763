"""The jump-Markov motion model: the ways in which a tag may be moving, and how it changes between them."""

import math
from functools import lru_cache

import numpy as np

from crbtrack.radio.motion import STANDING, WALKING, Motion

# A tag moves as the site's tags usually do, moves briskly, is on someone who stands, lies where it was put
# down, or is free to leave the area and to pass walls and slabs, since the site file may lack a door.
USUAL, BRISK, STILL, PARKED, ROAMING = MODES = range(5)
FIRST_CHANCES = np.array([0.65, 0.08, 0.08, 0.15, 0.04])
_FORGET, _PARK, _ROAM = 1 / 10, 1 / 600, 1 / 300  # a second: a change of pace, putting it down, leaving
RATES_PER_S = np.array(  # from each mode to each
    [
        [0, 0.1 * _FORGET, 0.1 * _FORGET, _PARK, _ROAM],
        [0.8 * _FORGET, 0, 0.1 * _FORGET, _PARK, _ROAM],
        [0.8 * _FORGET, 0.1 * _FORGET, 0, _PARK, _ROAM],
        [3 * _PARK, _PARK, 0, 0, _ROAM / 3],
        [3 * _FORGET, 0, 0, 0, 0],
    ]
)
# Running means hardly tell a parked tag from one that circles a room, and show a departure late.
AVERAGED_RATES_PER_S = RATES_PER_S.copy()
AVERAGED_RATES_PER_S[PARKED, :STILL] = RATES_PER_S[STILL, :STILL]
LYING = Motion(speed_m_s=0.005, heading_memory_s=0.5)


def motions(usual: Motion) -> tuple[Motion, ...]:
    brisk = WALKING._replace(speed_m_s=max(WALKING.speed_m_s, 2 * usual.speed_m_s))
    return usual, brisk, STANDING, LYING, WALKING


@lru_cache(maxsize=4096)
def step_terms(usual: Motion, elapsed_s: float) -> np.ndarray:
    """By mode: what a velocity adds to the place and keeps, and what one random kick adds to each."""
    terms = []
    for motion in motions(usual):
        transition, noise = motion.along_axis(max(elapsed_s, 1e-6))
        kick = math.sqrt(noise[1, 1])
        terms.append((transition[0, 1], transition[1, 1], noise[0, 1] / kick, kick))
    return np.array(terms)


@lru_cache(maxsize=4096)
def switches(elapsed_s: float, is_averaged: bool) -> np.ndarray:
    """The chance of passing from each mode to each."""
    chances = -np.expm1(-(AVERAGED_RATES_PER_S if is_averaged else RATES_PER_S) * elapsed_s)
    chances[MODES, MODES] = 1 - chances.sum(axis=1)
    return chances
