"""Live cameras: streams that ffmpeg and GStreamer serve, and a stand-in for a webcam."""

import csv
import json
import os
import queue
import signal
import socket
import threading
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from crbtrack.errors import InputError
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.geometry.boxes import iou
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box
from crbtrack.io.live import feeds
from crbtrack.io.live.addresses import STREAM_SCHEMES, Tls, parse_address
from crbtrack.io.live.cameras import LiveCamera
from crbtrack.io.live.clock import now_s
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.messages import Report
from crbtrack.io.site_editor import save_site
from crbtrack.io.starts_file import read_starts
from crbtrack.io.tables import read_mot
from crbtrack.io.video import Frame, Video
from crbtrack.running.live import LiveRun, Moment
from crbtrack.running.live_recording import Replay, recorded
from crbtrack.running.recording import track_moments
from live.radio import values_at
from live.servers import LOGIN, SECRET, USER, Command, certificate, ffmpeg, https, rtsp, until


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def stream(url, ca_file=None):
    return feeds.network_stream(parse_address(url, STREAM_SCHEMES, "It"), Tls(ca_file))()


def test_a_camera_dies_and_rejoins_and_a_killed_run_replays(cli, hall, site, h264, tmp_path, keep):
    middle, west = keep(ffmpeg(h264)).start(), keep(ffmpeg(h264)).start()
    options = ["--mode", "radio", "--publish", "-", "--out", "out", "--record", "rec", "--render"]
    for name, server in (("middle", middle), ("west", west)):
        options += ["--video", f"{name}=http://{LOGIN}127.0.0.1:{server.port}/?pwd={SECRET}"]
    run = keep(Command(tmp_path, "track", hall / "site.toml", "-", *options))
    reading = json.dumps({"tag": "=1+1", "values": values_at(site, (6, 6))}) + "\n"

    def wait_for_more(camera, count):
        def seen():
            return sum(line.get("camera") == camera for line in run.lines)

        goal = seen() + count
        run.wait_for(lambda: seen() >= goal, lambda: run.write(reading))

    run.wait_for("Running")
    wait_for_more("west", 3)
    west.stop()
    run.wait_for(f"Camera 'west' (http://127.0.0.1:{west.port}) is down")
    wait_for_more("middle", 3)
    west.start()
    run.wait_for(f":{west.port}) is back")
    wait_for_more("west", 15)
    assert run.end(signal.SIGKILL) == -signal.SIGKILL

    assert not [path for path in tmp_path.rglob("*.*") if SECRET.encode() in path.read_bytes()]
    assert sum(1 for _ in Video(tmp_path / "out/tracks.partial.mp4")) >= 10
    assert (
        cli(
            "track", hall / "site.toml", tmp_path / "rec", "--mode", "radio", "--out", tmp_path / "again"
        ).status
        == 0
    )
    live, again = rows_of(tmp_path / "out/tracks.partial.csv"), rows_of(tmp_path / "again/tracks.csv")
    assert len(again) >= 20 and again[:20] == live[:20] and all(row in live for row in again)


def test_fused_tracking_follows_the_wearer_and_replays_alike(cli, hall, site, tmp_path, monkeypatch):
    """The test keeps the clock, and gives a frame when the last has been used, so that none is dropped."""

    frames, labels = list(Video(hall / "middle.mp4")), read_mot(hall / "middle-labels.txt")
    coming, intake, began_s = queue.Queue(), Intake(site), now_s() + 1000
    monkeypatch.setattr("crbtrack.running.live.now_s", lambda: clock_s)
    clock_s = began_s - 0.1
    coming.put((began_s, frames[0].image))
    camera = LiveCamera("middle", site.camera("middle"), lambda: (item for item in iter(coming.get, None)))
    starts, boxes = read_starts(hall / "starts.csv", site), []
    with LiveRun(intake, cameras={"middle": camera}) as run:
        clock_s = began_s
        moments = recorded(run.moments(), tmp_path / "rec", site, ["middle"])
        for step in track_moments(SiteTracker(site), ["middle"], moments, starts):
            boxes += [track.box for track in step.tracks]
            if (number := step.frames["middle"].number) == len(frames):
                run.stop()
                coming.put(None)
                continue
            clock_s = began_s + frames[number].time_s
            late = Report("tag1", clock_s - 0.25, values_at(site, (3.2 + 1.3 * number / 10, 6.2)))
            intake.offer(late, clock_s)
            coming.put((clock_s, frames[number].image))
    truth = labels[labels[:, 1] == 1, 2:6]
    assert np.median(iou(np.array(boxes), truth)) > 0.5
    options = ["--starts", hall / "starts.csv", "--out", tmp_path / "again"]
    assert cli("track", hall / "site.toml", tmp_path / "rec", *options).status == 0
    again = [[float(row[key]) for key in "xywh"] for row in rows_of(tmp_path / "again/tracks.csv")]
    assert np.median(iou(np.array(boxes), np.array(again))) > 0.9
    stamps_s = [frame.time_s for frame in Video(tmp_path / "rec/middle.mp4")]
    assert stamps_s == pytest.approx([frame.time_s for frame in frames], abs=0.002)
    assert cli("track", hall / "site.toml", tmp_path / "rec", *options, "--smooth", "--render").status == 0
    assert len(rows_of(tmp_path / "again/tracks.csv")) == len(frames)


def test_rtsp_with_a_password(h264, keep, capfd):
    port = keep(rtsp(h264)).start().port
    _, image = next(item for item in stream(f"rtsp://{LOGIN}127.0.0.1:{port}/stream") if item[1] is not None)
    assert min(np.abs(frame.image.astype(int) - image).mean() for frame in Video(h264)) < 2
    with pytest.raises(InputError, match="refused the login") as caught:
        next(stream(f"rtsp://{USER}:{SECRET}@127.0.0.1:{port}/stream"))
    assert caught.value.__context__ is None and SECRET not in "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("name", "trusted", "works"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:other.invalid", True, False)],
)
@pytest.mark.parametrize("scheme", ["rtsps", "https"])
def test_a_cameras_certificate_is_verified(h264, tmp_path, keep, scheme, name, trusted, works):
    cert, pem = certificate(tmp_path, name)
    server = keep(rtsp(h264, pem) if scheme == "rtsps" else https(h264, pem)).start()
    frames = stream(f"{scheme}://{LOGIN}127.0.0.1:{server.port}/stream", cert if trusted else None)
    if works:
        assert next(image for _, image in frames if image is not None).shape == (360, 640, 3)
    else:
        with pytest.raises(ConnectionError, match="certificate"):
            next(frames)


def test_a_title_that_is_not_utf8_is_no_matter_and_no_thread_outlives_the_run(site, h264, keep):
    title = os.fsdecode(b"title=Caf\xe9")
    server = keep(ffmpeg(h264, "matroska", "-metadata", title, "-metadata:s:v", title)).start()
    before = set(threading.enumerate())
    camera = LiveCamera("Hall", site.camera("middle"), lambda: stream(f"http://127.0.0.1:{server.port}"))
    with LiveRun(Intake(site), cameras={"middle": camera}) as run:
        next(moment for moment in run.moments() if moment.frames)
    assert set(threading.enumerate()) <= before


def test_a_streams_rotation_is_applied_to_every_frame(h264, keep):
    turn = "h264_metadata=display_orientation=insert:rotate=90"  # anticlockwise, and only in key frames
    server = keep(ffmpeg(h264, "mpegts", "-bsf:v", turn)).start()

    def first_images():
        with suppress(ConnectionError), closing(stream(f"http://127.0.0.1:{server.port}")) as frames:
            return list(islice((image for _, image in frames if image is not None), 7))

    images = until(first_images)
    turned = [np.rot90(frame.image) for frame in Video(h264)]
    assert all(any(np.array_equal(image, each) for each in turned) for image in images)


def test_a_sub_stream_keeps_its_first_size(site):
    coming = queue.Queue()
    camera = LiveCamera("West", site.camera("west"), lambda: (item for item in iter(coming.get, None)))
    with camera:
        for count, shape in enumerate([(240, 426, 3), (720, 1280, 3)], 1):
            coming.put((now_s(), np.zeros(shape, np.uint8)))
            until(lambda: camera.received == count)  # noqa: B023
            assert camera.take(now_s())[1].shape == (240, 426, 3) and camera.camera.size_px == (426, 240)
        coming.put(None)


def test_a_playlist_is_not_followed(h264, tmp_path, keep):
    cert, pem = certificate(tmp_path)
    port = keep(https(h264, pem, playlist=True)).port
    with pytest.raises(ConnectionError, match="not a stream that can be used live"):
        next(stream(f"https://{LOGIN}127.0.0.1:{port}/a.m3u8", cert))


def test_a_recording_of_an_odd_size_replays(site, tmp_path):
    odd = replace(site, cameras={"../a": Camera.looking_at((0, 0, 3), (5, 5, 0), (321, 181), 70)})
    moments = [
        Moment(at_s, {"../a": Frame(1, at_s, np.full((181, 321, 3), 99, np.uint8))}) for at_s in (5, 9)
    ]
    assert len(list(recorded(moments, tmp_path / "rec", odd, odd.cameras))) == 2
    again = [(m.time_s, m.frames["../a"].image.shape) for m in Replay(tmp_path / "rec", odd).moments()]
    assert again == [(5, (181, 321, 3)), (9, (181, 321, 3))] and len(list(tmp_path.iterdir())) == 1


def test_a_sub_stream_is_tracked_in_its_own_pixels_live_and_replayed(cli, site, h264, tmp_path, keep):
    small = site.camera("middle")
    main_stream = replace(small, size_px=(1920, 1080), K=np.diag([3, 3, 1]) @ small.K)
    save_site(replace(site, cameras={"middle": main_stream}), tmp_path / "site.toml")
    video = f"middle=http://127.0.0.1:{keep(ffmpeg(h264)).start().port}"
    options = ["--mode", "radio", "--publish", "-", "--record", "rec", "--out", "out", "--render"]
    run = keep(Command(tmp_path, "track", "site.toml", "-", "--video", video, *options))
    reading = json.dumps({"tag": "ann", "values": values_at(site, (8, 5))}) + "\n"
    run.wait_for("Running")
    run.wait_for(lambda: sum("camera" in line for line in run.lines) >= 3, lambda: run.write(reading))
    assert run.end() == 0
    for row in (live := rows_of(tmp_path / "out/tracks.csv")):
        expected = person_box(small, [float(row["x_m"]), float(row["y_m"])])
        assert iou(np.array([float(row[key]) for key in "xywh"]), np.array(expected)) > 0.9
    again = ["--mode", "radio", "--out", tmp_path / "again"]
    assert cli("track", tmp_path / "site.toml", tmp_path / "rec", *again).status == 0
    assert rows_of(tmp_path / "again/tracks.csv") == live


def test_a_stream_of_the_wrong_shape_is_refused(hall, h264, tmp_path, keep):
    (tmp_path / "site.toml").write_text((hall / "site.toml").read_text().replace("[640, 360]", "[800, 360]"))
    video = f"middle=http://127.0.0.1:{keep(ffmpeg(h264)).start().port}"
    run = keep(
        Command(tmp_path, "track", "site.toml", "-", "--video", video, "--mode", "radio", "--out", "o")
    )
    assert run.end(None) == 2 and "640 x 360 px, but the camera was calibrated at 800 x 360" in run.err


def test_a_dead_camera_leaves_radio_running(site, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"rtsp://{LOGIN}127.0.0.1:{deaf.getsockname()[1]}/a"
        camera = LiveCamera("West", site.camera("west"), lambda: stream(url))
        with LiveRun(Intake(site), cameras={"west": camera}) as run:
            assert next(run.moments()).frames == {}
    assert "West is down: Connection refused" in caplog.text and SECRET not in caplog.text


def test_a_webcam_is_asked_for_its_size_and_reopened(site, monkeypatch, caplog):
    opened = []

    class Capture:
        def __init__(self, device):
            self.size, self.left = {}, 3
            opened.append(device)

        def isOpened(self):
            return len(opened) != 2

        def set(self, key, value):
            self.size[key] = value

        def read(self):
            self.left -= 1
            shape = self.size[feeds.cv2.CAP_PROP_FRAME_HEIGHT], self.size[feeds.cv2.CAP_PROP_FRAME_WIDTH], 3
            return self.left >= 0, np.full(shape, self.left % 256, np.uint8)

        def release(self):
            pass

    monkeypatch.setattr(feeds.cv2, "VideoCapture", Capture)
    monkeypatch.setattr("crbtrack.io.live.cameras.FIRST_RETRY_S", 0.01)
    with LiveCamera("West", site.camera("west"), feeds.webcam(7, (640, 360))) as camera:
        until(lambda: camera.received >= 6)
    assert camera.take(now_s())[1].shape == (360, 640, 3) and camera.take(now_s()) is None
    assert set(opened) == {7} and "West is down" in caplog.text and "West is back" in caplog.text


def test_a_slow_run_gets_the_newest_frame_and_counts_the_rest(site):
    coming = queue.Queue()
    camera = LiveCamera("West", site.camera("west"), lambda: (item for item in iter(coming.get, None)))
    for level in range(50):
        coming.put((now_s(), np.full((360, 640, 3), level, np.uint8)))
    with LiveRun(Intake(site), cameras={"west": camera}) as run:
        until(lambda: camera.received == 50)
        frame = next(run.moments()).frames["west"]
        coming.put(None)
    assert (frame.number, frame.image.max()) == (1, 49) and "1 frames used; 49 dropped" in camera.summary()


def test_frames_wait_for_the_slowest_camera(site, monkeypatch):
    image = np.zeros((360, 640, 3), np.uint8)
    queues = {"west": queue.Queue(), "east": queue.Queue()}
    cameras = {
        name: LiveCamera(
            name, site.camera(name), lambda q=queues[name]: (x for x in iter(q.get, None)), late_s
        )
        for name, late_s in (("west", 0.0), ("east", 0.3))
    }
    queues["west"].put((100.0, image))
    queues["east"].put((100.1, image))
    with LiveRun(Intake(site), cameras=cameras) as run:
        moments, ticks = run.moments(), iter(np.arange(100.05, 101, 0.01))
        monkeypatch.setattr("crbtrack.running.live.now_s", lambda: next(ticks))
        order = [(moment.time_s, *moment.frames) for moment in (next(moments), next(moments))]
        for coming in queues.values():
            coming.put(None)
    assert order == [(99.8, "east"), (100.0, "west")]


def test_a_slow_decoder_skips_to_a_key_frame():
    backlog = feeds.Backlog()
    packets = [SimpleNamespace(is_keyframe=number % 30 == 0) for number in range(33)]
    for number, packet in enumerate(packets):
        backlog.add(number / 10, packet)
    backlog.close()
    assert [item[::2] for item in iter(backlog.next, None)] == [(3.0, 30), (3.1, 0), (3.2, 0)]
