"""An OpenCV CSRT script, moved over to crbtrack. The four changed lines are marked.

crbtrack demo --inputs-only --out demo
python examples/wrap_csrt.py demo
"""

import sys

import cv2

import crbtrack  # changed

folder = sys.argv[1]
video = cv2.VideoCapture(f"{folder}/middle.mp4")
tracker = crbtrack.wrap(
    cv2.TrackerCSRT.create, f"{folder}/site.toml", f"{folder}/readings.csv", camera="middle"
)  # changed
_, frame = video.read()
tracker.init(frame, (62, 119, 38, 86))
while (read := video.read())[0]:
    time_s = video.get(cv2.CAP_PROP_POS_MSEC) / 1000  # changed
    ok, box = tracker.update(read[1], time_s)  # changed
    print(f"{time_s:5.1f} s", "seen  " if ok else "hidden", box)
