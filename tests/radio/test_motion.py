import numpy as np
import pytest
from scipy.linalg import expm

from crbtrack.radio.motion import STANDING, WALKING, Motion


def van_loan(motion, elapsed_s):
    """For dv = -v dt / memory + noise, whose steady variance on one axis is half of the squared speed."""
    drift = np.array([[0, 1], [0, -1 / motion.heading_memory_s]])
    density = np.diag([0, motion.speed_m_s**2 / motion.heading_memory_s])
    both = expm(elapsed_s * np.block([[-drift, density], [np.zeros((2, 2)), drift.T]]))
    return both[2:, 2:].T, both[2:, 2:].T @ both[:2, 2:]


@pytest.mark.parametrize("motion", [WALKING, STANDING, Motion(0.2, 30.0)])
@pytest.mark.parametrize("elapsed_s", [0.001, 0.04, 1.0, 5.0])
def test_the_matrices_are_van_loans(motion, elapsed_s):
    for found, expected in zip(motion.along_axis(elapsed_s), van_loan(motion, elapsed_s), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-15)


def test_looking_back_is_looking_forward_with_the_velocity_reversed():
    flip = np.diag([1, -1])
    for found, forward in zip(WALKING.along_axis(-1.5), van_loan(WALKING, 1.5), strict=True):
        np.testing.assert_allclose(found, flip @ forward @ flip)


def test_the_floors_two_axes_are_alike_and_independent():
    for found, axis in zip(WALKING.on_floor(0.5), van_loan(WALKING, 0.5), strict=True):
        np.testing.assert_allclose(found, np.kron(axis, np.eye(2)))


@pytest.mark.parametrize("elapsed_s", [1e-9, 1e-6, 1e4])
def test_the_noise_stays_positive_definite_at_extreme_steps(elapsed_s):
    (position, both), (_, velocity) = WALKING.along_axis(elapsed_s)[1]
    assert position > 0 and velocity > 0 and both**2 < position * velocity
