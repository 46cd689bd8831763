"""`--serve`, with a visitor in a thread beside the command."""

import configparser
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import typer

from crbtrack.cli.main import app
from live.servers import free_port, program, until
from serving.visitor import Visitor

UNIT = Path(__file__).parents[2] / "examples" / "crbtrack.service"
READING = json.dumps({"tag": "ann", "values": {"a01": -71, "a02": -68, "a04": -66, "a05": -59}}) + "\n"


@pytest.fixture
def visit(cli, demo_inputs, tmp_path, monkeypatch):
    """Runs a command until `look` has returned, and then sends SIGTERM. Gives the outcome and what it saw."""
    monkeypatch.chdir(shutil.copytree(demo_inputs, tmp_path / "work"))
    before = signal.signal(signal.SIGTERM, lambda *_: None)

    def run(command, look):
        def watch():
            try:
                until(visitor.state)
                return look(visitor)
            finally:
                os.kill(os.getpid(), signal.SIGTERM)

        visitor = Visitor(f"http://127.0.0.1:{free_port()}/")
        with ThreadPoolExecutor(1) as thread:
            seen = thread.submit(watch)
            outcome = cli(*command.split(), "--serve", "--listen", visitor.port)
            assert visitor.address in outcome.err and visitor.state() is None, outcome.err
            return outcome, seen.result()

    yield run
    signal.signal(signal.SIGTERM, before)


def at_the_end(visitor):
    return until(lambda: visitor.state(status="ended"))


def test_a_table_plays_at_its_own_pace_and_its_results_are_whole_while_the_page_stays(cli, visit):
    header, *rows = Path("readings.csv").read_text().splitlines(keepends=True)
    rows = [row for row in rows if float(row.split(",")[0]) <= 1]
    Path("short.csv").write_text("".join([header, *rows]))
    assert cli("locate", "site.toml", "short.csv", "--every", 0.25, "--out", "plain.csv").status == 0
    began_s = time.monotonic()
    outcome, (state, written) = visit(
        "locate site.toml short.csv --every 0.25 --out served.csv",
        lambda visitor: (at_the_end(visitor), Path("served.csv").read_text()),
    )
    assert outcome.status == 0 and written == Path("plain.csv").read_text()
    first, *_, last = (row.split(",") for row in written.splitlines()[1:])
    assert time.monotonic() - began_s >= float(last[0]) - float(first[0]) > 0.5
    assert state["tags"][0]["xy_m"] == pytest.approx([float(last[2]), float(last[3])], abs=0.006)
    assert sum(one["total"] for one in state["anchors"]) == len(rows)


def test_track_shows_its_camera_and_a_cut_run_leaves_only_partial_results(visit):
    def look(visitor):
        return until(lambda: (one := visitor.get("/api/picture?tag=tag1")).status == 200 and one)

    command = "track site.toml readings.csv --video middle=middle.mp4 --mode radio --out run"
    outcome, picture = visit(command, look)
    assert outcome.status == 130 and not Path("run/tracks.csv").exists()
    shown = json.loads(picture.headers["crbtrack-track"])
    rows = [row.split(",") for row in Path("run/tracks.partial.csv").read_text().splitlines()[1:]]
    [row] = (row for row in rows if float(row[1]) == pytest.approx(shown["time_s"]))
    assert shown["box"] == pytest.approx([float(cell) for cell in row[4:8]], abs=0.06)


def test_sigterm_ends_a_live_run_cleanly_and_its_recording_replays(visit, monkeypatch):
    def look(visitor):
        os.write(writer, READING.encode() + b"not a reading\n")
        until(lambda: visitor.metrics()["crbtrack_readings_total",] == 4)
        return visitor.state(source="live", status="running"), visitor.metrics()

    reader, writer = os.pipe()
    with os.fdopen(reader) as stdin, os.fdopen(writer, "w"):
        monkeypatch.setattr(sys, "stdin", stdin)
        outcome, (state, metrics) = visit("locate site.toml - --every 0.2 --out at.csv --record kept", look)
    assert outcome.status == 0 and ",ann," in Path("at.csv").read_text()
    assert state["tags"][0]["id"] == "ann" and metrics["crbtrack_readings_left_out_total",] == 1

    outcome, state = visit("locate site.toml kept --every 0.2", at_the_end)
    heard = [one["id"] for one in state["anchors"] if one["condition"] == "ok"]
    assert outcome.status == 0 and heard == ["a01", "a02", "a04", "a05"]


def test_the_demo_needs_nothing_and_writes_nothing(visit):
    before = set(Path().iterdir())
    outcome, (state, site) = visit("demo --seconds 1", lambda one: (at_the_end(one), one.json("site")))
    assert outcome.status == 0 and set(Path().iterdir()) == before
    assert state["source"] == "simulation" and len(site["floors"]) == 2
    assert sum("xy_m" in tag for tag in state["tags"]) == 8
    assert {one["condition"] for one in state["cameras"]} == {"ok"}


def test_refusals_come_before_anything_is_written(cli, demo_inputs, tmp_path, monkeypatch):
    command = [
        "locate",
        demo_inputs / "site.toml",
        demo_inputs / "readings.csv",
        "--out",
        tmp_path / "at.csv",
    ]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command += ["--listen", port := taken.getsockname()[1]]
        outcomes = {"--listen needs --serve": cli(*command)}
        outcomes[f"port {port} of 127.0.0.1: another program is using"] = cli(*command, "--serve")
        monkeypatch.setitem(sys.modules, "uvicorn", None)
        outcomes['pip install ".[serve]"'] = cli(*command, "--serve")
    for cause, outcome in outcomes.items():
        assert outcome.status == 2 and cause in outcome.err
    assert not list(tmp_path.iterdir())


def test_the_systemd_unit_is_valid_and_so_is_its_command(tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(text := UNIT.read_text().replace("\\\n", " "))
    executable, name, *arguments = shlex.split(unit["Service"]["ExecStart"])
    assert typer.main.get_command(app).commands[name].make_context(name, arguments).params["serve"]
    (tmp_path / UNIT.name).write_text(text.replace(executable, sys.executable))
    done = subprocess.run([program("systemd-analyze"), "verify", tmp_path / UNIT.name], capture_output=True)
    assert done.returncode == 0 and UNIT.name.encode() not in done.stderr, done.stderr
