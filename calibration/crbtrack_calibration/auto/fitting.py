"""Choosing among the cameras that explain a recording, and refusing when it cannot tell."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from crbtrack.errors import InputError
from crbtrack.geometry.camera import Camera
from crbtrack.target import STROLLING_M_S
from crbtrack_calibration.auto.bodies import Boxes, stand, walking
from crbtrack_calibration.auto.searching import FINE_SLACKS, Solution, levelled, refine, search
from crbtrack_calibration.auto.tag_paths import TagPaths
from crbtrack_calibration.auto.tracklets import TICK_S, Sightings
from crbtrack_calibration.auto.unknowns import ANGLES, LENS, OFFSET, PLACE, SIGMAS, STATURE, Guess
from crbtrack_calibration.cameras.intrinsics import Intrinsics

Change = Literal["none", "turned", "moved", "new"]
"""What was found again: nothing but the clock; the angles; the place too; or the lens too."""

FEWEST_SIGHTINGS, FEWEST_WHOLE = 30, 12  # 15 s of one person, and 6 s with their feet in the frame
BRACKET_M = 0.05  # how far a camera moves when it is turned on its bracket
LEAD_PER_CHANCE = 0.3  # with this, chance has a significance of about -0.1, give or take 0.3
USUALLY_SEEN = 0.8  # of the time that a wearer walks in view; a match by luck holds for about half of it
WATCHED_M = 0.5  # so near to where someone was seen, a wearer would be seen too
BEYOND_DOUBT = 3.0  # a significance that a second trial would not undo
CHANCE_TURNS = (0.35, 0.7)  # of the recording: where its copies, played backward, begin
SAME_M, SAME_SIGMAS = 0.25, 2.5  # cameras that place people so alike are one
LEAST_LEAD = 5.0  # in log evidence, over a camera that is another
MOST_ERROR_M = 2.0  # a camera that misplaces people by more would name the wrong ones
CLOCK_SIGMAS, LEAST_CLOCK_SIGMA_S = 3.0, 0.05  # a clock is changed only if it is surely out


class Stored(NamedTuple):
    """What the site file has of the camera."""

    lens: Intrinsics | None = None
    view: Camera | None = None
    """Over the sheet."""
    is_guessed: bool = False
    """Whether that was typed in from memory, and not calibrated."""


class AutoFit(NamedTuple):
    best: Solution
    change: Change
    floor_sigma_m: float
    """How far it misplaces the people who were seen: the median of their standard errors."""
    seen_share: float
    """Of the time that tags walk where people are seen, that in which someone goes with them."""
    chance: float
    """The evidence that the same search finds in the video played backward."""
    lead: float
    """In log evidence, over the best that it finds there."""

    @property
    def significance(self) -> float:
        """The lead, in what is needed to rule out chance. Luck counts for more where there is more of it."""
        needed = LEAD_PER_CHANCE * self.chance + LEAST_LEAD
        return min(self.seen_share / USUALLY_SEEN, 1) * self.lead / needed


def fit_recording(
    seen: Sightings, paths: TagPaths, size_px: tuple[int, int], stored: Stored, most_offset_s: float
) -> AutoFit:
    """`seen` has passed `check_people`."""
    levels = {change: levelled(prior, seen) for change, prior in _priors(size_px, stored)}
    found = {change: search(own, seen, paths, most_offset_s) for change, own in levels.items()}
    leaders = {change: _polished(own[0], seen, paths) for change, own in found.items() if own}
    if not leaders:
        raise InputError("no tag was heard while people were in view. Check --video-start and --fps.")
    best = max(leaders.values(), key=lambda one: one.log_evidence)
    same_m = max(SAME_M, SAME_SIGMAS * _floor_sigma_m(best, seen))
    # What is stored may rest on better data than this, so as much is kept as the recording allows.
    change = next(
        change
        for change, one in leaders.items()
        if one is best or (_apart_m(one, best) < same_m and one.pairs.evidence > 0.8 * best.pairs.evidence)
    )
    best = leaders[change]
    fit = AutoFit(best, change, _floor_sigma_m(best, seen), _seen_share(best, seen, paths), 0.0, math.inf)
    for turn in CHANCE_TURNS:
        for one in search(levels[change], _backward(seen, turn), paths, most_offset_s):
            lead = min(fit.lead, best.log_evidence - one.log_evidence)
            fit = fit._replace(chance=max(fit.chance, one.pairs.evidence), lead=lead)
        if fit.significance > BEYOND_DOUBT:
            break
    _check_fit(fit, found[change], most_offset_s)
    return fit


def _priors(size_px: tuple[int, int], stored: Stored) -> Iterator[tuple[Change, Guess]]:
    """From the one that keeps most."""
    unknown = Guess.knowing_nothing(size_px)
    if stored.view and not stored.is_guessed:
        known = unknown.like(stored.view).holding(LENS)
        yield "none", known.holding(PLACE + ANGLES)
        yield "turned", known.holding(PLACE, BRACKET_M)
    if stored.lens and not stored.lens.is_rough:
        yield (
            "moved",
            unknown.like(stored.lens.posed())
            .at(PLACE + ANGLES, unknown.values[PLACE + ANGLES])
            .holding(LENS),
        )
    yield "new", unknown


def _polished(one: Solution, seen: Sightings, paths: TagPaths) -> Solution:
    """Loosened and refined again while that helps, since a wrong pair or two can hold it in place."""
    for slack_m in (3.0, 1.5):
        again = refine(one.guess, seen, paths, slack_m * np.append(FINE_SLACKS, [0, 0, 0]))
        one = max(one, again, key=lambda each: each.log_evidence)
    sigma_s = math.hypot(math.sqrt(one.covariance[OFFSET, OFFSET]), LEAST_CLOCK_SIGMA_S)
    if one.guess.holds(OFFSET) or abs(one.guess.values[OFFSET]) > CLOCK_SIGMAS * sigma_s:
        return one
    return refine(one.guess.at([OFFSET], [0]).holding([OFFSET]), seen, paths, FINE_SLACKS)


def _backward(seen: Sightings, turn: float) -> Sightings:
    """The same people on the same routes, but at other times, and so not with the tags."""
    first_s, span_s = seen.time_s.min(), np.ptp(seen.time_s)
    shifted_s = turn * span_s - (seen.time_s - first_s)
    middles_s = np.bincount(seen.tracklet, shifted_s) / np.bincount(seen.tracklet)
    time_s = first_s + shifted_s + span_s * (middles_s < 0)[seen.tracklet]
    order = np.lexsort((time_s, seen.tracklet))
    return Sightings(*(column[order] for column in seen._replace(time_s=time_s)))


def _seen_share(one: Solution, seen: Sightings, paths: TagPaths) -> float:
    """The evidence counts only matches, and not the tags that this camera would have cross its view alone."""
    times_s = np.arange(seen.time_s.min(), seen.time_s.max(), TICK_S) + one.guess.values[OFFSET]
    places, velocities = paths.places(times_s)
    walked_m = places[np.isfinite(places[..., 0]) & (np.hypot(*velocities.T).T > STROLLING_M_S), :2]
    is_in_view = KDTree(walking(seen, one.bodies)[0]).query(walked_m)[0] < WATCHED_M
    return float(one.pairs.weight.sum() / max(is_in_view.sum(), 1))


def _whole(one: Solution) -> np.ndarray:
    """The rows of the bodies that were seen from head to foot."""
    return 2 * np.flatnonzero(one.bodies.chance[::2] >= np.median(one.bodies.chance[::2]))


def _apart_m(one: Solution, best: Solution) -> float:
    rows = _whole(best)
    return float(np.median(np.hypot(*(one.bodies.state[rows, :2] - best.bodies.state[rows, :2]).T)))


def _floor_sigma_m(one: Solution, seen: Sightings) -> float:
    boxes, nudge = Boxes.of(seen).take(_whole(one).repeat(2)), 0.05
    scales, axes = np.linalg.eigh(one.covariance / np.outer(SIGMAS, SIGMAS))
    steps = nudge * (axes * np.sqrt(np.maximum(scales, 0))).T * SIGMAS
    steps[:, STATURE:] = 0  # people and their boxes are as they are, whatever the camera is taken to be
    here, *moved = (stand(one.guess.moved(step), boxes).state[:, :2] for step in [0 * SIGMAS, *steps])
    return float(np.sqrt(np.median(((moved - here) ** 2).sum(axis=(0, 2)))) / nudge)


def check_people(seen: Sightings) -> None:
    if len(seen.time_s) < FEWEST_SIGHTINGS:
        raise InputError(
            f"people were seen walking for {len(seen.time_s) * TICK_S:.0f} s in all, and it takes at least "
            f"{FEWEST_SIGHTINGS * TICK_S:.0f}. Record for longer, or give --detections or --detector."
        )
    if (~seen.is_cut).sum() < FEWEST_WHOLE:
        raise InputError(
            "people's feet are hardly ever in the frame. Have someone walk further from the camera."
        )


def _check_fit(fit: AutoFit, found: Sequence[Solution], most_offset_s: float) -> None:
    best, longer = fit.best, "Record for longer, with wearers walking all over the floor in view."
    if fit.significance < 1 or best.pairs.evidence < LEAST_LEAD:
        raise InputError(
            f"no tag moves like anyone in view clearly more than by chance, with clocks up to "
            f"{most_offset_s:g} s apart. {longer} If they did, check --fps, --video-start and the anchors."
        )
    for one in found:
        apart_m = _apart_m(one, best)
        if one.log_evidence > best.log_evidence - LEAST_LEAD and apart_m > max(1, 3 * fit.floor_sigma_m):
            raise InputError(
                f"two poses that put people {apart_m:.0f} m apart fit about as well, as when all walk one "
                f"line or one circle. {longer}"
            )
    if fit.floor_sigma_m > MOST_ERROR_M:
        raise InputError(
            f"the recording places people only to {fit.floor_sigma_m:.1f} m, and {MOST_ERROR_M:g} m is the "
            f"most that is of use. {longer}"
        )
