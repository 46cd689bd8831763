import numpy as np
import pytest
import shapely

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box
from crbtrack.simulation.backdrop import Occluder
from crbtrack.simulation.figures import Walker
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import Walk, random_walk
from crbtrack.site import Site

PLAIN = Camera.looking_at((6, -1, 2.5), (6, 5, 1), (320, 240), 80)


def site_with(camera=PLAIN):
    return Site(shapely.box(0, 0, 12, 9), cameras={"c": camera})


def standing(x, y):
    return Walker(Walk(np.array([0, 9]), np.array([(x, y), (x, y)])))


@pytest.mark.parametrize(("dist", "lens"), [([], "pinhole"), ([-0.3, 0.1, 0, 0], "pinhole"), ([], "fisheye")])
def test_a_label_is_round_the_drawn_pixels_and_where_geometry_expects(dist, lens):
    camera = Camera(PLAIN.size_px, PLAIN.K, PLAIN.R, PLAIN.T_m, dist, lens)
    empty, _ = Scene(site_with(camera), {}, noise=0).render("c", 0)
    scene = Scene(site_with(camera), {"p": Walker(random_walk(shapely.box(2, 4, 10, 8), 20, 3))}, noise=0)
    ratios = []
    for shot in scene.film("c", 1, 20):
        box, visible, xy_m = shot.labels["p"]
        rows, columns = np.nonzero((shot.image != empty).any(axis=2))
        drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert drawn == pytest.approx((box.x, box.y, box.x + box.w, box.y + box.h), abs=3)
        assert visible == pytest.approx(1)
        expected = person_box(camera, xy_m)
        assert box.centre == pytest.approx(expected[:2] + expected[2:] / 2, abs=0.12 * box.h)
        ratios.append(box.size / expected[2:])
    assert np.mean(ratios, axis=0) == pytest.approx((1, 1), abs=0.2)


def test_nearer_people_and_blocks_hide_those_behind():
    walkers = {
        "near": standing(6, 3),
        "far": standing(6, 4),
        "behind": standing(3, 6),
        "before": standing(3.8, 4),
    }
    walkers["unseen"] = standing(6, -5)
    _, labels = Scene(site_with(), walkers, [Occluder((2.5, 5, 4.5, 5.3))]).render("c", 1)
    visible = {name: label.visible for name, label in labels.items()}
    assert 0.05 < visible.pop("far") < 0.7
    assert visible == pytest.approx({"near": 1, "before": 1, "behind": 0})


def test_noise_and_light():
    scene = Scene(site_with(), {}, noise=3, light=lambda time_s: 1 if time_s < 5 else 0.5)
    first, second, dim, again = (scene.render("c", time_s)[0].astype(float) for time_s in (1, 2, 6, 1))
    assert (first - second).std() == pytest.approx(3 * np.sqrt(2), rel=0.05)
    assert dim.mean() == pytest.approx(first.mean() / 2, rel=0.01)
    np.testing.assert_array_equal(first, again)
