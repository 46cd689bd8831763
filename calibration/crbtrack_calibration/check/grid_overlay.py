"""A floor grid over a camera's frame: where the calibration is right, it lies on the floor."""

import numpy as np
import shapely
from matplotlib.axes import Axes

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import floor_in_view
from crbtrack.io.floor_plot import REACH_WITHOUT_AREA_M, anchors_on, label
from crbtrack.site import Site
from crbtrack.target import PERSON_HEIGHT_M

MOST_LINES = 32  # each way
POINTS_PER_LINE = 300
GRID, AREA, PERSON = "#00b8d4", "#ff9100", "#d500f9"
WALL, ZONE = "#ff1744", "#00c853"
AT_WALL_M = 0.03  # a wall's foot is on the very edge of what it leaves in sight
JAMB_M = 2.0  # of the uprights at a wall's corners: a door's height


def draw_frame(axes: Axes, size_px: tuple[int, int], frame: np.ndarray | None = None) -> None:
    """Axes in pixels, which later drawing does not move; with a BGR frame behind, if there is one."""
    if frame is not None:
        axes.imshow(frame[..., ::-1])
    axes.set(xlim=(-0.5, size_px[0] - 0.5), ylim=(size_px[1] - 0.5, -0.5), aspect="equal")
    axes.set(xlabel="u (px)", ylabel="v (px)")


def draw_grid(
    axes: Axes, camera: Camera, site: Site, frame: np.ndarray | None = None, poles: bool = True
) -> None:
    """Also the outline, walls, zones, anchors, and upright poles of a person's height.

    In a building, give `site.on_floor` and its camera. Nothing is drawn that walls hide from that.
    """
    draw_frame(axes, camera.size_px, frame)
    floor = floor_in_view(camera, site.polygon or shapely.Polygon())
    if floor.area == 0:
        floor = floor_in_view(camera, shapely.Point(camera.position_m[:2]).buffer(REACH_WITHOUT_AREA_M))
    if floor.area == 0:
        axes.set_title("This camera sees no floor")
        return
    low, high = np.reshape(floor.bounds, (2, 2))
    steps_m = np.outer(10.0 ** np.arange(-1, 9), [1, 2, 5]).ravel()
    step_m = steps_m[np.searchsorted(steps_m, (high - low).max() / MOST_LINES)]
    xs, ys = (
        np.arange(np.floor(a / step_m), np.ceil(b / step_m) + 1) * step_m
        for a, b in zip(low, high, strict=True)
    )
    for x in xs:
        _draw_line(axes, camera, np.linspace((x, ys[0], 0), (x, ys[-1], 0), POINTS_PER_LINE), GRID, 0.7)
    for y in ys:
        _draw_line(axes, camera, np.linspace((xs[0], y, 0), (xs[-1], y, 0), POINTS_PER_LINE), GRID, 0.7)
    for ring in shapely.get_rings(site.polygon):
        _draw_line(axes, camera, _along(ring), AREA, 2)
    legend = _draw_building(axes, camera, site) if len(site.floors) == 1 else ""
    if poles:
        _draw_people(axes, camera, np.stack(np.meshgrid(xs, ys, [0]), axis=-1).reshape(-1, 3) + 0.0)
    for anchor in anchors_on(site):
        place_m = np.subtract(anchor.position_m, (0, 0, site.floors[0].z_m if site.floors else 0))
        if camera.sees(place_m) and _in_sight(camera, place_m[None])[0]:
            axes.plot(*(pixel := camera.project(place_m)), "^", color="black", markeredgecolor="white")
            label(axes, anchor.id, pixel, backed=True)
    axes.set_title(
        f"A {step_m:g} m floor grid, the area (orange), {legend}and poles of {PERSON_HEIGHT_M} m at (x, y)"
    )


def _draw_building(axes: Axes, camera: Camera, site: Site) -> str:
    """Returns the legend of what there is."""
    floor = site.floors[0].id
    zones = [zone for zone in site.building.zones if zone.floor == floor]
    for zone in zones:
        for ring in shapely.get_rings(zone.polygon):
            _draw_line(axes, camera, _along(ring), ZONE, 5, zorder=1.9)
        if (seen := floor_in_view(camera, zone.polygon)).area > 0:
            label(axes, zone.id, camera.project((*seen.point_on_surface().coords[0], 0)), backed=True)
    walls = [wall for wall in site.building.walls if wall.floor == floor]
    for wall in walls:
        _draw_line(axes, camera, _along(shapely.LineString(wall.line_m)), WALL, 2.5)
        for x, y in wall.line_m:
            _draw_line(axes, camera, np.linspace((x, y, 0), (x, y, JAMB_M), 20), WALL, 1)
    return "walls (red), " * bool(walls) + "zones (green), " * bool(zones)


def _along(line: shapely.Geometry) -> np.ndarray:
    points = line.segmentize(line.length / (4 * POINTS_PER_LINE)) if line.length else line
    return np.array(shapely.force_3d(points).coords)


def _in_sight(camera: Camera, points_m: np.ndarray) -> np.ndarray:
    way = camera.position_m[:2] - points_m[:, :2]
    return camera.is_clear(points_m[:, :2] + AT_WALL_M * way / (np.hypot(*way.T)[:, None] + AT_WALL_M))


def _draw_line(
    axes: Axes, camera: Camera, points_m: np.ndarray, colour: str, width: float, zorder: float = 2
) -> None:
    if (seen := _in_sight(camera, points_m)).any():
        pixels = np.where(seen[:, None], camera.project(points_m), np.nan)
        axes.plot(*pixels.T, color=colour, linewidth=width, zorder=zorder)


def _draw_people(axes: Axes, camera: Camera, crossings_m: np.ndarray) -> None:
    """At the grid crossings nearest to nine places spread over the frame."""
    seen = crossings_m[camera.sees(crossings_m) & camera.is_clear(crossings_m[:, :2])]
    if not len(seen):
        return
    spots = np.stack(np.meshgrid([0.17, 0.5, 0.83], [0.35, 0.62, 0.9]), axis=-1).reshape(-1, 1, 2)
    nearest = np.linalg.norm(camera.project(seen) - spots * camera.size_px, axis=-1).argmin(axis=1)
    for x, y, _ in seen[np.unique(nearest)]:
        _draw_line(axes, camera, np.linspace((x, y, 0), (x, y, PERSON_HEIGHT_M), 10), PERSON, 2)
        label(axes, f"({x:.10g}, {y:.10g})", camera.project((x, y, 0)), backed=True)
