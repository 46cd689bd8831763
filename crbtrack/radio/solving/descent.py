"""One local search: Gauss-Newton steps, corrected by a secant and kept inside the area.

It is told the fit at the place that it last asked about, and asks about the next. So it does not matter
whether a compiled loop answers, or a user's own model in Python.
"""

from typing import Any

import numpy as np

from crbtrack.radio.solving.channels import Fit
from crbtrack.radio.solving.plane import Matrix, Vector, confined, inner, inverse, squared_length, times

MAX_STEPS = 100
DONE_SIGMAS = 0.03  # a last step this short leaves an error of thousandths of a sigma
LEAST_REACH = 0.01  # of the full step: a step that was cut short is no sign of arrival, down to this
SLIDES = 2  # close to an anchor, the valley of good fits is a small circle, which straight steps leave
CLIMB = 0.5  # in log-likelihood: a smaller rise is a plain overshoot
LEAST_SECANT = 0.2  # of the Gauss-Newton curvature: Powell's damping, which keeps the step downhill

DESCENT = np.dtype(
    [
        *((name, float) for name in ("x", "y", "cost", "down_x", "down_y")),  # the best place so far
        *((name, float) for name in ("bend_xx", "bend_xy", "bend_yy", "xx", "xy", "yy")),
        *((name, float) for name in ("trial_x", "trial_y", "reach")),  # the place that it asks about
        *((name, np.intp) for name in ("part", "steps", "slides")),
    ]
)
"""`bend` is the curvature, and `xx`, `xy` and `yy` are the Fisher information."""


@inner
def step(descent: Any, fit: Fit, edges: np.ndarray, first: int, last: int, is_walled: bool) -> bool:
    """Take in the trial's fit, and choose the next trial. False once it has arrived."""
    is_first = descent.steps == 0
    if not (is_first or is_walled) and fit.cost > descent.cost + CLIMB and descent.slides < SLIDES:
        # The trial climbed the side of a curved valley, so it slides back in before it is judged.
        dx, dy = fit.downhill
        length = (dx * dx + dy * dy) / max(squared_length(fit.curvature, dx, dy), 1e-300)
        x, y = descent.trial_x + length * dx, descent.trial_y + length * dy
        descent.trial_x, descent.trial_y = confined(edges, first, last, x, y, (1.0, 0.0, 1.0))
        descent.slides += 1
        return True
    if is_first or fit.cost <= descent.cost:
        moved = descent.trial_x - descent.x, descent.trial_y - descent.y
        change = descent.down_x - fit.downhill[0], descent.down_y - fit.downhill[1]
        bend = fit.curvature if is_first else _with_secant(fit.curvature, moved, change)
        descent.x, descent.y, descent.cost = descent.trial_x, descent.trial_y, fit.cost
        descent.down_x, descent.down_y = fit.downhill
        descent.bend_xx, descent.bend_xy, descent.bend_yy = bend
        descent.xx, descent.xy, descent.yy = fit.information
        descent.reach = 1.0 if is_first else min(2 * descent.reach, 1.0)
    else:
        descent.reach /= 3
    descent.steps, descent.slides = descent.steps + 1, 0
    bend = descent.bend_xx, descent.bend_xy, descent.bend_yy
    dx, dy = times(inverse(bend, 0.0), descent.reach * descent.down_x, descent.reach * descent.down_y)
    descent.trial_x, descent.trial_y = x, y = confined(
        edges, first, last, descent.x + dx, descent.y + dy, bend
    )
    # Among walls, a search often ends against a step in the cost, which one last untried move might cross.
    done = DONE_SIGMAS * (1.0 if is_walled else max(descent.reach, LEAST_REACH))
    if squared_length(bend, x - descent.x, y - descent.y) > done * done:
        return descent.steps <= MAX_STEPS
    if not is_walled:
        descent.x, descent.y = x, y
    return False


@inner
def _with_secant(curvature: Matrix, moved: Vector, change: Vector) -> Matrix:
    """One BFGS update. Gauss-Newton alone crawls when the residuals are large, as they are at 7 dB."""
    (dx, dy), (got_x, got_y) = moved, change
    due_x, due_y = times(curvature, dx, dy)
    due, got = dx * due_x + dy * due_y + 1e-100, dx * got_x + dy * got_y
    if got < LEAST_SECANT * due:
        share = (LEAST_SECANT * due - got) / (due - got)
        got_x, got_y = got_x + share * (due_x - got_x), got_y + share * (due_y - got_y)
        got = LEAST_SECANT * due
    return (
        curvature[0] + got_x * got_x / got - due_x * due_x / due,
        curvature[1] + got_x * got_y / got - due_x * due_y / due,
        curvature[2] + got_y * got_y / got - due_y * due_y / due,
    )
