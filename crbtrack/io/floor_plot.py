"""Drawing a site's floor plan on matplotlib axes. Neither pyplot's state nor OpenCV is touched."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, FigureBase
from matplotlib.image import AxesImage
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from matplotlib.patheffects import withStroke

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import floor_in_view
from crbtrack.io.atomic import atomic_path
from crbtrack.io.floor_parts import anchors_on, building_on
from crbtrack.io.plan_picture import ink_of
from crbtrack.radio.anchors import Anchor
from crbtrack.site import Site

CAMERA_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)  # safe for colour-blindness
MAX_LABELS = 48  # more names than this hide the plan
ZONE_COLOUR, GLASS_COLOUR = "#6a3d9a", "#2fa8d5"
INK_ALPHA = 0.45  # a plan's lines stay fainter than the walls traced over them
REACH_WITHOUT_AREA_M = 30.0  # a view that holds the horizon has to end somewhere


def floor_panels(figure: FigureBase, site: Site, columns: int | None = None) -> list[tuple[Axes, Site]]:
    """Empty axes for each storey, at one scale and titled with its id, each with `site.on_floor`."""
    if len(site.floors) < 2:
        return [(figure.subplots(), site.on_floor() if site.floors else site)]
    count = len(site.floors)
    columns = columns or math.ceil(math.sqrt(count / 2))
    panels: list[tuple[Axes, Site]] = []
    for number, floor in enumerate(site.floors, 1):
        first = panels[0][0] if panels else None
        axes = figure.add_subplot(math.ceil(count / columns), columns, number, sharex=first, sharey=first)
        axes.set_title(str(floor.id), fontsize=10, loc="left", parse_math=False)
        panels.append((axes, site.on_floor(floor.id)))
    return panels


def draw_site(axes: Axes, site: Site, footprints: bool = True) -> None:
    """What there is of a one-floor site, or of `site.on_floor`. The floor is left clear for a heat map."""
    if len(site.floors) == 1:
        draw_floor(axes, site)
    draw_anchors(axes, anchors_on(site))
    for index, (camera_id, camera) in enumerate(site.cameras.items()):
        colour = CAMERA_COLOURS[index % len(CAMERA_COLOURS)]
        draw_camera(axes, camera_id, camera, colour)
        if footprints and len(site.floors) < 2:
            reach = shapely.Point(camera.position_m[:2]).buffer(REACH_WITHOUT_AREA_M)
            seen = floor_in_view(site.view(camera_id), site.area if site.floors else reach)
            draw_region(axes, seen, color=colour, alpha=0.18, zorder=1.5)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.locator_params(steps=[1, 2, 5, 10])  # with steps of 2.5 m, long coordinates run into each other
    axes.autoscale_view()


def draw_floor(axes: Axes, site: Site) -> None:
    """The picture, outline, stairs, zones and walls of a site's only floor."""
    (floor,), building = site.floors, building_on(site)
    if floor.picture and (ink := ink_of(floor.picture)) is not None:
        left, bottom, right, top = floor.picture.bounds_m
        image = AxesImage(axes, extent=(left, right, bottom, top), origin="upper", zorder=1.8)
        image.set_data(np.dstack([np.zeros((*ink.shape, 3), np.uint8), (ink * INK_ALPHA).astype(np.uint8)]))
        axes.add_image(image).set_clip_path(axes.patch)  # unlike imshow, this leaves the limits to the floor
        image.set_in_layout(False)
    draw_region(axes, floor.polygon, facecolor="none", edgecolor="#333333", linewidth=1.5, zorder=2)
    for hole in floor.polygon.interiors:
        draw_region(axes, shapely.Polygon(hole), facecolor="#cccccc", edgecolor="none", zorder=1.9)
    for stairs in building.stairs:
        draw_region(axes, stairs.polygon, fill=False, color="#999999", hatch="--", linewidth=0.5, zorder=2)
    for zone in building.zones:
        draw_region(axes, zone.polygon, fill=False, color=ZONE_COLOUR, linestyle=":", linewidth=0.8, zorder=2)
        if len(building.zones) <= MAX_LABELS:
            x, y = zone.polygon.point_on_surface().coords[0]
            text = axes.text(x, y, zone.id, ha="center", va="center", fontsize=8, color=ZONE_COLOUR, zorder=3)
            text.set(parse_math=False, clip_on=True, path_effects=[withStroke(linewidth=2, foreground="w")])
    walls = building.walls
    lines = [np.array(wall.line_m) for wall in walls]
    colours = [GLASS_COLOUR if wall.transparent else "#222222" for wall in walls]
    widths = [3.5 if wall.blocks else 2 for wall in walls]
    if walls:
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=widths, zorder=3))


def draw_region(axes: Axes, region: shapely.Geometry, **style: Any) -> None:
    """Polygons with their holes left open. `style` is that of a matplotlib patch."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(region)))
    if len(rings):
        outlines = (Outline(shapely.get_coordinates(ring), closed=True) for ring in rings)
        axes.add_patch(PathPatch(Outline.make_compound_path(*outlines), **style))


def draw_anchors(axes: Axes, anchors: Iterable[Anchor], colour: str = "#222222") -> None:
    places = {anchor.id: anchor.position_m[:2] for anchor in anchors}
    if places:
        x, y = np.transpose(list(places.values()))
        axes.scatter(x, y, s=45, c=colour, marker="^", edgecolors="white", zorder=4)
    if len(places) <= MAX_LABELS:
        for anchor_id, place in places.items():
            label(axes, anchor_id, place, colour)


def draw_camera(axes: Axes, camera_id: str, camera: Camera, colour: str = CAMERA_COLOURS[0]) -> None:
    """A square, with an arrow along the optical axis that shortens as the camera looks down."""
    place = camera.position_m[:2]
    axes.scatter(place[0], place[1], s=60, c=colour, marker="s", edgecolors="white", zorder=4)
    arrow = {"arrowstyle": "<-", "color": colour, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", tuple(place), tuple(28 * camera.R[2, :2]), textcoords="offset points", arrowprops=arrow)
    label(axes, camera_id, place, colour)


def label(
    axes: Axes, text: str, place: Iterable[float], colour: str = "#222222", backed: bool = False
) -> None:
    """A user's text beside a point; a `$` in it stays a `$`. A white backing makes it legible on a photo."""
    x, y = place
    style: dict[str, Any] = {"fontsize": 8, "color": colour, "parse_math": False, "zorder": 5}
    if backed:
        style["bbox"] = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
    axes.annotate(text, (x, y), (5, 5), textcoords="offset points", **style)


def save_figure(figure: Figure, path: str | Path) -> None:
    """Atomically, in the format that the suffix names."""
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=110)
