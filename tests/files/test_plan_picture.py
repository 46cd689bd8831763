"""A floor plan's picture, and the maps that lie on it."""

import numpy as np
import pytest
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from crbtrack import Camera, Location, load_site
from crbtrack.io.floor_plot import draw_site, floor_panels
from crbtrack.io.plan_picture import read_plan
from crbtrack.io.site_editor import SiteEditor, camera_keys
from crbtrack.io.video import Frame
from crbtrack.running.render import draw_view
from crbtrack.running.render_marks import Palette
from crbtrack.running.render_plan import GROUND, FloorPlan
from crbtrack.running.steps import Step

PAPER = np.full((40, 80), 255, np.uint8)
PAPER[:10, :20] = 0  # from x = -2 to 3 m, and y = 6.5 to 9 m
SITE = """
anchor = [{id = "low", position_m = [9, 1, 2]}, {id = "high", position_m = [9, 1, 5]}]
wall = [{floor = "up", line_m = [[6, 0], [6, 8]], loss_db = 3}]
zone = [{id = "$5 shop$", floor = "up", polygon_m = [[6, 0], [10, 0], [10, 8], [6, 8]]}]
[[floor]]
id = "down"
polygon_m = [[0, 0], [10, 0], [10, 8], [0, 8]]
picture = "plan.png"
picture_m = [-2, -1, 18, 9]
[[floor]]
id = "up"
z_m = 3
polygon_m = [[0, 0], [10, 0], [10, 8], [0, 8]]
"""


@pytest.fixture
def site(tmp_path):
    Image.fromarray(PAPER).save(tmp_path / "plan.png")
    (tmp_path / "site.toml").write_text(SITE)
    editor = SiteEditor(tmp_path / "site.toml")
    editor.set_entry("camera", "c", camera_keys(Camera.looking_at((0, 4, 5.5), (5, 4, 4), (160, 120), 80)))
    return editor.save()


@pytest.mark.parametrize("kind", ["turned.jpg", "clear.png", "deep.png", "bits.tif", "print.jpg", "few.gif"])
def test_a_picture_is_read_upright_and_on_white(tmp_path, kind):
    paper, exif = Image.fromarray(PAPER), Image.Exif()
    exif[0x0112] = 6  # the orientation: turn it clockwise to show it
    image = {
        "turned.jpg": paper.rotate(90, expand=True),
        "clear.png": Image.fromarray(np.dstack([0 * PAPER, 255 - PAPER])),
        "deep.png": Image.fromarray(np.where(PAPER, 65535, 900).astype(np.uint16)),
        "bits.tif": paper.convert("1"),
        "print.jpg": paper.convert("CMYK"),
        "few.gif": paper.convert("P"),
    }[kind]
    image.save(tmp_path / kind, **({"exif": exif} if kind == "turned.jpg" else {}))
    read, size_px = read_plan(tmp_path / kind, 40)
    assert size_px == (80, 40) and np.array_equal(np.asarray(read).mean(axis=2) > 128, PAPER[::2, ::2] > 0)


def test_each_storeys_panel_has_its_own_picture_walls_and_names(site):
    canvas = FigureCanvasAgg(Figure((4, 6)))
    panels = floor_panels(canvas.figure, site)
    for axes, own in panels:
        draw_site(axes, own, footprints=False)
        axes.imshow(np.ones((2, 2)), "gray", extent=(0, 10, 0, 8), vmin=0, vmax=1)  # an opaque heat map
    canvas.draw()
    image = np.asarray(canvas.buffer_rgba())[::-1, :, 0]
    places_m = [(2, 7), (4, 7), (2, 6), (6, 2)]
    dark = [
        [image[v, u] < 200 for u, v in axes.transData.transform(places_m).astype(int)] for axes, _ in panels
    ]
    assert dark == [[True, False, False, False], [False, False, False, True]]
    names = [{text.get_text() for text in axes.texts} - {""} for axes, _ in panels]
    assert names == [{"low"}, {"high", "c", "$5 shop$"}]


def test_a_missing_picture_gives_one_warning_and_stops_nothing(site, tmp_path, caplog):
    (tmp_path / "plan.png").unlink()
    draw_site(Figure().subplots(), load_site(tmp_path / "site.toml").on_floor("down"))
    FloorPlan(site, ["c"], (320, 180))
    assert len(caplog.messages) == 1 and "plan.png" in caplog.messages[0]


def standing(x_m, floor):
    return Location(0, "t", (x_m, 4), shapely.Point(x_m, 4).buffer(0.5), floor)


def test_a_frame_shows_no_region_behind_a_wall_or_on_another_storey(site):
    frames = {"c": Frame(1, 0, np.zeros((120, 160, 3), np.uint8))}
    places = [standing(4, "up"), standing(8, "up"), standing(4, "down")]
    drawn = [draw_view(site, "c", Step(0, frames, [], [at]), 1, Palette()).any() for at in places]
    assert drawn == [True, False, False]


def test_the_videos_plan_has_a_panel_for_each_storey_with_the_picture_in_its_place(site):
    def drawn(*locations):
        return FloorPlan(site, ["c"], (300, 600)).draw(0, locations, Palette()).astype(int)

    empty = drawn()
    rows = [np.flatnonzero((drawn(standing(4, id_)) != empty).any(axis=(1, 2))) for id_ in ("up", "down")]
    assert rows[0].max() < 300 < rows[1].min()
    # The lower panel's middle is (5, 4) m, and 10 m fill all but its margins: 26 px a metre.
    inked, right, below = (
        empty[450 - round(26.3 * (y - 4)), 150 + round(26.3 * (x - 5))]
        for x, y in [(2.8, 6.7), (3.2, 6.7), (2.8, 6.3)]
    )
    assert (inked > right + 30).all() and (right == below).all() and (right > GROUND).all()
