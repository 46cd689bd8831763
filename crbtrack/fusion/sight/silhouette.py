"""Fitting a person's outline and colours to a frame, given the background and everyone else.

A pixel belongs to the nearest person who covers it, or else to the background. The score of a pose is the
log likelihood of the pixels with this person there, less that with them absent.
"""

import math

import numba
import numpy as np

from crbtrack.fusion.sight.background import COLOURS, LEVELS, TINTS

ROWS, COLUMNS = 32, 12  # cells in a person's box
# Head, torso, thighs and shins: where each ends, and its core's and fringe's half widths in cells.
PART_ENDS = np.array([0.0, 0.14, 0.52, 0.75, 1.0])
HALF_WIDTHS = np.array([[1, 2], [3, 5], [2, 4], [3, 5]])
COVER = np.array([[0.8, 0.4], [0.88, 0.45], [0.8, 0.4], [0.5, 0.25]])  # the chance that a cell is the body
PARTS = len(COVER)
PART_OF_ROW = np.searchsorted(PART_ENDS, (np.arange(ROWS) + 0.5) / ROWS) - 1
_ACROSS = np.abs(np.arange(COLUMNS) + 0.5 - COLUMNS / 2)
SHAPE = np.array(
    [np.select([_ACROSS < half for half in HALF_WIDTHS[p]], list(COVER[p])) for p in PART_OF_ROW]
)

MATCHED = 0.5  # the chance that a bare pixel's colour is in its background's own bin
STRANGE = 0.001  # the chance of any one colour at a bare pixel, as when an unknown person passes
NEARBY = 0.03  # the share of bare pixels that take a neighbour's colour, as leaves and edges do
ANY_COLOUR = 0.005  # the chance of any one colour on a person, whatever they were last seen in
UNLEARNT = 0.04  # the same, before their colours are known
MOST_EVIDENCE = 12.0  # the likelihood ratio that one cell may give


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def weigh_cells(
    colour: np.ndarray,
    match: np.ndarray,
    boxes: np.ndarray,
    presence: np.ndarray,
    palettes: np.ndarray,
    who: int,
    reach_x: int,
    reach_y: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For cells in and round box `who` (boxes are nearest first, in the maps' pixels), three arrays:

    gain (parts, rows, columns): the likelihood ratio less 1, if the cell were that part of this person;
    clear: the chance that it is in the frame and behind no one; and its colour, or -1 outside the frame.
    """
    rows, columns = ROWS + 2 * reach_y, COLUMNS + 2 * reach_x
    left, top, width, height = boxes[who, 0], boxes[who, 1], boxes[who, 2], boxes[who, 3]
    colours, matches = np.full((rows, columns), -1, np.int16), np.zeros((rows, columns))
    clear, in_front = np.ones((rows, columns)), np.zeros((rows, columns))
    bare, behind = np.ones((rows, columns)), np.zeros((rows, columns))
    xs = left + (np.arange(columns) - reach_x + 0.5) * (width / COLUMNS)
    ys = top + (np.arange(rows) - reach_y + 0.5) * (height / ROWS)
    for row in range(rows):
        for column in range(columns):
            if 0 <= ys[row] < colour.shape[0] and 0 <= xs[column] < colour.shape[1]:
                colours[row, column] = colour[int(ys[row]), int(xs[column])]
                matches[row, column] = match[int(ys[row]), int(xs[column])]
            else:
                clear[row, column] = 0
    for other in range(len(boxes)):
        x, y, w, h = boxes[other, 0], boxes[other, 1], boxes[other, 2], boxes[other, 3]
        if other == who or x > xs[-1] or x + w < xs[0]:
            continue
        left_over, explained = (clear, in_front) if other < who else (bare, behind)
        for row in range(rows):
            their_row = math.floor((ys[row] - y) / h * ROWS)
            for column in range(columns if 0 <= their_row < ROWS else 0):
                their_column = math.floor((xs[column] - x) / w * COLUMNS)
                if 0 <= their_column < COLUMNS and colours[row, column] >= 0:
                    cover = SHAPE[their_row, their_column] * presence[other] * left_over[row, column]
                    explained[row, column] += (
                        cover * palettes[other, PART_OF_ROW[their_row], colours[row, column]]
                    )
                    left_over[row, column] -= cover

    nearby, counts = np.zeros((PARTS, COLOURS)), np.ones(PARTS)
    for row in range(rows):
        part = PART_OF_ROW[min(max(row - reach_y, 0), ROWS - 1)]
        for column in range(columns):
            inside = reach_y <= row < reach_y + ROWS and reach_x < column < reach_x + COLUMNS - 1
            if colours[row, column] >= 0:
                weight = clear[row, column] * bare[row, column]
                weight *= max(matches[row, column], 0.0) if matches[row, column] >= 0 or inside else 0.5
                nearby[part, colours[row, column]] += weight
                counts[part] += weight

    gain = np.zeros((PARTS, rows, columns), np.float32)
    for row in range(rows):
        band = PART_OF_ROW[min(max(row - reach_y, 0), ROWS - 1)]
        for column in range(columns):
            seen, matched = colours[row, column], matches[row, column]
            if seen < 0:
                continue
            local = nearby[band, seen] / counts[band]
            floor = MATCHED * matched + NEARBY * local + STRANGE if matched >= 0 else local + 2 * ANY_COLOUR
            rest = behind[row, column] + bare[row, column] * floor
            scale = clear[row, column] / (in_front[row, column] + clear[row, column] * rest)
            for part in range(PARTS):
                gain[part, row, column] = min((palettes[who, part, seen] - rest) * scale, MOST_EVIDENCE)
    return gain, clear, colours


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def score_poses(gain: np.ndarray, reach_x: int, reach_y: int) -> np.ndarray:
    """The log likelihood ratio for each shift of the head, the feet and the centre line, in cells."""
    _, rows, columns = gain.shape
    sums = np.zeros((PARTS, rows + 1, 2 * reach_x + 1), np.float32)  # down the rows, for each centre line
    core, fringe = np.zeros(columns + 1, np.float32), np.zeros(columns + 1, np.float32)
    for part in range(PARTS):
        inner, outer = HALF_WIDTHS[part, 0], HALF_WIDTHS[part, 1]
        first, last = (
            int(PART_ENDS[part] * ROWS),
            min(int(PART_ENDS[part + 1] * ROWS) + 2 * reach_y + 1, rows),
        )
        for row in range(first, last):
            for column in range(columns):
                value = gain[part, row, column]
                core[column + 1] = core[column] + math.log(np.float32(1 + COVER[part, 0] * value))
                fringe[column + 1] = fringe[column] + math.log(np.float32(1 + COVER[part, 1] * value))
            for shift in range(2 * reach_x + 1):
                middle = shift + COLUMNS // 2
                whole = fringe[middle + outer] - fringe[middle - outer]
                swap = (
                    core[middle + inner]
                    - core[middle - inner]
                    - fringe[middle + inner]
                    + fringe[middle - inner]
                )
                sums[part, row + 1, shift] = sums[part, row, shift] + whole + swap
    scores = np.zeros((2 * reach_y + 1, 2 * reach_y + 1, 2 * reach_x + 1))
    for head in range(2 * reach_y + 1):
        for feet in range(2 * reach_y + 1):
            for part in range(PARTS):
                first = int(head + PART_ENDS[part] * (ROWS + feet - head) + 0.5)
                last = int(head + PART_ENDS[part + 1] * (ROWS + feet - head) + 0.5)
                for shift in range(2 * reach_x + 1):
                    scores[head, feet, shift] += sums[part, last, shift] - sums[part, first, shift]
    return scores


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def inspect(
    gain: np.ndarray, clear: np.ndarray, colours: np.ndarray, left: int, top: int, height: float
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """At one pose: the fit, the clear share, each cell's chance of being the person's, and their palette."""
    owned, counts = np.zeros((ROWS, COLUMNS), np.float32), np.zeros((PARTS, COLOURS))
    fit, visible, body = 0.0, 0.0, 0.0
    for own_row in range(ROWS):
        row, part = min(top + int((own_row + 0.5) * height / ROWS), len(clear) - 1), PART_OF_ROW[own_row]
        for own_column in range(COLUMNS):
            column, cover = left + own_column, SHAPE[own_row, own_column]
            value, weight = gain[part, row, column], cover * cover
            body += weight
            if colours[row, column] >= 0:
                visible += weight * clear[row, column]
                fit += weight * clear[row, column] * value / (2 + value)
                share = cover * (1 + value) / (1 + cover * value) * clear[row, column]
                owned[own_row, own_column] = share
                counts[part, colours[row, column]] += share * share
    return fit / (visible + 0.05 * body), visible / body, owned, counts


def blurred_palette(counts: np.ndarray) -> np.ndarray:
    """Each part's colours as shares, spread to the neighbouring bins, since a small change crosses a bin's edge."""
    blurred = _LEVEL_BLUR @ (counts.reshape(PARTS, LEVELS, TINTS**2) @ _TINT_BLUR)
    blurred = blurred.reshape(PARTS, COLOURS)
    return blurred / (blurred.sum(axis=1, keepdims=True) + 1)


def _blur(size: int, spill: float) -> np.ndarray:
    return np.eye(size) * (1 - 2 * spill) + spill * (np.eye(size, k=1) + np.eye(size, k=-1))


_LEVEL_BLUR, _TINT_BLUR = _blur(LEVELS, 0.12), np.kron(_blur(TINTS, 0.08), _blur(TINTS, 0.08))
