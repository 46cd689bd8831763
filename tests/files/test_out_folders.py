"""A command's --out folder keeps a user's files, and keeps no result of an earlier run."""

import shutil

import pytest

from crbtrack import planning
from crbtrack.running.outputs import TrackFiles

TRACKED = {"tracks.csv", "positions.csv", "tags.csv"}


def names(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


@pytest.fixture(params=["with its ledger", "as version 0.1.0 left it"])
def age(request, tmp_path):
    def drop_ledgers():
        for path in tmp_path.glob(".crbtrack-*") if "0.1.0" in request.param else ():
            path.unlink()

    return drop_ledgers


@pytest.fixture
def track(cli, hall, tmp_path):
    def run(cameras, *options):
        videos = [f"--video={camera}={hall / camera}.mp4" for camera in cameras]
        inputs = [hall / "site.toml", hall / "readings.csv", *videos]
        return cli("track", *inputs, "--mode", "radio", "--out", tmp_path, *options)

    return run


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tags.csv", "id,tag\n1,anna\n"),
        ("west.txt", "1,1,912.5,484.25,97.0,109.0,0.93,-1,-1,-1\n"),
        ("tracks.mp4", "a film"),
    ],
)
@pytest.mark.parametrize("rerun", [False, True])
def test_track_refuses_a_users_file_before_it_starts(track, age, tmp_path, monkeypatch, name, text, rerun):
    if rerun:
        assert track(["west"]).status == 0
        age()
    (tmp_path / name).write_text(text)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.delattr(TrackFiles, "add")
    outcome = track(["west"], "--render")
    assert outcome.status == 2 and f"{name}: this command did not write" in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_rerun_with_fewer_cameras_leaves_only_its_own_results(track, age, tmp_path):
    assert track(["west", "middle", "east"], "--render").status == 0
    age()
    shutil.copy(tmp_path / "middle.txt", tmp_path / "kept.txt")
    (tmp_path / "east.txt").write_text("my notes on the east camera")
    assert track(["west"]).status == 0
    assert names(tmp_path) == {*TRACKED, "west.txt", "east.txt", "kept.txt"}


def test_an_earlier_result_that_is_an_input_stays(track, tmp_path):
    assert track(["west", "middle"]).status == 0
    assert track(["west"], "--detections", tmp_path / "middle.txt").status == 0
    assert names(tmp_path) == {*TRACKED, "west.txt", "middle.txt"}


def test_link_replaces_only_its_own(cli, hall, age, tmp_path):
    def link(*cameras):
        tracks = [f"--tracks={camera}={hall / camera}-labels.txt" for camera in cameras]
        videos = [f"--video={camera}={hall / camera}.mp4" for camera in cameras]
        return cli("reid", "link", *tracks, *videos, "--out", tmp_path)

    assert link("west", "middle").status == 0
    age()
    assert link("west").status == 0 and names(tmp_path) == {"links.csv", "west.txt"}
    (tmp_path / "middle.txt").write_text("mine")
    assert link("middle").status == 2 and (tmp_path / "middle.txt").read_text() == "mine"


def test_plan_replaces_only_its_own(cli, hall, age, tmp_path, monkeypatch):
    plan = ("plan", "--room", "8x6", "--preset", "uwb", "--anchors", 4, "--trials", 100, "--out", tmp_path)
    plan += ("--simulate", "none")
    assert cli(*plan).status == 0 and "losses.csv" in names(tmp_path)
    age()
    assert cli(*plan, "--at", "4,3").status == 0 and "losses.csv" not in names(tmp_path)
    (tmp_path / "anchors.csv").write_text("as surveyed")
    monkeypatch.setattr(planning, "make_plan", None)
    assert "anchors.csv: this command did not write" in cli(*plan, "--place", "mean").err


def test_simulated_videos_stay_as_long_as_their_walks(cli, hall, tmp_path):
    simulate = ("simulate", hall / "site.toml", "--seconds", 1, "--out", tmp_path)
    assert cli(*simulate, "--video", "--fps", 1).status == 0
    assert cli(*simulate, "--loss", 0.5).status == 0 and "west-labels.txt" in names(tmp_path)
    assert cli(*simulate, "--seed", 1).status == 0 and names(tmp_path) == {"readings.csv", "truth.csv"}


def test_a_plot_replaces_a_plot_but_not_a_users_picture(cli, hall, tmp_path):
    evaluate = ("evaluate", hall / "truth.csv", "--truth", hall / "truth.csv", "--out", tmp_path)
    assert cli(*evaluate).status == cli(*evaluate).status == 0
    for name, command in [
        ("positioning", evaluate),
        ("site-plan", ("check", hall / "site.toml", *evaluate[-2:])),
    ]:
        (tmp_path / f"{name}.png").write_text("a drawing")
        assert cli(*command).status == 2 and (tmp_path / f"{name}.png").read_text() == "a drawing"
