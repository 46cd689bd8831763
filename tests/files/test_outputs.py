"""Users' text stays text, no input is lost, and clocks that do not meet are shown."""

import csv
import os
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.io.atomic import atomic_path, write_text
from crbtrack.io.row_stream import RowStream
from crbtrack.io.tables import read_table
from crbtrack.io.writing import file_stems, write_table

NOON = 1740830400  # 2025-03-01 12:00 UTC


def track(cli, hall, readings, out, *options):
    video = f"west={hall / 'west.mp4'}"
    return cli(
        "track", hall / "site.toml", readings, "--video", video, "--mode", "radio", "--out", out, *options
    )


def dated(hall, zone):
    header, *rows = (hall / "readings.csv").read_text().splitlines()
    cells = (row.split(",", 1) for row in rows)
    stamps = ((datetime.fromtimestamp(NOON + float(time_s), UTC), rest) for time_s, rest in cells)
    return "\n".join([header, *(f"{stamp:%Y-%m-%dT%H:%M:%S.%f}{zone},{rest}" for stamp, rest in stamps)])


@given(st.text("=+-@'\"<>./,;1ab \n", min_size=1).map(str.strip))
def test_any_text_reads_back_and_is_no_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    write_table(path, ["tag", "n"], [[text, -1.5]])
    assert read_table(path, ["tag"]).text("tag") == [text]
    with path.open(newline="") as file:
        assert not list(csv.reader(file))[1][0].startswith(tuple("=+-@"))


def test_file_names_are_harmless_and_distinct(tmp_path):
    names = ["A", "a", "a+2", "../x", "..", "<b>", "NUL", "-rf", "", "é" * 200, "é" * 201, "a.partial"]
    stems = file_stems(names)
    assert stems["A"] == "A" and stems["a"] == "a+2" and stems["NUL"] != "NUL" and stems["-rf"][0] != "-"
    for stem in stems.values():
        (tmp_path / f"{stem.lower()}.txt").touch()
    assert len(list(tmp_path.iterdir())) == len(names)


@pytest.mark.parametrize("tag", ["=1+1", "../x", "<b>$x_$"])
def test_an_odd_tag_goes_through_a_run_as_itself(cli, hall, saved, tmp_path, tag):
    readings, truth = (
        saved((hall / n).read_text().replace("tag1", tag), n) for n in ("readings.csv", "truth.csv")
    )
    assert track(cli, hall, readings, tmp_path / "run").status == 0
    for name in ("tracks.csv", "positions.csv", "tags.csv"):
        assert set(read_table(tmp_path / "run" / name, ["tag"]).text("tag")) == {tag}
        assert ",=" not in (tmp_path / "run" / name).read_text()
    labels = f"west={hall / 'west-labels.txt'}"
    tags = saved(f"id,tag\n1,{tag}\n")
    assert cli("evaluate", tmp_path / "run", "--truth", truth, "--labels", labels, "--tags", tags).status == 0


def test_a_first_box_finds_its_tag_in_any_spelling(cli, hall, saved, tmp_path):
    readings = saved((hall / "readings.csv").read_text().replace("tag1", "AA:BB:CC:00:11:22"))
    starts = saved((hall / "starts.csv").read_text().replace("tag1", "aabbcc001122"), "starts.csv")
    outcome = track(cli, hall, readings, tmp_path, "--starts", starts, "--mode", "paper")
    assert outcome.status == 0 and "no readings" not in outcome.err
    assert read_table(tmp_path / "tags.csv", ["tag"]).text("tag") == ["AA:BB:CC:00:11:22"]
    assert (
        cli("evaluate", tmp_path, "--labels", f"west={hall / 'west-labels.txt'}", "--starts", starts).status
        == 0
    )


def test_no_input_is_overwritten(cli, hall, tmp_path):
    readings = shutil.copy(hall / "readings.csv", tmp_path / "positions.csv")
    boxes = shutil.copy(hall / "west-labels.txt", tmp_path / "west.txt")
    os.link(readings, tmp_path / "link.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for outcome in (
        track(cli, hall, readings, tmp_path),
        track(cli, hall, hall / "readings.csv", tmp_path, "--detections", boxes),
        cli("locate", hall / "site.toml", readings, "--out", tmp_path / "link.csv"),
    ):
        assert outcome.status == 2 and "overwrite this input" in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_write_loses_nothing(tmp_path):
    write_text(tmp_path / "a.csv", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.csv") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    RowStream(tmp_path / "b.csv", ["killed"]).close()
    RowStream(tmp_path / "b.csv", ["again"]).finish()
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == {"a.csv": "old", "b.partial.csv": "killed\n", "b.csv": "again\n"}


def test_dates_give_the_tracks_that_seconds_give(cli, hall, saved, tmp_path, in_berlin):
    assert track(cli, hall, hall / "readings.csv", tmp_path / "plain").status == 0
    plain = tmp_path / "plain" / "positions.csv"
    for zone, start in [("Z", NOON), ("Z", "west=2025-03-01T14:00:00+02:00"), ("", "2025-03-01 12:00")]:
        assert track(cli, hall, saved(dated(hall, zone)), tmp_path, "--video-start", start).status == 0
        boxes = (np.loadtxt(folder / "west.txt", delimiter=",") for folder in (tmp_path, tmp_path / "plain"))
        np.testing.assert_allclose(*boxes, atol=0.1)
        assert len(read_table(tmp_path / "positions.csv", ["tag"])) == len(read_table(plain, ["tag"]))


@pytest.mark.parametrize(
    ("zone", "start", "words"),
    [
        (
            "Z",
            "0",
            ["from 0.0 to 1.0 s", "from 2025-03-01T13:00:00.0", "Unix time 1740830400.0", "west=TIME"],
        ),
        ("Z", "2025-03-01T11:00Z", ["from 2025-03-01T12:00:00.000+01:00", "from 2025-03-01T13:00:00.0"]),
        ("Z", "2025-03-01T13:00", ["has no time zone", "2025-03-01T13:00:00.000+01:00"]),
        ("", "2025-03-01T11:00Z", ["is absolute", "2025-03-01T12:00:00.000"]),
        ("Z", "01/03/2025 13:00", ["--video-start is '01/03/2025 13:00'", "ISO 8601"]),
        ("Z", NOON * 1000, ["milliseconds"]),
        ("Z", "nan", ["not a time"]),
    ],
)
def test_clocks_that_do_not_meet_are_shown(cli, hall, saved, tmp_path, in_berlin, zone, start, words):
    outcome = track(cli, hall, saved(dated(hall, zone)), tmp_path / "run", "--video-start", start)
    assert outcome.status == 2 and all(word in outcome.err for word in words), outcome.err
    assert not (tmp_path / "run").exists()


def test_a_video_in_a_gap_of_the_readings_is_refused(cli, hall, saved, tmp_path):
    readings = saved("time_s,tag,anchor,value\n1,t,a01,-70\n900,t,a01,-70\n")
    outcome = track(cli, hall, readings, tmp_path, "--video-start", "50")
    assert (
        outcome.status == 2
        and "from 50.0 to 51.0 s" in outcome.err
        and "none from 1.0 to 900.0" in outcome.err
    )
