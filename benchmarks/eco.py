"""The built-in ECO against OpenCV's CSRT: CPU time on one thread, turn about on the same frames.

Give a video and its MOTChallenge labels. Each tracker follows each person from their first box.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import time
from collections import defaultdict
from itertools import islice

import numpy as np

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.search_region import SearchRegion
from crbtrack.io.tables import read_mot
from crbtrack.io.video import Video
from crbtrack.opencv import cv2
from crbtrack_trackers.eco import Eco

FRAMES, PEOPLE = 150, 5
TURN = 10  # frames that one tracker runs before the other, so that both meet the same load


def update(eco, frame):
    for best in eco.search(frame, None)[:1]:
        eco.learn(frame, best.box)


def follow(frames, box, times_ms):
    def timed(name, work, *arguments):
        started = time.process_time()
        work(*arguments)
        times_ms[name].append(1000 * (time.process_time() - started))

    eco, csrt = Eco(), cv2.TrackerCSRT.create()
    timed("ECO start", eco.start, frames[0], box)
    timed("CSRT start", csrt.init, frames[0], box.rounded())
    half_frame = np.array(frames[0].shape[1::-1]) / 2
    near = SearchRegion.around(box.centre, box.w, box.size)
    everywhere = SearchRegion.around(tuple(half_frame), half_frame, box.size)
    for first in range(1, len(frames), TURN):
        for frame in frames[first : first + TURN]:
            timed("ECO update", update, eco, frame)
        timed("ECO search, a box's width each way", eco.search, frames[first], near)
        timed("ECO search, whole frame", eco.search, frames[first], everywhere)
        for frame in frames[first : first + TURN]:
            timed("CSRT update", csrt.update, frame)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("labels")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    frames = [frame.image for frame in islice(Video(options.video, fps=1), FRAMES)]
    labels = read_mot(options.labels)
    labels = labels[np.argsort(labels[:, 0], kind="stable")]
    firsts = labels[np.sort(np.unique(labels[:, 1], return_index=True)[1])]
    starts = [(int(row[0]) - 1, Box(*row[2:6])) for row in firsts if row[0] < len(frames)][:PEOPLE]

    follow(frames[starts[0][0] :][:3], starts[0][1], defaultdict(list))  # load the compiled kernels
    times_ms = defaultdict(list)
    for index, box in starts:
        follow(frames[index:], box, times_ms)
    means = {name: np.mean(values) for name, values in times_ms.items()}
    print("| Step | Mean, ms |\n|---|---|")
    for name in sorted(means):
        print(f"| {name} | {means[name]:.2f} |")
    print(f"| CSRT update / ECO update | {means['CSRT update'] / means['ECO update']:.1f} times |")


if __name__ == "__main__":
    main()
