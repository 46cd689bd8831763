import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from crbtrack import Camera, Site
from crbtrack.geometry.building import Building, Floor, Wall
from crbtrack.geometry.obstacles import Obstacles

SQUARE = shapely.box(-6, -6, 6, 6)
TWO_FLOORS = Floor("ground", SQUARE), Floor("first", SQUARE, z_m=3.0, loss_db=12.0)
seeds = given(st.integers(0, 10**6))
no_deadline = settings(deadline=None, max_examples=40)  # the first call may compile


def at_height(xy, z=1.0):
    return np.column_stack([xy, np.full(len(xy), z)])


def crossed_by_shapely(line, points, sources):
    segments = shapely.linestrings(np.stack([line[:-1], line[1:]], axis=1))
    return [[shapely.intersects(segments, shapely.LineString([p, s])).sum() for s in sources] for p in points]


@no_deadline
@seeds
def test_losses_agree_with_shapely(seed):
    rng = np.random.default_rng(seed)
    line, points, sources = (rng.uniform(-5, 5, (count, 2)) for count in (5, 70, 2))
    obstacles = Obstacles([Floor(None, SQUARE)], [Wall(tuple(line), loss_db=3.0)])
    found = obstacles.loss_db(at_height(points), at_height(sources, 2.5))
    assert (found / 3).tolist() == crossed_by_shapely(line, points, sources)


@no_deadline
@seeds
def test_a_camera_sees_the_places_with_no_wall_between(seed):
    rng = np.random.default_rng(seed)
    line, points, eye = (rng.uniform(-5, 5, (count, 2)) for count in (4, 50, 1))
    camera = Camera.looking_at([*eye[0], 3], [*eye[0], 0], (640, 480), 90)
    site = Site(SQUARE, cameras={"c": camera}, building=Building((Wall(tuple(line), 3.0),)))
    expected = np.ravel(crossed_by_shapely(line, points, eye)) == 0
    assert site.view("c").is_clear(points).tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_among_many_short_walls_the_far_ones_still_hide_what_is_behind_them(seed):
    rng = np.random.default_rng(seed)
    ends = rng.uniform(-5, 5, (60, 1, 2)) + rng.uniform(-0.4, 0.4, (60, 2, 2))
    points, camera = rng.uniform(-6, 6, (500, 2)), Camera.looking_at([0, 0, 3], [0, 0, 0], (640, 480), 90)
    building = Building(tuple(Wall(tuple(line), 3.0) for line in ends))
    rays = shapely.linestrings(np.stack([points, 0 * points], axis=1))
    expected = ~shapely.intersects(rays, shapely.multilinestrings(ends))
    view = Site(SQUARE, cameras={"c": camera}, building=building).view("c")
    assert view.is_clear(points).tolist() == expected.tolist()


def test_no_path_slips_through_a_corner():
    obstacles = Obstacles([Floor(None, SQUARE)], [Wall(((0, 2), (2, 2), (2, 0)), 1.0)])
    assert obstacles.loss_db(at_height([[1, 1]]), at_height([[3, 3]])) == 1


@pytest.mark.parametrize(("floor", "x", "loss_db"), [("ground", -3, 16), ("ground", 3, 12), ("first", 3, 16)])
def test_a_path_between_storeys_meets_each_ones_walls_on_its_own_part(floor, x, loss_db):
    obstacles = Obstacles(TWO_FLOORS, [Wall(((x, -6), (x, 6)), 4.0, floor=floor)])
    assert obstacles.loss_db(at_height([[-5, 0]], 1), at_height([[5, 0]], 5)) == loss_db


def test_a_gallery_weakens_only_the_paths_through_it():
    obstacles = Obstacles([TWO_FLOORS[0], Floor("gallery", shapely.box(2, -6, 6, 6), 3.0, 12.0)], [])
    assert obstacles.loss_db(at_height([[-5, 0], [5, 0]]), at_height([[3, 0]], 5)).tolist() == [[0], [12]]


def test_a_camera_calibrated_a_little_behind_its_wall_still_sees_its_room():
    camera = Camera.looking_at([-0.15, 0, 2.6], [4, 0, 0.5], (640, 480), 90)
    walls = Wall(((0, -6), (0, 6)), 4.0), Wall(((3, -6), (3, 6)), 4.0)
    view = Site(SQUARE, cameras={"c": camera}, building=Building(walls)).view("c")
    assert view.is_clear([[2, 1], [4, 0], [-2, 0]]).tolist() == [True, False, False]


def test_a_view_upstairs_projects_as_the_camera_does():
    camera = Camera.looking_at([-5, -5, 5.6], [0, 0, 3.5], (640, 480), 90)
    site = Site(cameras={"c": camera}, building=Building(floors=TWO_FLOORS))
    (x, y), view = site.sheet.place([1, 0], 1), site.view("c")
    assert view.floor == "first"
    assert view.project([x, y, 1.7]) == pytest.approx(camera.project([1, 0, 4.7]))
    assert site.on_floor("first").cameras["c"].project([1, 0, 0]) == pytest.approx(camera.project([1, 0, 3]))
    assert view.is_clear([[x, y], [1, 0]]).tolist() == [True, False]
    assert not site.on_floor("ground").cameras
