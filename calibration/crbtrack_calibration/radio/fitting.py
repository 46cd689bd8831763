"""Calibrating a site's radio: every step, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from crbtrack.errors import InputError
from crbtrack.planning.measured import with_planning_scale
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site
from crbtrack_calibration.radio.delay import with_delay
from crbtrack_calibration.radio.faults import Fault, find_faults
from crbtrack_calibration.radio.hearing import fit_hearing
from crbtrack_calibration.radio.held_out import LEVEL, Trial, try_filter
from crbtrack_calibration.radio.loss_fit import Losses, fit_losses
from crbtrack_calibration.radio.map_fit import fit_maps
from crbtrack_calibration.radio.noise_fit import NoiseFit, fit_motion, fit_noise
from crbtrack_calibration.radio.plain_fit import PlainFit, bare, reference_of
from crbtrack_calibration.radio.routes import fit_routes
from crbtrack_calibration.radio.samples import SURVEY, Samples, Survey, Walk, gather, on_sheet
from crbtrack_calibration.radio.screening import blocked, usable

UNTRIED_SCALE = 1.3  # of the regions, with no walk to try them on: the most that real recordings need
SCALES = (1.0, 10.0)  # a lucky trial never makes the filter surer than its own sums
CAMERA_SIGMA_M = 0.12  # between a tracked person's feet and their tag
CAMERA_LEVEL = 0.75  # at which regions are judged by such a track, whose worst errors are its own slips
LEAST_ROUTE_GAIN = 0.03  # of the held-out error
SIGMA_FACTORS = {"dead": 1.5, "stuck": 100.0}  # an unheard anchor's values are a guess from the others'


@dataclass(frozen=True, eq=False)
class RadioCalibration:
    site: Site
    """With the fitted anchors, losses, motion, map and region scale."""
    faults: list[Fault]
    samples: Samples
    noise: NoiseFit
    plain_errors: np.ndarray
    """Each sample's, under a plain model that did not see it."""
    map_errors: np.ndarray | None
    """The same with the map, if one helps."""
    trial: Trial | None
    """The filter on held-out walks, before the region scale."""
    survey_shift: float = 0.0
    """What was added to the survey's signal strengths to match the walks' tag."""
    losses: Losses | None = None
    blocked: int = 0
    """How many readings were left out because they came through a wall that `blocks`."""
    delay_m_per_db: float = 0.0
    """What walls and slabs add to a range, for each dB of their loss. It is in the map."""


def calibrate_radio(
    site: Site, walks: Sequence[Walk] = (), survey: Survey | None = None, *, by_camera: bool = False
) -> RadioCalibration:
    """Fit everything that the data supports. The site's own radio values, if any, play no part,
    but its walls' and slabs' losses are where the fit of those begins.

    `by_camera`: the truth is a camera's track, whose gaps and errors are not the radio's, and which says
    nothing of how tags move out of its view.
    """
    reference = check_site(site)
    samples = gather(site, walks := on_sheet(site, walks), survey)
    if reference is not None:
        samples = samples[samples.anchor != site.channels[reference.id]]
    is_blocked = blocked(site, samples)
    stated = PlainFit(site, usable(site, samples[~is_blocked]))
    samples, trusted = stated.samples, np.ones(stated.size, bool)
    losses, plain = _with_fitted_losses(stated, trusted)
    lines = plain.fit(np.ones(len(samples), bool), trusted)
    faults = find_faults(plain, lines, reference)
    trusted[[fault.channel for fault in faults]] = False
    survey_shift = _match_survey(plain, plain.residuals(lines))
    if any(fault.cause != "dead" for fault in faults):
        losses, plain = _with_fitted_losses(stated, trusted)
    fits = plain.fit_layers(trusted, losses.taken_db if losses else None)
    errors = np.array([plain.residuals(lines) for lines in fits])
    noise = fit_noise(plain, samples.held_out(errors))
    maps, map_errors = fit_maps(plain, errors, noise) or ([], None)

    keys = [own | heard for own, heard in zip(noise.keys, fit_hearing(site, samples), strict=True)]
    for fault in faults:
        keys[fault.channel]["sigma"] *= SIGMA_FACTORS.get(fault.cause, 1.0)
    paths = [walk.truth for walk in walks if len(walk.truth) > 1]
    # Running means would show too late that a tag is quicker than these walks were, or has left their routes.
    averaged = np.mean(samples.window_s > 0) > 0.5
    learns_motion = not (by_camera or averaged)
    motion = fit_motion(paths) if paths and learns_motion else site.motion
    sites = []
    for layer, (lines, radio_map) in enumerate(zip_longest(fits, maps)):
        fitted = zip(plain.anchors(lines), noise.shift.tolist(), keys, strict=True)
        anchors = tuple(replace(anchor.shifted(shift), **own) for anchor, shift, own in fitted)
        built = losses.site(layer) if losses else site
        built = replace(built, anchors=anchors, motion=motion, radio_map=radio_map, region_scale=1.0)
        sites.append(with_delay(built, lines.delay_m_per_db))
    fitted_site, trial = sites[-1], try_filter(sites, samples)
    if trial and by_camera:
        trial = trial._replace(covariance=trial.covariance + CAMERA_SIGMA_M**2 * np.eye(2))
    elif trial and learns_motion:
        fitted_site, trial = _with_routes_if_better(sites, samples, trial)
    scale = (
        float(np.clip(trial.region_scale(CAMERA_LEVEL if by_camera else LEVEL), *SCALES))
        if trial
        else UNTRIED_SCALE
    )
    if averaged:  # the regions are mostly the motion model's, so a calm walk says little of a lively one
        scale = max(scale, UNTRIED_SCALE)
    fitted_site = with_planning_scale(replace(fitted_site, region_scale=scale), walks)
    held_out = samples.held_out(errors)
    return RadioCalibration(
        fitted_site,
        faults,
        samples,
        noise,
        held_out,
        map_errors,
        trial,
        survey_shift,
        losses,
        is_blocked.sum(),
        fits[-1].delay_m_per_db,
    )


def _with_fitted_losses(stated: PlainFit, trusted: np.ndarray) -> tuple[Losses | None, PlainFit]:
    losses = fit_losses(stated, trusted)
    return losses, PlainFit(losses.site(), stated.samples) if losses else stated


def _with_routes_if_better(sites: list[Site], samples: Samples, trial: Trial) -> tuple[Site, Trial]:
    if (radio_map := sites[-1].radio_map) and (
        routes := fit_routes(sites[-1].sheet, radio_map.grid, samples)
    ):
        routed = [
            replace(site, radio_map=replace(site.radio_map, routes=table))
            for site, table in zip(sites, routes, strict=True)
            if site.radio_map
        ]
        other = try_filter(routed, samples)
        if other and other.rmse_m < (1 - LEAST_ROUTE_GAIN) * trial.rmse_m:
            return routed[-1], other
    return sites[-1], trial


def _match_survey(plain: PlainFit, residuals: np.ndarray) -> float:
    """A tag on a tripod is heard better than one that is worn, so bring the survey to the walks' level."""
    samples = plain.samples
    rss, surveyed = (plain.kinds == "rss")[samples.anchor], samples.stretch == SURVEY
    if not ((rss & surveyed).any() and (rss & ~surveyed).any()):
        return 0.0
    shift = float(np.median(residuals[rss & ~surveyed]) - np.median(residuals[rss & surveyed]))
    samples.value[rss & surveyed] += shift
    return shift


def check_site(site: Site) -> Anchor | None:
    """Raise what a site with no floor, no anchors or no kinds would later. Returns any tdoa reference."""
    if site.own_model is not None:
        raise InputError(f"{site.name}: only the built-in kinds of anchor can be calibrated.")
    _ = site.area, replace(site, anchors=tuple(map(bare, site.anchors))).model
    return reference_of(site)
