"""A calibration in plain words."""

import textwrap

import numpy as np
import shapely

from crbtrack.geometry.floor import inside
from crbtrack.planning.noise_words import noise_words
from crbtrack.radio.anchors import Anchor
from crbtrack_calibration.radio.fitting import RadioCalibration
from crbtrack_calibration.radio.loss_report import loss_table, loss_verdict
from crbtrack_calibration.radio.samples import SURVEY

UNITS = {"rss": "dB", "range": "m", "tdoa": "m", "aoa": "deg"}
OUTLIER_SIGMAS = 4.0
NEAR_M = 2.0  # of the data, for the share of the floor that it covers
SHORT_TRIAL = 40  # independent errors: with fewer, the regions carry a large allowance
SLIGHT_SHARE = 0.05
WIDTH = 100


def describe(calibration: RadioCalibration) -> list[str]:
    site, delay_m = calibration.site, calibration.delay_m_per_db
    faults = [f"Anchor {site.anchors[one.channel].id!r} {one.message}" for one in calibration.faults]
    paragraphs = [
        *(_noise(calibration, kind) for kind in UNITS if any(anchor.kind == kind for anchor in site.anchors)),
        *[f"Delay: walls and slabs add {100 * delay_m:.1f} cm to a range for each dB."] * bool(delay_m),
        _map(calibration),
        _trial(calibration),
        *([f"CHECK: {fault}" for fault in faults] or ["No anchor looks dead, swapped or misplaced."]),
    ]
    if calibration.blocked > SLIGHT_SHARE * len(calibration.samples):
        paragraphs.append(
            f"CHECK: {calibration.blocked:,} readings came through a wall with blocks = true, and were left "
            "out. Give such a wall a loss_db instead."
        )
    tables = [*_table(calibration), "", *_losses(calibration)]
    return [wrapped(_data(calibration)), "", *tables, *map(wrapped, paragraphs)]


def _losses(calibration: RadioCalibration) -> list[str]:
    if losses := calibration.losses:
        return [*loss_table(losses), wrapped(loss_verdict(losses)), ""]
    text = "Losses: they stay as stated, since no signal strength came through a wall or a slab."
    return [text] * bool(calibration.site.sheet.obstacles)


def wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="  ")


def _data(calibration: RadioCalibration) -> str:
    samples, area = calibration.samples, calibration.site.area
    surveyed = samples.stretch == SURVEY
    parts = [f"{(~surveyed).sum():,} readings on walks"] * int((~surveyed).any())
    parts += [f"{len(np.unique(samples.xy_m[surveyed], axis=0))} surveyed points"] * int(surveyed.any())
    places = shapely.points(np.unique(samples.xy_m.round(), axis=0))
    covered = (
        shapely.union_all(shapely.buffer(places, NEAR_M, quad_segs=3)).intersection(area).area / area.area
    )
    text = f"Fitted to {' and '.join(parts)}, which come within {NEAR_M:g} m of {covered:.0%} of the floor."
    visited = calibration.site.sheet.storeys(samples.xy_m)
    if missed := [repr(floor.id) for n, floor in enumerate(calibration.site.floors) if n not in visited]:
        text += f" The tag was never on floor {', '.join(missed)}."
    if abs(calibration.survey_shift) >= 1:
        text += f" The survey was shifted by {calibration.survey_shift:+.1f} dB to match the walks' tag."
    return text


def _table(calibration: RadioCalibration) -> list[str]:
    anchors, samples = calibration.site.anchors, calibration.samples
    width = max(len("anchor"), *(len(anchor.id) for anchor in anchors))
    lines = [f"{'anchor':{width}}  readings  outliers  {'error':>9}  {'with map':>9}  model"]
    for channel, anchor in enumerate(anchors):
        rows = samples.anchor == channel
        tested, unit, errors = rows & (samples.fold >= 0), UNITS[str(anchor.kind)], []
        for held_out in (calibration.plain_errors, calibration.map_errors):
            known = held_out is not None and tested.any()
            errors.append(f"{np.sqrt(np.mean(held_out[tested] ** 2)):.2f} {unit}" if known else "-")  # type: ignore[index]
        outliers = (
            np.abs(calibration.plain_errors[rows]) > OUTLIER_SIGMAS * (anchor.as_gaussian().sigma or 0)
        ).sum()
        lines.append(
            f"{anchor.id:{width}}  {rows.sum():8}  {outliers:8}  {errors[0]:>9}  {errors[1]:>9}  "
            + _model(anchor)
        )
    return [
        *lines,
        f"Errors are rms, on held-out readings; outliers are past {OUTLIER_SIGMAS:g} standard deviations.",
    ]


def _model(anchor: Anchor) -> str:
    if anchor.kind == "rss":
        return f"{anchor.rss_at_1m_dbm:.1f} dBm at 1 m, exponent {anchor.path_loss_exponent:.2f}"
    return f"heading {anchor.heading_deg:.1f} deg" if anchor.kind == "aoa" else f"bias {anchor.bias_m:+.2f} m"


def _noise(calibration: RadioCalibration, kind: str) -> str:
    alike = [anchor for anchor in calibration.site.anchors if anchor.kind == kind]
    anchor, text = alike[0], f"Noise ({kind}): {noise_words(alike)} "
    if (anchor.persistent_share or 0) < SLIGHT_SHARE:
        text += "Successive errors are nearly independent."
    else:
        text += (
            f"{anchor.persistent_share:.0%} of the variance belongs to the place and changes over "
            f"{anchor.correlation_m:.2g} m, so averaging leaves it."
        )
    if calibration.samples.are_means:
        text += " The survey has one value for each point, so the scatter of single readings is assumed."
    return text


def _map(calibration: RadioCalibration) -> str:
    site, radio_map = calibration.site, calibration.site.radio_map
    if radio_map is None or calibration.map_errors is None:
        what = "only the walls' delay, since no more" if radio_map else "none, since none"
        return f"Map: {what} helped on readings that it had not seen."
    mapped = radio_map.unmapped[inside(site.area, radio_map.grid.centres_m)].min(axis=1) < 0.5
    share = mapped.sum() * radio_map.grid.cell_m**2 / site.area.area
    text = f"Map: it covers {min(share, 1):.0%} of the floor, and gives way to the model elsewhere."
    return text + " The walks keep to routes, and the filter expects that." * (radio_map.routes is not None)


def _trial(calibration: RadioCalibration) -> str:
    trial, scale = calibration.trial, calibration.site.region_scale
    if trial is None:
        return f"Regions: not tried, so widened {scale:.1f} times. A --walk of a few minutes would set them."
    text = (
        f"Positions: {trial.rmse_m:.2f} m rms on {len(trial.stretch)} s of walking that the fit did not see. "
        f"Widened {scale:.2f} times, the 95% regions held {np.mean(trial.misses <= scale**2):.0%} of those, "
        f"with a median area of {trial.median_area_m2(scale):.3g} m2."
    )
    if len(calibration.site.floors) > 1:
        text += f" That is on the plan; the floor was right {trial.is_right_storey.mean():.0%} of the time."
    if trial.independent < SHORT_TRIAL:
        text += (
            f" That is only some {trial.independent:.0f} independent errors: more walking would firm it up."
        )
    if trial.rmse_m**2 > 0.6 * calibration.site.sheet.plan(trial.truth_m).var(axis=0).sum():
        text += " CHECK: that is little better than a guess. Do readings and truth share a clock and axes?"
    return text
