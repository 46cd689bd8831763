"""Everyone whom a camera sees, on the floor, with no radio."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from crbtrack.fusion.mode import Shot
from crbtrack.fusion.people import People
from crbtrack.fusion.registry import TrackerChoice, tracker_factory
from crbtrack.io.video import Frame
from crbtrack.site import Site

SHORTEST_S = 1.0  # a shorter track is a shadow or a door


def watch(
    site: Site, camera: str, frames: Iterable[Frame], tracker: TrackerChoice = "eco"
) -> list[np.ndarray]:
    """Each anonymous track's rows of time_s, x_m and y_m, for the frames in which it was seen."""
    people, tracks = People(site, tracker_factory(tracker)), defaultdict(list)
    for index, frame in enumerate(frames):
        image = site.camera(camera).check_frame(frame.image, f"Frame {frame.number} of {camera!r}")
        people.advance(frame.time_s)
        people.look([Shot(camera, image, {})], combs=None if index else {camera: site.area})
        people.crowd.keep(~people.finished()[0])
        for person, (x, y) in zip(people.crowd.people, people.crowd.mean[:, :2].tolist(), strict=True):
            if person.seen_by:
                tracks[person.id].append((frame.time_s, x, y))
    return [np.array(rows) for rows in tracks.values() if rows[-1][0] - rows[0][0] >= SHORTEST_S]
