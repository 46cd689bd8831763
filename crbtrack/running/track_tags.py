"""Which tags are on each of a user's own tracks, given the whole recording."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.radio.readings import Heard
from crbtrack.running.recording import Videos, Watch, track_recording
from crbtrack.site import Site


def tag_chances(
    site: Site, videos: Videos, readings: Heard, tracks: Mapping[str, np.ndarray], watch: Watch = iter
) -> dict[tuple[str, int], dict[str, float]]:
    """By camera and track id, each tag's mean confidence over the boxes during which it was followed.

    `tracks` are MOT rows by camera.
    """
    tracker = SiteTracker(site, tracker=None, smooth=True)
    ids, sums = defaultdict[tuple[str, int], list[int]](list), defaultdict[tuple[str, int, str], float](float)
    for camera, rows in tracks.items():
        for frame, id_ in rows[:, :2].astype(int).tolist():
            ids[camera, frame].append(id_)
    counts = defaultdict[tuple[str, int], Counter[str]](Counter)
    for step in track_recording(tracker, videos, readings, own_tracks=tracks, images=False, watch=watch):
        followed = [at.tag for at in step.locations]
        for camera, frame in step.frames.items():
            for id_ in ids.get((camera, frame.number), ()):
                counts[camera, id_].update(followed)
        for one in step.tracks:
            if one.track_id is not None:
                sums[one.camera, one.track_id, one.tag] += one.confidence
    return {key: {tag: sums.get((*key, tag), 0) / n for tag, n in own.items()} for key, own in counts.items()}
