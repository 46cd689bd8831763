"""Paths through a camera's anonymous tracks, which break and change hands."""

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial.distance import cdist

HIDDEN_S = 0.6  # a track is not interpolated across a longer gap
LEAST_SEEN = 0.75  # of the window of a running mean, for the rest of its path to be interpolated
# In log-likelihood, for a tag to join or to leave a track: where tracks break or meet, and elsewhere.
BREAK_COST, SLIP_COST = 2.5, 8.0
MEETING_M = 1.0
UNSEEN = -1


def along(track: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """A track's places (n, 2) at these times; NaN where it was not in sight."""
    xy = np.column_stack([np.interp(time_s, track[:, 0], axis, np.nan, np.nan) for axis in track.T[1:]])
    xy[np.diff(track[:, 0])[track[1:-1, 0].searchsorted(time_s)] > HIDDEN_S] = np.nan
    return xy


def behind(track: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """A track's paths (n, points, 2) at the times of `path_times_s`; NaN where too little was in sight."""
    seen = np.isfinite(along(track, times_s.ravel())[:, 0]).reshape(times_s.shape)
    path_m = np.stack([np.interp(times_s, track[:, 0], axis, np.nan, np.nan) for axis in track.T[1:]], -1)
    path_m[~seen[:, -1] | (seen.mean(axis=1) < LEAST_SEEN) | np.isnan(path_m[:, 0, 0])] = np.nan
    return path_m


def switch_costs(xy_m: np.ndarray, near_ticks: int) -> np.ndarray:
    """(ticks, tracks), from their places (ticks, tracks, 2), which are NaN while they are out of sight."""
    loose = np.isnan(xy_m[..., 0])
    for tick, places_m in enumerate(xy_m):
        seen = np.flatnonzero(~loose[tick])
        loose[tick, seen] = (cdist(places_m[seen], places_m[seen]) < MEETING_M).sum(axis=1) > 1
    loose = maximum_filter1d(loose, 2 * near_ticks + 1, axis=0)
    return np.where(loose, BREAK_COST, SLIP_COST).astype(np.float32)


def best_paths(
    gains: np.ndarray, tick: np.ndarray, track: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Viterbi's, for each row of gains (rows, sightings): its score, and the track or UNSEEN at each tick.

    Each sighting has a tick, in order, and a track. Being out of sight gains nothing.
    `costs` are the `switch_costs`.
    """
    if not len(ticks := np.unique(tick[gains.any(axis=0)])):
        return np.zeros(len(gains)), np.full((len(gains), tick.max(initial=0) + 1), UNSEEN)
    rows, unseen = np.arange(len(gains)), costs.shape[1]
    costs = np.pad(costs, [(0, 0), (0, 1)])
    score, history = np.zeros((len(gains), unseen + 1), np.float32), []
    for at, first, end in zip(ticks, *tick.searchsorted([ticks, ticks + 1]), strict=True):
        left = score - costs[at]
        switched = left.max(axis=1, keepdims=True) - costs[at]
        history.append((left.argmax(axis=1), score < switched))
        score = np.maximum(score, switched)
        score[:, track[first:end]] += gains[:, first:end]
    paths, state = np.full((len(gains), tick[-1] + 1), unseen), score.argmax(axis=1)
    for at, (leader, switches) in zip(ticks[::-1], history[::-1], strict=True):
        paths[:, at] = state
        state = np.where(switches[rows, state], leader, state)
    return score.max(axis=1), np.where(paths == unseen, UNSEEN, paths)
