import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.evaluation.tracking import TrackScores

HEADER = "frame,time_s,camera,tag,x,y,w,h,state\n"
# Against person 7, who stays at (0, 0, 100, 100) in frames 1 to 5, the overlaps are 1, 0.6, 1/3, 0 and none.
TRACKS = HEADER + (
    "1,0.0,hall,007,0,0,100,100,tracked\n"
    "2,0.1,hall,007,25,0,100,100,tracked\n"
    "3,0.2,hall,007,50,0,100,100,coasting\n"
    "4,0.3,hall,007,300,0,100,100,tracked\n"
    "15,1.4,hall,007,0,0,100,100,tracked\n"
    "16,1.5,hall,007,0,0,100,100,tracked\n"
)
LABELS = "".join(f"{frame},7,0,0,100,100,1\n{frame},8,300,0,100,100,1\n" for frame in range(1, 6))
SCORE = ("evaluate", "tracks.csv", "--labels", "hall=labels.txt")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tracks.csv").write_text(TRACKS)
    Path("labels.txt").write_text(LABELS)
    Path("starts.csv").write_text("tag,camera,frame,x,y,w,h\n007,hall,1,2,2,100,100\n")
    Path("ids.csv").write_text("id,tag\n7,007\n")
    Path("truth.csv").write_text("time_s,tag,x_m,y_m\n0,a,0,0\n10,a,10,0\n")


@pytest.mark.parametrize("wearer", [("--tag", "007=7"), ("--tags", "ids.csv")])
def test_scores_match_a_worked_case(cli, wearer):
    [scores] = json.loads(cli(*SCORE, *wearer, "--json").out)
    assert scores.pop("run") == "tracks.csv"
    shares = {"success": 0.4, "precision": 0.2, "recall": 0.6, "tracked": 0.6, "wrong": 0.4}
    assert scores == pytest.approx({"auc": (1 + 0.6 + 1 / 3) / 5, "labels": 5, **shares})


def test_a_first_box_names_the_wearer_and_is_not_scored(cli):
    [scores] = json.loads(cli(*SCORE, "--starts", "starts.csv", "--json").out)
    assert (scores["labels"], scores["auc"]) == pytest.approx((4, (0.6 + 1 / 3) / 4))


def test_labels_flagged_0_are_ignored(cli):
    Path("labels.txt").write_text(LABELS.replace("4,7,0,0,100,100,1", "4,7,0,0,100,100,0"))
    [scores] = json.loads(cli(*SCORE, "--tag", "007=7", "--json").out)
    assert (scores["labels"], scores["wrong"]) == pytest.approx((4, 0.2))


def test_a_box_with_id_minus_1_is_nobody(cli):
    Path("labels.txt").write_text("1,-1,2,2,100,100,1\n" + LABELS)  # right under the first box
    [scores] = json.loads(cli(*SCORE, "--starts", "starts.csv", "--json").out)
    assert (scores["labels"], scores["auc"]) == pytest.approx((4, (0.6 + 1 / 3) / 4))
    assert "No label has the id -1" in cli(*SCORE, "--tag", "007=-1").err
    Path("labels.txt").write_text("1,-1,2,2,100,100,1\n2,-1,2,2,100,100,1\n")
    assert "not detections" in cli(*SCORE, "--starts", "starts.csv").err


def test_scoring_begins_at_one_moment_in_cameras_of_different_rates(cli):
    fast = "".join(f"{frame},{(frame - 1) / 20},fast,007,0,0,100,100,tracked\n" for frame in (1, 5))
    Path("tracks.csv").write_text(TRACKS + fast)
    Path("starts.csv").write_text("tag,camera,frame,x,y,w,h\n007,hall,2,0,0,100,100\n")
    [scores] = json.loads(cli(*SCORE, "--labels", "fast=labels.txt", "--starts", "starts.csv", "--json").out)
    assert scores["labels"] == 3 + 2


def test_runs_stand_side_by_side_and_an_empty_one_scores_0(cli):
    Path("_$x^$").mkdir()
    Path("_$x^$/tracks.csv").write_text(HEADER)
    outcome = cli(*SCORE, "_$x^$", "--tag", "007=7", "--out", "plots")
    assert [line.split()[:2] for line in outcome.out.splitlines()[1:]] == [
        ["tracks.csv", "0.387"],
        ["_$x^$", "0.000"],
    ]
    assert Path("plots/tracking.png").read_bytes().startswith(b"\x89PNG")


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_auc_is_the_area_under_the_success_plot(overlaps):
    scores, thresholds = TrackScores(*[np.array(overlaps)] * 4), np.linspace(0, 1, 2001)
    assert scores.auc == pytest.approx(np.trapezoid(scores.success(thresholds), thresholds), abs=1e-3)


def test_positions_match_a_worked_case(cli):
    square = '"POLYGON ((0 -1, 4 -1, 4 1, 0 1, 0 -1))"'
    rows = f"time_s,tag,x_m,y_m,region_wkt\n2,a,2,3,{square}\n6,a,6,4,{square}\n7,a,,,\n11,a,0,0,\n"
    Path("p.csv").write_text(rows)
    [scores] = json.loads(cli("evaluate", "p.csv", "--truth", "truth.csv", "--json", "--out", ".").out)
    expected = {"answered": 2 / 3, "rmse_m": math.sqrt(12.5), "median_m": 3.5, "coverage": 0.5, "area_m2": 8}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert Path("positioning.png").exists()
    for old, new, cause in (("POLYGON", "POLY", "line 2"), (",a,", ",b,", "'b'")):
        Path("p.csv").write_text(rows.replace(old, new))
        outcome = cli("evaluate", "p.csv", "--truth", "truth.csv")
        assert outcome.status == 2 and cause in outcome.err


@pytest.mark.parametrize(
    ("arguments", "tracks", "cause"),
    [
        (SCORE[:2], TRACKS, "--labels"),
        (SCORE, TRACKS, "'007'"),
        ((*SCORE, "--tag", "007=9"), TRACKS, "id 9"),
        ((*SCORE, "--tag", "07=7"), TRACKS, "Did you mean '007'"),
        ((*SCORE, "--tag", "007=x"), TRACKS, "whole number"),
        ((*SCORE, "--tag", "007=7,8"), TRACKS, "two labels"),
        ((*SCORE, "--tag", "007=7"), TRACKS.replace("hall", "hal"), "Did you mean 'hal'"),
        ((*SCORE, "--tag", "007=7"), TRACKS.replace("2,0.1", "1,0.1"), "two boxes"),
        ((*SCORE, "--tag", "007=7"), TRACKS.replace("coasting", "lost"), "line 4"),
    ],
)
def test_a_mistake_is_named_and_not_scored(cli, arguments, tracks, cause):
    Path("tracks.csv").write_text(tracks)
    outcome = cli(*arguments)
    assert outcome.status == 2 and cause in outcome.err
