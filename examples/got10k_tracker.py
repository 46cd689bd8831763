"""A wrapped tracker behind the GOT-10k toolkit's `Tracker` interface. Needs: pip install got10k

    python examples/got10k_tracker.py DEMO_FOLDER CAMERA

It follows the camera's first tag in the files that `crbtrack demo` wrote, alone and with the radio's help.
The toolkit's own datasets have no radio, so a sequence must be one of your site's.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from got10k.trackers import Tracker
from got10k.utils.metrics import rect_iou
from PIL import Image

import crbtrack
from crbtrack.io.starts_file import read_starts
from crbtrack.io.tables import read_mot

WEARER_ID = 1  # in the demo's labels


class RadioAssisted(Tracker):
    """The toolkit passes no times, so give the frame rate, and when frame 1 was on the radio's clock."""

    def __init__(self, tracker: str, fps: float, start_s: float = 0.0, **wrap_options: object) -> None:
        super().__init__(name=f"{tracker}-{wrap_options.get('mode', 'fused')}", is_deterministic=True)
        self.tracker, self.fps, self.start_s, self.wrap_options = tracker, fps, start_s, wrap_options

    def init(self, image: Image.Image, box: np.ndarray) -> None:
        self.wrapped = crbtrack.wrap(self.tracker, **self.wrap_options)  # afresh for each repetition
        self.wrapped.init(bgr(image), box, self.start_s)
        self.frames, self.box = 0, box

    def update(self, image: Image.Image) -> np.ndarray:
        self.frames += 1
        self.wrapped.update(bgr(image), self.start_s + self.frames / self.fps)
        if self.wrapped.track:  # the toolkit wants a box in every frame, so out of view the last one stays
            self.box = np.array(self.wrapped.track.box)
        return self.box


def bgr(image: Image.Image) -> np.ndarray:
    return cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)


def main(folder: Path, camera: str) -> None:
    site, video = crbtrack.load_site(folder / "site.toml"), crbtrack.Video(folder / f"{camera}.mp4")
    start = next(start for start in read_starts(folder / "starts.csv", site) if start.camera == camera)
    labels = read_mot(folder / f"{camera}-labels.txt")
    labels = labels[(labels[:, 1] == WEARER_ID) & (labels[:, 0] > start.frame) & (labels[:, 6] > 0)]
    inputs = {"site": site, "readings": folder / "readings.csv", "camera": camera, "tag": start.tag}
    with tempfile.TemporaryDirectory() as scratch:
        files = []
        for frame in video:  # the toolkit reads image files
            if frame.number >= start.frame:
                files.append(f"{scratch}/{frame.number:08}.jpg")
                cv2.imwrite(files[-1], frame.image)
        for mode in ("vision", "fused"):
            tracker = RadioAssisted("eco", video.fps, (start.frame - 1) / video.fps, mode=mode, **inputs)
            boxes, _ = tracker.track(files, np.array(start.box))
            overlaps = rect_iou(boxes[labels[:, 0].astype(int) - start.frame], labels[:, 2:6])
            print(f"{tracker.name}: average overlap {overlaps.mean():.2f} in {len(overlaps)} frames")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2])
