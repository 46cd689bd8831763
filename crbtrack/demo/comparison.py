"""Running every mode on the demo's files, and showing them side by side."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crbtrack.demo.hall import FPS, POSES, SIZE_PX, TAG
from crbtrack.evaluation.track_rows import tracks_of
from crbtrack.evaluation.tracking import ON_PERSON_IOU, TrackScores, score_tracks
from crbtrack.evaluation.wearers import read_wearers
from crbtrack.fusion.site_tracker import SiteTracker
from crbtrack.geometry.boxes import Box, iou
from crbtrack.io.atomic import atomic_path
from crbtrack.io.readings_file import read_readings
from crbtrack.io.site_file import load_site
from crbtrack.io.starts_file import read_starts
from crbtrack.io.tables import read_mot
from crbtrack.io.video import Video
from crbtrack.io.video_writer import VideoWriter
from crbtrack.opencv import cv2
from crbtrack.running.events import Event, ZoneEvents
from crbtrack.running.recording import NO_IMAGE, track_recording
from crbtrack.running.render import draw_view
from crbtrack.running.render_marks import WHITE, Palette, caption, frame_box
from crbtrack.running.steps import Step
from crbtrack.simulation.footage import LABEL_IDS, STARTS, labels_name, video_name
from crbtrack.site import Site

TITLES = {"vision": "Bare tracker", "paper": "Paper's method", "fused": "Fused"}
MODES = ("radio", *TITLES)
PICTURE = "comparison.png"
PICTURED = ((0.5, "middle"), (4.6, "middle"), (7.5, "middle"), (14.0, "east"))  # seconds, and the camera
SCALE = 0.75
ALARM = (30, 30, 150)


def comparison_video(folder: Path) -> VideoWriter:
    return VideoWriter(folder / "comparison", FPS)


def compare_modes(
    folder: Path,
    tracker: str = "eco",
    watch: Callable[[Iterable[Any], str, int], Iterable[Any]] | None = None,
) -> tuple[dict[str, TrackScores], list[Event]]:
    """Each mode's scores and the fused mode's events, tracked from the files as `crbtrack track` would.

    The video and the picture are written beside the files.
    """
    site = load_site(folder / "site.toml")
    readings, starts = read_readings(folder / "readings.csv", site), read_starts(folder / STARTS, site)
    videos = {camera: Video(folder / video_name(camera), FPS) for camera in POSES}
    labels = {camera: read_mot(folder / labels_name(camera)) for camera in POSES}
    wearers = read_wearers(folder / LABEL_IDS)
    truth = {
        (camera, int(row[0])): Box(*row[2:6])
        for camera, rows in labels.items()
        for row in rows[np.isin(rows[:, 1], list(wearers[TAG]))]
    }
    runs = [track_recording(SiteTracker(site, mode, tracker), videos, readings, starts) for mode in MODES]
    moments: Iterable[tuple[Step, ...]] = zip(*runs, strict=True)
    kept: dict[str, list[Step]] = {mode: [] for mode in MODES}
    pictured = []
    with comparison_video(folder) as video:
        for moment in watch(moments, "Tracking", videos["west"].frame_count) if watch else moments:
            steps = dict(zip(MODES, moment, strict=True))
            strips = {camera: _strip(site, camera, steps, truth) for camera in POSES}
            video.write(whole := np.vstack(list(strips.values())))
            pictured += [strips[c] for time_s, c in PICTURED if abs(time_s - moment[0].time_s) < 0.5 / FPS]
            for mode, step in steps.items():
                frames = {camera: frame._replace(image=NO_IMAGE) for camera, frame in step.frames.items()}
                kept[mode].append(step._replace(frames=frames))
    with atomic_path(folder / PICTURE) as temporary:
        cv2.imencode(".png", np.vstack(pictured or [whole]))[1].tofile(temporary)
    zones, tracks = ZoneEvents(site), {mode: tracks_of(steps) for mode, steps in kept.items()}
    events = [event for step in kept["fused"] for event in zones.update(step.time_s, step.locations)]
    return score_tracks(tracks, labels, wearers, starts), events


def _strip(
    site: Site, camera: str, steps: Mapping[str, Step], truth: Mapping[tuple[str, int], Box]
) -> np.ndarray:
    """One camera's frame in each mode, with the wearer's true box in white."""
    views = []
    for mode, title in TITLES.items():
        step = steps[mode]
        view = draw_view(site, camera, step, SCALE, Palette())
        true_box = truth.get((camera, step.frames[camera].number))
        if true_box:
            frame_box(view, Box(*(SCALE * value for value in true_box)), WHITE, width_px=1)
        claims = [track.box for track in step.tracks if track.camera == camera and track.state == "tracked"]
        if any(true_box is None or iou(box, true_box) < ON_PERSON_IOU for box in claims):
            caption(view, "not the wearer", (SIZE_PX[0], 0), ALARM, 0.55)
        caption(view, title, (0, 0), scale=0.55)
        caption(
            view, f"{camera}, {step.time_s:.1f} s (simulated; white: the wearer)", (0, SIZE_PX[1]), scale=0.4
        )
        view[-2:], view[:, -2:] = 0, 0
        views.append(view)
    return np.hstack(views)
