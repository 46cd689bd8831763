"""The compiled loops of a particle set. A state is (4, n): x, y and their speeds."""

import math

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.geometry.crossing import enclosed, free_shares, near_to, storey_of
from crbtrack.radio.filtering.modes import BRISK, PARKED, ROAMING

LEAST_SHARE = 0.06  # of the particles, for each mode however unlikely, so that none dies out
SURVIVORS = 3  # in effect, at or below which copies get a wholly new velocity
KINDS = ROAMING + 1
AHEAD_S, SIGHT_M = (
    1.5,
    6.0,
)  # a walker turns this long before a wall, and looks about a room's length for a way on
HEADLONG = 0.1  # of them go on, since they mean to stop there
WIDEST_TURN = 1.5  # the tangent of half of it: a little more than a right angle
TO_USUAL = 0.6  # whoever turns is on their way somewhere, so their speed comes this much nearer the usual


@kernel
def advanced(state: np.ndarray, mode: np.ndarray, terms: np.ndarray, draws: np.ndarray) -> np.ndarray:
    after = np.empty_like(state)
    for axis in range(2):
        for n in range(len(mode)):
            own, speed, draw = np.uint64(mode[n]), state[2 + axis, n], draws[axis, n]
            after[axis, n] = state[axis, n] + terms[own, 0] * speed + terms[own, 2] * draw
            after[2 + axis, n] = terms[own, 1] * speed + terms[own, 3] * draw
    return after


@kernel
def are_free(edges: np.ndarray, walls: np.ndarray, state: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Whether each step ends in the area, with no wall in its way."""
    free = enclosed(edges, after[0], after[1])
    shares = free_shares(walls, state[0], state[1], after[0], after[1])
    for n in range(len(free)):
        free[n] &= shares[n] == 1
    return free


@kernel
def hold_back(
    edges: np.ndarray, walls: np.ndarray, state: np.ndarray, after: np.ndarray, mode: np.ndarray
) -> np.ndarray:
    """Stop those in `after` whose step is not free. Returns the steps (2, n)."""
    free, steps = are_free(edges, walls, state, after), np.empty((2, len(mode)))
    for axis in range(2):
        for n in range(len(mode)):
            if not (free[n] or mode[n] == ROAMING):
                after[axis, n], after[2 + axis, n] = state[axis, n], 0
            steps[axis, n] = after[axis, n] - state[axis, n]
    return steps


@kernel
def covered_m2(
    state: np.ndarray, mode: np.ndarray, weights: np.ndarray, frame: tuple[int, float, float, int]
) -> np.ndarray:
    """By mode: the floor that the particles cover, and each one's part of it."""
    sums, areas, whole = np.zeros((KINDS, 7)), np.zeros((2, KINDS)), 0.0
    plan = state[:2].copy()
    x, y, along = plan[0], plan[1], plan[frame[0]]
    for n in range(len(mode)):
        whole += weights[n]
        along[n] -= frame[2] * storey_of(frame, along[n])
    n = 0
    while n < len(mode):  # a run of one mode at a time, which keeps the sums in registers
        own, first = mode[n], n
        total = sx = sy = xx = xy = yy = 0.0
        while n < len(mode) and mode[n] == own:
            weight, dx, dy = weights[n] / whole + 1e-100, x[n] - x[0], y[n] - y[0]
            total, sx, sy, n = total + weight, sx + weight * dx, sy + weight * dy, n + 1
            xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
        for index, value in enumerate((total, sx, sy, xx, xy, yy, float(n - first))):
            sums[own, index] += value
    for own in range(KINDS):
        total = sums[own, 0] + 1e-200
        sx, sy = sums[own, 1] / total, sums[own, 2] / total
        xx = sums[own, 3] / total - sx * sx
        xy = sums[own, 4] / total - sx * sy
        yy = sums[own, 5] / total - sy * sy
        areas[0, own] = 4 * math.pi * math.sqrt(max(xx * yy - xy * xy, 0.0))
        areas[1, own] = areas[0, own] / max(sums[own, 6], 1.0)
    return areas


@kernel
def mixed(
    edges: np.ndarray, state: np.ndarray, mode: np.ndarray, weights: np.ndarray, switches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance (modes, n) of each particle with each next mode, and of each mode. Outsiders roam on."""
    joint = np.empty((KINDS, len(mode)))
    chances = np.zeros(KINDS)
    within = enclosed(edges, state[0], state[1])
    whole = 0.0
    for n in range(len(mode)):
        whole += weights[n]
    for after in range(KINDS):
        total = 0.0
        for n in range(len(mode)):
            is_out = (mode[n] == ROAMING) & ~within[n]
            joint[after, n] = (
                weights[n]
                / whole
                * (1.0 * (after == ROAMING) if is_out else switches[np.uint64(mode[n]), after])
            )
            total += joint[after, n]
        chances[after] = total
    return joint, chances


@kernel
def choose(
    joint: np.ndarray, chances: np.ndarray, count: int, start: float, total: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Systematic resampling. Returns each new particle's parent, mode and weight, which sum to `total`."""
    parents = np.zeros(count, np.intp)
    mode = np.zeros(count, np.intp)
    weights = np.empty(count)
    ends = np.zeros(KINDS + 1, np.intp)
    spacing, mark, drawn, kept = (1 + KINDS * LEAST_SHARE) / count, 0.0, 0, 0.0
    for own in range(KINDS):
        favour = 1 + LEAST_SHARE / (chances[own] + 1e-200)
        for n in range(joint.shape[1]):
            mark += joint[own, n] * favour
            while drawn < count and (drawn + start) * spacing < mark:
                parents[drawn], mode[drawn], drawn = n, own, drawn + 1
        ends[own + 1] = drawn
        kept += chances[own] * (drawn > ends[own])
    for n in range(drawn):
        weights[n] = total * chances[mode[n]] / kept / (ends[mode[n] + 1] - ends[mode[n]]) + 1e-300
    return parents[:drawn], mode[:drawn], weights[:drawn]


@kernel
def copied(errors: np.ndarray, parents: np.ndarray) -> np.ndarray:
    copies = np.empty((len(errors), len(parents)), np.float32)
    for row in range(len(errors)):
        own, new = errors[row], copies[row]
        for n in range(len(parents)):
            new[n] = own[np.uint64(parents[n])]
    return copies


@kernel
def scattered(
    edges: np.ndarray,
    walls: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
    blur_m: np.ndarray,
    parents: np.ndarray,
    mode: np.ndarray,
    speeds_m_s: np.ndarray,
    draws: np.ndarray,
) -> np.ndarray:
    """The new states. All but the first copy of a parent are spread over the patch that it stood for."""
    new, moved, total, squares = np.empty((4, len(mode))), np.empty((2, len(mode))), 0.0, 0.0
    for n in range(len(weights)):
        total += weights[n]
    for n in range(len(weights)):
        squares += (weights[n] / total) ** 2
    fresh = min(SURVIVORS * squares, 1.0)  # a few survivors' velocities are no sample of anything
    kept, kicked = math.sqrt(1 - fresh), math.sqrt(fresh)
    for n in range(len(mode)):
        parent, is_copy = parents[n], n > 0 and parents[n] == parents[n - 1]
        for axis in range(2):
            speed = 0.0 if mode[n] == PARKED else state[2 + axis, parent]
            new[axis, n] = state[axis, parent]
            new[2 + axis, n] = (
                kept * speed + kicked * speeds_m_s[mode[n]] * draws[2 + axis, n] if is_copy else speed
            )
            moved[axis, n] = new[axis, n] + is_copy * blur_m[parent] * draws[axis, n]
    free = are_free(edges, walls, new, moved)
    for n in range(len(mode)):
        if free[n] or mode[n] == ROAMING:
            new[0, n], new[1, n] = moved[0, n], moved[1, n]
    return new


@kernel
def reweighed(weights: np.ndarray, log_likelihood: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights with the same sum, after Bayes' rule, and the log of their mean likelihood."""
    after, best, before, total = np.empty(len(weights)), log_likelihood[0], 0.0, 0.0
    for n in range(len(weights)):
        best = max(best, log_likelihood[n])
        before += weights[n]
    for n in range(len(weights)):
        after[n] = (weights[n] / before + 1e-250) * math.exp(max(log_likelihood[n] - best, -600.0))
        total += after[n]
    for n in range(len(weights)):
        after[n] = after[n] / total * before + 1e-300
    return after, best + math.log(total)


@kernel
def climb(
    state: np.ndarray,
    mode: np.ndarray,
    edges: np.ndarray,
    flights: np.ndarray,
    frame: tuple[int, float, float, int],
    chance: float,
    draws: np.ndarray,
) -> None:
    """Some who walk on stairs reach the next storey, and some who roam reach any."""
    axis, _, stride_m, storeys = frame
    for n in range(len(mode)):
        if draws[n] >= chance or BRISK < mode[n] < ROAMING:
            continue
        here, pick = storey_of(frame, state[axis, n]), draws[n] / chance
        there = int(pick * storeys) if mode[n] == ROAMING else here
        for flight in range(len(flights) * (mode[n] != ROAMING)):
            storey, first, end = flights[flight, 0], flights[flight, 1], flights[flight, 2]
            if storey == here and enclosed(edges[first:end], state[0][n : n + 1], state[1][n : n + 1])[0]:
                there = flights[flight, 3 + (pick < 0.5)]
        state[axis, n] += (there - here) * stride_m


@kernel
def steer(
    barriers: np.ndarray,
    state: np.ndarray,
    after: np.ndarray,
    mode: np.ndarray,
    elapsed_s: float,
    draws: np.ndarray,
    speeds_m_s: np.ndarray,
) -> None:
    """Walkers who near a wall turn to where they can see far, and so find corridors and doors.

    `draws` are uniform: a row, and two more for each heading that is tried.
    """
    ends, turning, count = np.empty((4, len(mode))), np.empty(len(mode), np.intp), 0
    for n in range(len(mode)):
        walks = mode[n] <= BRISK
        ends[2, n] = state[0, n] + walks * AHEAD_S * after[2, n]
        ends[3, n] = state[1, n] + walks * AHEAD_S * after[3, n]
    free = free_shares(barriers, state[0], state[1], ends[2], ends[3])
    for n in range(len(mode)):
        if free[n] < 1 and draws[0, n] > HEADLONG:
            ends[0, count], ends[1, count], turning[count], count = state[0, n], state[1, n], n, count + 1
    x, y, to_x, to_y = ends[0][:count], ends[1][:count], ends[2][:count], ends[3][:count]
    if not count:
        return
    barriers = near_to(barriers, x, y, SIGHT_M)
    before, total, turns = after.copy(), np.zeros(count), len(draws) // 2
    for turn in range(turns):
        for k in range(count):
            n = turning[k]
            half = WIDEST_TURN * (
                2 * (turn + draws[1 + 2 * turn, n]) / turns - 1
            )  # the tangent of half the turn
            vx, vy = before[2, n], before[3, n]
            scale = SIGHT_M / (1 + half * half) / math.sqrt(vx * vx + vy * vy)
            to_x[k] = x[k] + scale * ((1 - half * half) * vx - 2 * half * vy)
            to_y[k] = y[k] + scale * ((1 - half * half) * vy + 2 * half * vx)
        free = free_shares(barriers, x, y, to_x, to_y)
        for k in range(count):
            n, worth = turning[k], free[k] ** 4 + 1e-12
            total[k] += worth
            if draws[2 + 2 * turn, n] * total[k] <= worth:
                speed = math.sqrt(before[2, n] ** 2 + before[3, n] ** 2)
                speed += TO_USUAL * (math.sqrt(2) * speeds_m_s[mode[n]] - speed)
                after[2, n] = (to_x[k] - x[k]) * speed / SIGHT_M
                after[3, n] = (to_y[k] - y[k]) * speed / SIGHT_M
                after[0, n], after[1, n] = x[k] + after[2, n] * elapsed_s, y[k] + after[3, n] * elapsed_s
