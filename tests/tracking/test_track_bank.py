"""The track bank and its smoother, against filterpy and against the enumeration of every path."""

import itertools

import numpy as np
import pytest
from filterpy.common import van_loan_discretization
from filterpy.kalman import ExtendedKalmanFilter, KalmanFilter, rts_smoother, update

from crbtrack.fusion.camera_bias import CameraBias
from crbtrack.fusion.extraction import Posterior
from crbtrack.fusion.registration import Registration
from crbtrack.fusion.smoother import Round, Smoother, step_back
from crbtrack.fusion.track_bank import HEIGHT, MOTION, OFFSETS, InCamera, TrackBank
from crbtrack.geometry.person import person_box
from crbtrack.radio.motion import AGILE
from tracking.stage import FRONT, site_with

CAMERA, ROW, NOISE = FRONT["front"], np.array([0]), np.diag([1.0, 2.0, 4.0])


def pose(state):
    """The model's centre and height, moved by the first camera's offsets, which are in metres."""
    x, y, w, h = person_box(CAMERA, state[:2], state[HEIGHT])
    return np.array([x + w / 2, y + h / 2, h]) + h / state[HEIGHT] * state[OFFSETS : OFFSETS + 3]


def pose_jacobian(state):
    """As in the bank, a change of place does not change the scale of the offsets."""
    level, steps = np.where(np.arange(len(state)) < OFFSETS, state, 0), 1e-5 * np.eye(len(state))
    return np.column_stack([(pose(level + step) - pose(level - step)) / 2e-5 for step in steps])


def true_pose(time_s, start_m=(4.0, 3.0)):
    return pose(np.array([*np.add(start_m, (1.2 * time_s, 0.4 * time_s)), 0, 0, 1.8, 0, 0, 0]))


def bank_of(*places_m, cameras=FRONT):
    bank = TrackBank(cameras)
    bank.predict(0.0)
    for xy_m in places_m:
        bank.targets[bank.add(np.array(xy_m), 0.0)].seen_last_by = "front"
    return bank


def assert_same_gaussian(mean, covariance, expected_mean, expected_covariance, sigmas):
    scale = np.sqrt(np.diag(expected_covariance))
    assert np.abs((mean - expected_mean) / scale).max() < sigmas
    assert np.abs((covariance - expected_covariance) / np.outer(scale, scale)).max() < sigmas


@pytest.mark.parametrize("elapsed_s", [0.03, 0.5, 6.0])
def test_the_motion_is_an_ornstein_uhlenbeck_velocity(elapsed_s):
    memory_s, speed_m_s = AGILE.heading_memory_s, AGILE.speed_m_s
    drift, kicks = np.kron([[0, 1], [0, -1 / memory_s]], np.eye(2)), np.eye(4, 2, -2) * speed_m_s
    expected = van_loan_discretization(drift, kicks / np.sqrt(memory_s), elapsed_s)
    for found, wanted in zip(TrackBank(FRONT).motion(elapsed_s), expected, strict=True):
        assert np.allclose(found[MOTION, MOTION], wanted, rtol=1e-4, atol=1e-12)


def test_each_target_follows_an_extended_kalman_filter_of_its_own():
    starts_m, rng = [(4.0, 3.0), (8.0, 6.0)], np.random.default_rng(0)
    bank, filters, time_s = bank_of(*np.add(starts_m, 0.2)), [], 0.0
    for mean, covariance in zip(bank.mean, bank.covariance, strict=True):
        filters.append(ekf := ExtendedKalmanFilter(bank.size, 3))
        ekf.x, ekf.P = mean.copy(), covariance.copy()
    for elapsed_s in rng.uniform(0.03, 0.3, 20):
        time_s += elapsed_s
        poses = np.array([true_pose(time_s, start) for start in starts_m]) + rng.normal(0, 1, (2, 3))
        bank.predict(time_s)
        bank.measure("front", np.arange(2), poses, np.array([NOISE, NOISE]), time_s)
        for row, ekf in enumerate(filters):
            ekf.F, ekf.Q = bank.motion(elapsed_s)
            ekf.predict()
            ekf.update(poses[row], pose_jacobian, pose, NOISE)
            assert_same_gaussian(bank.mean[row], bank.covariance[row], ekf.x, ekf.P, 0.02)


def followed_for_a_second():
    bank = bank_of((4.0, 3.0))
    for time_s in np.arange(1, 11) / 10:
        bank.predict(time_s)
        bank.measure("front", ROW, true_pose(time_s)[None], NOISE[None], time_s)
    return bank


def test_a_late_measurement_does_what_a_timely_one_would_have():
    bank, late_s, measured = followed_for_a_second(), 0.3, true_pose(1.05) + np.array([3, -1, 2])
    bank.predict(1.05)
    ekf = ExtendedKalmanFilter(bank.size, 3)
    ekf.x, ekf.P, (ekf.F, ekf.Q) = bank.mean[0].copy(), bank.covariance[0].copy(), bank.motion(late_s)
    ekf.update(measured, pose_jacobian, pose, NOISE)
    ekf.predict()
    bank.predict(1.05 + late_s)
    bank.measure("front", ROW, measured[None], NOISE[None], 1.05)
    assert bank.time_s == 1.05 + late_s
    assert_same_gaussian(bank.mean[0], bank.covariance[0], ekf.x, ekf.P, 0.02)


def test_a_late_measurement_leaves_a_walker_where_a_timely_one_would():
    late, timely, measured = followed_for_a_second(), followed_for_a_second(), true_pose(1.1)[None]
    for bank, taken_s in ((late, 1.4), (timely, 1.1)):
        bank.predict(taken_s)
        bank.measure("front", ROW, measured, NOISE[None], 1.1)
        bank.predict(1.4)
    assert np.abs(late.mean[0, :2] - timely.mean[0, :2]).max() < 0.05  # they walk 0.38 m meanwhile
    assert np.trace(late.covariance[0, :2, :2]) >= 0.9 * np.trace(timely.covariance[0, :2, :2])


def test_a_state_does_not_grow_with_the_sites_cameras():
    few, many = ({f"c{n}": CAMERA for n in range(count)} for count in (4, 64))
    bank = bank_of((4.0, 3.0), cameras=many)
    for number, camera in enumerate(many):
        bank.predict(time_s := number / 20)
        bank.targets[0].cameras[camera] = InCamera()
        bank.measure(camera, ROW, true_pose(time_s)[None], NOISE[None], time_s)
    assert bank.mean.shape == bank_of((4.0, 3.0), cameras=few).mean.shape
    assert np.hypot(*bank.mean[0, :2] - (4 + 1.2 * time_s, 3 + 0.4 * time_s)) < 0.3


def test_step_back_is_the_rauch_tung_striebel_smoother():
    rng, kalman = np.random.default_rng(0), KalmanFilter(4, 2)
    kalman.H, (kalman.F, kalman.Q) = np.eye(2, 4), AGILE.on_floor(0.3)
    runs = [kalman.batch_filter(rng.normal(0, 1, (12, 2, 1)).cumsum(axis=0))[:2] for _ in range(3)]
    expected = [kalman.rts_smoother(*run)[:2] for run in runs]
    means, covariances = np.array([run[0][..., 0] for run in runs]), np.array([run[1] for run in runs])
    later = means[:, -1], covariances[:, -1]
    for step in reversed(range(11)):
        later = step_back(means[:, step], covariances[:, step], kalman.F, kalman.Q, *later)
        assert np.allclose(later[0], [one[0][step, :, 0] for one in expected])
        assert np.allclose(later[1], [one[1][step] for one in expected])


def registered():
    registration = Registration()
    registration["front"] = CameraBias("front", np.array([7.0, 4.0]))
    return registration


def test_the_smoother_gives_the_places_that_filterpy_does():
    rng, bank, smoother = np.random.default_rng(1), bank_of((4.0, 3.0)), Smoother(site_with())
    mean, covariance, time_s, steps = bank.mean[0].copy(), bank.covariance[0].copy(), 0.0, []
    sees, noise = np.eye(2, bank.size), 0.3**2 * np.eye(2)
    for number, elapsed_s in enumerate(rng.uniform(0.05, 0.3, 20).round(3)):
        time_s += elapsed_s
        transition, process = bank.motion(elapsed_s)
        mean, covariance = transition @ mean, transition @ covariance @ transition.T + process
        bank.predict(time_s)
        if not 8 < number < 13:
            measured = rng.normal((4 + 1.2 * time_s, 3), 0.3)
            mean, covariance = update(mean, covariance, measured, noise, sees)
            bank.update(ROW, sees[None], measured - bank.mean[:, :2], noise[None])
        steps.append((mean, covariance, transition, process))
        worn = Posterior("ann", [bank.targets[0].id], np.array([0.0, 1.0]), None)
        smoother.note(Round(time_s, [worn], [np.diag(worn.weights)], np.zeros((1, 1))))
        smoother.keep(time_s, ["front"], bank, registered())
    means, covariances, transitions, processes = map(np.array, zip(*steps, strict=True))
    # filterpy's function takes each step's motion from that step to the next.
    expected = rts_smoother(means, covariances, np.roll(transitions, -1, 0), np.roll(processes, -1, 0))[0]
    assert np.allclose([at.xy_m for _, (at,) in smoother.results(0.95)], expected[:, :2], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_backward_pass_sums_over_every_path_of_a_tag_between_targets(seed):
    rng, bank, smoother = (
        np.random.default_rng(seed),
        bank_of((4.0, 3.0), (7, 3), (10, 3)),
        Smoother(site_with()),
    )
    for target in bank.targets:
        target.cameras["front"], target.existence = InCamera(is_seen=True), 6.0
    moves, likelihoods = rng.dirichlet(np.ones(3), (5, 3)) + np.eye(3), rng.uniform(0.1, 1, (5, 3))
    weights, ids = np.array([0, 0.5, 0.3, 0.2]), [target.id for target in bank.targets]
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    chances = weights[1 + paths[:, 0]]
    for step, both in enumerate(moves * likelihoods[:, None]):
        chances = chances * both[paths[:, step], paths[:, step + 1]]
        joint = weights[:, None] * np.pad(both, (1, 0))
        joint /= joint.sum()
        weights = joint.sum(axis=0)
        bank.predict(step / 10)
        smoother.note(Round(bank.time_s, [Posterior("ann", ids, weights, None)], [joint], np.zeros((1, 1))))
        smoother.keep(bank.time_s, ["front"], bank, registered())
    expected = np.tensordot(chances / chances.sum(), paths[:, 1:, None] == np.arange(3), 1)
    tracks = [track for (track,), _ in smoother.results(0.95)]
    assert np.allclose([track.confidence for track in tracks], expected.max(axis=1), atol=1e-6)
    assert np.allclose([track.xy_m for track in tracks], bank.mean[expected.argmax(axis=1), :2])
