"""The page for tracing a site, in a real browser."""

import json
import tomllib

import numpy as np
import pytest
import shapely
import tomlkit
from PIL import Image

from calibration_cameras.browser import CONTROL
from crbtrack.errors import InputError
from crbtrack.io.site_file import load_site, parse_site

ODD_ID = '</script><b>"Küche" \\ #1 $&'
KEPT = """\
# Measured on Monday.
anchor = [{id = "a1", position_m = [1, 1, 2.5], rss_at_1m_dbm = -47.25}, {id = "a2", position_m = [9, 1, 2]}]

[area]  # the hall
polygon_m = [
    [0, 0],  # by the door
    [10, 0], [10, 8], [0, 8],
]

[radio]
kind = "tdoa"
reference = "a1"

# The partition.
[[wall]]
line_m = [[5, 0], [5, 4]]  # taped
loss_db = 4.375

[[camera]]
id = '''
[[wall]] # </script>'''
size_px = [640, 480]

[[source]]
tag = "id"
x = "x"
y = "y"
unit = "mm"
[source.where]
type = "fix"
"""


@pytest.fixture
def opened(cli, browser, tmp_path):
    def make(*pictures):
        page, site = tmp_path / "page.html", tmp_path / "site.toml"
        done = cli("calibrate", "trace", *pictures, "--site", site, "--out", page)
        assert done.status == 0, done.err
        browser.open(page)

    return make


@pytest.fixture
def saved(cli, browser, tmp_path):
    def merge():
        (tmp_path / "saved.json").write_text(browser.download("site-traced-*.json"), "utf-8")
        done = cli("calibrate", "merge", tmp_path / "site.toml", tmp_path / "saved.json")
        assert done.status == 0, done.err
        merge.report = done.out
        return load_site(tmp_path / "site.toml")

    return merge


def trace(browser, tool, *places_m):
    browser.click(f"#{tool}")
    for place_m in places_m:
        browser.click(browser.on_plan(*place_m))
    browser.press("Enter")


def place_picture(browser, size_px, origin_px, px_per_m):
    """Clicks the ends of 10 m in the picture, and then its origin."""

    def click(u, v):
        left, bottom, right, top = browser.value("page.floor.values.picture_m")
        browser.click(
            browser.on_plan(left + u / size_px[0] * (right - left), top - v / size_px[1] * (top - bottom))
        )

    click(*origin_px)
    click(origin_px[0] + 10 * px_per_m, origin_px[1])
    browser.type("10,0")
    click(*origin_px)


def test_two_pictures_of_different_scales_become_one_building(opened, saved, browser, tmp_path):
    (tmp_path / "plans").mkdir()
    Image.new("L", (280, 200)).save(tmp_path / "plans" / "ground.png")
    Image.new("L", (160, 130)).save(tmp_path / "first.png")
    opened(tmp_path / "plans" / "ground.png", tmp_path / "first.png")
    place_picture(browser, (280, 200), (40, 180), 20)
    trace(browser, "outline", (0, 0), (10, 8))
    trace(browser, "hole", (7, 1), (8, 2))
    trace(browser, "wall", (4, 0.06), (4.07, 5), (9.95, 5.06))  # a shaky hand
    trace(browser, "door", (6, 5), (7, 5))
    trace(browser, "zone", (0, 0), (4, 5))
    browser.type(ODD_ID)
    browser.click("#storeys :nth-child(2)")
    place_picture(browser, (160, 130), (50, 100), 10)
    trace(browser, "outline", (0, 0), (10, 8))
    browser.click("#anchor")
    browser.click(browser.on_plan(3, 6))
    browser.type("000101", then="Tab")
    browser.type("2,5")
    browser.type("3.2", into="[name^=Level]")
    trace(browser, "stairs", (0, 0), (2, 3))
    browser.click("#wall")
    browser.click("[name=See-through]")
    trace(browser, "wall", (5, 0), (5, 8))

    site = saved()
    (ground, first), (bent, rest, glass) = site.floors, site.building.walls
    assert browser.dialogs == [] and [(one.id, one.z_m) for one in site.floors] == [
        ("ground", 0),
        ("first", 3.2),
    ]
    assert ground.picture.path == tmp_path / "plans" / "ground.png"
    assert ground.picture.bounds_m == pytest.approx((-2, -1, 12, 9), abs=0.02)
    assert first.picture.bounds_m == pytest.approx((-5, -3, 11, 10), abs=0.02)
    assert ground.polygon.area == pytest.approx(79, abs=0.1) and first.polygon.equals(
        shapely.Polygon(ground.polygon.exterior)
    )
    assert np.array([*bent.line_m, *rest.line_m]) == pytest.approx(
        np.array([(4, 0), (4, 5), (6, 5), (7, 5), (10, 5)]), abs=0.02
    )
    (x, y), (corner_x, corner_y), _ = bent.line_m
    assert (y, corner_x, rest.line_m[1]) == (0, x, (ground.polygon.bounds[2], corner_y))  # no gap, and square
    assert (bent.floor, bent.loss_db, bent.transparent, glass.floor, glass.transparent) == (
        "ground",
        3,
        False,
        "first",
        True,
    )
    assert [(zone.id, zone.floor) for zone in site.building.zones] == [(ODD_ID, "ground")]
    assert site.building.stairs[0].floors == ("ground", "first")
    assert site.anchors[0].id == "000101" and site.anchors[0].position_m == pytest.approx(
        (3, 6, 5.7), abs=0.02
    )


def test_editing_a_site_changes_only_what_was_edited(opened, saved, browser, tmp_path):
    (tmp_path / "site.toml").write_text(KEPT)
    opened()
    browser.mouse("Wheel", browser.on_plan(5, 4), deltaX=0, deltaY=200)
    browser.drag(browser.on_plan(5, 4), browser.on_plan(5.04, 7.95))
    browser.click(browser.on_plan(1, 1))
    browser.type("a2", into="[name=Id]")
    assert "another anchor is called" in browser.value("hint.textContent")
    browser.type("b1", into="[name=Id]")
    for place_m in ((9, 1), (5, 2)):
        browser.click(browser.on_plan(*place_m))
        browser.press("Delete")
    browser.press("z", CONTROL)

    text, expected = saved().origin.text, tomllib.loads(KEPT) | {"format_version": 1}
    expected["anchor"] = [expected["anchor"][0] | {"id": "b1"}]
    expected["radio"]["reference"], expected["wall"][0]["line_m"] = "b1", [[5, 0], [5, 8]]
    assert tomllib.loads(text) == expected
    changed = [line.split()[0] for line in KEPT.splitlines() if line not in text.splitlines()]
    assert changed == ["anchor", "reference", "line_m"] and "[5, 8]]  # taped" in text

    browser.click("#add")
    trace(browser, "outline", (0, 0), (10, 8))
    browser.type("3", into="[name^=Level]")
    site = saved()
    assert [floor.z_m for floor in site.floors] == [0, 3] and site.building.walls[0].floor == "ground"
    assert "# the hall" in site.origin.text and "# by the door" in site.origin.text


def test_an_old_page_keeps_a_newer_calibration(opened, saved, browser, tmp_path):
    (path := tmp_path / "site.toml").write_text(KEPT)
    opened()
    browser.drag(browser.on_plan(5, 4), browser.on_plan(5, 6))
    browser.click(browser.on_plan(1, 1))
    browser.type("2", into="[name^=Height]")
    trace(browser, "wall", (2, 3), (2, 6))
    path.write_text(KEPT.replace("4.375", "6.5").replace("[1, 1, 2.5]", "[1, 2, 2.5], sigma = 7"))
    site = saved()
    moved, added = site.building.walls
    assert moved.loss_db == 6.5 and moved.line_m[1] == pytest.approx((5, 6), abs=0.02) and added.loss_db == 3
    assert (site.anchors[0].sigma, site.anchors[0].position_m) == (7, (1, 2, 2.5))
    assert "Not merged: position_m of anchor 'a1' is [1, 1, 2] on the page" in saved.report

    path.write_text(path.read_text().replace("loss_db = 3", "loss_db = 3.75"))
    browser.click("#select")
    browser.drag(browser.on_plan(2, 6), browser.on_plan(2, 7))
    _, added = saved().building.walls
    assert added.loss_db == 3.75 and added.line_m[1] == pytest.approx((2, 7), abs=0.02)


def test_work_outlives_the_page_and_is_carried_onto_a_newer_file(opened, saved, browser, tmp_path):
    (tmp_path / "site.toml").write_text(KEPT)
    opened()
    trace(browser, "zone", (0, 0), (5, 4))
    browser.click("#select")
    browser.drag(browser.on_plan(9, 1), browser.on_plan(9, 6))
    browser.open(tmp_path / "page.html")
    assert browser.dialogs == ["beforeunload"] and browser.value("work.items.at(-1).title") == "zone"

    (tmp_path / "site.toml").write_text(
        KEPT.replace("4.375", "6.5").replace("[9, 1, 2]", "[9, 1, 2], sigma = 7")
    )
    opened()
    site = saved()
    assert (
        site.building.zones[0].polygon.equals(shapely.box(0, 0, 5, 4))
        and site.building.walls[0].loss_db == 6.5
    )
    assert site.anchors[1].sigma == 7 and site.anchors[1].position_m == pytest.approx((9, 6, 2), abs=0.02)


def random_items(rng):
    """On a coarse grid, so that shapes often touch, cross and miss each other."""

    def box(most_m):
        corner = rng.integers(0, 9, 2)
        return np.array(shapely.box(*corner, *corner + rng.integers(1, most_m, 2)).exterior.coords[:-1])

    shapes = {"polygon_m": rng.integers(0, 9, (rng.integers(3, 6), 2)).tolist()}
    extra = [
        ("floor", {"id": "b", "z_m": int(rng.choice([0, 1, 3])), "polygon_m": box(5).tolist()}),
        ("floor", {"id": "b", "z_m": 3, **shapes}),
        (
            "floor",
            {
                "id": "b",
                "z_m": 3,
                "polygon_m": [[0, 0], [9, 0], [9, 9], [0, 9]],
                "holes_m": [(box(3) + shift).tolist() for shift in (0.5, 0.25)],
            },
        ),
        ("zone", {"id": "z", "polygon_m": box(3).tolist()}),
        ("wall", {"line_m": rng.uniform(-1, 7, (2, 2)).tolist(), "loss_db": 1}),
        ("stairs", {"floors": ["a", "top"], "polygon_m": (box(3) + rng.uniform(0, 1, 2)).tolist()}),
    ][rng.integers(6)]
    outline = [[0, 0], [6, 0], [6, 3], [3, 3], [3, 6], [0, 6]]
    floors = [("floor", {"id": id_, "z_m": z_m, "polygon_m": outline}) for id_, z_m in (("a", 0), ("top", 9))]
    return [
        {"title": title, "values": values, "on": values["id"] if title == "floor" else "a"}
        for title, values in (*floors, extra)
    ]


def test_the_page_refuses_what_the_loader_refuses(opened, browser, tmp_path):
    (tmp_path / "site.toml").write_text(KEPT)
    opened()
    rng = np.random.default_rng(0)
    verdicts = browser.value(
        f"{json.dumps([random_items(rng) for _ in range(200)])}.map((items) => "
        "[Object.values(tablesOf(items)), "
        "[...problemsOf(items, SITE.limits)].some(({ isDoubt }) => !isDoubt)])"
    )
    for tables, is_refused in verdicts:
        text = "".join(f"[[{title}]]\n{tomlkit.dumps(values)}" for title, values in tables)
        try:
            assert parse_site(text, tmp_path) and not is_refused, text
        except InputError:
            assert is_refused, text
    assert 50 < sum(is_refused for _, is_refused in verdicts) < 150


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("plan.png", b"%PDF-1.7", "plan.png: a PDF or a vector drawing is not a picture. Export"),
        ("plan.jpg", b"\xff\xd8\xff", "plan.jpg: the picture cannot be read: it is damaged"),
        ("plan.png", b"", "plan.png: the picture cannot be read"),
        ("other.toml", b"", "Give a site file as --site"),
    ],
)
def test_what_is_no_picture_is_named(cli, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    done = cli(
        "calibrate", "trace", tmp_path / name, "--site", tmp_path / "s.toml", "--out", tmp_path / "p.html"
    )
    assert done.status == 2 and message in done.err and not (tmp_path / "p.html").exists()


def test_renaming_a_floor_that_a_source_names_is_flagged(opened, browser, tmp_path):
    text = KEPT.replace("[area]", '[[floor]]\nid = "hall"')
    (tmp_path / "site.toml").write_text(
        text.replace("unit =", 'floor = "map"\nfloors = {m1 = "hall"}\nunit =')
    )
    opened()
    assert browser.value("problems.textContent") == ""
    browser.type("lobby", into="#storey [name=Id]")
    assert "A [[source]] names the floor “hall”" in browser.value("problems.textContent")


def test_a_merge_that_cannot_be_made_changes_nothing(cli, tmp_path):
    (site := tmp_path / "site.toml").write_text(KEPT)
    zone = ["zone", {"id": "far", "polygon_m": [[50, 50], [60, 50], [60, 60]]}]
    saved = {"format_version": 1, "site": "site.toml", "versions": [{}, {"new": zone}]}
    for text, words in ((json.dumps(saved), "wholly off its floor"), (KEPT, "not a file that was saved")):
        (tmp_path / "saved.json").write_text(text)
        done = cli("calibrate", "merge", site, tmp_path / "saved.json")
        assert done.status == 2 and words in done.err and site.read_text() == KEPT
