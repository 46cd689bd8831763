"""The delay from a frame's arrival to its published result, on the demo's simulated hall.

ffmpeg serves each camera as H.264 over HTTP on loopback, in real time, and readings come through a pipe.
The delay runs from the socket, through decoding and tracking, to the written JSON line.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import numpy as np

from crbtrack.demo.hall import POSES, write_inputs
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.io.live.addresses import STREAM_SCHEMES, parse_address
from crbtrack.io.live.cameras import LiveCamera
from crbtrack.io.live.clock import now_s
from crbtrack.io.live.feeds import network_stream
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.publishers import Background, JsonLines, Messages
from crbtrack.io.live.sources import LineReadings
from crbtrack.io.readings_file import read_readings
from crbtrack.io.site_file import load_site
from crbtrack.io.starts_file import read_starts
from crbtrack.io.video import Video
from crbtrack.radio.readings import Readings
from crbtrack.running.live import LiveRun
from crbtrack.running.live_results import StepMessages
from crbtrack.running.recording import track_moments, track_recording
from crbtrack.site import Site

FPS = 30  # the hall's 10 frames a second are each sent three times
SETTLE_S = 1.0  # the first frames come in a burst, and are left out


class TimedLines(JsonLines):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.delays_s: list[float] = []

    def send(self, messages: Messages) -> None:
        super().send(messages)
        self.delays_s.append(now_s() - messages[0]["arrived_s"])


def serve(video: Path, stack: ExitStack) -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    command = ["ffmpeg", "-v", "quiet", "-re", "-i", str(video), "-c", "copy", "-flush_packets", "1"]
    server = subprocess.Popen([*command, "-f", "mpegts", "-listen", "1", url], stdin=subprocess.DEVNULL)
    stack.enter_context(server)
    stack.callback(server.kill)
    return url


def send_readings(readings: Readings, site: Site, pipe: TextIO, began_s: float) -> None:
    for time_s, anchor, value in zip(readings.time_s, readings.anchor, readings.value, strict=True):
        time.sleep(max(began_s + time_s - now_s(), 0))
        try:
            print(json.dumps({"tag": "tag1", "anchor": site.anchors[anchor].id, "value": value}), file=pipe)
        except BrokenPipeError:  # the run is over
            return


def measure(folder: Path, site: Site, readings: Readings, names: list[str], seconds: float) -> str:
    with ExitStack() as stack:
        urls = {name: serve(folder / f"{name}.h264.mp4", stack) for name in names}
        time.sleep(1)
        feeds = {name: network_stream(parse_address(url, STREAM_SCHEMES, name)) for name, url in urls.items()}
        cameras = {name: LiveCamera(name, site.camera(name), feed) for name, feed in feeds.items()}
        reader, writer = os.pipe()
        pipe, intake = os.fdopen(writer, "w", 1), Intake(site)
        threading.Thread(target=send_readings, args=(readings, site, pipe, now_s()), daemon=True).start()
        lines = stack.enter_context(TimedLines(folder / "results.jsonl"))
        sender, messages, tracked = stack.enter_context(Background(lines)), StepMessages(), []
        run = stack.enter_context(LiveRun(intake, LineReadings(os.fdopen(reader), intake), cameras))
        settled_s = now_s() + SETTLE_S
        for step in track_moments(SiteTracker(site), names, run.moments(seconds - 2)):
            if (made := messages(step)) and step.frames and step.time_s > settled_s:
                sender.send([{**message, "arrived_s": run.oldest_frame_s} for message in made])
                tracked += [track.state == "tracked" for track in step.tracks]
    median, tail, worst = 1000 * np.percentile(lines.delays_s, (50, 99, 100))
    used = sum(c.taken for c in cameras.values()) / sum(c.received for c in cameras.values())
    delays = f"{median:.0f} ms | {tail:.0f} ms | {worst:.0f} ms"
    return f"| {len(names)} | {len(lines.delays_s)} | {delays} | {used:.0%} | {np.mean(tracked):.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=16, help="of video in each run, from 5 to 20")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(folder := Path(scratch), seconds)
        site = load_site(folder / "site.toml")
        readings = read_readings(folder / "readings.csv", site)
        assert isinstance(readings, Readings)
        for name in POSES:
            coding = ["-r", str(FPS), "-g", str(FPS), "-preset", "ultrafast", "-tune", "zerolatency"]
            command = ["ffmpeg", "-v", "error", "-i", f"{name}.mp4", *coding, f"{name}.h264.mp4"]
            subprocess.run(command, check=True, cwd=folder, stdin=subprocess.DEVNULL)
        videos = {name: Video(folder / f"{name}.mp4") for name in POSES}
        for step in track_recording(
            SiteTracker(site), videos, readings, read_starts(folder / "starts.csv", site)
        ):
            if step.time_s > 2:  # the compiled kernels are now loaded
                break
        print("| Cameras | Results | Median | 99th percentile | Worst | Frames used | Boxes `tracked` |")
        print("|---|---|---|---|---|---|---|")
        for names in (["middle"], list(POSES)):
            print(measure(folder, site, readings, names, seconds), flush=True)


if __name__ == "__main__":
    main()
