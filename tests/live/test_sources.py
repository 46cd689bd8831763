"""`[[source]]` tables at work: from a broker, from standard input and from a saved file."""

import csv
import io
import json
import math
import socket
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack import InputError, read_readings
from crbtrack.io.live.addresses import parse_address
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.presets import PRESETS
from crbtrack.io.live.sources import LineReadings, MqttReadings
from crbtrack.running.live import LiveRun
from live.makers import MAC, MAKERS, minew, openmqttgateway, pozyx
from live.radio import values_at
from live.servers import LOGIN, PASSWORD, SECRET, Client, mosquitto, until

START_S, PLACE_M = 1_800_000_000, (12.0, 3.0)
RSSI = {"tag": "id", "anchor": "node", "value": "rssi", "unit": "dBm"}
XY = {"tag": "id", "x": "x", "y": "y", "unit": "m"}


def site_file(hall, folder, table):
    (folder / "site.toml").write_text(f"{(hall / 'site.toml').read_text()}\n[[source]]\n{table}\n")
    return folder / "site.toml"


def as_lines(messages, before=""):
    return "".join(f"{before}{topic} {json.dumps(content)}\n" for topic, content in messages)


def piped(site, sources, text):
    """What is heard of these lines, and the intake."""
    intake = Intake(replace(site, sources=tuple(sources)))
    with LineReadings(io.StringIO(text), intake) as source:
        while not source.ended:
            time.sleep(0.001)
    source.check()
    return intake.take(math.inf), intake


def rows(heard, site):
    return [
        (heard.tags[tag], site.anchors[anchor].id, value)
        for tag, anchor, value in zip(heard.tag, heard.anchor, heard.value, strict=True)
    ]


def last_row(path):
    row = list(csv.DictReader(Path(path).read_text().splitlines()))[-1]
    return row["tag"], pytest.approx((float(row["x_m"]), float(row["y_m"])), abs=0.7)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_subscribes_and_takes_only_the_readings(site, tmp_path, keep, caplog, preset):
    (make, tag), port = MAKERS[preset], keep(mosquitto(tmp_path)).start().port
    client, intake = keep(Client(port)), Intake(replace(site, sources=({"preset": preset},)))
    address = parse_address(f"mqtt://{LOGIN}127.0.0.1:{port}", ("mqtt",), "It")
    taken = []

    def has_arrived():
        for topic, content in make(site, PLACE_M, time.time()):
            client.send(topic, content)
        taken.extend(filter(None, [intake.take(math.inf)]))
        return sum(map(len, taken)) > (2 * len(site.anchors) if "value" in PRESETS[preset] else 1)

    with LiveRun(intake, MqttReadings(address, intake)):
        until(has_arrived)
    assert {name for heard in taken for name in heard.tags} == {tag} and "Leaving out" not in caplog.text
    if "value" in PRESETS[preset]:
        assert {row[1:] for heard in taken for row in rows(heard, site)} == {
            *values_at(site, PLACE_M).items()
        }
    else:
        assert {(*xy_m,) for heard in taken for xy_m in heard.xy_m} == {PLACE_M}
    assert ("filtered out by where" in intake.summary()) == ("where" in PRESETS[preset])


def test_a_broker_shows_one_stray_message_and_never_its_own_password(site, tmp_path, keep, caplog):
    port = keep(mosquitto(tmp_path)).start().port
    sources = ({"topic": "lab/+/seen", **RSSI}, {"topic": ["lab/#", "yard"], **RSSI, "value": "dbm"})
    client, intake = keep(Client(port)), Intake(replace(site, sources=sources))
    source = MqttReadings(parse_address(f"mqtt://{LOGIN}127.0.0.1:{port}", ("mqtt",), "It"), intake)
    assert source.topics == ["lab/#", "yard"]
    with LiveRun(intake, source):
        until(lambda: client.send("yard", {"id": PASSWORD, "node": "a01", "level": -61}) or intake.counts)
        for payload in (b'{"id": "\xff", "node": "a01", "rssi": -60}', b"[" * 60_000, b" " * 70_000, b""):
            client.send("lab/1/seen", payload)
        client.send("lab/1/seen", {"id": "t", "node": "a02", "dbm": -61})
        assert rows(until(lambda: intake.take(math.inf)), site) == [("t", "a02", -61)]
    assert caplog.text.count("it has no dbm") == 1 and '"level": -61' in caplog.text
    assert "4 unreadable" in intake.summary() and SECRET not in caplog.text


@pytest.mark.parametrize("preset", PRESETS)
def test_a_saved_log_gives_the_place(cli, hall, site, tmp_path, preset):
    make, tag = MAKERS[preset]
    times_s = START_S + np.arange(5) / 2
    text = "".join(as_lines(make(site, PLACE_M, at_s), f"{at_s + 0.01:.9f} ") for at_s in times_s.tolist())
    (tmp_path / "log.txt").write_text(f"status online\n{text}{text[:70]}")
    site_path = site_file(hall, tmp_path, f'preset = "{preset}"')
    status, _, err = cli("locate", site_path, tmp_path / "log.txt", "--out", tmp_path / "at.csv")
    assert status == 0 and last_row(tmp_path / "at.csv") == (tag, PLACE_M) and "Line 1:" in err


def test_a_live_run_is_recorded_and_replays_without_its_source(cli, hall, site, tmp_path, stdin):
    stdin(as_lines(openmqttgateway(site, PLACE_M, 0)).replace("home/", "site/2/"))
    table = 'preset = "OpenMQTTGateway"\ntopic = "site/2/{gateway}/BTtoMQTT/#"'
    options = ["--every", 0.05, "--out", "at.csv", "--record", "rec"]
    assert cli("locate", site_file(hall, tmp_path, table), "-", *options).status == 0
    assert cli("locate", hall / "site.toml", "rec", "--every", 0.05, "--out", "again.csv").status == 0
    assert (
        last_row("at.csv") == (MAC, PLACE_M) and Path("again.csv").read_text() == Path("at.csv").read_text()
    )


def test_track_takes_a_log_with_no_topics(cli, hall, site, tmp_path):
    lines = [json.dumps(content) for step in range(20) for _, content in pozyx(site, (8, 3), step / 10)]
    (log := tmp_path / "tags.jsonl").write_text("\n".join(lines))
    options = ["--video", f"middle={hall / 'middle.mp4'}", "--mode", "radio", "--out", tmp_path / "run"]
    assert cli("track", site_file(hall, tmp_path, 'preset = "pozyx"'), log, *options).status == 0
    assert last_row(tmp_path / "run" / "tracks.csv") == ("00731", (8, 3))


def test_a_run_that_would_hear_itself_through_a_source_is_refused(cli, hall, tmp_path):
    pytest.importorskip("paho.mqtt")
    path = site_file(hall, tmp_path, 'preset = "pozyx"\ntopic = ["tags", "crbtrack/#"]')
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"mqtt://127.0.0.1:{deaf.getsockname()[1]}"
        assert "its own results" in cli("locate", path, url, "--publish", url, "--seconds", 0.1).err


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        (
            {"each": "seen", "tag": "$.id", "anchor": "by", "value": "dbm[-1]"},
            '[{"seen": []}, {"id": "007", "seen": [{"by": "a01", "dbm": [-3, -61]}, {"by": "a02"}]}]',
        ),
        (
            {"each": "rssi", "tag": "$.id", "anchor": "{key}", "value": "@"},
            '{"id": "007", "rssi": {"a01": -61}}',
        ),
        (
            {"topic": "a/{node}/#", "each": "tags", "tag": "{key}", "anchor": "{node}"},
            'a/a01 {"tags": {"007": {"rssi": "-61"}}}',
        ),
        ({"anchor": "$[0].gateway"}, '[{"gateway": "A01"}, {"id": "007", "rssi": -61}]'),
        (
            {"value": "['rssi.now']", "anchor": "at['n']"},
            '{"id": "007", "at": {"n": "a01"}, "rssi.now": -61}',
        ),
        ({"topic": "#/b/{node}", "anchor": "{node}"}, 'far/away/b/a01 {"id": "007", "rssi": -61}'),
        ({"topic": "a/+"}, '{"id": "007", "node": "a01", "rssi": -61, "name": "CD37[0.0,0.0,2.1]=2.80"}'),
        ({"topic": "a/+"}, 'b/c {"tag": "007", "anchor": "a01", "value": -61}'),
        ({}, 'x/y a,anchor,value\n{"id": "007", "node": "a01", "rssi": -61}'),
    ],
    ids=range(9),
)
def test_every_layout_gives_the_same_reading(site, keys, line):
    assert rows(piped(site, [RSSI | keys], line)[0], site) == [("007", "a01", -61)]


def test_an_id_keeps_its_digits_and_may_have_parts(site):
    line = '{"id": 123456789012345678901, "major": 1.0, "minor": "02", "node": "a01", "rssi": -61}'
    heard, _ = piped(site, [RSSI | {"tag": ["id", "major", "minor"]}], line)
    assert heard.tags == ("123456789012345678901-1.0-02",)


@pytest.mark.parametrize(
    ("wanted", "passed"),
    [
        (True, [True]),
        (1, [1, 1.0, "1"]),
        ("1", [1, "1"]),
        (["ok", ""], ["ok", None]),
        ({"not": ["", False, 5]}, [True, 1, 1.0, "1", "ok", [1], math.inf]),
        ({"min": 2}, [5]),
        ({"min": 1, "max": 4}, [1, 1.0, "1"]),
    ],
    ids=str,
)
def test_conditions(site, wanted, passed):
    values = [True, False, 1, 1.0, "1", 5, "ok", None, [1], math.inf]
    lines = [json.dumps({"id": at, "x": 1, "y": 1, "a": {"b": value}}) for at, value in enumerate(values)]
    heard, intake = piped(site, [XY | {"where": {"a.b": wanted}}], "\n".join(lines))
    assert [repr(values[int(tag)]) for tag in heard.tags] == list(map(repr, passed))
    assert intake.counts["filtered out by where.a.b"] == len(values) - len(passed)


def test_a_failure_with_no_list_is_filtered_out_and_is_never_read_in_another_way(site, caplog):
    source = RSSI | {"each": "seen", "where": {"$.ok": True, "rssi": {"max": 0}}}
    heard, intake = piped(site, [source], '{"ok": false, "tag": "t", "x_m": 1, "y_m": 1}\n{"ok": true}')
    assert heard is None and intake.counts["filtered out by where.$.ok"] == 1
    assert "line 2: it has no list at seen" in caplog.text


def test_a_condition_on_a_field_that_is_not_there_is_shown(site, caplog):
    heard, _ = piped(site, [XY | {"where": {"vaild": True}}], '{"id": "t", "x": 4200, "y": 1, "valid": true}')
    assert heard is None and 'it has no vaild. It reads {"id": "t", "x": 4200, "y": 1, "valid"' in caplog.text


def test_a_presets_conditions_are_overridden_one_by_one(site):
    content = {"x": 1, "y": 2, "fixes": 1, "confidence": 50, "best_scenario": "Attic"}
    changes = {"a": {}, "b": {"confidence": 1}, "c": {"best_scenario": "Cellar"}}
    text = as_lines((f"espresense/companion/{tag}/attributes", content | own) for tag, own in changes.items())
    source = {"preset": "espresense-companion", "where": {"fixes": {}, "best_scenario": "Attic"}}
    assert piped(site, [source], text)[0].tags == ("a",)


def test_a_systems_axes_are_flipped_turned_and_moved(site):
    keys = {"unit": "cm", "sigma": "e", "flip_y": True, "rotation_deg": 90, "origin_m": [10, 1]}
    heard, _ = piped(
        site, [XY | keys], '{"id": "t", "x": 300, "y": 200, "e": 25}\n{"id": "t", "x": 0, "y": 0}'
    )
    assert heard.xy_m.tolist() == [[12, 4], [10, 1]]
    np.testing.assert_array_equal(heard.sigma_m, [0.25, np.nan])


@pytest.mark.parametrize(
    ("kind", "unit", "value"), [("range", "mm", 0.002), ("tdoa", "ft", 0.6096), ("aoa", "rad", 114.5916)]
)
def test_units_of_readings(site, kind, unit, value):
    site = replace(site, anchors=tuple(replace(anchor, kind=kind) for anchor in site.anchors))
    heard, _ = piped(site, [RSSI | {"unit": unit, "window_s": 3}], '{"id": "t", "node": "a01", "rssi": 2}')
    assert (heard.value.tolist(), heard.window_s.tolist()) == ([value], [3])


@pytest.mark.parametrize(
    ("unit", "stamp"),
    [
        ("s", 1800000000.25),
        ("ms", 1800000000250),
        ("ns", "1800000000250000000"),
        ("ms", "2027-01-15T09:00:00.25+01:00"),
    ],
)
def test_a_log_has_the_sources_own_time(site, tmp_path, unit, stamp):
    (log := tmp_path / "a.jsonl").write_text(json.dumps({"id": "='\"t", "x": 1.234, "y": 2, "at": stamp}))
    heard = read_readings(log, replace(site, sources=(XY | {"time": "at", "time_unit": unit},)))
    assert (heard.tags, heard.time_s.tolist()) == (("='\"t",), [START_S + 0.25])
    assert heard.xy_m.tolist() == [[1.234, 2]]


def test_a_log_sets_a_wrong_clock_by_when_its_messages_came(site, tmp_path):
    lines = [as_lines(minew(site, PLACE_M, START_S + 8 * 3600 + s), f"{START_S + s} ") for s in range(3)]
    (log := tmp_path / "a.jsonl").write_text("".join(lines))
    heard = read_readings(log, replace(site, sources=({"preset": "minew"},)))
    assert set(heard.time_s - START_S) == {0, 1, 2}


def test_a_backlog_from_a_gateway_is_not_taken_as_new(site):
    heard, intake = piped(site, [{"preset": "minew"}], as_lines(minew(site, PLACE_M, time.time() - 600)))
    assert heard is None and intake.counts["too late"] == len(site.anchors)


def test_a_log_with_no_times_is_refused_and_a_table_may_have_json_in_it(site, tmp_path):
    (log := tmp_path / "a.txt").write_text('{"tag": "t", "anchor": "a01", "value": -60}\n')
    with pytest.raises(InputError, match=r"a\.txt: no usable.*Line 1: it has no time"):
        read_readings(log, site)
    log.write_text('{"logger": 2}\ntime_s,tag,anchor,value,note\n' + '1,t,a01,-60, {"a":1}\n' * 5)
    assert rows(read_readings(log, site), site) == [("t", "a01", -60)]


def test_a_message_that_matches_nothing_is_shown_with_the_preset_that_reads_it(site, caplog):
    _, intake = piped(
        site, [{"preset": "pozyx"}], as_lines(openmqttgateway(site, PLACE_M, 0)).split("\n", 1)[1]
    )
    [notice] = caplog.messages
    assert f'{{"id": "{MAC}", "rssi": -' in notice and "home/a01/BTtoMQTT" in notice
    assert 'preset = "openmqttgateway"' in notice and "29 messages that match no source" in intake.summary()


@pytest.mark.parametrize(
    "line",
    [
        f'a {{"wifi_pass": "{SECRET}", "id": "{SECRET}"}}',
        f'a {{"k": ["{SECRET}"], "url": "mqtt://ann:{SECRET}@host", "code": 7391}}',
        f'a/password/{SECRET} {{"id": "{SECRET}"}}',
        f'a {{"id": "{SECRET}',
        f"login {SECRET}",
        'a\x1b[2J\x9b {"\\u001b[2J\\u202e": 1, "id": "\\u0007", "long": '
        + json.dumps([{"x" * 30: -1}] * 99)
        + "}",
        "a " + json.dumps({f"field{number}": [-1000] * 9 for number in range(500)}),
    ],
    ids=range(7),
)
def test_what_is_shown_is_short_harmless_and_free_of_secrets(site, caplog, line):
    piped(site, [XY], line)
    [notice] = caplog.messages
    assert notice.isascii() and notice.isprintable() and len(notice) < 550
    assert SECRET not in notice and "7391" not in notice


def test_nesting_near_the_parsers_limit_stops_nothing(site):
    nests = ["[" * depth + "]" * depth for depth in range(900, 1010)]
    lines = [f'a {{"tag": "t", "anchor": "a01", "value": {nest}}}' for nest in nests]
    lines += [f'b {{"id": "t", "x": 1, "y": 1, "at": {nest}}}' for nest in nests]
    heard, intake = piped(site, [XY | {"topic": "b", "time": "at"}], "\n".join(lines))
    assert heard is None and intake.counts.total() == len(lines)


NOT_NUMBERS = st.recursive(
    st.sampled_from(
        [None, True, False, math.nan, math.inf, "", "1_0", "0x10", "1e999", "\ud800", "12 m", 1e300]
    ),
    lambda inner: st.lists(inner | st.integers(), max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=3,
)


@given(st.lists(st.tuples(st.integers(0, 16_000), st.integers(0, 9000), st.integers(0, 3), NOT_NUMBERS)))
def test_a_broken_entry_gives_nothing_and_spares_the_rest_of_its_list(site, entries):
    message, expected = [], []
    for x_mm, y_mm, fault, junk in entries:
        place = [{"x": x_mm, "y": y_mm}, {"x": junk, "y": y_mm}, {"x": x_mm}, junk][fault]
        if fault < 3 or not isinstance(junk, dict):
            message.append({"tagId": "01", "success": True, "data": {"coordinates": place}})
            expected += [[x_mm / 1000, y_mm / 1000]] * (not fault)
    heard, intake = piped(site, [{"preset": "pozyx"}], f"tags {json.dumps(message)}")
    assert (heard.xy_m.tolist() if heard else []) == expected and intake.counts.total() == len(message)


@given(
    st.sampled_from(list(MAKERS)),
    st.integers(0, 400),
    st.integers(0, 9),
    st.text('[]{}":,.-e09 \\/\0é', max_size=4),
)
def test_a_damaged_line_stops_nothing(site, preset, start, length, insert):
    whole = as_lines(list(MAKERS[preset][0](site, PLACE_M, time.time()))[-1:])
    start %= len(whole)
    heard, _ = piped(site, [{"preset": preset}], f"{whole}{whole[:start]}{insert}{whole[start + length :]}")
    assert MAKERS[preset][1] in heard.tags and np.isfinite(heard.time_s).all()
    assert np.isfinite(heard.value if "value" in PRESETS[preset] else heard.xy_m).all()
