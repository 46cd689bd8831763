"""Calibrating the radio with no survey: a camera's track of the wearer is the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crbtrack.errors import InputError
from crbtrack.radio.averaging import path_times_s
from crbtrack.radio.readings import Positions, Readings
from crbtrack.site import Site
from crbtrack_calibration.radio.fitting import RadioCalibration, calibrate_radio, check_site
from crbtrack_calibration.radio.plain_fit import PlainFit
from crbtrack_calibration.radio.samples import Samples, Walk, groups
from crbtrack_calibration.radio.track_paths import UNSEEN, behind
from crbtrack_calibration.radio.wearer import TICK_S, Match, Matcher

MOST_OFFSET_S = 10.0
SHORTEST_S = 10.0  # of the wearer in sight
NUDGES_S = np.linspace(-0.6, 0.6, 25)  # tried about the matcher's offset
BLOCK_S, DRAWS = 4.0, 200  # for the offset's uncertainty: errors last less than a block
# The lead over any other offset, in log-likelihood, that it takes to rule out a stranger who walks alike.
LEAST_LEAD, LOOSE_FIT_LEAD = 10.0, 40.0
LOOSE_MISFIT, MOST_MISFIT = 1.25, 1.6  # real recordings along their true paths give 0.9 to 1.4
MOST_DOUBT_S = 0.5  # an offset less sure than this would do more harm than good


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
    """`tracks` has each camera's, as `watch` gives them, on its own clock. Other people may be about."""
    check_site(site)
    times_s = path_times_s(readings.time_s, readings.windows_s(site.windows_s))
    clocks, path_m = {}, np.full((*times_s.shape, 2), np.nan)
    for camera, on_plan in tracks.items():
        storey = _storey_of(site, camera)
        own = [np.column_stack([one[:, 0], site.sheet.place(one[:, 1:], storey)]) for one in on_plan]
        match = _match(site, readings, camera, own, most_offset_s)
        offset_s, sigma_s = _fine_offset(site, readings, own, match)
        if sigma_s > MOST_DOUBT_S:
            raise InputError(
                f"Camera {camera!r}: the walk fixes the clock only to {sigma_s:.1f} s. Walk for longer, and "
                "briskly, past the anchors."
            )
        paths = _paths(site, readings, own, match, offset_s)
        seen = np.isfinite(paths[:, 0, 0])
        seen_s = groups(readings.tag[seen], readings.time_s[seen] // 1).max() + 1
        clocks[camera] = Clock(offset_s, sigma_s, float(seen_s), len(own))
        path_m = np.where(np.isnan(path_m), paths, path_m)
    seen = np.isfinite(path_m[:, 0, 0])
    tags, xy_m = readings.tag[seen].repeat(times_s.shape[1]), path_m[seen].reshape(-1, 2)
    places = site.sheet.plan(xy_m), np.full(len(xy_m), np.nan), site.sheet.storeys(xy_m)
    truth = Positions(readings.tags, times_s[seen].ravel(), tags, *places).in_order()
    walks = [Walk(rows, truth.only(tag)) for tag, rows in readings[seen].by_tag()]
    offsets_s = {**site.clock_offsets_s, **{camera: clock.offset_s for camera, clock in clocks.items()}}
    return calibrate_radio(replace(site, clock_offsets_s=offsets_s), walks, by_camera=True), clocks


def _storey_of(site: Site, camera: str) -> int:
    return site.sheet.storey_of(site.view(camera).floor) if len(site.floors) > 1 else 0


def _match(site: Site, readings: Readings, camera: str, tracks: Sequence[np.ndarray], most_s: float) -> Match:
    if not tracks:
        raise InputError(
            f"Camera {camera!r} saw nobody walking. Look at its floor grid with `crbtrack check`."
        )
    match = Matcher(site, readings, tracks, most_s + 2 * TICK_S).match()
    seen_s = TICK_S * sum((path != UNSEEN).sum() for path in match.tracks.values()) if match else 0
    needed = LEAST_LEAD if match and match.misfit <= LOOSE_MISFIT else LOOSE_FIT_LEAD
    clear = match and match.lead >= needed and match.misfit <= MOST_MISFIT
    if match and clear and seen_s >= SHORTEST_S and abs(match.offset_s) <= most_s + TICK_S:
        return match
    hint = (
        f"They fit better about {match.rival_s:+.0f} s apart. " if match and match.lead < -LEAST_LEAD else ""
    )
    longest_s = readings.windows_s(site.windows_s).max(initial=0)
    averaged = f" A mean over {longest_s:g} s needs them in view for all of that time." if longest_s else ""
    raise InputError(
        f"Nobody whom camera {camera!r} saw walks as the readings do, with clocks up to {most_s:g} s apart. "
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


def _fine_offset(
    site: Site, readings: Readings, tracks: Sequence[np.ndarray], match: Match
) -> tuple[float, float]:
    """The offset at which the model fits best, and its standard error by resampling blocks of the walk."""
    paths = np.array([_paths(site, readings, tracks, match, match.offset_s + nudge) for nudge in NUDGES_S])
    rows = np.isfinite(paths).all(axis=(0, 2, 3))
    if not rows.any():
        return match.offset_s, np.inf
    heard, costs, sigma = readings[rows], [], None
    block = groups(heard.tag, heard.time_s // BLOCK_S)
    for path_m in paths[:, rows]:
        plain = PlainFit(site, Samples.unfolded(path_m, heard.anchor, heard.value), by_patch=False)
        lines, own_sigma = plain.quick_fit()
        errors, sigma = plain.residuals(lines), own_sigma if sigma is None else sigma
        costs.append(np.bincount(block, np.log1p((errors / sigma[heard.anchor]) ** 2 / 4)))
    blocks = block.max() + 1
    draws = np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), DRAWS)
    found = [_lowest(curve) for curve in np.vstack([np.ones(blocks), draws]) @ np.transpose(costs)]
    return match.offset_s + found[0], float(np.std(found[1:]))


def _lowest(curve: np.ndarray) -> float:
    """The nudge at the bottom of a parabola through the lowest part of the curve."""
    near = slice(max(curve.argmin() - 4, 0), curve.argmin() + 5)
    bend, slope, _ = np.polyfit(NUDGES_S[near], curve[near], 2)
    return float(
        np.clip(-slope / (2 * bend), *NUDGES_S[near][[0, -1]]) if bend > 0 else NUDGES_S[curve.argmin()]
    )
