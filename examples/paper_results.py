"""The paper's Table 3 and Figure 3, redone on your own footage. As in the paper, the radio is simulated.

    python examples/paper_results.py site.toml --camera hall --video hall.mp4 --labels hall.txt --out results

The site needs its area and the camera; 32 anchors are laid over the area. Every labelled person wears a
tag, and gets a new one on coming back. Their walk is taken from the feet of their labelled boxes.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from scipy.ndimage import uniform_filter1d

from crbtrack.errors import InputError
from crbtrack.evaluation.report import plot_tracks, score_table
from crbtrack.evaluation.track_rows import tracks_of
from crbtrack.evaluation.tracking import score_tracks
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.geometry.boxes import MIN_START_SIDE_PX, Box, iou
from crbtrack.geometry.person import person_outline, share_in_frame
from crbtrack.io.site_file import load_site
from crbtrack.io.starts_file import Start
from crbtrack.io.tables import read_mot
from crbtrack.io.video import Video
from crbtrack.radio.anchors import Anchor
from crbtrack.running.recording import track_recording
from crbtrack.simulation.readings import simulate_readings
from crbtrack.simulation.walks import Walk
from crbtrack.site import Site

SMOOTHING_S = 0.7  # labelled feet jitter more than people do
WINDOW_SIZES = 4.0  # the published ECO's window is a square of about this many times the box's mean side


class Footage:
    """Each unbroken stretch of one person's labels is a tag, with a walk and a first box."""

    def __init__(self, site, camera_id, video, labels):
        self.camera_id, self.camera, self.video = camera_id, site.camera(camera_id), video
        labels = labels[labels[:, 6] != 0]
        labels = labels[np.lexsort((labels[:, 0], labels[:, 1]))]
        breaks = np.flatnonzero((np.diff(labels[:, 1]) != 0) | (np.diff(labels[:, 0]) != 1)) + 1
        self.walks, self.starts, self.centres, kept = {}, [], {}, []
        for number, rows in enumerate(np.split(labels, breaks)):
            tag, frames, boxes = str(number), rows[:, 0], rows[:, 2:6]
            feet = self.camera.back_project(boxes[:, :2] + boxes[:, 2:] * (0.5, 1))
            start = next((row for row in rows[:-1] if self._is_clear(row, labels)), None)
            if start is None or not np.isfinite(feet).all():
                continue
            path = uniform_filter1d(feet, int(SMOOTHING_S * video.fps) | 1, axis=0, mode="nearest")
            self.walks[tag] = Walk((frames - 1) / video.fps, path)
            self.starts.append(Start(tag, camera_id, int(start[0]), Box(*start[2:6])))
            self.centres |= {(row[0], tag): Box(*row[2:6]).centre for row in rows[frames > start[0]]}
            kept.append(np.column_stack([frames, np.full(len(rows), number), rows[:, 2:]]))
        if not kept:
            raise InputError("Nobody in the labels is ever wholly in the frame and clear of the others.")
        self.labels = np.vstack(kept)

    def _is_clear(self, row, labels):
        in_frame = share_in_frame(self.camera, row[2:6]) > 0.999 and min(row[4:6]) >= MIN_START_SIDE_PX
        return in_frame and np.count_nonzero(iou(labels[labels[:, 0] == row[0], 2:6], row[2:6])) == 1

    def run(self, site, mode, tracker, seed):
        """The run's scores, and the share of frames whose search region held the person's centre."""
        readings = simulate_readings(site, self.walks, self.video.fps, in_step=True, seed=seed)
        steps = track_recording(
            SiteTracker(site, mode, tracker), {self.camera_id: self.video}, readings, self.starts
        )
        held = []
        boxes = tracks_of(self._watched(steps, held))
        wearers = {tag: [int(tag)] for tag in self.walks}
        scores = score_tracks({mode: boxes}, {self.camera_id: self.labels}, wearers, self.starts)
        return scores[mode], sum(held) / len(self.centres)

    def _watched(self, steps, held):
        windows = {}
        for step in steps:
            fixes = {at.tag: at.region for at in step.locations if not at.region.is_empty}
            for tag in self.walks:
                if centre := self.centres.get((step.frames[self.camera_id].number, tag)):
                    region = person_outline(self.camera, fixes[tag]) if tag in fixes else windows.get(tag)
                    held.append(shapely.intersects_xy(region, *centre))
            windows = {track.tag: own_window(track.box) for track in step.tracks}
            yield step


def own_window(box):
    return shapely.Point(box.centre).buffer(WINDOW_SIZES / 2 * np.sqrt(box.w * box.h), cap_style="square")


def with_beacons(site, sigma_db):
    """Eight by four over the area's bounds, 2.5 m up. The paper does not give its own layout."""
    left, bottom, right, top = site.area.bounds
    places = product(np.linspace(left, right, 8), np.linspace(bottom, top, 4))
    anchors = [Anchor(f"a{n}", (x, y, 2.5), "rss", sigma_db, -50.0, 3.0) for n, (x, y) in enumerate(places)]
    return Site(site.area, tuple(anchors), site.cameras)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("site", type=Path)
    parser.add_argument("--camera", required=True, help="its id in the site file")
    parser.add_argument("--video", required=True, help="a video, or a folder of images")
    parser.add_argument("--labels", required=True, help="true boxes, as a MOT file")
    parser.add_argument("--fps", type=float, help="the frame rate, if not the file's own")
    parser.add_argument("--sigma", type=float, nargs="+", default=[3, 5, 7, 9, 11], help="RSS noise, in dB")
    parser.add_argument("--tracker", default="eco")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("paper-results"), help="the folder for figure3.png")
    options = parser.parse_args(arguments)

    site, name = load_site(options.site), options.tracker.upper()
    video = Video(options.video, options.fps or Video(options.video).fps)
    footage = Footage(site, options.camera, video, read_mot(options.labels))
    runs = [(name, "vision", options.sigma[0])] + [
        (f"{name}-W ({s:g} dB)", "paper", s) for s in options.sigma
    ]
    scores, table = {}, {}
    for title, mode, sigma_db in runs:
        print(f"Tracking {len(footage.walks)} tags: {title}", file=sys.stderr)
        radio_site = with_beacons(site, sigma_db)
        scores[title], in_region = footage.run(radio_site, mode, options.tracker, options.seed)
        summary = scores[title].summary()
        table[title] = {"in_region": in_region} | {key: summary[key] for key in ("recall", "auc", "success")}
        if mode == "paper":
            table[title]["radio_alone_auc"] = footage.run(radio_site, "radio", options.tracker, options.seed)[
                0
            ].auc
    print(score_table(table, "simulated radio"))
    plot_tracks(scores, options.out / "figure3.png", f"{Path(options.video).name}, with simulated radio")
    print(f"Wrote {options.out / 'figure3.png'}")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
