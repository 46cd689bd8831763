"""Readings that do not fit the site as it is written. They are simulated here, with no library model."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy.stats import logistic

from crbtrack.io.live.intake import Intake
from crbtrack.io.live.messages import json_reports
from crbtrack.io.readings_file import write_readings
from crbtrack.io.site_editor import save_site
from crbtrack.radio.anchors import Anchor
from crbtrack.radio.noise import Density
from crbtrack.radio.readings import Positions, Readings
from crbtrack.running.locating import locate
from crbtrack.site import Site
from crbtrack_calibration.radio.fitting import calibrate_radio
from crbtrack_calibration.radio.samples import Walk
from espresense import messages, shadowing

UWB = {"kind": "range", "sigma": 0.1}
BLE = {"kind": "rss", "sigma": 4.0, "rss_at_1m_dbm": -59.0, "path_loss_exponent": 2.5}
SIX = [(x, y, 2.5) for x in (0.3, 6.0, 11.7) for y in (0.3, 8.7)]
TWELVE = [(x, y, 2.5) for x in (0.3, 4.0, 8.0, 11.7) for y in (0.3, 4.5, 8.7)]
FLOOR = shapely.box(0, 0, 12, 9)


def hall(places, *kinds, floor=FLOOR):
    """The anchors take the kinds in turn."""
    return Site(floor, tuple(Anchor(f"a{n}", at, **kinds[n % len(kinds)]) for n, at in enumerate(places)))


def stroll(time_s):
    return np.column_stack([6 + 4.4 * np.cos(time_s / 4.5), 4.5 + 3 * np.sin(time_s / 3.5)])


def through(points, times_s):
    return lambda time_s: np.column_stack([np.interp(time_s, times_s, axis) for axis in np.transpose(points)])


def measure(site, path, until_s, every_s=0.5, seed=0):
    """Times, and noisy values (times, anchors) of a tag that is worn 1 m up."""
    times = np.arange(0, until_s + 1e-9, every_s)
    tag, columns = np.column_stack([path(times), np.ones(len(times))]), []
    noise = np.random.default_rng(seed).standard_normal((len(site.anchors), len(times)))
    for anchor, z in zip(site.anchors, noise, strict=True):
        away = tag - anchor.position_m
        exact = np.linalg.norm(away, axis=1)
        if anchor.kind == "rss":
            exact = anchor.rss_at_1m_dbm - 10 * anchor.path_loss_exponent * np.log10(exact)
        elif anchor.kind == "aoa":
            exact = np.degrees(np.arctan2(away[:, 1], away[:, 0]))
        columns.append(exact + anchor.sigma * z)
    values = np.transpose(columns)
    return times, values - values[:, :1] * (site.anchors[0].kind == "tdoa")


def table(times, values):
    row, anchor = np.nonzero(np.isfinite(values))
    return Readings.of(times[row], "tag", anchor=anchor, value=values[row, anchor])


def judge(found, path, from_s=3, until_s=np.inf):
    """The share of seconds with a position, the share of those whose region holds the tag, and their RMSE."""
    due = [at for at in found if from_s <= at.time_s <= until_s]
    if not (given := [at for at in due if not at.region.is_empty]):
        return 0 / len(due), np.nan, np.nan
    true = path(np.array([at.time_s for at in given]))
    held = shapely.intersects_xy([at.region for at in given], *true.T)
    squared = ((true - [at.xy_m for at in given]) ** 2).sum(axis=1)
    return len(given) / len(due), held.mean(), np.sqrt(squared.mean())


def named(caplog, words):
    return sorted(re.findall(rf"Anchor '(\w+)' {words}", caplog.text))


@pytest.mark.parametrize(("places", "kind", "within_m"), [(SIX, UWB, 0.15), (TWELVE, BLE, 1.5)])
def test_nothing_is_said_of_a_sound_site(caplog, places, kind, within_m):
    site = hall(places, kind)
    answered, held, error_m = judge(locate(site, table(*measure(site, stroll, 40))), stroll)
    assert answered == 1 and held >= 0.9 and error_m < within_m and not caplog.text


def spoilt(fault, site, times, values):
    """What anchor 1 reads with this fault. If swapped, anchor 4 reads the other way round."""
    values = values.copy()
    if fault == "swapped":
        values[:, [1, 4]] = values[:, [4, 1]]
    elif fault == "moved":
        moved = replace(site, anchors=(replace(site.anchors[1], position_m=(2.5, 6.5, 2.5)),))
        values[:, 1] = measure(moved, stroll, times[-1], times[1])[1][:, 0]
    else:
        values[:, 1] = {"stuck": 0.5, "negative": -values[:, 1], "loud": values[:, 1] + 18}[fault]
    return values


@pytest.mark.parametrize("fault", ["stuck", "negative", "loud", "moved", "swapped"])
def test_a_faulty_anchor_is_left_out_named_once_and_taken_back(caplog, fault):
    site, within_m = (hall(TWELVE, BLE), 1.6) if fault == "loud" else (hall(SIX, UWB), 0.2)
    times, values = measure(site, stroll, 75)
    values = np.where(((times > 5) & (times < 22))[:, None], spoilt(fault, site, times, values), values)
    found, faulty = list(locate(site, table(times, values))), ["a1", "a4"] if fault == "swapped" else ["a1"]
    answered, held, error_m = judge(found, stroll, 6, 25)
    assert answered >= 0.9 and held >= 0.85 and error_m < within_m
    assert named(caplog, "disagrees") == named(caplog, "agrees") == faulty


def test_an_anchor_that_has_recovered_counts_again():
    """In the end only it tells the two sides of the line through the other three apart."""
    site = hall([(0, 4.5, 2.5), (6, 0, 2.5), (6, 4.5, 2.5), (12, 4.5, 2.5), (6, 9, 2.5)], UWB)
    path = through([(3, 7), (9, 7), (4, 4.5), (8, 2)], [0, 25, 50, 56])
    times, values = measure(site, path, 56)
    values[times < 12, 1], values[times > 30, 4] = 0.5, np.nan
    *_, last = locate(site, table(times, values))
    assert last.region.contains(shapely.Point(8, 2)) and not last.region.contains(shapely.Point(8, 7))


@pytest.mark.parametrize(
    ("kinds", "error", "within_m"),
    [
        ([UWB, BLE, UWB], 3.0, 0.2),
        ([{"kind": "tdoa", "sigma": 0.1}], 1.0, 0.25),
        ([{"kind": "aoa", "sigma": 3.0}], 70.0, 0.4),
        ([UWB | {"noise": Density(logistic.pdf)}], 3.0, 0.2),
    ],
    ids=["mixed", "tdoa", "aoa", "own-law"],
)
def test_every_kind_of_anchor_can_be_left_out(caplog, kinds, error, within_m):
    site = hall([*SIX, (0.3, 4.5, 2.5), (11.7, 4.5, 2.5)], *kinds)
    results = []
    for seed in range(3):  # the 18 seconds of one run say little of the coverage
        times, values = measure(site, stroll, 20, seed=seed)
        values[:, 3] += error
        caplog.clear()
        results.append(judge(locate(site, table(times, values)), stroll))
        assert named(caplog, "disagrees") == ["a3"]
    answered, held, error_m = np.transpose(results)
    assert answered.min() == 1 and held.mean() >= 0.85 and error_m.max() < within_m


def test_a_tag_outside_the_area_has_no_position_until_it_returns(caplog):
    site, path = hall(SIX, UWB), through([(7, 4), (17, 5), (17, 3), (5, 5)], [0, 8, 16, 26])
    found = list(locate(site, table(*measure(site, path, 26))))
    assert judge(found, path, 6, 18)[0] == 0 and caplog.text.count("outside the area") == 1
    answered, held, _ = judge(found, path, 22)
    assert answered == 1 and held >= 0.8 and not named(caplog, "disagrees")


def run(cli, folder, site, readings):
    save_site(site, folder / "site.toml")
    write_readings(folder / "readings.csv", readings, site)
    return cli("locate", folder / "site.toml", folder / "readings.csv", "--out", folder / "at.csv")


@pytest.mark.parametrize(
    ("unit_m", "datum_m", "cause"), [(0.3048, 0, "ranges were in feet"), (1, 6, "measure from the floor")]
)
def test_another_unit_or_datum_gives_no_position_and_the_cause(cli, tmp_path, unit_m, datum_m, cause):
    times, values = measure(hall(SIX, UWB), stroll, 15)
    outcome = run(
        cli, tmp_path, hall(np.add(SIX, [0, 0, datum_m]).tolist(), UWB), table(times, values / unit_m)
    )
    rows = list(csv.DictReader((tmp_path / "at.csv").read_text().splitlines()))
    assert outcome.status == 0 and outcome.err.count(cause) == 1
    assert [row["x_m"] + row["region_wkt"] for row in rows[5:]] == [""] * 11


@pytest.mark.parametrize(
    ("scale", "origin", "cause"),
    [((9e-6, 9e-6, 1), (4.89, 52.37, 0), "latitude"), ((1, 1, 1), (0, 0, 412), "above the sea")],
)
def test_latitudes_and_heights_above_the_sea_are_refused(cli, tmp_path, scale, origin, cause):
    floor = shapely.transform(FLOOR, lambda xy: xy * scale[:2] + origin[:2])
    site = hall((np.multiply(SIX, scale) + origin).tolist(), BLE, floor=floor)
    outcome = run(cli, tmp_path, site, table(*measure(hall(SIX, BLE), stroll, 3)))
    assert outcome.status == 2 and cause in outcome.err and not (tmp_path / "at.csv").exists()


@pytest.mark.parametrize("every_s", [15, 30])
def test_a_tag_that_is_seldom_heard_is_located_throughout(every_s):
    site, path = hall(TWELVE, BLE), through([(3, 6), (3, 6)], [0, 1])
    answered, held, error_m = judge(locate(site, table(*measure(site, path, 90, every_s))), path)
    assert answered == 1 and held >= 0.95 and error_m < 3


def test_a_weak_tag_is_followed_and_no_anchor_is_blamed(caplog):
    times, values = measure(site := hall(TWELVE, BLE), stroll, 30)
    answered, held, error_m = judge(locate(site, table(times, values - 12)), stroll)
    assert answered == 1 and held >= 0.9 and error_m < 1.5 and not caplog.text


def pausing(time_s):
    return through([(2, 2), (2, 2), (10, 7), (10, 7), (2, 7), (2, 7)], [0, 25, 32, 55, 61, 80])(time_s)


@pytest.mark.parametrize(
    ("places", "path", "options"),
    [
        (TWELVE, stroll, {}),
        (TWELVE, pausing, {}),
        (SIX, stroll, {"smooth": True}),
        (TWELVE, stroll, {"method": "paper"}),
    ],
    ids=["roaming", "pausing", "smoothed", "paper"],
)
def test_regions_from_espresense_4_hold_a_walker(caplog, places, path, options):
    intake = Intake(site := hall(places, BLE))
    for time_s, topic, payload in messages(site, path, 75):
        intake.offer(*json_reports(payload, topic), time_s)
    found = list(locate(site, intake.take(np.inf), **options))
    answered, held, _ = judge(found, path, 5, 74)
    assert answered == 1 and held >= 0.92 and not caplog.text
    if path is pausing:  # the whole floor would hold them too
        assert judge(found, path, 48, 55)[2] < 2 and found[53].region.area < 0.8 * FLOOR.area


def test_a_site_calibrated_slowly_beats_least_squares_at_any_speed():
    """Eight anchors at 10 Hz, with errors that last for metres."""
    places = [(x, y, z) for x in (0, 10) for y in (0, 8) for z in (0.4, 2.6)]
    site, lasting = (
        hall(places, UWB | {"sigma": 0.02}, floor=shapely.box(0, 0, 10, 8)),
        shadowing(8, 0.3, 1, 8),
    )

    def walk(points, speed_m_s, seed):
        times_s = np.cumsum([0, *np.hypot(*np.diff(points, axis=0).T)]) / speed_m_s
        times, values = measure(site, path := through(points, times_s), times_s[-1], 0.1, seed)
        return path, times, values + lasting(path(times))

    loop = [(2, 2), (4, 2), (4, 4), (2, 4), (2, 2)]
    path, times, values = walk(loop, 0.2, 1)
    truth = Positions.of(times, "tag", xy_m=path(times), sigma_m=np.full(len(times), np.nan))
    calibrated = calibrate_radio(site, [Walk(table(times, values), truth)]).site
    for points, speed_m_s in ((loop, 0.4), (loop * 2, 1.4)):
        path, times, values = walk(points, speed_m_s, 2)
        plain_m = np.sqrt(((site.solver.solve(values).xy_m - path(times))[20::10] ** 2).sum(axis=1).mean())
        answered, held, error_m = judge(locate(calibrated, table(times, values)), path, 2, times[-1])
        assert answered == 1 and held >= 0.9 and error_m < plain_m
