"""A tag's track by radio alone, and what it does when a camera's track slides off its person."""

import numpy as np
import pytest

import crbtrack
from crbtrack.fusion.engine import Engine
from crbtrack.geometry.boxes import iou, pose_of
from crbtrack.geometry.gaussians import squared_sigmas
from crbtrack.geometry.person import person_box
from crbtrack.perception.protocol import Birth, Measurement, Report
from crbtrack.radio.filtering.imm import ImmFilter
from crbtrack.radio.filtering.likelihood import Likelihood
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.filtering.observations import observations
from crbtrack.radio.tags import TagRegistry
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import walk_through
from tracking.stage import FRONT, site_with

SITE, CAMERA, FPS = site_with(sigma=2.0), FRONT["front"], 20
WALK = walk_through([(3, 3), (11, 3), (11, 6), (6, 6)], pauses_s=[0, 2, 0, 0])


def test_the_gaussian_filter_beats_single_fixes_and_its_ellipses_nearly_hold():
    squared, errors_m = [], []
    for seed in range(3):
        likelihood = Likelihood(*SiteMonitor(SITE).source("ann", False), 0.0)
        track = ImmFilter(likelihood, SITE.motion, np.array([4.0, 4.0]), 0.0)
        readings = simulate_readings(SITE, {"ann": WALK}, 10, in_step=True, seed=seed)
        for observation in list(observations(SITE, readings, 0.01))[:-1]:
            track.update(observation)
            mean, covariance = track.at(observation.time_s)
            gap = mean[:2] - WALK.at(observation.time_s)
            squared.append(squared_sigmas(gap, covariance[:2, :2]))
            errors_m.append(np.hypot(*gap))
    slopes = SITE.model.linearise(WALK.at(np.arange(0, 12, 0.5)))[1].transpose(1, 2, 0) / 2.0
    bound_m = np.sqrt(np.linalg.inv(slopes.mT @ slopes).trace(axis1=1, axis2=2).mean())
    assert np.sqrt(np.mean(np.square(errors_m))) < 0.7 * bound_m
    assert 0.85 < np.mean(np.array(squared) < 5.99) < 0.995  # this walker stops and turns in no time


class Sliding:
    """Four abreast, with the wearer second. From 2 s, every track creeps one place along, unawares."""

    def observe(self, request):
        slid_m = 0.7 * np.clip(request.time_s - 2, 0, 1)
        places = [WALK.at(request.time_s) + np.array([0.7 * place + slid_m, 0]) for place in (-1, 0, 1, 2)]
        found = [Measurement(pose_of(person_box(CAMERA, xy)), np.eye(3), 6.0) for xy in places]
        if not request.predicted:
            return [
                Report(request.time_s, {}, [Birth(*pair, {}) for pair in zip(found, places, strict=True)])
            ]
        swaps = [(one, one % 4 + 1, 1e-5) for one in range(1, 5)]
        return [Report(request.time_s, dict(enumerate(found, 1)), [], swaps)]


@pytest.mark.parametrize("is_checked", [True, False])
def test_sharp_radio_keeps_the_box_on_the_wearer_when_tracks_slide(is_checked, monkeypatch):
    if not is_checked:
        monkeypatch.setattr("crbtrack.fusion.radio_track.RadioTrack.review", lambda *_: None)
    overlaps = []
    for seed in range(2):
        tags = TagRegistry()
        tags.queue(simulate_readings(SITE, {"ann": WALK}, FPS, in_step=True, seed=seed))
        engine = Engine(SITE, {"front": Sliding()}, tags)
        tracks = [
            t for time_s in np.arange(0, 4, 1 / FPS) for t in engine.step(time_s, ["front"], ["front"], {})
        ]
        overlaps += [iou(t.box, person_box(CAMERA, WALK.at(t.time_s))) for t in tracks if t.time_s > 2.4]
    assert (np.mean(overlaps) > 0.55) == is_checked


def test_a_first_box_may_be_in_doubt_before_the_tag_is_first_heard():
    tracker = crbtrack.wrap("eco", SITE, simulate_readings(SITE, {"ann": WALK}, outages_s=[(0, 0.5)]))
    nobody = np.full((270, 480, 3), 128, np.uint8)
    tracker.init(nobody, person_box(CAMERA, WALK.at(0)))
    for time_s in np.arange(0, 2, 0.1):
        tracker.update(nobody, time_s)
    assert np.hypot(*(tracker.location.xy_m - WALK.at(1.9))) < 1
