"""Hand-crafted features on a grid of cells: histograms of gradients, and of colours."""

from functools import cache

import numpy as np
from numba import njit

from crbtrack.opencv import cv2

CELL_PX = 4  # a cell's side in the resampled patch, whatever the target's size in the frame
GRADIENT_CHANNELS = 31  # Felzenszwalb's: 18 signed directions, 9 unsigned and 4 energies
FLOOR = (
    100.0  # added to a cell's squared gradient, in grey levels, so that sensor noise is not taken for texture
)
GREYS, HUES = 4, 8
COLOUR_CHANNELS = GREYS + HUES
CHROMA = 0.16  # of the hue prototypes, as a share of full scale: clothes on camera are seldom vivid
COLOUR_SPREAD = 0.12  # of full scale; neighbouring prototypes overlap, so that shading changes little


def resample(
    frame: np.ndarray, centre_px: np.ndarray, step_px: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """A patch of this width and height whose pixels are `step_px` (x, y) apart. Borders are replicated."""
    if step_px.min() > 1.6:  # average 2 x 2 samples against aliasing, at a cost that ignores the box's size
        doubled = resample_once(frame, centre_px, step_px / 2, (2 * size[0], 2 * size[1]))
        return cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)
    return resample_once(frame, centre_px, step_px, size)


def resample_once(
    frame: np.ndarray, centre_px: np.ndarray, step_px: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    left, top = centre_px - 0.5 - step_px * (np.array(size) - 1) / 2  # pixel 0 spans 0 to 1 in a box
    to_frame = np.array([[step_px[0], 0, left], [0, step_px[1], top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(frame, to_frame, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def cell_features(
    frame: np.ndarray, centre_px: np.ndarray, cell_px: np.ndarray, cells: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Gradient and colour features (rows, columns, channels) of a grid that is `cells` wide and high."""
    patch = resample(frame, centre_px, cell_px / CELL_PX, (cells[0] * CELL_PX, cells[1] * CELL_PX))
    return gradient_cells(patch), colour_cells(patch)


def gradient_cells(patch: np.ndarray) -> np.ndarray:
    """Felzenszwalb's HOG of a BGR patch whose sides are whole cells."""
    return _normalise(_vote(patch.reshape(len(patch), -1), _direction_table()))


def colour_cells(patch: np.ndarray) -> np.ndarray:
    """Each cell's mean likeness to a dozen prototype colours."""
    halved = cv2.resize(patch, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return _pool_colours(halved, _colour_table())


@cache
def _direction_table() -> np.ndarray:
    """The nearest of 18 directions for every gradient (dy + 255, dx + 255) of an 8-bit image."""
    steps = np.arange(-255, 256, dtype=np.float32)
    return (np.rint(np.arctan2(steps[:, None], steps) * (9 / np.pi)).astype(np.int8) % 18).astype(np.uint8)


@cache
def _colour_table() -> np.ndarray:
    """A unit vector of likenesses for each colour (b // 8, g // 8, r // 8), in an opponent colour space."""
    blue, green, red = (np.indices((32, 32, 32), np.float32).reshape(3, -1, 1) + 0.5) / 32
    light, red_green, yellow_blue = (red + green + blue) / 3, red - green, (red + green) / 2 - blue
    hues = np.arange(HUES, dtype=np.float32) * (2 * np.pi / HUES)
    greys = np.linspace(0.1, 0.85, GREYS, dtype=np.float32)
    to_greys = (light - greys) ** 2 + red_green**2 + yellow_blue**2
    to_hues = (red_green - CHROMA * np.cos(hues)) ** 2 + (yellow_blue - CHROMA * np.sin(hues)) ** 2
    squares = np.hstack([to_greys, to_hues])
    likeness = np.exp((squares.min(axis=1, keepdims=True) - squares) / (2 * COLOUR_SPREAD**2))
    return likeness / np.linalg.norm(likeness, axis=1, keepdims=True)


@njit(cache=True, nogil=True, fastmath=True)
def _vote(lines: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Share each pixel's strongest gradient among the four nearest cells. The grid has a rim of one cell."""
    height, width = lines.shape[0], lines.shape[1] // 3
    votes = np.zeros((height // CELL_PX + 2, width // CELL_PX + 2, 18), np.float32)
    line_votes = np.empty(votes.shape[1] * 18, np.float32)
    keys = np.empty(3 * width - 6, np.int64)
    flat = votes.reshape(votes.shape[0], -1)
    for y in range(1, height - 1):
        above, below, left, right = lines[y - 1, 3:], lines[y + 1, 3:], lines[y], lines[y, 6:]
        for i in range(len(keys)):
            # Strength above, gradient below, so that one maximum picks a pixel's channel with no branch.
            dx, dy = np.int64(right[i]) - np.int64(left[i]), np.int64(below[i]) - np.int64(above[i])
            keys[i] = (dx * dx + dy * dy) << 18 | (dy + 255) << 9 | (dx + 255)
        for i in range(len(line_votes)):
            line_votes[i] = 0
        for x in range(width - 2):
            key = max(keys[3 * x], keys[3 * x + 1], keys[3 * x + 2])
            strength = np.sqrt(np.float32(key >> 18))
            place = x + 1 + CELL_PX // 2
            share = (np.float32(place % CELL_PX) + np.float32(0.5)) / np.float32(CELL_PX) * strength
            slot = np.uint64(place // CELL_PX * 18 + directions[key >> 9 & 511, key & 511])
            line_votes[slot] += strength - share
            line_votes[slot + np.uint64(18)] += share
        place = y + CELL_PX // 2
        share = np.float32((place % CELL_PX + 0.5) / CELL_PX)
        upper, lower = flat[place // CELL_PX], flat[place // CELL_PX + 1]
        for i in range(len(line_votes)):
            upper[i] += line_votes[i] - share * line_votes[i]
            lower[i] += share * line_votes[i]
    return votes


@njit(cache=True, nogil=True, fastmath=True)
def _normalise(votes: np.ndarray) -> np.ndarray:
    """Divide each cell by the energy of each of its four 2 x 2 blocks, clip, and sum both ways."""
    rows, columns = votes.shape[0] - 2, votes.shape[1] - 2
    energy = np.empty((rows + 2, columns + 2), np.float32)
    for y in range(rows + 2):
        for x in range(columns + 2):
            total = np.float32(FLOOR)
            for k in range(9):
                total += (votes[y, x, k] + votes[y, x, k + 9]) ** 2
            energy[y, x] = total
    for y in range(rows + 1):
        for x in range(columns + 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            energy[y, x] = np.float32(1) / np.sqrt(block)
    cells = np.empty((rows, columns, GRADIENT_CHANNELS), np.float32)
    clip, half, texture = np.float32(0.2), np.float32(0.5), np.float32(18**-0.5)
    for y in range(rows):
        for x in range(columns):
            a, b, c, d = energy[y, x], energy[y, x + 1], energy[y + 1, x], energy[y + 1, x + 1]
            sum_a = sum_b = sum_c = sum_d = np.float32(0)
            for k in range(18):
                v = votes[y + 1, x + 1, k]
                va, vb, vc, vd = min(v * a, clip), min(v * b, clip), min(v * c, clip), min(v * d, clip)
                cells[y, x, k] = half * (va + vb + vc + vd)
                sum_a, sum_b, sum_c, sum_d = sum_a + va, sum_b + vb, sum_c + vc, sum_d + vd
            for k in range(9):
                v = votes[y + 1, x + 1, k] + votes[y + 1, x + 1, k + 9]
                total = min(v * a, clip) + min(v * b, clip) + min(v * c, clip) + min(v * d, clip)
                cells[y, x, 18 + k] = half * total
            cells[y, x, 27], cells[y, x, 28] = texture * sum_a, texture * sum_b
            cells[y, x, 29], cells[y, x, 30] = texture * sum_c, texture * sum_d
    return cells


@njit(cache=True, nogil=True, fastmath=True)
def _pool_colours(halved: np.ndarray, table: np.ndarray) -> np.ndarray:
    side = CELL_PX // 2
    cells = np.zeros((halved.shape[0] // side, halved.shape[1] // side, COLOUR_CHANNELS), np.float32)
    for y in range(halved.shape[0]):
        for x in range(halved.shape[1]):
            colour = (halved[y, x, 0] >> 3 << 10) + (halved[y, x, 1] >> 3 << 5) + (halved[y, x, 2] >> 3)
            for k in range(COLOUR_CHANNELS):
                cells[y // side, x // side, k] += table[colour, k] * np.float32(1 / side**2)
    return cells
