"""Checking a site file: its findings, its floor plan, and a floor grid for each camera."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from crbtrack.geometry.camera import is_same_shape
from crbtrack.io.floor_plot import draw_site, save_figure
from crbtrack.io.site_file import load_site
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

    area = f"{site.polygon.area:.1f} m2" if site.polygon else "none"
    summary = [f"{path}: area {area}, anchors {len(site.anchors)}, cameras {len(site.cameras)}."]
    figure = Figure(figsize=(9, 7), layout="constrained")
    draw_site(figure.subplots(), site)
    pictures = [picture_path(named, "plan")]
    save_figure(figure, pictures[-1])
    for camera_id, camera in site.cameras.items():
        summary.append(f"Camera {camera_id!r}. {pose_summary(camera)}")
        size_px = sizes_px.get(camera_id, camera.size_px)
        if size_px != camera.size_px and is_same_shape(size_px, camera.size_px):
            summary[-1] += f" Its calibration is scaled to the video's {size_text(size_px)}."
            camera = camera.at_size(size_px)
        figure = Figure(figsize=(11, 8), layout="constrained")
        draw_grid(figure.subplots(), camera, site, frames.get(camera_id))
        pictures.append(picture_path(named, camera_id, "grid"))
        save_figure(figure, pictures[-1])
    return Checked(summary, check_site(site, sizes_px), pictures)
