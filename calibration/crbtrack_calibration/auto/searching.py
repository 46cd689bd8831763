"""Every camera that explains a recording well, each with its evidence and its covariance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crbtrack_calibration.auto.adjustment import BOX_STRENGTH, normal_equations
from crbtrack_calibration.auto.bodies import Bodies, Boxes, stand
from crbtrack_calibration.auto.pairing import Pairs, pair
from crbtrack_calibration.auto.tag_paths import TagPaths
from crbtrack_calibration.auto.tracklets import Sightings
from crbtrack_calibration.auto.unknowns import FOCAL, HEADING, OFFSET, TILT, Guess
from crbtrack_calibration.auto.upright import upright
from crbtrack_calibration.auto.voting import Proposal, proposals

FOCALS = np.log(np.geomspace(0.4, 3.2, 7))  # in diagonals: from 100 degrees across the frame to 15
OFFSET_STEP_S = 1.0
STARTS = 6  # that are refined with the clock free; half as many are with the clock as it is
APART_DEG, APART_S, APART_CELLS = 30.0, 2.5, 3.0  # starts that are nearer in all three would end alike
# How far the camera may yet misplace people at each step, in the vote's cells.
ROUGH_SLACKS, FINE_SLACKS = np.array([1.5, 1.0, 0.7, 0.5]), np.array([0.4, 0.3, 0.2, 0.1, 0, 0, 0])
LEAST_SLACK_M = 0.12  # a tag is worn to one side, and a box's middle sways with the arms
HOPELESS = 0.6  # of the best evidence after the rough steps
UPRIGHT_SIGHTINGS = 600


class Solution(NamedTuple):
    guess: Guess
    covariance: np.ndarray
    log_evidence: float
    """Of the boxes and the readings together, with the unknowns integrated out (Laplace)."""
    bodies: Bodies
    pairs: Pairs


def levelled(prior: Guess, seen: Sightings) -> list[Guess]:
    """The tilt, roll and height that the boxes give, for each lens that the prior allows."""
    if prior.holds(TILT):
        return [prior]
    some = Boxes.of(Sightings(*(column[:: len(column) // UPRIGHT_SIGHTINGS + 1] for column in seen)))
    lenses = [prior] if prior.holds(FOCAL) else [prior.at([FOCAL], [focal]) for focal in FOCALS]
    return [upright(lens, some) for lens in lenses]


def search(levels: Sequence[Guess], seen: Sightings, paths: TagPaths, most_offset_s: float) -> list[Solution]:
    """With the clock as it is, and with it up to `most_offset_s` out. The best is first."""
    boxes, steps = Boxes.of(seen), math.ceil(most_offset_s / OFFSET_STEP_S)
    offsets_s = OFFSET_STEP_S * np.arange(-steps, steps + 1)
    proposed = [
        one for level in levels for one in proposals(level, seen, stand(level, boxes), paths, offsets_s)
    ]
    in_step = _distinct([one for one in proposed if one.guess.values[OFFSET] == 0], STARTS // 2)
    starts = [one._replace(guess=one.guess.holding([OFFSET])) for one in in_step]
    starts += _distinct(proposed, STARTS) if steps else []
    rough = [refine(one.guess, seen, paths, ROUGH_SLACKS * one.cell_m) for one in starts]
    least = HOPELESS * max((one.pairs.evidence for one in rough), default=0)
    found = [
        refine(one.guess, seen, paths, FINE_SLACKS * start.cell_m)
        for start, one in zip(starts, rough, strict=True)
        if one.pairs.evidence >= least
    ]
    return sorted(found, key=lambda one: -one.log_evidence)


def refine(guess: Guess, seen: Sightings, paths: TagPaths, slacks_m: np.ndarray) -> Solution:
    """Expectation-maximisation, with the camera trusted a little more at each step."""
    boxes, step = Boxes.of(seen), np.zeros_like(guess.values)
    for slack_m in np.hypot(slacks_m, LEAST_SLACK_M):
        guess = guess.moved(step)
        bodies = stand(guess, boxes)
        pairs = pair(guess, seen, bodies, paths, slack_m)
        normal = normal_equations(guess, boxes, bodies, pairs, slack_m)
        step = normal.step(guess)
    information = normal.information(guess)
    occam = np.linalg.slogdet(information * np.outer(guess.sigmas, guess.sigmas))[1] / 2
    fit = BOX_STRENGTH * bodies.log_likelihood + pairs.evidence - guess.surprise @ guess.surprise / 2
    # Each tracklet's pull is one draw of what the model lacks: a sandwich estimate adds their scatter.
    pulls = np.zeros((seen.tracklet[-1] + 1, len(step)))
    np.add.at(pulls, seen.tracklet[normal.row // 2], normal.gradients())
    formal = np.linalg.inv(information)
    return Solution(guess, formal + formal @ pulls.T @ pulls @ formal, float(fit - occam), bodies, pairs)


def _distinct(proposed: Sequence[Proposal], count: int) -> list[Proposal]:
    kept: list[Proposal] = []
    for one in sorted(proposed, key=lambda one: -one.votes):
        if len(kept) == count:
            break
        if not any(_is_near(one, other) for other in kept):
            kept.append(one)
    return kept


def _is_near(one: Proposal, other: Proposal) -> bool:
    gaps = one.guess.values - other.guess.values
    turn_deg = abs((gaps[HEADING] + 180) % 360 - 180)
    is_beside = abs(one.centre - other.centre) < APART_CELLS * other.cell_m
    return bool(turn_deg < APART_DEG and abs(gaps[OFFSET]) < APART_S and is_beside)
