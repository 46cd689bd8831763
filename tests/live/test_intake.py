"""What becomes of live readings. The tests give each one's time of arrival."""

import json
import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.errors import InputError
from crbtrack.io.live import clock, intake, roster
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.messages import Lines, Report, json_reports
from crbtrack.io.live.roster import Roster

NOW_S = 1_800_000_000.0
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.sampled_from(["a01", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a01", ""]), inner),
    max_leaves=3,
)


def reading(stamp_s, value=-60.0, tag="t", anchor="a01"):
    return Report(tag, stamp_s, {anchor: value})


def read_lines(text):
    lines = Lines(lambda name: name in ("a01", "a02"))
    return [report for line in text.splitlines(keepends=True) for report in lines.reports(line)]


@pytest.mark.parametrize(
    "text",
    [
        '{"time_s": 1800000000.5, "tag": "007", "anchor": "a01", "value": -61.5}',
        '[{"Time_MS": 1800000000500, "tag": "007", "values": {"a01": "-61.5"}, "battery": 3}]',
        '{"time": "2027-01-15T09:00:00.5+01:00", "tag": "007", "anchor": "a01", "value": -61.5}',
        'crbtrack/readings {"time_s": 1800000000.5, "tag": "007", "anchor": "a01", "value": -61.5}',
        "time_s,tag,anchor,value\n\n,,,\ntime_s,tag,anchor,value\n1800000000.5,007,a01,-61.5\n",
        'Value;Note;Anchor;TAG;Time (s)\r\n-61,5;"a;b";a01;007;1800000000,5\r\n',
        "time_s\ttag\ta01\ta02\n1800000000.5\t007\t-61.5\t\n",
    ],
)
def test_every_form_gives_the_same_reading(text):
    assert read_lines(text) == [Report("007", NOW_S + 0.5, {"a01": -61.5})]


def test_les_lines_positions_and_espresense():
    les = "dwm> les\nCD37[0.00,0.00,2.10]=2.80 1495[0.00,3.99,2.10]=2.74 le_us=3387 est[1.9,1.9,0.1,91]\n"
    assert read_lines(les) == [Report("tag", None, {"CD37": 2.8, "1495": 2.74})]
    assert read_lines("x_m,y_m,sigma_m\n1,2,0.3") == [Report("tag", None, {}, (1, 2, 0.3))]
    payload = b'{"id": "x", "rssi@1m": -71, "rssi": -65, "distance": 0.69}'
    assert json_reports(payload, "espresense/devices/a:b/den") == [Report("a:b", None, {"den": -65})]
    assert (
        json_reports('{"tag": 123456789012345678901, "x_m": 1, "y_m": 2}')[0].tag == "123456789012345678901"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.0,t,a01,-60", "or a header"),
        ("time_s,tag,anchor,value\n1,t,a01,-60,5", "5 cells"),
        ("time_s,device,anchor,value\n1,t,a01,-60", "tag is missing"),
        ("tag\tanchor\tvalue\nt\ta01\t1,234", "decimals or thousands"),
        ('{"tag": "t", "anchor": "a01", "value": true}', "not a number"),
        ('{"tag": "t", "time_s": 1800000000500, "values": {}}', "milliseconds go in time_ms"),
        ('{"tag": "t", "timestamp": 5000, "values": {}}', "unknown unit"),
        ('{"tag": "\\u001b[2J", "values": {}}', "printable"),
        ("[" * 5000, "not JSON"),
    ],
    ids=range(9),
)
def test_a_bad_line_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_lines(text)


@given(
    st.fixed_dictionaries(
        {"tag": st.just("t") | JSON_VALUES},
        optional=dict.fromkeys(["time_s", "time_ms", "anchor", "value", "values", "x_m", "y_m"], JSON_VALUES),
    )
)
def test_no_message_crashes_a_run(site, message):
    waiting = Intake(site)
    with suppress(InputError):
        for report in json_reports(json.dumps(message)):
            waiting.offer(report, NOW_S)
    heard = waiting.take(math.inf)
    assert heard is None or (np.abs(heard.time_s - NOW_S) <= clock.LATE_S).all()


def test_late_repeated_and_disordered_readings(site):
    waiting = Intake(site)
    for age_s, value in [(0.1, -61), (0.1, -61), (1.5, -62), (30, -63), (-0.1, -64), (0.2, 127)]:
        waiting.offer(reading(NOW_S - age_s, value), NOW_S)
    waiting.offer(reading(None, -65), NOW_S + 1)
    assert waiting.take(NOW_S).value.tolist() == [-62, -61, -64]
    assert waiting.take(NOW_S + 1).time_s.tolist() == [NOW_S + 1]
    assert +waiting.counts == {"used": 4, "repeated": 1, "out of order": 1, "too late": 1}
    assert "1 with an impossible value" in waiting.summary()


@pytest.mark.parametrize("error_s", [3600, -3600, 1, -5, 12 - NOW_S])
def test_a_wrong_clock_is_moved_and_keeps_its_spacing(site, error_s):
    waiting, made_s = Intake(site), NOW_S + np.arange(100) / 10
    for at_s in made_s:  # sent in batches, twice a second, beside an anchor whose clock is right
        waiting.offer(reading(at_s + error_s), math.ceil(2 * at_s) / 2 + 0.01)
        waiting.offer(reading(at_s, anchor="a02"), math.ceil(2 * at_s) / 2 + 0.01)
    heard = waiting.take(math.inf)
    assert heard.time_s[heard.anchor == 0][-60:] == pytest.approx(made_s[-60:], abs=0.02, rel=0)
    assert heard.time_s[heard.anchor == 1] == pytest.approx(made_s, abs=1e-3, rel=0)


def test_a_backlog_is_not_taken_for_a_wrong_clock(site):
    waiting = Intake(site)
    for age_s in np.arange(600, 0, -0.5):
        waiting.offer(reading(NOW_S - age_s, -50 - age_s / 10), NOW_S - age_s / 100)
    assert waiting.take(math.inf).value.min() > -50.3 and waiting.counts["too late"] > 1190


def test_a_flood_of_ids_leaves_room_for_a_regular_tag(site):
    waiting = Intake(site)
    for number in range(20_000):
        waiting.offer(reading(None, tag=f"phone{number}"), NOW_S + number / 500)
        if number > 2000 and number % 500 == 0:
            waiting.offer(reading(None, tag="ours"), NOW_S + number / 500)
    assert len(waiting.take(NOW_S + 1).tags) == roster.TAGS_AT_ONCE / 2
    assert waiting.take(math.inf).tags == ("ours",)


def test_places_are_limited_and_freed_but_a_named_tag_always_has_one():
    places = Roster(["AA:BB:CC:DD:EE:FF", "p*"], at_once=2)
    admitted = {places.admit(f"p{number}", 0) for number in list(range(5)) * 10}
    assert admitted == {"p0", "p1", None} and not places.wants("q")
    assert places.admit("aabbccddeeff", 0) == "AA:BB:CC:DD:EE:FF"
    assert places.admit("p4", roster.SILENT_S + 1) == "p4"


def test_the_queue_is_bounded_and_keeps_the_newest(site, monkeypatch):
    monkeypatch.setattr(intake, "MOST_WAITING", 10)
    waiting = Intake(site)
    for number in range(100):
        waiting.offer(reading(None), NOW_S + number)
    assert (waiting.take(math.inf, NOW_S + 95).time_s - NOW_S).tolist() == [95, 96, 97, 98, 99]
    assert waiting.counts["dropped to keep up"] == 95


def test_positions_and_raw_readings_are_not_mixed(site):
    waiting = Intake(site)
    for report in (Report("t", None, {}, (1, 2, -1)), reading(None), Report("t", None, {}, (math.inf, 2, 1))):
        waiting.offer(report, NOW_S)
    heard = waiting.take(NOW_S)
    assert heard.xy_m.tolist() == [[1, 2]] and np.isnan(heard.sigma_m).all()
    assert waiting.counts["of the other kind"] == waiting.counts["with no possible position"] == 1


def test_a_burst_from_a_thousand_tags_is_all_used(site):
    waiting, anchors = Intake(site, Roster(at_once=1000)), [anchor.id for anchor in site.anchors]
    for second in range(3):  # from senders whose clocks count from power-on
        for number in range(1000):
            waiting.offer(Report(f"t{number}", second, dict.fromkeys(anchors, -60.0)), NOW_S + second)
    heard = waiting.take(NOW_S + 2)
    assert len(heard) == 3000 * len(anchors) and len(heard.tags) == 1000
    waiting.offer(reading(None, tag="one too many"), NOW_S + 2)
    assert waiting.take(math.inf) is None
