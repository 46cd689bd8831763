"""A made-up site round a real video, from the boxes of a run on it, so that radio can be simulated."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from scipy.ndimage import gaussian_filter1d

from crbtrack.errors import InputError
from crbtrack.geometry.boxes import pose_of
from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import person_box, places_behind
from crbtrack.io.footage_file import SOURCES, Footage
from crbtrack.io.site_file import parse_site
from crbtrack.io.tables import read_table
from crbtrack.simulation.walks import SAMPLE_S, TURN_S, Walk
from crbtrack.site import Site

FOV_DEG = 60.0  # along the longer side. One person's boxes cannot show it, and it mostly stretches the floor.
TILTS_DEG, HEIGHTS_M = np.arange(-4, 70, 2.0), np.geomspace(0.8, 20, 50)
USUAL_TILT_DEG, TILT_SPREAD_DEG = 15.0, 15.0
USUAL_HEIGHT_M, LOG_HEIGHT_SPREAD = 3.0, 0.7
POSE_SIGMAS = (0.05, 0.05, 0.1)  # of a tracker's box, in heights: its centre's x and y, and its height
FITTED_BOXES, INDEPENDENT_BOXES = 24, 6
MARGIN_M, ANCHOR_GRID, ANCHOR_HEIGHT_M = 4.0, 4, 2.5
RADIO = {"kind": "rss", "rss_at_1m_dbm": -50.0, "path_loss_exponent": 3.0, "sigma": 3.0}
HEAD = """\
# Made up by `crbtrack simulate --run`. The floor and the anchors do not exist, and the camera is a guess
# from a tracker's boxes. If you know better, change it, and give it to `simulate` as SITE.
"""


def rehearsal(folder: Path, site: Site | None, path: Path) -> tuple[Site, dict[str, Walk], str | None]:
    """The walks of the run in `folder`. With no `site`, one is made up, and its text is for `path`."""
    name, size_px, boxes = _read_run(folder)
    if site is None:
        keys = _guess_camera(size_px, boxes)
        walks = _walks(Camera.mounted(**keys), boxes)
        text = _site_text(name, keys, walks)
        return parse_site(text, path), walks, text
    camera, floor = site.plan_views().get(name) or site.camera(name), site.view(name).floor
    storey = np.array(site.sheet.storey_of(floor)) if len(site.floors) > 1 else None
    walks = _walks(replace(camera, clear=None).at_size(size_px, f"The video of {folder}"), boxes)
    return site, {tag: replace(walk, storey=storey) for tag, walk in walks.items()}, None


def _read_run(folder: Path) -> tuple[str, tuple[int, int], dict[str, np.ndarray]]:
    """A run's first camera, its size, and each tag's `tracked` rows of time_s, x, y, w, h."""
    cameras = Footage.load(folder / SOURCES, folder).cameras
    if not cameras:
        raise InputError(f"{folder}: this is not a folder that `crbtrack track --out` wrote.")
    camera, source = next(iter(cameras.items()))
    table = read_table(folder / "tracks.csv", ["time_s", "camera", "tag", "state", "x", "y", "w", "h"])
    rows, tags = table.numbers("time_s", "x", "y", "w", "h"), np.array(table.text("tag"))
    kept = (np.array(table.text("camera")) == camera) & (np.array(table.text("state")) == "tracked")
    kept &= (rows[:, 3:] > 0).all(axis=1)
    boxes = {str(tag): rows[kept & (tags == tag)] for tag in dict.fromkeys(tags[kept])}
    if not (boxes := {tag: own for tag, own in boxes.items() if len(own) > 1}):
        raise InputError(f"{table.path}: nobody is tracked in camera {camera!r} for more than a frame.")
    return camera, source.size_px, boxes


def _guess_camera(size_px: tuple[int, int], boxes: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The keys of the likeliest rough camera that shows upright adults so. It is at the origin, facing +y."""
    fov_deg = round(np.degrees(2 * np.arctan(np.tan(np.radians(FOV_DEG / 2)) * size_px[0] / max(size_px))))
    everyone = np.vstack(list(boxes.values()))[:, 1:]
    some = everyone[np.linspace(0, len(everyone) - 1, FITTED_BOXES).astype(int)]
    best, least = {}, np.inf
    for tilt_deg in TILTS_DEG.tolist():
        keys: dict[str, Any] = {
            "size_px": size_px,
            "fov_deg": fov_deg,
            "heading_deg": 90,
            "tilt_deg": tilt_deg,
        }
        candidates_m = _candidates(Camera.mounted((0, 0, 1), **keys), some)
        for height_m in HEIGHTS_M.round(2).tolist():
            misfits = _misfits(Camera.mounted((0, 0, height_m), **keys), some, candidates_m)
            cost = INDEPENDENT_BOXES * np.log1p(misfits.min(axis=1) / 4).mean() * 4
            cost += ((tilt_deg - USUAL_TILT_DEG) / TILT_SPREAD_DEG) ** 2
            cost += (np.log(height_m / USUAL_HEIGHT_M) / LOG_HEIGHT_SPREAD) ** 2
            if cost < least:
                best, least = keys | {"position_m": (0, 0, height_m)}, cost
    return best


def _walks(camera: Camera, boxes: Mapping[str, np.ndarray]) -> dict[str, Walk]:
    """Where adults would stand to fill the boxes. They go straight between them."""
    walks = {}
    for tag, rows in boxes.items():
        candidates_m = _candidates(camera, rows[:, 1:])
        xy_m = candidates_m[np.arange(len(rows)), _misfits(camera, rows[:, 1:], candidates_m).argmin(axis=1)]
        times_s = np.linspace(rows[0, 0], rows[-1, 0], int(np.ptp(rows[:, 0]) / SAMPLE_S) + 2)
        path_m = np.column_stack([np.interp(times_s, rows[:, 0], axis) for axis in xy_m.T])
        walks[tag] = Walk(times_s, gaussian_filter1d(path_m, TURN_S / SAMPLE_S, axis=0, mode="nearest"))
    return walks


def _site_text(camera: str, keys: Mapping[str, object], walks: Mapping[str, Walk]) -> str:
    """A rectangle round the walks, with a grid of anchors over it."""
    xy_m = np.vstack([walk.xy_m for walk in walks.values()])
    left, near = np.floor(xy_m.min(axis=0) - MARGIN_M).tolist()
    right, far = np.ceil(xy_m.max(axis=0) + MARGIN_M).tolist()
    places_m = product(*np.linspace((left, near), (right, far), ANCHOR_GRID).round(1).T.tolist())
    tables = {
        "camera": [{"id": camera, **keys}],
        "area": {"polygon_m": [[left, near], [right, near], [right, far], [left, far]]},
        "radio": RADIO,
        "anchor": [{"id": f"a{n}", "position_m": (*at, ANCHOR_HEIGHT_M)} for n, at in enumerate(places_m, 1)],
    }
    return f"{HEAD}\n{tomlkit.dumps(tables)}"


def _candidates(camera: Camera, boxes: np.ndarray) -> np.ndarray:
    """Places (boxes, depths, 2) under each box's ray. They do not depend on the camera's height."""
    return np.array([places_behind(camera, box) for box in boxes])


def _misfits(camera: Camera, boxes: np.ndarray, candidates_m: np.ndarray) -> np.ndarray:
    """Squared, in sigmas, between each box and that of an adult at each of its candidates."""
    errors = (pose_of(person_box(camera, candidates_m)) - pose_of(boxes)[:, None]) / boxes[:, None, 3:]
    return np.nan_to_num(((errors / POSE_SIGMAS) ** 2).sum(axis=-1), nan=1e6)
