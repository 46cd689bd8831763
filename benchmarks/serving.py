"""What `--serve` costs the run, with no browser, with one, and with stalled ones. All data is made up.

A loop posts 64 cameras' 1080p frames and the tags ten times a second, and spends the rest of its time in
Python, as a tracker that has no time to spare would. The browsers are another process, which asks as the
page does, with the camera shown.
"""

import itertools
import multiprocessing
import socket
import time
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
import shapely

from crbtrack import Location, Track
from crbtrack.demo.office import office_site
from crbtrack.geometry.boxes import Box
from crbtrack.io.frames import Frame
from crbtrack.radio.readings import Readings
from crbtrack.running.steps import Step
from crbtrack.serving.access import Access
from crbtrack.serving.board import Board
from crbtrack.serving.server import serving

SECONDS, CAMERAS, ANCHORS, STALLED = 8, 64, 160, 20
ASKED = {"/api/state": 0.2, "/api/picture?tag=t0": 0.1}  # and the pause between requests


def browser(port, answers):
    def ask(index, path):
        with closing(HTTPConnection("127.0.0.1", port)) as link:
            while True:
                began_s = time.monotonic()
                link.request("GET", path, headers={"accept-encoding": "gzip"})
                link.getresponse().read()
                answers[index] += 1
                time.sleep(max(began_s + ASKED[path] - time.monotonic(), 0))

    for asked in enumerate(ASKED):
        Thread(target=ask, args=asked, daemon=True).start()
    time.sleep(10 * SECONDS)


def stalled(port, _):
    """Each asks for more than its socket can hold, and never reads."""
    links = [socket.create_connection(("127.0.0.1", port)) for _ in range(STALLED)]
    for link, path in zip(links, itertools.cycle(ASKED)):
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        link.sendall(100 * f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    time.sleep(10 * SECONDS)


def made_up(tags):
    rng, site = np.random.default_rng(0), office_site()
    site = replace(
        site,
        cameras={f"c{n}": site.cameras["canteen"] for n in range(CAMERAS)},
        anchors=tuple(replace(site.anchors[n % 24], id=f"a{n}") for n in range(ANCHORS)),
    )
    image = rng.integers(256, size=(135, 240, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    places = rng.uniform(0, (18, 12), (tags, 2)).tolist()
    locations = [
        Location(0, f"t{n}", xy, shapely.Point(xy).buffer(2, quad_segs=8), "ground", "lab", {"lab": 0.9})
        for n, xy in enumerate(places)
    ]
    box = Box(900, 400, 150, 400)
    tracks = [Track(0, f"c{n % CAMERAS}", f"t{n}", box, "tracked", 1, (0, 0)) for n in range(0, tags, 2)]
    names, anchor = [at.tag for at in locations], rng.integers(ANCHORS, size=tags)
    heard = Readings.of(np.zeros(tags), names, anchor=anchor, value=np.zeros(tags))
    return site, heard, Step(0, dict.fromkeys(site.cameras, Frame(1, 0, image)), tracks, locations)


def measure(tags, visitor):
    site, heard, step = made_up(tags)
    board, processes = Board(site, list(site.cameras), "recording"), multiprocessing.get_context("spawn")
    with serving(board, Access(port=0)) as address:
        board.post(step)
        answers = processes.Array("i", len(ASKED))
        if visitor:
            (other := processes.Process(target=visitor, args=(urlsplit(address).port, answers))).start()
        for seconds in (3, SECONDS):  # the first lets the other process start
            before, posting_s = answers[:], 0.0
            began_s, all_s, own_s = time.monotonic(), time.process_time(), time.thread_time()
            for count in range(1, 10 * seconds + 1):
                posting_s -= time.thread_time()
                board.anchor_watch.queue(heard)
                board.post(step._replace(time_s=board.posted.time_s + 0.1))
                posting_s += time.thread_time()
                while time.monotonic() < began_s + count / 10:
                    pass
        serving_s = (time.process_time() - all_s) - (time.thread_time() - own_s)
        rates_hz = np.subtract(answers[:], before) / SECONDS
        if visitor:
            other.kill()
    return f"{posting_s / SECONDS:.1%} | {serving_s / SECONDS:.1%} | {rates_hz[0]:.1f} | {rates_hz[1]:.1f}"


if __name__ == "__main__":
    print("Tags | Browsers | Posting | Serving | Plans a second | Pictures a second")
    for tags, (name, visitor) in itertools.product(
        (250, 1000), {"none": None, "one": browser, f"{STALLED} stalled": stalled}.items()
    ):
        print(f"{tags} | {name} | {measure(tags, visitor)}", flush=True)
