"""The whole search for a fix: descents from the best nodes, one after another, and the choice among them."""

from typing import Any, NamedTuple

import numpy as np

from crbtrack.compiling import compiled
from crbtrack.geometry.ellipse import chi_square
from crbtrack.radio.solving.channels import fit_of, linearise, whiten
from crbtrack.radio.solving.descent import step
from crbtrack.radio.solving.plane import NEVER, inner, inverse, squared_length
from crbtrack.radio.solving.start_grid import StartGrid, best_node, score_nodes, strike_out
from crbtrack.radio.solving.walls import Walls, add_losses

PLAUSIBLE_COST = float(chi_square(0.99)) / 2  # a second minimum that a test at 99% cannot reject is a rival

SEARCH = np.dtype([("begun", np.intp), ("best", np.intp), ("worth", float), ("is_over", np.intp)])
PART = np.dtype(
    [
        *((name, np.intp) for name in ("first_edge", "last_edge", "first_node", "last_node")),
        *((name, float) for name in ("shift_x", "shift_y", "z")),  # from the building to the sheet
    ]
)
"""One polygon of the area, such as a storey. A descent stays in the one where it began."""


class Problem(NamedTuple):
    """All that stays the same from fix to fix."""

    channels: np.ndarray
    laws: np.ndarray
    clocks: int
    is_built_in: bool
    is_walled: bool
    parts: np.ndarray
    edges: np.ndarray
    flat: float
    """The information in knowing that the tag is somewhere in the area."""
    most_descents: int
    """After these, only the parts that have had none get one."""
    basin_sigmas: float
    """A node this far from a descent's end may lie in another basin."""
    rival_sigmas: float
    """A minimum that is nearer to the best one is no rival."""


@compiled(error_model="numpy")
def search(
    problem: Problem,
    grid: StartGrid,
    walls: Walls,
    readings: np.ndarray,
    weights: np.ndarray,
    fixes: np.ndarray,
    searches: np.ndarray,
    descents: np.ndarray,
    costs: np.ndarray,
    rows: np.ndarray,
    answers: np.ndarray,
) -> None:
    """Work on the `fixes`, which index the readings and the answers.

    With a built-in model, each is finished, and one slot of `descents`, `costs` and `rows` serves them all.
    Otherwise each has its own, and stops at its next trial, whose whitened `rows` the next call must bring.
    """
    channels = problem.channels
    listed = np.empty(len(channels), np.uintp)  # unsigned, which spares a check at each look-up
    for fix in fixes:
        slot, count = 0 if problem.is_built_in else fix, 0
        for index in range(len(channels)):
            listed[count] = index
            count += weights[fix, index] > 0 or not problem.is_built_in
        state, own, heard, own_rows = searches[fix], descents[slot], listed[:count], rows[slot]
        own_readings, own_weights, own_costs = readings[fix], weights[fix], costs[slot]
        while not state.is_over:
            if state.begun == 0:
                state.worth = score_nodes(
                    grid, channels, problem.laws, heard, own_readings, own_weights, own_costs
                )
                is_going = False
            else:
                descent = own[state.begun - 1]
                part = problem.parts[descent.part]
                if problem.is_built_in:
                    at_m = descent.trial_x - part.shift_x, descent.trial_y - part.shift_y, part.z
                    linearise(channels, heard, own_readings, at_m, own_rows)
                    if problem.is_walled:
                        add_losses(walls, channels, heard, at_m, own_rows)
                    whiten(channels, heard, own_weights, problem.clocks, own_rows)
                fit = fit_of(channels, heard, problem.laws, own_rows, problem.flat)
                is_going = step(
                    descent, fit, problem.edges, part.first_edge, part.last_edge, problem.is_walled
                )
                best = own[state.best]
                if descent.cost < best.cost:
                    state.best = state.begun - 1
                elif state.best != state.begun - 1 and not problem.is_walled:
                    is_going &= not _is_near(descent, best, problem.rival_sigmas)
            if not (is_going or _begin_descent(problem, grid, state, own, own_costs)):
                state.is_over = 1
                _answer(problem, state, own, answers[fix])
            if not problem.is_built_in:
                break


@inner
def _is_near(descent: Any, best: Any, sigmas: float) -> bool:
    gap = squared_length((best.xx, best.xy, best.yy), descent.x - best.x, descent.y - best.y)
    return descent.part == best.part and gap < sigmas * sigmas


@inner
def _begin_descent(
    problem: Problem, grid: StartGrid, state: Any, descents: np.ndarray, costs: np.ndarray
) -> bool:
    """From the best node that is in no basin known so far. False if none is worth it."""
    is_spent = state.begun >= problem.most_descents
    if state.begun == len(descents):
        return False
    for earlier in range(0 if is_spent else max(state.begun - 1, 0), state.begun):
        ended = descents[earlier]
        xx, xy, yy = inverse(inverse((ended.xx, ended.xy, ended.yy), problem.flat), grid.cell_m2)
        scale = 0.0 if is_spent else 1 / (problem.basin_sigmas * problem.basin_sigmas)
        part, basin = problem.parts[ended.part], (xx * scale, xy * scale, yy * scale)
        strike_out(grid, costs, part.first_node, part.last_node, ended.x, ended.y, basin)
    node = best_node(costs)
    if state.begun and costs[node] >= state.worth:
        return False
    descent, costs[node] = descents[state.begun], NEVER
    descent.trial_x, descent.trial_y = grid.nodes_m[0, node], grid.nodes_m[1, node]
    descent.part = descent.steps = 0
    while problem.parts[descent.part].last_node <= node:
        descent.part += 1
    state.begun += 1
    return True


@inner
def _answer(problem: Problem, state: Any, descents: np.ndarray, answer: np.ndarray) -> None:
    """Fill in the best place and its rival, each with its covariance (2, 6), where they are known."""
    best, flat = descents[state.best], problem.flat
    xx, _, yy = inverse((best.xx, best.xy, best.yy), 0.0)
    if not 0 < xx + yy < 1 / flat:
        return
    rival, least = state.best, NEVER
    for index in range(state.begun):
        other = descents[index]
        excess = other.cost - best.cost
        if excess < PLAUSIBLE_COST and not _is_near(other, best, problem.rival_sigmas):
            # There is room for one rival, and doubt of the storey matters most.
            rank = excess + PLAUSIBLE_COST * (other.part == best.part)
            if rank < least:
                rival, least = index, rank
    for row in range(1 + (rival != state.best)):
        end = descents[rival if row else state.best]
        xx, xy, yy = inverse((end.xx, end.xy, end.yy), flat * row)
        for column, value in enumerate((end.x, end.y, xx, xy, xy, yy)):
            answer[row, column] = value
