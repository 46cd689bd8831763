"""ECO's parts against closed forms, published check values and direct solutions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack_trackers.eco import memory, training
from crbtrack_trackers.eco.features import cell_features, gradient_cells
from crbtrack_trackers.eco.fourier import Domain, cubic_spectrum, penalty_coefficients
from crbtrack_trackers.eco.patches import cut_patches
from crbtrack_trackers.eco.training import train_filter, train_jointly

COLUMNS, ROWS, TARGET, SIGMA = 9, 11, np.array([2.0, 4.0]), 1.2


@pytest.fixture
def domain():
    return Domain((COLUMNS, ROWS), TARGET, SIGMA)


def random_spectra(domain, count, channels, seed=0):
    features = np.random.default_rng(seed).normal(size=(count, ROWS, COLUMNS, channels)).astype(np.float32)
    return np.array([domain.spectrum(one) for one in features])


def series(spectrum, x, y):
    """The function that a half spectrum stands for, at points given as shares of the period."""
    rows, columns = spectrum.shape
    along_x = np.exp(2j * np.pi * np.outer(np.arange(columns), x)) * np.r_[1, [2] * (columns - 1)][:, None]
    along_y = np.exp(2j * np.pi * np.outer(y, np.arange(rows) - rows // 2))
    return (along_y @ spectrum @ along_x).real


def test_the_kernel_is_the_transform_of_cubic_convolution():
    x, a = np.linspace(0, 2, 20001), -0.75
    kernel = np.where(x < 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4))
    frequencies = np.array([0, 0.02, 0.1, 0.3, -0.5])
    expected = 2 * np.trapezoid(kernel * np.cos(2 * np.pi * frequencies[:, None] * x), x)
    assert cubic_spectrum(frequencies) == pytest.approx(expected, abs=1e-6)


def test_the_label_is_a_gaussian_of_height_one(domain):
    x, y = np.array([0, 0.5, -2.0]), np.array([0, 1.3])
    expected = np.exp(-(x**2 + y[:, None] ** 2) / (2 * SIGMA**2))
    assert series(domain.label, x / COLUMNS, y / ROWS) == pytest.approx(expected, abs=1e-3)


def test_the_penalty_has_the_reference_values_for_a_31_by_75_box():
    centre, across, down = penalty_coefficients(np.array([31, 75]) / 198)
    assert centre == pytest.approx(0.1686, abs=5e-4)
    assert across == pytest.approx([-0.0817, 0.0204, -0.0091], abs=2e-4)
    assert down == pytest.approx([-0.0139], abs=2e-4)


def test_penalising_multiplies_by_the_bowl_in_space(domain):
    filters = random_spectra(domain, 1, 1)[0]
    x, y = np.arange(32) / 32, np.arange(32) / 32
    centre, across, down = penalty_coefficients(TARGET / (COLUMNS, ROWS))
    bowl = centre + sum(2 * c * np.cos(2 * np.pi * k * x) for k, c in enumerate(across, 1))
    bowl = bowl + sum(2 * c * np.cos(2 * np.pi * k * y[:, None]) for k, c in enumerate(down, 1))
    product = np.fft.rfft2(bowl * series(filters[0], x, y), norm="forward")
    assert bowl.min() == pytest.approx(1e-4)
    expected = product[np.arange(ROWS) - ROWS // 2, : COLUMNS // 2 + 1]
    assert domain.penalise(filters)[0] == pytest.approx(expected, abs=1e-7)


def test_the_spatial_taps_give_the_continuous_score(domain):
    filters = random_spectra(domain, 1, 3)[0]
    features = np.random.default_rng(1).normal(size=(ROWS, COLUMNS, 3)).astype(np.float32)
    score = series((filters * domain.spectrum(features)).sum(axis=0), [0], [0]).item()
    assert (domain.taps(filters) * features).sum() == pytest.approx(score, rel=1e-4)


def filter_basis(channels):
    """One real unknown for each cell and channel, so that every trial filter is a real function."""
    cells = np.eye(channels * ROWS * COLUMNS).reshape(-1, channels, ROWS, COLUMNS)
    return np.ascontiguousarray(np.fft.fftshift(np.fft.rfft2(cells), axes=-2), np.complex64)


def residuals(domain, misses, filters):
    """The real vector whose squared length is the loss."""
    both = np.concatenate([misses, domain.penalise(filters)]) * np.sqrt(domain.counts)
    return np.r_[both.real.ravel(), both.imag.ravel()].astype(float)


def test_conjugate_gradients_reach_the_least_squares_filter(domain):
    samples, weights = random_spectra(domain, 4, 2), np.array([0.4, 0.3, 0.2, 0.1], np.float32)
    basis, roots = filter_basis(2), np.sqrt(weights)[:, None, None]
    matrix = np.array([residuals(domain, roots * (samples * one).sum(axis=1), one) for one in basis]).T
    wanted = residuals(domain, roots * domain.label, 0 * basis[0])
    direct = np.tensordot(np.linalg.lstsq(matrix, wanted)[0], basis, 1)
    solved = train_filter(domain, 0 * basis[0], samples, weights, iterations=200)
    assert solved == pytest.approx(direct, abs=1e-3 * abs(direct).max())


def test_a_joint_step_solves_the_linearised_problem(domain, monkeypatch):
    raw, first = random_spectra(domain, 1, 3)[0], np.array([[1], [0.3], [0]], np.float32)
    monkeypatch.setattr(training, "FIRST_ITERATIONS", 400)
    monkeypatch.setattr(training, "PROJECTION_PENALTY", 0.01)
    basis, sample = filter_basis(1), np.tensordot(first.T, raw, 1)
    before = train_filter(domain, 0 * basis[0], sample[None], np.ones(1, np.float32), iterations=5)
    columns = [residuals(domain, sample * one, one) for one in basis]
    columns += [residuals(domain, channel * before, 0 * before) for channel in raw[:2]]
    matrix = np.vstack([np.array(columns).T, 0.1 * np.eye(len(columns))[-2:]])
    wanted = np.r_[residuals(domain, domain.label[None], 0 * before), -0.1 * first[:2, 0]]
    direct = np.linalg.lstsq(matrix, wanted)[0]
    filters, projection = training.gauss_newton_step(domain, raw, before, first, first != 0)
    assert (projection - first).ravel() == pytest.approx([*direct[-2:], 0], abs=1e-3)
    assert filters == pytest.approx(np.tensordot(direct[:-2], basis, 1), abs=1e-3 * float(abs(filters).max()))


def test_converged_joint_training_fits_better_than_the_filter_alone(domain, monkeypatch):
    monkeypatch.setattr(training, "FIRST_ITERATIONS", 200)
    raw, first = random_spectra(domain, 1, 3)[0], np.array([[1], [0.3], [0]], np.float32)

    def loss(filters, projection):
        misses = np.tensordot(projection.T, raw, 1) * filters - domain.label
        return (residuals(domain, misses, filters) ** 2).sum()

    filters, projection = train_jointly(domain, raw, first)
    alone = train_filter(
        domain, 0 * filters, np.tensordot(first.T, raw, 1)[None], np.ones(1, np.float32), 200
    )
    assert loss(filters, projection) < 0.8 * loss(alone, first)


def test_merging_keeps_the_running_mean_and_a_rare_look(domain):
    common, rare, *noise = random_spectra(domain, 52, 2)
    mixture, mean = memory.SampleMemory(common, domain.counts), common
    for index, jitter in enumerate(noise):
        sample = rare if index == 20 else common + 0.1 * jitter
        mixture.add(sample, memory.LEARNING_RATE)
        mean = mean + memory.LEARNING_RATE * (sample - mean)
    assert len(mixture.samples) == memory.CAPACITY
    assert np.tensordot(mixture.weights, mixture.samples, 1) == pytest.approx(mean, abs=1e-5)
    assert any(np.array_equal(sample, rare) for sample in mixture.samples)


def test_a_look_that_never_returns_is_forgotten(domain):
    common, rare, *noise = random_spectra(domain, 120, 2)
    mixture = memory.SampleMemory(common, domain.counts)
    for sample in [rare, *(common + 0.1 * jitter for jitter in noise)]:
        mixture.add(sample, memory.LEARNING_RATE)
    assert abs(mixture.samples - rare).mean(axis=(1, 2, 3)).min() > 0.5 * abs(common - rare).mean()
    assert mixture.weights.sum() == pytest.approx(1, abs=1e-5)


@given(st.floats(100, 150), st.floats(100, 150), st.floats(0.2, 12), st.floats(0.2, 12))
def test_a_patch_of_a_ramp_holds_its_own_coordinates(x, y, step_x, step_y):
    rows, columns = np.indices((256, 256), np.uint8)
    patch = cut_patches(
        np.dstack([columns, rows, rows]), np.array([x, y]), np.array([[step_x, step_y]]), (8, 6)
    )
    assert patch[0, 0] + 0.5 == pytest.approx(x + step_x * (np.arange(8) - 3.5), abs=0.13 * max(step_x, 1))
    assert patch[1, :, 0] + 0.5 == pytest.approx(y + step_y * (np.arange(6) - 2.5), abs=0.13 * max(step_y, 1))


@pytest.mark.parametrize("direction", range(18))
def test_a_ramp_fills_one_direction_to_the_clip(direction):
    rows, columns = np.indices((24, 24))
    angle = np.radians(20 * direction + 7)
    patch = np.zeros((3, 24, 24), np.float32)
    patch[direction % 3] = 5 * (columns * np.cos(angle) + rows * np.sin(angle))
    expected = np.zeros(31)
    expected[[direction, 18 + direction % 9]], expected[27:] = 0.4, 0.2 / np.sqrt(18)
    assert gradient_cells(patch)[3, 3] == pytest.approx(expected, abs=1e-5)


def test_the_colour_feature_tells_hues_apart_and_forgives_shade():
    def colour(*bgr):
        return cell_features(np.full((9, 9, 3), bgr, np.uint8), np.full(2, 4.0), np.ones(2), (3, 3))[1][1, 1]

    red = colour(60, 60, 170)
    assert red @ red == pytest.approx(1, abs=1e-5)
    assert red @ colour(40, 40, 120) > 0.9
    assert max(red @ colour(170, 60, 60), red @ colour(60, 170, 60), red @ colour(97, 97, 97)) < 0.5
    assert colour(20, 20, 20) @ colour(230, 230, 230) < 0.9
