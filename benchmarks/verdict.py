"""Fit the planner's verdict to tracking measured on PETS09 view 1, and check it on two other scenes.

    python benchmarks/verdict.py DATA/video measured.json

The video and labels are real and the radio is simulated. Half of the people wear tags, then the other half.
Measuring takes about ten minutes; what is already in the JSON file is not measured again.
"""

import json
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from scipy.optimize import least_squares

from crbtrack import planning
from crbtrack.evaluation.track_rows import tracks_of
from crbtrack.evaluation.tracking import score_tracks
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.geometry.camera import Camera
from crbtrack.io.tables import read_mot
from crbtrack.io.video import Video
from crbtrack.planning.verdict import Curve, effect, in_crowd, radio_errors_m, watched_points
from crbtrack.running.recording import track_recording
from crbtrack.simulation.readings import Shadowing, simulate_readings
from crbtrack.site import Site

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from paper_results import Footage

# "unstarted" is the fused mode with no first box: the radio has to pick the wearer out.
FITTED = "PETS09 view 1"
SCENES = {
    FITTED: ("pets09/one-view.json", "view1"),
    "TUD": ("tud/scene.json", "cam"),
    "PETS09 view 6": ("pets09/two-views.json", "view6"),
}
# A preset, its number of anchors, and what differs from it.
RADIOS = {
    "uwb": ("uwb", 6, {}),
    "rss 3 dB": ("paper", 32, {"sigma": 3.0}),
    "rss 7 dB": ("paper", 32, {"sigma": 7.0}),
    "rss 11 dB": ("paper", 32, {"sigma": 11.0}),
    "ble": ("ble", 12, {}),
    "ftm": ("ftm", 4, {}),
}
TRIED = {
    FITTED: list(RADIOS),
    "TUD": ["uwb", "rss 3 dB", "rss 7 dB", "ble"],
    "PETS09 view 6": ["rss 3 dB", "ble"],
}


def scene_site(data, scene, radio):
    path, camera_id = data / SCENES[scene][0], SCENES[scene][1]
    spec, (preset, count, changes) = json.loads(path.read_text(encoding="utf-8")), RADIOS[radio]
    keys, anchor = spec["cameras"][camera_id], planning.PRESETS[preset].anchor
    site = Site(shapely.box(*spec["area"]), cameras={camera_id: Camera(**keys["calibration"])})
    site = planning.on_grid(site, count, [replace(anchor, rate_hz=anchor.rate_hz or 7.0, **changes)])
    return site, Video(path.parent / keys["video"], spec["fps"]), path.parent / keys["labels"]


def measure(data, scene, radio, mode):
    """The AUC. The tracker is told the radio's true parameters, as calibration would find them."""
    site, video, labels = scene_site(data, scene, radio)
    (camera_id,), like = site.cameras, site.anchors[0]
    footage, share, overlaps = (
        Footage(site, camera_id, video, read_mot(labels)),
        like.persistent_share or 0,
        [],
    )
    fleeting = planning.with_sigma(site, like.sigma * np.sqrt(1 - share))
    shadowing = (
        Shadowing(len(site.anchors), like.sigma * np.sqrt(share), like.correlation_m) if share else None
    )
    for half in (0, 1):
        starts = footage.starts[half::2]
        walks = {start.tag: footage.walks[start.tag] for start in starts}
        readings = simulate_readings(fleeting, walks, like.rate_hz, shadowing=shadowing, seed=half)
        tracker, given = (SiteTracker(site), []) if mode == "unstarted" else (SiteTracker(site, mode), starts)
        boxes = tracks_of(track_recording(tracker, {camera_id: video}, readings, given))
        wearers = {tag: [int(tag)] for tag in walks}
        overlaps.append(
            score_tracks({mode: boxes}, {camera_id: footage.labels}, wearers, starts)[mode].overlap
        )
    return float(np.concatenate(overlaps).mean())


def measured(data, store, modes=("vision", "paper", "fused", "unstarted")):
    aucs = json.loads(store.read_text(encoding="utf-8")) if store.exists() else {}
    for mode, scene in product(modes, SCENES):
        for radio in ["uwb"] if mode == "vision" else TRIED[scene]:
            if (key := f"{scene}/{radio}/{mode}") not in aucs:
                aucs[key] = measure(data, scene, radio, mode)
                store.write_text(json.dumps(aucs, indent=1), encoding="utf-8")
                print(f"{key}: {aucs[key]:.3f}", file=sys.stderr)
    return aucs


def fit(errors, aucs, worst=None):
    """A scene's AUC is the mean, over the floor in view, of the curve at each point's error."""

    def curve(values):
        best, free_worst, half_m = values
        return Curve(best, free_worst if worst is None else worst, half_m)

    def misfits(values):
        return [curve(values).auc(error).mean() - auc for error, auc in zip(errors, aucs, strict=True)]

    found = curve(least_squares(misfits, (0.7, 0.2, 2), bounds=((0, 0, 0.1), (1, 1, 50))).x)
    return Curve(*np.round(found, 2).tolist())


def main(data, store):
    aucs, errors, curves = measured(data, store), {}, {}
    for scene, radio in ((scene, radio) for scene, radios in TRIED.items() for radio in radios):
        site, _, labels = scene_site(data, scene, radio)
        fix_m, filtered_m = radio_errors_m(site, watched_points(site))
        frames = read_mot(labels)[:, 0]
        crowd = (len(frames) / len(set(frames)) - 1) / (planning.coverage(site).seen_share * site.area.area)
        print(f"{scene}: {crowd:.3f} other people a square metre", file=sys.stderr)
        errors[scene, radio] = {"paper": fix_m, "fused": filtered_m, "unstarted": in_crowd(filtered_m, crowd)}
    print(f"VISION_AUC = {(vision := aucs[f'{FITTED}/uwb/vision']):.2f}")
    # With no radio at all, count on no more than the tracker alone, and on nothing without a first box.
    for mode, worst in (("paper", None), ("fused", vision), ("unstarted", 0.0)):
        found = [aucs[f"{FITTED}/{radio}/{mode}"] for radio in RADIOS]
        curves[mode] = fit([errors[FITTED, radio][mode] for radio in RADIOS], found, worst)
        print(f"{mode.upper()} = {curves[mode]}")
    print("| Scene | Radio | Fix (m) | Tracker alone | Paper's mode | Fused | Fused, no first box |")
    print("|---" * 7 + "|")
    for (scene, radio), error in errors.items():
        alone = aucs[f"{scene}/uwb/vision"]
        cells = [scene, radio, f"{np.median(error['paper']):.2f}", f"{alone:.2f}"]
        for mode, curve in curves.items():
            planned, found = curve.auc(error[mode]).mean(), aucs[f"{scene}/{radio}/{mode}"]
            agrees = effect(planned, vision) == effect(found, alone)
            cells.append(f"{planned:.2f} / {found:.2f}{'' if agrees else ' *'}")
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
