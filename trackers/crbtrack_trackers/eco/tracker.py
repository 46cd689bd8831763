"""ECO behind crbtrack's tracker protocol."""

import math

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.perception.tracker import Abilities, Candidate
from crbtrack_trackers.eco.model import Model
from crbtrack_trackers.eco.motion import Motion
from crbtrack_trackers.eco.peaks import find_peaks
from crbtrack_trackers.eco.scale import ScaleFilter

MAX_CANDIDATES = 8
MIN_SIDE_PX = 4.0  # a lost box shrinks no further
EDGE_WEIGHT = 0.5  # of a match at a region's edge, against one at its likeliest point
POOR_MATCH = 0.7  # under this share of the usual match, the target is taken to be hidden
POOR_MATCH_IN_REGION = 0.4  # lower, as a region is evidence that the target is there
USUAL_RATE = 0.04  # the usual match also follows poor ones, so that a lasting change is learnt in the end


class Eco:
    """A correlation-filter tracker that needs no weights and searches a region of any size.

    Given a size, it reports plain matches and learns whatever it is told. Left to choose the size, it also
    weighs matches by its own motion model, and does not learn from its own best match when that is poor.
    """

    abilities = Abilities()

    def start(self, frame: np.ndarray, box: Box) -> None:
        centre_px, self._size_px = _centre_and_size(box)
        self._model = Model(frame, centre_px, self._size_px)
        self._scale = ScaleFilter(frame, centre_px, self._size_px, self._model.target_cells)
        self._motion = Motion(centre_px)
        self._usual_match = 0.5  # about what the second frame of a walker scores
        self._proposal: tuple[Box, float, bool] | None = None  # the best box, its match, and if it is poor

    def search(self, frame: np.ndarray, region: SearchRegion | None) -> list[Candidate]:
        self._require_start()
        self._proposal = None
        if region is not None and region.size_px is not None:
            peaks = find_peaks(self._model, frame, region, np.maximum(region.size_px, 1.0))
            return _candidates(peaks[:, :2], peaks[:, 2], region.size_px)
        window = region or self._motion.window(self._size_px, frame.shape[1::-1])
        peaks = find_peaks(self._model, frame, window, self._size_px)
        if not len(peaks):
            return []
        centres, matches = peaks[:, :2], peaks[:, 2]
        scores = matches * self._motion.weights(centres, self._size_px)
        if region is not None:
            reach_px = np.ptp(region.centres_px, axis=0) / 2 + 1
            scores *= EDGE_WEIGHT ** np.minimum((((centres - region.likeliest_px) / reach_px) ** 2).sum(1), 2)
        best = scores.argmax()
        is_poor = matches[best] < (POOR_MATCH_IN_REGION if region else POOR_MATCH) * self._usual_match
        size_px = self._size_px if is_poor else self._size_at(frame, centres[best])
        candidates = _candidates(centres, scores, size_px)
        self._proposal = candidates[0].box, float(matches[best]), is_poor
        return candidates

    def learn(self, frame: np.ndarray, box: Box) -> None:
        self._require_start()
        expected_px = self._size_px * self._motion.growth
        centre_px, self._size_px = _centre_and_size(box)
        proposal, self._proposal = self._proposal, None
        if proposal and proposal[0] == box:
            _, match, is_poor = proposal
            self._usual_match += USUAL_RATE * (match - self._usual_match)
            if is_poor:
                self._motion.coast()
                return
            self._motion.grow(self._size_px[1] / expected_px[1])
        else:
            self._motion.growth = 1.0  # someone else chooses the size
        self._motion.move(centre_px, self._size_px)
        self._model.learn(frame, centre_px, self._size_px)
        self._scale.learn(frame, centre_px, self._size_px)

    def _size_at(self, frame: np.ndarray, centre_px: np.ndarray) -> np.ndarray:
        least, most = MIN_SIDE_PX / self._size_px.min(), (frame.shape[1::-1] / self._size_px).min()
        growth = self._motion.growth
        change = growth * self._scale.change(frame, centre_px, growth * self._size_px)
        return self._size_px * min(max(change, min(least, 1)), max(most, 1))

    def _require_start(self) -> None:
        if not hasattr(self, "_model"):
            raise InputError("ECO has no target yet: call start(frame, box) first.")


def _centre_and_size(box: Box) -> tuple[np.ndarray, np.ndarray]:
    if not all(map(math.isfinite, box)):
        raise InputError(f"A box must be four finite numbers, not {tuple(box)}.")
    return np.array(Box(*box).centre, float), np.maximum(box[2:], 1.0)


def _candidates(
    centres_px: np.ndarray, scores: np.ndarray, size_px: np.ndarray | tuple[float, float]
) -> list[Candidate]:
    order = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    return [Candidate(Box.around(centres_px[i], size_px), min(float(scores[i]), 1.0)) for i in order]
