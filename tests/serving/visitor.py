"""A client of the page, and results to put on it."""

import json
from http.client import HTTPConnection, HTTPSConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import shapely
from prometheus_client.parser import text_string_to_metric_families

from crbtrack.fusion.results import Location, Track
from crbtrack.geometry.boxes import Box
from crbtrack.io.frames import Frame
from crbtrack.running.steps import Step

TOKEN = "made-up-for-the-tests"
BLUE = np.full((720, 960, 3), (200, 40, 0), np.uint8)


class Visitor:
    def __init__(self, address, tls=None):
        self.address, self.port, self._tls = address, urlsplit(address).port, tls

    def get(self, path, method="GET", **headers):
        place = "127.0.0.1", self.port
        link = HTTPSConnection(*place, context=self._tls) if self._tls else HTTPConnection(*place, timeout=90)
        try:
            link.request(method, path, headers={key.replace("_", "-"): one for key, one in headers.items()})
            answer = link.getresponse()
            return SimpleNamespace(status=answer.status, headers=answer.headers, body=answer.read())
        finally:
            link.close()

    def json(self, path):
        return json.loads(self.get(f"/api/{path}").body)

    def state(self, **wanted):
        """None unless the server is up, and has these values."""
        try:
            state = self.json("state")
        except ConnectionError:
            return None
        return state if wanted.items() <= state.items() else None

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def at(tag, x, y, floor="ground", chance=1.0):
    """In the house of `building.house`, with a region of 2 x 2 m."""
    zone = f"{floor}-{'west' if x < 6 else 'east'}"
    return Location(0.0, tag, (x, y), shapely.box(x - 1, y - 1, x + 1, y + 1), floor, zone, {zone: chance})


def step(time_s, locations=(), boxes=(), cameras=("ground", "first"), image=BLUE):
    """`boxes` are a camera, a tag, a box and a state."""
    tracks = [Track(time_s, camera, tag, Box(*box), state, 1.0, (0, 0)) for camera, tag, box, state in boxes]
    return Step(time_s, {camera: Frame(1, time_s, image) for camera in cameras}, tracks, list(locations))
