"""Whether a camera's picture can be believed, and keeping its background in step when the picture moves."""

import math

import numpy as np

from crbtrack.opencv import cv2
from crbtrack.perception.background.background import Background
from crbtrack.perception.background.sway import Sway

SPOILT = "shows nothing like its background (it is dark, dazzled, garbled or twisted)"
FROZEN = "repeats one frame"
MOVED = "has been turned, and needs putting back or calibrating again"

MOST_CHANGED = 0.5  # of the frame, outside the people who are followed; a dense crowd changes a fifth
JOLT = 0.05  # of the frame changing at once: more than walkers do, so the camera may have been bumped
TILES, WIDESPREAD = 4, 0.15  # a jolt that changes this much of most tiles is no person passing close by
YOUNG_S = 1.0  # a background this new is also changed all over by a crowd that steps out of it
FURTHEST_CELLS = 10  # half a distant person's height: past this, floor positions are metres out
STEADY = 0.4  # of a picture's contrast: noise and blank frames change by more than this between frames
NEW_SCENE_S = 0.5  # a steady picture that is unlike the background for this long replaces it
REPEAT_S = 0.3  # recorders repeat frames for less than this to fill out their rate
STIRRED_LEVELS, STIRRED = 25, 0.001  # a change of this many grey levels in this share of a frame is movement
THUMBNAIL_SIDE = 64  # at least, in pixels


class Picture:
    """After each `take`: the `background`, the time since the last frame, and any `fault` that blinds it."""

    def __init__(self, image: np.ndarray, step: int, time_s: float) -> None:
        self.fault: str | None = None
        self.time_s, self.elapsed_s = time_s, 0.0
        self._thumbnail, self._stirring, self._fresh_s = _thumbnail(image), False, time_s
        self._sway = Sway(image, step, time_s)
        self._begin(image, step)

    @property
    def sway_px(self) -> np.ndarray:
        """Across and down: what the first frame had at pixel p is now at p + sway_px. Zero if it is still."""
        return self._sway.shift_px

    def _begin(self, image: np.ndarray, step: int) -> None:
        self.background = Background(image, step, self._sway.warp)
        self._changed, self._jolted, self._steady_s = 0.0, False, 0.0
        self._began_s = self.time_s

    def take(self, image: np.ndarray, time_s: float, people: np.ndarray, shown: bool = False) -> None:
        """`people` are the boxes (n, 4) of those expected; `shown` says that the user can see one of them."""
        self.elapsed_s, self.time_s = min(max(time_s - self.time_s, 0.01), 1.0), time_s
        before, self._thumbnail = self._thumbnail, _thumbnail(image)
        change = cv2.absdiff(before, self._thumbnail)
        if change.any() or shown:
            self._stirring, self._fresh_s = _share(change > STIRRED_LEVELS) > STIRRED, time_s
        self._sway.follow(image, time_s)
        self.background.compare(image, self.elapsed_s, self._sway.warp)
        spoilt = self._is_spoilt(people)
        steady = spoilt and change.mean() < STEADY * self._thumbnail.std(axis=(0, 1)).mean()
        self._steady_s = self._steady_s + self.elapsed_s if steady else 0.0
        if self._steady_s > NEW_SCENE_S or (spoilt and shown):
            self._change_scene(image, people)
            spoilt = False
        frozen = self._stirring and time_s - self._fresh_s > REPEAT_S  # nobody stops dead in mid-stride
        self.fault = SPOILT if spoilt else FROZEN if frozen else MOVED if self._is_turned() else None
        if not spoilt and self._sway.is_due(time_s):
            self._sway.renew(image, time_s, self.background.changed())

    def _change_scene(self, image: np.ndarray, people: np.ndarray) -> None:
        step = self.background.step
        if not self._sway.found:
            if self._is_turned():  # it may have been put back unseen, and nothing is left to tell by
                self._sway = Sway(image, step, self.time_s)
            else:
                self._sway.start_again(image, self.time_s)
        self._begin(image, step)
        for box in people:
            self.background.forget(self.background.cells(box))
        self.background.compare(image, self.elapsed_s, self._sway.warp)

    def _is_turned(self) -> bool:
        return math.hypot(*self.sway_px) > FURTHEST_CELLS * self.background.step

    def _is_spoilt(self, people: np.ndarray) -> bool:
        before, self._changed = self._changed, _share(self.background.changed())
        if min(self._changed, abs(self._changed - before)) > JOLT:
            self._jolted |= self._changed - before > JOLT and self.time_s - self._began_s > YOUNG_S
        if not self._jolted and self._changed < MOST_CHANGED:
            return False
        changed = self.background.changed(people).astype(np.float32)
        tiles = cv2.resize(changed, (TILES, TILES), interpolation=cv2.INTER_AREA)
        self._jolted &= bool(np.median(tiles) > WIDESPREAD)
        return self._jolted or bool(changed.mean() > MOST_CHANGED)


def _share(mask: np.ndarray) -> float:
    return int(np.count_nonzero(mask)) / mask.size


def _thumbnail(image: np.ndarray) -> np.ndarray:
    stride = max(min(image.shape[:2]) // THUMBNAIL_SIDE, 1)
    return cv2.resize(image, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_NEAREST)
