"""What each source of evidence adds to the fused mode, and what faults in a site cost it.

    python benchmarks/evidence.py --labels LABELS --video VIDEO --fps 7 FOLDER...

Each FOLDER holds a one-camera run's site.toml and readings.csv, and perhaps starts.csv; their scores are
pooled. With no first boxes, a tag's id must end in its wearer's label id.
"""

import argparse
import re
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from crbtrack import SiteTracker, Video, load_site, read_readings
from crbtrack.evaluation.track_rows import tracks_of
from crbtrack.evaluation.tracking import TrackScores, score_tracks
from crbtrack.io.starts_file import read_starts
from crbtrack.io.tables import read_mot
from crbtrack.perception.protocol import Report
from crbtrack.running.recording import track_recording

FRONT_END = "crbtrack.perception.background"
ASSOCIATION = "crbtrack.fusion.association.TagAssociation"


def nothing(*_):
    return None


def unreported(front_end, image, request, detected):
    return Report(request.time_s, {})


def all_alike(association, ratios, particles_ratio):
    """Every target explains the readings as well as the radio's own particles do."""
    association.joint *= particles_ratio


def moved(site, metres):
    cameras = {name: replace(c, T_m=c.T_m + np.array([metres, 0, 0])) for name, c in site.cameras.items()}
    return replace(site, cameras=cameras)


def surer(site):
    return replace(site, anchors=tuple(replace(one, sigma=one.sigma / 3) for one in site.anchors))


NO_TRACKER = {f"{FRONT_END}.figure.Figure._teach": nothing}
NO_BACKGROUND = {f"{FRONT_END}.background.Background.learn": lambda self, *_: self.forget(np.s_[:, :])}
CASES = {  # what to switch off, and how to spoil the site
    "Everything": {},
    "No wrapped tracker": {"off": NO_TRACKER},
    "No radio track": {"off": {"crbtrack.fusion.radio_track.RadioTrack.review": nothing}},
    "No outlines beside the detector": {
        "off": {f"{FRONT_END}.front_end.BackgroundFrontEnd.observe": unreported}
    },
    "No appearance descriptor": {"off": {"crbtrack.fusion.appearance.Appearance.note": nothing}},
    "No colours in the outline": {"off": {f"{FRONT_END}.figure.blurred_palette": np.zeros_like}},
    "No learning of what hides people": {"off": {f"{FRONT_END}.figure.learn_occlusion": nothing}},
    "No background": {"off": NO_BACKGROUND},
    "No background and no wrapped tracker": {"off": NO_BACKGROUND | NO_TRACKER},
    "No radio to tell people apart": {
        "off": {f"{ASSOCIATION}.reweigh": all_alike, f"{ASSOCIATION}._correct": nothing}
    },
    "The site's sigma a third of the truth": {"spoil": surer},
    "The camera 0.5 m from where the site says": {"spoil": lambda site: moved(site, 0.5)},
    "The camera 2 m from where the site says": {"spoil": lambda site: moved(site, 2.0)},
    "The video's clock 1 s off": {"late_s": 1.0},
}


def score(folder, options, off=None, spoil=lambda site: site, late_s=0.0):
    site = load_site(folder / "site.toml")
    (camera,), first = site.cameras, folder / "starts.csv"
    starts = read_starts(first, site) if first.exists() else []
    videos, readings = (
        {camera: Video(options.video, options.fps, late_s)},
        read_readings(folder / "readings.csv", site),
    )
    wearers = {} if starts else {tag: [int(re.search(r"\d+$", tag)[0])] for tag in readings.tags}
    detections = {}
    if options.detections:
        rows = read_mot(options.detections)
        detections[camera] = rows[np.isin(rows[:, 0], np.unique(rows[:, 0])[:: options.every])]
    with ExitStack() as stack:
        for name, stand_in in (off or {}).items():
            stack.enter_context(patch(name, stand_in))
        tracks = tracks_of(track_recording(SiteTracker(spoil(site)), videos, readings, starts, detections))
    return score_tracks({"fused": tracks}, {camera: read_mot(options.labels)}, wearers, starts)["fused"]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", nargs="+", type=Path)
parser.add_argument("--labels", required=True)
parser.add_argument("--video", required=True)
parser.add_argument("--fps", type=float)
parser.add_argument("--detections", help="a detector's boxes, as a MOT file")
parser.add_argument("--every", type=int, default=1, help="use only every so many of the detector's runs")
parser.add_argument("--cases", default="", help="a regular expression for the cases to run")
options = parser.parse_args()
print("| Case | AUC | Success | Tracked | Wrong | CPU s |\n" + "|---" * 6 + "|")
for title in filter(re.compile(options.cases).search, CASES):
    began_s = time.process_time()
    scores = TrackScores.pooled([score(folder, options, **CASES[title]) for folder in options.folders])
    shares = scores.auc, (scores.overlap > 0.5).mean(), scores.tracked.mean(), scores.wrong.mean()
    cells = [title, *(f"{share:.3f}" for share in shares), f"{time.process_time() - began_s:.0f}"]
    print("| " + " | ".join(cells) + " |", flush=True)
