"""A tracker of your own: three methods and a statement of what it can do.

    python examples/write_adapter.py DEMO_FOLDER CAMERA

This one matches a template. It follows the camera's first tag in the files that `crbtrack demo` wrote.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np

import crbtrack
from crbtrack import Abilities, Box, Candidate, SearchRegion

LEARNING_RATE = 0.1


class TemplateTracker:
    # Its scores are its own and `search` changes nothing, but it cannot tell that the target has grown.
    abilities = Abilities(scores=True, pauses_learning=True, resizes=False)

    def start(self, frame: np.ndarray, box: Box) -> None:
        self.box, self.template = box, cut(frame, box)

    def search(self, frame: np.ndarray, region: SearchRegion | None) -> list[Candidate]:
        region = region or SearchRegion.around(self.box.centre, self.box.w)
        size = region.size_px or self.box.size  # another camera may see the target at another size
        left, top, right, bottom = region.bounds_px
        centres = Box(left, top, right - left, bottom - top).clipped((frame.shape[1], frame.shape[0]))
        template = cv2.resize(self.template, whole(size))
        area = cut(frame, Box.around(centres.centre, np.add(centres.size, whole(size))))
        scores = cv2.matchTemplate(area, template, cv2.TM_CCOEFF_NORMED)
        rows, columns = np.nonzero((scores == cv2.dilate(scores, np.ones((9, 9)))) & (scores > 0))
        peaks = [
            Candidate(Box.around((centres.x + column, centres.y + row), size), min(float(score), 1.0))
            for row, column, score in zip(rows, columns, scores[rows, columns], strict=True)
        ]
        inside = [peak for peak in peaks if region.distance_px(peak.box.centre) == 0]
        return sorted(inside, key=lambda peak: -peak.score)[:3]

    def learn(self, frame: np.ndarray, box: Box) -> None:
        seen = cv2.resize(cut(frame, box), self.template.shape[1::-1])
        self.box, self.template = box, self.template + LEARNING_RATE * (seen - self.template)


def cut(frame: np.ndarray, box: Box) -> np.ndarray:
    """The box's pixels. Past the frame's edge, the edge is repeated."""
    shift = np.float32([[1, 0, -box.x], [0, 1, -box.y]])
    return cv2.warpAffine(frame, shift, whole(box.size), borderMode=cv2.BORDER_REPLICATE).astype(np.float32)


def whole(size: tuple[float, float]) -> tuple[int, int]:
    return max(round(size[0]), 1), max(round(size[1]), 1)


def main(folder: Path, camera: str) -> None:
    with (folder / "starts.csv").open(encoding="utf-8") as file:
        start = next(row for row in csv.DictReader(file) if row["camera"] == camera)
    site, readings = folder / "site.toml", folder / "readings.csv"
    tracker = crbtrack.wrap(TemplateTracker, site, readings, camera=camera, tag=start["tag"])
    for number, time_s, frame in crbtrack.Video(folder / f"{camera}.mp4"):
        if number == int(start["frame"]):
            tracker.init(frame, [float(start[key]) for key in "xywh"], time_s)
        elif number > int(start["frame"]):
            ok, box = tracker.update(frame, time_s)
            print(number, "seen" if ok else "unseen", *box)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2])
