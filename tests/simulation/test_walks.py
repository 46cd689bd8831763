import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.simulation.gait import JOINTS, Body
from crbtrack.simulation.walks import Walk, random_walk, walk_through

TWO_ROOMS = shapely.union_all([shapely.box(0, 0, 5, 5), shapely.box(4, 4, 7, 4.6), shapely.box(6, 0, 11, 5)])
FLOORS = [
    shapely.box(0, 0, 12, 8).difference(shapely.box(3, 2, 9, 6)),
    shapely.Polygon([(0, 0), (20, 0), (20, 3), (3, 3), (3, 15), (0, 15)]),
    shapely.box(0, 0, 0.5, 0.5),
    TWO_ROOMS,
]


@given(st.sampled_from(FLOORS), st.integers(0, 10_000))
def test_a_random_walk_stays_on_the_floor_and_never_jumps(floor, seed):
    walk = random_walk(floor, 60, seed, start_s=100)
    assert walk.span_s == (100, 160)
    assert floor.buffer(0.02).covers(shapely.LineString(walk.xy_m))
    assert np.hypot(*np.diff(walk.xy_m, axis=0).T).max() / 0.05 < 1.6


def test_a_random_walk_finds_a_narrow_door_and_pauses():
    walk = random_walk(TWO_ROOMS, 600, 1)
    assert 0.25 < np.mean(walk.xy_m[:, 0] < 5.5) < 0.75
    assert 0.05 < np.mean(walk.motion(walk.time_s)[1] < 0.05) < 0.3


def test_waypoints_are_reached_on_time_and_a_sparse_walk_faces_each_leg():
    walk = walk_through([(0, 0), (10, 0), (10, 5)], speed_m_s=[2, 1], pauses_s=[0, 4, 0])
    np.testing.assert_allclose(walk.at([2.5, 7, 11.5]), [(5, 0), (10, 0), (10, 2.5)], atol=1e-3)
    assert np.isnan(walk.at(15)).all()
    sparse = Walk(np.array([0, 10, 20]), np.array([(0, 0), (10, 0), (10, 20)]))
    np.testing.assert_allclose(sparse.motion([9, 11]), [(9, 12), (1, 2), (0, np.pi / 2)], atol=1e-6)


def test_limbs_swing_with_the_distance_walked_and_keep_their_length():
    body, times = Body(1.8, step_m=0.75), np.linspace(2, 8, 601)
    joints = dict(
        zip(JOINTS, body.joints(walk_through([(0, 0), (0, 20)], 1.5), times).swapaxes(0, 1), strict=True)
    )
    lead = joints["left_ankle"][:, 1] - joints["right_ankle"][:, 1]
    np.testing.assert_allclose(lead[100:], lead[:-100], atol=1e-3)  # two steps take one second
    assert lead.max() == pytest.approx(0.75, abs=0.08)
    assert np.corrcoef(lead, joints["left_hand"][:, 1] - joints["right_hand"][:, 1])[0, 1] < -0.8
    np.testing.assert_allclose(np.linalg.norm(joints["left_knee"] - joints["left_hip"], axis=1), 0.45)
    assert 1.6 < joints["head"][:, 2].min() < joints["head"][:, 2].max() < 1.72


@pytest.mark.parametrize("times", [[0], [0, 0], [1, 0], [0, np.nan]])
def test_a_walk_needs_rising_times(times):
    with pytest.raises(InputError, match="A walk needs"):
        Walk(np.array(times), np.zeros((len(times), 2)))
