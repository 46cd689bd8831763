"""The floor plan in a rendered video: anchors, views, and each tag's region and recent path."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import shapely

from crbtrack.fusion.results import Location
from crbtrack.geometry.person import floor_in_view
from crbtrack.io.times import show_time
from crbtrack.opencv import cv2
from crbtrack.running.render_marks import FAR_PX, INK, WHITE, Colour, Palette, caption, shade
from crbtrack.site import Site

GROUND: Colour = (52, 46, 42)
VIEW_COLOURS: tuple[Colour, ...] = ((170, 130, 80), (90, 140, 90), (130, 100, 150), (80, 120, 150))
MARGIN_PX = 26
TRAIL_S = 4.0
REACH_WITHOUT_AREA_M = 15.0


class FloorPlan:
    def __init__(self, site: Site, camera_ids: Sequence[str], size_px: tuple[int, int]) -> None:
        cameras = {camera_id: site.camera(camera_id) for camera_id in camera_ids}
        anchors = np.reshape([anchor.position_m[:2] for anchor in site.anchors], (-1, 2))
        places = shapely.multipoints([*anchors, *(camera.position_m[:2] for camera in cameras.values())])
        floor = site.polygon or places.convex_hull.buffer(REACH_WITHOUT_AREA_M)
        low, high = np.reshape(shapely.total_bounds([floor, places]), (2, 2))
        px_per_m = (np.subtract(size_px, 2 * MARGIN_PX).clip(1) / (high - low)).min()
        self._scale = px_per_m * np.array([1, -1])  # y is up on a plan
        self._offset = np.divide(size_px, 2) - (low + high) / 2 * self._scale
        self._trails: deque[tuple[float, str, np.ndarray]] = deque()

        self._still = still = np.full((*size_px[::-1], 3), GROUND, np.uint8)
        for index, camera in enumerate(cameras.values()):
            self._shade(still, floor_in_view(camera, floor), VIEW_COLOURS[index % len(VIEW_COLOURS)], 0.25)
        if site.polygon is not None:
            self._shade(still, site.polygon, (200, 200, 200), 0.08)
        for place in self._pixels(anchors).astype(int).tolist():
            cv2.drawMarker(still, place, WHITE, cv2.MARKER_TRIANGLE_UP, 7, 1, cv2.LINE_AA)
        for index, (camera_id, camera) in enumerate(cameras.items()):
            x, y = self._pixels(camera.position_m[:2]).astype(int).tolist()
            cv2.circle(still, (x, y), 5, VIEW_COLOURS[index % len(VIEW_COLOURS)], -1, cv2.LINE_AA)
            caption(still, camera_id, (x + 7, y - 4), INK, 0.4)
        bar_m = 10 ** np.floor(np.log10(size_px[0] / 4 / px_per_m))
        right, bottom = size_px[0] - 60, size_px[1] - 10
        cv2.line(still, (right - round(bar_m * px_per_m), bottom), (right, bottom), WHITE, 2)
        caption(still, f"{bar_m:g} m", (right + 4, size_px[1] - 2), GROUND, 0.4)

    def draw(self, time_s: float, locations: Sequence[Location], palette: Palette) -> np.ndarray:
        canvas = self._still.copy()
        known = [at for at in locations if np.isfinite(at.xy_m).all()]
        while self._trails and abs(time_s - self._trails[0][0]) > TRAIL_S:
            self._trails.popleft()
        self._trails.extend(
            (time_s, at.tag, self._pixels(np.array(at.xy_m)).astype(np.int32)) for at in known
        )
        for at in known:
            colour, trail = palette[at.tag], np.array([xy for _, tag, xy in self._trails if tag == at.tag])
            x, y = trail[-1].tolist()
            self._shade(canvas, at.region, colour, 0.35)
            cv2.polylines(canvas, [trail], False, colour, 1, cv2.LINE_AA)
            cv2.circle(canvas, (x, y), 2, colour, -1, cv2.LINE_AA)
            caption(canvas, at.tag, (x + 8, y - 8), colour, 0.4)
        caption(canvas, show_time(time_s), (0, canvas.shape[0]), GROUND)
        return canvas

    def _pixels(self, xy_m: np.ndarray) -> np.ndarray:
        return np.clip(xy_m * self._scale + self._offset, -FAR_PX, FAR_PX)

    def _shade(self, canvas: np.ndarray, region: shapely.Geometry, colour: Colour, opacity: float) -> None:
        shade(canvas, shapely.transform(region, self._pixels), colour, opacity)
