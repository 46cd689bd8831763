"""Checking a site file: its findings, its floor plan, and a floor grid for each camera."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from matplotlib.figure import Figure

from crbtrack.geometry.camera import is_same_shape
from crbtrack.geometry.person import floor_in_view
from crbtrack.io.floor_plot import anchors_on, draw_site, floor_panels, save_figure
from crbtrack.io.site_file import load_site
from crbtrack.site import Site
from crbtrack_calibration.cameras.intrinsics import size_text
from crbtrack_calibration.cameras.reports import pose_summary
from crbtrack_calibration.cameras.storing import picture_path
from crbtrack_calibration.cameras.views import first_frame
from crbtrack_calibration.check.findings import Finding
from crbtrack_calibration.check.grid_overlay import draw_grid
from crbtrack_calibration.check.site_checks import check_site


class Checked(NamedTuple):
    summary: list[str]
    findings: list[Finding]
    pictures: list[Path]


def check_file(path: Path, videos: Mapping[str, str | Path], folder: Path | None = None) -> Checked:
    """`videos` has a video, folder or image for any camera. With no `folder`, pictures go beside the site."""
    site, named = load_site(path), (folder or path.parent) / path.name
    for camera_id in videos:
        site.camera(camera_id)
    frames = {camera_id: first_frame(video) for camera_id, video in videos.items()}
    sizes_px = {camera_id: (frame.shape[1], frame.shape[0]) for camera_id, frame in frames.items()}

    area = f"{site.area.area:.1f} m2" if site.floors else "none"
    summary = [f"{path}: area {area}, anchors {len(site.anchors)}, cameras {len(site.cameras)}."]
    figure = Figure(figsize=np.multiply((9, 7), max(len(site.floors), 1) ** 0.4), layout="constrained")
    panels = floor_panels(figure, site)
    for axes, own in panels:
        draw_site(axes, own)
    pictures = [picture_path(named, "plan")]
    save_figure(figure, pictures[-1])
    for _, own in panels:
        if own.floors and (site.building.floors or site.building.walls or site.building.zones):
            summary.append(_floor_summary(own))
        for camera_id, camera in own.cameras.items():
            summary.append(f"Camera {camera_id!r}. {pose_summary(camera)}")
            size_px = sizes_px.get(camera_id, camera.size_px)
            if size_px != camera.size_px and is_same_shape(size_px, camera.size_px):
                summary[-1] += f" Its calibration is scaled to the video's {size_text(size_px)}."
                camera = camera.at_size(size_px)
            figure = Figure(figsize=(11, 8), layout="constrained")
            draw_grid(figure.subplots(), camera, own, frames.get(camera_id))
            pictures.append(picture_path(named, camera_id, "grid"))
            save_figure(figure, pictures[-1])
    return Checked(summary, check_site(site, sizes_px), pictures)


def _floor_summary(site: Site) -> str:
    (floor,), building = site.floors, site.building
    walls, zones = (sum(one.floor == floor.id for one in each) for each in (building.walls, building.zones))
    seen = shapely.union_all([floor_in_view(camera, site.area) for camera in site.cameras.values()])
    name = "The floor" if floor.id is None else f"Floor {floor.id!r} at z = {floor.z_m:g} m"
    return (
        f"{name}: {site.area.area:.1f} m2, anchors {len(anchors_on(site))}, walls {walls}, zones {zones}, "
        f"cameras {len(site.cameras)}, which see {seen.area / site.area.area:.0%} of it."
    )
