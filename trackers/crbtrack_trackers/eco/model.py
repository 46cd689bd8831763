"""What the target looks like: a projection of the features, a mixture of samples, and their filter."""

import numpy as np

from crbtrack.compiling import compiled
from crbtrack_trackers.eco import memory
from crbtrack_trackers.eco.features import cell_features
from crbtrack_trackers.eco.fourier import Domain
from crbtrack_trackers.eco.training import train_filter, train_jointly

# Lengths are in target sizes, the square root of the box's area.
CELLS_PER_SIZE = 9.0  # coarser grids follow walkers less well
CONTEXT = 0.9  # background on each side of a sample, which the filter learns to reject
SUPPORT = 0.35  # the penalty leaves next to nothing of the filter further than this outside the box
LABEL_SIGMA = 0.09  # wider than the published 1/16, as limbs move
MAX_ASPECT = 6.0  # a thinner target is stretched, so that it is always a few cells across
KEPT_CHANNELS = (10, 3)  # of gradients and of colours
GAINS = (16.0, 7.0)  # of the two kinds; not set by each patch, so that scores compare between places
MIN_CELL_PX = 0.7  # finer cells hold no detail, and would only make a search slow
EAGER_SAMPLES, TRAIN_EVERY = 6, 6  # train on each of the first samples, and then sparsely
ITERATIONS = 4  # of conjugate gradients; each training goes on from the last


class Model:
    def __init__(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> None:
        aspect = np.clip(size_px[0] / size_px[1], 1 / MAX_ASPECT, MAX_ASPECT)
        self.target_cells = CELLS_PER_SIZE * aspect ** np.array([0.5, -0.5])
        columns, rows = (2 * round(side / 2 + CONTEXT * CELLS_PER_SIZE) + 1 for side in self.target_cells)
        self._domain = Domain((columns, rows), self.target_cells, LABEL_SIGMA * CELLS_PER_SIZE)
        self._reach_cells = np.rint(self.target_cells / 2 + SUPPORT * CELLS_PER_SIZE).astype(int)

        blocks = cell_features(frame, centre_px, self.cell_px(size_px), self._domain.cells)
        gains = np.repeat(np.array(GAINS, np.float32), [block.shape[-1] for block in blocks])
        features = np.concatenate(blocks, axis=-1)
        mean = features.mean(axis=(0, 1))
        raw = self._domain.spectrum((features - mean) * gains)
        filters, projection = train_jointly(self._domain, raw, _principal_axes(blocks))
        projection = projection * gains[:, None]
        self._projections, self._offset = np.split(projection, [blocks[0].shape[-1]]), mean @ projection
        self._memory = memory.SampleMemory(self._domain.spectrum(self._project(blocks)), self._domain.counts)
        self._learnt = 1
        self._adopt(filters)

    def cell_px(self, size_px: np.ndarray) -> np.ndarray:
        """A cell's width and height in the frame, for a target of this size."""
        cell_px = size_px / self.target_cells
        return cell_px * max(1.0, MIN_CELL_PX / np.sqrt(cell_px.prod()))

    def learn(self, frame: np.ndarray, centre_px: np.ndarray, size_px: np.ndarray) -> None:
        blocks = cell_features(frame, centre_px, self.cell_px(size_px), self._domain.cells)
        self._learnt += 1
        weight = max(memory.LEARNING_RATE, 0.5 / self._learnt)  # one first look must not outweigh the rest
        self._memory.add(self._domain.spectrum(self._project(blocks)), weight)
        if self._learnt <= EAGER_SAMPLES or self._learnt % TRAIN_EVERY == 0:
            samples, weights = self._memory.samples, self._memory.weights
            self._adopt(train_filter(self._domain, self._filters, samples, weights, ITERATIONS))

    def scores(
        self, frame: np.ndarray, centre_px: np.ndarray, cell_px: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """The match at each of `places` (columns, rows) a cell apart. The label's own peak scores 1."""
        columns, rows = (places + 2 * self._reach_cells).tolist()
        features = self._project(cell_features(frame, centre_px, cell_px, (columns, rows)))
        return _correlate(features, self._taps)

    def _project(self, blocks: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        gradients, colours = (block.reshape(-1, block.shape[-1]) for block in blocks)
        projected = gradients @ self._projections[0]
        projected += colours @ self._projections[1]
        projected -= self._offset
        return projected.reshape(*blocks[0].shape[:2], -1)

    def _adopt(self, filters: np.ndarray) -> None:
        self._filters = filters
        left, top = np.array(self._domain.cells) // 2 - self._reach_cells
        peak = (self._domain.label * self._domain.counts).sum()
        self._taps = np.ascontiguousarray(self._domain.taps(filters)[top:-top, left:-left] / peak)


def _principal_axes(blocks: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """A block-diagonal projection onto the leading principal components of each kind of feature."""
    projection = np.zeros((sum(block.shape[-1] for block in blocks), sum(KEPT_CHANNELS)), np.float32)
    row = column = 0
    for block, kept in zip(blocks, KEPT_CHANNELS, strict=True):
        channels = block.shape[-1]
        axes = np.linalg.eigh(np.cov(block.reshape(-1, channels).T))[1]
        projection[row : row + channels, column : column + kept] = axes[:, -kept:]
        row, column = row + channels, column + kept
    return projection


@compiled()
def _correlate(features: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The taps' product with the features at every place where they fit."""
    height, width, channels = taps.shape
    lines, tap_lines = features.reshape(features.shape[0], -1), taps.reshape(height, -1)
    scores = np.zeros((features.shape[0] - height + 1, features.shape[1] - width + 1), np.float32)
    for y in range(scores.shape[0]):
        for line in range(height):
            for x in range(scores.shape[1]):
                total, first = np.float32(0), np.uint64(x * channels)
                for i in range(width * channels):
                    total += lines[y + line, first + np.uint64(i)] * tap_lines[line, i]
                scores[y, x] += total
    return scores
