import pytest

import crbtrack
from building import house
from crbtrack.io.site_editor import SiteEditor, save_site

SQUARE = house.box(0, 0, 4, 4)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (f'[[floor]]\nid = "attic"\npolygon_m = {SQUARE}', "floors 'ground' and 'attic' overlap by 16 m2"),
        (
            f'[[floor]]\nid = "first"\nz_m = 9.0\npolygon_m = {SQUARE}',
            "two [[floor]] tables have the id 'first'",
        ),
        (f"[area]\npolygon_m = {SQUARE}", "both [area] and [[floor]]"),
        ('[[wall]]\nfloor = "first"\nline_m = [[6, 0], [6, 600]]\nloss_db = 4', "594 m off floor 'first'"),
        ("[[wall]]\nline_m = [[1, 0], [1, 2]]\nloss_db = 4", "[[wall]] 5: floor is missing"),
        ('[[wall]]\nfloor = "frist"\nline_m = [[1, 0], [1, 2]]\nloss_db = 4', "Did you mean 'first'?"),
        ('[[wall]]\nfloor = "first"\nline_m = [[1, 0], [1, 2]]\nlos_db = 4', "unknown key 'los_db'"),
        (
            f'[[zone]]\nid = "z"\nfloor = "first"\npolygon_m = {house.box(20, 0, 24, 4)}',
            "wholly off its floor",
        ),
        ('[[zone]]\nid = "z"\nfloor = "first"\npolygon_m = [[0, 0], [4, 4], [4, 0], [0, 4]]', "not a simple"),
        (f'[[zone]]\nname = "z"\npolygon_m = {SQUARE}', "unknown key 'name'"),
        (f'[[stairs]]\nfloors = ["first"]\npolygon_m = {SQUARE}', "two or more floors"),
        (f'[[stairs]]\nfloors = ["first", "roof"]\npolygon_m = {SQUARE}', "no floor 'roof'"),
        (
            f'[[stairs]]\nfloors = ["first", "ground"]\npolygon_m = {house.box(20, 0, 24, 4)}',
            "does not reach",
        ),
        ('[[camera]]\nid = "c"\nfloor = "roof"', "[[camera]] c: there is no floor 'roof'"),
        (f'[[floor]]\nid = "roof"\nz_m = 6.0\npolygon_m = {SQUARE}\npicture = "a.png"', "with picture_m"),
    ],
)
def test_a_mistake_is_named(tmp_path, more, message):
    with pytest.raises(crbtrack.InputError) as error:
        house.site(tmp_path, house.site_text() + more)
    assert "site.toml" in str(error.value) and message in str(error.value)


def test_one_floor_need_not_be_named_and_may_be_upstairs(tmp_path):
    text = (
        f'[[floor]]\nid = "3"\nz_m = 9.0\npolygon_m = {SQUARE}\n[[zone]]\nid = "007"\npolygon_m = {SQUARE}\n'
    )
    site = house.site(tmp_path, text + "[[wall]]\noutline = true\nloss_db = 9")
    assert site.building.zones[0].floor == site.building.walls[0].floor == "3"


def test_a_building_is_saved_whole(tmp_path):
    roof = f'[[floor]]\nid = "roof"\nz_m = 6.0\npolygon_m = {SQUARE}\n'
    roof += 'picture = "a.png"\npicture_m = [0, 0, 8, 6]\n'
    site = house.site(tmp_path, house.site_text() + roof)
    (tmp_path / "copy").mkdir()
    save_site(site, tmp_path / "copy" / "site.toml")
    copy = crbtrack.load_site(tmp_path / "copy" / "site.toml")
    assert copy.building == site.building and site.building.floors[2].loss_db == 12


@pytest.mark.parametrize("table", ["[area]", '[[floor]]\nid = "ground"'])
def test_a_site_saved_in_another_folder_still_finds_its_picture(tmp_path, table):
    keys = f'polygon_m = {house.box(0, 0, 4, 4)}\npicture = "plan.png"\npicture_m = [0, 0, 4, 4]\n'
    (tmp_path / "site.toml").write_text(f"{table}\n{keys}")
    SiteEditor(tmp_path / "site.toml").save(moved := tmp_path / "out" / "site.toml")
    assert crbtrack.load_site(moved).floors[0].picture.path == tmp_path / "plan.png"
