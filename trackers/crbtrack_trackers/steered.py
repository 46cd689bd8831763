"""What every adapter shares: checks, the scout's choice of where to look, and the ranking of answers."""

from abc import ABC, abstractmethod

import numpy as np

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import MIN_START_SIDE_PX, Box, iou, start_box
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.opencv import cv2
from crbtrack.perception.tracker import Abilities, Candidate
from crbtrack_trackers.scout import Scout

SAME_TARGET_IOU = 0.4  # boxes that overlap more than this are on one person
RIVAL_SHARE = 0.8  # a place that the scout scores below this share of its favourite is not worth a probe
MOST_PROBES = 3


class SteeredTracker(ABC):
    """Makes a tracker that sees only a window search a region of any size."""

    abilities: Abilities
    _sizes_itself = True
    """If not, the wrapped tracker gives the centre, and the scout or the region gives the size."""
    _scout: Scout | None = None
    _box: Box
    """The last box learnt."""

    @abstractmethod
    def _begin(self, frame: np.ndarray, box: Box) -> None:
        """Start the wrapped tracker afresh."""

    @abstractmethod
    def _probe(self, frame: np.ndarray, guess: Box | None) -> Candidate | None:
        """The wrapped tracker's answer with its window on the guess, or with none, left to itself.

        A tracker with no score of its own scores 1.
        """

    @abstractmethod
    def _teach(self, frame: np.ndarray, box: Box) -> None:
        """Make the wrapped tracker learn this box."""

    def start(self, frame: np.ndarray, box: Box) -> None:
        frame = _in_colour(frame)
        self._box = start_box(box, (frame.shape[1], frame.shape[0]))
        self._scout = Scout(frame, self._box)
        self._begin(frame, self._box)

    def search(self, frame: np.ndarray, region: SearchRegion | None) -> list[Candidate]:
        scout, frame = self._started(), _in_colour(frame)
        if region is None:
            answer = self._probe(frame, None)
            return [self._scored(frame, answer)] if answer else []
        size_px = self._box.size if region.size_px is None else region.size_px
        peaks = scout.peaks(frame, region, _usable(Box(0, 0, *size_px)).size)
        if peaks and region.size_px is None and not self._sizes_itself:
            peaks[0] = peaks[0]._replace(box=scout.fit_size(frame, peaks[0].box))
        # A tracker that learns whatever it is shown sees only the likeliest place.
        worthy = [peak for peak in peaks if peak.score >= RIVAL_SHARE * peaks[0].score]
        probed = worthy[: MOST_PROBES if self.abilities.pauses_learning else 1]
        answers = [self._refine(frame, peak.box) for peak in probed]
        found = [self._scored(frame, a) for a in answers if a and region.distance_px(a.box.centre) == 0]
        if peaks and not self.abilities.scores:
            # The scout's places are on the same scale, but only its favourite may outrank the tracker.
            if all(iou(candidate.box, peaks[0].box) < SAME_TARGET_IOU for candidate in found):
                found.append(peaks[0])
            ceiling = max(candidate.score for candidate in found)
            found += [Candidate(peak.box, min(peak.score, ceiling)) for peak in peaks]
        return _distinct(sorted(found, key=lambda candidate: -candidate.score))

    def learn(self, frame: np.ndarray, box: Box) -> None:
        scout, frame = self._started(), _in_colour(frame)
        self._box = _usable(Box(*box))
        self._teach(frame, self._box)
        scout.learn(frame, self._box)

    def _refine(self, frame: np.ndarray, guess: Box) -> Candidate | None:
        answer = self._probe(frame, guess)
        if answer is None or self._sizes_itself:
            return answer
        return answer._replace(box=Box.around(answer.box.centre, guess.size))

    def _scored(self, frame: np.ndarray, answer: Candidate) -> Candidate:
        stand_in = 1.0 if self.abilities.scores else self._started().score(frame, answer.box)
        return Candidate(answer.box, float(np.clip(answer.score * stand_in, 0, 1)))

    def _started(self) -> Scout:
        if self._scout is None:
            raise InputError("Start the tracker on a box before it searches or learns.")
        return self._scout


def _in_colour(frame: np.ndarray) -> np.ndarray:
    if getattr(frame, "dtype", None) != np.uint8 or not frame.size or frame.shape[2:] not in ((), (3,)):
        raise InputError("A frame is a uint8 array of shape (height, width, 3), as OpenCV reads it.")
    return frame if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)


def _usable(box: Box) -> Box:
    if not np.isfinite(box).all() or min(box.size) <= 0:
        raise InputError(f"A box must be finite and have an area, unlike {tuple(box)}.")
    if min(box.size) >= MIN_START_SIDE_PX:
        return box
    return Box.around(box.centre, np.maximum(box.size, MIN_START_SIDE_PX))


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    kept: list[Candidate] = []
    for candidate in candidates:
        if all(iou(candidate.box, other.box) < SAME_TARGET_IOU for other in kept):
            kept.append(candidate)
    return kept
