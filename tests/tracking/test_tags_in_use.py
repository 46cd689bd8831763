"""Tags as they are really used: left on a desk, fixed to a thing, worn in pairs, and seldom heard."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

import crbtrack
from crbtrack.io.site_editor import save_site
from crbtrack.running.locating import locate
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.walks import Walk, random_walk, walk_through
from radio_sites import UWB, room
from tracking.own_tracks import ANN, BOB, OwnRun, crossing, standing, worn
from tracking.stage import FRONT, site_with

SITE, DESK_M = site_with(), (7.0, 4.0)


def to_and_fro(one_m, other_m, trips):
    return walk_through([one_m, other_m] * trips)


def test_a_badge_on_a_desk_is_put_on_no_passer_by():
    walks = {ANN: to_and_fro((2, 3.5), (12, 3.5), 3), BOB: to_and_fro((9, 7.5), (6, 0.5), 4)}
    desk = standing(DESK_M, 30)
    readings = simulate_readings(SITE, {"badge": desk}, 2, in_step=True)
    run = OwnRun(SITE, walks, readings, 30)
    assert not run.tracked_on("badge").any()
    assert run.held("badge", desk, 3) >= 0.9 and run.error_m("badge", desk, 3) < 0.7
    radios = [at.region.area for at in locate(SITE, readings) if at.time_s >= 3]
    assert 0.5 < np.median([at.region.area for at in run.places("badge", 3)]) / np.median(radios) < 2


def test_someone_who_has_only_stood_near_a_badge_on_a_desk_does_not_come_to_own_it():
    site = replace(SITE, anchors=tuple(replace(a, sigma=6.0, persistent_share=0.5) for a in SITE.anchors))
    walks, desk = {ANN: standing((7.6, 4.4), 40)}, {"badge": standing(DESK_M, 40)}
    readings = simulate_readings(site, desk, 1, in_step=True, shadowing=Shadowing.of_site(site, 0))
    assert not OwnRun(site, walks, readings, 40, fps=2).tracked_on("badge", 15).any()


def test_a_badge_that_is_put_down_stays_there():
    ann = walk_through([(2, 2), DESK_M, (12, 2), (12, 7), (3, 7)], pauses_s=[0, 2, 0, 0, 0])
    badge = Walk(ann.time_s, ann.at(np.minimum(ann.time_s, 5.5)))
    run = OwnRun(SITE, {ANN: ann}, simulate_readings(SITE, {"badge": badge}, in_step=True), 18)
    assert np.mean(run.tracked_on("badge", 1.5, 4) == ANN) > 0.9
    assert not run.tracked_on("badge", 9.5).any()
    assert run.held("badge", badge, 9.5) >= 0.85 and run.error_m("badge", badge, 9.5) < 1


def test_a_badge_that_is_picked_up_goes_with_that_person():
    ann = walk_through([(2, 1), DESK_M, (12, 2), (12, 7), (3, 7)], pauses_s=[5, 2, 0, 0, 0])
    badge = Walk(ann.time_s, ann.at(np.maximum(ann.time_s, 10.7)))
    walks = {ANN: ann, BOB: to_and_fro((11, 6), (3, 5), 2)}
    run = OwnRun(SITE, walks, simulate_readings(SITE, {"badge": badge}, in_step=True), 22)
    assert not run.tracked_on("badge", 0, 8).any() and BOB not in run.tracked_on("badge")
    assert np.mean(run.tracked_on("badge", 16) == ANN) > 0.9


def test_a_wearer_who_stands_for_two_minutes_in_a_shadow_stays_tracked():
    site = replace(
        SITE,
        anchors=tuple(replace(a, sigma=5.0, persistent_share=0.6, correlation_m=3) for a in SITE.anchors),
    )
    walks = {ANN: walk_through([(2, 6), (3, 2), (8, 3)], pauses_s=[0, 0, 121])}
    readings = worn(site, walks, {"ann": ANN}, rate_hz=1, in_step=True, shadowing=Shadowing.of_site(site, 1))
    assert np.mean(OwnRun(site, walks, readings, 128, fps=2).tracked_on("ann", 8) == ANN) > 0.95


def test_a_badge_and_a_phone_on_one_person_are_both_tracked():
    walks = {ANN: to_and_fro((2, 2), (12, 2), 2), BOB: to_and_fro((12, 4.5), (2, 4.5), 2)}
    run = OwnRun(SITE, walks, worn(SITE, walks, {"badge": ANN, "phone": ANN}, in_step=True), 20)
    for tag in ("badge", "phone"):
        assert set(run.tracked_on(tag)) <= {0, ANN}
        assert np.mean(run.tracked_on(tag, 8) == ANN) > 0.9


@pytest.mark.parametrize("every_s", [15, 30])
def test_a_tag_that_is_seldom_heard_is_tracked(every_s):
    seconds, site = 3.4 * every_s, room(UWB, 14, 8, cameras=FRONT)
    walks = {
        ANN: random_walk(shapely.box(2, 1, 6, 7), seconds),
        BOB: random_walk(shapely.box(8, 1, 12, 7), seconds),
    }
    run = OwnRun(
        site, walks, worn(site, walks, {"ann": ANN}, rate_hz=1 / every_s, in_step=True), seconds, fps=2
    )
    assert all(frame.locations for frame in run.frames)
    assert BOB not in run.tracked_on("ann")
    assert np.mean(run.tracked_on("ann", every_s + 1) == ANN) > 0.7


@pytest.fixture
def with_trolley(tmp_path):
    """Through the site's file."""
    save_site(
        room(UWB | {"sigma": 0.03}, 14, 8, cameras=FRONT, assets={"trolley": 0.1}), tmp_path / "site.toml"
    )
    return crbtrack.load_site(tmp_path / "site.toml")


def test_an_asset_never_claims_the_person_who_pushes_it(with_trolley):
    walks = crossing()
    readings = worn(replace(with_trolley, tag_height_m=0.1), walks, {"trolley": ANN}, in_step=True)
    run = OwnRun(with_trolley, walks, readings, 6)
    assert not any(frame.tracks for frame in run.frames)
    assert run.held("trolley", walks[ANN], 1) >= 0.85 and run.error_m("trolley", walks[ANN], 1) < 0.3
    assert ANN in OwnRun(replace(with_trolley, assets={}, tag_height_m=0.1), walks, readings, 3).tracked_on(
        "trolley"
    )


@pytest.mark.parametrize("method", ["filter", "paper", "track"])
def test_an_asset_is_located_at_its_own_height(with_trolley, method):
    place = standing((1.0, 1.0), 6)  # near an anchor, where height matters most
    readings = simulate_readings(replace(with_trolley, tag_height_m=0.1), {"trolley": place}, in_step=True)

    def error_m(site):
        if method == "track":
            places = OwnRun(site, {}, readings, 6).places("trolley")
        else:
            places = locate(site, readings, method=method)
        return np.median([np.hypot(*np.subtract(at.xy_m, 1)) for at in places if at.time_s > 2])

    assert dict(with_trolley.assets) == {"trolley": 0.1}
    assert error_m(with_trolley) < 0.05 < error_m(replace(with_trolley, assets={}))
