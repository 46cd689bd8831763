"""`crbtrack track` on recordings of the demo's simulated hall, scored against its labels."""

import csv
import json
import re
import shutil
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from crbtrack.demo.hall import write_inputs
from crbtrack.geometry.boxes import iou
from crbtrack.io.pyav import av
from crbtrack.io.readings_file import read_truth
from crbtrack.io.site_editor import save_site
from crbtrack.io.site_file import load_site
from crbtrack.io.video import Video
from crbtrack.opencv import cv2
from crbtrack.running.outputs import TrackFiles

FRAMES = 15
MIDDLE = ("--video", "middle=middle.mp4")
STARTS = "tag,camera,frame,x,y,w,h\n"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hall")
    write_inputs(folder, FRAMES / 10)
    return folder


@pytest.fixture
def track(cli, inputs, tmp_path, monkeypatch):
    """Runs in a copy of the inputs, and writes to out/."""
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda *options: cli("track", "site.toml", "readings.csv", "--out", "out", *options)


def rows_of(camera=None, path="out/tracks.csv"):
    return [
        row
        for row in csv.DictReader(Path(path).read_text().splitlines())
        if camera in (None, row.get("camera"))
    ]


def overlaps(camera):
    labels = np.loadtxt(f"{camera}-labels.txt", delimiter=",")
    truth = {int(row[0]): row[2:6] for row in labels[labels[:, 1] == 1]}
    return [iou(np.array([float(r[key]) for key in "xywh"]), truth[int(r["frame"])]) for r in rows_of(camera)]


def write_images(folder, video="middle.mp4"):
    Path(folder).mkdir()
    for frame in Video(video):
        cv2.imwrite(f"{folder}/{frame.number}.bmp", frame.image)


def test_a_sub_stream_is_tracked_in_its_own_pixels(track):
    site = load_site("site.toml")
    small = site.camera("middle")
    main_stream = replace(small, size_px=(1920, 1080), K=np.diag([3, 3, 1]) @ small.K)
    save_site(replace(site, cameras={**site.cameras, "middle": main_stream}), "site.toml")
    before = Path("site.toml").read_text()
    assert track(*MIDDLE, "--starts", "starts.csv", "--render").status == 0
    assert np.median(overlaps("middle")) > 0.6 and Path("site.toml").read_text() == before


def test_the_tables_and_mot_files_agree_with_the_labels(track):
    status, out, _ = track(
        *MIDDLE, "--video", "west=west.mp4", "--starts", "starts.csv", "--publish", "t.jsonl"
    )
    assert status == 0 and "tracks.csv" in out
    header = Path("out/tracks.csv").read_text().splitlines()[0]
    assert header == "frame,time_s,camera,tag,x,y,w,h,state,confidence,x_m,y_m"
    for camera in ("middle", "west"):
        rows, mot = rows_of(camera), np.loadtxt(f"out/{camera}.txt", delimiter=",")
        assert [float(row["time_s"]) for row in rows] == pytest.approx(np.arange(FRAMES) / 10)
        assert np.median(overlaps(camera)) > 0.6 and {row["state"] for row in rows} <= {"tracked", "coasting"}
        same = [
            [row["frame"], 1, *(row[key] for key in "xywh"), row["confidence"], -1, -1, -1] for row in rows
        ]
        assert np.array_equal(mot, np.array(same, float))
    assert Path("out/tags.csv").read_text() == "id,tag\n1,tag1\n" and not list(Path("out").glob("*partial*"))
    assert len(rows_of(path="out/positions.csv")) == FRAMES
    messages = map(json.loads, Path("t.jsonl").read_text().splitlines())
    assert [m["x"] for m in messages if m["type"] == "track"] == [float(row["x"]) for row in rows_of()]


@pytest.mark.parametrize(("mode", "least"), [("paper", 0.4), ("vision", 0.4), ("radio", 0.02)])
def test_the_other_modes(track, mode, least):
    assert track(*MIDDLE, "--starts", "starts.csv", "--mode", mode).status == 0
    assert len(rows_of()) >= FRAMES - 2 and np.mean(overlaps("middle")[:8]) > least
    assert ("tracked" in {row["state"] for row in rows_of()}) == (mode != "radio")


def test_smoothing_shows_the_progress_of_its_first_pass(track, monkeypatch):
    watched = []

    def watch(steps, **_):
        for step in steps:
            watched.append(len(rows_of(path="out/tracks.partial.csv")))
            yield step

    monkeypatch.setattr("crbtrack.cli.track.with_progress", watch)
    assert track(*MIDDLE, "--starts", "starts.csv", "--smooth", "--render").status == 0
    assert watched == [0] * FRAMES and np.median(overlaps("middle")) > 0.6
    assert sum(1 for _ in Video(next(Path("out").glob("tracks.[mw]*")))) == FRAMES


def test_a_detectors_boxes_are_followed_with_no_first_box(track):
    write_images("blank")
    for path in Path("blank").iterdir():  # so that only the detections can show anyone
        cv2.imwrite(str(path), np.full((360, 640, 3), 128, np.uint8))
    labels = np.loadtxt("middle-labels.txt", delimiter=",")
    np.savetxt("found.txt", labels[labels[:, 1] == 1, :6], "%g", ",")
    assert track("--video", "middle=blank", "--fps", 10, "--detections", "found.txt").status == 0
    assert np.median(overlaps("middle")[-5:]) > 0.7


def test_each_camera_has_its_own_rate_and_start(track):
    write_images("images")
    timing = ["--fps", "middle=20", "--video-start", "west=0.25"]
    assert (
        track("--video", "middle=images", "--video", "west=west.mp4", *timing, "--mode", "radio").status == 0
    )
    for camera, start_s, fps in (("middle", 0, 20), ("west", 0.25, 10)):
        frames, times_s = np.array([(row["frame"], row["time_s"]) for row in rows_of(camera)], float).T
        assert frames[-1] == FRAMES and times_s == pytest.approx(start_s + (frames - 1) / fps)


def test_images_are_read_in_the_order_of_their_numbers(track):
    write_images("images")
    pairs = zip(Video("images", 10), Video("middle.mp4"), strict=True)
    assert all(np.array_equal(still.image, frame.image) for still, frame in pairs)


def test_only_the_chosen_tags_are_followed(track):
    text = Path("readings.csv").read_text()
    Path("readings.csv").write_text(text + text.partition("\n")[2].replace("tag1", "other"))
    assert track(*MIDDLE, "--mode", "radio", "--tag", "oth*").status == 0
    assert {row["tag"] for row in rows_of()} == {"other"}


def test_an_unused_first_box_is_explained(track):
    Path("starts.csv").write_text(f"{STARTS}tag1,west,1,9,9,30,80\ntag1,middle,99,9,9,30,80\n")
    status, _, err = track(*MIDDLE, "--mode", "radio", "--starts", "starts.csv")
    assert status == 0 and "'west' has no --video" in err and "'middle' has no frame 99" in err


@pytest.mark.parametrize(
    ("options", "files", "words"),
    [
        ([], {}, ["--video"]),
        (["--video", "middle=absent.mp4"], {}, ["absent.mp4", "no such file"]),
        (["--video", "middle=a.mp4"], {"a.mp4": "text"}, ["a.mp4", "not a video"]),
        (["--video", "midle=middle.mp4"], {}, ["'midle'", "Did you mean 'middle'"]),
        ([*MIDDLE, "--fps", "0"], {}, ["middle.mp4", "frame rate"]),
        ([*MIDDLE, "--video-start", "500"], {}, ["middle.mp4", "500.0 to 501.5", "--video-start"]),
        ([*MIDDLE, "--mode", "vision"], {}, ["needs a first box"]),
        ([*MIDDLE, "--mode", "radio", "--smooth"], {}, ["fused mode"]),
        ([*MIDDLE, "--tracker", "ecko"], {}, ["Did you mean 'eco'"]),
        ([*MIDDLE, "--tag", "nobody"], {}, ["readings.csv", "'tag1'"]),
        (
            MIDDLE,
            {"readings.csv": "time_s,tag,anchor,value\n0,t,a01,loud\n"},
            ["readings.csv, line 2", "loud"],
        ),
        (MIDDLE, {"site.toml": "[area\n"}, ["site.toml", "line 1"]),
        ([*MIDDLE, "--starts", "s"], {"s": f"{STARTS}tag1,middle,1,900,9,30,80"}, ["s, line 2", "frame"]),
        ([*MIDDLE, "--starts", "s"], {"s": f"{STARTS}tag1,middle,1,9,9,-30,80"}, ["s, line 2", "box"]),
        ([*MIDDLE, "--starts", "s"], {"s": f"{STARTS}tag1,middle,0,9,9,30,80"}, ["s, line 2", "from 1"]),
        ([*MIDDLE, "--detections", "d"], {"d": "1,1,9,9,30,80\n2,1,x,9,30,80\n"}, ["d, line 2", "number"]),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(track, options, files, words):
    for name, text in files.items():
        Path(name).write_text(text)
    status, _, err = track(*options)
    assert status == 2 and [word for word in words if word not in err] == [] and not Path("out").exists()


@pytest.mark.parametrize(("number", "place"), [(1, "images is"), (6, "images, frame 6, is")])
def test_a_frame_of_the_wrong_size(track, number, place):
    write_images("images")
    assert "--fps" in track("--video", "middle=images").err
    cv2.imwrite(f"images/{number}.bmp", np.zeros((240, 320, 3), np.uint8))
    status, _, err = track("--video", "middle=images", "--fps", 10, "--mode", "radio")
    assert status == 2 and f"{place} 320 x 240 px, but the camera was calibrated at 640 x 360" in err


def test_ctrl_c_keeps_what_was_written_and_the_earlier_result(track, monkeypatch):
    options = [*MIDDLE, "--mode", "radio", "--render"]
    assert track(*options).status == 0
    whole, add = rows_of(), TrackFiles.add

    def add_until_frame_9(files, step):
        if step.frames["middle"].number == 9:
            raise KeyboardInterrupt
        add(files, step)

    monkeypatch.setattr(TrackFiles, "add", add_until_frame_9)
    assert track(*options).status == 130
    assert rows_of() == whole
    assert rows_of(path="out/tracks.partial.csv") == [row for row in whole if int(row["frame"]) < 9]
    assert sum(1 for _ in Video(next(Path("out").glob("tracks.partial.[mw]*")))) == 7


def write_mjpeg(path, stamps_ms):
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", 10, width=640, height=360, pix_fmt="yuvj420p")
        for frame, stamp_ms in zip(Video("middle.mp4"), stamps_ms, strict=False):
            for packet in stream.encode(av.VideoFrame.from_ndarray(frame.image, format="bgr24")):
                packet.time_base, packet.pts, packet.dts = Fraction(1, 1000), stamp_ms, stamp_ms
                packet.duration = 100
                container.mux(packet)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_video_that_is_cut_short_is_reported(track, name):
    write_mjpeg(name, range(0, 1500, 100))
    assert track("--video", f"middle={name}", "--mode", "radio").err == ""
    data = Path(name).read_bytes()
    Path(name).write_bytes(data[: len(data) // 2])
    status, _, err = track("--video", f"middle={name}", "--mode", "radio")
    assert status == 0 and f"{name}: its header promises 15 frames" in err and "cut short" in err


def test_damage_in_the_middle_is_reported_and_passed(track):
    write_mjpeg("a.mov", range(0, 1500, 100))
    data = bytearray(Path("a.mov").read_bytes())
    data[len(data) // 3 : 2 * len(data) // 3] = bytes(2 * len(data) // 3 - len(data) // 3)
    Path("a.mov").write_bytes(data)
    status, _, err = track("--video", "middle=a.mov", "--mode", "radio")
    assert status == 0 and "damaged" in err and float(rows_of()[-1]["time_s"]) == 1.4


def test_frames_with_one_time_stamp_are_both_used(track):
    write_mjpeg("a.mkv", [0, 100, 200, 300, 300, 500])
    status, _, err = track("--video", "middle=a.mkv", "--mode", "radio")
    assert status == 0 and "frame 5's time stamp" in err
    assert [(row["frame"], row["time_s"]) for row in rows_of()][-3:] == [
        ("4", "0.3"),
        ("5", "0.301"),
        ("6", "0.5"),
    ]


FIRST_BOX = "62,119,38,86"


def test_a_video_and_a_box_lead_to_a_fused_run(track, cli):
    assert cli("track", "middle.mp4", "--box", FIRST_BOX, "--out", "out", "--render").status == 0
    assert {(row["tag"], row["x_m"], row["y_m"]) for row in rows_of()} == {("person", "", "")}
    assert len(overlaps("middle")) == FRAMES and np.median(overlaps("middle")) > 0.6
    assert Video("out/tracks.mp4").size_px == Video("middle.mp4").size_px  # there is no floor plan

    assert cli("simulate", "site.toml", "--run", "out", "--out", "known").status == 0
    walked, truth = read_truth("known/truth.csv"), read_truth("truth.csv")
    assert np.median(np.hypot(*(walked.xy_m - truth.at(walked.time_s)).T)) < 0.5

    assert cli("simulate", "--run", "out", "--out", "sim").status == 0
    assert (
        cli("track", "sim/site.toml", "sim/readings.csv", "--video", "middle.mp4", "--out", "out").status == 0
    )
    assert rows_of()[-1]["x_m"] and overlaps("middle")[-1] > 0.5


def test_the_vision_mode_takes_a_site_with_no_readings(track, cli):
    options = "--mode", "vision", "--box", "ann=70,119,38,86,3", "--out", "out"
    assert cli("track", "site.toml", *MIDDLE, *options).status == 0
    first = rows_of()[0]
    assert (first["frame"], first["tag"]) == ("3", "ann")
    assert (
        np.hypot(*(read_truth("truth.csv").at([0.2])[0] - (float(first["x_m"]), float(first["y_m"])))) < 0.5
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("track middle.mp4", "needs a first box.*640 x 360"),
        ("track middle.mp4 --box 1,2,3", "X,Y,W,H"),
        ("track middle.mp4 --box 900,0,30,60", "--box 900,0,30,60: .* outside"),
        ("track middle.mp4 --box 9,9,30,60 --mode paper", "needs SITE and READINGS"),
        ("track site.toml --video middle=middle.mp4", "needs READINGS"),
        ("simulate --run .", "not a folder that"),
        ("simulate", "Give SITE"),
    ],
)
def test_what_a_video_alone_lacks_is_named(track, cli, command, message):
    outcome = cli(*command.split(), "--out", "out")
    assert outcome.status == 2 and re.search(message, outcome.err) and not Path("out").exists()
