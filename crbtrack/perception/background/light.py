"""How much brighter or darker than its background each part of a frame is lit."""

import math

import numpy as np

from crbtrack.compiling import kernel

LIGHT_TILES = 6  # along each side: lamps light a part of the view
SAMPLES = 1100  # thirty a tile
BINS, UNITY, BIN_WIDTH = (
    128,
    64,
    0.03,
)  # of the log ratios that pixels vote for; UNITY is the bin of no change
DARKEST_SUM, BRIGHTEST = 60, 250  # pixels past either say nothing of the light
MAJORITY, FEWEST_VOTES = 0.7, 5  # for a tile to have a gain of its own


@kernel
def fit_light(
    small: np.ndarray, neutral: np.ndarray, mean: np.ndarray, age_s: np.ndarray, gain: np.ndarray
) -> None:
    """Each tile's gain is the commonest ratio of background to frame, if most of the tile agrees on it."""
    rows, columns = age_s.shape
    stride = max(int(math.sqrt(rows * columns / SAMPLES)), 1)
    votes = np.zeros((LIGHT_TILES * LIGHT_TILES + 1, BINS))  # the last row is for the whole frame
    for y in range(2, rows, stride):
        for x in range(2, columns, stride):
            was, now = 3.0, 3.0
            for channel in range(3):
                was += mean[channel, y, x]
                now += small[channel, y, x] * neutral[channel]
            if age_s[y, x] >= 0 and was > DARKEST_SUM and small[1, y, x] < BRIGHTEST:
                place = min(max(math.log(was / now) / BIN_WIDTH + UNITY, 2), BINS - 3.1)
                own = y * LIGHT_TILES // rows * LIGHT_TILES + x * LIGHT_TILES // columns
                for tile in (own, len(votes) - 1):
                    votes[tile, int(place)] += 1 - place % 1
                    votes[tile, int(place) + 1] += place % 1
    overall = 1.0
    for tile in range(len(votes) - 1, -1, -1):
        best, most, total = float(UNITY), 0.0, 0.0
        for index in range(2, BINS - 2):
            if votes[tile, index] == 0:
                continue
            total += votes[tile, index]
            near, moment = 0.0, 0.0
            for other in range(index - 2, index + 3):
                near += votes[tile, other]
                moment += votes[tile, other] * other
            if near > most:
                best, most = moment / near, near
        ratio = math.exp((best - UNITY) * BIN_WIDTH)
        if tile == len(votes) - 1:
            overall = ratio
        else:
            agreed = most > MAJORITY * total + FEWEST_VOTES
            gain[tile // LIGHT_TILES, tile % LIGHT_TILES] = ratio if agreed else overall
