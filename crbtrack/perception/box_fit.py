"""How well a box fits a predicted body that may be cut by the frame, lack its feet, or stoop. Compiled.

A body's *edges* are its middle, top and bottom.
"""

import math

import numpy as np

from crbtrack.compiling import exact, in_loops

# An edge this near the frame's, give or take its jitter, or past it, may have been cut.
BORDER_PX, BORDER_SHARE = 2.0, 0.01
BEYOND_SHARE = 0.02  # of the frame: so may one that is this near the furthest that any box has reached
STRIDE_SIGMAS = (0.03, 0.035, 0.015)  # in heights: how a stride moves the edges
WIDTH_SIGMA, WIDTH_DOF = 0.28, 20.0  # of the log of a box's width, against the usual for its place
SHOWN_SHARES = (0.2, 0.85)  # of a body's height, in a box that lacks the feet
DROPS = (0.1, 0.6)  # of a body's height, by which the head of someone who sits or stoops is lower
UNLIKELY = -5.0  # the log of the chance of a footless box that shows another share, or is cut below
UNOBSERVED_SIGMA = 3.0  # in heights
DOUBTFUL = 0.05  # with more chance of not being the body's, an edge is not used: it would do lasting harm
TAIL_DOF = 5.0  # of the Student-t law that boxes' errors follow
GATE_SIGMAS = 3.0  # a box must touch the body, grown by so many
FIT_SIZE = 10  # the numbers of a `box_model.Explanation`

Three = tuple[float, float, float]
Four = tuple[float, float, float, float]


@exact
def fill_fits(
    size_px: tuple[int, int],
    furthest: np.ndarray,
    lopsided: float,
    bodies: np.ndarray,
    spreads: np.ndarray,
    boxes: np.ndarray,
    errors: np.ndarray,
    also: np.ndarray,
    fits: np.ndarray,
) -> None:
    """For each body and each box that is near it, or in `also`. The others' log density is minus infinity.

    `spreads` are the covariances of the bodies' edges. `errors` has each pair's jitter, footless and lowered.
    """
    for row in range(len(bodies)):
        px, py, pw, ph = body = bodies[row, 0], bodies[row, 1], bodies[row, 2], bodies[row, 3]
        reach_x = GATE_SIGMAS * math.sqrt(spreads[row, 0, 0])
        reach_y = GATE_SIGMAS * math.sqrt(spreads[row, 1, 1])
        for column in range(len(boxes)):
            x, y, w, h = box = boxes[column, 0], boxes[column, 1], boxes[column, 2], boxes[column, 3]
            is_near = (-w - reach_x < x - px < pw + reach_x) & (-h - reach_y < y - py < ph + reach_y)
            fits[row, column, 0] = -math.inf
            if is_near | also[row, column]:
                own = errors[row, column, 0], errors[row, column, 1], errors[row, column, 2]
                cuts = _cuts(box, own[0], size_px, furthest)
                fit = _fit(body, spreads[row], box, cuts, own, lopsided)
                for part in range(FIT_SIZE):
                    fits[row, column, part] = fit[part]


@in_loops
def _cuts(box: Four, jitter: float, size_px: tuple[int, int], furthest: np.ndarray) -> tuple[bool, ...]:
    """Whether the frame may have cut the left, the top, the right and the bottom."""
    (x, y, w, h), beyond = box, BEYOND_SHARE * max(size_px[0], size_px[1])
    across, down = BORDER_PX + (2 * jitter + BORDER_SHARE) * w, BORDER_PX + (2 * jitter + BORDER_SHARE) * h
    return (
        _is_cut(-x, 0.0, furthest[0] - beyond, across),
        _is_cut(-y, 0.0, furthest[1] - beyond, down),
        _is_cut(x + w, float(size_px[0]), furthest[2] - beyond, across),
        _is_cut(y + h, float(size_px[1]), furthest[3] - beyond, down),
    )


@in_loops
def _is_cut(edge: float, frame: float, furthest: float, slack: float) -> bool:
    return (edge > frame - slack) & ((edge < frame + slack) | (edge > furthest - slack))


@in_loops
def _fit(
    body: Four, spread: np.ndarray, box: Four, cuts: tuple[bool, ...], errors: Three, lopsided: float
) -> tuple[float, ...]:
    (px, py, pw, ph), (x, y, w, h), (left, top, right, bottom) = body, box, cuts
    jitter, footless, lowered = errors
    hidden_w = max(pw - w, 0.0) * (right - left)
    middle, unobserved = x + (w + hidden_w) / 2, _squares(UNOBSERVED_SIGMA * ph, 0.0)
    of_middle = _squares(ph * STRIDE_SIGMAS[0], jitter * w)
    of_middle += _squares(hidden_w * WIDTH_SIGMA, lopsided * (pw - w - abs(hidden_w)))
    of_top = _squares(ph * STRIDE_SIGMAS[1], jitter * h)
    of_bottom = _squares(ph * STRIDE_SIGMAS[2], 1.4 * jitter * h)
    # Where the body may go on past an edge, that edge says only that it goes at least so far.
    above, below = top & (py < y), bottom & (py + ph > y + h)
    gaps = middle - px - pw / 2, (y - py) * (not above), (y + h - py - ph) * (not below)
    is_narrowed = (left | right) & (w < pw)
    # A cut edge is certain. A bottom that is not the feet, or a lowered head, is anywhere along the body.
    certain = math.log(UNOBSERVED_SIGMA * math.sqrt(2 * math.pi) * ph / h)
    lost_feet = UNLIKELY if bottom else _anywhere((y + h - py) / ph, SHOWN_SHARES, h / ph)
    feet = math.log1p(-footless), math.log(footless) + lost_feet
    heads = math.log1p(-lowered), math.log(lowered) + _anywhere((y - py) / ph, DROPS, h / ph)

    def case(is_lowered: int, is_footless: int) -> tuple[float, float]:
        no_top, no_bottom = above | is_lowered, below | is_footless
        variances = of_middle, of_top + no_top * unobserved, of_bottom + no_bottom * unobserved
        density, squared = _student(gaps, spread, variances, h)
        density += heads[is_lowered] + feet[is_footless] + certain * (no_top + no_bottom)
        return density + _width(w / pw, h / ph, no_top + no_bottom > 0, is_narrowed), squared

    cases = case(0, 0), case(0, 1), case(1, 0), case(1, 1)
    best = max(cases[0][0], cases[1][0], cases[2][0], cases[3][0])
    whole, short = math.exp(cases[0][0] - best), math.exp(cases[1][0] - best)
    low, both = math.exp(cases[2][0] - best), math.exp(cases[3][0] - best)
    total = whole + short + low + both
    footless, lowered = (short + both) / total, (low + both) / total
    doubts_top = lowered > DOUBTFUL
    doubts_bottom = footless > (0.5 if doubts_top else DOUBTFUL)  # with no head either, nothing gives a depth
    no_top, no_bottom = above | doubts_top, below | doubts_bottom
    return (
        best + math.log(total),
        footless,
        lowered,
        cases[2 * doubts_top + doubts_bottom][1],
        middle,
        py if no_top else y,
        py + ph if no_bottom else y + h,
        of_middle,
        of_top + no_top * unobserved,
        of_bottom + no_bottom * unobserved,
    )


@in_loops
def _squares(a: float, b: float) -> float:
    return a * a + b * b


@in_loops
def _anywhere(share: float, usual: tuple[float, float], unit: float) -> float:
    """The log density of an edge that is this share of the way down a body."""
    return (0.0 if usual[0] < share < usual[1] else UNLIKELY) + math.log(unit / (usual[1] - usual[0]))


@in_loops
def _width(wide: float, high: float, is_partial: bool, is_narrowed: bool) -> float:
    """The log density, less its peak, of a box that is so many times as wide and as high as the body."""
    sigmas = 0.0 if is_narrowed else math.log(wide if is_partial else wide / high) / WIDTH_SIGMA
    return -(WIDTH_DOF + 1) / 2 * math.log1p(sigmas * sigmas / WIDTH_DOF)


@in_loops
def _student(gaps: Three, spread: np.ndarray, variances: Three, unit: float) -> tuple[float, float]:
    """The log density and the squared sigmas, by taking each edge given those before it."""
    first = spread[0, 0] + variances[0]
    top, bottom = spread[1, 0] / first, spread[2, 0] / first
    second, shared = spread[1, 1] + variances[1] - top * spread[1, 0], spread[2, 1] - bottom * spread[1, 0]
    third = spread[2, 2] + variances[2] - bottom * spread[2, 0] - shared * shared / second
    top_gap = gaps[1] - top * gaps[0]
    bottom_gap = gaps[2] - bottom * gaps[0] - shared / second * top_gap
    squared = gaps[0] * gaps[0] / first + top_gap * top_gap / second + bottom_gap * bottom_gap / third
    volume = math.log(first * second * third) / 2 + 1.5 * math.log(2 * math.pi / (unit * unit))
    return -volume - (TAIL_DOF + 3) / 2 * math.log1p(squared / TAIL_DOF), squared
