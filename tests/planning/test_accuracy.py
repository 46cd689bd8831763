import runpy
from dataclasses import replace

import numpy as np
import pytest
import shapely
from filterpy.kalman import KalmanFilter

from crbtrack import planning
from crbtrack.errors import InputError
from crbtrack.geometry.building import Building, Wall
from crbtrack.planning import Target, Trials
from crbtrack.planning.measured import with_planning_scale
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.models import FunctionModel
from crbtrack.radio.motion import Motion
from crbtrack.radio.noise import StudentT
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import Walk, truth_of
from crbtrack.site import Site

RADIUS_M, CENTRE, FEW = 8.0, (0, 0), Trials(200)
METRES_A_SIGMA = {
    "range": 1,
    "tdoa": 1,
    "rss": RADIUS_M * np.log(10) / 30,
    "aoa": np.radians(RADIUS_M),
}


def ring(*kinds, count=6, sigma=0.1, **keys):
    """Anchors on a circle, level with the tag."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    places = [(RADIUS_M * np.cos(angle), RADIUS_M * np.sin(angle), 1.0) for angle in angles]
    anchors = [
        Anchor(f"{kind}{n}", place, kind, sigma, -50, 3, **keys)
        for kind in kinds
        for n, place in enumerate(places)
    ]
    return Site(shapely.box(-10, -10, 10, 10), tuple(anchors))


def bound_at_centre(site, readings=None):
    return planning.accuracy(site, readings, at_m=CENTRE, trials=FEW).bound.rmse_m


@pytest.mark.parametrize("kinds", [["rss"], ["range"], ["aoa"], ["tdoa"], ["rss", "aoa", "tdoa"]])
def test_bound_equals_the_closed_form_and_low_noise_reaches_it(kinds):
    sigma_m = 0.1 / np.sqrt(sum(METRES_A_SIGMA[kind] ** -2 for kind in kinds))
    at_centre = planning.accuracy(ring(*kinds), at_m=CENTRE)
    assert at_centre.bound.rmse_m == pytest.approx(2 * sigma_m / np.sqrt(6), rel=1e-6)
    for found in (at_centre, planning.accuracy(ring(*kinds, sigma=0.01))):
        assert found.achieved.rmse_m == pytest.approx(found.bound.rmse_m, rel=0.05)


def test_the_standard_error_matches_the_scatter_between_seeds():
    runs = [
        planning.accuracy(ring("rss", sigma=3), at_m=CENTRE, trials=Trials(300, seed=n)).achieved
        for n in range(40)
    ]
    scatter = np.std([run.rmse_m for run in runs], ddof=1)
    assert np.mean([run.standard_error_m for run in runs]) == pytest.approx(scatter, rel=0.3)


@pytest.mark.parametrize(("share", "factor"), [(None, 1 / 4), (0.5, np.sqrt(0.5 + 0.5 / 16)), (1.0, 1)])
def test_averaging_leaves_the_shadowing(share, factor):
    one, many = planning.sweep(ring("range", persistent_share=share), readings=[1, 16], at_m=CENTRE)
    assert many.bound.rmse_m == pytest.approx(factor * one.bound.rmse_m)
    assert many.achieved.rmse_m == pytest.approx(factor * one.achieved.rmse_m, rel=0.01)


def test_heavy_tails_cost_least_squares_more_than_the_likelihood():
    site, gaussian_m = ring("range", count=24, noise=StudentT(5)), 0.2 / np.sqrt(24)
    squares = planning.accuracy(site, at_m=CENTRE)
    likeliest = planning.accuracy(site, at_m=CENTRE, trials=Trials(1000, likelihood=True))
    assert squares.bound.rmse_m == pytest.approx(gaussian_m * np.sqrt(8 / 6), rel=1e-3)
    assert squares.achieved.rmse_m == pytest.approx(gaussian_m * np.sqrt(5 / 3), rel=0.03)
    assert likeliest.achieved.rmse_m == pytest.approx(squares.bound.rmse_m, rel=0.06)
    assert planning.accuracy(site, 9, at_m=CENTRE).achieved.rmse_m == pytest.approx(
        squares.achieved.rmse_m / 3, rel=0.04
    )


def test_a_moving_tags_fix_lags_by_half_its_window():
    site = replace(ring("range", sigma=1e-3, rate_hz=4.0), motion=Motion(0.6, 4))
    assert planning.accuracy(site, trials=None).achieved.rmse_m == pytest.approx(0.3, rel=1e-3)


@pytest.mark.parametrize("share", [0.0, 0.6])
def test_the_posterior_bound_is_a_kalman_filters_steady_state(share):
    site = ring("range", sigma=1.0, rate_hz=2.0, persistent_share=share, correlation_m=2.0)
    variance, (speed, memory), tick_s = 2 / 6, site.motion, 0.5 / 200
    fading = np.exp(-speed * tick_s / 2.0)
    kalman = KalmanFilter(3, 1)
    kalman.F = np.array([[1, tick_s, 0], [0, 1 - tick_s / memory, 0], [0, 0, fading]])
    kalman.Q = np.diag([0, speed**2 / memory * tick_s, share * variance * (1 - fading**2)])
    kalman.H, kalman.R = np.array([[1.0, 0, 1]]), np.array([[(1 - share) * variance]])
    for _ in range(30):
        for _ in range(200):
            kalman.predict()
        kalman.update(0.0)
    found = planning.accuracy(site, at_m=CENTRE, trials=FEW).filtered_bound_rmse_m
    assert found == pytest.approx(np.sqrt(2 * kalman.P[0, 0]), rel=0.005)


def test_walls_block_weaken_and_shorten_the_range():
    def walled(site, **keys):
        return replace(site, building=Building((Wall(((5, -1), (5, 1)), **keys),)))  # before the first anchor

    def without_first(site):
        return replace(site, anchors=site.anchors[1:])

    def first_at(site, sigma):
        return replace(site, anchors=(replace(site.anchors[0], sigma=sigma), *site.anchors[1:]))

    ranges, levels, times = ring("range"), ring("rss", sigma=4.0, range_m=16.0), ring("tdoa")
    for site, same in [
        (walled(ranges, blocks=True), without_first(ranges)),
        (walled(times, blocks=True), without_first(times)),  # though it was the reference
        (walled(ranges, loss_db=20), first_at(ranges, 1.0)),
        (walled(levels, loss_db=6), first_at(levels, (4.0**2 + 6 / 2) ** 0.5)),
        (walled(levels, loss_db=10), without_first(levels)),  # 16 m less 10 dB is 7.4 m
    ]:
        assert bound_at_centre(site) == pytest.approx(bound_at_centre(same))
    found = planning.accuracy(walled(times, blocks=True), at_m=CENTRE)
    assert found.achieved.rmse_m == pytest.approx(found.bound.rmse_m, rel=0.03)


def test_anchors_on_a_blocking_outline_hear_the_room():
    site = replace(ring("range", count=4), polygon=shapely.box(-8, -8, 8, 8))
    for corners in (site.area.exterior.coords, site.area.exterior.coords[::-1]):
        assert bound_at_centre(
            replace(site, building=Building((Wall(tuple(corners), blocks=True),)))
        ) == pytest.approx(0.1)


def test_floor_out_of_range_is_reported():
    site = ring("range", range_m=9.0)
    heard_twice = shapely.union_all(
        [
            shapely.Point(one.position_m[:2]).buffer(9) & shapely.Point(other.position_m[:2]).buffer(9)
            for n, one in enumerate(site.anchors)
            for other in site.anchors[:n]
        ]
    )
    found = planning.accuracy(site)
    assert found.bound.covered_share == pytest.approx((heard_twice & site.area).area / 400, abs=0.01)
    assert 0 < found.bound.covered_share - found.achieved.fix_share < 0.05  # two circles may fail to meet
    assert found.bound.worst_m == np.inf


def test_the_map_is_the_bound_at_each_cell(l_floor):
    site = planning.on_grid(l_floor, 12)
    found = planning.bound_map(site, 0.5)
    assert found.rmse_m.shape == (52, 60)
    assert (~np.isnan(found.rmse_m)).sum() * 0.25 == site.area.area
    at_cell = planning.accuracy(site, at_m=(found.x_m[50], found.y_m[7]), trials=FEW)
    assert found.rmse_m[7, 50] == pytest.approx(at_cell.bound.rmse_m)


def test_a_users_own_model_is_planned(short_walks):
    site = Site(shapely.box(0, 0, 5, 5), own_model=FunctionModel(lambda xy: xy, 2, 0.01))
    found = planning.accuracy(site)
    assert found.bound.rmse_m == pytest.approx(0.01 * np.sqrt(2))
    assert found.achieved.rmse_m == pytest.approx(0.01 * np.sqrt(2), rel=0.03)
    assert "0.0141" in planning.plan_text(
        planning.make_plan(site, planning.Question(trials=FEW, crowd=planning.Crowd(1, stay_s=2, arrivals=1)))
    )
    with pytest.raises(InputError, match="your own"):
        list(planning.sweep(site, anchors=[4]))


@pytest.mark.parametrize(("by", "tolerance"), [("bound", 0.006), ("achieved", 0.03)])
def test_inverse_questions_match_the_closed_form(by, tolerance):
    target = Target(0.0425, at_m=CENTRE)  # 2 sigma / sqrt(n)
    fewest = planning.fewest_anchors(ring("range"), target, by, layout=lambda _, n: ring("range", count=n))
    assert fewest.met and fewest.value == pytest.approx(23, abs=by == "achieved")
    largest = planning.largest_sigma(ring("range"), target, by)
    assert largest.met and largest.value == pytest.approx(0.0425 * np.sqrt(6) / 2, rel=tolerance)


def test_the_fewest_anchors_meet_the_share_and_one_fewer_do_not():
    room = planning.room(20, 12, "ble")
    answer = planning.fewest_anchors(room, Target(3.0, 0.8), "bound")
    shares = [
        (planning.bound_map(planning.on_grid(room, answer.value - n)).rmse_m <= 3).mean() for n in range(4)
    ]
    assert shares[0] >= 0.8 > max(shares[1:])


def test_it_says_when_nothing_meets_the_target():
    answer = planning.fewest_anchors(planning.room(20, 12, "ble"), Target(0.05), "achieved", most=12)
    assert (answer.met, answer.value) == (False, 12) and answer.rmse_m > 1
    assert not planning.largest_sigma(ring("range", range_m=9.0), Target(1.0), "bound").met
    assert planning.largest_sigma(ring("range", "aoa"), Target(1.0), "bound", sigma_of="aoa").value == np.inf


@pytest.mark.parametrize("name", ["ble", "ftm", "uwb"])
def test_presets_are_what_the_recordings_give(name, real_data, project):
    fitted = runpy.run_path(project / "benchmarks" / "presets.py")["fit"](real_data / "radio", name)
    preset = planning.PRESETS[name]
    stored = vars(preset.anchor) | vars(preset)
    assert {key: stored[key] for key in fitted} == pytest.approx(fitted, rel=0.02)
    assert (preset.anchor.range_m is not None) == ("range_m" in fitted)


def test_the_table_2_example_has_the_papers_shape(project, capsys):
    runpy.run_path(str(project / "examples" / "paper_table2.py"), run_name="__main__")
    out = capsys.readouterr().out
    _, paper, bound, achieved = np.array([line.split()[:4] for line in out.splitlines()[-5:]], float).T
    assert "gives no layout" in out
    assert (achieved / bound)[-1] > 1.04 > (achieved / bound)[0]  # like the paper, faster than linear
    assert achieved == pytest.approx(paper, rel=0.2)


@pytest.mark.parametrize(("true_sigma", "scale"), [(0.1, 1.0), (0.06, 0.6), (0.15, 1.5)])
def test_the_planning_scale_follows_the_error_on_real_walks(true_sigma, scale):
    site = ring("range", rate_hz=1.0, correlation_m=0.5)
    time_s = np.arange(1500.0)
    walk = Walk(time_s, 5 * np.sin(time_s[:, None] / [130, 210]))  # so slow that nothing lags
    readings = simulate_readings(planning.with_sigma(site, true_sigma), {"t": walk}, 1.0)
    scaled = with_planning_scale(site, [(readings, truth_of({"t": walk}))])
    assert bound_at_centre(scaled) == pytest.approx(scale * bound_at_centre(site), rel=0.08)
    assert with_planning_scale(scaled, []).anchors == site.anchors
