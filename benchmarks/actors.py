"""`track --ray` on two Ray nodes on this computer: results, traffic, the centre's cost, and a killed node.

python benchmarks/actors.py                              # the demo's simulated hall, as files and live
python benchmarks/actors.py SITE READINGS --video ...    # your own recording, in threads and on Ray

The centre's cost is all the CPU time of the command's process, Ray's threads included, after its first
reports. Live cameras are Motion JPEG on loopback, in step with the readings.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from crbtrack.demo.hall import FPS, POSES, TAG, write_inputs
from crbtrack.io.readings_file import read_readings
from crbtrack.io.site_editor import save_site
from crbtrack.io.site_file import load_site
from crbtrack.io.video import Video
from crbtrack.opencv import cv2

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cluster.nodes import Nodes

SECONDS = 20
REPORTS_HZ = 15  # of a camera at 30 frames a second, while a tag is near it
COUNTED = """
import atexit, sys, time
from crbtrack.cli.main import main
from crbtrack.fusion.engine import Engine

receive, spent_s = Engine.receive, []
Engine.receive = lambda *given: (spent_s.append(time.process_time()), receive(*given))
later = lambda: spent_s[len(spent_s) // 5 :]
atexit.register(lambda: print("cost", (later()[-1] - later()[0]) / len(later()), file=sys.stderr))
main()
"""


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-c", COUNTED, "track", *map(str, arguments)]


def figures(log: str) -> str:
    traffic = re.findall(r"(\S+) requests to its Ray actor, with (\S+) bytes out and (\S+) back", log)
    counts, *sizes = np.array([[float(text.replace(",", "")) for text in row] for row in traffic]).T
    out, back = (np.average(size, weights=counts) for size in sizes)
    cost_s = float(re.findall(r"cost (\S+)", log)[0])
    return f"{out:,.0f} | {back:,.0f} | {1000 * cost_s:.2f} ms | {1 / cost_s / REPORTS_HZ:.0f}"


def recording(nodes: Nodes, scratch: Path, arguments: list[object]) -> None:
    threads, actors = scratch / "threads", scratch / "actors"
    subprocess.run(command(*arguments, "--out", threads), check=True, capture_output=True)
    on_ray = command(*arguments, "--out", actors, "--ray", nodes.address)
    log = subprocess.run(on_ray, check=True, capture_output=True, text=True).stderr
    is_same = all(path.read_bytes() == (actors / path.name).read_bytes() for path in threads.iterdir())
    print(f"| Files | {figures(log)} | {'the same as' if is_same else 'UNLIKE'} in threads |", flush=True)


def until(condition: Callable[[], object]) -> None:
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


class Streams(ThreadingHTTPServer):
    """Each view's video at /VIEW. They all begin once `count` clients have come, as one scene."""

    def __init__(self, folder: Path, count: int) -> None:
        super().__init__(("127.0.0.1", 0), Stream)
        self.jpegs = {
            view: [cv2.imencode(".jpg", frame.image)[1].tobytes() for frame in Video(folder / f"{view}.mp4")]
            for view in POSES
        }
        self.absent, self.began_s = count, 0.0


class Stream(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        server = self.server
        server.absent -= 1
        if not server.absent:
            server.began_s = time.time()
        until(lambda: server.began_s)
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace\r\n\r\n")
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
        with suppress(ConnectionError):
            for index, jpeg in enumerate(server.jpegs[self.path[1:]]):
                if (left_s := server.began_s + index / FPS - time.time()) > -1 / FPS:
                    time.sleep(max(left_s, 0))
                    self.wfile.write(part % (len(jpeg), jpeg))


@contextmanager
def live_run(folder: Path, count: int, options: list[str]) -> Iterator[float]:
    """Yields when the scene began. Each view is there several times, and the run ends with its readings."""
    site, views = load_site(folder / "site.toml"), list(POSES)
    copies = {f"c{number}": views[number % len(views)] for number in range(count)}
    cameras = {id_: site.camera(view) for id_, view in copies.items()}
    save_site(replace(site, cameras=cameras), path := folder / f"site-{count}.toml")
    heard = read_readings(folder / "readings.csv", site)
    (folder / "results.jsonl").unlink(missing_ok=True)

    def send_readings() -> None:
        for time_s, anchor, value in zip(heard.time_s, heard.anchor, heard.value, strict=True):
            time.sleep(max(server.began_s + time_s - time.time(), 0))
            line = json.dumps({"tag": TAG, "anchor": site.anchors[anchor].id, "value": value})
            run.stdin.write(f"{line}\n".encode())

    with ExitStack() as stack, (folder / "log").open("w") as log:
        server = stack.enter_context(Streams(folder, count))
        threading.Thread(target=server.serve_forever).start()
        stack.callback(server.shutdown)
        videos = [f"--video={id_}=http://127.0.0.1:{server.server_port}/{copies[id_]}" for id_ in copies]
        arguments = command(path, "-", *videos, "--publish", folder / "results.jsonl", *options)
        run = stack.enter_context(subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=log, bufsize=0))
        until(lambda: server.began_s)
        (sender := threading.Thread(target=send_readings)).start()
        stack.callback(sender.join)
        yield server.began_s


def results(folder: Path, kind: str) -> list[dict]:
    lines = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return [line for line in lines if line["type"] == kind]


def streams(nodes: Nodes, folder: Path, count: int) -> None:
    truth = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1, usecols=(0, 2, 3))
    scores = []
    for options in ([], ["--ray", nodes.address]):
        with live_run(folder, count, options) as began_s:
            pass
        tracked = np.mean([row["state"] == "tracked" for row in results(folder, "track")])
        rows = [[row[key] for key in ("time_s", "x_m", "y_m")] for row in results(folder, "position")]
        times_s, *found = np.array(rows, float).T
        true = [np.interp(times_s - began_s, truth[:, 0], axis) for axis in truth.T[1:]]
        scores.append(f"{np.nanmedian(np.hypot(*np.subtract(found, true))):.2f} m, {tracked:.0%} `tracked`")
    outcome = f"{scores[1]}; in threads {scores[0]}"
    print(f"| {count} streams | {figures((folder / 'log').read_text())} | {outcome} |", flush=True)


def killed_node(nodes: Nodes, folder: Path) -> None:
    """The second camera needs the node that is killed, which is started again at once."""
    with live_run(folder, 2, ["--ray", nodes.address, "--ray-node", "c0=east", "--ray-node", "c1=west"]):
        time.sleep(3)
        killed_s, after_s = time.time(), []
        nodes.kill("west")
        for text in ("has lost its Ray actor", "is back"):
            until(lambda: text in (folder / "log").read_text())  # noqa: B023
            after_s.append(time.time() - killed_s)
            if len(after_s) == 1:
                nodes.start("west")
    times_s = np.array([row["time_s"] for row in results(folder, "position")]) - killed_s
    gap_s = np.diff(times_s[(times_s > -1) & (times_s < after_s[1])]).max()
    print(f"\nA killed node was reported after {after_s[0]:.1f} s, and its camera was back after", end=" ")
    print(f"{after_s[1]:.1f} s. Meanwhile, positions were at most {gap_s:.2f} s apart.")


def main() -> None:
    with Nodes() as nodes, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(nodes.login)
        print("| Input | Request, bytes | Report, bytes | Centre's CPU a report | Cameras a core | Results |")
        print("|---|---|---|---|---|---|")
        if sys.argv[1:]:
            return recording(nodes, Path(scratch), [*sys.argv[1:]])
        write_inputs(folder := Path(scratch), SECONDS)
        videos = [f"--video={name}={folder / name}.mp4" for name in POSES]
        recording(nodes, folder, [folder / "site.toml", folder / "readings.csv", *videos])
        for count in (3, 9):
            streams(nodes, folder, count)
        killed_node(nodes, folder)


if __name__ == "__main__":
    main()
