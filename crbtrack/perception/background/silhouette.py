"""Fitting a person's outline and colours to a frame, given the background and everyone else.

A pixel belongs to the nearest person who covers it, or else to the background. The score of a pose is the
log likelihood of the pixels with this person there, less that with them absent.
"""

import math

import numpy as np

from crbtrack.compiling import kernel
from crbtrack.perception.background.pixels import COLOURS, LEVELS, TINTS

ROWS, COLUMNS = 32, 12  # cells in a person's box
# Head, torso, thighs and shins: where each ends, and its core's and fringe's half widths in cells.
PART_ENDS = np.array([0.0, 0.14, 0.52, 0.75, 1.0])
HALF_WIDTHS = np.array([[1, 2], [3, 5], [2, 4], [3, 5]])
COVER = np.array([[0.8, 0.4], [0.88, 0.45], [0.8, 0.42], [0.46, 0.28]])  # the chance that a cell is the body
PARTS = len(COVER)
PART_OF_ROW = np.searchsorted(PART_ENDS[1:], (np.arange(ROWS) + 0.5) / ROWS)
_ACROSS = np.abs(np.arange(COLUMNS) + 0.5 - COLUMNS / 2)
SHAPE = np.array(
    [np.select([half > _ACROSS for half in HALF_WIDTHS[p]], list(COVER[p])) for p in PART_OF_ROW]
)

MATCHED = 0.5  # the chance that a bare pixel's colour is in its background's own bin
STRANGE = 0.001  # the chance of any one colour at a bare pixel, as when an unknown person passes
NEARBY = 0.03  # the share of bare pixels that take a neighbour's colour, as leaves and edges do
YOUNG_NEARBY, TRUSTED_S = 0.5, 1.5  # and more, until the background is this old: it may hold a person
ANY_COLOUR = 0.005  # the chance of any one colour on a person, whatever they were last seen in
UNLEARNT = 0.04  # the same, before their colours are known
HIDDEN_PART = -12.0  # the worst score of a whole part, since a desk or a sign may hide it
MOST_EVIDENCE = 12.0  # the likelihood ratio that one cell may give


@kernel
def weigh_cells(
    colour: np.ndarray,
    match: np.ndarray,
    age_s: np.ndarray,
    occlusion: np.ndarray,
    boxes: np.ndarray,
    presence: np.ndarray,
    palettes: np.ndarray,
    who: int,
    reach_x: int,
    reach_y: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For cells in and round box `who` (boxes are nearest first, in the maps' pixels), three arrays:

    gain (parts, rows, columns): the likelihood ratio less 1, if the cell were that part of this person;
    clear: the chance that it is in the frame and behind nothing; and its colour, or -1 outside the frame.
    """
    rows, columns = ROWS + 2 * reach_y, COLUMNS + 2 * reach_x
    colours, matches = np.empty((rows, columns), np.int16), np.zeros((rows, columns))
    # Layer 0 is in front of the person, and layer 1 behind: what it lets through, and what it explains.
    through, explained = np.zeros((2, rows, columns)), np.zeros((2, rows, columns))
    doubt = np.zeros((rows, columns))
    xs, ys = np.zeros(columns), np.zeros(rows)
    for row in range(rows):
        ys[row] = boxes[who, 1] + (row - reach_y + 0.5) * boxes[who, 3] / ROWS
        for column in range(columns):
            xs[column] = boxes[who, 0] + (column - reach_x + 0.5) * boxes[who, 2] / COLUMNS
            colours[row, column] = -1
            if 0 <= ys[row] < colour.shape[0] and 0 <= xs[column] < colour.shape[1]:
                y, x = int(ys[row]), int(xs[column])
                colours[row, column], matches[row, column] = colour[y, x], match[y, x]
                doubt[row, column] = max(1 - age_s[y, x] / TRUSTED_S, 0) * YOUNG_NEARBY + NEARBY
                hidden = occlusion[y, x] if match[y, x] > 0.1 else 0.0
                through[0, row, column], through[1, row, column] = 1 - hidden, 1
                explained[0, row, column] = hidden * MATCHED * match[y, x]
    for other in range(len(boxes)):
        left, top, width, height = boxes[other, 0], boxes[other, 1], boxes[other, 2], boxes[other, 3]
        if other == who or left > xs[-1] or left + width < xs[0]:
            continue
        layer = int(other > who)
        for row in range(rows):
            their_row = math.floor((ys[row] - top) / height * ROWS)
            for column in range(columns if 0 <= their_row < ROWS else 0):
                their_column, seen = math.floor((xs[column] - left) / width * COLUMNS), colours[row, column]
                if 0 <= their_column < COLUMNS and seen >= 0:
                    cover = SHAPE[their_row, their_column] * presence[other] * through[layer, row, column]
                    explained[layer, row, column] += cover * palettes[other, PART_OF_ROW[their_row], seen]
                    through[layer, row, column] -= cover

    nearby, counts = np.zeros((PARTS, COLOURS)), np.zeros(PARTS)
    for row in range(rows):
        band = PART_OF_ROW[min(max(row - reach_y, 0), ROWS - 1)]
        for column in range(columns):
            own = reach_y <= row < reach_y + ROWS and reach_x < column < reach_x + COLUMNS - 1
            if colours[row, column] >= 0:
                bare = max(matches[row, column], 0.0) if matches[row, column] >= 0 or own else 0.5
                nearby[band, colours[row, column]] += bare * through[0, row, column] * through[1, row, column]
                counts[band] += bare * through[0, row, column] * through[1, row, column]

    gain = np.zeros((PARTS, rows, columns), np.float32)
    for row in range(rows):
        band = PART_OF_ROW[min(max(row - reach_y, 0), ROWS - 1)]
        for column in range(columns):
            seen, matched, clear = colours[row, column], matches[row, column], through[0, row, column]
            if seen >= 0:
                local = nearby[band, seen] / (counts[band] + 1)
                floor = (
                    MATCHED * matched + doubt[row, column] * local + STRANGE
                    if matched >= 0
                    else local + 2 * ANY_COLOUR
                )
                rest = explained[1, row, column] + through[1, row, column] * floor
                scale = clear / (explained[0, row, column] + clear * rest)
                for part in range(PARTS):
                    gain[part, row, column] = min((palettes[who, part, seen] - rest) * scale, MOST_EVIDENCE)
    return gain, through[0], colours


@kernel
def score_poses(gain: np.ndarray, reach_x: int, reach_y: int) -> np.ndarray:
    """The log likelihood ratio for each shift of the head, the feet and the centre line, in cells."""
    _, rows, columns = gain.shape
    sums = np.zeros((PARTS, rows + 1, 2 * reach_x + 1))  # down the rows, for each centre line
    # Products along one row, so that a centre line takes one logarithm, rather than two for each cell.
    core, fringe = np.ones(columns + 1), np.ones(columns + 1)
    for part in range(PARTS):
        inner, outer = HALF_WIDTHS[part, 0], HALF_WIDTHS[part, 1]
        first, last = (
            int(PART_ENDS[part] * ROWS),
            min(int(PART_ENDS[part + 1] * ROWS) + 2 * reach_y + 1, rows),
        )
        for row in range(first, last):
            for column in range(columns):
                value = gain[part, row, column]
                core[column + 1] = core[column] * (1 + COVER[part, 0] * value)
                fringe[column + 1] = fringe[column] * (1 + COVER[part, 1] * value)
            for shift in range(2 * reach_x + 1):
                middle = shift + COLUMNS // 2
                upto = fringe[middle + outer] * fringe[middle - inner] * core[middle + inner]
                before = fringe[middle + inner] * fringe[middle - outer] * core[middle - inner]
                sums[part, row + 1, shift] = sums[part, row, shift] + math.log(upto / before)
    scores = np.zeros((2 * reach_y + 1, 2 * reach_y + 1, 2 * reach_x + 1))
    for head in range(2 * reach_y + 1):
        for feet in range(2 * reach_y + 1):
            for part in range(PARTS):
                first = int(head + PART_ENDS[part] * (ROWS + feet - head) + 0.5)
                last = int(head + PART_ENDS[part + 1] * (ROWS + feet - head) + 0.5)
                for shift in range(2 * reach_x + 1):
                    score = sums[part, last, shift] - sums[part, first, shift]
                    scores[head, feet, shift] += max(score, HIDDEN_PART)
    return scores


@kernel
def inspect(
    gain: np.ndarray, clear: np.ndarray, colours: np.ndarray, left: int, top: int, height: int
) -> tuple[float, float, float, np.ndarray, np.ndarray]:
    """At one pose: the fit, the shares of the body that are clear and that show,
    each cell's chance of being the person's, and the counts of their colours."""
    owned, counts = np.zeros((ROWS, COLUMNS), np.float32), np.zeros((PARTS, COLOURS))
    fit, visible, shown, body = 0.0, 0.0, 0.0, 0.0
    for own_row in range(ROWS):
        row, part = min(top + int((own_row + 0.5) * height / ROWS), len(clear) - 1), PART_OF_ROW[own_row]
        for own_column in range(COLUMNS):
            column, cover = left + own_column, SHAPE[own_row, own_column]
            value, weight = gain[part, row, column], cover * cover
            body += weight
            if colours[row, column] >= 0:
                visible += weight * clear[row, column]
                fit += weight * clear[row, column] * value / (2 + value)
                shown += weight * (value > 1)
                share = cover * (1 + value) / (1 + cover * value) * clear[row, column]
                owned[own_row, own_column] = share
                counts[part, colours[row, column]] += share * share
    return fit / (visible + 0.05 * body), visible / body, shown / body, owned, counts


def blurred_palette(counts: np.ndarray) -> np.ndarray:
    """Each part's colours as shares, spread to the next bins, since a small change crosses a bin's edge."""
    blurred = (_LEVEL_BLUR @ (counts.reshape(PARTS, LEVELS, TINTS**2) @ _TINT_BLUR)).reshape(PARTS, COLOURS)
    return blurred / (blurred.sum(axis=1, keepdims=True) + 1)


def _blur(size: int, spill: float) -> np.ndarray:
    return np.eye(size) * (1 - 2 * spill) + spill * (np.eye(size, k=1) + np.eye(size, k=-1))


_LEVEL_BLUR, _TINT_BLUR = _blur(LEVELS, 0.12), np.kron(_blur(TINTS, 0.08), _blur(TINTS, 0.08))
