"""Each frame's number and time, from the time stamps of a video's packets."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LEAST_GAP_S = 0.001  # between two frames that have one time stamp
RESTART_S = 1.0  # stamps that fall back by more have started again, as in joined files
MOST_REORDERED = 16  # H.264's limit on how far a packet is from its frame's turn
JITTER = 0.3  # of the period: how far off its beat a constant-rate frame may be stamped
MOST_IRREGULAR = 0.1  # of the intervals; with more, the rate is variable
FEW_GAPS = 3  # which even a short clip may have and keep a constant rate
SLOWER_RUN = 5  # so many long and like intervals in a row are a lower rate, as a camera takes in the dark


class Timeline(NamedTuple):
    """A slot is a frame's place among those that the file holds, in the order in which they are shown."""

    slots: np.ndarray
    """By packet."""
    time_s: np.ndarray
    """By slot, from 0, and always rising."""
    lost: np.ndarray
    """By slot: how many frames the file lacks before this one, in all."""
    moved: np.ndarray
    """By slot: whether its stamp was not after the last one's."""
    period_s: float
    is_steady: bool


def timeline(stamps_s: np.ndarray, nominal_period_s: float, lists_every_frame: bool) -> Timeline:
    """`stamps_s` are in the packets' order. A file that lists every frame has no frames in its gaps."""
    restarts = np.diff(stamps_s, prepend=stamps_s[0]) < -max(RESTART_S, MOST_REORDERED * nominal_period_s)
    part = np.cumsum(restarts)
    order = np.lexsort((stamps_s, part))
    intervals_s, joins = np.diff(stamps_s[order]), np.diff(part[order]) > 0
    period_s = _period_s(intervals_s[~joins], nominal_period_s)
    intervals_s[joins] = period_s
    beats = intervals_s / period_s
    is_steady, lost = _is_steady(beats), np.zeros(len(stamps_s), int)
    if is_steady and not lists_every_frame:
        # A frame that is merely late is followed by early ones, so only a delay that lasts is a loss.
        delays = np.cumsum(np.rint(beats).astype(int) - 1)
        lost[1:] = np.minimum.accumulate(delays[::-1])[::-1].clip(0)
    if not is_steady and intervals_s.any():
        period_s = float(intervals_s.mean())
    time_s, moved = np.append(0, np.cumsum(intervals_s)), np.append(False, (intervals_s == 0) | joins)
    if moved.any():
        least_s = np.arange(len(time_s)) * (LEAST_GAP_S if intervals_s.any() else period_s)
        time_s = np.maximum.accumulate(time_s - least_s) + least_s
    return Timeline(np.argsort(order), time_s.round(9), lost, moved, period_s, is_steady)


def _period_s(intervals_s: np.ndarray, nominal_s: float) -> float:
    """The mean of the usual intervals, since stamps are rounded; the file's own figure, if that agrees."""
    rising_s = np.sort(intervals_s[intervals_s > 0])
    if not len(rising_s):
        return nominal_s
    usual_s = rising_s[np.abs(rising_s / rising_s[(len(rising_s) - 1) // 2] - 1) < 0.5]
    return nominal_s if abs(usual_s.mean() / nominal_s - 1) < 0.01 else float(usual_s.mean())


def _is_steady(beats: np.ndarray) -> bool:
    """Whether frames keep one rate, apart from gaps. `beats` are the intervals over the period."""
    long, off_beat = beats > 1.5, np.abs(beats - np.rint(beats)) > JITTER
    if len(beats) >= SLOWER_RUN:
        runs = sliding_window_view(beats, SLOWER_RUN)
        if (runs.min(axis=1) > np.maximum(1.5, runs.max(axis=1) / 1.5)).any():
            return False
    gaps_are_few = long.sum() <= max(MOST_IRREGULAR * len(beats), min(FEW_GAPS, len(beats) / 4))
    return bool(gaps_are_few and off_beat.sum() <= MOST_IRREGULAR * len(beats))
