"""Drawing a site's floor plan on matplotlib axes. Neither pyplot's state nor OpenCV is touched."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline

from crbtrack.geometry.camera import Camera
from crbtrack.geometry.person import floor_in_view
from crbtrack.io.atomic import atomic_path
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
MAX_LABELLED_ANCHORS = 48  # more names than this hide the plan
REACH_WITHOUT_AREA_M = 30.0  # a view that holds the horizon has to end somewhere


def draw_site(axes: Axes, site: Site, footprints: bool = True) -> None:
    """Whichever of the area, anchors and cameras the site has. The floor is left clear for a heat map."""
    if site.polygon is not None:
        draw_region(axes, site.polygon, facecolor="none", edgecolor="#333333", linewidth=1.5, zorder=2)
        for hole in site.polygon.interiors:
            draw_region(axes, shapely.Polygon(hole), facecolor="#cccccc", edgecolor="none", zorder=1.9)
    draw_anchors(axes, site.anchors)
    for index, (camera_id, camera) in enumerate(site.cameras.items()):
        colour = CAMERA_COLOURS[index % len(CAMERA_COLOURS)]
        draw_camera(axes, camera_id, camera, colour)
        if footprints:
            floor = site.polygon or shapely.Point(camera.position_m[:2]).buffer(REACH_WITHOUT_AREA_M)
            draw_region(axes, floor_in_view(camera, floor), color=colour, alpha=0.18, zorder=1.5)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.autoscale_view()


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
    if len(places) <= MAX_LABELLED_ANCHORS:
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
