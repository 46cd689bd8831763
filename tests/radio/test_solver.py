import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import least_squares

from crbtrack.errors import InputError
from crbtrack.geometry.building import Building, Floor, Wall
from crbtrack.geometry.floor import grid_points, random_points
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.fisher import bound_rmse_m, cramer_rao_bound
from crbtrack.radio.kinds import Aoa, Range, Rss, Tdoa
from crbtrack.radio.mixed import Mixed
from crbtrack.radio.models import FunctionModel
from crbtrack.radio.noise import Density, LosMixture, StudentT
from crbtrack.radio.solver import Solver
from crbtrack.site import Site

ROOM = shapely.box(0, 0, 20, 12)
ELL = shapely.Polygon(
    [(0, 0), (20, 0), (20, 6), (8, 6), (8, 16), (0, 16)], [[(2, 2), (5, 2), (5, 5), (2, 5)]]
)
SIX = np.array([(0, 0, 2.5), (11, 0, 2.5), (20, 5, 2.5), (8, 7, 2.5), (7, 16, 2.5), (0, 10, 2.5)])
LINE = np.array([(2, 6, 2.5), (8, 6, 2.5), (13, 6, 2.5), (18, 6, 2.5)])


class Radians(Aoa):
    """A user's own model, whose readings wrap at another turn than 360."""

    def linearise(self, xy_m):
        offsets = np.asarray(xy_m)[..., None, :] - SIX[: self.size, :2]
        x, y = offsets[..., 0], offsets[..., 1]
        return np.arctan2(y, x), np.array([-y, x]) / (x * x + y * y)

    def residual(self, readings, predicted):
        return (readings - predicted + np.pi) % (2 * np.pi) - np.pi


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
        Range(SIX, 0.3, noise=Density(stats.skewnorm(4).pdf)),
        Tdoa(SIX, 0.15, noise=StudentT(3)),
        Radians(SIX[:4], 0.05),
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


@pytest.mark.parametrize("kind", [Rss, Range, Tdoa, Aoa])
@pytest.mark.parametrize("law", [{}, {"noise": LosMixture(0.2, 8, 6)}])
def test_a_subclass_is_asked_in_python_and_gives_the_built_in_answers(kind, law):
    rng, asked = np.random.default_rng(1), []

    class Own(kind):
        def linearise(self, xy_m):
            asked.append(len(xy_m))
            return super().linearise(xy_m)

    model, own = (one(SIX, np.linspace(0.2, 0.6, 6), np.arange(6.0), **law) for one in (kind, Own))
    readings, counts = model.sample(random_points(ELL, 200, rng), rng), rng.uniform(0.2, 5, (200, 6))
    readings[::3, 2] = np.nan
    built_in, python = (Solver(one, ELL).solve(readings, counts) for one in (model, own))
    assert 200 in asked
    assert built_in.xy_m == pytest.approx(python.xy_m, abs=1e-4)
    assert built_in.rival_xy_m == pytest.approx(python.rival_xy_m, abs=1e-4, nan_ok=True)
    bound = cramer_rao_bound(model, built_in.xy_m, counts * np.isfinite(readings))
    assert np.median(abs(built_in.covariance / bound - 1)) < 0.01


def test_places_where_a_model_has_no_value_are_never_the_answer():
    ranges = Range(SIX, 0.3)
    model = FunctionModel(lambda xy: np.where(xy[..., :1] < 15, ranges.predict(xy), np.nan), 6, 0.3)
    fixes = Solver(model, ROOM).solve(ranges.predict([[4, 5], [17, 5]]))
    assert fixes.xy_m[0] == pytest.approx([4, 5], abs=0.01)
    assert 14 < fixes.xy_m[1, 0] < 15


def test_many_anchors_of_which_few_are_heard_give_the_global_minimum():
    rng, hall = np.random.default_rng(2), shapely.box(0, 0, 90, 40)
    model = Rss(np.column_stack([random_points(hall, 150, rng), np.full(150, 2.5)]), 4)
    readings = model.sample(random_points(hall, 60, rng), rng)
    readings[readings < -88] = np.nan
    everywhere = model.predict(grid_points(hall, 0.5))
    for reading, xy in zip(readings, Solver(model, hall).solve(readings).xy_m, strict=True):
        heard = np.isfinite(reading)
        least = ((everywhere[:, heard] - reading[heard]) ** 2).sum(axis=1).min()
        assert ((model.predict(xy) - reading)[heard] ** 2).sum() < least + 0.2 * 4**2


def offices(anchors_m, sigma_db=3.0):
    """Two storeys of four rooms. The upper one is shorter, so that some paths miss its slab."""
    floors = Floor("ground", ROOM), Floor("first", shapely.box(0, 0, 14, 12), 3.0, 9.0)
    lines = ((7, 0), (7, 5)), ((7, 6), (7, 12)), ((0, 4), (5, 4)), ((9, 8), (14, 8))
    walls = tuple(Wall(line, 5.0, floor=floor.id) for line in lines for floor in floors)
    anchors = tuple(Anchor(str(n), xyz, "rss", sigma_db, -50.0, 2.5) for n, xyz in enumerate(anchors_m))
    return Site(anchors=anchors, building=Building(floors=floors, walls=walls))


def test_among_walls_the_fix_fits_about_as_well_as_any_place_in_the_building():
    plan = [(0, 1), (13, 1), (19, 11), (1, 11), (10, 6)]
    site = offices([(x, y, z) for x, y in plan for z in (2.5, 5.5)])
    model, rng = site.model, np.random.default_rng(0)
    truth = random_points(site.area, 500, rng)
    readings = model.sample(truth, rng)
    readings[readings < -95] = np.nan
    fixes, everywhere = site.solver.solve(readings), model.predict(grid_points(site.area, 0.2))
    found = np.nansum((readings - model.predict(fixes.xy_m)) ** 2, axis=1)
    least = [np.nansum((reading - everywhere) ** 2, axis=1).min() for reading in readings]
    assert ((found - least) / (2 * 3.0**2) > 0.5).mean() <= 0.03
    assert (site.sheet.storeys(fixes.xy_m) == site.sheet.storeys(truth)).mean() > 0.97
    assert shapely.intersects_xy([fixes[row].region() for row in range(500)], *truth.T).mean() > 0.9


def test_two_storeys_that_fit_about_equally_are_rivals():
    # Halfway between the tags' heights, ranges cannot tell the storeys apart.
    anchors = tuple(Anchor(str(n), (x, y, 2.5), "range", 0.1) for n, (x, y, _) in enumerate(SIX))
    level = Site(anchors=anchors, building=offices([]).building)
    # With anchors on one storey only, a weak signal is from far away or from above.
    weak = offices([(1, 1, 2.5), (3, 2, 2.5), (1, 3, 2.5), (2, 1, 2.5)], 4.0)
    for site, plan in ((level, (4, 7)), (weak, (3, 3))):
        truth = site.sheet.place(plan, 1)
        fix = site.solver.solve(site.model.predict(truth))
        assert sorted(site.sheet.storeys(np.array([fix.xy_m, fix.rival_xy_m]))) == [0, 1]
        assert np.isfinite(fix.rival_xy_m).all() and fix.region().contains(shapely.Point(truth))
