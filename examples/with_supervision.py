"""supervision's `Detections` in and out, and its annotators. Needs: pip install supervision

    python examples/with_supervision.py DEMO_FOLDER CAMERA OUT.mp4

It names each tag's wearer in the files that `crbtrack demo` wrote. The demo's labels, less their ids, stand
in for a detector: put yours there, such as `sv.Detections.from_ultralytics(model(image)[0])`.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import supervision as sv

import crbtrack

LEAST_VISIBLE = 0.5  # a detector misses a person who is hidden more than this


def as_detections(tracks: list[crbtrack.Track], tags: tuple[str, ...]) -> sv.Detections:
    """`tracker_id` is the tag's place in `tags`; `data` has its name and its state."""
    return sv.Detections(
        xyxy=sv.xywh_to_xyxy(np.array([track.box for track in tracks], float).reshape(-1, 4)),
        confidence=np.array([track.confidence for track in tracks]),
        tracker_id=np.array([tags.index(track.tag) for track in tracks], int),
        data={"tag": [track.tag for track in tracks], "state": [track.state for track in tracks]},
    )


def main(folder: Path, camera: str, out: Path) -> None:
    site, video = crbtrack.load_site(folder / "site.toml"), crbtrack.Video(folder / f"{camera}.mp4")
    readings = crbtrack.read_readings(folder / "readings.csv", site)
    labels = np.loadtxt(folder / f"{camera}-labels.txt", delimiter=",")
    tracker = crbtrack.SiteTracker(site)
    tracker.hear(readings)
    boxes = sv.BoxAnnotator(color_lookup=sv.ColorLookup.TRACK)
    names = sv.LabelAnnotator(color_lookup=sv.ColorLookup.TRACK)
    states: Counter[str] = Counter()
    with sv.VideoSink(str(out), sv.VideoInfo(*video.size_px, fps=video.fps)) as sink:
        for number, time_s, image in video:
            seen = labels[(labels[:, 0] == number) & (labels[:, 8] >= LEAST_VISIBLE)]
            people = sv.Detections(xyxy=sv.xywh_to_xyxy(seen[:, 2:6]))
            wearers = as_detections(tracker.update({camera: image}, time_s, {camera: people}), readings.tags)
            texts = [f"{tag} {state}" for tag, state in zip(wearers["tag"], wearers["state"], strict=True)]
            sink.write_frame(names.annotate(boxes.annotate(image.copy(), wearers), wearers, texts))
            states.update(texts)
    for text, count in sorted(states.items()):
        print(f"{text}: {count} frames")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
