from dataclasses import replace

import numpy as np
import pytest
import shapely

from crbtrack.errors import InputError
from crbtrack.io.readings_file import read_readings, read_truth, write_readings, write_truth
from crbtrack.io.site_editor import save_site
from crbtrack.io.site_file import load_site
from crbtrack.radio.noise import LosMixture
from crbtrack.simulation.readings import Shadowing
from crbtrack_calibration.radio.fitting import calibrate_radio
from crbtrack_calibration.radio.report import describe
from crbtrack_calibration.radio.samples import Survey, Walk, read_walks
from radio_sites import RSS, UWB, room, score, walked


def blank(site):
    """What an installer knows."""
    unknown = {
        "sigma": None,
        "rss_at_1m_dbm": None,
        "path_loss_exponent": None,
        "bias_m": 0.0,
        "heading_deg": 0.0,
    }
    return replace(site, anchors=tuple(replace(anchor, **unknown) for anchor in site.anchors))


def varied(site, key, values):
    return replace(
        site, anchors=tuple(replace(a, **{key: v}) for a, v in zip(site.anchors, values, strict=True))
    )


def each(site, key):
    return np.array([getattr(anchor, key) for anchor in site.anchors])


@pytest.mark.parametrize(
    ("keys", "key", "values", "within"),
    [
        (RSS | {"sigma": 2.0}, "rss_at_1m_dbm", [-45, -50, -55, -48, -58, -52], 2.0),
        (UWB, "bias_m", [0, 0.3, -0.2, 2, 0.5, 0], 0.04),
        ({"kind": "tdoa", "sigma": 0.2}, "bias_m", [0, 0.3, -0.2, 2, 0.5, 0], 0.1),
        ({"kind": "aoa", "sigma": 4.0}, "heading_deg", [0, 90, 175, -170, -90, 30], 1.5),
    ],
    ids=["rss", "range", "tdoa", "aoa"],
)
def test_each_kind_gets_its_values_back_and_no_map_of_noise(keys, key, values, within):
    true = varied(room(keys), key, values)
    result = calibrate_radio(blank(true), [Walk(*walked(true, 120))])
    assert each(result.site, key) == pytest.approx(values, abs=within)
    assert each(result.site, "sigma") == pytest.approx(keys["sigma"], rel=0.3)
    assert each(result.site, "persistent_share").max() < (0.15)
    assert result.site.radio_map is None and not result.faults
    assert result.site.anchors[1].rate_hz == pytest.approx(2, rel=0.1)
    assert any("No anchor looks" in line for line in describe(result))


def test_blocked_ranges_get_a_lopsided_law():
    true = room(UWB | {"noise": LosMixture(0.2, 4.0, 3.0)})
    noise = calibrate_radio(blank(true), [Walk(*walked(true, 120))]).site.anchors[0].noise
    assert (noise.blocked_share, noise.blocked_bias) == pytest.approx((0.2, 4.0), rel=0.35)


@pytest.fixture(scope="module")
def half_mapped():
    """A hall with shadowing, walked only in its left third."""
    true, shadowing, left = (
        room(RSS | {"sigma": 1.5}, 36, 10),
        Shadowing(6, 4.0, 3.0),
        shapely.box(0, 0, 12, 10),
    )
    result = calibrate_radio(blank(true), [Walk(*walked(true, 300, area=left, shadowing=shadowing))])
    return true, shadowing, result.site


def test_a_map_helps_where_there_is_data(half_mapped):
    true, shadowing, site = half_mapped
    walk = walked(true, 80, 1, shapely.box(0, 0, 12, 10), shadowing=shadowing)
    error_m, held, _ = score(site, *walk)
    assert error_m < 0.7 * score(replace(site, radio_map=None), *walk)[0] and held >= 0.88
    assert site.anchors[0].persistent_share > 0.6 and 1 < site.anchors[0].correlation_m < 8


def test_away_from_its_data_a_map_gives_way_with_wider_regions(half_mapped):
    true, shadowing, site = half_mapped
    near, far = (walked(true, 80, 2, shapely.box(x, 0, x + 12, 10), shadowing=shadowing) for x in (0, 24))
    (_, _, near_m2), (_, held, far_m2) = score(site, *near), score(site, *far)
    assert far_m2 > 3 * near_m2 and held >= 0.8


def survey_of(site, repeats=1):
    xy = np.repeat([(x, y) for x in range(1, 16, 2) for y in range(1, 10, 2)], repeats, axis=0).astype(float)
    values = site.model.sample(xy, np.random.default_rng(0))
    return Survey(np.repeat(xy, 6, axis=0), np.tile(np.arange(6), len(xy)), values.ravel())


@pytest.mark.parametrize(("sigma", "repeats"), [(3.0, 10), (0.3, 1)], ids=["readings", "means"])
def test_a_survey_alone_gives_regions_that_hold(sigma, repeats):
    result = calibrate_radio(blank(room(RSS)), survey=survey_of(room(RSS | {"sigma": sigma}), repeats))
    assert each(result.site, "path_loss_exponent") == pytest.approx(2.5, abs=0.2)
    assert score(result.site, *walked(room(RSS), 40))[1] >= 0.9
    assert "not tried" in " ".join(describe(result))


def test_faulty_anchors_are_named():
    true = room(UWB)
    survey = survey_of(true, 2)
    survey.value[survey.anchor == 1] = 7.0
    places = [anchor.position_m for anchor in true.anchors]
    listed = varied(
        blank(true), "position_m", [*places[:2], places[3], places[2], (13.0, 1.0, 2.5), places[5]]
    )
    faults = calibrate_radio(listed, survey=Survey(*(column[survey.anchor != 0] for column in survey))).faults
    assert [fault.cause for fault in faults] == ["dead", "stuck", "swapped", "swapped", "misplaced"]
    assert faults[-1].better_m == pytest.approx((16, 0), abs=0.5)


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda xy: xy * 1000, "in metres"), (lambda xy: xy * 0 + 5, "too few places")],
    ids=["millimetres", "one-spot"],
)
def test_degenerate_truth_is_refused(change, words):
    readings, truth = walked(room(RSS), 20)
    with pytest.raises(InputError, match=words):
        calibrate_radio(blank(room(RSS)), [Walk(readings, replace(truth, xy_m=change(truth.xy_m)))])


@pytest.fixture
def files(tmp_path):
    true = room(RSS | {"sigma": 1.5})
    readings, truth = walked(true, 120, shadowing=Shadowing(6, 4.0, 4.0))
    save_site(blank(true), site := tmp_path / "site.toml")
    site.write_text(
        "# The east wing\n" + site.read_text().replace('"a0"', '"a0"  # by the door\nsigma = 99.0')
    )
    write_readings(tmp_path / "r.csv", readings, true)
    write_truth(tmp_path / "t.csv", truth)
    return site, tmp_path / "r.csv", tmp_path / "t.csv"


def test_the_command_stores_what_was_fitted_and_keeps_the_rest(cli, files, tmp_path):
    site, readings, truth = files
    before, out = site.read_text(), tmp_path / "other" / "fitted.toml"
    outcome = cli("calibrate", "radio", site, "--walk", readings, truth, "--out", out)
    assert outcome.status == 0 and "did not see" in outcome.out and site.read_text() == before
    assert {path.name for path in out.parent.iterdir()} == {
        "fitted.toml",
        "fitted-radio-map.npz",
        "fitted-radio.png",
    }
    assert "# The east wing" in out.read_text() and "# by the door" in out.read_text()
    fitted = calibrate_radio(load_site(site), read_walks(readings, truth, load_site(site))).site
    stored = load_site(out)
    assert stored.model.predict((3, 4)) == pytest.approx(fitted.model.predict((3, 4)), abs=0.02)
    assert stored.model.sigma == pytest.approx(fitted.model.sigma, rel=0.01)
    assert stored.radio_map.offset == pytest.approx(fitted.radio_map.offset, abs=0.01)


def test_files_that_do_not_belong_together_are_refused(cli, files):
    site, readings, truth = files
    path, before = read_truth(truth), site.read_text()
    for wrong, words in (
        (replace(path, time_s=path.time_s + 1e4), "one clock"),
        (replace(path, tags=("x",)), "no tag"),
    ):
        write_truth(truth, wrong)
        outcome = cli("calibrate", "radio", site, "--walk", readings, truth)
        assert outcome.status == 2 and words in outcome.err
    assert "--walk" in cli("calibrate", "radio", site).err and site.read_text() == before


def test_real_ble_regions_hold_at_half_the_papers_error(cli, real_data, tmp_path):
    hall, out = real_data / "radio" / "ble-hall", tmp_path / "site.toml"

    def pairs(part):
        found = sorted((hall / part).glob("*.readings.csv"))
        return [(path, path.with_name(path.name.replace("readings", "truth"))) for path in found]

    walks = [word for pair in pairs("calibration") for word in ("--walk", *pair)]
    assert (
        cli(
            "calibrate", "radio", hall / "site.toml", *walks, "--survey", hall / "survey.csv", "--out", out
        ).status
        == 0
    )
    site, (readings, truth) = load_site(out), pairs("test")[-1]
    walk = read_readings(readings, site), read_truth(truth)
    error_m, held, area_m2 = score(site, *walk)
    assert error_m < 0.65 * score(site, *walk, method="paper")[0] and held >= 0.9 and area_m2 < 40
