"""ECO behind crbtrack's tracker protocol."""

import numpy as np

from crbtrack.fusion.protocol import Abilities, Candidate
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion
from crbtrack_trackers.eco.model import Model
from crbtrack_trackers.eco.peaks import find_peaks
from crbtrack_trackers.eco.scale import ScaleFilter

MAX_CANDIDATES = 8
MIN_SIDE_PX = 4.0
# Lengths are in target sizes, the square root of the box's area.
OWN_REACH = 0.9
STAY_SIGMA = 0.7
STAY_FLOOR = 0.4
LIKELY = 0.5
DAMP = 1.0
MAXSTEP = 1.1
GATE = 0.0
SGATE = 0.0


class Eco:
    """A correlation-filter tracker that needs no weights and searches a region of any size."""

    abilities = Abilities()

    def start(self, frame: np.ndarray, box: Box) -> None:
        self._centre_px, self._size_px = _centre_and_size(box)
        self._model = Model(frame, self._centre_px, self._size_px)
        self._scale = ScaleFilter(frame, self._centre_px, self._size_px, self._model.target_cells)
        self._last = None

    def search(self, frame: np.ndarray, region: SearchRegion | None) -> list[Candidate]:
        if region is not None and region.size_px is not None:
            peaks = find_peaks(self._model, frame, region, np.maximum(region.size_px, 1.0))
            self._last = None
            return _candidates(peaks, region.size_px)
        size = np.sqrt(self._size_px.prod())
        bare = region is None
        if region is None:
            x, y = np.clip(self._centre_px, 0, frame.shape[1::-1])
            region = SearchRegion.around((x, y), OWN_REACH * size)
        peaks = find_peaks(self._model, frame, region, self._size_px)
        if not len(peaks):
            return []
        raw = peaks[:, 2].copy()
        moved = ((peaks[:, :2] - self._centre_px) ** 2).sum(axis=1) / size**2
        peaks[:, 2] *= STAY_FLOOR + (1 - STAY_FLOOR) * np.exp(-0.5 * moved / STAY_SIGMA**2)
        if not bare:
            reach = np.ptp(region.centres_px, axis=0) / 2 + 1
            peaks[:, 2] *= np.exp(-LIKELY * (((peaks[:, :2] - region.likeliest_px) / reach) ** 2).sum(axis=1))
        self._last = raw[peaks[:, 2].argmax()]
        change = self._scale.change(frame, peaks[peaks[:, 2].argmax(), :2], self._size_px) ** DAMP
        change = np.clip(change, 1 / MAXSTEP, MAXSTEP) if self._last > SGATE else 1.0
        smallest, largest = MIN_SIDE_PX / self._size_px.min(), (frame.shape[1::-1] / self._size_px).min()
        return _candidates(peaks, self._size_px * np.clip(change, min(smallest, 1), max(largest, 1)))

    def learn(self, frame: np.ndarray, box: Box) -> None:
        self._centre_px, self._size_px = _centre_and_size(box)
        if self._last is not None and self._last < GATE:
            return
        self._model.learn(frame, self._centre_px, self._size_px)
        self._scale.learn(frame, self._centre_px, self._size_px)


def _centre_and_size(box: Box) -> tuple[np.ndarray, np.ndarray]:
    return np.array(box.centre, float), np.maximum(box.size, 1.0)


def _candidates(peaks: np.ndarray, size_px: np.ndarray | tuple[float, float]) -> list[Candidate]:
    best = peaks[np.argsort(-peaks[:, 2])[:MAX_CANDIDATES]].tolist()
    return [Candidate(Box.around((x, y), size_px), min(score, 1.0)) for x, y, score in best]
