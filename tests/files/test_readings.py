"""Readings in each of their layouts, and what is left out of them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack import SiteTracker, load_site, read_readings
from crbtrack.errors import InputError
from crbtrack.io import readings_file
from crbtrack.io.cleaning import Sieve, repeats
from crbtrack.io.live.messages import Lines
from crbtrack.io.readings_file import check_one_clock, read_survey_rows, read_truth
from crbtrack.radio.ids import id_key

HEADER = "time_s,tag,anchor,value\n"
LES = "CD37[0.00,8.00,2.50]=2.80 1495[5.00,8.00,2.50]=2.74 le_us=3387 est[1.90,1.96,0.15,91]\n"
LEC = "DIST,2,AN0,CD37,0.00,8.00,2.50,2.80,AN1,1495,5.00,8.00,2.50,2.74,POS,1.90,1.96,0.15,91\n"


def rows_of(readings):
    tags = [readings.tags[code] for code in readings.tag]
    return list(zip(readings.time_s, tags, readings.anchor, readings.value, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "2,bo,000000000101,-72\n1,al,A1,-70.5\n1,al,b827eb4521b4,-71\n",
        HEADER + "1,al,a1,-70.5\n1,al,b8-27-eb-45-21-b4,-71\n2,bo,00:00:00:00:01:01,-72\n",
        "Time,10:30\n\n000000000101,time_s,tag,b827.eb45.21b4,a1\n,1,al,-71,-70.5\n-72,2,bo,n/a,\n",
    ],
)
def test_layouts_and_spellings_give_the_same_readings(saved, site, text, caplog):
    expected = [(1, "al", 0, -70.5), (1, "al", 1, -71), (2, "bo", 2, -72)]
    assert rows_of(read_readings(saved(text), site)) == expected
    assert not caplog.messages


def test_a_tag_keeps_its_first_spelling(saved, site):
    tags = ["AA:BB:CC:00:11:22", "aabbcc001122", "007", "7", "Ann", "ann"]
    text = HEADER + "".join(f"{time_s},{tag},a1,-70\n" for time_s, tag in enumerate(tags))
    readings = read_readings(saved(text), site)
    assert readings.tags == ("AA:BB:CC:00:11:22", "007", "7", "Ann", "ann")
    assert len(readings.only("aa-bb-cc-00-11-22")) == 2


@given(st.binary(min_size=6, max_size=6), st.sampled_from(":-. "), st.sampled_from([1, 2]))
def test_every_spelling_of_an_address_has_one_key(address, separator, group):
    assert id_key(address.hex(separator, group).upper()) == id_key(address.hex()) == address.hex()


def test_what_is_left_out_is_reported_once(saved, site, caplog):
    lines = ["1,t,a1,-70", "1,t,a1,-71", "1,t,a1,-70", "2,t,a1,42", "2,t,CD37,-0.3", "2,t,CD37,2800"]
    lines += ["3,ghost,101,-60", "4,t,101,-60", "5,t,a1,", "6,t,a1,-70"]
    readings = read_readings(saved(HEADER + "\n".join(lines)), site)
    assert readings.value.tolist() == [-70, -71, -0.3, -70] and readings.tags == ("t",)
    (message,) = caplog.messages
    assert "left out 6 of 10 readings: 2 from unknown anchors ('101'); 2 with an impossible value" in message
    assert "42 dBm from 'a1' on line 5); 1 with no value; 1 repeated" in message
    assert "Did you mean '000000000101'? A spreadsheet drops leading zeros" in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no usable readings: the table has no rows"),
        (HEADER + "1,t,a11,-70\n", "no usable readings: .*unknown anchors.*Did you mean 'a1'"),
        (HEADER + "1,t,CD37,280\n2,t,CD37,310\n3,t,CD37,90\n", "most values are impossible.*metres"),
        (HEADER + "1,t,a1,-70\n2,,a1,-70\n", "line 3: the tag is empty"),
        ("time_s,mac,anchor,value\n1,t,a1,-70\n", "the header lacks tag"),
        ("time_s,tag,b7,b8\n1,t,-70,-71\n", "needs anchor and value, or a column named after each"),
        ("time_s,tag,x_m,y_m\n1,t,,\n", "no usable positions: 1 with no position"),
        ("dwm> les\n" + LES, "line 2: this `les` line has no time.*rate_hz=10"),
        ("rate_hz=0\n" + LES, "not a positive number"),
    ],
)
def test_a_file_of_no_use_says_why(saved, site, text, message):
    with pytest.raises(InputError, match=message):
        read_readings(saved(text), site)


@pytest.mark.parametrize("limit", ["MAX_READINGS", "MAX_TAGS"])
def test_too_many_readings_or_tags_are_refused(saved, site, monkeypatch, limit):
    monkeypatch.setattr(readings_file, limit, 1)
    with pytest.raises(InputError, match="over the limit of 1 "):
        read_readings(saved(HEADER + "1,al,a1,-70\n2,bo,a1,-70\n"), site)


@pytest.mark.parametrize(
    ("text", "tag", "times_s"),
    [
        (f"rate_hz=4 tag=anna start=100\ndwm> les\n{LES}{LES}dwm> ", "anna", [100, 100.25]),
        (f"12.5 {LES}\n12.75 dwm> {LES}", "tag", [12.5, 12.75]),
        (f"rate_hz=10\ndwm> lec\n{LEC}{LEC}", "tag", [0, 0.1]),
        (f"12.5,{LEC}12.75,{LEC}", "tag", [12.5, 12.75]),
        (f"[23:59:59.500] {LES}[00:00:00.250] {LES}", "tag", [86399.5, 86400.25]),
        (f"[1970-01-02 00:00:00.5Z] {LES}[1970-01-02 00:00:01Z] {LES}", "tag", [86400.5, 86401]),
    ],
)
def test_a_les_log_takes_its_times_from_stamps_or_a_rate(saved, site, text, tag, times_s):
    expected = [(time_s, tag, *reading) for time_s in times_s for reading in [(3, 2.8), (4, 2.74)]]
    assert rows_of(read_readings(saved(text, "minicom.cap"), site)) == expected


@pytest.mark.parametrize("name", ["dwm1001_lec.log", "les_tio_timestamps.log"])
def test_real_dwm1001_logs_put_the_tag_where_it_says_it_is(cli, real_data, tmp_path, name):
    folder, out = real_data / "awkward", tmp_path / "out.csv"
    assert (
        cli("locate", folder / "dwm1001_site.toml", folder / name, "--every", 0.1, "--out", out).status == 0
    )
    np.testing.assert_allclose(read_truth(out).xy_m[-1], [2.55, 2.0], atol=0.2)


def test_a_live_lec_line_says_what_a_les_line_does():
    [les], [lec] = (Lines(lambda _: True).reports(line) for line in (LES, LEC))
    assert les.values == lec.values == {"CD37": 2.8, "1495": 2.74}


def test_positions_with_gaps(saved, site, caplog):
    path = saved("time_s;x_m;y_m;sigma_m\n2;1,5;2;0\n1;3;4;0,5\n3;;;\n2;1,5;2;0\n")
    for positions in (read_readings(path, site), read_truth(path)):
        assert positions.xy_m.tolist() == [[3, 4], [1.5, 2]] and positions.tags == ("tag",)
        np.testing.assert_array_equal(positions.sigma_m, [0.5, math.nan])
    assert "1 with no position; 1 repeated exactly" in caplog.text


def test_truth_with_no_zone_is_not_set_against_unix_time(saved, site):
    readings = read_readings(saved(HEADER + "1740830400,t,a1,-70\n"), site)
    zoned, local = (read_truth(saved(f"time_s,x_m,y_m\n2025-03-01T12:00{zone},1,2\n")) for zone in ("Z", ""))
    check_one_clock({"readings": readings, "truth": zoned})
    with pytest.raises(InputError, match="truth: its times have no zone, but those of readings"):
        check_one_clock({"readings": readings, "truth": local})


def test_a_survey_may_have_a_column_per_anchor(saved, site, caplog):
    xy_m, anchor, value = read_survey_rows(saved("x_m,y_m,a1,cd37,b9\n1,2,-70,3.5,-1\n4,5,,6,-1\n"), site)
    assert xy_m.tolist() == [[1, 2], [1, 2], [4, 5]]
    assert anchor.tolist() == [0, 3, 3] and value.tolist() == [-70, 3.5, 6]
    assert "not the site's anchors: 'b9'" in caplog.text


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.5, -0.5]), st.integers(0, 2))))
def test_repeats_are_the_rows_seen_before(rows):
    columns = [np.array([row[0] for row in rows], float), np.array([row[1] for row in rows], np.int32)]
    assert repeats(columns).tolist() == [row in rows[:index] for index, row in enumerate(rows)]


def test_readings_given_one_at_a_time_are_cleaned_alike(site, caplog):
    tracker = SiteTracker(site, "radio")
    for time_s, tag in enumerate(["AA:BB:CC:00:11:22", "aabbcc001122", "aa-bb-cc-00-11-22"]):
        tracker.hear_values(tag, time_s, {"a1": 42, "b827eb4521b4": -70, "zz": -70, "1495": None})
        tracker.update({}, time_s)
    assert [at.tag for at in tracker.locations()] == ["AA:BB:CC:00:11:22"]
    assert len(caplog.messages) == 2 and "left out 6 of 9 readings" in tracker.sieve.summary()


def test_strangers_do_not_fill_the_memory(site, caplog):
    sieve = Sieve(site)
    assert all(sieve.admit(f"stranger{number}", -70) is None for number in range(3000))
    assert sieve.unknown.total() == 3000 and len(sieve.unknown) < 1100 and len(caplog.messages) == 5


def test_real_logs_lose_only_their_impossible_values(real_data):
    for name, impossible in [("ble-hall", 2), ("ble-flat", 0), ("ftm-office", 0), ("uwb-maze", 0)]:
        site = load_site(real_data / "radio" / name / "site.toml")
        paths = list((real_data / "radio" / name).glob("*/*.readings.csv"))
        rows = sum(len(path.read_text().splitlines()) - 1 for path in paths)
        assert sum(len(read_readings(path, site)) for path in paths) == rows - impossible
