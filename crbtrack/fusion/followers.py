"""One tracker on one tag in one camera: left to itself, or searching the paper's region."""

import math

import numpy as np

from crbtrack.fusion.results import Location, State, Track
from crbtrack.fusion.wearer_filter import WearerFilter, cut_edges
from crbtrack.geometry.boxes import Box
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import share_in_frame
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.perception.tracker import Tracker
from crbtrack.perception.tracker_registry import checked_search

POOR_SHARE = 0.5  # of the usual score: a worse match is of something else
USUAL_MEMORY_S = 3.0  # the usual score follows poor ones too, so that a lasting change is accepted
BEST_FIRST_SCORE = 0.5  # a first match is the first picture over again, and later ones never score as well
LOST_S = 1.0  # with poor matches for this long, a bare tracker has learnt whatever it rests on
WHOLE_IN_FRAME = 0.9  # with less of their box in the frame, someone is entering or leaving
WIDTH_MEMORY_S = 2.0  # a first box's width is that of one stride and heading
OWN_REACH = 0.5  # in heights: how far round the expected place a tracker looks while there is no fix


class Follower:
    """What the two kinds report, and how they judge a score: every tracker and target has its own scale."""

    def __init__(self, tracker: Tracker, camera: Camera, image: np.ndarray, box: Box) -> None:
        self._tracker, self._camera, self._usual_score = tracker, camera, 0.0
        self.box, self.score, self.is_sure = box, 1.0, True
        tracker.start(image, box)

    @property
    def in_frame(self) -> float:
        return float(share_in_frame(self._camera, np.array(self.box)))

    def track(self, time_s: float, camera_id: str, tag: str) -> Track:
        x, y = self._camera.back_project(self.box.foot).tolist()
        state: State = "tracked" if self.is_sure else "coasting"
        return Track(time_s, camera_id, tag, self.box, state, self.score, (x, y))

    def _share_of_usual(self, score: float, elapsed_s: float) -> float:
        usual = self._usual_score or min(max(score, 1e-6), BEST_FIRST_SCORE)
        self._usual_score = score + (usual - score) * math.exp(-elapsed_s / USUAL_MEMORY_S)
        return score / usual


class BareFollower(Follower):
    """The tracker is left to itself, so its boxes are just the plain tracker's.

    Once it has lost its target it scores the background well, and nothing can show that it has them again.
    """

    def __init__(self, tracker: Tracker, camera: Camera, image: np.ndarray, box: Box, time_s: float) -> None:
        super().__init__(tracker, camera, image, box)
        self.answered_s, self._poor_s, self._is_lost = time_s, 0.0, False

    def follow(self, image: np.ndarray, time_s: float) -> None:
        candidates, self.score, self.is_sure = checked_search(self._tracker, image, None), 0.0, False
        if candidates:
            self.box, self.score = candidates[0]
            self._tracker.learn(image, self.box)
            self.is_sure = not self._tracker.abilities.scores or self._believes(time_s - self.answered_s)
            self.answered_s = time_s

    def _believes(self, elapsed_s: float) -> bool:
        is_poor = self._share_of_usual(self.score, elapsed_s) < POOR_SHARE
        self._poor_s = max(self._poor_s + (elapsed_s if is_poor else -elapsed_s), 0)
        self._is_lost |= is_poor and (self._poor_s > LOST_S or self.in_frame < WHOLE_IN_FRAME)
        return not (is_poor or self._is_lost)


class PaperFollower(Follower):
    """The tracker searches the region at the size that geometry gives. A poor match is not used or learnt."""

    def __init__(self, tracker: Tracker, camera: Camera, image: np.ndarray, box: Box, level: float) -> None:
        super().__init__(tracker, camera, image, box)
        self._level = level
        self._wearer: WearerFilter | None = None
        # What the tracker follows, in the sides of the body's box. It is only a part if the frame cut it.
        self._part_offset, self._part_size = np.zeros(2), np.ones(2)
        self._own_size = np.ones(2)  # of the reported box, likewise

    def place(self, fix: Location) -> None:
        """The first box is in this camera, at this fix's time."""
        wearer = WearerFilter(self._camera, self._level, fix, self.box)
        if _is_ahead(body := wearer.body):
            self._wearer = wearer
            self._part_size = np.divide(self.box.size, body.size)
            if cut_edges(self._camera, self.box).any():
                self._part_offset = np.subtract(self.box.centre, body.centre) / body.size
            else:
                self._own_size = np.divide(self.box.size, (wearer.striding_width_px, body.h))

    def follow(self, image: np.ndarray, fix: Location, region: SearchRegion | None) -> bool:
        """`region` is None where there is no fix. False if the wearer is not in front of the camera."""
        elapsed_s = fix.time_s - self._wearer.time_s if self._wearer else 0.0
        if not (wearer := self._wearer_at(fix)):
            return False
        body = wearer.body
        width, height = self._own_size
        self._own_size[0] = height + (width - height) * math.exp(-elapsed_s / WIDTH_MEMORY_S)
        self.box = Box.around(body.centre, self._own_size * (wearer.striding_width_px, body.h))
        self.score, self.is_sure = 0.0, False
        offset_px = self._part_offset * body.size
        window = region or SearchRegion.around(body.centre, OWN_REACH * body.h)
        part = Box.around(window.likeliest_px + offset_px, self._part_size * body.size)
        window = SearchRegion(window.centres_px + offset_px, part.centre, part.size)
        if candidates := checked_search(self._tracker, image, window):
            centres_px = np.array([box.centre for box, _ in candidates]) - offset_px
            weights = wearer.plausibility(centres_px)
            best = int((weights * [score for _, score in candidates]).argmax())
            self.score = candidates[best].score
            if weights[best] * self._share_of_usual(self.score, elapsed_s) >= POOR_SHARE:
                wearer.see(centres_px[best])
                self._tracker.learn(image, candidates[best].box)
                self.box, self.is_sure = Box.around(centres_px[best], self.box.size), region is not None
        return True

    def _wearer_at(self, fix: Location) -> WearerFilter | None:
        if self._wearer:
            self._wearer.hear(fix)
            if _is_ahead(self._wearer.body):
                return self._wearer
        if fix.region.is_empty:
            return None
        self._wearer = WearerFilter(self._camera, self._level, fix)
        return self._wearer if _is_ahead(self._wearer.body) else None


def _is_ahead(body: Box) -> bool:
    return all(map(math.isfinite, body)) and min(body.size) > 0
