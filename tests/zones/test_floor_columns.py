"""Floors in tables, in messages and in scores."""

import csv
import json
from pathlib import Path

import pytest

from crbtrack import InputError, read_readings
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.messages import Report
from crbtrack.io.readings_file import read_survey_rows, read_truth, write_truth


def saved(text, name="table.csv"):
    Path(name).write_text(text)
    return name


def test_a_floor_is_read_by_its_id_however_a_spreadsheet_left_it(house, caplog):
    cells = ["ground", "GROUND ", "01", "1", "1,0", ""]
    rows = "".join(f"{n};3;2;{cell}\n" for n, cell in enumerate(cells))
    truth = read_truth(saved(f"time_s;x_m;y_m;Floor\n{rows}"), house.site)
    assert truth.storey.tolist() == [0, 0, 1, 1, 1] and (truth.xy_m == [3, 2]).all()
    assert "1 with no floor" in caplog.text
    write_truth("again.csv", truth, house.site)
    assert Path("again.csv").read_text().splitlines()[-1] == "4.0,tag,3.0,2.0,01"


def test_a_height_gives_the_floor_under_it(house):
    # The upper floor is at 3 m and ends at x = 8, so the last point is high in the ground floor's end.
    points = [(3, -0.9), (3, 2.4), (3, 2.9), (3, 9), (8.2, 4), (11.5, 4)]
    rows = "".join(f"{n},a,{x},2,{z}\n" for n, (x, z) in enumerate(points))
    heard = read_readings(saved(f"time_s,tag,x_m,y_m,z_m\n{rows}"), house.site)
    assert heard.storey.tolist() == [0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,tag,x_m,y_m\n0,a,1,1\n", "the header lacks floor.*'ground' or '01'"),
        (
            "time_s,tag,x_m,y_m,floor\n0,a,1,1,01\n1,a,1,1,gruond\n",
            "line 3: floor is 'gruond'.*mean 'ground'",
        ),
    ],
)
def test_a_table_with_no_floor_or_a_wrong_one_is_refused(house, text, cause):
    with pytest.raises(InputError, match=cause):
        read_readings(saved(text), house.site)


def test_a_survey_is_placed_on_its_storeys(house, caplog):
    site = house('[radio]\nkind = "range"\nsigma = 1\n[[anchor]]\nid = "a"\nposition_m = [3, 2, 1]\n')
    xy_m, _, _ = read_survey_rows(saved("x_m,y_m,floor,a\n3,6,ground,4\n3,6,01,5\n"), site)
    assert site.sheet.world(xy_m, 1.0).tolist() == [[3, 6, 1], [3, 6, 4]] and not caplog.text


def companion(**more):
    return "espresense/companion/a/attributes", {"x": 3, "y": 2, "fixes": 4, "confidence": 50, **more}


def omlox(**more):
    position = {"coordinates": [3, 2, 1.0]}
    return "omlox/json/location_updates/local/a", {"provider_id": "a", "position": position, **more}


def pozyx(**more):
    return "tags", [{"tagId": "a", "success": True, "data": {"coordinates": {"x": 3000, "y": 2000, **more}}}]


def own(**more):
    return "readings", {"tag": "a", "x_m": 3, "y_m": 2, **more}


@pytest.mark.parametrize(
    ("source", "downstairs", "upstairs", "nowhere", "shown"),
    [
        (
            'preset = "espresense-companion"\nfloors = { "First Floor" = "ground" }',
            companion(best_scenario="First Floor", z=2.9),
            companion(best_scenario="MultiFloor", z=4),
            companion(best_scenario="Second Floor", z=1),
            '"best_scenario": "Second Floor"',
        ),
        ('preset = "omlox"\nfloors = { 0 = "ground" }', omlox(floor=0.0), omlox(floor=1), omlox(), "neither"),
        ('preset = "omlox"\nfloors = { "" = "ground" }', omlox(), omlox(floor=1), omlox(floor=2), "is not"),
        ('preset = "pozyx"', pozyx(z=1000), pozyx(z=4000), pozyx(z=None), "neither"),
        ("", own(floor="Ground"), own(z_m=4), own(), '"x_m": 3'),
    ],
)
def test_a_source_gives_the_floor_or_is_shown(house, caplog, source, downstairs, upstairs, nowhere, shown):
    site = house(f"[[source]]\n{source}\n" if source else "")
    messages = enumerate([downstairs, upstairs, nowhere, nowhere], 1_800_000_000)
    log = saved("".join(f"{at} {topic} {json.dumps(one)}\n" for at, (topic, one) in messages), "log.jsonl")
    heard = read_readings(log, site)
    assert heard.storey.tolist() == [0, 1] and (heard.xy_m == [3, 2]).all()
    assert "2 positions that match no floor" in caplog.text and shown in caplog.text


def test_a_source_cannot_translate_to_a_floor_that_the_site_lacks(house):
    with pytest.raises(InputError, match=r"\[\[source\]\] 1: floors: there is no floor 'grund'. Did you"):
        read_readings(saved("[]\n", "log.jsonl"), house('[[source]]\npreset = "omlox"\nfloors.0 = "grund"\n'))


def test_a_program_that_offers_a_position_must_give_its_floor(house):
    intake = Intake(house.site)
    intake.offer(Report("a", None, {}, (3, 2, 0.2)), 1.0)
    intake.offer(Report("a", None, {}, (3, 2, 0.2), floor="01"), 1.0)
    assert intake.take(2.0).storey.tolist() == [1] and "1 positions that match no floor" in intake.summary()


def test_a_position_on_the_wrong_floor_is_not_covered(house, cli):
    saved("time_s,tag,x_m,y_m,floor\n0,a,1,1,ground\n3,a,1,1,1\n", "truth.csv")
    square = "POLYGON ((0 0, 2 0, 2 2, 0 2, 0 0))"
    with Path("run.csv").open("w") as file:
        rows = [(n, "a", 1, 1, square, floor) for n, floor in enumerate(["ground", "ground", "attic", "01"])]
        csv.writer(file).writerows([("time_s", "tag", "x_m", "y_m", "region_wkt", "floor"), *rows])
    [score] = json.loads(cli("evaluate", "run.csv", "--truth", "truth.csv", "--json").out)
    assert (score["floor"], score["coverage"], score["rmse_m"]) == (0.75, 0.75, 0)
    flat = cli("evaluate", "run.csv", "--truth", saved("time_s,tag,x_m,y_m\n0,a,1,1\n3,a,1,1\n"), "--json")
    assert "floor" not in json.loads(flat.out)[0] and "floors are not scored" in flat.err
