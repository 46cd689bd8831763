"""Calibrating the radio with no survey: a camera's track of the wearer is the truth."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.radio.averaging import path_times_s
from crbtrack.radio.readings import Positions, Readings
from crbtrack.site import Site
from crbtrack_calibration.radio.clock import fit_aside, fit_offset
from crbtrack_calibration.radio.fitting import RadioCalibration, calibrate_radio, check_site
from crbtrack_calibration.radio.samples import Walk, groups
from crbtrack_calibration.radio.track_paths import UNSEEN, behind
from crbtrack_calibration.radio.wearer import TICK_S, Match, Matcher

MOST_OFFSET_S = 10.0
LEAST_LEAD = 15.0  # over any other offset, in log-likelihood; five strangers reach 12 by chance
MOST_MISFIT = 1.6  # the errors along a companion's track are larger than this
MOST_ASIDE_M = 1.0  # a tag that is surely further from a track than this is on someone else
BODY_S = 1.5  # how far the wearer's body can shift the offset at which the tracks are matched
SURE_S, MOST_DOUBT_S = 0.7, 2.0  # an offset less sure than the first is stored only if the site's is wrong
AGREEING_SIGMAS = 2.5

logger = logging.getLogger(__name__)


class Clock(NamedTuple):
    offset_s: float
    """Add it to the video's times to get the readings'."""
    sigma_s: float
    seen_s: float
    """How long wearers were in sight, summed over tags."""
    tracks: int
    """How many anonymous tracks the camera made."""


def calibrate_walk(
    site: Site,
    readings: Readings,
    tracks: Mapping[str, Sequence[np.ndarray]],
    most_offset_s: float = MOST_OFFSET_S,
) -> tuple[RadioCalibration, dict[str, Clock]]:
    """`tracks` has each camera's, as `watch` gives them, on its own clock. Other people may be about.

    A camera that fails is left out with a warning, unless all do.
    """
    return calibrate_by(site, readings, {c: partial(list, own) for c, own in tracks.items()}, most_offset_s)


def calibrate_by(
    site: Site,
    readings: Readings,
    watchers: Mapping[str, Callable[[], Sequence[np.ndarray]]],
    most_offset_s: float,
) -> tuple[RadioCalibration, dict[str, Clock]]:
    """As `calibrate_walk`, with a function for each camera that makes its tracks, and may fail too."""
    check_site(site)
    times_s = path_times_s(readings.time_s, readings.windows_s(site.windows_s))
    clocks, failures, path_m = {}, {}, np.full((*times_s.shape, 2), np.nan)
    for camera, watcher in watchers.items():
        try:
            clocks[camera], paths = find_wearers(site, readings, camera, watcher(), most_offset_s)
        except InputError as error:
            failures[camera] = str(error)
        else:
            path_m = np.where(np.isnan(path_m), paths, path_m)
    if not clocks:
        reasons = [f"Camera {camera!r}: {reason}" for camera, reason in failures.items()]
        raise InputError("\n".join(reasons) or "There is no camera to calibrate with.")
    for camera, reason in failures.items():
        logger.warning("Camera %r is left out, and keeps its clock offset: %s", camera, reason)
    seen = np.isfinite(path_m[:, 0, 0])
    tags, xy_m = readings.tag[seen].repeat(times_s.shape[1]), path_m[seen].reshape(-1, 2)
    places = site.sheet.plan(xy_m), np.full(len(xy_m), np.nan), site.sheet.storeys(xy_m)
    truth = Positions(readings.tags, times_s[seen].ravel(), tags, *places).in_order()
    walks = [Walk(rows, truth.only(tag)) for tag, rows in readings[seen].by_tag()]
    timed = replace(site, clock_offsets_s=_in_step(site, clocks))
    return calibrate_radio(timed, walks, by_camera=True), clocks


def find_wearers(
    site: Site,
    readings: Readings,
    camera: str,
    tracks: Sequence[np.ndarray],
    most_offset_s: float = MOST_OFFSET_S,
) -> tuple[Clock, np.ndarray]:
    """One camera's clock, and where it saw the wearer through each reading (n, points, 2), or NaN."""
    storey = site.sheet.storey_of(site.view(camera).floor) if len(site.floors) > 1 else 0
    tracks = [np.column_stack([one[:, 0], site.sheet.place(one[:, 1:], storey)]) for one in tracks]
    match = _match(site, readings, tracks, most_offset_s)
    paths_at = partial(_paths, site, readings, tracks, match)
    offset_s, sigma_s = fit_offset(site, readings, paths_at, match.offset_s)
    if sigma_s > MOST_DOUBT_S:
        raise InputError(
            f"The walk does not fix its clock to within {MOST_DOUBT_S:g} s. Walk for longer, and briskly, "
            "past the anchors."
        )
    if abs(offset_s) > most_offset_s + TICK_S + AGREEING_SIGMAS * sigma_s:
        raise InputError(
            f"The clocks are about {offset_s:+.1f} s apart. Give --video-start or a larger --max-offset-s."
        )
    aside_m, aside_sigma_m = fit_aside(site, readings, paths_at, offset_s)
    if abs(aside_m) > max(MOST_ASIDE_M, AGREEING_SIGMAS * aside_sigma_m):
        raise InputError(
            f"Nobody whom it saw wore the tag, which went {abs(aside_m):.1f} m to one side of the nearest. "
            "Keep the wearer in view, and look at the camera's floor grid with `crbtrack check`."
        )
    paths = paths_at(offset_s)
    seen = np.isfinite(paths[:, 0, 0])
    seen_s = groups(readings.tag[seen], readings.time_s[seen] // 1).max() + 1
    return Clock(offset_s, sigma_s, float(seen_s), len(tracks)), paths


def _in_step(site: Site, clocks: Mapping[str, Clock]) -> dict[str, float]:
    """The offsets to store. Cameras are put out of step with each other only if the walk shows that they are.

    Each takes the change of a surer camera, or that of one that was not measured, if it agrees with its own.
    """
    offsets_s = dict(site.clock_offsets_s)
    changes = [(0.0, 0.0)] if site.cameras.keys() - clocks.keys() else []
    for camera, clock in sorted(clocks.items(), key=lambda item: item[1].sigma_s):
        stated_s = offsets_s.get(camera, 0.0)
        own_s = clock.offset_s - stated_s
        if clock.sigma_s > SURE_S:
            changes.append((0.0, 0.0))
        changes.append((own_s, clock.sigma_s))
        offsets_s[camera] = stated_s + next(
            change_s
            for change_s, sigma_s in changes
            if abs(change_s - own_s) <= AGREEING_SIGMAS * np.hypot(sigma_s, clock.sigma_s)
        )
    return offsets_s


def _match(site: Site, readings: Readings, tracks: Sequence[np.ndarray], most_s: float) -> Match:
    if not tracks:
        raise InputError("It saw nobody walking. Look at its floor grid with `crbtrack check`.")
    match = Matcher(site, readings, tracks, most_s + BODY_S).match()
    if match and match.lead >= LEAST_LEAD and match.misfit <= MOST_MISFIT:
        return match
    hint = (
        f"They fit better about {match.rival_s:+.0f} s apart. " if match and match.lead < -LEAST_LEAD else ""
    )
    longest_s = readings.windows_s(site.windows_s).max(initial=0)
    averaged = f" A mean over {longest_s:g} s needs them in view for all of that time." if longest_s else ""
    raise InputError(
        f"Nobody whom it saw walks as the readings do, with clocks up to {most_s:g} s apart. "
        f"{hint}Give --video-start or a larger --max-offset-s, check the anchors' positions, and keep the "
        f"wearer walking in view for a minute or more, with few others about.{averaged}"
    )


def _paths(
    site: Site, readings: Readings, tracks: Sequence[np.ndarray], match: Match, offset_s: float
) -> np.ndarray:
    """Where the wearer was seen through each reading's window (n, points, 2), or NaN."""
    ticks = np.rint((readings.time_s - match.offset_s - match.start_s) / TICK_S).astype(int)
    wearer = np.full(len(readings), UNSEEN)
    for tag, path in match.tracks.items():
        rows = (readings.tag == readings.tags.index(tag)) & (ticks >= 0) & (ticks < len(path))
        wearer[rows] = path[ticks[rows]]
    times_s = path_times_s(readings.time_s - offset_s, readings.windows_s(site.windows_s))
    path_m = np.full((*times_s.shape, 2), np.nan)
    for index in np.unique(wearer[wearer != UNSEEN]):
        path_m[wearer == index] = behind(tracks[index], times_s[wearer == index])
    return path_m
