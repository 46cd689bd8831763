"""Radio names in a `supervision` and Roboflow `trackers` loop. The three added lines are marked.

    pip install supervision trackers
    crbtrack demo --inputs-only --out demo
    python examples/name_tracks.py demo

The demo's labels, less their ids, stand in for a detector: put yours there.
"""

import sys

import numpy as np
import supervision as sv

import crbtrack  # added
from trackers import ByteTrackTracker

FPS, LEAST_VISIBLE = 10, 0.5  # a detector misses a person who is hidden more than this

folder = sys.argv[1]
labels = np.loadtxt(f"{folder}/middle-labels.txt", delimiter=",")
tracker = ByteTrackTracker(frame_rate=FPS)
namer = crbtrack.TrackNamer(f"{folder}/site.toml", f"{folder}/readings.csv", camera="middle")  # added
for index in range(int(labels[:, 0].max())):
    seen = labels[(labels[:, 0] == index + 1) & (labels[:, 8] >= LEAST_VISIBLE)]
    detections = sv.Detections(sv.xywh_to_xyxy(seen[:, 2:6]), confidence=seen[:, 8])
    detections = tracker.update(detections)
    detections = namer.update(detections, index / FPS)  # added
    for *_, track_id, data in detections:
        if data["tag"]:
            print(f"frame {index + 1}: track {track_id} is {data['tag']} ({data['tag_probability']:.2f})")
