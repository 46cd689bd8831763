"""Floors that lie side by side. The radio is simulated."""

import numpy as np
import pytest
import shapely

from building import house
from crbtrack.running.locating import locate


def wings(folder, z_m=0.0, walls=house.WALLS):
    """The house's ground floor, with each room as a floor of its own."""
    text = house.site_text().split("[[floor]]")[0]
    for id_, left, level_m in (("west", 0, 0.0), ("east", 6, z_m)):
        text += f'[[floor]]\nid = "{id_}"\nz_m = {level_m}\npolygon_m = {house.box(left, 0, left + 6, 6)}\n'
    text += "".join(f'[[wall]]\nfloor = "west"\nline_m = {line}\nloss_db = 6.0\n' for line in walls)
    anchors = (f'[[anchor]]\nid = "a{n}"\nposition_m = {list(at)}\n' for n, at in enumerate(house.PLACES[:4]))
    return house.site(folder, text + "".join(anchors))


@pytest.mark.parametrize(
    ("z_m", "walls", "open_y"),
    [
        (0.0, house.WALLS, [(4.5, 5.5)]),
        (0.9, [[[3, 3], [6, 3]]], [(0, 6)]),
        (0.0, [[[5.8, 0], [5.8, 6]]], []),
        (3.0, [], []),
    ],
)
def test_the_border_is_open_where_no_wall_runs_along_it(tmp_path, z_m, walls, open_y):
    stairs = wings(tmp_path, z_m, walls).sheet.stairs
    assert [one.polygon.bounds[1::2] for one in stairs] == open_y


def test_a_tag_is_followed_into_the_other_wing(tmp_path):
    feet = house.route((3, 3, 0, 8), (*house.DOOR, 0), (9, 3, 0, 10))
    heard = house.hear(feet, 25, sigma=1.5)
    found = list(locate(wings(tmp_path), heard[heard.anchor < 4]))[2:]
    true = feet(np.array([at.time_s for at in found]))
    assert shapely.intersects_xy([at.region for at in found], *true[:, :2].T).mean() > 0.9
    floors = np.array([at.floor for at in found])
    assert set(floors[true[:, 0] < 4]) == {"west"} and set(floors[true[:, 0] > 8]) == {"east"}


def test_a_camera_beside_a_split_level_is_on_the_floor_under_it(tmp_path):
    sheet = wings(tmp_path, 0.9).sheet
    assert [sheet.storey_under((x, 5, 2.6)) for x in (5.5, 6.5)] == [0, 1]
