"""Small rendered scenes, and a run of the tracker over one."""

from typing import NamedTuple

import numpy as np
import shapely

import crbtrack
from crbtrack.geometry.boxes import iou
from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.figures import Clothes, Walker
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.scene import Scene
from crbtrack.simulation.walks import walk_through

FPS = 8
SIZE_PX = (480, 270)
FRONT = {"front": crbtrack.Camera.looking_at((7, -7, 3.6), (7, 4, 0.8), SIZE_PX, 70)}
RED, GREEN = Clothes(), Clothes(top=(60, 150, 40), trousers=(30, 30, 30))


def site_with(cameras=FRONT, sigma=3.0):
    places = [(x, y, 2.5) for x in np.linspace(0, 14, 5) for y in (0.0, 4.0, 8.0)]
    anchors = tuple(Anchor(f"a{n}", place, "rss", sigma, -50.0, 3.0) for n, place in enumerate(places))
    return crbtrack.Site(shapely.box(0, 0, 14, 8), anchors, cameras)


def walker(*waypoints, clothes=RED, **keys):
    return Walker(walk_through(waypoints, **keys), clothes=clothes)


def readings_of(scene, tags, **keys):
    return simulate_readings(scene.site, {tag: scene.walkers[tag].walk for tag in tags}, **keys)


class Row(NamedTuple):
    time_s: float
    camera: str
    tag: str
    label: object
    track: object

    @property
    def overlap(self):
        if not (self.label and self.track):
            return 0.0
        return float(iou(self.track.box, self.label.box.clipped(SIZE_PX)))

    @property
    def tracked(self):
        return bool(self.track) and self.track.state == "tracked"


class Run:
    """`shown` gives first boxes as {tag: whose box it is}. `rates` gives cameras their own clocks."""

    def __init__(self, scene, readings, seconds, shown=None, rates=None, detector=None, **keys):
        self.tracker = tracker = crbtrack.SiteTracker(scene.site, **keys)
        tracker.hear(readings)
        clocks = {camera: (rates or {}).get(camera, (FPS, 0)) for camera in scene.site.cameras}
        shots = sorted(
            (t, c) for c, (fps, start) in clocks.items() for t in np.arange(start, seconds, 1 / fps)
        )
        self.scene, self._labels, self.results = scene, [], []
        for time_s, camera in shots:
            image, labels = scene.render(camera, time_s)
            for tag, name in (shown or {}).items() if not self.results else ():
                tracker.start(tag, camera, labels[name].box)
            found = {camera: detector(labels)} if detector else None
            self.results.append((tracker.update({camera: image}, time_s, found), tracker.locations()))
            self._labels.append((time_s, camera, labels))

    def rows(self, tag, after_s=0.0, until_s=np.inf, results=None):
        return [
            Row(time_s, camera, tag, labels.get(tag), next((t for t in tracks if t.tag == tag), None))
            for (time_s, camera, labels), (tracks, _) in zip(
                self._labels, results or self.results, strict=True
            )
            if after_s <= time_s <= until_s
        ]

    def success(self, tag, after_s=0.0, **keys):
        """The share of the frames that show most of the wearer in which the box overlaps them by half."""
        rows = [row for row in self.rows(tag, after_s, **keys) if row.label and row.label.visible > 0.7]
        assert len(rows) > 5
        return np.mean([row.overlap > 0.5 for row in rows])

    def wrong(self, tag, after_s=0.0):
        return sum(row.tracked and row.overlap < 0.1 for row in self.rows(tag, after_s))


def scene_of(walkers, site=None, **keys):
    return Scene(site or site_with(), walkers, **keys)
