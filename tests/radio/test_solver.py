import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

from crbtrack.errors import InputError
from crbtrack.geometry.floor import grid_points, random_points
from crbtrack.radio.fisher import bound_rmse_m
from crbtrack.radio.kinds import Aoa, Range, Rss, Tdoa
from crbtrack.radio.mixed import Mixed
from crbtrack.radio.models import FunctionModel
from crbtrack.radio.noise import LosMixture, StudentT
from crbtrack.radio.solver import Solver

ROOM = shapely.box(0, 0, 20, 12)
ELL = shapely.Polygon(
    [(0, 0), (20, 0), (20, 6), (8, 6), (8, 16), (0, 16)], [[(2, 2), (5, 2), (5, 5), (2, 5)]]
)
SIX = np.array([(0, 0, 2.5), (11, 0, 2.5), (20, 5, 2.5), (8, 7, 2.5), (7, 16, 2.5), (0, 10, 2.5)])
LINE = np.array([(2, 6, 2.5), (8, 6, 2.5), (13, 6, 2.5), (18, 6, 2.5)])


def solved(model, area, count):
    rng = np.random.default_rng(0)
    truth = random_points(area, count, rng)
    readings = model.sample(truth, rng)
    return truth, readings, Solver(model, area).solve(readings)


@pytest.mark.parametrize(
    "model",
    [
        Rss(SIX, 0.2),
        Range(SIX, 0.05),
        Tdoa(SIX, [0.02, 0.1, 0.05, 0.03, 0.08, 0.05], reference=1),
        Aoa(SIX, 0.3, heading_deg=180),
        Mixed([Rss(SIX[:3], 0.3), Aoa(SIX[3:4], 0.5), Tdoa(SIX[3:], 0.05)]),
        FunctionModel(lambda xy: np.concatenate([xy, np.sin(xy)], axis=-1), 4, 0.05),
    ],
)
def test_low_noise_reaches_the_bound(model):
    truth, _, fixes = solved(model, ELL, 3000)
    errors = np.linalg.norm(fixes.xy_m - truth, axis=1) / bound_rmse_m(model, truth)
    assert np.sqrt((errors**2).mean()) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    "model",
    [
        Rss(SIX, 7),
        Range(SIX[:3], 1),
        Tdoa(SIX[:4], 0.3),
        Aoa(SIX[:3], 8),
        Range(SIX, 0.15, noise=StudentT(2)),
        Range(SIX, 0.15, noise=LosMixture(0.2, 20, 15)),
        Mixed([Rss(SIX[:4], 4), Aoa(SIX[4:5], 5), Range(SIX[5:], 0.2, noise=StudentT(3))]),
    ],
)
def test_the_minimum_is_global_and_inside_the_area(model):
    _, readings, fixes = solved(model, ELL, 100)
    everywhere = model.predict(grid_points(ELL, 0.2))

    def cost(reading, predicted):
        z = model.whiten(model.residual(reading, predicted), 1 / model.sigma)
        return -model.noise.log_density(z).sum(axis=-1)

    readings, xy = readings[fixes.found], fixes.xy_m[fixes.found]
    excess = cost(readings, model.predict(xy)) - [cost(reading, everywhere).min() for reading in readings]
    assert len(xy) >= 97
    assert (excess > 0.1).mean() <= 0.02
    assert shapely.distance(ELL, shapely.points(xy)).max() < 1e-9


def test_it_agrees_with_scipy_on_the_edge_too():
    model = Rss(SIX, 4)
    _, readings, fixes = solved(model, ROOM, 40)
    assert (shapely.distance(ROOM.boundary, shapely.points(fixes.xy_m)) < 1e-9).any()
    for reading, xy in zip(readings, fixes.xy_m, strict=True):
        fit = least_squares(
            lambda p, r=reading: model.predict(p) - r, xy.clip(1e-3, (19.999, 11.999)), bounds=(0, (20, 12))
        )
        assert np.linalg.norm(fit.x - xy) < 0.03 * bound_rmse_m(model, xy)


@given(st.floats(0, 20), st.floats(0, 12), st.sampled_from([Rss, Range, Tdoa]))
def test_exact_readings_give_the_position_back(x, y, kind):
    model = kind(SIX, 0.1)
    assert Solver(model, ROOM).solve(model.predict([x, y])).xy_m == pytest.approx([x, y], abs=2e-3)


@pytest.mark.parametrize("sigma", [0.01, 0.1, 1])
def test_the_curved_valley_round_an_anchor_is_followed_to_its_end(sigma):
    model, rng = Rss(SIX[:, :2], sigma), np.random.default_rng(0)
    truth = SIX[3, :2] + rng.uniform(-0.6, 0.6, (300, 2))
    readings = model.sample(truth, rng)
    found, true = (
        (((model.predict(xy) - readings) / sigma) ** 2).sum(axis=1)
        for xy in (Solver(model, ROOM).solve(readings).xy_m, truth)
    )
    assert (found < true + 1).mean() > 0.97


def test_a_tag_in_a_hole_is_put_on_its_edge():
    model = Range(SIX, 0.1)
    fix = Solver(model, ELL).solve(model.predict([4.7, 3.5]))
    assert fix.xy_m[0] == pytest.approx(5)
    assert ELL.buffer(1e-9).contains(fix.region())


@pytest.mark.parametrize("kind", [Rss, Range, Tdoa, Aoa])
@pytest.mark.parametrize("missing", [np.nan, np.inf, 1e30])
def test_a_missing_reading_is_as_if_the_anchor_were_not_there(kind, missing):
    _, readings, _ = solved(kind(SIX, 0.5), ROOM, 30)
    readings[:, -1] = missing
    fixes = Solver(kind(SIX, 0.5), ROOM).solve(readings)
    fewer = Solver(kind(SIX[:-1], 0.5), ROOM).solve(readings[:, :-1])
    assert fixes.xy_m == pytest.approx(fewer.xy_m, abs=0.01)
    assert fixes.covariance == pytest.approx(fewer.covariance, rel=0.01, abs=1e-3)


@pytest.mark.parametrize(("kind", "heard"), [(Rss, 0), (Rss, 1), (Range, 1), (Tdoa, 2), (Aoa, 1)])
def test_too_few_readings_give_no_fix(kind, heard):
    _, readings, _ = solved(kind(SIX, 0.1), ELL, 50)
    readings[:, heard:] = np.nan
    fixes = Solver(kind(SIX, 0.1), ELL).solve(readings)
    assert not fixes.found.any()
    assert fixes[0].region().is_empty


@pytest.mark.parametrize(
    "model", [Range(LINE, 0.1), Range(LINE[1:3], 0.1), Rss(LINE, 1), Tdoa(LINE, 0.1), Tdoa(SIX[:3], 0.1)]
)
def test_mirror_solutions_show_in_the_region(model):
    truth, _, fixes = solved(model, ROOM, 150)
    rows = np.flatnonzero(fixes.found)
    regions = [fixes[row].region() for row in rows]
    assert len(rows) > 135
    assert shapely.intersects_xy(regions, *truth[rows].T).mean() > 0.89
    assert (shapely.distance(regions, shapely.points(truth[rows])) > 1).mean() < 0.015


def test_batches_keep_their_shape_and_match_single_fixes():
    model = Rss(SIX, 5)
    _, readings, fixes = solved(model, ELL, 20_000)
    solver = Solver(model, ELL)
    assert solver.solve(readings[-6:].reshape(2, 3, 6)).xy_m.reshape(6, 2) == pytest.approx(fixes.xy_m[-6:])
    assert solver.solve(readings[-1]).xy_m == pytest.approx(fixes.xy_m[-1])
    assert solver.solve(readings[:0]).xy_m.shape == (0, 2)
    with pytest.raises(InputError, match="6 anchors"):
        solver.solve(readings[:, :5])


def test_averaged_readings_shrink_the_ellipse():
    model = Range(SIX, 0.2)
    solver, readings = Solver(model, ROOM), model.predict([6, 4])
    assert solver.solve(readings, 4).covariance == pytest.approx(
        solver.solve(readings).covariance / 4, rel=0.01
    )
