"""`crbtrack track --tracks`."""

import csv
import subprocess
import sys

import numpy as np
import pytest

from crbtrack.io.readings_file import write_readings
from crbtrack.io.site_editor import save_site
from tracking.own_tracks import ANN, BOB, FPS, boxes_at, crossing, worn
from tracking.stage import FRONT, site_with

FRAMES, FIRST_ID = 20, 100


@pytest.fixture
def folder(tmp_path):
    site, walks, rng = site_with(), crossing(), np.random.default_rng(0)
    save_site(site, tmp_path / "site.toml")
    readings = worn(site, walks, {"ann": ANN, "bob": BOB}, in_step=True).between(
        -1, (FRAMES - 1) / FPS + 0.01
    )
    write_readings(tmp_path / "readings.csv", readings, site)
    rows = [
        (number + 1, FIRST_ID + id_, *box, 1, -1, -1, -1)
        for number in range(FRAMES)
        for id_, *box in boxes_at(FRONT["front"], walks, number / FPS, rng).round(1)
    ]
    np.savetxt(tmp_path / "own.txt", rows, "%g", ",")
    return tmp_path


def command(folder, *options):
    inputs = [folder / "site.toml", folder / "readings.csv", "--tracks", f"front={folder / 'own.txt'}"]
    return ["track", *map(str, inputs), "--out", str(folder / "out"), *map(str, options)]


def table(folder, name):
    return list(csv.DictReader((folder / "out" / name).read_text("utf-8").splitlines()))


@pytest.mark.parametrize(("options", "named_by"), [([], 5), (["--smooth"], 1)], ids=["online", "smooth"])
def test_rows_repeat_the_users_boxes_and_ids(cli, folder, options, named_by):
    assert cli(*command(folder, "--fps", FPS, *options)).status == 0
    given = {(row[0], row[1]): row[2:6] for row in np.loadtxt(folder / "own.txt", delimiter=",").tolist()}
    rows = [row for row in table(folder, "tracks.csv") if int(row["frame"]) >= named_by]
    assert len(rows) == 2 * (FRAMES + 1 - named_by)
    for row in rows:
        assert int(row["track_id"]) == FIRST_ID + {"ann": ANN, "bob": BOB}[row["tag"]]
        assert [float(row[key]) for key in "xywh"] == given[int(row["frame"]), int(row["track_id"])]
    times_s = [float(row["time_s"]) for row in table(folder, "positions.csv") if row["tag"] == "ann"]
    assert times_s == pytest.approx(np.arange(FRAMES) / FPS)


def test_an_empty_file_leaves_the_radios_positions(cli, folder):
    (folder / "own.txt").write_text("")
    assert cli(*command(folder, "--fps", FPS)).status == 0
    assert {(row["state"], row["track_id"]) for row in table(folder, "tracks.csv")} == {("coasting", "")}
    rows = [row for row in table(folder, "positions.csv") if row["tag"] == "ann"]
    errors = [crossing()[ANN].at(float(r["time_s"])) - (float(r["x_m"]), float(r["y_m"])) for r in rows[2:]]
    assert len(rows) == FRAMES and np.median(np.hypot(*np.transpose(errors))) < 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (None, [], "own.txt: a file of tracks has no times. Give its frame rate with --fps"),
        ("3,7,10,10,20,50,1\n3,7,90,10,20,50,1\n", ["--fps", FPS], "frame 3 has two boxes with the id 7"),
        ("1,7,0.1,0.1,0.05,0.2,1\n", ["--fps", FPS], "fractions of the frame"),
        ("1,7,1500,800,60,150,1\n", ["--fps", FPS], "480 x 270 px"),
        (None, ["--fps", FPS, "--mode", "paper"], "needs video"),
        (None, ["--fps", FPS, "--render"], "--render needs pictures"),
    ],
)
def test_bad_input_is_explained(cli, folder, text, options, message):
    if text:
        (folder / "own.txt").write_text(text)
    outcome = cli(*command(folder, *options))
    assert outcome.status == 2 and message in outcome.err


def test_it_runs_with_no_opencv_at_all(folder):
    code = "import sys; sys.modules['cv2'] = None; from crbtrack.cli.main import main; main(sys.argv[1:])"
    done = subprocess.run([sys.executable, "-c", code, *command(folder, "--fps", FPS)], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "tracked" in {row["state"] for row in table(folder, "tracks.csv")}
