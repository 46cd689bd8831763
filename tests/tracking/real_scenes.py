"""Public recordings with simulated radio, and scores of a run over one."""

import json
from itertools import product

import numpy as np
import shapely
from scipy.ndimage import uniform_filter1d

import crbtrack
from crbtrack.geometry.boxes import iou
from crbtrack.radio.anchors import Anchor
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import Walk


class RealScene:
    """Every other labelled person wears a tag, which 32 anchors hear at each frame with 3 dB of noise."""

    def __init__(self, path, seed=0):
        spec = json.loads(path.read_text("utf-8"))
        (self.camera, keys), self.fps = next(iter(spec["cameras"].items())), spec["fps"]
        self.video, self.labels = (
            path.parent / keys["video"],
            np.loadtxt(path.parent / keys["labels"], delimiter=","),
        )
        self._detections = path.parent / keys["detections"]
        left, bottom, right, top = spec["area"]
        across, along = (8, 4) if right - left > top - bottom else (4, 8)
        places = product(np.linspace(left, right, across), np.linspace(bottom, top, along))
        anchors = tuple(
            Anchor(f"a{n}", (x, y, 2.5), "rss", 3.0, -50.0, 3.0) for n, (x, y) in enumerate(places)
        )
        camera = crbtrack.Camera(**keys["calibration"])
        self.site = crbtrack.Site(shapely.box(*spec["area"]), anchors, {self.camera: camera})
        self.worn = {
            f"p{id_:g}": self.labels[self.labels[:, 1] == id_] for id_ in np.unique(self.labels[:, 1])[::2]
        }
        window = int(0.7 * self.fps) | 1
        walks = {
            tag: Walk(
                (rows[:, 0] - 1) / self.fps, uniform_filter1d(rows[:, 7:9], window, axis=0, mode="nearest")
            )
            for tag, rows in self.worn.items()
        }
        self.readings = simulate_readings(self.site, walks, self.fps, in_step=True, seed=seed)

    def first_row(self, tag):
        """The first that is well inside the frame and clear of everyone else."""
        for row in self.worn[tag]:
            margin = min(*row[2:4], *(self.site.camera(self.camera).size_px - row[2:4] - row[4:6]))
            if (
                margin >= 20
                and np.count_nonzero(iou(self.labels[self.labels[:, 0] == row[0], 2:6], row[2:6])) == 1
            ):
                return row
        return self.worn[tag][0]

    def on_video(self, with_first_boxes, with_detections=False, mode="fused"):
        tracker, found = crbtrack.SiteTracker(self.site, mode), {}
        boxes = np.loadtxt(self._detections, delimiter=",") if with_detections else np.zeros((0, 7))
        firsts = {tag: self.first_row(tag) for tag in self.worn if with_first_boxes}
        tracker.hear(self.readings)
        for number, time_s, image in crbtrack.Video(self.video, self.fps):
            for tag, row in firsts.items():
                if row[0] == number:
                    tracker.start(tag, self.camera, row[2:6])
            tracks = tracker.update(
                {self.camera: image}, time_s, {self.camera: boxes[boxes[:, 0] == number, 2:]}
            )
            found |= {(number, track.tag): track for track in tracks}
        return self.scores(found, {tag: row[0] for tag, row in firsts.items()})

    def scores(self, found, after=None):
        """The mean IoU, the share above 0.5, the share `tracked`, and the share of those off the wearer."""
        pairs = [
            (found.get((row[0], tag)), row[2:6])
            for tag, rows in self.worn.items()
            for row in rows[rows[:, 0] > (after or {}).get(tag, 0)]
        ]
        overlap = np.array([iou(track.box, box) if track else 0.0 for track, box in pairs])
        tracked = np.array([bool(track) and track.state == "tracked" for track, _ in pairs])
        return (
            overlap.mean(),
            (overlap > 0.5).mean(),
            tracked.mean(),
            np.mean(overlap[tracked] < 0.1) if tracked.any() else 0.0,
        )
