"""Which camera to show when. A Viterbi pass weighs each camera's view against the cost of a cut."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from crbtrack.clips.sightings import Sighting

BEAT_S = 0.25  # cuts fall on multiples of this
CUT_S = 0.6  # a cut costs as much as this long of the best view, so a brief gain makes none
GUESS_WORTH = 0.25  # of a view in which the wearer is coasting, against the best
HIDDEN_S = 1.0  # so long beside a tracked box, a coasting one is shown however doubtful it is
LEAST_CONFIDENCE = 0.5
SLOWEST_S, LONGEST_HOLD_S = 2.0, 0.5  # between a camera's frames; of a frame, across a hole in the rows


class Shot(NamedTuple):
    """One camera's frames with no gap between them."""

    sightings: list[Sighting]
    period_s: float
    before: list[Sighting]
    """That camera's earlier ones, of the last few seconds."""


def shots(sightings: Sequence[Sighting], before_s: float) -> list[Shot]:
    steps_s = np.diff([one.time_s for one in sightings], prepend=sightings[0].time_s)
    steady_s = np.cumsum(np.where(steps_s < 0, 2 * SLOWEST_S + before_s, steps_s))  # the clock was set back
    rows = defaultdict[str, list[int]](list)
    for row, one in enumerate(sightings):
        rows[one.camera].append(row)
    periods_s = {camera: _period_s([sightings[row] for row in own]) for camera, own in rows.items()}
    shown = _in_view(sightings, steady_s)
    worth, tallest = defaultdict[int, dict[str, float]](dict), max(one.box.h for one in sightings)
    for row in shown:
        one, first = sightings[row], int(steady_s[row] / BEAT_S)
        for beat in range(first, first + math.ceil(periods_s[one.camera] / BEAT_S)):
            worth[beat][one.camera] = _worth(one, tallest)
    chosen = _cheapest(worth, list(rows))
    kept = [row for row in shown if chosen[int(steady_s[row] / BEAT_S)] == sightings[row].camera]
    found = []
    for camera, together in groupby(kept, key=lambda row: sightings[row].camera):
        own, own_s = np.array([*together]), steady_s[rows[camera]]
        longest_s = max(LONGEST_HOLD_S, 1.5 * periods_s[camera])
        for part in np.split(own, np.flatnonzero(np.diff(steady_s[own]) > longest_s) + 1):
            first, end = own_s.searchsorted(steady_s[part[0]] - np.array([before_s, 0]))
            before = [sightings[row] for row in rows[camera][first:end]]
            found.append(Shot([sightings[row] for row in part], periods_s[camera], before))
    return found


def _period_s(own: Sequence[Sighting]) -> float:
    steps_s = [
        (b.time_s - a.time_s) / (b.frame - a.frame)
        for a, b in pairwise(own)
        if b.frame > a.frame and b.time_s > a.time_s
    ]
    return min(float(np.median(steps_s)), SLOWEST_S) if steps_s else BEAT_S


def _in_view(sightings: Sequence[Sighting], steady_s: np.ndarray) -> list[int]:
    """A box that is a long guess says only that the tag is somewhere near the view."""
    sure_s = steady_s[[one.is_tracked or one.confidence >= LEAST_CONFIDENCE for one in sightings]]
    is_near = sure_s.searchsorted(steady_s + HIDDEN_S, "right") > sure_s.searchsorted(steady_s - HIDDEN_S)
    return np.flatnonzero(is_near if len(sure_s) else ~is_near).tolist()


def _worth(one: Sighting, tallest_px: float) -> float:
    """From 0 to 1. The best view has the wearer tracked, large, and clear of others."""
    if not one.is_tracked:
        return GUESS_WORTH
    return 0.5 + 0.5 * one.box.h / tallest_px * (0.5 if one.others else 1.0)


def _cheapest(worth: dict[int, dict[str, float]], cameras: list[str]) -> dict[int, str]:
    """By beat. It may stay with a camera that does not see the wearer, and that time is then skipped."""

    def forward() -> Iterator[tuple[int, np.ndarray]]:
        for beat in beats:
            best = int(totals.argmax())
            cuts = totals < totals[best] - CUT_S / BEAT_S
            totals[cuts] = totals[best] - CUT_S / BEAT_S
            totals[:] += [worth[beat].get(camera, 0.0) for camera in cameras]
            yield best, cuts

    beats, totals, chosen = sorted(worth), np.zeros(len(cameras)), {}
    trail = list(forward())
    at = int(totals.argmax())
    for beat, (best, cuts) in zip(beats[::-1], trail[::-1], strict=True):
        chosen[beat] = cameras[at]
        at = best if cuts[at] else at
    return chosen
