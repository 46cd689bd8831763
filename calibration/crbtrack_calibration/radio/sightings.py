"""Everyone whom a camera sees, on the floor, with no radio."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from crbtrack.fusion.track_manager import TrackManager
from crbtrack.io.video import Frame
from crbtrack.perception.background.front_end import BackgroundFrontEnd
from crbtrack.perception.protocol import Request
from crbtrack.perception.tracker_registry import TrackerChoice, tracker_factory
from crbtrack.site import Site
from crbtrack.target import HIDDEN_S

SHORTEST_S = 1.0  # a shorter track is a shadow or a door


def watch(
    site: Site, camera: str, frames: Iterable[Frame], tracker: TrackerChoice = "eco"
) -> list[np.ndarray]:
    """Each anonymous track's rows of time_s, x_m and y_m on the plan, for the frames in which it was seen."""
    lens = site.view(camera)
    manager, tracks = TrackManager({camera: lens}), defaultdict(list)
    front_end, bank = BackgroundFrontEnd(lens, site.area, tracker_factory(tracker)), manager.bank
    for index, (number, time_s, image) in enumerate(frames):
        elapsed_s = min(time_s - bank.time_s, HIDDEN_S)
        bank.predict(time_s)
        predicted = manager.predict(camera, time_s, np.arange(len(bank.targets)))
        request = Request(time_s, predicted, None if index else site.area)
        manager.take(
            camera, front_end.observe(lens.check_frame(image, f"Frame {number} of {camera!r}"), request)
        )
        bank.keep(~manager.review(elapsed_s)[1])
        for target, (x, y) in zip(bank.targets, site.sheet.plan(bank.mean[:, :2]).tolist(), strict=True):
            if target.is_seen:
                tracks[target.id].append((time_s, x, y))
    return [np.array(rows) for rows in tracks.values() if rows[-1][0] - rows[0][0] >= SHORTEST_S]
