"""What steering costs each of OpenCV's trackers, on one thread.

python benchmarks/adapters.py DATA/video/pets09/view1.avi DATA/video/pets09/view1-tracks.txt
"""

import sys
import time
from itertools import islice

import numpy as np

from crbtrack import Box, SearchRegion, Video
from crbtrack.io.tables import read_mot
from crbtrack.opencv import cv2
from crbtrack_trackers.opencv import Csrt, Kcf, Mil

FRAMES = 60
REACH_PX, NOISE_PX = (70, 35), (20, 8)  # about the region and the error of a fix at 3 dB


def main(video: str, labels: str) -> None:
    cv2.setNumThreads(1)
    rows = read_mot(labels)
    person = rows[rows[:, 0] == 1][0, 1]
    boxes = [Box(*row[2:6]) for row in rows[rows[:, 1] == person][:FRAMES]]
    first, *images = (frame.image for frame in islice(Video(video), len(boxes)))
    noise = np.random.default_rng(0).normal(0, NOISE_PX, (len(images), 2))
    regions = [SearchRegion.around(box.centre + n, REACH_PX) for box, n in zip(boxes[1:], noise, strict=True)]
    print("| Tracker | Plain, ms a frame | Steered, ms a frame |\n|---|---|---|")
    for name, adapter in {"CSRT": Csrt, "KCF": Kcf, "MIL": Mil}.items():
        plain, steered = getattr(cv2, f"Tracker{name}").create(), adapter()
        plain.init(first, boxes[0].rounded())
        steered.start(first, boxes[0])
        spent_s = np.zeros(2)
        for image, region in zip(images, regions, strict=True):
            began_s = time.process_time()
            plain.update(image)
            between_s = time.process_time()
            for box, _ in steered.search(image, region)[:1]:
                steered.learn(image, box)
            spent_s += between_s - began_s, time.process_time() - between_s
        print("| {} | {:.1f} | {:.1f} |".format(name, *(1000 * spent_s / len(images))))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
