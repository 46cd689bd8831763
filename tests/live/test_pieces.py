"""Live runs in pieces. A stand-in for the cameras and the broker gives moments, and moves the clock on."""

import csv
import errno
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from crbtrack.cli import live
from crbtrack.io import retention
from crbtrack.io.frames import Frame
from crbtrack.io.piece_ledger import Stamp
from crbtrack.io.rotation import Keeper
from crbtrack.io.row_stream import RowStream
from crbtrack.io.site_file import load_site
from crbtrack.io.video import Video
from crbtrack.radio.readings import Positions
from crbtrack.running.live import Moment
from crbtrack.running.live_recording import Replay

START_S, DAY_S = 1_800_000_000.0, 86_400.0
SITE = """
[area]
polygon_m = [[0, 0], [12, 0], [12, 6], [0, 6]]
[[zone]]
id = "hall"
polygon_m = [[0, 0], [6, 0], [6, 6], [0, 6]]
[[zone]]
id = "kitchen"
polygon_m = [[6, 0], [12, 0], [12, 6], [6, 6]]
[[camera]]
id = "door"
size_px = [64, 48]
K = [[30, 0, 32], [0, 30, 24], [0, 0, 1]]
R = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
T_m = [-6, 1, 4]
"""
LOCATE = ("locate", "site.toml", "-", "--out", "at.csv", "--events", "events.csv", "--record", "rec")
TRACK = ("track", "site.toml", "-", "--video", "door=0", "--mode", "radio", "--out", "run", "--record", "rec")
PIECES = ("--rotate-minutes", 4 / 60)


class Computer:
    """Its run has 12 s in which `ann` walks into the kitchen, and `box` stays in the hall."""

    def __init__(self):
        self.uptime_s, self.offset_s, self.boot, self.each_second = (
            1e4,
            START_S - 1e4,
            "first",
            lambda _: None,
        )

    def stamp(self):
        return Stamp(self.uptime_s + self.offset_s, self.uptime_s, self.boot)

    def moments(self, cameras):
        for second in range(12):
            self.each_second(second)
            time_s, xy_m = self.stamp().unix_s, [(2.0 + 0.7 * second, 3), (2, 2)]
            heard = Positions.of([time_s] * 2, ["ann", "box"], xy_m=xy_m, sigma_m=[0.2, 0.2])
            image = np.full((48, 64, 3), 20 * second, np.uint8)
            yield Moment(time_s, dict.fromkeys(cameras, Frame(second + 1, time_s, image)), heard)
            self.uptime_s += second < 11
        self.uptime_s += 1


@pytest.fixture
def computer(monkeypatch, tmp_path):
    own = Computer()

    class Run(nullcontext):
        def __init__(self, intake, _source, cameras):
            super().__init__()
            self.intake, self.summary = intake, list
            self.moments = self.ticks = lambda *_: own.moments(cameras or ())

    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(SITE)
    monkeypatch.setattr(live, "LiveRun", Run)
    monkeypatch.setattr(live.Connections, "_source", lambda *_: None)
    monkeypatch.setattr(live, "Keeper", partial(Keeper, clock=lambda: own.uptime_s))
    monkeypatch.setattr(Stamp, "now", own.stamp)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return own


def rows(*paths):
    return [row for path in paths for row in csv.DictReader(Path(path).read_text().splitlines())]


def pieces(pattern):
    return sorted(Path().glob(pattern))


def visible(folder="."):
    return {str(path) for path in Path(folder).rglob("[!.]*") if path.is_file()} - {"site.toml"}


def dwell(cli, *given):
    found = json.loads(cli("dwell", *given, "--json").out)
    return {(one["tag"], one["zone"]): (one["dwell_s"], one["visits"], one["open_visits"]) for one in found}


def test_a_short_run_is_not_split(cli, computer):
    assert cli(*LOCATE).status == 0
    assert visible() == {"at.csv", "events.csv", "rec/recording.json", "rec/readings.csv", "rec/steps.csv"}


def test_pieces_of_positions_add_up_to_their_replay(cli, computer):
    assert cli(*LOCATE, *PIECES, "--publish", "log.jsonl").status == 0
    assert [len(rows(path)) for path in pieces("at.*")] == [8, 8, 8] and len(pieces("rec/piece-*")) == 3
    assert cli("locate", "site.toml", "rec", "--out", "again.csv", "--events", "whole.csv").status == 0
    assert rows(*pieces("at.piece-*")) == rows("again.csv")
    assert rows(*pieces("events.piece-*Z.csv")) == rows("whole.csv")
    lines = [line for path in pieces("log.*")[::-1] for line in path.read_text().splitlines()]
    assert len(lines) == 24 + len(rows("whole.csv"))
    assert dwell(cli, "events.csv") == dwell(cli, *pieces("events*")) == dwell(cli, "whole.csv")
    assert dwell(cli, "log.jsonl") == dwell(cli, "whole.csv") and len(dwell(cli, "whole.csv")) == 3
    assert cli("locate", "site.toml", "rec", "--smooth", "--tag", "box", "--out", "smooth.csv").status == 0
    assert [(row["tag"], round(float(row["x_m"]))) for row in rows("smooth.csv")] == [("box", 2)] * 12


def test_each_piece_of_tracks_is_whole_and_the_oldest_may_go(cli, computer):
    assert cli(*TRACK, *PIECES, "--render").status == 0
    assert cli("track", "site.toml", "rec", "--mode", "radio", "--out", "again").status == 0
    for name in ("tracks.csv", "positions.csv", "events.csv"):
        assert rows(*pieces(f"run/piece-*/{name}")) == rows(f"again/{name}") != []
    assert [len(list(Video(path))) for path in pieces("rec/piece-*/door.mp4")] == [4, 4, 4]
    assert len(pieces("run/piece-*/tracks.mp4")) == 3 and dwell(cli, "run") == dwell(cli, "again")
    assert dwell(cli, pieces("run/piece-*")[1])["box", "hall"] == (4, 1, 1)

    for folder in ("run", "rec"):
        shutil.rmtree(pieces(f"{folder}/piece-*")[0])
    frames = [moment.frames["door"] for moment in Replay("rec", load_site("site.toml")).moments()]
    assert [(one.number, round(one.image.mean() / 20)) for one in frames] == [
        (n + 1, n) for n in range(4, 12)
    ]
    assert dwell(cli, "run")["box", "hall"] == (8, 1, 1)
    assert cli("clips", "run", "--tag", "ann", "--no-blur", "--from", "2027-01-15T08:00:06Z").status == 0
    assert [round(one.image[:200].mean() / 20) for one in Video("run/clip-ann.mp4")] == [*range(6, 12)]


def test_results_and_their_recording_may_share_a_folder(cli, computer):
    assert cli(*TRACK[:-1], "run", *PIECES).status == 0
    assert len(list(Replay("run", load_site("site.toml")).moments())) == 12
    assert cli("clips", "run", "--tag", "box").status == 0 and len(list(Video("run/clip-box.mp4"))) == 12


def test_a_kill_at_any_move_of_a_file_loses_nothing(cli, computer, monkeypatch):
    """The folders are copied as they stand before each renaming, which is what a kill would leave."""
    copies, used = count(), []

    def copying(move, path, target):
        if not path.name.startswith(".crbtrack") and used[-1:] == [8]:
            number = next(copies)
            for name in ("run", "rec"):
                shutil.copytree(name, f"killed{number}/{name}")
        return move(path, target)

    computer.each_second = used.append
    with monkeypatch.context() as patch:
        for move in (Path.rename, Path.replace):
            patch.setattr(Path, move.__name__, lambda path, to, move=move: copying(move, path, to))
        assert cli(*TRACK, *PIECES).status == 0
    assert len(pieces("killed*")) > 15
    for folder in pieces("killed*"):
        moments = list(Replay(folder / "rec", load_site("site.toml")).moments())
        assert [len(one.heard) for one in moments] == [2] * 8
        # An open video lacks its last fragment.
        assert [one.frames["door"].number for one in moments[:7]] == [*range(1, 8)]
        assert dwell(cli, folder / "run")["box", "hall"][1:] == (1, 1)
        assert ("ann", "hall") in dwell(cli, folder / "run")


def test_a_restart_carries_on_and_deletes_only_its_own_old_files(cli, computer):
    assert cli(*TRACK, *PIECES).status == 0
    first, second, third = pieces("rec/piece-*")
    (first / "notes.txt").write_text("mine")
    (first / "readings.csv").write_text((first / "readings.csv").read_text().replace("ann", "bob"))
    (second / "steps.csv").rename("steps.csv")
    (second / "steps.csv").symlink_to(Path("steps.csv").resolve())
    third.rename("moved")
    third.symlink_to(Path("moved").resolve())
    moved = visible("moved")
    computer.uptime_s += 2 * DAY_S
    status, _, err = cli(*TRACK, *PIECES, "--keep-days", 1)
    assert status == 0 and f"{first / 'readings.csv'} is not as crbtrack left it" in err
    assert {path.name for path in first.iterdir()} == {"notes.txt", "readings.csv"}
    assert visible("moved") == moved and (second / "steps.csv").read_text().startswith("time_s")
    assert (
        not pieces("run/piece-*")
        and len(pieces("run/run-2/piece-*")) == len(pieces("rec/run-2/piece-*")) == 3
    )
    assert dwell(cli, "run")["box", "hall"][1:] == (1, 0)


def test_published_lines_are_deleted_only_if_crbtrack_began_the_file(cli, computer):
    Path("mine.jsonl").write_text("mine\n")
    arguments = (*LOCATE, *PIECES, "--publish", "mine.jsonl", "--publish", "own.jsonl", "--keep-days", 1)
    assert cli(*arguments).status == 0
    old = visible()
    computer.uptime_s += 2 * DAY_S
    assert cli(*LOCATE[:3], *arguments[-6:], "--out", "at.csv").status == 0
    assert any(Path(name).read_text().startswith("mine\n") for name in visible() if "mine" in name)
    assert not pieces("at.piece*") and not pieces("own.piece*") and "rec/readings.csv" not in old
    assert len(Path("own.jsonl").read_text().splitlines()) == 24 + 6


@pytest.mark.parametrize(
    ("passed_s", "clock_s", "uptime_s", "is_kept"),
    [
        (60, 400 * DAY_S, None, True),  # the clock is set forwards
        (2 * DAY_S, -400 * DAY_S, None, False),  # or back
        (60, 400 * DAY_S, 30, True),  # a boot, and the clock is not yet right
        (2 * DAY_S, 0, 3600, False),
        (DAY_S / 2, 0, 3600, True),
    ],
)
def test_age_is_not_fooled_by_the_clock(cli, computer, passed_s, clock_s, uptime_s, is_kept):
    assert cli(*LOCATE[:5]).status == 0
    unix_s, old = computer.stamp().unix_s + passed_s + clock_s, rows("at.csv")
    computer.uptime_s, computer.boot = (
        (uptime_s, "next") if uptime_s else (computer.uptime_s + passed_s, "first")
    )
    computer.offset_s = unix_s - computer.uptime_s
    assert cli(*LOCATE[:5], "--keep-days", 1).status == 0
    assert (old in [rows(path) for path in pieces("at*.csv")]) == is_kept


def test_a_piece_that_is_being_written_is_never_deleted(cli, computer):
    def another_run_sweeps(second):
        computer.uptime_s += 2 * DAY_S * (second == 5)
        retention.Retention(1).sweep(Path("rec"), "recording", nullcontext(), set())

    computer.each_second = another_run_sweeps
    assert cli(*LOCATE, "--rotate-minutes", 0).status == 0 and len(rows("rec/steps.csv")) == 12


def test_a_full_disk_is_named_and_keeps_what_was_written(cli, computer, monkeypatch):
    def fill(second):
        def write(table, _):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(table.growing_as))

        if second == 6:
            patch.setattr(RowStream, "write", write)

    computer.each_second = fill
    with monkeypatch.context() as patch:
        status, _, err = cli(*LOCATE, *PIECES)
    assert (
        status == 2 and "at.partial.csv: No space left on device. All that was written before is kept" in err
    )
    assert cli("locate", "site.toml", "rec", "--out", "again.csv").status == 0
    assert rows(*pieces("at.piece*"), "at.partial.csv") == rows("again.csv") and len(rows("again.csv")) == 12


@pytest.mark.skipif(sys.platform != "linux", reason="it needs SIGKILL and the boot's id")
def test_a_real_run_sweeps_as_it_goes_and_its_remains_go_after_a_kill(tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    command = [sys.executable, "-c", "from crbtrack.cli.main import main; main()", *LOCATE, "--every", "0.05"]
    options = ("--rotate-minutes", "0.004", "--keep-days", "6e-6")
    with subprocess.Popen([*command, *options], cwd=tmp_path, stdin=subprocess.PIPE, bufsize=0) as process:
        for _ in range(1200):
            process.stdin.write(b'{"tag": "ann", "x_m": 2, "y_m": 3}\n')
            time.sleep(0.05)
            if (names := sorted(path.name for path in tmp_path.glob("rec/piece-*"))) and names[
                0
            ] > "piece-0002":
                break
        process.kill()
    assert names[0] > "piece-0002"
    for root, key in ((tmp_path / "rec", "recording"), (tmp_path, "at.csv")):
        retention.Retention(0).sweep(root, key, nullcontext(), set())
    # Only a file that the kill caught between its making and its first note can be left.
    assert all(
        len(path.read_bytes().splitlines()) <= 2
        for path in [*tmp_path.glob("at*"), *tmp_path.glob("rec/**/*.csv")]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--keep-days", 0), "--keep-days is above 0"),
        (("--keep-days", "nan"), "--keep-days is above 0"),
        (("--rotate-minutes", -1), "--rotate-minutes is 0 for never"),
        (("--rotate-minutes", 0, "--keep-days", 1), "deletes whole pieces"),
    ],
)
def test_bad_options_are_refused(cli, computer, options, cause):
    status, _, err = cli(*LOCATE, *options)
    assert status == 2 and cause in err and not visible()
