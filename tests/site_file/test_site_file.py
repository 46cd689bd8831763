import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.io.site_editor import SiteEditor, save_site
from crbtrack.io.site_file import load_site, parse_site
from crbtrack.radio.motion import Motion
from crbtrack.radio.noise import LosMixture, StudentT
from crbtrack.radio.radio_map import Grid, RadioMap
from radio_sites import RSS, room

TEXT = """# Our hall
[area]
polygon_m = [[0, 0], [20, 0], [20, 12], [0, 12]]

[tag]
height_m = 1.0  # on a belt

[radio]
kind = "range"
sigma = 0.5

[[anchor]]
id = "000101"
position_m = [0.0, 0.0, 2.5]

[[anchor]]
id = "b"
position_m = [20.0, 0.0, 2.5]
sigma = 2
"""


def test_anchors_take_the_defaults_that_they_do_not_override(tmp_path):
    (path := tmp_path / "site.toml").write_bytes(
        TEXT.replace("range", "Range").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert [(a.id, a.kind, a.sigma) for a in load_site(path).anchors] == [
        ("000101", "range", 0.5),
        ("b", "range", 2),
    ]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("sigma = 0.5", "sigam = 0.5", "[radio]: unknown key 'sigam'. Did you mean 'sigma'?"),
        ("[[anchor]]", "[[anchors]]", "Did you mean 'anchor'?"),
        (
            "position_m = [20",
            "position = [20",
            "[[anchor]] 2 (b): unknown key 'position'. Did you mean 'position_m'?",
        ),
        ("height_m = 1.0", "sigma = 1.0", "It belongs under [radio] or [[anchor]]."),
        ("[tag]", "[[tag]]", "must be written as [tag]"),
        ("[0.0, 0.0, 2.5]", "[0.0, 0.0]", "position_m takes [x, y, z]"),
        ("[0.0, 0.0, 2.5]", "[0,0, 0,0, 2,5]", "with a point in decimals"),
        ("sigma = 0.5", "sigma = 0,5", "line 10"),
        ("sigma = 0.5", 'sigma = "0.5 m"', "no quotes or unit"),
        ("sigma = 0.5", "sigma = nan", "[radio]: sigma"),
        ("sigma = 0.5", "sigma = -1", "greater than 0"),
        ('"000101"', "000101", "Put text in quotes."),
        ('"000101"', "101", "Put it in quotes."),
        ('"000101"', '"b"', "two [[anchor]] tables have the id 'b'"),
        ('"range"', '"uwb"', "'rss', 'range', 'tdoa' or 'aoa'"),
        ("[20, 0], [20, 12]", "[20, 12], [20, 0]", "List its corners in order."),
        ("# Our hall", "format_version = 2", "Upgrade"),
        ("# Our hall", 'format_version = "1"', "no quotes"),
        ("# Our hall", "[filter]\nradio_map = 'gone.npz'", "radio map is missing"),
    ],
)
def test_mistakes_are_named_with_their_place(tmp_path, old, new, words):
    with pytest.raises(InputError) as caught:
        parse_site(TEXT.replace(old, new), tmp_path / "site.toml")
    assert words in str(caught.value) and str(tmp_path.resolve()) in str(caught.value)


@given(st.integers(0, len(TEXT)), st.integers(0, 12), st.text('[]=",.\n019a{}-', max_size=4))
def test_a_damaged_file_loads_or_is_refused_cleanly(tmp_path_factory, start, length, insert):
    try:
        site = parse_site(
            TEXT[:start] + insert + TEXT[start + length :], tmp_path_factory.getbasetemp() / "s.toml"
        )
    except InputError as error:
        assert "s.toml" in str(error)
    else:
        assert all(np.isfinite(anchor.position_m).all() for anchor in site.anchors)


@pytest.fixture
def mapped(tmp_path):
    tables = np.random.default_rng(0).uniform(0.5, 1, (3, 40, 6)).astype(np.float32)
    radio_map = RadioMap(Grid((0.0, 0.0), 2.0, (5, 8)), *tables, StudentT(5.0), 0.3, 1.5, tables[0, :, 0])
    keys = RSS | {"noise": LosMixture(0.2, -2.0, 2.0), "persistent_share": 0.5}
    site = room(keys, radio_map=radio_map, region_scale=1.2, motion=Motion(0.3, 2.0), position_sigma_m=0.4)
    save_site(site, tmp_path / "site.toml")
    return site, tmp_path / "site.toml"


def test_a_saved_site_loads_as_it_was(mapped):
    site, path = mapped
    loaded = load_site(path)
    for name in ("anchors", "motion", "region_scale", "position_sigma_m"):
        assert getattr(loaded, name) == getattr(site, name)
    for name, value in vars(site.radio_map).items():
        assert np.all(getattr(loaded.radio_map, name) == value)


def test_the_map_goes_along_to_another_folder(mapped, tmp_path):
    site, path = mapped
    SiteEditor(path).save(tmp_path / "copy" / "new.toml")
    (tmp_path / "site-radio-map.npz").unlink()
    (tmp_path / "copy").rename(tmp_path / "moved")
    assert (load_site(tmp_path / "moved" / "new.toml").radio_map.offset == site.radio_map.offset).all()


def test_a_moved_or_new_anchor_gets_the_plain_model(mapped, caplog):
    site, path = mapped
    editor = SiteEditor(path)
    editor.set_entry("anchor", "a1", {"position_m": [3, 3, 2]})
    editor.set_entry("anchor", "extra", {"position_m": [4, 4, 2]})
    radio_map = editor.save().radio_map
    assert (radio_map.offset[:, [1, 6]] == 0).all() and (radio_map.unmapped[:, [1, 6]] == 1).all()
    assert (radio_map.offset[:, 2] == site.radio_map.offset[:, 2]).all() and "'a1' has moved" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        {"format_version": 2},
        {"cell_m": 0.0},
        {"noise": "other"},
        {"anchor": np.array([{}], object)},
        "cut",
        "pickle",
    ],
    ids=str,
)
def test_a_broken_map_is_refused_by_name(mapped, change):
    file = mapped[1].with_name("site-radio-map.npz")
    if isinstance(change, dict):
        np.savez(file, **dict(np.load(file)) | change)
    else:
        file.write_bytes(file.read_bytes()[:500] if change == "cut" else pickle.dumps({}))
    with pytest.raises(InputError, match=r"site-radio-map\.npz: not a radio map"):
        load_site(mapped[1])


def test_a_map_cannot_be_kept_for_fewer_anchors(mapped):
    with pytest.raises(InputError, match="other anchors"):
        replace(mapped[0], anchors=mapped[0].anchors[:3])


def test_editing_keeps_comments_and_never_writes_what_would_not_load(tmp_path):
    (path := tmp_path / "site.toml").write_text(TEXT)
    editor = SiteEditor(path)
    editor.set("tag", {"height_m": 1.2})
    assert editor.save().tag_height_m == 1.2
    saved = path.read_text()
    assert "# Our hall" in saved and "# on a belt" in saved and "format_version = 1" in saved
    editor.set("radio", {"sigma": -1.0})
    with pytest.raises(InputError):
        editor.save()
    assert path.read_text() == saved


def test_new_keys_do_not_part_a_comment_from_the_table_below_it(tmp_path):
    (path := tmp_path / "site.toml").write_text(TEXT.replace("[[anchor]]", "# By a door\n[[anchor]]"))
    editor = SiteEditor(path)
    editor.set("radio", {"bias_m": 0.1, "sigma": None})
    editor.set_entry("anchor", "000101", {"bias_m": 0.2})
    editor.set_entry("anchor", "000101", {"sigma": 0.3})
    editor.save()
    assert "bias_m = 0.1\n\n# By a door\n[[anchor]]" in path.read_text()
    assert "sigma = 0.3\n\n# By a door\n[[anchor]]" in path.read_text()
