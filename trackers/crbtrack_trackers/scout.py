"""A cheap look over a whole region, which tells a tracker with a small window where to look."""

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.opencv import cv2
from crbtrack.perception.tracker import Candidate
from crbtrack_trackers.view import View, standard_size

SIDE_CELLS = 18  # the target is seen at about this many cells squared: enough for head, torso and legs
SURROUND_CELLS = 9  # the band round the target whose colours count as background
COLOUR_BINS = 16  # for each channel
LEARNING_RATE = 0.05  # for each learnt box
FIRST_LOOK_SHARE = 0.3  # the first box is the only one known to be right, so it is never forgotten
EDGE_WEIGHT = 0.5  # a match at the region's rim counts for this share of one at its likeliest point
MOST_PEAKS = 4
OUTLINE_CELLS = 4  # the band round the target in which its outline shows
TRIAL_SCALES = (1.0, 1 / 1.1, 1.1)  # far enough apart to tell at this resolution
SCALE_GAIN = 0.15  # one look is noisy, so the size moves only this share of the way
CLEAR_OUTLINE = 0.5  # a worse correlation means that the target is hidden, and its size unknown


class Scout:
    """A small colour template, and how likely each colour is to be the target's and not its surround's."""

    def __init__(self, frame: np.ndarray, box: Box) -> None:
        self._cells = width, height = standard_size(box, SIDE_CELLS)
        self._core = np.zeros((height + 2 * SURROUND_CELLS, width + 2 * SURROUND_CELLS), np.uint8)
        self._surround = np.ones_like(self._core)
        self._inside = np.s_[SURROUND_CELLS:-SURROUND_CELLS, SURROUND_CELLS:-SURROUND_CELLS]
        self._surround[self._inside] = 0
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        self._core[self._inside] = x**2 + y**2 < 0.8  # a box's corners are background
        self._first = self._recent = self._describe(frame, box)
        self._combine()
        self._first_outline = self._outline(frame, box, OUTLINE_CELLS)

    def learn(self, frame: np.ndarray, box: Box) -> None:
        self._recent = _blend(self._recent, self._describe(frame, box), LEARNING_RATE)
        self._combine()

    def score(self, frame: np.ndarray, box: Box) -> float:
        """How much the box looks like the target, from 0 to 1, forgiving an error of a cell."""
        return float(self._match(self._cut(frame, box, 1)).max())

    def fit_size(self, frame: np.ndarray, box: Box) -> Box:
        """The box, a little nearer to the size at which the target's outline is most like its first."""
        trials = (Box.around(box.centre, np.multiply(box.size, scale)) for scale in TRIAL_SCALES)
        outlines = (self._outline(frame, trial, OUTLINE_CELLS + 3) for trial in trials)
        fits = [cv2.matchTemplate(o, self._first_outline, cv2.TM_CCOEFF_NORMED).max() for o in outlines]
        scale = TRIAL_SCALES[np.argmax(fits)] ** SCALE_GAIN if max(fits) > CLEAR_OUTLINE else 1.0
        return Box.around(box.centre, np.multiply(box.size, scale))

    def peaks(self, frame: np.ndarray, region: SearchRegion, size_px: tuple[float, float]) -> list[Candidate]:
        """Separate matches centred in both the region and the frame, the most promising first."""
        left, top, right, bottom = region.bounds_px
        area = Box(left, top, right - left, bottom - top).clipped((frame.shape[1], frame.shape[0]))
        # The grid passes through the likeliest point, so that even a tiny region holds one of its points.
        cell_px = np.divide(size_px, self._cells)
        likeliest = np.floor((np.subtract(region.likeliest_px, area[:2])) / cell_px)
        origin_px = region.likeliest_px - likeliest * cell_px
        columns, rows = ((np.add(area[:2], area.size) - origin_px) // cell_px + 1).astype(int).tolist()
        if min(columns, rows) < 1:
            return []
        view = View.placing(Box.around(origin_px, size_px), Box(0, 0, *self._cells))
        width, height = self._cells
        scores = self._match(view.render(frame, (columns + width - 1, rows + height - 1)))
        promise = scores * _weights((region.centres_px - origin_px) / cell_px, likeliest, scores.shape)
        peaks: list[Candidate] = []
        while len(peaks) < MOST_PEAKS and promise.max() > 0:
            row, column = divmod(int(promise.argmax()), columns)
            box = Box.around(origin_px + cell_px * (column, row), size_px)
            peaks.append(Candidate(box, float(scores[row, column])))
            reach_x, reach_y = 2 * width // 3, height // 2
            promise[max(row - reach_y, 0) : row + reach_y, max(column - reach_x, 0) : column + reach_x] = 0
        return peaks

    def _cut(self, frame: np.ndarray, box: Box, margin: int) -> np.ndarray:
        width, height = self._cells
        view = View.placing(box, Box(margin, margin, width, height))
        return view.render(frame, (width + 2 * margin, height + 2 * margin))

    def _outline(self, frame: np.ndarray, box: Box, margin: int) -> np.ndarray:
        return self._belonging[_colour_bins(self._cut(frame, box, margin))]

    def _describe(self, frame: np.ndarray, box: Box) -> list[np.ndarray]:
        image = self._cut(frame, box, SURROUND_CELLS)
        bins = _colour_bins(image)
        counts = [
            np.bincount(bins[mask > 0], minlength=COLOUR_BINS**3) for mask in (self._core, self._surround)
        ]
        return [image[self._inside].astype(np.float32), *((n / n.sum()).astype(np.float32) for n in counts)]

    def _combine(self) -> None:
        self._template, target, surround = _blend(self._recent, self._first, FIRST_LOOK_SHARE)
        self._belonging = target / (target + surround + 1e-4)
        self._usual_belonging = float(self._belonging @ target)

    def _match(self, image: np.ndarray) -> np.ndarray:
        """The score of each place where the template fits inside the image."""
        shape = cv2.matchTemplate(image.astype(np.float32), self._template, cv2.TM_CCOEFF_NORMED)
        core = self._core[self._inside].astype(np.float32)
        colour = cv2.matchTemplate(self._belonging[_colour_bins(image)], core / core.sum(), cv2.TM_CCORR)
        return np.sqrt(np.clip(shape, 0, 1) * np.clip(colour / self._usual_belonging, 0, 1))


def _colour_bins(image: np.ndarray) -> np.ndarray:
    levels = (image // (256 // COLOUR_BINS)).astype(np.uint16)
    return (levels[..., 0] * COLOUR_BINS + levels[..., 1]) * COLOUR_BINS + levels[..., 2]


def _blend(old: list[np.ndarray], new: list[np.ndarray], share: float) -> list[np.ndarray]:
    return [a + share * (b - a) for a, b in zip(old, new, strict=True)]


def _weights(corners: np.ndarray, likeliest: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """On a grid: 0 outside a convex polygon, and inside it a bell round the likeliest point."""
    x, y = np.arange(shape[1]), np.arange(shape[0])
    starts, ends = corners, np.roll(corners, -1, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        along = (y[:, None] - starts[:, 1]) / (ends - starts)[:, 1]
        crossings = starts[:, 0] + along * (ends - starts)[:, 0]
    crossed = (along >= 0) & (along <= 1)
    left = np.where(crossed, crossings, np.inf).min(axis=1, keepdims=True)
    right = np.where(crossed, crossings, -np.inf).max(axis=1, keepdims=True)
    inside = ((x >= left) & (x <= right)) | ((x == likeliest[0]) & (y == likeliest[1])[:, None])
    radii = np.abs(corners - likeliest).max(axis=0) + 1
    across, down = (EDGE_WEIGHT ** (((at - likeliest[i]) / radii[i]) ** 2) for i, at in enumerate((x, y)))
    return inside * np.outer(down, across)
