import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.io.site_editor import SiteEditor, save_site
from crbtrack.io.site_file import load_site, parse_site

TEXT = """[radio]
kind = "rss"

[[anchor]]
id = "a"
position_m = [0, 0, 2]

[[source]]
preset = "pozyx"
origin_m = [1, 2]

[[source]]
topic = "lab/{node}/+"
each = "seen"
where = { "state.ok" = true, count = { min = 2 } }
tag = ["uuid", "minor"]
anchor = "{node}"
value = "rssi[0]"
unit = "dBm"
window_s = 2
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("anchor = ", "ancor = ", "[[source]] 2: unknown key 'ancor'. Did you mean 'anchor'?"),
        ('"pozyx"', '"posyx"', "[[source]] 1: there is no preset 'posyx'. Did you mean 'pozyx'?"),
        ("min =", "mim =", "where.count: unknown key 'mim'. Did you mean 'min'?"),
        ('"state.ok"', "state.ok", "A path with dots in it goes in quotes."),
        ("min = 2", 'min = "2"', "min takes a number"),
        ("= true", "= [[1]]", "or a list of those"),
        ('anchor = "{node}"', 'anchor = "{nod}"', "anchor: {nod} is not a level of its topic. Did you mean"),
        ('"lab/{node}/+"', '["lab/{node}", "lab"]', "{node} is not a level of its topic"),
        ("lab/{node}", "lab-{node}", "{name} are whole levels"),
        ("/+", "/{node}", "the same name"),
        ("rssi[0]", "rssi[*]", "give its path as each"),
        ('unit = "dBm"', "", "unit is missing. Choose from: dBm, m,"),
        ('"dBm"', '"cm"', "its unit is cm, but the anchors' kind is rss"),
        ("origin_m = [1, 2]", 'unit = "deg"', "unit cannot be 'deg'. Choose from: m, cm, mm, ft."),
        ("origin_m = [1, 2]", 'time_unit = "min"', "Choose from: s, ms, us, ns."),
        ("origin_m = [1, 2]", 'value = "rss"', "a source gives one kind"),
        ("origin_m = [1, 2]", 'y = ""', "y is missing"),
        ("[1, 2]", "[1, 2, 3]", "origin_m takes [x, y]"),
        ('preset = "pozyx"\norigin_m = [1, 2]', "", "it needs a preset, or"),
        ("window_s = 2", "window_s = 2000", "from 0 to 120"),
        ('kind = "rss"', 'preset = "minew"', "It belongs under [[source]]."),
        ("position_m", "x = 1\nposition_m", "unknown key 'x'. Choose from"),
    ],
)
def test_mistakes_are_named_with_their_place(tmp_path, old, new, words):
    with pytest.raises(InputError) as caught:
        parse_site(TEXT.replace(old, new), tmp_path / "site.toml")
    assert words in str(caught.value) and str(caught.value).startswith(str(tmp_path / "site.toml"))


@pytest.mark.parametrize(
    "heading", ["[area]", "[tag]", "[filter]", "[mounting]", "[[wall]]", "[[asset]]", "[[camera]]"]
)
def test_no_table_takes_an_unknown_key(tmp_path, heading):
    with pytest.raises(InputError, match=r"unknown key 'colour'\. (Did you mean|Choose from)"):
        parse_site(f"{heading}\ncolour = 1", tmp_path / "site.toml")


@given(st.integers(60, len(TEXT)), st.integers(0, 6), st.text("[]{}$@#+/.'0a", max_size=3))
def test_a_damaged_source_loads_or_is_refused_cleanly(tmp_path_factory, start, length, insert):
    path = tmp_path_factory.getbasetemp() / "s.toml"
    try:
        assert parse_site(TEXT[:start] + insert + TEXT[start + length :], path).sources
    except InputError as error:
        assert "s.toml" in str(error)


def test_sources_survive_editing_and_saving(tmp_path):
    (path := tmp_path / "site.toml").write_text(TEXT)
    sources, editor = load_site(path).sources, SiteEditor(path)
    editor.set_entry("anchor", "b", {"position_m": [5, 0, 2]})
    save_site(editor.save(), tmp_path / "copy.toml")
    assert load_site(tmp_path / "copy.toml").sources == sources
    assert sources[0] == {"preset": "pozyx", "origin_m": (1, 2)} and sources[1]["where"]["count"] == {
        "min": 2
    }
