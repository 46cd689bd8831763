import csv
from dataclasses import replace
from subprocess import Popen

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.io.readings_file import write_readings
from crbtrack.io.site_editor import save_site
from crbtrack.radio.fisher import cramer_rao_bound
from crbtrack.radio.motion import Motion
from crbtrack.radio.noise import StudentT
from crbtrack.radio.readings import Positions, Readings
from crbtrack.running import shards
from crbtrack.running.locating import Locator, locate, ticks
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.simulation.walks import Walk
from radio_sites import RSS, UWB, room, score, walked


def exact(site, time_s, xy_m):
    values = site.model.predict(xy_m)
    return Readings.of(np.full(len(values), time_s), "tag", anchor=np.arange(len(values)), value=values)


def standing(site, xy_m, from_s, until_s, **radio):
    return simulate_readings(
        site, {"tag": Walk(np.array([from_s, until_s]), np.array([xy_m, xy_m]))}, **radio
    )


def test_filter_beats_the_paper_and_smoothing_beats_the_filter():
    site = room(RSS)
    walk = walked(site, 90, rate_hz=4)
    paper, online, smooth = (
        score(site, *walk, method="paper"),
        score(site, *walk),
        score(site, *walk, smooth=True),
    )
    assert smooth[0] < 0.8 * online[0] and online[0] < 0.95 * paper[0]
    assert online[1] >= 0.9 and smooth[1] >= 0.9


def test_only_the_past_is_used_and_batches_make_no_difference():
    site = room(UWB)
    readings, _ = walked(site, 10)
    whole = [at.xy_m for at in locate(site, readings)]
    live, found = Locator(site), []
    for second in range(6):
        live.hear(readings.between(second - 1, second))
        found += [at.xy_m for at in live.at(second)]
    assert found == whole[:6]


def test_paper_method_is_the_chi_square_ellipse_of_the_bound():
    site, place = room(RSS | {"sigma": 1.0}), (7.0, 4.0)
    (at,) = locate(site, exact(site, 0.0, place), method="paper")
    assert at.xy_m == pytest.approx(place, abs=0.01)
    assert at.region.area == pytest.approx(
        np.pi * 5.991 * np.linalg.det(cramer_rao_bound(site.model, place)) ** 0.5, 0.01
    )


def test_paper_method_is_least_squares_whatever_the_law():
    plain, robust = room(UWB), room(UWB | {"noise": StudentT(3.0)})
    readings = exact(plain, 0.0, (7.0, 4.0))
    readings.value[0] += 3
    (one,), (other,) = (locate(site, readings, method="paper") for site in (plain, robust))
    assert one.xy_m == pytest.approx(other.xy_m, abs=0.01) and abs(one.xy_m[0] - 7) > 0.3


def test_a_silent_tag_widens_then_is_unknown_then_is_left_out(cli, tmp_path):
    site, start_s = room(UWB), 1_700_000_000.0
    first, later = (
        standing(site, (3, 3), start_s, start_s + 3),
        standing(site, (12, 7), start_s + 1e6, start_s + 1e6 + 3),
    )
    columns = {
        name: np.append(getattr(first, name), getattr(later, name)) for name in ("time_s", "anchor", "value")
    }
    save_site(site, tmp_path / "site.toml")
    write_readings(tmp_path / "readings.csv", Readings.of(tag="=1+1", **columns), site)
    assert (
        cli("locate", tmp_path / "site.toml", tmp_path / "readings.csv", "--out", tmp_path / "out.csv").status
        == 0
    )
    rows = {float(row["time_s"]) - start_s: row for row in csv.DictReader((tmp_path / "out.csv").open())}
    areas = [shapely.from_wkt(rows[second]["region_wkt"]).area for second in (3, 5, 10)]
    assert areas[0] < areas[1] / 3 < areas[2] / 9
    assert rows[20]["x_m"] == rows[20]["region_wkt"] == "" and rows[20]["tag"] == "'=1+1"
    assert len(rows) < 80 and float(rows[1e6 + 2]["x_m"]) == pytest.approx(12, abs=0.3)


def test_precise_ranges_start_well_in_a_large_area():
    site, place = room(UWB | {"sigma": 0.05}, 300, 200), (211.0, 37.0)
    at = next(at for at in locate(site, standing(site, place, 0, 2)) if at.time_s == 1)
    assert np.hypot(*np.subtract(at.xy_m, place)) < 0.3 and at.region.area < 2


def test_a_lost_tag_is_found_again():
    locator = Locator(site := room(UWB, 60, 40))
    locator.hear(standing(site, (5, 5), 0, 4))
    locator.hear(standing(site, (50, 30), 4.1, 9))
    assert locator.at(4)[0].xy_m == pytest.approx((5, 5), abs=0.3)
    assert locator.at(7)[0].xy_m == pytest.approx((50, 30), abs=0.3)


def test_one_range_is_no_position_at_first_and_then_a_region_that_shows_it():
    site = room(UWB)
    readings = standing(site, (5, 4), 0, 5, in_step=True)
    first, *_, last = locate(site, readings[readings.anchor == 0])
    assert first.region.is_empty and np.isnan(first.xy_m).all()
    angles = np.radians([2, 45, 88])  # the anchor is in a corner, so the arc runs from wall to wall
    assert shapely.contains_xy(
        last.region, *np.hypot(5, 4) * np.array([np.cos(angles), np.sin(angles)])
    ).all()
    assert last.region.contains(shapely.Point(5, 4))


def test_a_site_of_slow_robots_still_follows_a_person():
    site = room(UWB)
    walk = walked(site, 40, speed_m_s=1.4, rate_hz=5)
    error_m, held, _ = score(replace(site, motion=Motion(0.2, 2.0)), *walk)
    assert error_m < 1.5 * score(site, *walk)[0] and held > 0.85


@pytest.mark.parametrize(("keys", "offset"), [(RSS, -8.0), (UWB, 2.0)], ids=["weak-tag", "long-ranges"])
def test_a_tag_unlike_the_sites_is_allowed_for(keys, offset):
    readings, truth = walked(site := room(keys), 40)
    later = replace(truth, time_s=truth.time_s - 10)  # the first seconds go on finding the offset
    usual, unlike = (
        score(site, replace(readings, time_s=readings.time_s - 10, value=readings.value + added), later)
        for added in (0, offset)
    )
    assert unlike[0] < 1.3 * usual[0] and unlike[1] >= 0.85


def test_a_lingering_tag_does_not_average_its_shadowing_away():
    site = room(RSS | {"sigma": 3.6, "persistent_share": 0.7, "correlation_m": 3.0})
    held = []
    for seed in range(12):
        radio = {"rate_hz": 1.0, "in_step": True, "shadowing": Shadowing(6, 3.0, seed=seed), "seed": seed}
        *_, last = locate(site, standing(room(RSS | {"sigma": 2.0}), (6, 4), 0, 40, **radio), 40)
        held.append(last.region.contains(shapely.Point(6, 4)))
    assert sum(held) >= 10


@pytest.mark.parametrize("method", ["filter", "paper"])
def test_a_systems_positions_need_no_anchors_and_take_the_sites_sigma(method):
    times = np.arange(0, 5.1, 0.5)
    rows = Positions.of(
        times, "tag", xy_m=np.tile([8.0, 5.0], (len(times), 1)), sigma_m=np.full(len(times), np.nan)
    )
    sites = [replace(room(UWB), anchors=(), position_sigma_m=sigma) for sigma in (0.2, 1.0)]
    sharp, blunt = (list(locate(site, rows, method=method))[-1] for site in sites)
    assert sharp.xy_m == pytest.approx((8, 5), abs=0.1) and sharp.region.area < blunt.region.area / 8


@given(st.lists(st.floats(-1e3, 2e9), min_size=1, max_size=6), st.sampled_from([0.1, 0.7, 1.0, 100.0]))
def test_every_reading_is_followed_by_a_tick_within_the_period(times, every_s):
    times = np.sort(times)
    found = np.array(list(ticks(times, every_s)))
    assert (np.diff(found) > 0).all() and len(found) < len(times) * (62 / every_s + 4)
    assert (found[found.searchsorted(times)] - times <= every_s + 1e-6).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"every_s": 0}, "at least"),
        ({"method": "papr"}, "Did you mean 'paper'"),
        ({"method": "paper", "smooth": True}, "Smoothing"),
    ],
)
def test_bad_options_are_refused_at_once(options, words):
    with pytest.raises(InputError, match=words):
        locate(site := room(UWB), exact(site, 0.0, (1, 1)), **options)


def test_the_output_never_replaces_an_input(cli, tmp_path):
    (readings := tmp_path / "readings.csv").write_text(precious := "time_s,tag,anchor,value\n0,t,a0,1\n")
    save_site(room(UWB), tmp_path / "site.toml")
    outcome = cli("locate", tmp_path / "site.toml", readings, "--out", readings)
    assert outcome.status == 2 and "overwrite" in outcome.err and readings.read_text() == precious


@pytest.mark.parametrize("sigma_m", [0.1, 0.2])
def test_a_systems_sharp_positions_are_followed_at_one_a_second(sigma_m):
    times_s = np.arange(14.0)
    true_m = np.column_stack([2 + 0.9 * np.clip(times_s - 3, 0, 8), np.full(14, 3.0)])
    noisy_m = np.random.default_rng(0).normal(true_m, sigma_m)
    found = list(locate(room(UWB), Positions.of(times_s, "tag", xy_m=noisy_m, sigma_m=np.full(14, sigma_m))))
    assert np.hypot(*(true_m - [at.xy_m for at in found]).T)[1:].max() < 4 * sigma_m
    assert np.median([at.region.area for at in found]) < 3 * np.pi * 5.99 * sigma_m**2


def test_many_tags_are_shared_among_processes(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "TAGS_A_CORE", 2)
    monkeypatch.setattr(shards.os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    started = []
    monkeypatch.setattr(
        shards.subprocess, "Popen", lambda *a, **k: started.append(Popen(*a, **k)) or started[-1]
    )
    save_site(site := room(UWB), tmp_path / "site.toml")
    places = {f"tag{n}": (2.0 + n, 4.0) for n in range(8)}
    rows = [
        f"{second},{tag},a{anchor},{value + 5 * (anchor == 2):.3f}"
        for second in range(20)
        for tag, xy in places.items()
        for anchor, value in enumerate(site.model.predict(xy))
    ]
    (tmp_path / "readings.csv").write_text("\n".join(["time_s,tag,anchor,value", *rows]))
    done = cli("locate", tmp_path / "site.toml", tmp_path / "readings.csv", "--out", tmp_path / "out.csv")
    assert done.status == 0 and "'a2' disagrees" in done.err
    with (tmp_path / "out.csv").open() as file:
        found = list(csv.DictReader(file))
    assert len(found) == 8 * 20
    for row in found[-8:]:
        assert (float(row["x_m"]), float(row["y_m"])) == pytest.approx(places[row["tag"]], abs=0.15)
    assert len(started) == 1 and started[0].poll() is not None
