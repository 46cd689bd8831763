"""Walls and storeys. The readings come from shapely and the textbook formula, not from crbtrack's model."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
import shapely
from matplotlib.figure import Figure

from crbtrack import load_site
from crbtrack.geometry.camera import Camera
from crbtrack.io.site_editor import save_site
from crbtrack.io.site_file import parse_site
from crbtrack.io.writing import write_table
from crbtrack.radio.readings import Readings
from crbtrack_calibration.radio import map_fit
from crbtrack_calibration.radio.fitting import calibrate_radio
from crbtrack_calibration.radio.report import describe
from crbtrack_calibration.radio.samples import Survey
from crbtrack_calibration.radio.storing import save_calibration
from crbtrack_calibration.radio.walking import calibrate_walk

# Three rooms in a row on each of two storeys, with doors at y > 5. No path crosses the fifth wall.
WALLS = [(0, [[5, 0], [5, 5]]), (0, [[10, 0], [10, 5]]), (1, [[5, 0], [5, 5]]), (1, [[10, 0], [10, 5]])]
UNCROSSED = (0, [[14.9, 0], [14.9, 0.1]])
TRUE_DB, SLAB_DB, STOREY_M = [3.0, 6.0, 4.0, 5.0], 9.0, 3.0
ANCHORS = {
    f"{'gu'[storey]}{number}": (x, y, STOREY_M * storey + 2.4)
    for storey in (0, 1)
    for number, (x, y) in enumerate([(1.0, 1.0), (7.5, 5.5), (8.0, 0.5), (14.0, 2.0)])
}
TOUR = [(1, 1), (4, 1), (1, 5), (4, 3), (5, 5.6), (6, 1), (9, 1), (6, 4), (9, 3), (10, 5.6), (11, 1), (14, 5)]


def site_text(stated_db=9.0, slab_db=18.0, kind="rss", anchors=ANCHORS):
    outline = "polygon_m = [[0, 0], [15, 0], [15, 6], [0, 6]]"
    return "\n".join(
        [
            f'[radio]\nkind = "{kind}"',
            f'[[floor]]\nid = "f0"\n{outline}',
            f'[[floor]]\nid = "f1"\nz_m = 3.0\nloss_db = {slab_db}\n{outline}',
            '[[stairs]]\nfloors = ["f0", "f1"]\npolygon_m = [[0, 0], [2, 0], [2, 2], [0, 2]]',
            *(
                f'[[wall]]\nfloor = "f{storey}"\nline_m = {line}\nloss_db = {stated_db}  # a guess'
                for storey, line in [*WALLS, UNCROSSED]
            ),
            *(f'[[anchor]]\nid = "{id_}"\nposition_m = {list(at)}' for id_, at in anchors.items()),
        ]
    )


def heard(xy_m, storey, kind="rss", seed=0):
    """(points, anchors). A wall lengthens a range by 0.1 m for each dB."""
    rng, columns = np.random.default_rng(seed), []
    tags = np.column_stack([xy_m, STOREY_M * storey + 1.0 + 0 * xy_m[:, 0]])
    for anchor in np.array(list(ANCHORS.values())):
        paths = shapely.linestrings(np.stack([xy_m, 0 * xy_m + anchor[:2]], axis=1))
        loss_db = SLAB_DB * ((tags[:, 2] > STOREY_M) != (anchor[2] > STOREY_M))
        for (wall_storey, line), wall_db in zip(WALLS, TRUE_DB, strict=True):
            with np.errstate(divide="ignore"):
                z_m = anchor[2] + (tags[:, 2] - anchor[2]) * (line[0][0] - anchor[0]) / (
                    xy_m[:, 0] - anchor[0]
                )
            crosses = shapely.intersects(paths, shapely.LineString(line)) & ((z_m >= STOREY_M) == wall_storey)
            loss_db = loss_db + wall_db * crosses
        distance_m, noise = np.linalg.norm(tags - anchor, axis=1), rng.normal(size=len(tags))
        level = -50 - 22 * np.log10(distance_m) - loss_db + 2 * noise
        columns.append(level if kind == "rss" else distance_m + 0.3 + 0.1 * loss_db + 0.05 * noise)
    return np.transpose(columns)


def surveyed(site, kind="rss"):
    xy_m = np.random.default_rng(1).uniform((0.2, 0.2), (14.5, 5.8), (400, 2))
    storey = np.arange(len(xy_m)) % 2
    places, channels = site.sheet.place(xy_m, storey), np.arange(len(ANCHORS))
    return Survey(places.repeat(8, axis=0), np.tile(channels, len(xy_m)), heard(xy_m, storey, kind).ravel())


def toured(corners, rate_hz):
    along_s = np.append(0, np.cumsum(np.hypot(*np.diff(corners, axis=0).T)))
    time_s = np.arange(0, along_s[-1], 1 / rate_hz)
    return time_s, np.column_stack([np.interp(time_s, along_s, axis) for axis in np.transpose(corners)])


def losses_db(site):
    return [wall.loss_db for wall in site.building.walls[:4]] + [site.floors[1].loss_db]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(map_fit, "MOST_CELLS", 5000)
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())


def test_a_walk_up_the_stairs_gives_the_losses(cli, tmp_path):
    (path := tmp_path / "site.toml").write_text(site_text())
    time_s, xy_m = toured([*TOUR[::-1], *TOUR[1:]], 2)
    storey = (time_s > time_s[-1] / 2).astype(int)
    rows = zip(time_s, *xy_m.T, (f"f{one}" for one in storey), strict=True)
    write_table(tmp_path / "truth.csv", ["time_s", "x_m", "y_m", "floor"], rows)
    write_table(tmp_path / "heard.csv", ["time_s", *ANCHORS], np.column_stack([time_s, heard(xy_m, storey)]))
    done = cli("calibrate", "radio", path, "--walk", tmp_path / "heard.csv", tmp_path / "truth.csv")
    assert done.status == 0 and "CHECK" not in done.out and "slab under 'f1'" in done.out
    site = load_site(path)
    assert losses_db(site) == pytest.approx([*TRUE_DB, SLAB_DB], abs=0.8)
    assert site.building.walls[4].loss_db == pytest.approx(np.mean(TRUE_DB), abs=1.0)
    assert site.anchors[0].path_loss_exponent == pytest.approx(2.2, abs=0.25)
    assert site.motion.speed_m_s == pytest.approx(1.0, abs=0.15)  # no leap from storey to storey
    assert site.floors[0].loss_db == 0 and path.read_text().count("# a guess") == 5


@pytest.mark.parametrize("stated_db", [0.0, 9.0])
def test_the_losses_are_within_their_uncertainty_and_do_not_drift(tmp_path, stated_db):
    site = parse_site(site_text(stated_db, 2 * stated_db), tmp_path)
    first = calibrate_radio(site, survey=surveyed(site))
    sigma_db = first.losses.sigma_db[[0, 1, 2, 3, 6]]
    assert (np.abs(np.subtract(losses_db(first.site), [*TRUE_DB, SLAB_DB])) < 3 * sigma_db).all()
    assert sigma_db.max() < 0.5 and first.losses.sigma_db[4] > 2 * sigma_db.max() and not first.faults
    again = calibrate_radio(first.site, survey=surveyed(site))
    assert again.site.building == first.site.building and "stated ones stay" in " ".join(describe(again))


def test_a_wall_that_seems_to_amplify_loses_nothing(tmp_path):
    site = parse_site(site_text(), tmp_path)
    survey = surveyed(site)
    survey.value[(survey.xy_m[:, 0] > 5) & (survey.xy_m[:, 0] < 15) & (survey.anchor == 0)] += 8
    survey.value[(survey.xy_m[:, 0] < 5) & (survey.anchor > 0)] += 8
    assert losses_db(calibrate_radio(site, survey=survey).site)[0] == 0


def test_an_anchor_on_the_wrong_storey_is_put_right(tmp_path):
    site = parse_site(site_text(anchors=ANCHORS | {"u3": (14.0, 2.0, 2.4)}), tmp_path)
    result = calibrate_radio(site, survey=surveyed(site))
    (fault,) = result.faults
    assert fault.channel == 7 and "on floor 'f1'" in fault.message
    assert fault.better_m == pytest.approx((14, 2), abs=1)
    assert losses_db(result.site) == pytest.approx([*TRUE_DB, SLAB_DB], abs=0.8)


def test_ranges_through_walls_spoil_neither_bias_nor_sigma(tmp_path):
    site = parse_site(site_text(4.5, SLAB_DB, "range"), tmp_path)
    result = calibrate_radio(site, survey=surveyed(site, "range"))
    assert [anchor.bias_m for anchor in result.site.anchors] == pytest.approx([0.3] * 8, abs=0.08)
    assert result.noise.size == pytest.approx(0.05, abs=0.025)
    xy_m, radio_map = np.random.default_rng(2).uniform((0, 0), (14, 6), (100, 2)), result.site.radio_map
    errors_m = (
        result.site.model.predict(xy_m) + radio_map.offset[radio_map.cells(xy_m)] - heard(xy_m, 0, "range")
    )
    assert np.quantile(np.abs(errors_m), 0.9) < 0.2
    assert not result.faults and result.site.building == site.building


def test_each_loss_goes_to_its_own_table(tmp_path):
    anchors = "".join(
        f'[[anchor]]\nid = "{id_}"\nposition_m = {list(at)}\n' for id_, at in list(ANCHORS.items())[:4]
    )
    (path := tmp_path / "site.toml").write_text(
        "[area]\npolygon_m = [[0, 0], [15, 0], [15, 6], [0, 6]]\nholes_m = [[[2, 3], [2.1, 3], [2, 3.1]]]\n"
        '[radio]\nkind = "rss"\n[[wall]]\noutline = true\nloss_db = 0\n'
        "[[wall]]\nline_m = [[5, 0], [5, 5]]\nloss_db = 9\n"
        "[[wall]]\nline_m = [[12, 0], [12, 3]]\nblocks = true\n"
        f"[[wall]]\nline_m = [[10, 0], [10, 5]]\nloss_db = 9\n{anchors}"
    )
    xy_m = np.random.default_rng(1).uniform((0.2, 0.2), (14.5, 5.8), (300, 2))
    survey = Survey(xy_m.repeat(4, axis=0), np.tile(np.arange(4), 300), heard(xy_m, 0)[:, :4].ravel())
    save_calibration(result := calibrate_radio(load_site(path), survey=survey), path)
    walls = tomllib.loads(path.read_text())["wall"]
    assert [wall.get("loss_db") for wall in walls] == pytest.approx([0, 3, None, 6], abs=0.7)
    assert "through a wall with blocks = true" in " ".join(describe(result))


def test_a_camera_upstairs_calibrates_through_the_slab(tmp_path):
    camera = Camera.looking_at((7.5, 0.2, 5.7), (7.5, 3, 3), (640, 480), 90)
    site = replace(parse_site(site_text(4.5), tmp_path), cameras={"up": camera})
    time_s, xy_m = toured(np.random.default_rng(0).uniform((5.2, 0.5), (9.8, 5.8), (16, 2)), 4)
    channels = np.tile(np.arange(8), len(time_s))
    readings = Readings.of(time_s.repeat(8) + 1.5, "t", anchor=channels, value=heard(xy_m, 1).ravel())
    calibration, clocks = calibrate_walk(site, readings, {"up": [np.column_stack([time_s, xy_m])]}, 3)
    assert clocks["up"].offset_s == pytest.approx(1.5, abs=0.2)
    predicted = calibration.site.model.predict(site.sheet.place(xy_m, 1))
    assert np.abs((predicted - heard(xy_m, 1, seed=1)).mean(axis=0)).max() < 0.7
    assert calibration.site.floors[1].loss_db == pytest.approx(SLAB_DB, abs=3)


@pytest.fixture
def mapped(tmp_path):
    """A saved site whose map knows of a 6 dB shadow at x < 3 upstairs, and nothing of x > 7.5."""
    site = parse_site(site_text(), tmp_path)
    survey = surveyed(site)
    plan_m = site.sheet.plan(survey.xy_m)
    survey.value[(plan_m[:, 0] < 3) & (site.sheet.storeys(survey.xy_m) == 1)] -= 6
    survey = Survey(*(column[plan_m[:, 0] < 7.5] for column in survey))
    save_site(calibrate_radio(site, survey=survey).site, path := tmp_path / "site.toml")
    return path


def test_a_map_outlives_edits_to_the_building(mapped, caplog):
    def levels_db(floor, *places_m):
        site = load_site(mapped)
        xy_m = site.sheet.place(places_m, site.sheet.storey_of(floor))
        return (site.model.predict(xy_m) + site.radio_map.offset[site.radio_map.cells(xy_m)])[:, 4]

    site, before = load_site(mapped), levels_db("f1", (2, 3), (6.5, 2), (14, 1))
    assert not caplog.text
    walls = tuple(replace(wall, loss_db=wall.loss_db + 5) for wall in site.building.walls)
    edited = replace(site, building=site.building._replace(floors=site.floors[::-1], walls=walls))
    save_site(replace(edited, radio_map=None), mapped)
    mapped.write_text(mapped.read_text().replace("[filter]", '[filter]\nradio_map = "site-radio-map.npz"'))
    change_db = levels_db("f1", (2, 3), (6.5, 2), (14, 1)) - before
    assert change_db[:2] == pytest.approx(0, abs=1) and -10 <= change_db[2] < -5  # two walls, 5 dB more each
    assert "calibrate radio" in caplog.text
