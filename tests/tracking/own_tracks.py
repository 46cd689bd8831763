"""A user's own tracks, made from walks with no rendering, and a run of the tracker over them."""

from typing import NamedTuple

import numpy as np
import shapely

import crbtrack
from crbtrack.geometry.person import person_box, share_in_frame
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import walk_through

FPS = 5
JITTER = 0.01  # of a box's sides
ANN, BOB, CAT = 1, 2, 3


def crossing():
    """By track id. Ann and Bob pass each other at 3.2 s, and Cat walks behind them."""
    return {
        ANN: walk_through([(3, 3), (11, 4), (11, 1.5)]),
        BOB: walk_through([(11, 3), (3, 4), (3, 1.5)]),
        CAT: walk_through([(5, 7), (12, 7), (8, 7)]),
    }


def standing(xy_m, seconds):
    return walk_through([xy_m, xy_m], pauses_s=[seconds, 0])


def boxes_at(camera, walks, time_s, rng):
    """Rows of id, x, y, w, h: everyone who shows, cut by the frame as a detector's boxes are."""
    boxes = person_box(camera, np.reshape([walk.at(time_s) for walk in walks.values()], (-1, 2)))
    boxes += JITTER * np.tile(boxes[:, 2:], 2) * rng.standard_normal(boxes.shape)
    shown = zip(walks, boxes, share_in_frame(camera, boxes), strict=True)
    rows = [(id_, *crbtrack.Box(*box).clipped(camera.size_px)) for id_, box, share in shown if share > 0.25]
    return np.reshape(rows, (-1, 5))


def worn(site, walks, wearers, **keys):
    """The readings of tags, given as {tag: its wearer's id}."""
    return simulate_readings(site, {tag: walks[id_] for tag, id_ in wearers.items()}, **keys)


class Frame(NamedTuple):
    time_s: float
    people: dict
    """By the id that the tracker was given: whose box it really was."""
    tracks: list
    locations: list


class OwnRun:
    """`spoil(time_s, rows)` may change the rows, and hides one by a negative id.

    `lens` is the camera as it really is, and `late_s` is how far its pictures lag the radio's clock.
    """

    def __init__(
        self, site, walks, readings, seconds, spoil=None, fps=FPS, lens=None, late_s=0.0, smooth=False
    ):
        self.tracker = tracker = crbtrack.SiteTracker(site, tracker=None, smooth=smooth)
        (camera,), rng, self.frames = site.cameras, np.random.default_rng(0), []
        tracker.hear(readings)
        for time_s in np.arange(0, seconds, 1 / fps).tolist():
            true = boxes_at(lens or site.cameras[camera], walks, time_s - late_s, rng)
            rows = true.copy()
            if spoil:
                spoil(time_s, rows)
            tracks = tracker.update({}, time_s, tracks={camera: rows})
            people = dict(zip(rows[:, 0].tolist(), true[:, 0].tolist(), strict=True))
            self.frames.append(Frame(time_s, people, tracks, tracker.locations()))

    def between(self, after_s, until_s):
        frames = [frame for frame in self.frames if after_s <= frame.time_s <= until_s]
        assert frames
        return frames

    def tracked_on(self, tag, after_s=0.0, until_s=np.inf):
        """For each frame, the person on whom the tag is `tracked`, or 0."""
        return np.array(
            [
                sum(f.people[t.track_id] for t in f.tracks if t.tag == tag and t.state == "tracked")
                for f in self.between(after_s, until_s)
            ]
        )

    def places(self, tag, after_s=0.0, until_s=np.inf):
        return [at for frame in self.between(after_s, until_s) for at in frame.locations if at.tag == tag]

    def held(self, tag, walk, after_s=0.0, until_s=np.inf):
        """The share of the frames whose region holds the truth."""
        places = self.places(tag, after_s, until_s)
        held = sum(shapely.intersects_xy(at.region, *walk.at(at.time_s)) for at in places)
        return held / len(self.between(after_s, until_s))

    def error_m(self, tag, walk, after_s=0.0, until_s=np.inf):
        places = self.places(tag, after_s, until_s)
        return np.median([np.hypot(*(at.xy_m - walk.at(at.time_s))) for at in places])
