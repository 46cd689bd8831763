"""The floor plan in a rendered video: a panel for each storey, with views and tags' regions and paths."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
import shapely

from crbtrack.fusion.results import Location
from crbtrack.geometry.person import floor_in_view
from crbtrack.io.floor_parts import anchors_on, building_on
from crbtrack.io.plan_picture import ink_of
from crbtrack.io.times import show_time
from crbtrack.opencv import cv2
from crbtrack.running.render_marks import FAR_PX, INK, WHITE, Colour, Palette, caption, name_within, shade
from crbtrack.site import Site

GROUND: Colour = (52, 46, 42)
VIEW_COLOURS: tuple[Colour, ...] = ((170, 130, 80), (90, 140, 90), (130, 100, 150), (80, 120, 150))
WALL: Colour = (225, 225, 225)
GLASS: Colour = (213, 168, 47)
FAINT: Colour = (150, 145, 140)
INK_ALPHA = 0.3
MOST_PANELS = 4  # with more storeys than this, only those that the run's cameras watch are shown
MARGIN_PX = 26
TRAIL_S = 4.0
REACH_WITHOUT_AREA_M = 15.0


class FloorPlan:
    def __init__(self, site: Site, camera_ids: Sequence[str], size_px: tuple[int, int]) -> None:
        self._size_px = size_px
        storeys = [site.on_floor(floor.id) for floor in site.floors] or [site]
        if len(storeys) > MOST_PANELS:
            storeys = [one for one in storeys if one.cameras.keys() & set(camera_ids)] or storeys
        storeys.sort(key=lambda one: -one.floors[0].z_m if one.floors else 0)
        places = shapely.multipoints(
            [anchor.position_m[:2] for one in storeys for anchor in anchors_on(one)]
            + [site.camera(camera_id).position_m[:2] for camera_id in camera_ids]
        )
        floors = [
            one.area if one.floors else places.convex_hull.buffer(REACH_WITHOUT_AREA_M) for one in storeys
        ]
        low, high = np.reshape(shapely.total_bounds([*floors, places]), (2, 2))
        # Of the ways to lay the panels out in rows, the one that draws them largest.
        grids = np.array(
            [(columns, math.ceil(len(storeys) / columns)) for columns in range(1, len(storeys) + 1)]
        )
        sizes_px = np.floor_divide(size_px, grids)
        margin_px = MARGIN_PX / math.sqrt(len(storeys))
        scales = ((sizes_px - 2 * margin_px).clip(1) / (high - low)).min(axis=1)
        columns = grids[scales.argmax(), 0]
        width, height = sizes_px[scales.argmax()]
        px_per_m = scales.max()
        self._panels = []
        for index, (one, floor) in enumerate(zip(storeys, floors, strict=True)):
            top, left = np.multiply(divmod(index, columns), (height, width))
            panel = Panel((width, height), (low + high) / 2, px_per_m)
            panel.draw_site(one, floor, camera_ids, named=len(site.floors) > 1)
            self._panels.append((panel, np.s_[top : top + height, left : left + width]))
        self._bar_m = 10 ** np.floor(np.log10(size_px[0] / 4 / px_per_m))
        self._bar_px = round(self._bar_m * px_per_m)

    def draw(self, time_s: float, locations: Sequence[Location], palette: Palette) -> np.ndarray:
        width, height = self._size_px
        canvas = np.empty((height, width, 3), np.uint8)
        cv2.rectangle(canvas, (0, 0), (width, height), GROUND, -1)
        known = [at for at in locations if np.isfinite(at.xy_m).all()]
        for panel, window in self._panels:
            canvas[window] = panel.draw(
                time_s, [at for at in known if panel.floor_id in (None, at.floor)], palette
            )
        right, bottom = width - 60, height - 10
        cv2.line(canvas, (right - self._bar_px, bottom), (right, bottom), WHITE, 2)
        caption(canvas, f"{self._bar_m:g} m", (right + 4, height - 2), GROUND, 0.4)
        caption(canvas, show_time(time_s), (0, height), GROUND)
        return canvas


class Panel:
    """One storey."""

    def __init__(self, size_px: tuple[int, int], middle_m: np.ndarray, px_per_m: float) -> None:
        self._scale = px_per_m * np.array([1, -1])  # y is up on a plan
        self._offset = np.divide(size_px, 2) - middle_m * self._scale
        self._still = np.full((*size_px[::-1], 3), GROUND, np.uint8)
        self._trails: deque[tuple[float, str, np.ndarray]] = deque()
        self.floor_id: str | None = None
        """None where the site has no other."""

    def draw_site(self, site: Site, floor: shapely.Geometry, camera_ids: Sequence[str], named: bool) -> None:
        still = self._still
        cameras = [
            (camera_id, site.camera(camera_id), VIEW_COLOURS[index % len(VIEW_COLOURS)])
            for index, camera_id in enumerate(camera_ids)
            if camera_id in site.cameras
        ]
        for _, camera, colour in cameras:
            self._shade(still, floor_in_view(camera, floor), colour, 0.25)
        if site.floors:
            self._draw_floor(site)
        for anchor in anchors_on(site):
            place = self._pixels(np.array(anchor.position_m[:2])).astype(int).tolist()
            cv2.drawMarker(still, place, WHITE, cv2.MARKER_TRIANGLE_UP, 7, 1, cv2.LINE_AA)
        for camera_id, camera, colour in cameras:
            x, y = self._pixels(camera.position_m[:2]).astype(int).tolist()
            cv2.circle(still, (x, y), 5, colour, -1, cv2.LINE_AA)
            caption(still, camera_id, (x + 7, y - 4), INK, 0.4)
        if named:
            self.floor_id = site.only_floor
            caption(still, str(self.floor_id), (0, 0), GROUND)

    def draw(self, time_s: float, locations: Sequence[Location], palette: Palette) -> np.ndarray:
        canvas = self._still.copy()
        while self._trails and abs(time_s - self._trails[0][0]) > TRAIL_S:
            self._trails.popleft()
        self._trails.extend(
            (time_s, at.tag, self._pixels(np.array(at.xy_m)).astype(np.int32)) for at in locations
        )
        for at in locations:
            colour, trail = palette[at.tag], np.array([xy for _, tag, xy in self._trails if tag == at.tag])
            x, y = trail[-1].tolist()
            self._shade(canvas, at.region, colour, 0.35)
            cv2.polylines(canvas, [trail], False, colour, 1, cv2.LINE_AA)
            cv2.circle(canvas, (x, y), 2, colour, -1, cv2.LINE_AA)
            caption(canvas, at.tag, (x + 8, y - 8), colour, 0.4)
        return canvas

    def _draw_floor(self, site: Site) -> None:
        still, (floor,), building = self._still, site.floors, building_on(site)
        if floor.picture and (ink := ink_of(floor.picture)) is not None:
            self._draw_picture(ink, floor.picture.bounds_m)
        self._shade(still, floor.polygon, (200, 200, 200), 0.08)
        for stairs in building.stairs:
            self._shade(still, stairs.polygon, FAINT, 0.3)
        for zone in building.zones:
            self._shade(still, zone.polygon, FAINT, 0)
            x, y = self._pixels(shapely.get_coordinates(zone.polygon.point_on_surface()))[0]
            width_px = self._scale[0] * (zone.polygon.bounds[2] - zone.polygon.bounds[0])
            name_within(still, zone.id, (x, y), width_px, FAINT)
        for wall in building.walls:
            line = np.rint(self._pixels(np.array(wall.line_m))).astype(np.int32)
            cv2.polylines(still, [line], False, GLASS if wall.transparent else WALL, 2, cv2.LINE_AA)

    def _draw_picture(self, ink: np.ndarray, bounds_m: tuple[float, float, float, float]) -> None:
        left, bottom, right, top = bounds_m
        corner = (left, top) * self._scale + self._offset
        size = self._scale[0] * np.array([right - left, top - bottom])
        # Shrinking by area keeps the thin lines that warping alone would skip.
        fewer = np.clip(size, 1, ink.shape[::-1]).astype(int)
        ink, step = cv2.resize(ink, fewer.tolist(), interpolation=cv2.INTER_AREA), size / fewer
        warp = np.column_stack([np.diag(step), corner + step / 2])
        share = cv2.warpAffine(ink, warp, self._still.shape[1::-1])[..., None] * (INK_ALPHA / 255)
        self._still[:] = self._still + share * (255 - self._still)

    def _pixels(self, xy_m: np.ndarray) -> np.ndarray:
        return np.clip(xy_m * self._scale + self._offset, -FAR_PX, FAR_PX)

    def _shade(self, canvas: np.ndarray, region: shapely.Geometry, colour: Colour, opacity: float) -> None:
        shade(canvas, shapely.transform(region, self._pixels), colour, opacity)
