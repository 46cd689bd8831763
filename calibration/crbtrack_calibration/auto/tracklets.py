"""People's boxes, linked in the image alone into tracklets: short tracks that end at any doubt."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crbtrack.perception.assignment import assign

TICK_S = 0.5  # between a tracklet's sightings: boxes that are nearer in time share their errors
LOST_S = 0.7
LONGEST_S = 15.0  # so that a swap which goes unnoticed spoils little
SHORTEST_S = 1.0
SMOOTHING = 0.5  # of a tracklet's speed, at each box
# In widths: of a head's place about its prediction; and of its speed each way, before and after it is known.
JITTER, SPEED_SIGMAS = 0.17, np.array([[1.8, 0.6], [0.7, 0.4]])
SIZE_JITTER = 0.25  # of a box's log width and height
BEST_GAIN = 7.0  # the log odds of a perfect match, against a newcomer
MOST_DOUBT = 0.3  # the chance that a box is somebody else's, at which a new tracklet begins
LEAST_MOVE = 0.7  # in widths: what moves less may be a poster or a coat
LEAST_STEP = 0.15  # in widths, between sightings
EDGE = 0.006  # of the frame's height: a box that ends this near the edge is cut by it
MOST_SIGHTINGS = 6000  # nearly an hour of one person; more would add little but time


class Sightings(NamedTuple):
    """In order of tracklet, and then of time."""

    time_s: np.ndarray
    tracklet: np.ndarray
    """Numbered from 0."""
    box: np.ndarray
    is_cut: np.ndarray
    """Whether the frame's lower edge cuts the box."""


@dataclass
class _Tracklet:
    rows: list[tuple[float, ...]]
    """Time, x, y, w and h."""
    speed: np.ndarray | None = None

    def speed_with(self, time_s: float, box: np.ndarray) -> np.ndarray:
        last = np.array(self.rows[-1])
        speed = (_head(box) - _head(last[1:])) / (time_s - last[0])
        return speed if self.speed is None else self.speed + SMOOTHING * (speed - self.speed)


def link(frames: Iterable[tuple[float, np.ndarray]], size_px: tuple[int, int]) -> Sightings:
    """From each frame's time and boxes (n, 4). It stops reading once it has enough."""
    kept, count = [], 0
    for tracklet in _tracklets(frames):
        if len(rows := _sampled(tracklet, size_px)):
            kept.append(rows)
            count += len(rows)
        if count >= MOST_SIGHTINGS:
            break
    rows = np.vstack([np.zeros((0, 5)), *kept])
    numbers = np.repeat(np.arange(len(kept)), [len(one) for one in kept])
    return Sightings(rows[:, 0], numbers, rows[:, 1:], rows[:, 2] + rows[:, 4] > (1 - EDGE) * size_px[1])


def _tracklets(frames: Iterable[tuple[float, np.ndarray]]) -> Iterator[_Tracklet]:
    live: list[_Tracklet] = []
    for time_s, boxes in frames:
        yield from (one for one in live if time_s - one.rows[-1][0] > LOST_S)
        live = [one for one in live if time_s - one.rows[-1][0] <= LOST_S]
        matched, others = assign(_gains(live, time_s, boxes), list(range(len(live))))
        for column, box in enumerate(boxes):
            if column not in matched:
                live.append(_Tracklet([(time_s, *box)]))
                continue
            one = live[matched[column]]
            one.speed = one.speed_with(time_s, box)
            if sum(others[column].values()) > MOST_DOUBT or time_s - one.rows[0][0] > LONGEST_S:
                yield _Tracklet(one.rows)
                one.rows = []
            one.rows.append((time_s, *box))
    yield from live


def _head(boxes: np.ndarray) -> np.ndarray:
    """The middle of the top edge, which holds steady when something hides the legs."""
    return np.stack([boxes[..., 0] + boxes[..., 2] / 2, boxes[..., 1]], axis=-1)


def _gains(live: list[_Tracklet], time_s: float, boxes: np.ndarray) -> np.ndarray:
    """The log odds that each box continues each tracklet."""
    if not live:
        return np.zeros((0, len(boxes)))
    last = np.array([one.rows[-1] for one in live])
    elapsed_s, widths = time_s - last[:, :1], last[:, 3:4]
    speeds = np.array([(0, 0) if one.speed is None else one.speed for one in live])
    sigmas = np.hypot(JITTER, SPEED_SIGMAS[[int(one.speed is not None) for one in live]] * elapsed_s)
    gaps = _head(boxes) - (_head(last[:, 1:]) + speeds * elapsed_s)[:, None]
    squares = ((gaps / (sigmas * widths)[:, None]) ** 2).sum(axis=-1)
    squares += (np.log(boxes[:, 2:] / last[:, None, 3:]) ** 2).sum(axis=-1) / SIZE_JITTER**2
    gains = BEST_GAIN - squares / 2 - np.log(sigmas / JITTER).sum(axis=1, keepdims=True)
    return np.where(gains > 0, gains, -np.inf)


def _sampled(tracklet: _Tracklet, size_px: tuple[int, int]) -> np.ndarray:
    """One row a tick while it walks, but none that the frame's top or sides cut.

    Someone who stands repeats one box, and one coincidence with any tag that is still. So a stop counts once.
    """
    rows, margin = np.array(tracklet.rows), EDGE * size_px[1]
    rows = rows[(rows[:, 1:3].min(axis=1) > margin) & (rows[:, 1] + rows[:, 3] < size_px[0] - margin)]
    if not len(rows) or np.ptp(rows[:, 0]) < SHORTEST_S:
        return rows[:0]
    corners = np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:5]]) / np.median(rows[:, 3])
    if _move(np.ptp(corners, axis=0)) < LEAST_MOVE:
        return rows[:0]
    firsts, counts = np.unique(rows[:, 0] // TICK_S, return_index=True, return_counts=True)[1:]
    means, kept = np.add.reduceat(corners, firsts) / counts[:, None], [0]
    for tick, mean in enumerate(means):
        if _move(np.abs(mean - means[kept[-1]])) > LEAST_STEP:
            kept.append(tick)
    return rows[firsts[kept]]


def _move(shifts: np.ndarray) -> float:
    """Of a box, from those of its four edges. One edge alone may be an arm, or something in front."""
    return float(np.sort(shifts)[-2])
