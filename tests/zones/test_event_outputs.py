"""Floors, zones and events in the commands' files and messages."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from crbtrack.io.live.addresses import BROKER_SCHEMES, parse_address
from crbtrack.io.live.publishers import MOST_WAITING, Background, MqttResults
from live.servers import LOGIN, Client, Command, mosquitto, until


def rows_of(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def walk(house):
    """One tag walks from the hall into the ward at 10 s. The other lies upstairs, over the hall."""
    times = np.arange(0, 20, 0.5)
    xs = np.interp(times, [8, 12], [2, 6])
    rows = (f"{t},ann,{x},2,ground\n{t},=1,2,4,01\n" for t, x in zip(times, xs, strict=True))
    Path("walk.csv").write_text("time_s,tag,x_m,y_m,floor\n" + "".join(rows))
    Path("nobody.txt").touch()
    return "site.toml", "walk.csv"


TRACK = ("--tracks", "hall=nobody.txt", "--fps", 2, "--out", "run")


@pytest.mark.parametrize(("command", "more"), [("locate", ["--smooth"]), ("track", [])])
def test_positions_and_events_are_written_and_published(walk, cli, command, more):
    options = TRACK if command == "track" else ["--out", "run/positions.csv", "--events", "run/events.csv"]
    assert cli(command, *walk, *options, *more, "--publish", "sent.jsonl").status == 0
    last = {row["tag"]: row for row in rows_of("run/positions.csv")}
    assert [(last[tag]["floor"], last[tag]["zone"]) for tag in ("ann", "'=1")] == [
        ("ground", "ward/#"),
        ("01", "007"),
    ]
    assert float(last["ann"]["floor_probability"]) == 1
    assert float(last["ann"]["zone_probability"]) > 0.95 and abs(float(last["'=1"]["x_m"]) - 2) < 0.5
    events = [row for row in rows_of("run/events.csv") if row["tag"] == "ann"]
    assert [(row["event"], row["zone"], row["cause"]) for row in events] == [
        ("enter", "hall", "moved"),
        ("leave", "hall", "moved"),
        ("enter", "ward/#", "moved"),
        ("leave", "ward/#", "end"),
    ]
    assert 10 <= float(events[2]["time_s"]) <= 14  # it stops, 2 m into the ward, at 12 s
    sent = [json.loads(line) for line in Path("sent.jsonl").read_text().splitlines()]
    assert [one for one in sent if one["type"] == "position"][-1].keys() == {"type", *last["ann"]}
    sums = json.loads(cli("dwell", "run", "--json").out)
    assert sums == json.loads(cli("dwell", "sent.jsonl", "--json").out)
    assert (sums[0]["tag"], sums[0]["zone"]) == ("=1", "007") and 17 <= sums[0]["dwell_s"] <= 20


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_run_with_no_zones_removes_the_old_events(walk, cli, has_ledger):
    Path("walk.csv").write_text("".join(Path("walk.csv").read_text().splitlines(keepends=True)[:5]))
    assert cli("track", *walk, *TRACK, "--mode", "radio").status == 0 and Path("run/events.csv").exists()
    if not has_ledger:
        Path("run/.crbtrack-tracked.json").unlink()
    Path("site.toml").write_text(Path("site.toml").read_text().split("[[zone]]")[0])
    assert cli("track", *walk, *TRACK, "--mode", "radio").status == 0 and not Path("run/events.csv").exists()
    assert list(rows_of("run/positions.csv")[0])[-3:] == ["region_wkt", "floor", "floor_probability"]
    assert "--events needs zones" in cli("locate", *walk, "--events", "events.csv").err


@pytest.mark.parametrize(("events", "cause"), [("walk.csv", "overwrite"), ("./at.csv", "of their own")])
def test_events_replace_no_other_file_of_the_run(walk, cli, events, cause):
    outcome = cli("locate", *walk, "--out", "at.csv", "--events", events)
    assert outcome.status == 2 and cause in outcome.err


def test_live_events_reach_the_broker_and_are_replayed(house, tmp_path, cli, keep):
    broker = keep(mosquitto(tmp_path)).start()
    client, url = keep(Client(broker.port)), f"mqtt://{LOGIN}127.0.0.1:{broker.port}"
    options = ["--every", 0.1, "--publish", url, "--events", "live.csv", "--record", "rec"]
    run = keep(Command(tmp_path, "locate", "site.toml", url, *options))
    place, topic = {"tag": "a/+", "x_m": 5, "y_m": 2}, "crbtrack/events/a%2F%2B/007"

    def send():
        client.send("crbtrack/readings", {**place, "floor": "01"})
        client.send("crbtrack/readings", place)

    run.wait_for(lambda: client.on(topic), send)
    assert run.end() == 0 and "positions that match no floor" in run.err and '"x_m": 5' in run.err
    until(lambda: len(client.on(topic)) == 2)
    written = [{"type": "event", **row, "time_s": float(row["time_s"])} for row in rows_of("live.csv")]
    assert client.on(topic) == written and [row["event"] for row in written] == ["enter", "leave"]
    assert {at["floor"] for at in client.on("crbtrack/positions/a%2F%2B")} == {"01"}
    assert cli("locate", "site.toml", "rec", "--every", 0.1, "--events", "again.csv").status == 0
    assert Path("again.csv").read_text() == Path("live.csv").read_text()
    assert cli("locate", "site.toml", "rec", "--smooth", "--out", "smooth.csv").status == 0
    assert rows_of("smooth.csv")[-1]["zone"] == "007"
    Path("site.toml").write_text(Path("site.toml").read_text().replace('"01"', '"upper"'))
    assert (
        "line 2: its position has the floor '01'" in cli("locate", "site.toml", "rec", "--out", "x.csv").err
    )


def test_events_wait_for_a_broker_that_is_down(tmp_path, keep):
    broker = keep(mosquitto(tmp_path))
    address = parse_address(f"mqtt://{LOGIN}127.0.0.1:{broker.port}", BROKER_SCHEMES, "It")
    events = [{"type": "event", "tag": "a", "zone": "b", "event": kind} for kind in ("enter", "leave")]
    publisher = MqttResults(address)
    publisher.outages = 1  # it is not connected until the listener is there
    with Background(publisher) as sender:
        for event in events:
            sender.send([event])
            for _ in range(2 * MOST_WAITING):
                sender.send([{"type": "position", "tag": "a"}])
        until(lambda: sender.dropped == 4 * MOST_WAITING)
        client = keep(Client(broker.start().port))
        with publisher:
            until(lambda: client.on("crbtrack/events/a/b") == events)


def test_a_slow_tag_leaves_in_a_silence_that_has_no_rows(house, cli):
    rows = "".join(f"{time_s},a,4,3,01\n" for time_s in (0, 30, 60, 90, 5000, 5030))
    Path("slow.csv").write_text(f"time_s,tag,x_m,y_m,floor\n{rows}")
    assert cli("locate", "site.toml", "slow.csv", "--every", 10, "--events", "events.csv").status == 0
    events = rows_of("events.csv")
    assert [row["cause"] for row in events] == ["moved", "silent", "moved", "end"]
    assert float(events[1]["time_s"]) < 300
