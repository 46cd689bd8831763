"""Radio names for a user's own tracks, in a `supervision` or Roboflow `trackers` loop."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.fusion.results import Location, Track
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.fusion.wrap import only_camera, site_and_readings
from crbtrack.io.spool import Spool
from crbtrack.radio.readings import Heard
from crbtrack.site import Site

LEAST_PROBABILITY = 0.5  # below this a box is left unnamed


class TrackNamer:
    """Says which of one camera's tracks wears which tag.

    `readings` is a recording; leave it out to give them to `hear` or `hear_values` as they come.
    """

    def __init__(
        self,
        site: Site | str | Path,
        readings: Heard | str | Path | None = None,
        *,
        camera: str | None = None,
        level: float = 0.95,
        smooth: bool = False,
    ) -> None:
        place, recorded = site_and_readings(site, readings)
        self.camera = only_camera(place, camera)
        self._tracker = SiteTracker(place, tracker=None, level=level, smooth=smooth)
        self._given = Spool[Any]() if smooth else None
        self.tracks: list[Track] = []
        """After each update: a box for each tag in view, also for one whose wearer is hidden."""
        if recorded is not None:
            self.hear(recorded)

    def hear(self, readings: Heard) -> None:
        self._tracker.hear(readings)

    def hear_values(self, tag: str, time_s: float, values: Mapping[str, float]) -> None:
        self._tracker.hear_values(tag, time_s, values)

    def update(self, detections: Any, time_s: float) -> Any:
        """A copy of these `supervision.Detections`, with `tag` and `tag_probability` in its `data`.

        An unnamed box has the tag "" and the probability 0. `data["embedding"]`, if there is one, counts too.
        """
        self.tracks = self._tracker.update({}, time_s, tracks={self.camera: detections})
        if self._given is not None:
            self._given.append(detections)
        return _named(detections, self.tracks)

    def locations(self) -> list[Location]:
        return self._tracker.locations()

    def smoothed(self) -> Iterator[Any]:
        """With `smooth=True`: each update's detections again, named with the whole recording's evidence."""
        results = self._tracker.smoothed()
        return (_named(given, tracks) for given, (tracks, _) in zip(self._given or (), results, strict=True))


def _named(detections: Any, tracks: list[Track]) -> Any:
    surest = {
        track.track_id: track
        for track in sorted(tracks, key=lambda track: track.confidence)
        if track.confidence > LEAST_PROBABILITY
    }
    found = [
        surest.get(id_) for id_ in (() if detections.tracker_id is None else detections.tracker_id.tolist())
    ]
    named = copy.copy(detections)
    named.data = {
        **detections.data,
        "tag": np.array([track.tag if track else "" for track in found], str),
        "tag_probability": np.array([track.confidence if track else 0.0 for track in found]),
    }
    return named
