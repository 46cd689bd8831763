"""The parts of a plan that run the real filter and the real association."""

import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
import shapely

from crbtrack import planning
from crbtrack.geometry.camera import Camera
from crbtrack.planning import Crowd, Hearing, Question, Target, Trials
from crbtrack.planning.naming import Wait, Waits
from crbtrack.planning.traffic import Air
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.noise import LosMixture
from crbtrack.simulation.walks import walk_through
from crbtrack.site import Site

BRIEF = Crowd(people=2, wearers=1, company=0, stay_s=4, fps=3, arrivals=3)


def test_waits_that_were_cut_short_count_for_as_long_as_they_lasted():
    waits = [Wait(1, True), Wait(2, False), Wait(2, False), Wait(3, True), Wait(4, True), Wait(9, True)]
    # Still unnamed: 5/6 after 1 s, then 2/3 of that after 3 s, and half of that after 4 s.
    found = Waits.of(waits, stay_s=5)
    assert (found.median_s, found.ever_share) == (4, pytest.approx(1 - 5 / 6 * 2 / 3 / 2))
    assert Waits.of(waits, stay_s=3.5).median_s == math.inf


def test_the_interval_is_the_binomial_one():
    found = Waits.of([Wait(seconds, True) for seconds in range(1, 101)], stay_s=100)
    assert (found.low_s, found.median_s, found.high_s) == (41, 50, 60)  # 50 ± 1.96 sqrt(100 / 4)


def test_good_radio_names_at_once_and_useless_radio_never(short_walks):
    def planned(site, counts=()):
        plan = planning.make_plan(site, Question(anchors=counts, trials=Trials(9), crowd=BRIEF))
        return plan.rows()[0], " ".join(planning.plan_text(plan).split())

    row, text = planned(planning.room(12, 8, "uwb"), (4, 6))
    assert row["naming_s"] <= 1 and row["named_share"] > 0.7 and row["wrong_name_share"] == 0
    assert "Use 4 anchors" in text and "radio narrows the search" in text
    assert not re.search("PETS|AUC|success|paper|rss", text)
    row, text = planned(planning.with_sigma(planning.on_grid(planning.room(12, 8, "ble"), 4), 60))
    assert row["naming_s"] is None and row["named_share"] == 0 and "never named within 4 s" in text


def test_naming_is_for_the_floor_in_view():
    site = replace(planning.on_grid(planning.room(8, 8, "uwb"), 4), polygon=shapely.box(0, 0, 60, 8))
    site = replace(site, anchors=tuple(replace(anchor, range_m=15.0) for anchor in site.anchors))
    cameras = (Camera.looking_at((x, -6, 6), (x, 4, 0), (640, 480), 45) for x in (4, 56))
    near, far = (planning.naming(replace(site, cameras={"c": camera}), BRIEF) for camera in cameras)
    assert (near.waits.ever_share, far.waits.ever_share) == (1, 0)


def test_the_target_is_met_by_the_filter_where_single_fixes_miss_it():
    site = planning.on_grid(planning.room(12, 12, "paper"), 4)
    site = replace(site, anchors=tuple(replace(anchor, rate_hz=2.0) for anchor in site.anchors))
    site, trials = replace(site, motion=site.motion._replace(speed_m_s=0.3)), Trials(300)
    found, row = planning.located(site, trials=trials), planning.accuracy(site, trials=trials)
    assert found.rmse_m == pytest.approx(row.filtered_bound_rmse_m, rel=0.3)
    target = Target(0.75 * row.bound.rmse_m, share=0.5)
    fewest = [
        planning.fewest_anchors(site, target, by, least=4, trials=trials) for by in ("filter", "achieved")
    ]
    assert fewest[0].value == 4 < fewest[1].value
    tight = Target(0.7 * found.met_over(0.5), share=0.5)
    largest = planning.largest_sigma(site, tight, trials=trials)
    assert largest.met and 1 < largest.value < 2.6  # the error goes as sigma to a power from 1/3 to 1


def test_anchors_stay_up_unless_they_clearly_miss_the_target(short_walks):
    site, trials = planning.on_grid(planning.room(8, 8, "uwb"), 4), Trials(9)
    found = planning.located(site, at_m=(4, 4), trials=trials)
    target = Target(found.rmse_m - found.standard_error_m, at_m=(4, 4))
    plan = planning.make_plan(site, Question(at_m=(4, 4), target=target, trials=trials, most_anchors=8))
    assert plan.rows()[0]["fewest_anchors_filter"] > 4 and plan.rows()[0]["layout"] == "present"
    assert "Keep the site's 4 anchors. They give about" in planning.plan_text(plan)
    assert not plan.chosen.is_borderline(Target(found.rmse_m - 3 * found.standard_error_m))


def test_simulated_readings_have_the_sites_errors():
    law = LosMixture(0.4, -2.0, 1.5)
    mean, deviation = 3 * 0.4 * -2, 3 * math.sqrt(0.6 + 0.4 * (1.5**2 + 2**2) - 0.8**2)
    anchor = Anchor("a", (0, 0, 1), "rss", 3.0, -50, 2, noise=law, rate_hz=2.0)
    lopsided = replace(anchor, persistent_share=0.5, correlation_m=0.5)
    anchors = lopsided, replace(lopsided, id="slow", rate_hz=1.0), replace(lopsided, id="deaf", range_m=0.5)
    site, walk = Site(shapely.box(0, -1, 2001, 1), anchors), walk_through([(1, 0), (2000, 0)], 1.0)
    rows = Air(site, Hearing(loss=0.25), np.random.default_rng(0)).readings("t", walk)
    assert np.bincount(rows.anchor, minlength=3) == pytest.approx([3000, 1500, 0], rel=0.05)
    errors = rows.value - site.model.predict(walk.at(rows.time_s))[:, 0]
    assert (errors.mean(), errors.std()) == pytest.approx((mean, deviation), abs=0.3)


def test_a_badge_is_weaker_behind_its_wearer():
    site = Site(
        shapely.box(0, -1, 99, 1), (Anchor("a", (0, 0, 1), "rss", 3.0, -50, 2, persistent_share=0.0),)
    )
    walk = walk_through([(1, 0), (98, 0), (1, 0)], 1.0)
    rows = Air(site, Hearing("badge"), np.random.default_rng(0)).readings("t", walk)
    away, back = np.array_split(rows.value - site.model.predict(walk.at(rows.time_s))[:, 0], 2)
    assert back.mean() - away.mean() == pytest.approx(5, abs=0.5)
    assert np.append(away, back).std() == pytest.approx(3, rel=0.2)


def test_sigma_is_one_number_everywhere(cli, real_data, tmp_path):
    hall, site = real_data / "radio" / "ble-hall", tmp_path / "site.toml"
    walks = [
        (path, str(path).replace("readings", "truth")) for path in hall.glob("calibration/*.readings.csv")
    ]
    said = cli("calibrate", "radio", hall / "site.toml", "--walk", *sorted(walks)[0], "--out", site).out
    stored = float(re.search(r"^sigma = (.*)", site.read_text(), re.MULTILINE)[1])
    quick = ("--trials", 9, "--simulate", "none")
    [own], [given] = (
        json.loads(cli("plan", site, *more, "--json", *quick).out) for more in ((), ("--sigma", stored))
    )
    assert own["sigma"] == given["sigma"] == stored
    assert given["bound_rmse_m"] == pytest.approx(own["bound_rmse_m"], rel=0.05)
    assert f"σ = {stored:.3g} dB" in said and f"σ = {stored:.3g} dB" in cli("plan", site, *quick).out
