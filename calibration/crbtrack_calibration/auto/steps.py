"""`calibrate auto` as a function: each camera is watched, fitted, stored and reported on its own."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from crbtrack.errors import InputError
from crbtrack.io.floor_plot import save_figure
from crbtrack.io.site_file import load_site
from crbtrack.io.times import show_span
from crbtrack.perception.detectors import Detector
from crbtrack.radio.readings import Heard
from crbtrack.site import Site
from crbtrack_calibration.auto.fitting import AutoFit, Stored, check_people, fit_recording
from crbtrack_calibration.auto.placing import before_walls, over_floor
from crbtrack_calibration.auto.reporting import describe, draw_fit
from crbtrack_calibration.auto.tag_paths import TagPaths
from crbtrack_calibration.auto.unknowns import OFFSET
from crbtrack_calibration.auto.watching import Recording, watch
from crbtrack_calibration.cameras.storeys import placed
from crbtrack_calibration.cameras.storing import CameraEntry, picture_path

MOST_OFFSET_S = 10.0
ROUND_S = 30.0  # cameras whose people come and go within this of each other share the tags' paths


def calibrate_auto(
    path: str | Path,
    readings: Heard,
    recordings: Mapping[str, Callable[[], Recording]],
    detector: Detector | None = None,
    most_offset_s: float = MOST_OFFSET_S,
    out: str | Path | None = None,
) -> Iterator[str]:
    """Yields the report as it goes. Cameras that failed are named in an error, after the others are stored.

    Each function opens a camera's recording, whose frames' times include its stored clock offset.
    """
    site, failures = load_site(path), []
    worn = readings[~np.isin(readings.tag, [n for n, tag in enumerate(readings.tags) if tag in site.assets])]
    paths_between = lru_cache(maxsize=1)(partial(_paths, site, worn))
    for camera, open_recording in recordings.items():
        try:
            entry, recording = CameraEntry(path, camera, out), open_recording()
            picture, stored = picture_path(entry.target, camera, "auto"), _stored(site, entry, recording)
            check_people(seen := watch(recording, detector))
            first = math.floor((seen.time_s.min() - most_offset_s) / ROUND_S)
            last = math.ceil((seen.time_s.max() + most_offset_s) / ROUND_S)
            paths = paths_between(first * ROUND_S, last * ROUND_S)
            fit = fit_recording(seen, paths, recording.size_px, stored, most_offset_s)
            if fit.change in ("moved", "new"):
                fit = fit._replace(best=before_walls(fit.best, seen, paths, site.sheet))
            floor = _save(fit, site, entry)
        except InputError as error:
            failures.append(f"Camera {camera!r}: {error}")
            continue
        path = entry.target
        saved = load_site(path).on_floor(floor)
        saved = replace(saved, cameras={camera: saved.camera(camera).at_size(recording.size_px)})
        save_figure(draw_fit(fit, seen, camera, saved, site.sheet, recording.picture), picture)
        yield from describe(fit, seen, camera, saved, stored, entry.keys.clock_offset_s)
        yield f"The camera is in {path}. Look at {picture}."
    if failures:
        raise InputError("\n".join(failures))


def _paths(site: Site, readings: Heard, after_s: float, until_s: float) -> TagPaths:
    if not len(heard := readings.between(after_s, until_s)):
        span = f"The readings run {show_span(*readings.time_s[[0, -1]])}. " if len(readings) else ""
        raise InputError(
            f"no tag was heard while people were in view, {show_span(after_s, until_s)}. {span}"
            "Say about when the video began with --video-start."
        )
    return TagPaths(site, heard)


def _stored(site: Site, entry: CameraEntry, recording: Recording) -> Stored:
    if not entry.has_intrinsics:
        return Stored()
    lens = entry.intrinsics().at_size(recording.size_px, "the video")
    if entry.id not in site.cameras:
        return Stored(lens)
    return Stored(lens, site.view(entry.id).at_size(recording.size_px), entry.keys.position_m is not None)


def _save(fit: AutoFit, site: Site, entry: CameraEntry) -> str | None:
    """Returns the id of the camera's floor. What it replaces stays in the file, as comments."""
    camera, floor = over_floor(fit.best.guess, fit.best, site.sheet)
    camera, keys = placed(camera, floor, entry), entry.keys
    replaced = {"none": (), "new": ("K", "dist", "R", "T_m")}.get(fit.change, ("R", "T_m"))
    notes = [
        f"Before calibrate auto: {key} = {np.array(getattr(keys, key)).tolist()}"
        for key in replaced
        if getattr(keys, key)
    ]
    offset_s = keys.clock_offset_s + (0 if fit.best.guess.holds(OFFSET) else fit.best.guess.values[OFFSET])
    entry.editor.set_entry("camera", entry.id, {"clock_offset_s": round(offset_s, 2) or None}, notes)
    if fit.change == "new":
        entry.save_camera(camera)
    elif fit.change != "none":
        entry.save_pose(camera)
    elif offset_s != keys.clock_offset_s or entry.target != entry.editor.path:
        entry.editor.save(entry.target)
    return floor.id
