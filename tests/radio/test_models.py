import numpy as np
import pytest
from scipy import stats

from crbtrack.errors import InputError
from crbtrack.radio.fisher import bound_rmse_m, cramer_rao_bound, fisher_information
from crbtrack.radio.kinds import Aoa, Range, Rss, Tdoa
from crbtrack.radio.mixed import Mixed
from crbtrack.radio.models import FunctionModel, MeasurementModel
from crbtrack.radio.noise import Density, LosMixture, StudentT

ANCHORS = np.array([(0, 0, 2.5), (20, 1, 3), (19, 12, 2), (1, 11, 2.5), (9, 14, 4)], float)
SIGMAS = np.array([0.1, 0.3, 0.2, 0.5, 0.15])
POINTS = np.random.default_rng(0).uniform(2, 10, (3, 4, 2))
MODELS = {
    "rss": Rss(ANCHORS, 10 * SIGMAS, [-50, -45, -60, -55, -40], [2, 3, 2.5, 1.8, 4]),
    "range": Range(ANCHORS, SIGMAS, bias=0.4),
    "tdoa": Tdoa(ANCHORS, SIGMAS, reference=2),
    "aoa": Aoa(ANCHORS, 10 * SIGMAS, heading_deg=[0, 170, -90, 45, 300]),
    "heavy": Range(ANCHORS, SIGMAS, noise=StudentT(3)),
}
MODELS["mix"] = Mixed(list(MODELS.values()))


def circle(count, radius):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def test_predictions_by_hand():
    anchors = [(0, 0, 13), (3, 0, 1)]  # 13 m and 4 m from a tag at (3, 4, 1)
    assert Range(anchors, 1, bias=[0.5, 0]).predict([3, 4]) == pytest.approx([13.5, 4])
    assert Tdoa(anchors, 1, reference=1).predict([3, 4]) == pytest.approx([9, 0])
    assert Rss(anchors, 1, -40, 2).predict([3, 4]) == pytest.approx(-40 - 20 * np.log10([13, 4]))
    assert Aoa(anchors, 1, [0, -100]).predict([3, 4]) == pytest.approx([53.1301, -170], abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_jacobian_matches_finite_differences(name):
    predicted, jacobian = MODELS[name].linearise(POINTS)
    assert predicted == pytest.approx(MODELS[name].predict(POINTS))
    assert jacobian == pytest.approx(MeasurementModel.linearise(MODELS[name], POINTS)[1], abs=1e-6)


@pytest.mark.parametrize(
    ("model", "sigma_m"),
    [
        (Range(circle(7, 5), 0.3), 0.3),
        (Tdoa(circle(7, 5), 0.3), 0.3),
        (Rss(circle(7, 5), 4, path_loss_exponent=2.5), 4 * 5 * np.log(10) / 25),
        (Aoa(circle(7, 5), 2), 5 * np.radians(2)),
    ],
)
def test_bound_at_the_centre_of_a_circle(model, sigma_m):
    assert cramer_rao_bound(model, [0, 0]) == pytest.approx(2 * sigma_m**2 / 7 * np.eye(2))
    assert bound_rmse_m(model, [0, 0], counts=4) == pytest.approx(sigma_m / np.sqrt(7))


@pytest.mark.parametrize("name", MODELS)
def test_information_is_the_covariance_of_the_score(name):
    model, point = MODELS[name], np.array([6.0, 5.0])
    readings = model.sample(np.tile(point, (60_000, 1)), np.random.default_rng(1))

    def log_likelihood(xy):
        z = model.whiten(model.residual(readings, model.predict(xy)), 1 / model.sigma)
        return model.noise.log_density(z).sum(axis=-1)

    score = [
        (log_likelihood(point + step) - log_likelihood(point - step)) / 2e-4 for step in 1e-4 * np.eye(2)
    ]
    expected = fisher_information(model, point)
    assert np.cov(score) == pytest.approx(expected, abs=0.03 * expected.max())


@pytest.mark.parametrize("heard", [(0, 1, 3, 4), (0, 1, 4)])
def test_tdoa_matches_the_explicit_correlated_covariance(heard):
    heard, model = list(heard), MODELS["tdoa"]
    covariance = np.diag(SIGMAS[heard] ** 2) + SIGMAS[2] ** 2
    offsets = np.array([6, 5, 1]) - ANCHORS
    directions = (offsets / np.linalg.norm(offsets, axis=1, keepdims=True))[:, :2]
    jacobian = directions[heard] - directions[2]
    information = fisher_information(model, [6, 5], np.isin(range(5), heard))
    assert information == pytest.approx(jacobian.T @ np.linalg.solve(covariance, jacobian))
    drawn = model.errors(np.random.default_rng(2), (50_000,))[:, heard]
    assert np.cov(drawn.T) == pytest.approx(covariance, abs=0.004)


def test_bearings_wrap_around():
    model = Aoa([(10, 0)], 5)
    assert model.residual(np.array([179.0, -179, 359]), np.array([-179.0, 179, 0])) == pytest.approx(
        [-2, 2, -1]
    )
    readings = model.sample(np.zeros((2000, 2)), np.random.default_rng(3))
    assert readings.min() >= -180 and readings.max() <= 180
    assert model.residual(readings, model.predict([0, 0])).std() == pytest.approx(5, rel=0.05)


def test_a_mix_adds_its_parts_information_in_any_channel_order():
    parts = [MODELS["rss"], MODELS["tdoa"], MODELS["heavy"]]
    mix = Mixed(parts, [range(0, 15, 3), range(2, 15, 3), range(1, 15, 3)])
    assert mix.predict(POINTS)[..., 2::3] == pytest.approx(parts[1].predict(POINTS))
    assert fisher_information(mix, POINTS) == pytest.approx(sum(fisher_information(p, POINTS) for p in parts))


def test_a_users_function_gets_a_bound():
    model = FunctionModel(lambda xy: xy * [2, 4], 2, sigma=1)
    assert cramer_rao_bound(model, [1, 1]) == pytest.approx(np.diag([1 / 4, 1 / 16]))
    with pytest.raises(InputError, match="gave shape"):
        FunctionModel(lambda xy: xy, 3, sigma=1).predict([1, 1])


def test_the_bound_is_infinite_where_the_anchors_cannot_tell():
    line = Range([(0, 0), (5, 0), (9, 0)], 0.1)
    assert np.isinf(bound_rmse_m(line, [[2, 0], [2, 3]])).tolist() == [True, False]
    assert np.isinf(bound_rmse_m(MODELS["range"], [5, 5], counts=[1, 0, 0, 0, 0]))


@pytest.mark.parametrize(
    ("noise", "information"),
    [
        *[(StudentT(dof), (dof + 1) / (dof + 3)) for dof in (1, 2.5, 4, 30)],
        (Density(stats.logistic.pdf), 1 / 3),
        (Density(lambda z: 7 * np.exp(-z * z / 8)), 1 / 4),
        (Density(stats.laplace.pdf), 1),
        (LosMixture(0.3, 0, 1), 1),
        (LosMixture(0.3, 60, 4), 0.7 + 0.3 / 16),  # so far apart that each reading's kind is plain
    ],
)
def test_i_v_matches_closed_forms(noise, information):
    assert noise.information == pytest.approx(information, rel=1e-3)


@pytest.mark.parametrize(
    ("noise", "cdf"),
    [
        (StudentT(3), stats.t(3).cdf),
        (Density(stats.logistic.pdf), stats.logistic.cdf),
        (LosMixture(0.2, 5, 3), lambda z: 0.8 * stats.norm.cdf(z) + 0.2 * stats.norm.cdf(z, 5, 3)),
    ],
)
def test_samples_follow_their_law(noise, cdf):
    assert stats.kstest(noise.sample(np.random.default_rng(4), (20_000,)), cdf).pvalue > 0.01


@pytest.mark.parametrize(
    "make",
    [
        lambda: Rss(ANCHORS, 0),
        lambda: Rss(ANCHORS, [1, 2]),
        lambda: Range([(0, np.nan)], 1),
        lambda: Range(np.zeros((0, 3)), 1),
        lambda: Aoa([1, 2, 3], [1, 2, 3]),
        lambda: Tdoa(ANCHORS, 1, reference=5),
        lambda: Mixed([]),
        lambda: StudentT(0),
        lambda: LosMixture(1),
        lambda: Density(np.zeros_like).information,
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(InputError):
        make()


def test_a_model_among_some_channels_predicts_and_informs_as_the_whole_does_with_only_those_heard():
    class Own(Range):
        def predict(self, xy_m):
            return super().predict(xy_m) + np.arange(6)

    rng = np.random.default_rng(0)
    anchors, sigma, xy = rng.uniform(0, 9, (6, 3)), rng.uniform(1, 2, 6), rng.uniform(0, 9, (5, 2))
    channels, odd, even = np.array([5, 0, 3, 2]), [1, 3, 5], [0, 2, 4]
    rss, aoa = Rss(anchors[odd], sigma[odd], [-40, -50, -60]), Aoa(anchors[even], 2, [0, 9, 90], StudentT(3))
    for model, kept in [
        (Rss(anchors, sigma, -40 * sigma, sigma), [5, 0, 3, 2]),
        (Range(anchors, sigma, sigma), [5, 0, 3, 2]),
        (Aoa(anchors, sigma, 50 * sigma), [5, 0, 3, 2]),
        (Mixed([rss, aoa], [odd, even]), [5, 0, 3, 2]),
        (Tdoa(anchors, sigma, reference=4), [5, 0, 3, 2, 4]),
        (Mixed([rss, Tdoa(anchors[even], 1, reference=2)], [odd, even]), [5, 3, 0, 2, 4]),
        (Own(anchors, sigma), [0, 1, 2, 3, 4, 5]),
    ]:
        fewer, has = model.among(channels)
        heard = np.isin(np.arange(6), channels)
        assert has.tolist() == kept
        assert fewer.predict(xy) == pytest.approx(model.predict(xy)[:, kept])
        assert fisher_information(fewer, xy, heard[kept]) == pytest.approx(
            fisher_information(model, xy, heard)
        )
