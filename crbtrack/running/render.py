"""The video of a run: every camera's boxes and regions, beside a floor plan."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from crbtrack.geometry.boxes import Box
from crbtrack.geometry.person import person_outline
from crbtrack.geometry.unplaced import UnplacedCamera
from crbtrack.io.video_writer import VideoWriter
from crbtrack.opencv import cv2
from crbtrack.radio.location import Location
from crbtrack.running.render_marks import Palette, caption, frame_box, shade
from crbtrack.running.render_plan import FloorPlan
from crbtrack.running.steps import Step
from crbtrack.site import Site

VIDEO_SIZE_PX = (1920, 1200)  # the most that all tiles take up together
SMALLEST_TILE_PX = (320, 180)
STALE_S = 3.0  # a camera silent for this long goes dark, and a longer gap in all of them is cut out


def draw_view(site: Site, camera_id: str, step: Step, scale: float, palette: Palette) -> np.ndarray:
    """A copy of the camera's frame with each tag's region and box: solid if tracked, dashed if coasting."""
    image, view_px = step.frames[camera_id].image, np.multiply(site.camera(camera_id).size_px, scale)
    camera = site.view(camera_id).at_size(image.shape[1::-1])
    image, scale = camera.check_frame(image), view_px[0] / camera.size_px[0]
    while image.shape[1] > 2 * view_px[0]:  # halving is far quicker than any other ratio
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    view = cv2.resize(image, [max(round(side), 1) for side in view_px])
    for at in step.locations:
        if (region := camera.clear_part(_on_sheet(site, at))).area:
            outline = person_outline(camera, region)
            shade(view, shapely.transform(outline, lambda pixels: pixels * scale), palette[at.tag], 0.15)
    for track in step.tracks:
        if track.camera == camera_id and np.isfinite(track.box).all():
            box, coasting = Box(*(scale * value for value in track.box)), track.state == "coasting"
            frame_box(view, box, palette[track.tag], coasting)
            note = " (by looks)" if track.named_by == "looks" else " ?" * coasting
            caption(view, track.tag + note, (box.x - 1, box.y), palette[track.tag])
    return view


def _on_sheet(site: Site, at: Location) -> shapely.Geometry:
    if len(site.floors) < 2:
        return at.region
    return site.sheet.drawn(at.region, site.sheet.storey_of(at.floor)) if at.floor else shapely.Polygon()


class Renderer:
    """Use in a `with` block. The video runs at `fps`, and holds a slower camera's frame until its next."""

    def __init__(
        self, site: Site, camera_ids: Sequence[str], path_without_suffix: str | Path, fps: float
    ) -> None:
        self._site, self._fps, self._palette = site, fps, Palette()
        self._writer = VideoWriter(path_without_suffix, fps, keep_partial=True)
        self.path = self._writer.path
        has_plan = not any(isinstance(site.camera(camera_id), UnplacedCamera) for camera_id in camera_ids)
        columns = math.ceil(math.sqrt(len(camera_ids) + has_plan))
        rows = math.ceil((len(camera_ids) + has_plan) / columns)
        sizes = np.array([site.camera(camera_id).size_px for camera_id in camera_ids])
        scales = np.minimum((np.divide(VIDEO_SIZE_PX, (columns, rows)) / sizes).min(axis=1), 1)
        width, height = np.maximum(np.rint(sizes * scales[:, None]).max(axis=0), SMALLEST_TILE_PX).astype(int)
        self.canvas = np.zeros((rows * height, columns * width, 3), np.uint8)
        """The latest picture, for showing it live."""
        tiles = [tile for row in np.vsplit(self.canvas, rows) for tile in np.hsplit(row, columns)]
        self._views = dict(zip(camera_ids, zip(tiles, scales.tolist(), strict=False), strict=True))
        self._plan = FloorPlan(site, camera_ids, (width, height)) if has_plan else None
        self._plan_tile = tiles[len(camera_ids) if has_plan else 0]
        self._shown_s = dict.fromkeys(camera_ids, -math.inf)
        self._start_s: float | None = None
        self._tick = 0

    def add(self, step: Step) -> None:
        if self._start_s is None:
            self._start_s = step.time_s
        tick = round((step.time_s - self._start_s) * self._fps)
        for _ in range(min(tick - self._tick, math.ceil(STALE_S * self._fps))):
            self._writer.write(self.canvas)
        self._tick = tick
        for camera_id, (tile, scale) in self._views.items():
            if camera_id in step.frames:
                view = draw_view(self._site, camera_id, step, scale, self._palette)
                top, left = np.subtract(tile.shape[:2], view.shape[:2]) // 2
                tile[:] = 0
                tile[top : top + view.shape[0], left : left + view.shape[1]] = view
                caption(tile, f"{camera_id}, frame {step.frames[camera_id].number}", (0, 0))
                self._shown_s[camera_id] = step.time_s
            elif abs(step.time_s - self._shown_s[camera_id]) > STALE_S:
                tile[:] = 0
                caption(tile, f"{camera_id}: no frames", (0, 0))
        if self._plan:
            self._plan_tile[:] = self._plan.draw(step.time_s, step.locations, self._palette)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *error: Any) -> None:
        if error_type:
            self._writer.__exit__(error_type, *error)
            return
        with self._writer:
            self._writer.write(self.canvas)
