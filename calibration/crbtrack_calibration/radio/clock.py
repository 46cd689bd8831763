"""A camera's clock offset, finely, once its wearers are known.

A late clock makes an anchor ahead of the walker seem louder, and one behind fainter. So does the wearer's
own body, by as much as a second's walk. The two are fitted together, and differ in that the body takes the
same from near and far anchors.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, huber, logit

from crbtrack.radio.readings import Readings
from crbtrack.site import Site
from crbtrack_calibration.radio.plain_fit import PlainFit, wrapped
from crbtrack_calibration.radio.samples import SHARED_S, Samples, groups, new_share

NUDGE_S = 0.4  # either way, for the readings' rate of change: enough to hide a track's jitter
SLOWEST_M_S = 0.3  # a slower track does not show which way the wearer faces
ROUNDS, LONGEST_STEP_S = 5, 1.0
HUBER_SIGMAS = 1.5
BLOCK_S, PATCH_M = 6.0, 4.0  # errors hardly last longer, or reach further
FEWEST_BLOCKS = 4
RELIABILITY = 0.8  # a track's heading is not quite the body's, so a fit finds only this share of its shadow
LEAST_SHADOWED = 0.3  # it costs more to leave out a body that is there than to fit one that is not
SHADOWED_SHARE = 0.5  # of tags: the others are on a helmet or a trolley, or at the wearer's side
BODY_SPREAD_S = 2.0  # 7 dB from front to back are worth about this, with anchors 6 m apart

PathsAt = Callable[[float], np.ndarray]
"""Gives, for an offset, the wearer's path through each reading (n, points, 2), or NaN."""


class _Fit(NamedTuple):
    offset_s: float
    sigma_s: float
    errors: np.ndarray
    """Each reading's, in its own unit, or NaN if the wearer was not seen."""


def fit_offset(site: Site, readings: Readings, paths_at: PathsAt, offset_s: float) -> tuple[float, float]:
    """The offset, near `offset_s`, and its standard error.

    It is fitted with a body and without, and the second is taken only if it is clearly the likelier.
    """
    plain = _descend(site, readings, paths_at, offset_s, False)
    is_level = np.array([anchor.kind == "rss" for anchor in site.anchors])[readings.anchor]
    if not (np.isfinite(plain.sigma_s) and is_level.any()):
        return plain.offset_s, plain.sigma_s
    full = _descend(site, readings, paths_at, plain.offset_s, True)
    rows = is_level & np.isfinite(plain.errors + full.errors)
    if not (np.isfinite(full.sigma_s) and rows.any()):
        return plain.offset_s, math.hypot(plain.sigma_s, math.sqrt(SHADOWED_SHARE) * BODY_SPREAD_S)

    # What the body is worth in seconds, and the share of that which its prior lets stand.
    variance = max(full.sigma_s**2 - plain.sigma_s**2, plain.sigma_s**2, 1e-9) / RELIABILITY**2
    believed = BODY_SPREAD_S**2 / (BODY_SPREAD_S**2 + variance)
    worth_s = believed * (full.offset_s - plain.offset_s) / RELIABILITY
    without, with_body = np.array([plain.errors, full.errors])[:, rows] / (full.errors[rows].std() + 1e-9)
    gain = np.sum(huber(HUBER_SIGMAS, without) - huber(HUBER_SIGMAS, with_body))
    gain *= new_share(with_body, groups(readings.tag, readings.anchor, readings.time_s // SHARED_S)[rows])
    shadowed = expit(logit(SHADOWED_SHARE) + math.log1p(-believed) / 2 + gain)
    if shadowed > LEAST_SHADOWED:
        return plain.offset_s + worth_s, math.sqrt(plain.sigma_s**2 + believed * variance)
    return plain.offset_s, math.sqrt(plain.sigma_s**2 + shadowed * (believed * variance + worth_s**2))


def fit_aside(site: Site, readings: Readings, paths_at: PathsAt, offset_s: float) -> tuple[float, float]:
    """How many metres to one side of the tracks the tag went, and the standard error of that.

    This is the offset's fit turned by a right angle, so its body is that of a tag worn on the hip.
    """
    path_m = paths_at(offset_s)
    heading = _heading(paths_at(offset_s + NUDGE_S), paths_at(offset_s - NUDGE_S))
    left = heading[..., ::-1] * (-1, 1)
    return _descend(site, readings, lambda aside_m: path_m + aside_m * left, 0.0, True)[:2]


def _descend(site: Site, readings: Readings, paths_at: PathsAt, offset_s: float, with_body: bool) -> _Fit:
    """By Gauss-Newton steps."""

    def step_from(from_s: float) -> _Fit:
        paths_m = np.array([paths_at(from_s + nudge_s) for nudge_s in (NUDGE_S, 0, -NUDGE_S)])
        seen, errors = np.isfinite(paths_m).all(axis=(0, 2, 3)), np.full(len(readings), np.nan)
        if not seen.any():
            return _Fit(0.0, np.inf, errors)
        step_s, sigma_s, errors[seen] = _step(site, readings[seen], paths_m[:, seen], with_body)
        return _Fit(step_s, sigma_s, errors)

    for _ in range(ROUNDS):
        step_s, sigma_s, errors = step_from(offset_s)
        offset_s += float(np.clip(step_s, -LONGEST_STEP_S, LONGEST_STEP_S))
        if abs(step_s) < sigma_s / 8:
            break
    # A track's own wander passes for information. If so, a step makes up only a part of a known shift.
    shift_s = float(np.clip(2 * sigma_s, NUDGE_S, LONGEST_STEP_S))
    share = (step_from(offset_s - shift_s)[0] - step_from(offset_s + shift_s)[0]) / (2 * shift_s)
    is_found = share > 0 and abs(step_s) < LONGEST_STEP_S
    return _Fit(offset_s, sigma_s / min(share, 1) if is_found else np.inf, errors)


def _step(site: Site, heard: Readings, paths_m: np.ndarray, with_body: bool) -> _Fit:
    """The change of offset. `paths_m` are those a moment before each reading, at it, and a moment after."""
    before, now, after = (
        PlainFit(site, Samples.unfolded(path_m, heard.anchor, heard.value), by_patch=False)
        for path_m in paths_m
    )
    lines, sigmas = now.quick_fit()
    sigma, kinds = sigmas[heard.anchor] * now.noisier, now.kinds[heard.anchor]
    errors = now.residuals(lines) / sigma
    change = before.basis - after.basis
    per_s = lines.gain[heard.anchor] * np.where(kinds == "aoa", wrapped(change), change) / (2 * NUDGE_S)
    nuisances = np.array([with_body * _facing(site, heard, paths_m), now.basis]) * (kinds == "rss")

    weight = HUBER_SIGMAS / np.maximum(np.abs(errors), HUBER_SIGMAS)
    link = groups(heard.tag, heard.anchor)  # each has a level of its own
    columns = np.vstack([errors, per_s / sigma, nuisances / sigma])
    means = np.array([np.bincount(link, weight * column) for column in columns]) / np.bincount(link, weight)
    errors, *terms = columns - means[:, link]
    slopes = np.column_stack(terms)
    gradients = slopes * (weight * errors)[:, None]
    curvatures = slopes[:, :, None] * slopes[:, None, :] * (weight == 1)[:, None, None]

    by_time = groups(heard.time_s // max(BLOCK_S, heard.windows_s(site.windows_s).max()))
    if by_time.max() + 1 < FEWEST_BLOCKS or not curvatures[:, 0, 0].any():
        return _Fit(0.0, np.inf, errors * sigma)
    by_place = groups(*(now.samples.xy_m // PATCH_M).T)
    sigma_s = max(_jackknife(gradients, curvatures, one) for one in (by_time, by_place, groups(heard.anchor)))
    steps = _newton(gradients.sum(axis=0), curvatures.sum(axis=0))
    return _Fit(float(steps[0]), sigma_s, (errors - slopes @ steps) * sigma)


def _newton(gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """The step in each unknown. The first is the offset."""
    return np.vecdot(np.linalg.pinv(curvature), gradient[..., None, :])


def _jackknife(gradients: np.ndarray, curvatures: np.ndarray, cluster: np.ndarray) -> float:
    """The step's standard error, if readings share their errors only within a cluster."""
    count, others = cluster.max() + 1, []
    for values in (gradients, curvatures):
        sums = np.zeros((count, *values.shape[1:]))
        np.add.at(sums, cluster, values)
        others.append(sums.sum(axis=0) - sums)
    return float(np.sqrt((count - 1) * np.var(_newton(*others)[:, 0])))


def _heading(before_m: np.ndarray, after_m: np.ndarray) -> np.ndarray:
    """Unit vectors, which shrink to nothing while the wearer stands."""
    velocity_m_s = (after_m - before_m) / (2 * NUDGE_S)
    return velocity_m_s / np.linalg.norm(velocity_m_s, axis=-1, keepdims=True).clip(SLOWEST_M_S)


def _facing(site: Site, heard: Readings, paths_m: np.ndarray) -> np.ndarray:
    """The cosine between the wearer's heading and the way to the anchor."""
    heading = _heading(paths_m[0], paths_m[2])
    anchors_m = np.array([anchor.position_m[:2] for anchor in site.anchors])
    way_m = anchors_m[heard.anchor, None] - site.sheet.plan(paths_m[1])
    return np.mean(np.vecdot(heading, way_m) / np.linalg.norm(way_m, axis=-1).clip(1e-3), axis=1)
