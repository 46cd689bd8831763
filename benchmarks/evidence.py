"""What each source of evidence adds to the fused mode, and what faults in a site cost it.

    python benchmarks/evidence.py --labels LABELS --video VIDEO --fps 7 FOLDER...

Each FOLDER holds a one-camera run's site.toml, readings.csv and starts.csv; their scores are pooled.
"""

import argparse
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
from crbtrack.running.recording import track_recording

FRONT_END = "crbtrack.perception.background"
ASSOCIATION = "crbtrack.fusion.association.TagAssociation"


def nothing(*_):
    return None


def all_alike(association, ratios, particles_ratio):
    """Every target explains the readings as well as the radio's own particles do."""
    association.joint *= particles_ratio


def moved(site, metres):
    cameras = {name: replace(c, T_m=c.T_m + np.array([metres, 0, 0])) for name, c in site.cameras.items()}
    return replace(site, cameras=cameras)


def surer(site):
    return replace(site, anchors=tuple(replace(one, sigma=one.sigma / 3) for one in site.anchors))


CASES = {  # what to switch off, and how to spoil the site
    "Everything": {},
    "No wrapped tracker": {"off": {f"{FRONT_END}.figure.Figure._teach": nothing}},
    "No appearance descriptor": {"off": {"crbtrack.fusion.appearance.Appearance.note": nothing}},
    "No colours in the outline": {"off": {f"{FRONT_END}.figure.blurred_palette": np.zeros_like}},
    "No learning of what hides people": {"off": {f"{FRONT_END}.figure.learn_occlusion": nothing}},
    "No background": {
        "off": {f"{FRONT_END}.background.Background.learn": lambda self, *_: self.forget(np.s_[:, :])}
    },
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
    (camera,), starts = site.cameras, read_starts(folder / "starts.csv", site)
    videos, readings = (
        {camera: Video(options.video, options.fps, late_s)},
        read_readings(folder / "readings.csv", site),
    )
    with ExitStack() as stack:
        for name, stand_in in (off or {}).items():
            stack.enter_context(patch(name, stand_in))
        tracks = tracks_of(track_recording(SiteTracker(spoil(site)), videos, readings, starts))
    return score_tracks({"fused": tracks}, {camera: read_mot(options.labels)}, starts=starts)["fused"]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", nargs="+", type=Path)
parser.add_argument("--labels", required=True)
parser.add_argument("--video", required=True)
parser.add_argument("--fps", type=float)
options = parser.parse_args()
print("| Case | AUC | Success | Wrong |\n" + "|---" * 4 + "|")
for title, case in CASES.items():
    scores = TrackScores.pooled([score(folder, options, **case) for folder in options.folders])
    print(
        f"| {title} | {scores.auc:.3f} | {(scores.overlap > 0.5).mean():.3f} | {scores.wrong.mean():.3f} |",
        flush=True,
    )
