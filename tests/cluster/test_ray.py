"""`track --ray` on a real cluster of two nodes, with the demo's simulated hall."""

import csv
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cluster.nodes import Nodes
from crbtrack.cluster.connection import joined
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.io.site_file import load_site
from crbtrack.reid.storage import load_gallery
from detectors.conftest import onnx_file  # noqa: F401
from live.radio import values_at
from live.servers import LOGIN, SECRET, Command, certificate, free_port, https, program, until
from looks import models

VIDEOS = ("--video", "middle=middle.mp4", "--video", "west=west.mp4")
NOWHERE = ("--ray", "127.0.0.1:1")  # for what is refused before connecting
needs_ray = pytest.mark.skipif(
    not importlib.util.find_spec("ray") or sys.platform != "linux", reason="needs the ray extra, on Linux"
)


@pytest.fixture(scope="module")
def running_nodes():
    # Ray takes about 15 s to give up a dead node, unless it checks more often.
    with Nodes(RAY_health_check_initial_delay_ms="0", RAY_health_check_period_ms="100") as nodes:
        yield nodes


@pytest.fixture
def nodes(running_nodes, monkeypatch):
    for name, value in running_nodes.login.items():
        monkeypatch.setenv(name, value)
    return running_nodes


@pytest.fixture
def track(cli, demo_inputs, tmp_path, monkeypatch):
    shutil.copytree(demo_inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda out, *options: cli("track", "site.toml", "readings.csv", "--out", out, *options)


@pytest.fixture
def before_frame(monkeypatch):
    """Do something in the middle of the next run."""

    def arrange(at_s, action):
        def update_later(self, frames, time_s, *rest, **named):
            if time_s == at_s:
                action()
            return update(self, frames, time_s, *rest, **named)

        update = SiteTracker.update
        monkeypatch.setattr(SiteTracker, "update", update_later)

    return arrange


def listening_hosts(pids):
    sockets = subprocess.check_output([program("ss"), "-HltunpO"], text=True).splitlines()
    own = [line for line in sockets if pids & set(map(int, re.findall(r"pid=(\d+)", line)))]
    return [line.split()[4].rpartition(":")[0] for line in own]


def boxes_of(folder, camera):
    rows = csv.DictReader(Path(folder, "tracks.csv").read_text().splitlines())
    return {int(r["frame"]): [float(r[key]) for key in "xywh"] for r in rows if r["camera"] == camera}


@needs_ray
def test_files_give_the_results_of_threads(track, nodes, before_frame, onnx_file):  # noqa: F811
    labels = np.loadtxt("west-labels.txt", delimiter=",")[:, :7]
    labels[:, 1], labels[:, 6] = -1, 0.9
    np.savetxt("found.txt", labels[labels[:, 0] % 3 == 0], "%g", ",")
    onnx_file({"output": np.array([[0, 40, 8, 56, 56, 0, 0.9]])})  # someone in the middle of every window
    options = [*VIDEOS, "--detections", "west=found.txt", "--fps", "middle=25", "--starts", "starts.csv"]
    shutil.copy(models.__file__, "own_models.py")
    options += ["--model", "own_models:clothes", "--learn"]
    assert track("no-detector", *options, "--gallery", "first.gallery").status == 0
    options += ["--detector", "model.onnx", "--detector-option", "threads=1"]
    assert track("threads", *options, "--gallery", "threads.gallery").status == 0
    options += ["--gallery", "actors.gallery"]
    places, hosts = [], []
    before_frame(1.0, lambda: places.extend(nodes.actors().values()))
    before_frame(2.0, lambda: hosts.extend(listening_hosts({*nodes.processes(), os.getpid()})))
    done = track("actors", *options, "--ray", nodes.address, "--ray-gpus", "0.5")
    assert done.status == 0, done.err
    assert places == ["west", "west"]  # which has the only GPU
    assert len(hosts) > 5 and set(hosts) <= {"127.0.0.1", "[::ffff:127.0.0.1]"}

    assert boxes_of("threads", "middle") != boxes_of("no-detector", "middle")
    assert len(boxes_of("actors", "middle")) > 40 and len(boxes_of("actors", "west")) > 20
    for path in Path("threads").iterdir():
        assert Path("actors", path.name).read_bytes() == path.read_bytes(), path.name
    (here,), (there,) = (load_gallery(f"{run}.gallery").indexes.values() for run in ("threads", "actors"))
    assert here.vectors.shape[1] == 6 and np.array_equal(here.vectors, there.vectors)
    traffic = re.findall(r"(\d+) requests to its Ray actor, with (\S+) bytes out and (\S+) back", done.err)
    assert [count for count, _, _ in traffic] == ["25", "50"]  # at 25 fps, every second frame is foreseen
    assert max(int(size.replace(",", "")) for _, *sizes in traffic for size in sizes) < 640 * 360 * 3 / 100


@needs_ray
def test_a_file_resumes_at_the_frame_where_its_actor_died(track, nodes, before_frame):
    options = [*VIDEOS, "--starts", "starts.csv"]
    assert track("threads", *options).status == 0

    def kill_both():
        actors = nodes.actors()
        assert sorted(actors.values()) == ["east", "west"]  # cameras that are not pinned are spread
        for pid in actors:
            os.kill(pid, signal.SIGKILL)

    until(lambda: not nodes.actors(), "an earlier run's actors to end")
    before_frame(2.0, kill_both)
    done = track("actors", *options, "--ray", nodes.address)
    assert done.status == 0, done.err
    assert "'middle' has lost its Ray actor" in done.err and "'middle' is back" in done.err

    threads, actors = boxes_of("threads", "middle"), boxes_of("actors", "middle")
    assert list(actors) == list(threads) == list(range(1, 51))
    assert [actors[n] for n in range(1, 21)] == [threads[n] for n in range(1, 21)]
    x_px = np.array([[boxes[n][0] + boxes[n][2] / 2 for n in range(21, 37)] for boxes in (threads, actors)])
    assert abs(np.median(x_px[1] - x_px[0])) < np.median(abs(np.diff(x_px[0]))) / 2  # half a frame's walk


@needs_ray
def test_a_live_run_outlasts_a_node_and_tells_ray_no_password(nodes, demo_inputs, tmp_path, keep):
    visitor = pytest.importorskip("serving.visitor", reason="needs the serve extra")
    site, (cert, pem), port = load_site(demo_inputs / "site.toml"), certificate(tmp_path / "tls"), free_port()
    options = ["--ray", nodes.address, "--ca-file", cert, "--publish", "-", "--serve", "--listen", port]
    for camera, node in (("middle", "east"), ("west", "west")):
        address = f"https://{LOGIN}127.0.0.1:{keep(https(demo_inputs / f'{camera}.mp4', pem)).port}"
        options += ["--video", f"{camera}={address}/?pwd={SECRET}", "--ray-node", f"{camera}={node}"]
    run = keep(Command(tmp_path, "track", demo_inputs / "site.toml", "-", *options))
    reading = json.dumps({"tag": "ann", "values": values_at(site, (6, 6))}) + "\n"
    page = visitor.Visitor(f"http://127.0.0.1:{port}")

    def wait_for(condition):
        run.wait_for(condition, lambda: run.write(reading))

    def wait_for_more(**wanted):
        def count():
            return sum(wanted.items() <= line.items() for line in run.lines)

        goal = count() + 2
        wait_for(lambda: count() >= goal)

    def faults():
        return {one["id"]: one["fault"] for one in page.json("state")["cameras"]}

    run.wait_for("Running")
    wait_for_more(camera="west")
    nodes.kill("west")
    wait_for(
        lambda: re.search(r"'west' \(https://127.0.0.1:\d+\) is down: it has lost its Ray actor", run.err)
    )
    wait_for(lambda: faults().get("west") == "has lost its Ray actor")
    wait_for_more(camera="middle")
    wait_for_more(type="position")
    nodes.start("west")
    wait_for_more(camera="west")
    assert run.end(signal.SIGTERM) == 0
    assert re.search(r"'west': .* Ray actor, .*; restarts: 1\.", run.err)
    assert not re.search(r"'middle'.*Ray actor.*(died|restarts)", run.err)

    logs = [path for path in nodes.folder.rglob("*") if path.is_file()]
    assert any(b"CameraActor" in path.read_bytes() for path in logs)
    assert not [path for path in logs if SECRET.encode() in path.read_bytes()]
    with joined(nodes.address) as ray:
        jobs = ray._private.state.jobs()
    assert run.process.pid in [job["DriverPid"] for job in jobs]
    assert SECRET not in run.err + str(nodes.processes()) + str(jobs)


@needs_ray
def test_what_the_cluster_lacks_is_refused(track, nodes):
    done = track("out", *VIDEOS, "--ray", nodes.address, "--ray-node", "west=wets")
    assert done.status == 2 and "'wets', for camera 'west'. Did you mean 'west'?" in done.err
    done = track("out", *VIDEOS, "--ray", nodes.address, "--ray-gpus", "1")
    assert done.status == 2 and "asks for 2 in all, and the cluster has 1." in done.err
    done = track("out", *VIDEOS, "--ray", f"127.0.0.1:{free_port()}")
    assert done.status == 2 and "No Ray cluster answers at 127.0.0.1" in done.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((*VIDEOS, "--ray", "local"), "--ray takes the HOST:PORT of a running cluster"),
        ((*VIDEOS, "--ray", "auto"), "--ray takes the HOST:PORT of a running cluster"),
        ((*VIDEOS, *NOWHERE, "--render"), "--render needs the frames"),
        ((*VIDEOS, *NOWHERE, "--mode", "paper"), "--ray goes with the fused mode"),
        ((*VIDEOS, *NOWHERE, "--ray-gpus", "2"), "--ray-gpus is a share from 0.001 to 1"),
        ((*VIDEOS, *NOWHERE, "--ray-cpus", "nan"), "--ray-cpus is a share from 0.001 to 1, or a whole"),
        ((*VIDEOS, *NOWHERE, "--ray-node", "east=a"), "there is no video for camera 'east'"),
        ((*VIDEOS, "--ray-node", "a"), "--ray-node needs --ray."),
        (("--video", "west=0", *NOWHERE), "Say which node has the webcam"),
        ((*VIDEOS, *NOWHERE), 'pip install ".[ray]"'),
    ],
)
def test_options_that_cannot_work_are_refused(track, monkeypatch, options, cause):
    monkeypatch.setitem(sys.modules, "ray", None)
    done = track("out", *options)
    assert done.status == 2 and cause in done.err and not Path("out").exists()
