"""Hand-crafted features on a grid of cells: histograms of gradients, and of colours."""

from functools import cache

import numpy as np

from crbtrack.compiling import compiled
from crbtrack_trackers.eco.patches import cut_patches

CELL_PX = 4  # a cell's side in the resampled patch, whatever the target's size in the frame
GRADIENT_CHANNELS = 31  # Felzenszwalb's: 18 signed directions, 9 unsigned and 4 energies
NOISE_ENERGY = 100.0  # grey levels squared, added to each cell's: sensor noise is not texture
SECTOR_SLOPES = tuple(np.tan(np.radians([10, 30, 50, 70])).astype(np.float32))  # between the directions
GREYS, HUES = 4, 8
COLOUR_CHANNELS = GREYS + HUES
CHROMA = 0.16  # of the hue prototypes, as a share of full scale: clothes on camera are seldom vivid
COLOUR_SPREAD = 0.12  # of full scale; neighbouring prototypes overlap, so that shading changes little


def cell_features(
    frame: np.ndarray, centre_px: np.ndarray, cell_px: np.ndarray, cells: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Gradient and colour features (rows, columns, channels) of a grid that is `cells` wide and high."""
    patch = cut_patches(frame, centre_px, cell_px[None] / CELL_PX, (cells[0] * CELL_PX, cells[1] * CELL_PX))
    return gradient_cells(patch), _pool_colours(patch, _colour_table())


def gradient_cells(patch: np.ndarray) -> np.ndarray:
    """Felzenszwalb's HOG of colour planes (3, rows, columns) whose sides are whole cells."""
    return _normalise(_vote(*_gradients(patch)))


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


@compiled()
def _gradients(patch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's strongest gradient among the colours, and the nearest of 18 directions to it."""
    _, height, width = patch.shape
    planes = patch.reshape(3, -1)
    strengths, directions = np.zeros(height * width, np.float32), np.zeros(height * width, np.uint8)
    line, one = np.uint64(width), np.uint64(1)
    for i in range(line, np.uint64((height - 1) * width)):
        best = across = down = np.float32(0)
        for k in range(3):
            dx, dy = planes[k, i + one] - planes[k, i - one], planes[k, i + line] - planes[k, i - line]
            if dx * dx + dy * dy > best:
                best, across, down = dx * dx + dy * dy, dx, dy
        direction = np.float32(0)
        for slope in SECTOR_SLOPES:
            direction += np.float32(abs(down) > slope * abs(across))
        direction = np.float32(9) - direction if across < 0 else direction
        direction = np.float32(18) - direction if down < 0 and direction > 0 else direction
        strengths[i], directions[i] = np.sqrt(best), np.int32(direction)
    return strengths.reshape(height, width), directions.reshape(height, width)


@compiled()
def _vote(strengths: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Share each pixel's gradient among the four nearest cells. The grid has a rim of one cell."""
    height, width = strengths.shape
    rows, columns = height // CELL_PX + 2, width // CELL_PX + 2
    votes, line = np.zeros((rows, columns * 18), np.float32), np.zeros(columns * 18, np.float32)
    for y in range(1, height - 1):
        strengths[y, 0] = strengths[y, width - 1] = 0  # these differences span two rows
        for phase in range(CELL_PX):  # neighbours often share a slot, and would wait for each other
            place = phase + CELL_PX // 2
            share = np.float32((place % CELL_PX + 0.5) / CELL_PX)
            for cell in range(columns - 2):
                x = np.uint64(cell * CELL_PX + phase)
                slot, strength = np.uint64((cell + place // CELL_PX) * 18 + directions[y, x]), strengths[y, x]
                line[slot] += strength - share * strength
                line[slot + np.uint64(18)] += share * strength
        place = y + CELL_PX // 2
        row, share = place // CELL_PX, np.float32((place % CELL_PX + 0.5) / CELL_PX)
        for i in range(len(line)):
            votes[row, i] += line[i] - share * line[i]
        for i in range(len(line)):
            votes[row + 1, i] += share * line[i]
            line[i] = 0
    return votes.reshape(rows, columns, 18)


@compiled()
def _normalise(votes: np.ndarray) -> np.ndarray:
    """Divide each cell by the energy of each of its four 2 x 2 blocks, clip, and sum both ways."""
    rows, columns = votes.shape[0] - 2, votes.shape[1] - 2
    energy = np.empty((rows + 2, columns + 2), np.float32)
    for y in range(rows + 2):
        for x in range(columns + 2):
            total = np.float32(NOISE_ENERGY)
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


@compiled()
def _pool_colours(patch: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Each cell's mean likeness to the prototypes, over its blocks of 2 x 2 pixels."""
    side = CELL_PX // 2
    cells = np.zeros((patch.shape[1] // CELL_PX, patch.shape[2] // CELL_PX, COLOUR_CHANNELS), np.float32)
    colours = np.empty(patch.shape[2] // 2, np.uint32)
    for y in range(patch.shape[1] // 2):
        for x in range(len(colours)):
            colour = 0
            for k in range(3):
                upper = patch[k, 2 * y, 2 * x] + patch[k, 2 * y, 2 * x + 1]
                lower = patch[k, 2 * y + 1, 2 * x] + patch[k, 2 * y + 1, 2 * x + 1]
                colour = colour * 32 + min(max(int(upper + lower) >> 5, 0), 31)
            colours[x] = colour
        for x in range(cells.shape[1]):
            for k in range(COLOUR_CHANNELS):
                total = np.float32(0)
                for block in range(side):
                    total += table[colours[side * x + block], k]
                cells[y // side, x, k] += total / np.float32(side**2)
    return cells
