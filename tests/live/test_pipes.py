"""Standard input and output, what a run leaves behind, and addresses in the wrong place."""

import csv
import json
import os
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.io.live import publishers
from crbtrack.io.live.addresses import STREAM_SCHEMES, parse_address
from crbtrack.io.video import Video
from live.radio import is_near, values_at
from live.servers import SECRET, Command, until

# These are refused before any connection; were they not, port 0 could not be connected to.
URL = f"ann:{SECRET}@127.0.0.1:0"


def table_at(site, xy_m):
    return "tag,anchor,value\n" + "".join(f"t,{a},{v}\n" for a, v in values_at(site, xy_m).items())


def test_a_restart_keeps_the_earlier_output_and_a_replay_is_exact(cli, hall, site, stdin):
    for xy_m in ((4, 3), (12, 6)):
        stdin(f"Logger 2.1\n{table_at(site, xy_m)}")
        outputs = ["--out", "at.csv", "--record", "rec", "--publish", "at.jsonl"]
        status, _, err = cli("locate", hall / "site.toml", "-", *outputs)
        assert status == 0 and "leaving out line 1" in err and "15 used" in err
    lines = [json.loads(line) for line in Path("at.jsonl").read_text().splitlines()]
    assert is_near(lines[0], (4, 3), 1) and is_near(lines[-1], (12, 6), 1)
    for recording, written in (("rec", "at.csv"), ("rec/run-2", "at-2.csv")):
        assert cli("locate", hall / "site.toml", recording, "--out", "again.csv").status == 0
        assert Path("again.csv").read_text() == Path(written).read_text()
    assert cli("locate", hall / "site.toml", "rec", "--smooth", "--out", "again.csv").status == 0
    assert "has no video" in cli("track", hall / "site.toml", "rec", "--out", "o").err
    with Path("rec/steps.csv").open("a") as file:
        file.write("soon,,\n")
    assert "not as --record wrote it" in cli("locate", hall / "site.toml", "rec", "--out", "again.csv").err
    Path("rec/recording.json").write_text('{"format_version": 2}')
    assert "newer crbtrack" in cli("locate", hall / "site.toml", "rec", "--out", "again.csv").err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,tag,anchor,value\n" + "".join(f"{n},t,a01,-60\n" for n in range(50)), "it is not live"),
        ("tag,anchor,value\nt,nowhere,-60\n", "no usable readings"),
        ("x" * 200_000 + "\n", "1 unreadable"),
    ],
    ids=["a recording", "strangers", "a long line"],
)
def test_input_of_no_use_is_an_error(cli, hall, stdin, text, cause):
    stdin(text)
    status, _, err = cli("locate", hall / "site.toml", "-", "--out", "at.csv")
    assert status == 2 and cause in err and not Path("at.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"locate mqqt://{URL} --out a", "must begin with mqtt://"),
        (f"locate mqtt:/{URL} --out a", "must begin with mqtt://"),
        (f"locate {URL} --out a", "must begin with mqtt://"),
        (f"locate mqtt://ann:{SECRET} --out a", "must have the form"),
        (f"locate mqtt://ann:{SECRET}/x@127.0.0.1:0 --out a", "%2F"),
        (f"locate - --out mqtt://{URL}", "--out cannot be an address"),
        (f"locate - --publish rtsp://{URL}", "must begin with mqtt://"),
        (f"track - --out a --video west=0 rtsp://{URL}", "extra argument"),
        (f"track - --out a --video rtsp://{URL}/?a=b", "takes NAME=VALUE"),
        (f"track - --out a --video west=ftp://{URL}", "must begin with rtsp://"),
        (f"track r.csv --out a --video west=rtsp://{URL}", "needs live readings"),
        ("track - --out a --video west=west.mp4", "camera 'west' is not"),
        ("track - --out a --video west=west.mp4 --smooth", "--smooth is for recordings"),
        ("locate - --out a --ca-file ca.pem", "no address uses TLS"),
        ("locate r.csv --out a --record b", "--record is for live readings"),
        ("locate - --publish at.csv", "tables go to --out"),
        ("locate -", "--out or --publish"),
    ],
)
def test_a_mistake_is_named_and_no_password_is_quoted(cli, hall, stdin, tmp_path, arguments, cause):
    command, *rest = arguments.split()
    status, out, err = cli(command, hall / "site.toml", *rest)
    assert status == 2 and cause in err and SECRET not in out + err and not list(tmp_path.iterdir())


@given(st.text(st.characters(codec="utf-8", exclude_characters="/%"), min_size=1))
def test_a_password_may_be_typed_as_it_is(password):
    address = parse_address(f"RTSP://ann:{password}@[::1]:554/a?key=1", STREAM_SCHEMES, "It")
    assert (address.password, str(address)) == (password, "rtsp://[::1]:554")
    assert repr(address) == "Address(scheme='rtsp', host='[::1]', port=554)"
    assert parse_address(address.secret_url(), STREAM_SCHEMES, "It") == address


def test_a_reader_that_stalls_misses_old_results_and_holds_nothing_up(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader, got = os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)), []
    with reader, publishers.JsonLines(pipe) as lines, publishers.Background(lines) as sender:
        for number in range(500):
            sender.send([{"number": number, "x_m": float("nan"), "filling": "x" * 5000}])
        os.set_blocking(reader.fileno(), True)
        threading.Thread(target=lambda: got.extend(map(json.loads, reader)), daemon=True).start()
        until(lambda: got and got[-1]["number"] == 499)
    assert sender.dropped == 500 - len(got) > 400 and got[0]["x_m"] is None


@pytest.mark.parametrize(("limit", "full"), [(4000, "at.jsonl"), (60_000, "tracks.partial.mp4")])
def test_a_full_disk_leaves_readable_files(hall, tmp_path, keep, limit, full):
    prelude = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    options = ["--video", f"middle={hall / 'middle.mp4'}", "--mode", "radio", "--out", "."]
    options += ["--publish", "at.jsonl"] if full == "at.jsonl" else ["--render"]
    inputs = [hall / "site.toml", hall / "readings.csv"]
    run = keep(
        Command(
            tmp_path,
            "track",
            *inputs,
            *options,
            prelude=prelude,
            environment={"PYTHONDONTWRITEBYTECODE": "1"},
        )
    )
    assert run.end(None) == 2 and f"{full}: File too large" in run.err and "Traceback" not in run.err
    rows = list(csv.reader((tmp_path / "tracks.partial.csv").read_text().splitlines()))
    assert len(rows) > 2 and {len(row) for row in rows} == {12}
    if full == "at.jsonl":
        assert [json.loads(line)["tag"] for line in (tmp_path / full).read_text().splitlines()][-1] == "tag1"
    else:
        assert sum(1 for _ in Video(tmp_path / full)) >= 5
